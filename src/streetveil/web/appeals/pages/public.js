// The public page.

import { api, query } from "./api.js";
import { button, el, fill, guarded } from "./dom.js";
import { shortcuts } from "./keys.js";
import { Viewer } from "./viewer.js";

const byId = (id) => document.getElementById(id);
const STATUSES = { open: "Your request awaits a reviewer.", confirmed: "Your request was granted.", rejected: "Your request was turned down." };
const isTouch = matchMedia("(pointer: coarse)").matches;
const slider = byId("appeal").frame;
let name, picture;

const viewer = new Viewer({ onDraw: mark, onChange: (_, bbox) => mark(bbox), onPick: (_, point) => viewer.tool === "draw" && viewer.drawAround(point) });

/** Once there is a mark, a drag beside it moves the picture. Only the button starts a new one. */
function mark(bbox) {
  viewer.shapes = bbox ? [{ bbox, colour: "#ff3d9a", editable: true, selected: true }] : [];
  viewer.repaint();
  useTool(bbox || isTouch ? "pan" : "draw");
}

function useTool(tool) {
  viewer.tool = tool;
  const hasMark = viewer.shapes.length > 0;
  const choice = (text, value) => button(text, () => useTool(value), { "aria-pressed": value === tool });
  const hint = tool === "draw" ? `Drag a box around it, or ${isTouch ? "tap" : "click"} on it.`
    : hasMark ? "Drag the box or its corners to adjust it." : `${isTouch ? "Pinch" : "Scroll"} to zoom in on the place, then mark it.`;
  fill(byId("tools"), el("div", { className: "group" }, choice("Move the picture", "pan"), choice(hasMark ? "Mark again" : "Mark a place", "draw")));
  fill(byId("hint"), hint);
}

function showFrame() {
  fill(byId("frame-number"), slider.value);
  viewer.show(picture, "published", +slider.value);
}

async function load(wanted, frame = 0) {
  picture = await api(`picture${query({ name: wanted })}`);
  name = wanted;
  byId("appeal").hidden = false;
  byId("frames").hidden = !picture.frames;
  Object.assign(slider, { max: (picture.frames ?? 1) - 1, value: frame });
  showFrame();
  mark(null);
}

function onSubmit(id, handler) {
  const form = byId(id);
  const submit = form.querySelector("button:not([type=button])");
  // The page starts with it disabled: a form sent before this script loads would only put its fields in the address.
  submit.disabled = false;
  // The second half of a double click would file the request again.
  submit.onclick = (event) => event.detail < 2;
  form.onsubmit = guarded(async (event) => {
    event.preventDefault();
    submit.disabled = true;
    await handler(Object.fromEntries(new FormData(form))).finally(() => { submit.disabled = false; });
  });
}

function receipt(text, ticket) {
  fill(byId("receipt"), text, ticket && [" Keep this ticket to check on it: ", el("code", {}, ticket)]).scrollIntoView({ block: "nearest" });
}

onSubmit("find", (values) => load(values.picture.trim()));
onSubmit("appeal", async ({ kind, message, contact, frame }) => {
  if (!viewer.shapes.length) throw new Error("First mark the place on the picture.");
  const { ticket } = await api("appeals", "POST", { picture: name, kind, message, contact, frame: +frame, bbox: viewer.shapes[0].bbox });
  receipt(kind === "hide" ? "The place is hidden." : "A reviewer will look at it.", ticket);
  await load(name, frame);
});
onSubmit("standing", async ({ message, contact, ...place }) => {
  const { ticket } = await api("standing-requests", "POST", { place, message, contact });
  byId("standing").reset();
  receipt("A reviewer will look at it.", ticket);
});
onSubmit("check", async ({ ticket }) => receipt(STATUSES[(await api(`tickets/${encodeURIComponent(ticket.trim())}`)).status]));

fill(byId("stage"), viewer.node);
viewer.canvas.onkeydown = shortcuts(viewer.shortcuts);
slider.onchange = showFrame;
const linked = new URLSearchParams(location.search);
if (linked.has("picture")) guarded(load)(byId("find").picture.value = linked.get("picture"), +linked.get("frame") || 0);
