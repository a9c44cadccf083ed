// The views of appeals that are about one picture: to hide a place, and to blur less.

import { api } from "./api.js";
import { CLASS_NAMES } from "./classes.js";
import { button, el, field, select } from "./dom.js";
import { isAutomatic, spares } from "./edits.js";
import { Viewer } from "./viewer.js";

const MISSES = { other: "Something else", ...Object.fromEntries(CLASS_NAMES.map((name) => [name, `A missed ${name}`])) };

/** What both views share. `sides` names what can be shown, and `paint` draws one of them. */
async function pictureView(appeal, sides, handlers, paint, onUpdate) {
  const [picture, place] = await Promise.all([api(`files/${appeal.key}`), api(`appeals/${appeal.ticket}/regions`)]);
  const [viewer, names] = [new Viewer({ ...handlers, onSeen: onUpdate }), Object.keys(sides)];
  let side = names[0];
  const draw = () => {
    viewer.show(picture, side === "original" ? "original" : "published", place.frame);
    viewer.shapes = [{ bbox: place.bbox, colour: "#e6e9ef", text: "marked", dashed: true, inert: true }, ...paint(viewer, side, picture, place)];
  };
  const update = (wanted = side) => {
    side = wanted;
    draw();
    onUpdate();
  };
  const controls = () => [
    picture.frames && el("p", {}, `Marked on frame ${place.frame}, of 0 to ${picture.frames - 1}.`),
    el("div", { className: "group" }, names.map((name) => button(sides[name], () => update(name), { "aria-pressed": name === side }))),
    el("p", {}, el("a", { href: `#edit/${appeal.key}/${place.frame}` }, "Open in the editor")),
  ];
  draw();
  viewer.focus(place.bbox, 3);
  const keys = { ...viewer.shortcuts, t: () => update(names[(names.indexOf(side) + 1) % names.length]) };
  return { stage: viewer.node, keys, isSeen: () => viewer.isSeen, controls, update, place, viewer };
}

export async function hideView(appeal, onUpdate) {
  const storedLabel = appeal.label ?? "other";
  // The box is undefined until the reviewer draws or removes one.
  let drawn, label = storedLabel;
  const objectBox = (place) => (drawn === undefined ? place.outline : drawn);
  const outline = (bbox) => { drawn = bbox; view.update(); };
  const paint = (_viewer, _side, _picture, place) => (objectBox(place) ? [{ bbox: objectBox(place), colour: "#ff7ad9", text: label, editable: true, selected: true }] : []);
  const view = await pictureView(appeal, { original: "Original", published: "Published" },
    { onDraw: outline, onChange: (_, bbox) => outline(bbox) }, paint, onUpdate);
  view.viewer.tool = matchMedia("(pointer: coarse)").matches ? "pan" : "draw";
  return {
    ...view,
    isAdjusted: () => label !== storedLabel || `${objectBox(view.place)}` !== `${view.place.outline}`,
    confirmText: () => appeal.status === "confirmed" && "Save the correction",
    ruling: () => ({ label, object_box: objectBox(view.place) }),
    controls: () => [view.controls(), el("section", {},
      field("What is there", select(MISSES, label, (value) => { label = value; view.update(); })),
      el("p", { className: "muted" }, "A missed face or plate is kept to train on. If the marked box is loose, draw a tight one."),
      objectBox(view.place) ? button("Remove the outline", () => outline(null)) : button("Add an outline", () => outline(view.place.bbox)))],
  };
}

export async function blurView(appeal, onUpdate) {
  const picked = new Set();
  const toggle = (mark) => {
    if (!mark || mark.spared || appeal.status === "confirmed") return;
    if (!picked.delete(mark)) picked.add(mark);
    view.update("preview");
  };
  const nameOf = (mark, at) => `${at + 1}. ${mark.label} ${mark.score?.toFixed(2) ?? ""}`.trim();

  function paint(viewer, side, picture, { regions, others }) {
    const removals = [...picked].map((mark) => ({ action: "remove", exact: true, bbox: mark.object_box }));
    const isSharp = (mark) => mark.spared || (isAutomatic(mark) && removals.some((edit) => spares(edit, 0, mark.object_box, picture)));
    const boxes = (wanted) => [...regions, ...others].filter((mark) => isSharp(mark) === wanted).map((mark) => mark.bbox);
    viewer.preview = side === "preview" ? { sharp: boxes(true), hidden: boxes(false) } : null;
    return regions.filter(isAutomatic).map((mark, at) => (
      { bbox: mark.bbox, colour: isSharp(mark) ? "#7ee06b" : "#5cb3ff", text: nameOf(mark, at), selected: picked.has(mark), mark }));
  }

  const view = await pictureView(appeal, { original: "Original", published: "Now", preview: "Result" },
    { onPick: (shape) => toggle(shape?.mark) }, paint, onUpdate);
  const { regions, is_restored } = view.place;
  const isDone = () => is_restored && !picked.size;
  const choice = (mark, at) => el("label", { className: "choice" },
    el("input", { type: "checkbox", checked: picked.has(mark), disabled: mark.spared || appeal.status === "confirmed", "aria-label": nameOf(mark, at), onchange: () => toggle(mark) }),
    nameOf(mark, at), mark.spared && el("span", { className: "tag" }, "sharp now"));
  const automatic = regions.filter(isAutomatic);
  return {
    ...view,
    canConfirm: () => picked.size > 0 || is_restored,
    confirmText: () => isDone() && "Close as done",
    effect: is_restored && (regions.length ? "A region under the mark is sharp already." : "No region is hidden under the mark."),
    rejectText: is_restored && appeal.status === "open" && "Turn it down",
    ruling: () => ({ restore: [...picked].map((mark) => mark.track) }),
    controls: () => [view.controls(), el("section", {}, el("h2", {}, "Regions under the mark"),
      automatic.map(choice),
      !(automatic.length && automatic.every((mark) => mark.spared)) && el("p", { className: "muted" }, automatic.length
        ? "Pick those that are no face or plate. Each is restored whole, on video for its whole track."
        : "The detector hid nothing there, so there is nothing to restore."),
      automatic.length < regions.length && el("p", { className: "muted" }, "A person hid part of it. That stays, unless you change it in the editor."))],
  };
}
