// The list of appeals, oldest first, beside the picture.

import { CLASS_NAMES } from "./classes.js";
import { api, button, el, field, fill, guarded, select, toast } from "./dom.js";
import { Viewer } from "./viewer.js";

const KINDS = {
  hide: { title: "Hide a place", effect: "It is hidden already.", confirm: "Keep it hidden", reject: "Restore it" },
  blur: { title: "Too much blur", effect: "Nothing has changed yet. Agreeing un-hides what lies in the box.", confirm: "Un-hide it", reject: "Leave it" },
  standing: { title: "Standing request", effect: "Once confirmed, it is hidden in every later job that has poses.", confirm: "Confirm", reject: "Reject" },
};
const MISSES = Object.fromEntries(CLASS_NAMES.map((name) => [name, `A missed ${name}`]));
const SOON_S = 4 * 3600;

const duration = (seconds) => (seconds < 3600 ? `${Math.floor(seconds / 60)} min` : `${(seconds / 3600).toFixed(1)} h`);

export async function countWaiting() {
  const appeals = await api("appeals");
  fill(document.getElementById("waiting"), appeals.filter((appeal) => appeal.status === "open").length || "");
  return appeals;
}

function timing({ status, age_s, left_s, reviewer }) {
  if (status !== "open") return el("span", { className: "muted" }, `${status} by ${reviewer} after ${duration(age_s)}`);
  const left = left_s < 0 ? `overdue by ${duration(-left_s)}` : `${duration(left_s)} left`;
  return el("span", { className: left_s < 0 ? "bad" : left_s < SOON_S ? "unsure" : "muted" }, `${duration(age_s)} old, ${left}`);
}

export async function appealsPage() {
  let appeals = await countWaiting();
  if (!appeals.length) {
    return { node: el("p", { className: "empty" }, "Nobody has appealed. The command streetveil appeals serves the public page.") };
  }
  let chosen, picture, objectBox, label, side = "original";
  const outline = (bbox) => { objectBox = bbox; render(); };
  const viewer = new Viewer({ onDraw: outline, onChange: (_, bbox) => outline(bbox) });
  const [list, panel, stage] = [el("div", { className: "list" }), el("aside"), el("div", { className: "stage" })];
  const placeOf = ({ place }) => place.keyframes?.[0] ?? { frame: 0, bbox: place.bbox };

  async function choose(appeal) {
    const found = appeal.name && await api(`files/${appeal.key}`).catch(() => null);
    [chosen, picture, objectBox, label] = [appeal, found, null, "other"];
    const absent = appeal.name ? "This file is no longer published." : "A place in the world, on no one picture.";
    fill(stage, picture ? viewer.node : el("p", { className: "empty" }, absent));
    render();
    if (picture) viewer.focus(placeOf(appeal).bbox, 4);
  }

  async function rule(status) {
    const ruling = { was: chosen.status, status, label: chosen.kind === "hide" ? label : "other", object_box: objectBox };
    try {
      const { warning } = await api(`appeals/${chosen.ticket}`, "PUT", ruling);
      toast(warning ?? `The request is ${status}.`, warning ? "bad" : "good");
    } finally {
      appeals = await countWaiting();
      await choose(appeals[0]);
    }
  }

  function flip() {
    side = side === "original" ? "published" : "original";
    render();
  }

  function render() {
    const kind = KINDS[chosen.kind];
    fill(list, appeals.map((appeal) => button(
      [el("strong", {}, KINDS[appeal.kind].title), el("span", {}, appeal.name), timing(appeal)],
      () => choose(appeal), { "aria-pressed": appeal === chosen })));
    if (picture) {
      const { bbox, frame } = placeOf(chosen);
      viewer.tool = chosen.kind === "hide" ? "draw" : "pan";
      viewer.shapes = [{ bbox, colour: "#e6e9ef", text: "appeal", inert: true },
        objectBox && { bbox: objectBox, colour: "#ff7ad9", text: label, editable: true, selected: true }].filter(Boolean);
      viewer.show(picture, side, frame);
    }
    const facts = { ...(chosen.name ? {} : chosen.place), Message: chosen.message || "–", Contact: chosen.contact || "–", Ticket: chosen.ticket };
    fill(panel,
      el("h1", {}, kind.title), el("p", {}, timing(chosen)), chosen.status === "open" && el("p", {}, kind.effect),
      el("dl", {}, Object.entries(facts).map(([name, value]) => [el("dt", {}, name), el("dd", {}, String(value))])),
      picture && el("div", { className: "row" },
        button(side === "original" ? "Show the result" : "Show the original", flip, { key: "T" }),
        el("a", { href: `#edit/${chosen.key}/${placeOf(chosen).frame}` }, "Open in the editor")),
      chosen.kind === "hide" && el("section", {},
        field("What is there", select({ ...MISSES, other: "Something else" }, label, (value) => { label = value; })),
        el("p", { className: "muted" }, "A missed face or plate is kept to train on. If the appeal's box is loose, draw a tight one.")),
      el("div", { className: "row" },
        chosen.status !== "confirmed" && button(kind.confirm, () => rule("confirmed"), { className: chosen.kind === "blur" ? "danger" : "primary" }),
        chosen.status !== "rejected" && button(kind.reject, () => rule("rejected"), { className: chosen.kind === "hide" ? "danger" : "" })));
  }

  await guarded(choose)(appeals[0]);
  return { node: el("div", { className: "bench three" }, list, stage, panel), keys: { ...viewer.shortcuts, t: flip } };
}
