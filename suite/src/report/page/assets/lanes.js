// @ts-check
// Which lanes are drawn, in what order, and how each looks.

/** A violation about a workload shows its pods too, up to this many. */
const FEW_PODS = 6;

/** The lanes that tell how a violation came about. @param {Model} model */
function involved(model) {
  const { lanes } = model.chart;
  const all = [...lanes.keys()];
  const cited = new Set(model.evidence.map((mark) => mark.lane));
  const shown = new Set(all.filter((lane) => cited.has(lane) || !['pod', 'volume', 'other'].includes(lanes[lane].role)));
  for (const lane of cited) {
    const pods = all.filter((pod) => lanes[pod].owner === lane && lanes[pod].role === 'pod');
    const namesakes = all.filter((other) => lanes[other].name === lanes[lane].name);
    for (const other of [...(pods.length <= FEW_PODS ? pods : []), ...namesakes, ...model.users(lane)]) shown.add(other);
  }
  return shown;
}

/**
 * The rows from top to bottom: a lane's number, or a group. A member's claims and pods stay together, oldest first.
 * @param {Model} model
 * @param {Set<number>} shown
 * @returns {(number | Group)[]}
 */
function arrange(model, shown) {
  const { lanes, groups } = model.chart;
  const natural = new Intl.Collator('en', { numeric: true });
  const ranks = { case: 0, resource: 1, probe: 2, workload: 3, pod: 4, volume: 4, other: 5 };
  const members = lanes.map((lane, index) => (lane.role === 'workload' ? '' : (lanes[model.users(index)[0]] ?? lane).name));
  const sorted = [...shown].sort(
    (a, b) => ranks[lanes[a].role] - ranks[lanes[b].role] || natural.compare(members[a], members[b]) || a - b,
  );
  const loose = sorted.filter((lane) => !groups[lanes[lane].group ?? -1]);
  const top = loose.filter((lane) => ranks[lanes[lane].role] < ranks.workload);
  const rest = loose.slice(top.length);
  return [
    ...top,
    ...groups.flatMap((group, index) => [group, ...sorted.filter((lane) => lanes[lane].group === index)]),
    ...(rest.length ? [{ name: 'in no group', tallies: [] }, ...rest] : []),
  ];
}

/**
 * Puts an element at a place of its track, or between two.
 * @template {HTMLElement} Placed
 * @param {Placed} element
 * @param {number} from
 * @param {number} [to]
 */
function put(element, from, to) {
  element.style.left = `${from * 100}%`;
  if (to !== undefined) element.style.width = `${(to - from) * 100}%`;
  return element;
}

/** @param {string} look @param {string} label @param {number} from @param {number} to */
function bar(look, label, from, to) {
  const element = put(make('div', `bar ${look}`, make('span', '', label)), from, to);
  element.title = label;
  return element;
}

/** A group's heading, with its ready pods beside those wanted. @param {Group} group @param {Scale} scale */
function groupRow({ name, tallies }, { place }) {
  const bars = tallies.map(({ entry, ready, wanted }, index) => {
    const [from, to] = [place(entry), place(tallies[index + 1]?.entry ?? Infinity)];
    const label = to - from > 0.16 ? `${ready} ready, ${wanted} wanted` : `${ready}/${wanted}`;
    return bar(ready === wanted ? 'met' : 'unmet', label, from, to);
  });
  const label = make('div', 'label', make('span', 'kind', tallies.length ? 'group' : ''), make('b', 'name', name));
  return make('div', 'row group', label, make('div', 'track', ...bars));
}

/** A lane's name, and its states as bars. @param {Model} model @param {number} index @param {Scale} scale */
function laneRow(model, index, { place }) {
  const { lanes } = model.chart;
  const lane = lanes[index];
  const users = model.users(index).length;
  const remark = lane.mounts.length
    ? `, on claim ${lane.mounts.map((claim) => shortUid(lanes[claim])).join(', ')}`
    : users > 1
      ? `, mounted by ${users} pods`
      : '';
  /** @type {{look: string, label: string, entry: number}[]} */
  const states = [];
  /** @type {Mark['bar']} */
  let present;
  let torn = false;
  for (const mark of model.byLane[index]) {
    present = mark.bar ?? present;
    if (mark.torn) states.push({ look: 'torn', label: 'left out', entry: mark.entry });
    else if (present && (mark.bar || torn)) states.push({ look: present[0], label: present[1], entry: mark.entry });
    torn = Boolean(mark.torn);
  }
  const bars = states.flatMap(({ look, label, entry }, next) => {
    const [from, to] = [place(entry), place(states[next + 1]?.entry ?? Infinity)];
    return look === 'gone' ? [] : [bar(look, look === 'up' ? label + remark : label, from, to)];
  });
  const label = make('div', 'label', make('span', 'kind', noun(lane)), make('span', 'name', lane.name));
  label.append(make('span', 'uid', shortUid(lane)));
  label.title = `${lane.kind} ${lane.name} ${lane.uid}`.trim();
  const track = make('div', 'track', ...bars);
  const cited = model.evidence.some((mark) => mark.lane === index && lane.role !== 'case');
  const row = make('div', `row ${lane.role}${cited ? ' cited' : ''}`, label, track);
  row.setAttribute('role', 'group');
  row.setAttribute('aria-label', label.title);
  return { row, track };
}
