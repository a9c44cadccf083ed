// The public page.

import { api, query } from "./api.js";
import { button, el, fill } from "./dom.js";
import { shortcuts } from "./keys.js";
import { readPosition } from "./map_links.js";
import { Viewer } from "./viewer.js";

const byId = (id) => document.getElementById(id);
const SUBMITS = "button:not([type=button])";
const NO_POSITION = "No position can be read from this. If it is a short link, open it and copy the full address. Or copy the pin's coordinates.";
const NO_PIN = "This link has no pin, so the middle of its map is used. If that is not the place, drop a pin on it and copy the link again.";
const requestIds = {};
const isTouch = matchMedia("(pointer: coarse)").matches;
const slider = byId("appeal").frame;
let name, picture;

const viewer = new Viewer({ onDraw: mark, onChange: (_, bbox) => mark(bbox), onPick: (_, point) => viewer.tool === "draw" && viewer.drawAround(point) });

/** Once there is a mark, a drag beside it moves the picture. Only the button starts a new one. */
function mark(bbox) {
  viewer.shapes = bbox ? [{ bbox, colour: "#ff3d9a", selected: true }] : [];
  useTool(bbox || isTouch ? "pan" : "draw");
}

function useTool(tool) {
  viewer.tool = tool;
  // While a new mark is awaited, a drag that starts on the old one must not move it.
  for (const shape of viewer.shapes) Object.assign(shape, { editable: tool !== "draw", inert: tool === "draw", dashed: tool === "draw" });
  viewer.repaint();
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

/** Show a picture, with an empty form. */
async function load(wanted, frame = 0) {
  try {
    [picture, name] = [await api(`picture${query({ name: wanted })}`), wanted];
  } catch (error) {
    // The picture that is still on the screen must not be taken for this one.
    byId("appeal").hidden = true;
    throw error;
  }
  byId("appeal").reset();
  byId("appeal").hidden = false;
  byId("frames").hidden = !picture.frames;
  Object.assign(slider, { max: (picture.frames ?? 1) - 1, value: frame });
  showFrame();
  mark(null);
}

function receipt(text, tone, ticket) {
  byId("receipt").className = tone;
  fill(byId("receipt"), text, ticket && [" Keep this ticket to check on it: ", el("code", {}, ticket)]).scrollIntoView({ block: "nearest" });
}

function setBusy(isBusy) {
  for (const submit of document.querySelectorAll(SUBMITS)) submit.disabled = isBusy;
  byId("stage").inert = isBusy;
}

/** Do one thing at a time, so that the receipt is always about the latest. */
async function perform(action) {
  fill(byId("receipt"));
  setBusy(true);
  await action().catch((error) => receipt(error.message, "bad"));
  setBusy(false);
}

function onSubmit(id, handler) {
  const form = byId(id);
  // The second half of a double click would file the request again.
  form.querySelector(SUBMITS).onclick = (event) => event.detail < 2;
  form.onsubmit = (event) => {
    event.preventDefault();
    perform(() => handler(Object.fromEntries(new FormData(form))));
  };
}

/** A request keeps its id until it is answered, so that the server knows it if it is sent again. */
async function send(path, request) {
  requestIds[path] ??= crypto.getRandomValues(new Uint32Array(8)).join("-");
  const { ticket, status, outcome } = await api(path, "POST", { ...request, request_id: requestIds[path] });
  delete requestIds[path];
  byId("check").ticket.value = ticket;
  receipt(outcome, status === "rejected" ? "plain" : "", ticket);
}

function readLink() {
  const [pasted, form] = [byId("link").value.trim(), byId("standing")];
  const found = readPosition(pasted);
  for (const axis of ["latitude", "longitude"]) form[axis].value = found?.[axis].toFixed(6) ?? "";
  const [text, className] = !found ? [NO_POSITION, "bad"] : found.isPin ? ["Its position is filled in below.", "muted"] : [NO_PIN, "unsure"];
  Object.assign(fill(byId("link-hint"), pasted && text), { className });
}

onSubmit("find", (values) => load(values.picture.trim()));
onSubmit("appeal", async ({ kind, message, contact, frame }) => {
  if (!viewer.shapes.length) throw new Error("First mark the place on the picture.");
  await send("appeals", { picture: name, kind, message, contact, frame: +frame, bbox: viewer.shapes[0].bbox });
  // The request has arrived, so its ticket must stay on the screen even if the picture is gone.
  await load(name, frame).catch(() => null);
});
onSubmit("standing", async ({ message, contact, ...place }) => {
  await send("standing-requests", { place, message, contact });
  byId("standing").reset();
  readLink();
});
onSubmit("check", async ({ ticket }) => receipt((await api(`tickets/${encodeURIComponent(ticket.trim())}`)).outcome, "plain"));

fill(byId("stage"), viewer.node);
viewer.canvas.onkeydown = shortcuts(viewer.shortcuts);
slider.onchange = showFrame;
byId("link").oninput = readLink;
// A link may have been pasted while this script was loading.
if (byId("link").value) readLink();
// The buttons start disabled: a form sent before this script loads would only put its fields in the address.
setBusy(false);
const linked = new URLSearchParams(location.search);
if (linked.has("picture")) perform(() => load(byId("find").picture.value = linked.get("picture"), +linked.get("frame") || 0));
