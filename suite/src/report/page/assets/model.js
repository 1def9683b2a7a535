// @ts-check
// A timeline as timeline/chart.rs writes it, and the one way in which its text gets onto the page.

/**
 * @typedef {'up' | 'waiting' | 'leaving' | 'plain' | 'gone'} Look
 * @typedef {[path: string, before: string | null, after: string | null]} Change
 *
 * @typedef {object} Mark
 * @property {number} entry
 * @property {number} at
 * @property {number} lane
 * @property {'step' | 'born' | 'change' | 'minor' | 'gone' | 'reading' | 'warning'} shape
 * @property {string} says
 * @property {[index: number, word: string]} [step]
 * @property {[Look, string]} [bar]
 * @property {boolean} [torn]
 * @property {string[]} [notes]
 * @property {Change[]} [changes]
 *
 * @typedef {object} Lane
 * @property {'case' | 'probe' | 'resource' | 'workload' | 'pod' | 'volume' | 'other'} role
 * @property {string} kind
 * @property {string} name
 * @property {string} uid
 * @property {number | null} group
 * @property {number | null} owner
 * @property {number[]} mounts
 * @property {number | null} started
 *
 * @typedef {{name: string, tallies: {entry: number, ready: number, wanted: number}[]}} Group
 *
 * @typedef {object} Chart
 * @property {string[]} steps
 * @property {Group[]} groups
 * @property {Lane[]} lanes
 * @property {Mark[]} marks
 * @property {{check: string, evidence: number[]}[]} violations
 * @property {{events: number, lanes: number, details: number}} cut
 */

/** A chart, with the look-ups that drawing it needs. */
class Model {
  /** @param {Chart} chart */
  constructor(chart) {
    this.chart = chart;
    this.byEntry = new Map(chart.marks.map((mark) => [mark.entry, mark]));
    /** @type {Mark[][]} */
    this.byLane = chart.lanes.map(() => []);
    for (const mark of chart.marks) this.byLane[mark.lane].push(mark);
    this.steps = chart.marks.filter((mark) => mark.step);
    const cited = new Set(chart.violations.flatMap((violation) => violation.evidence));
    this.evidence = chart.marks.filter((mark) => cited.has(mark.entry));
  }

  /** A piece of evidence has a letter, as steps have numbers. Any other mark has none. @param {Mark} mark */
  letter(mark) {
    const place = this.evidence.indexOf(mark);
    return place < 0 ? '' : String.fromCharCode(65 + (place % 26)) + (place < 26 ? '' : Math.floor(place / 26) + 1);
  }

  /** The lanes of the pods that mounted a volume. @param {number} volume */
  users(volume) {
    return [...this.chart.lanes.keys()].filter((lane) => this.chart.lanes[lane].mounts.includes(volume));
  }

  /** A mark as one sentence. @param {Mark} mark */
  sentence(mark) {
    const lane = this.chart.lanes[mark.lane];
    if (lane.role === 'case') return mark.says;
    if (lane.role === 'probe') return `${lane.name} probe: ${mark.says}`;
    return `${noun(lane)} ${lane.name} (${shortUid(lane)}) ${mark.says}`;
  }
}

/** @param {Lane} lane */
const noun = (lane) => (lane.role === 'pod' ? 'pod' : lane.role === 'volume' ? 'claim' : lane.kind);

/** @param {Lane} lane */
const shortUid = (lane) => lane.uid.slice(0, 5);

/** @param {number} millis @param {number} digits */
const seconds = (millis, digits = 2) => `${(millis / 1000).toFixed(digits)} s`;

/**
 * A new element. Strings become text nodes, so nothing is ever parsed as HTML.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string} className
 * @param {(Node | string)[]} children
 */
function make(tag, className = '', ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  element.append(...children);
  return element;
}

/** @param {string} className @param {() => void} press @param {(Node | string)[]} children */
function button(className, press, ...children) {
  const element = make('button', className, ...children);
  element.addEventListener('click', press);
  return element;
}

/** Text in which `backticks` mark code. @param {string} text */
function prose(text) {
  const pieces = text.split('`');
  return pieces.length % 2 ? pieces.map((piece, index) => (index % 2 ? make('code', '', piece) : piece)) : [text];
}
