// @ts-check
// What one event changed, and the list of a violation's evidence.

/** @param {Model} model @param {Mark} mark @returns {HTMLElement[]} */
function detail(model, mark) {
  const { lanes, violations } = model.chart;
  const lane = lanes[mark.lane];
  const step = model.steps.findLast((step) => step.entry <= mark.entry)?.step;
  const when = [seconds(mark.at, 3), ...(step ? [`step ${step[0] + 1}`] : []), `line ${mark.entry + 1} of history.jsonl`];
  const checks = violations.filter(({ evidence }) => evidence.includes(mark.entry)).map(({ check }) => check);
  /** @param {number[]} others */
  const named = (others) => others.map((other) => `${lanes[other].name} (${shortUid(lanes[other])})`).join('\n');
  const facts = [
    ['UID', lane.uid],
    ['Owner', named(lane.owner === null ? [] : [lane.owner])],
    ['Mounts', named(lane.mounts)],
    ['Mounted by', named(model.users(mark.lane))],
  ].filter(([, value]) => value);
  /** @param {Change} change */
  const change = ([path, before, after]) =>
    make(
      'li',
      '',
      make('div', 'path', path),
      ...(before === null ? [] : [make('del', '', before)]),
      ...(after === null ? [] : [make('ins', '', after)]),
    );
  return [
    make('p', 'muted', when.join(' · ')),
    make('h4', '', ...prose(model.sentence(mark))),
    ...(checks.length ? [make('p', 'proof', make('span', 'letter', model.letter(mark)), `evidence for ${checks.join(', ')}`)] : []),
    make('ul', 'notes', ...(mark.notes ?? []).map((note) => make('li', '', note))),
    make('dl', '', ...facts.flatMap(([name, value]) => [make('dt', '', name), make('dd', '', value)])),
    make('ul', 'changes', ...(mark.changes ?? []).map(change)),
  ];
}

/** @param {Model} model @param {number[]} entries @param {(mark: Mark) => void} show */
function evidenceList(model, entries, show) {
  /** @param {Mark} mark */
  const item = (mark) => {
    const parts = [make('span', 'letter', model.letter(mark)), make('span', 'when', seconds(mark.at))];
    return make('li', '', button('', () => show(mark), ...parts, make('span', 'what', ...prose(model.sentence(mark)))));
  };
  const list = make('ol', 'evidence', ...model.evidence.filter((mark) => entries.includes(mark.entry)).map(item));
  list.setAttribute('aria-label', 'Evidence');
  return list;
}

/** What the shapes and keys mean, and what was cut. @param {Chart['cut']} cut */
function legend(cut) {
  /** @param {string} className @param {string} meaning */
  const sample = (className, meaning) => make('span', '', make('i', className), meaning);
  /** @param {string[]} keys @param {string} meaning */
  const shortcut = (keys, meaning) => make('span', '', ...keys.map((key) => make('kbd', '', key)), meaning);
  const cuts = [
    cut.events && `${cut.events} events`,
    cut.lanes && `${cut.lanes} lanes`,
    cut.details && `the details of ${cut.details} events`,
  ].filter(Boolean);
  const told = `Left out, to keep the page small: ${cuts.join(', ')}. All steps and all evidence are shown.`;
  return [
    ...(cuts.length ? [make('p', 'note cut', told)] : []),
    make(
      'p',
      'key',
      sample('mark born', 'created'),
      sample('mark change', 'changed state'),
      sample('mark minor', 'other change'),
      sample('mark gone', 'gone'),
      sample('mark reading', 'reading'),
      sample('mark warning', 'warning'),
      sample('bar up', 'ready'),
      sample('bar waiting', 'not ready'),
      sample('bar leaving', 'terminating'),
      sample('pause', 'a pause, drawn short'),
    ),
    make(
      'p',
      'key keys',
      shortcut(['←', '→'], 'along a lane'),
      shortcut(['↑', '↓'], 'across lanes'),
      shortcut(['n', 'p'], 'next, previous in time'),
      shortcut(['e'], 'next evidence'),
    ),
  ];
}
