// The page for labelling a round, tile by tile.

import { capitalise, CLASS_NAMES, CLASSES } from "./classes.js";
import { api, button, counted, el, field, fill, History, select } from "./dom.js";
import { Viewer } from "./viewer.js";

const COLOURS = { face: "#5cb3ff", plate: "#4fe0c2", other: "#c49bff", ignored: "#98a2b3", hint: "#fff35c" };
const LIGHTING = { "": "Not stated", day: "Day", dusk: "Dusk", night: "Night" };
const SKIN_TONES = { "": "Not stated", "1-3": "Monk 1 to 3", "4-6": "Monk 4 to 6", "7-10": "Monk 7 to 10" };

export async function labelPage(number) {
  let round, job, history, sending, selected = -1, label = "face", lighting = "";
  const [bar, panel, node] = [el("div", { className: "bar" }), el("aside"), el("div", { className: "bench" })];
  const add = (added) => change((labels) => { selected = labels.push(structuredClone(added)) - 1; });
  const viewer = new Viewer({
    onDraw: (bbox) => add({ label, bbox, source: "drawn", attributes: {} }),
    onChange: (shape, bbox) => change((labels) => { labels[shape.at].bbox = bbox; }),
    onPick: (shape) => {
      selected = shape?.at ?? -1;
      if (shape?.hint) add(shape.hint);
      else render();
    },
  });
  viewer.tool = "draw";

  function change(alter) {
    history.change(alter);
    render();
  }
  const alterSelected = (alter) => selected >= 0 && change((labels) => alter(labels[selected]));
  const classify = (value) => {
    label = value;
    alterSelected((chosen) => { chosen.label = value; });
    render();
  };
  const rewind = (direction) => () => {
    history[direction]();
    selected = -1;
    render();
  };
  const remove = () => selected >= 0 && change((labels) => { labels.splice(selected, 1); selected = -1; });
  const toggleReflection = () => alterSelected((chosen) => { chosen.attributes.reflection = !chosen.attributes.reflection; });
  const toggleDoubt = () => alterSelected((chosen) => { chosen.ignored = !chosen.ignored; });

  async function next() {
    ({ round, job } = await api(`rounds/${number}/next`));
    [history, selected] = [new History(job?.proposals ?? []), -1];
    if (!job) {
      node.className = "";
      fill(node, el("p", { className: "empty" }, `Round ${round.id} is labelled. `, round.purpose === "audit"
        ? el("a", { href: `api/rounds/${round.id}/report` }, "Read its report.")
        : "The command streetveil dataset export writes it out for training."));
      return;
    }
    const [x0, y0, x1, y1] = job.window;
    viewer.spotlight = [x0, y0, x1 - x0, y1 - y0];
    viewer.show(job, "original", job.frame);
    viewer.focus(viewer.spotlight, 1.04);
    render();
  }

  async function submit() {
    if (sending || !job) return;
    if (!viewer.isLoaded) throw new Error("The tile is not on the screen yet. Look at it first.");
    const stated = (attributes) => Object.fromEntries(Object.entries({ ...attributes, lighting }).filter(([, value]) => value));
    const labels = history.value.map((marked) => ({ ...marked, attributes: stated(marked.attributes) }));
    sending = true;
    try {
      await api(`tiles/${job.id}`, "PUT", { blind: job.blind, labels });
      await next();
    } catch (error) {
      if (error.status === 409) await next();
      throw error;
    } finally {
      sending = false;
    }
  }

  function render() {
    if (!job) return;
    const [labels, current] = [history.value, history.value[selected]];
    const hints = job.hints.filter((hint) => !labels.some((taken) => String(taken.bbox) === String(hint.bbox)));
    viewer.shapes = [
      ...hints.map((hint) => ({ bbox: hint.bbox, colour: COLOURS.hint, dashed: true, hint })),
      ...labels.map(({ bbox, label: text, ignored }, at) => (
        { bbox, text, at, colour: COLOURS[ignored ? "ignored" : text] ?? COLOURS.other, editable: true, selected: at === selected })),
    ];
    viewer.repaint();
    const classButton = (text, value) => button(text, () => classify(value), { key: text[0], "aria-pressed": (current?.label ?? label) === value });
    fill(bar,
      el("div", { className: "group" }, ...CLASS_NAMES.map((name) => classButton(capitalise(name), name))),
      button("Undo", rewind("undo"), { disabled: !history.past.length }),
      el("progress", { className: "last", max: round.jobs, value: round.done }), el("span", { id: "state" }, `${round.done} of ${round.jobs}`),
      button(`Submit ${counted(labels.length, "label")}`, submit, { key: "Enter", className: "primary" }));
    fill(panel,
      el("h1", {}, job.blind ? "Blind tile" : "Tile with proposals"), el("p", { className: "muted" }, job.name),
      el("p", {}, `Mark every ${CLASS_NAMES.join(" and ")} in the lit area. `, job.blind
        ? "This tile has no proposals, on purpose." : "Delete false proposals, and click a dashed one to accept it."),
      field("Lighting", select(LIGHTING, lighting, (value) => { lighting = value; })),
      current && el("section", {}, el("h2", {}, `This ${current.label}`),
        current.label === "face" && field("Skin tone", select(SKIN_TONES, current.attributes.skin_tone ?? "",
          (value) => alterSelected((chosen) => { chosen.attributes.skin_tone = value; }))),
        el("div", { className: "row" },
          button("Reflection", toggleReflection, { key: "R", "aria-pressed": Boolean(current.attributes.reflection) }),
          button("Cannot tell", toggleDoubt, { key: "I", "aria-pressed": Boolean(current.ignored) }),
          button("Delete", remove, { key: "Del" }))),
      el("dl", { className: "help" },
        ...CLASS_NAMES.flatMap((name) => [el("dt", {}, capitalise(name)), el("dd", {}, CLASSES[name])]),
        el("dt", {}, "Mouse"), el("dd", {}, "Drag to draw, right drag to pan, wheel to zoom.")));
  }

  fill(node, bar, el("div", { className: "stage" }, viewer.node), panel);
  await next();
  const keys = {
    ...Object.fromEntries(CLASS_NAMES.toReversed().map((name) => [name[0], () => classify(name)])),
    ...viewer.shortcuts, r: toggleReflection, i: toggleDoubt,
    delete: remove, backspace: remove, enter: submit, "ctrl+z": rewind("undo"), "ctrl+shift+z": rewind("redo"),
  };
  return { node, keys, unsaved: () => history.past.length > 0 };
}
