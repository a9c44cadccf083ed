// A value with undo and redo.

export class History {
  constructor(value) {
    [this.value, this.past, this.future] = [value, [], []];
  }

  change(alter) {
    this.past.push(structuredClone(this.value));
    this.future = [];
    alter(this.value);
  }

  /** Replace the value and all its earlier and later states, without making a step of that. */
  rewrite(convert) {
    [this.value, this.past, this.future] = [convert(this.value), this.past.map(convert), this.future.map(convert)];
  }

  undo() { this.#move(this.past, this.future); }

  redo() { this.#move(this.future, this.past); }

  #move(from, to) {
    if (!from.length) return;
    to.push(this.value);
    this.value = from.pop();
  }
}
