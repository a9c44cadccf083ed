// The page for labelling a round, tile by tile.

import { api, query } from "./api.js";
import { CLASS_NAMES, CLASSES } from "./classes.js";
import { button, capitalise, counted, el, facts, field, fill, select, toast } from "./dom.js";
import { History } from "./history.js";
import { Viewer } from "./viewer.js";

const COLOURS = { face: "#5cb3ff", plate: "#4fe0c2", other: "#c49bff", ignored: "#98a2b3", hint: "#fff35c" };
const LIGHTING = { "": "Not stated", day: "Day", dusk: "Dusk", night: "Night" };
const SKIN_TONES = { "": "Not stated", "1-3": "Monk 1 to 3", "4-6": "Monk 4 to 6", "7-10": "Monk 7 to 10" };
const MAX_SKIPPED = 200;

export async function labelPage(number) {
  const page = new Labeller(number);
  await page.next();
  return page;
}

class Labeller {
  selected = -1;
  /** The class of the next box that is drawn. */
  label = "face";
  lighting = "";
  /** The tiles that were submitted in this window, each with its labels, and the ids of those put off. */
  submitted = [];
  skipped = [];

  constructor(number) {
    this.number = number;
    this.viewer = new Viewer({
      onDraw: (bbox) => this.add({ label: this.label, bbox, source: "drawn", attributes: {} }),
      onChange: (shape, bbox) => this.change((labels) => { labels[shape.at].bbox = bbox; }),
      onPick: (shape) => (shape?.hint ? this.add(shape.hint) : this.set({ selected: shape?.at ?? -1 })),
      onSeen: () => this.render(),
    });
    this.viewer.tool = "draw";
    [this.bar, this.panel, this.node] = [el("div", { className: "bar" }), el("aside", { "aria-label": "Details" }), el("div")];
    this.stage = el("div", { className: "stage" }, this.viewer.node);
    this.keys = {
      ...Object.fromEntries(CLASS_NAMES.toReversed().map((label) => [label[0], () => this.set({ label })])),
      ...this.viewer.shortcuts, r: () => this.toggleReflection(), i: () => this.toggleDoubt(),
      "]": () => this.cycle(1), "[": () => this.cycle(-1), a: () => this.hints.length && this.add(this.hints[0]),
      delete: () => this.remove(), backspace: () => this.remove(), escape: () => this.set({ selected: -1 }),
      enter: () => this.submit(), s: () => this.skip(), u: () => this.back(),
      "ctrl+z": () => this.rewind("undo"), "ctrl+shift+z": () => this.rewind("redo"),
    };
  }

  get hints() { return this.job?.hints.filter((hint) => !this.history.value.some((taken) => String(taken.bbox) === String(hint.bbox))) ?? []; }

  unsaved() { return this.history.past.length > 0; }

  set(changes) {
    Object.assign(this, changes);
    this.render();
  }

  change(alter) {
    if (this.job && !this.busy) this.history.change(alter);
    this.render();
  }

  add(added) { this.change((labels) => { this.selected = labels.push(structuredClone(added)) - 1; }); }

  alterSelected(alter) { if (this.selected >= 0) this.change((labels) => alter(labels[this.selected])); }

  toggleReflection() { this.alterSelected((chosen) => { chosen.attributes.reflection = !chosen.attributes.reflection; }); }

  toggleDoubt() { this.alterSelected((chosen) => { chosen.ignored = !chosen.ignored; }); }

  remove() { if (this.selected >= 0) this.change((labels) => { labels.splice(this.selected, 1); this.selected = -1; }); }

  cycle(step) {
    const count = this.history.value.length;
    if (count) this.set({ selected: ((this.selected < 0 ? Math.min(step, 0) : this.selected + step) + count) % count });
  }

  rewind(direction) {
    this.history[direction]();
    this.set({ selected: -1 });
  }

  #open(job, labels) {
    Object.assign(this, { job, history: new History(structuredClone(labels)), selected: -1 });
    if (job) {
      // Whoever has seen a tile's proposals can no longer label it blind.
      this.submitted = this.submitted.filter((done) => job.blind || done.job.id !== job.id);
      const [x0, y0, x1, y1] = job.window;
      this.viewer.spotlight = [x0, y0, x1 - x0, y1 - y0];
      this.viewer.show(job, "original", job.frame);
      this.viewer.focus(this.viewer.spotlight, 1);
      this.viewer.forgetSeen();
    }
    this.node.className = job ? "bench" : "sheet";
    fill(this.node, job ? [this.bar, this.stage, this.panel] : this.#ending());
    this.render();
  }

  async next() {
    const { round, job } = await api(`rounds/${this.number}/next${query(this.skipped.map((id) => ["skipped", id]))}`);
    this.round = round;
    this.#open(job, job?.proposals ?? []);
  }

  async #exclusively(action) {
    if (this.busy || !this.job) return;
    this.set({ busy: true });
    try {
      await action();
    } finally {
      this.set({ busy: false });
    }
  }

  submit() {
    if (this.job && !this.viewer.isSeen) return toast("Look at the tile before you submit it.", "unsure");
    return this.#exclusively(async () => {
      const { job, lighting } = this;
      const stated = (attributes) => Object.fromEntries(Object.entries({ ...attributes, lighting }).filter(([, value]) => value));
      const labels = this.history.value.map((marked) => ({ ...marked, attributes: stated(marked.attributes) }));
      const { notes, warnings } = await api(`tiles/${job.id}`, "PUT", { blind: job.blind, labels, correct: Boolean(job.isRevisited) }).catch(async (error) => {
        if (error.status === 409) await this.next();
        throw error;
      });
      this.submitted.push({ job, labels, lighting });
      const told = [...warnings, ...notes].join(" ");
      if (told) toast(`${job.name}: ${told}`, warnings.length ? "unsure" : "good");
      await this.next();
    });
  }

  skip() {
    if (this.unsaved()) return toast("Submit or undo your changes before you skip this tile.", "unsure");
    return this.#exclusively(async () => {
      const { id } = this.job;
      this.skipped = [...this.skipped, id].slice(-MAX_SKIPPED);
      await this.next();
      if (this.skipped.includes(this.job?.id)) toast("Only skipped tiles are left. Mark what you cannot judge as \"Cannot tell\".", "unsure");
    });
  }

  back() {
    if (this.busy || !this.submitted.length) return;
    if (this.unsaved()) return toast("Submit or undo your changes before you go back.", "unsure");
    const { job, labels, lighting } = this.submitted.pop();
    this.lighting = lighting;
    this.#open({ ...job, isRevisited: true }, labels);
  }

  #backButton() { return button("Back", () => this.back(), { key: "U", disabled: this.busy || !this.submitted.length, once: true }); }

  #ending() {
    const { id, purpose, done, jobs } = this.round;
    return [el("h1", {}, `Round ${id} is labelled.`),
      done < jobs && el("p", {}, "Some of its tiles were dropped, because their files have been removed or replaced."),
      el("div", { className: "row" }, this.submitted.length > 0 && button("Back", () => this.back(), { key: "U" }),
      purpose === "audit" ? el("a", { href: `api/rounds/${id}/report` }, "Read its report.") : "The command streetveil dataset export writes it out for training.")];
  }

  render() {
    const { job, round, busy, history, viewer } = this;
    if (!job) return;
    viewer.shapes = [
      ...this.hints.map((hint) => ({ bbox: hint.bbox, colour: COLOURS.hint, dashed: true, hint })),
      ...history.value.map(({ bbox, label: text, ignored }, at) => (
        { bbox, text, at, colour: COLOURS[ignored ? "ignored" : text] ?? COLOURS.other, editable: true, selected: at === this.selected })),
    ];
    viewer.repaint();
    const classButton = (label) => button(capitalise(label), () => this.set({ label }), { key: label[0].toUpperCase(), "aria-pressed": this.label === label });
    fill(this.bar,
      el("span", { className: "muted" }, "Draw a"), el("div", { className: "group" }, CLASS_NAMES.map(classButton)),
      button("Undo", () => this.rewind("undo"), { disabled: !history.past.length }),
      el("progress", { className: "last", max: round.jobs, value: round.done, "aria-label": "Tiles labelled" }),
      el("span", { id: "state" }, `${round.done} of ${round.jobs}`),
      this.#backButton(), button("Skip", () => this.skip(), { key: "S", disabled: busy, once: true }),
      button(`Submit ${counted(history.value.length, "label")}`, () => this.submit(), { key: "Enter", className: "primary", disabled: busy || !viewer.isSeen, once: true }));
    fill(this.panel,
      el("h1", {}, job.blind ? "Blind tile" : "Tile with proposals"), el("p", { className: "muted" }, job.name),
      job.isRevisited && el("p", { className: "unsure" }, "You have labelled this tile. Submitting replaces those labels."),
      el("p", {}, `Mark every ${CLASS_NAMES.join(" and ")} in the lit area. `, job.blind
        ? "This tile has no proposals, on purpose." : "Delete false proposals, and click a dashed one to accept it."),
      field("Lighting", select(LIGHTING, this.lighting, (lighting) => this.set({ lighting }))),
      this.#selection(history.value[this.selected]),
      facts([
        ...CLASS_NAMES.map((name) => [capitalise(name), CLASSES[name]]), ["Mouse", "Drag to draw, right drag to pan, wheel to zoom."],
        ["Keys", "B adds a box, and A a dashed one. [ and ] select. Arrows move, and with Shift resize."],
      ], "help"));
  }

  #selection(current) {
    const classes = Object.fromEntries(CLASS_NAMES.map((name) => [name, capitalise(name)]));
    return current && el("section", {}, el("h2", {}, "The selected box"),
      field("Its class", select(classes, current.label, (label) => this.alterSelected((chosen) => { chosen.label = label; }))),
      current.label === "face" && field("Skin tone", select(SKIN_TONES, current.attributes.skin_tone ?? "",
        (value) => this.alterSelected((chosen) => { chosen.attributes.skin_tone = value; }))),
      el("div", { className: "row" },
        button("Reflection", () => this.toggleReflection(), { key: "R", "aria-pressed": Boolean(current.attributes.reflection) }),
        button("Cannot tell", () => this.toggleDoubt(), { key: "I", "aria-pressed": Boolean(current.ignored) }),
        button("Delete", () => this.remove(), { key: "Del" })));
  }
}
