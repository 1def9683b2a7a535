// @ts-check
// Where each mark goes from left to right. Order is exact, but width goes to what happened, not to the time it took.

/** A pause of this many milliseconds is drawn short, and labelled. */
const QUIET = 1000;

/** Widths before they are fitted to the window, in about pixels. */
const WIDTHS = { quiet: 70, step: 50, evidence: 34, labelled: 34, major: 14, minor: 2 };

/** The share of the width that stays free at either end. */
const MARGINS = { left: 0.015, right: 0.06 };

/**
 * @typedef {object} Scale
 * @property {(entry: number) => number} place From 0 to 1.
 * @property {{from: number, to: number, millis: number}[]} pauses Between these entries.
 */

/** @param {Model} model @param {Set<number>} shown The lanes that are drawn. @returns {Scale} */
function scale(model, shown) {
  const { marks, lanes } = model.chart;
  const cited = new Set(model.evidence);
  /** @type {Scale['pauses']} */
  const pauses = [];
  /** For each lane, where its next mark may be. @type {Map<number, number>} */
  const free = new Map();
  /** Each step's marks, with their distance from its start. */
  const parts = [{ marks: /** @type {[Mark, number][]} */ ([]), width: 0 }];
  let x = 0;
  marks.forEach((mark, index) => {
    const before = marks[index - 1] ?? mark;
    const millis = Math.max(0, mark.at - before.at);
    if (millis >= QUIET) pauses.push({ from: before.entry, to: mark.entry, millis });
    x += millis >= QUIET ? WIDTHS.quiet : 0.2 + 2 * Math.log1p(millis / 30);
    if (shown.has(mark.lane)) {
      const labelled = mark.bar && ['workload', 'probe'].includes(lanes[mark.lane].role);
      const width = WIDTHS[cited.has(mark) ? 'evidence' : labelled ? 'labelled' : mark.shape === 'minor' ? 'minor' : 'major'];
      x = Math.max(x, free.get(mark.lane) ?? 0) + (cited.has(mark) ? WIDTHS.major : 0);
      free.set(mark.lane, x + width);
    }
    if (mark.step && index > 0) {
      parts[parts.length - 1].width = Math.max(x, WIDTHS.step);
      parts.push({ marks: [], width: 0 });
      free.clear();
      x = 0;
    }
    parts[parts.length - 1].marks.push([mark, x]);
  });
  parts[parts.length - 1].width = Math.max(x, 1);

  // The root evens out busy and brief steps. Those that lead up to a violation get more, and the first two, which
  // only create the resource and let it settle, never do.
  const first = parts.findIndex((part, index) => index > 1 && part.marks.some(([mark]) => cited.has(mark)));
  const shares = parts.map((part, index) => Math.sqrt(part.width) * (first >= 0 && index >= first ? 2.5 : 1));
  const unit = (1 - MARGINS.left - MARGINS.right) / shares.reduce((sum, share) => sum + share);
  /** @type {Map<number, number>} */
  const places = new Map();
  let start = MARGINS.left;
  parts.forEach((part, index) => {
    for (const [mark, x] of part.marks) places.set(mark.entry, start + (x / part.width) * shares[index] * unit);
    start += shares[index] * unit;
  });
  return { place: (entry) => places.get(entry) ?? 1, pauses };
}
