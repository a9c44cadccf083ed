// The editor's toolbar and side panel.

import { CLASS_NAMES } from "./classes.js";
import { button, capitalise, el, facts, field, percent, select } from "./dom.js";
import { isAutomatic } from "./edits.js";
import { undoFinishButton } from "./workflow.js";

export const COLOURS = {
  detected: "#5cb3ff", promoted: "#4fe0c2", reprojected: "#c49bff", tracked: "#ffc247", manual: "#ff7ad9",
  appeal: "#e6e9ef", keep: "#7ee06b", "near miss": "#fff35c", flag: "#ff6b6b", removed: "#98a2b3",
};
const NAMES = { reprojected: "fallback", keep: "kept sharp", flag: "flagged place", removed: "left sharp" };
const LABELS = ["other", ...CLASS_NAMES, "tattoo", "badge", "logo", "document", "screen"];
const CONFLICTS = { edited: "Load theirs, keep mine", replaced: "Load the new picture" };
let showsHelp = false;

const section = (title, ...content) => el("section", {}, el("h2", {}, title), content);
const note = (text) => el("p", { className: "muted" }, text);

export function toolbar(editor) {
  const { draft, busy, conflict } = editor;
  const toggle = (text, name, value, key) => button(text, () => editor.set({ [name]: value }), { key, "aria-pressed": editor[name] === value });
  return [
    el("div", { className: "group" }, toggle("Pan", "tool", "pan", "V"), toggle("Hide", "tool", "hide", "D"), toggle("Keep sharp", "tool", "keep", "Z")),
    el("div", { className: "group" }, toggle("Original", "side", "original"), toggle("Result", "side", "published", "T")),
    el("div", { className: "group" },
      button("Undo", () => editor.rewind("undo"), { disabled: !draft.past.length }),
      button("Redo", () => editor.rewind("redo"), { disabled: !draft.future.length })),
    el("span", { className: `last ${editor.unsaved() ? "unsure" : "muted"}`, id: "state", role: "status" },
      busy ? "Working…" : editor.unsaved() ? "Not saved" : "Saved"),
    conflict && button(CONFLICTS[conflict], () => editor.reload(), { className: "danger" }),
    undoFinishButton(),
    button("Skip", () => editor.skip(), { key: "S", disabled: busy, once: true }),
    button("Save", () => editor.save(false), { key: "Ctrl S", disabled: busy }),
    button("Done, next", () => editor.save(true), { key: "Enter", className: "primary", disabled: busy || !editor.viewer.isSeen, once: true }),
  ];
}

export function sidePanel(editor, shapes) {
  const { picture, doubts, draft: { changes } } = editor;
  return [
    el("h1", {}, picture.name),
    note(`${picture.size_wh.join(" × ")}${picture.wraps ? ", 360°" : ""}`),
    picture.sign_off && note(`${picture.sign_off.skipped ? "Skipped" : "Signed off"} by ${picture.sign_off.reviewer}.`),
    editor.heldBy && el("p", { className: "unsure" }, `${editor.heldBy} is working on this file too.`),
    legend(shapes),
    editor.edit ? selectedEdit(editor) : editor.selected && selectedMark(editor, editor.selected),
    changes.length > 0 && section("Not saved yet", el("ul", { className: "changes" }, changes.map(({ text }) => el("li", {}, text)))),
    doubts.length > 0 && section("To look at", doubts.map((mark, at) => el("div", { className: "row" },
      button(`${mark.label} ${mark.score?.toFixed(2) ?? ""}`, () => editor.visit(mark), { className: "plain", "aria-pressed": mark === editor.selected }),
      button("Accept", () => editor.accept(mark), { className: "last", "aria-label": `Accept number ${at + 1}`, once: true })))),
    help(Boolean(picture.frames)),
  ];
}

function selectedEdit(editor) {
  const { edit, selected, picture, draft } = editor;
  const labels = Object.fromEntries([...LABELS, edit.label ?? "other"].map((label) => [label, capitalise(label)]));
  const reaches = {
    ...(picture.frames ? { here: "Its keyframes", clip: "The whole clip" } : { here: "This picture" }),
    run: capitalise(draft.describeReach("run", {})),
  };
  const reach = selected.scope === "run" ? "run" : picture.frames && edit.bbox ? "clip" : "here";
  const isKey = edit.keyframes?.some((keyframe) => keyframe.frame === editor.frame);
  return section(edit.action === "keep" ? "Zone to keep sharp" : "Manual region",
    edit.action === "hide" && [
      field("What it is", select(labels, edit.label ?? "other", (label) => editor.relabel(label))),
      CLASS_NAMES.includes(edit.label) && note("It is kept as a miss to train on."),
    ],
    field("Applies to", select(reaches, reach, (value) => editor.setReach(value))),
    edit.keyframes && note(`Keyframes: ${edit.keyframes.map((keyframe) => keyframe.frame).join(", ")}. It applies only from the first to the last. On another frame, move the box to add one.`),
    el("div", { className: "row" },
      edit.keyframes && button(isKey ? "Drop keyframe" : "Set keyframe", () => editor.keyframe(), { key: "K" }),
      button("Delete", () => editor.remove(), { key: "Del" })));
}

function selectedMark(editor, mark) {
  const title = `${mark.label}, ${NAMES[mark.kind] ?? mark.kind}`;
  if (editor.doubts.includes(mark)) {
    const [[, , width, height], [across, down]] = [mark.bbox, editor.picture.size_wh];
    return editor.isLarge(mark) && section(title,
      el("p", { className: "unsure" }, `This box spans ${percent(width / across)} of the width, and takes ${percent((width * height) / (across * down))} of the picture.`),
      button("Hide all of it", () => editor.hide(mark), { once: true }));
  }
  if (!isAutomatic(mark)) return section(title, note("It comes from an appeal, a mask, or an earlier job's edit, and cannot be changed here."));
  if (editor.isSparedElsewhere(mark)) return section(title, note("A file given to blur leaves it sharp. To hide it, draw over it."));
  const by = editor.sparedBy(mark);
  if (by && editor.draft.value[by.scope][by.at].action === "keep") return section(title, note("It lies in a zone that is kept sharp."));
  if (by) return section(title, button("Hide it again", () => editor.change((edits) => edits[by.scope].splice(by.at, 1), mark)));
  return section(title,
    button(editor.picture.frames ? "Un-hide its whole track" : "Un-hide", () => editor.remove(), { key: "Del", className: "danger" }),
    note("Un-hiding is logged under your name."));
}

function legend(shapes) {
  const kinds = Object.keys(COLOURS).filter((kind) => shapes.some((shape) => shape.kind === kind));
  return el("ul", { className: "legend" }, kinds.map((kind) => {
    const swatch = el("i");
    swatch.style.borderColor = COLOURS[kind];
    return el("li", {}, swatch, `${NAMES[kind] ?? kind}: ${shapes.filter((shape) => shape.kind === kind).length}`);
  }));
}

function help(isVideo) {
  const keys = facts([
    ["Drag", "draw; or move or resize what is selected"], ["Right drag", "pan, as does Shift and drag"], ["Wheel, + −", "zoom; 0 shows all"],
    ["Click", "select, or accept a near miss"], ["[ ]", "select the box before, or the next"], ["B", "add a box in the middle"],
    [isVideo ? "Ctrl arrows" : "Arrows", "move the box, or pan; with Shift, resize"],
    [CLASS_NAMES.map((name) => name[0].toUpperCase()).join(", "), `call it a ${CLASS_NAMES.join(", or a ")}`],
    ["N, A", "next near miss, and accept it"], ["T, H", "original or result; outlines"],
    ["Ctrl Z", "undo; with Shift, redo"], isVideo && ["Shift →", "ten frames on"],
  ]);
  const ontoggle = (event) => { showsHelp = event.target.open; };
  return el("details", { className: "help", open: showsHelp, ontoggle }, el("summary", {}, "Mouse and keys"), keys);
}
