// The editor for one file: its regions and near misses, with the reviewer's edits on top.

import { CLASS_NAMES } from "./classes.js";
import { api, button, counted, el, field, fill, guarded, History, select, toast } from "./dom.js";
import { boxOn, merged, setBox, shareIn, spares } from "./edits.js";
import { nextInQueue } from "./queue.js";
import { Timeline } from "./timeline.js";
import { Viewer } from "./viewer.js";

const COLOURS = {
  detected: "#5cb3ff", promoted: "#4fe0c2", reprojected: "#c49bff", tracked: "#ffc247", manual: "#ff7ad9",
  appeal: "#e6e9ef", keep: "#7ee06b", "near miss": "#fff35c", flag: "#ff6b6b", removed: "#98a2b3",
};
const NAMES = { reprojected: "fallback", keep: "kept sharp", flag: "flagged place" };
const LABELS = [...CLASS_NAMES, "tattoo", "badge", "logo", "document", "screen", "other"];
const SCOPES = ["file", "run"];

export async function editorPage(key, frame = 0) {
  const picture = await api(`files/${key}`);
  const editor = new Editor(picture, picture.frames ? await api(`files/${key}/tracks`) : null);
  await editor.goTo(+frame);
  return editor;
}

class Editor {
  /** The selection is an edit, as { scope, at }, or else a mark. */
  selected = null;
  side = "original";
  tool = "hide";
  label = "face";
  outlines = true;

  constructor(picture, tracks) {
    this.picture = picture;
    this.history = new History(this.#stored());
    this.viewer = new Viewer({
      onPick: (shape) => this.pick(shape),
      onDraw: (bbox) => this.add(this.tool, bbox, this.tool === "hide" ? this.label : "other"),
      onChange: guarded((shape, bbox) => this.reshape(shape, bbox)),
    });
    this.timeline = tracks && new Timeline(picture.frames, tracks, guarded((frame) => this.goTo(frame)));
    [this.bar, this.panel] = [el("div", { className: "bar" }), el("aside")];
    this.node = el("div", { className: "bench" }, this.bar,
      el("div", { className: "stage" }, this.viewer.node, this.timeline?.node), this.panel);
    const set = (changes) => () => this.set(changes);
    this.keys = {
      ...this.viewer.shortcuts, ...this.timeline?.shortcuts,
      v: set({ tool: "pan" }), d: set({ tool: "hide" }), z: set({ tool: "keep" }), escape: set({ selected: null }),
      t: () => this.flip(), h: () => this.set({ outlines: !this.outlines }),
      n: () => this.visitNext(), a: () => this.selected?.kind === "near miss" && this.accept(this.selected),
      k: () => this.keyframe(), delete: () => this.remove(), backspace: () => this.remove(),
      "ctrl+z": () => this.rewind("undo"), "ctrl+shift+z": () => this.rewind("redo"), "ctrl+y": () => this.rewind("redo"),
      "ctrl+s": () => this.save(false), enter: () => this.save(true),
    };
  }

  #stored() {
    return structuredClone(Object.fromEntries(SCOPES.map((scope) => [scope, this.picture.sets[scope].edits])));
  }

  #changedScopes() {
    return SCOPES.filter((scope) => JSON.stringify(this.history.value[scope]) !== JSON.stringify(this.picture.sets[scope].edits));
  }

  unsaved() { return this.#changedScopes().length > 0; }

  get edit() { return this.history.value[this.selected?.scope]?.[this.selected.at]; }

  set(changes) {
    Object.assign(this, changes);
    this.render();
  }

  change(alter, selected = null) {
    if (this.saving) return;
    this.history.change(alter);
    this.set({ selected });
  }

  rewind(direction) {
    if (!this.saving) this.history[direction]();
    this.set({ selected: null });
  }

  flip() { this.set({ side: this.side === "original" ? "published" : "original" }); }

  async goTo(wanted) {
    const frame = (this.wanted = Math.min(Math.max(wanted || 0, 0), (this.picture.frames ?? 1) - 1));
    if (this.timeline) this.timeline.frame = frame;
    const marks = await api(`files/${this.picture.key}/marks/${frame}`);
    const track = this.selected?.track;
    const selected = this.edit ? this.selected : marks.find((mark) => track && mark.track === track);
    if (frame === this.wanted) this.set({ frame, marks, selected });
  }

  pick(shape) {
    if (shape?.target.kind === "near miss") this.accept(shape.target);
    else this.set({ selected: shape?.target });
  }

  accept(mark) { this.add("hide", mark.bbox, mark.label); }

  #placed(bbox) { return this.picture.frames ? { keyframes: [{ frame: this.frame, bbox }] } : { bbox }; }

  add(action, bbox, label) {
    const at = this.history.value.file.length;
    this.change((edits) => edits.file.push({ action, label, ...this.#placed(bbox) }), { scope: "file", at });
  }

  /** Move or resize a box. An automatic region is removed and replaced by a manual one. */
  reshape({ target }, bbox) {
    if (target.scope) {
      this.change((edits) => setBox(edits[target.scope][target.at], this.frame, bbox, this.picture), target);
      return;
    }
    const pair = [
      { action: "remove", label: target.label, ...this.#placed(target.object_box) },
      { action: "hide", label: target.label, ...this.#placed(bbox) },
    ];
    this.change((edits) => edits.file.push(...pair), { scope: "file", at: this.history.value.file.length + 1 });
  }

  keyframe() {
    const { edit, frame, picture } = this;
    if (!edit?.keyframes) return;
    const others = edit.keyframes.filter((keyframe) => keyframe.frame !== frame);
    if (others.length === edit.keyframes.length) this.reshape({ target: this.selected }, boxOn(edit, frame, picture).bbox);
    else if (others.length) this.change(() => { edit.keyframes = others; }, this.selected);
  }

  #sparedBy(mark) {
    for (const scope of SCOPES) {
      const at = this.history.value[scope].findIndex((edit) => spares(edit, this.frame, mark.object_box, this.picture));
      if (at >= 0) return { scope, at };
    }
    return null;
  }

  /** Whether a mark is left sharp by an edit from outside the review store (blur --edits). */
  #isSparedElsewhere(mark) {
    return mark.spared && !Object.values(this.#stored()).flat().some((edit) => spares(edit, this.frame, mark.object_box, this.picture));
  }

  async remove() {
    const chosen = this.selected;
    if (this.edit) {
      this.change((edits) => edits[chosen.scope].splice(chosen.at, 1));
    } else if (chosen && isAutomatic(chosen) && !this.#sparedBy(chosen)) {
      const place = this.picture.frames
        ? { keyframes: await api(`files/${this.picture.key}/tracks/${chosen.track}`) }
        : { bbox: chosen.object_box };
      this.change((edits) => edits.file.push({ action: "remove", label: chosen.label, ...place }));
    }
  }

  /** Let the selected edit apply to this picture, or to the whole run or clip. */
  widen(whole) {
    const { edit, selected, picture } = this;
    const { bbox } = boxOn(edit, this.frame, picture);
    const scope = whole && !picture.frames ? "run" : "file";
    const place = whole ? { bbox, size: picture.size_wh } : this.#placed(bbox);
    this.change((edits) => {
      edits[selected.scope].splice(selected.at, 1);
      edits[scope].push({ action: edit.action, label: edit.label, ...place });
    }, { scope, at: this.history.value[scope].length - (scope === selected.scope) });
  }

  #doubts() {
    const hiding = Object.values(this.history.value).flat().filter((edit) => edit.action === "hide")
      .map((edit) => boxOn(edit, this.frame, this.picture)).filter((box) => box.applies);
    return this.marks.filter((mark) => ["near miss", "flag"].includes(mark.kind)
      && !hiding.some((box) => shareIn(mark.object_box, box.bbox, this.picture) > 0.7));
  }

  visit(mark) {
    this.visited = this.marks.indexOf(mark);
    this.viewer.focus(mark.bbox);
    this.set({ selected: mark });
  }

  visitNext() {
    const doubts = this.#doubts();
    const next = doubts.find((mark) => this.marks.indexOf(mark) > (this.visited ?? -1)) ?? doubts[0];
    if (next) this.visit(next);
    else toast("No near miss is left here.");
  }

  async save(reviewed) {
    if (this.saving) return;
    const sets = Object.fromEntries(this.#changedScopes().map(
      (scope) => [scope, { revision: this.picture.sets[scope].revision, edits: this.history.value[scope] }]));
    this.set({ saving: true });
    try {
      this.picture = await api(`files/${this.picture.key}`, "PUT", { sets, reviewed });
      this.history.value = this.#stored();
    } catch (error) {
      this.conflict = error.status === 409;
      throw error;
    } finally {
      this.set({ saving: false });
    }
    if (this.picture.warning) toast(this.picture.warning, "bad");
    else if (this.picture.pending) toast(`Saved, and this file is published. Still pending: ${counted(this.picture.pending, "file")}. Keep the server running.`, "unsure");
    else toast("Saved, and published.");
    if (reviewed && !this.picture.warning) location.hash = await nextInQueue();
    else await this.goTo(this.frame);
  }

  async takeTheirs() {
    const base = this.#stored();
    this.picture = await api(`files/${this.picture.key}`);
    const theirs = this.#stored();
    this.conflict = false;
    this.change((edits) => SCOPES.forEach((scope) => { edits[scope] = merged(base[scope], edits[scope], theirs[scope]); }));
    await this.goTo(this.frame);
  }

  #shapes() {
    const doubts = this.#doubts();
    const marks = this.marks.filter((mark) => doubts.includes(mark) || mark.track).map((mark) => {
      const kind = isAutomatic(mark) && (this.#sparedBy(mark) || this.#isSparedElsewhere(mark)) ? "removed" : mark.kind;
      const text = kind === "removed" ? "left sharp" : [mark.label, mark.score?.toFixed(2)].join(" ").trim();
      const [editable, dashed] = [isAutomatic({ kind }), doubts.includes(mark) || kind === "removed"];
      return { bbox: mark.bbox, kind, text, editable, dashed, target: mark, selected: mark === this.selected };
    });
    const edits = SCOPES.flatMap((scope) => this.history.value[scope].flatMap((edit, at) => {
      const [{ bbox, applies }, selected] = [boxOn(edit, this.frame, this.picture), edit === this.edit];
      if (edit.action === "remove" || !(applies || selected)) return [];
      const [kind, text] = edit.action === "keep" ? ["keep", "keep sharp"] : ["manual", edit.label ?? "other"];
      return [{ bbox, kind, text: applies ? text : "not on this frame yet", editable: true, dashed: !applies, target: { scope, at }, selected }];
    }));
    return [...marks, ...edits].map((shape) => ({ ...shape, colour: COLOURS[shape.kind] }));
  }

  render() {
    const shapes = this.#shapes();
    Object.assign(this.viewer, { shapes: this.outlines ? shapes : [], tool: this.tool === "pan" ? "pan" : "draw" });
    this.viewer.show(this.picture, this.side, this.frame);
    this.timeline?.show(this.frame, this.history.value.file, this.selected?.track);
    const toggle = (text, name, value, key) => button(text, () => this.set({ [name]: value }), { key, "aria-pressed": this[name] === value });
    fill(this.bar,
      el("div", { className: "group" }, toggle("Pan", "tool", "pan", "V"), toggle("Hide", "tool", "hide", "D"), toggle("Keep sharp", "tool", "keep", "Z")),
      el("div", { className: "group" }, toggle("Original", "side", "original"), toggle("Result", "side", "published", "T")),
      button("Undo", () => this.rewind("undo"), { disabled: !this.history.past.length }),
      button("Redo", () => this.rewind("redo"), { disabled: !this.history.future.length }),
      el("span", { className: `last ${this.unsaved() ? "unsure" : "muted"}`, id: "state" },
        this.saving ? "Redacting…" : this.unsaved() ? "Not saved" : "Saved"),
      this.conflict && button("Load theirs, keep mine", () => this.takeTheirs(), { className: "danger" }),
      button("Save", () => this.save(false), { key: "Ctrl S", disabled: this.saving }),
      button("Done, next", () => this.save(true), { key: "Enter", className: "primary", disabled: this.saving }));
    const doubts = this.#doubts();
    fill(this.panel,
      el("h1", {}, this.picture.name),
      el("p", { className: "muted" }, `${this.picture.size_wh.join(" × ")}${this.picture.wraps ? ", 360°" : ""}`),
      legend(shapes), this.#selection(),
      doubts.length > 0 && el("section", {}, el("h2", {}, "To look at"), doubts.map((mark) => el("div", { className: "row" },
        button(`${mark.label} ${mark.score?.toFixed(2) ?? ""}`, () => this.visit(mark), { className: "plain", "aria-pressed": mark === this.selected }),
        button("Accept", () => this.add("hide", mark.bbox, mark.kind === "flag" ? "other" : mark.label), { className: "last" })))),
      help(Boolean(this.timeline)));
  }

  #selection() {
    const { edit, selected, picture } = this;
    if (edit) {
      const labels = Object.fromEntries([...LABELS, edit.label ?? "other"].map((label) => [label, label]));
      const reach = picture.frames ? { here: "Its keyframes", all: "The whole clip" } : { here: "This picture", all: `All of ${picture.run}` };
      const whole = selected.scope === "run" || (picture.frames && edit.bbox);
      const isKey = edit.keyframes?.some((keyframe) => keyframe.frame === this.frame);
      return el("section", {}, el("h2", {}, edit.action === "keep" ? "Zone to keep sharp" : "Manual region"),
        edit.action === "hide" && field("What it is", select(labels, edit.label ?? "other",
          (label) => this.change(() => { edit.label = this.label = label; }, selected))),
        field("Applies to", select(reach, whole ? "all" : "here", (value) => this.widen(value === "all"))),
        edit.keyframes && el("p", { className: "muted" }, `Keyframes: ${edit.keyframes.map((keyframe) => keyframe.frame).join(", ")}. It is hidden only from the first to the last. On another frame, move the box to add one.`),
        el("div", { className: "row" },
          edit.keyframes && button(isKey ? "Drop keyframe" : "Set keyframe", () => this.keyframe(), { key: "K" }),
          button("Delete", () => this.remove(), { key: "Del" })));
    }
    if (!selected || !isAutomatic(selected)) return null;
    if (this.#isSparedElsewhere(selected)) return el("section", {}, "A file given to blur --edits leaves it sharp. To hide it, draw over it.");
    const by = this.#sparedBy(selected);
    const isZone = by && this.history.value[by.scope][by.at].action === "keep";
    return el("section", {}, el("h2", {}, `${selected.label}, ${NAMES[selected.kind] ?? selected.kind}`),
      isZone && el("p", { className: "muted" }, "It lies in a zone that is kept sharp."),
      by && !isZone && button("Hide it again", () => this.change((edits) => edits[by.scope].splice(by.at, 1), selected)),
      !by && button(picture.frames ? "Un-hide its whole track" : "Un-hide", () => this.remove(), { key: "Del", className: "danger" }),
      !by && el("p", { className: "muted" }, "Un-hiding is logged under your name."));
  }
}

const isAutomatic = (mark) => ["detected", "promoted", "reprojected", "tracked"].includes(mark.kind);

function legend(shapes) {
  const kinds = Object.keys(COLOURS).filter((kind) => shapes.some((shape) => shape.kind === kind));
  return el("ul", { className: "legend" }, kinds.map((kind) => {
    const swatch = el("i");
    swatch.style.borderColor = COLOURS[kind];
    return el("li", {}, swatch, `${NAMES[kind] ?? kind}: ${shapes.filter((shape) => shape.kind === kind).length}`);
  }));
}

function help(isVideo) {
  const keys = [
    ["Drag", "draw; or move or resize what is selected"], ["Right drag", "pan, as does Shift and drag"], ["Wheel", "zoom; 0 shows all"],
    ["Click", "select, or accept a near miss"], ["N, A", "next near miss, and accept it"], ["T, H", "original or result; outlines"],
    ["Ctrl Z", "undo; with Shift, redo"], isVideo && ["Shift →", "ten frames on"],
  ].filter(Boolean);
  return el("dl", { className: "help" }, keys.map(([key, text]) => [el("dt", {}, key), el("dd", {}, text)]));
}
