// @ts-check
// One case's timeline: draws it, and moves the selection by pointer and by keyboard.

class Timeline {
  /** @param {HTMLElement} card @param {Model} model */
  constructor(card, model) {
    this.model = model;
    this.all = new Set(model.chart.lanes.keys());
    this.involved = model.evidence.length ? involved(model) : this.all;
    this.shown = this.involved;
    this.scale = scale(model, this.shown);
    /** @type {(number | Group)[]} */
    this.rows = [];
    /** @type {Map<Mark, HTMLElement>} */
    this.buttons = new Map();
    /** @type {Mark | undefined} */
    this.selected = undefined;
    this.grid = make('div', 'grid');
    this.grid.addEventListener('keydown', (event) => this.press(event));
    this.pane = make('aside', 'detail', make('p', 'muted', 'Choose an event to see what changed.'));
    this.pane.setAttribute('aria-live', 'polite');
    this.pane.setAttribute('aria-label', 'The chosen event');

    const tools = make('div', 'tools', make('h3', '', 'Timeline'));
    if (this.involved.size < this.all.size) {
      const labels = [`${this.involved.size} lanes involved`, `All ${this.all.size}`];
      tools.append(choice('Lanes', labels, (index) => this.draw(index ? this.all : this.involved)));
    }
    tools.append(choice('Zoom', ['Fit', '3×', '9×'], (index) => this.zoom(3 ** index)));
    const body = make('div', 'body', make('div', 'scroller', this.grid), this.pane);
    card.append(tools, body, ...legend(model.chart.cut));
    this.draw(this.shown);
    const telling = model.evidence.findLast((mark) => model.chart.lanes[mark.lane].role !== 'case');
    const ending = model.chart.marks.findLast((mark) => model.chart.lanes[mark.lane].role === 'case');
    const first = telling ?? model.evidence.at(-1) ?? ending;
    if (first) this.select(first);
  }

  /** @param {Set<number>} shown */
  draw(shown) {
    const { model } = this;
    this.shown = shown;
    this.scale = scale(model, shown);
    this.rows = arrange(model, shown);
    this.buttons.clear();
    const rows = this.rows.map((row) => (typeof row === 'number' ? this.lane(row) : groupRow(row, this.scale)));
    this.grid.replaceChildren(this.heading(), ...rows, this.overlay());
    const kept = this.selected && this.buttons.get(this.selected);
    kept?.setAttribute('aria-current', 'true');
    // The whole chart is one stop for the Tab key.
    const stop = kept ?? this.buttons.values().next().value;
    if (stop) stop.tabIndex = 0;
  }

  heading() {
    const { steps } = this.model;
    const cells = steps.map((mark, index) => {
      const [number, word] = mark.step ?? [0, ''];
      const title = make('span', '', make('b', '', String(number + 1)), ` ${word}`);
      const cell = make('div', 'step', title, make('span', 'when', seconds(mark.at, 1)));
      cell.title = mark.says;
      cell.addEventListener('click', () => this.go(mark));
      return put(cell, this.scale.place(mark.entry), this.scale.place(steps[index + 1]?.entry ?? Infinity));
    });
    return make('div', 'row heading', make('div', 'label', 'Step'), make('div', 'track', ...cells));
  }

  /** Lines across all lanes: steps, pauses, and where each violation became certain. */
  overlay() {
    const { place, pauses } = this.scale;
    const steps = this.model.steps.map((mark) => put(make('div', 'rule'), place(mark.entry)));
    const quiet = pauses.map(({ from, to, millis }) =>
      put(make('div', 'pause', make('span', '', seconds(millis, 1))), place(from), place(to)),
    );
    /** @type {Map<number, string[]>} */
    const broken = new Map();
    for (const { check, evidence } of this.model.chart.violations) {
      const entry = evidence.at(-1) ?? Infinity;
      broken.set(entry, [...(broken.get(entry) ?? []), check]);
    }
    const flags = [...broken].map(([entry, checks]) =>
      put(make('div', 'flag', make('span', '', `✕ ${checks.join(', ')}`)), place(entry)),
    );
    return make('div', 'overlay', ...quiet, ...steps, ...flags);
  }

  /** @param {number} index */
  lane(index) {
    const { model } = this;
    const { row, track } = laneRow(model, index, this.scale);
    const { mounts, started } = model.chart.lanes[index];
    for (const claim of mounts.filter((claim) => this.shown.has(claim))) {
      const rows = this.rows.indexOf(claim) - this.rows.indexOf(index);
      const start = model.byLane[index].find((mark) => mark.entry >= (started ?? 0));
      const cited = [index, claim].every((lane) => model.evidence.some((mark) => mark.lane === lane));
      const tie = make('div', `tie ${rows < 0 ? 'above' : 'below'}${cited ? ' cited' : ''}`);
      tie.style.setProperty('--rows', String(Math.abs(rows)));
      if (start) track.append(put(tie, this.scale.place(start.entry)));
    }
    for (const mark of model.byLane[index]) {
      const letter = model.letter(mark);
      const element = button(letter ? 'letter' : `mark ${mark.shape}`, () => this.go(mark), letter);
      element.tabIndex = -1;
      element.title = `${seconds(mark.at)}: ${model.sentence(mark)}`;
      element.setAttribute('aria-label', letter ? `Evidence ${letter}, ${element.title}` : element.title);
      element.addEventListener('focus', () => this.select(mark));
      this.buttons.set(mark, element);
      track.append(put(element, this.scale.place(mark.entry)));
    }
    // Marks are small, so a click anywhere in the lane takes the nearest.
    track.addEventListener('click', (event) => {
      const { left, width } = track.getBoundingClientRect();
      if (!(event.target instanceof HTMLButtonElement)) this.go(this.nearest(index, (event.clientX - left) / width));
    });
    return row;
  }

  /** @param {number} lane @param {number} x @returns {Mark | undefined} */
  nearest(lane, x) {
    /** @param {Mark} mark */
    const distance = (mark) => Math.abs(this.scale.place(mark.entry) - x);
    return this.model.byLane[lane].toSorted((a, b) => distance(a) - distance(b))[0];
  }

  /** @param {Mark} mark */
  select(mark) {
    if (mark === this.selected) return;
    this.selected = mark;
    for (const [other, element] of this.buttons) {
      element.tabIndex = other === mark ? 0 : -1;
      element.ariaCurrent = other === mark ? 'true' : null;
    }
    this.pane.replaceChildren(...detail(this.model, mark));
  }

  /** @param {Mark | undefined} mark */
  go(mark) {
    if (!mark) return;
    this.select(mark);
    this.buttons.get(mark)?.focus({ preventScroll: true });
    this.buttons.get(mark)?.scrollIntoView({ block: 'nearest', inline: 'nearest' });
  }

  /** @param {number} factor */
  zoom(factor) {
    this.grid.style.setProperty('--zoom', String(factor));
    if (this.selected) this.buttons.get(this.selected)?.scrollIntoView({ block: 'nearest', inline: 'center' });
  }

  /** @param {KeyboardEvent} event */
  press(event) {
    const { selected: mark, model } = this;
    if (!mark || event.altKey || event.ctrlKey || event.metaKey) return;
    const own = model.byLane[mark.lane];
    const all = model.chart.marks.filter((other) => this.buttons.has(other));
    const lanes = this.rows.filter((row) => typeof row === 'number');
    /** @param {number} by */
    const across = (by) => this.nearest(lanes[lanes.indexOf(mark.lane) + by] ?? mark.lane, this.scale.place(mark.entry));
    /** @type {Record<string, (() => Mark | undefined) | undefined>} */
    const moves = {
      ArrowLeft: () => own[own.indexOf(mark) - 1],
      ArrowRight: () => own[own.indexOf(mark) + 1],
      ArrowUp: () => across(-1),
      ArrowDown: () => across(1),
      Home: () => own[0],
      End: () => own.at(-1),
      p: () => all[all.indexOf(mark) - 1],
      n: () => all[all.indexOf(mark) + 1],
      e: () => model.evidence.find((other) => other.entry > mark.entry) ?? model.evidence[0],
    };
    const move = moves[event.key];
    if (!move) return;
    event.preventDefault();
    this.go(move());
  }
}

/** Buttons of which one is pressed. @param {string} name @param {string[]} labels @param {(index: number) => void} choose */
function choice(name, labels, choose) {
  /** @param {number} chosen */
  const press = (chosen) => buttons.forEach((element, index) => (element.ariaPressed = String(index === chosen)));
  /** @type {HTMLElement[]} */
  const buttons = labels.map((label, index) =>
    button(
      '',
      () => {
        press(index);
        choose(index);
      },
      label,
    ),
  );
  press(0);
  const group = make('div', 'choice', ...buttons);
  group.setAttribute('role', 'group');
  group.setAttribute('aria-label', name);
  return group;
}
