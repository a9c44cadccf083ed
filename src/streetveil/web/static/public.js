// The public page.

import { api, button, el, fill, guarded } from "./dom.js";
import { Viewer } from "./viewer.js";

const byId = (id) => document.getElementById(id);
const STATUSES = { open: "Your request awaits a reviewer.", confirmed: "Your request was granted.", rejected: "Your request was turned down." };
let name, picture;

function mark(bbox) {
  viewer.shapes = bbox ? [{ bbox, colour: "#ff3d9a", editable: true, selected: true }] : [];
  viewer.repaint();
}

const viewer = new Viewer({ onDraw: mark, onChange: (_, bbox) => mark(bbox) });
const showFrame = () => viewer.show(picture, "published", +byId("appeal").frame.value);

function useTool(tool) {
  viewer.tool = tool;
  const choice = (text, value) => button(text, () => useTool(value), { "aria-pressed": value === tool });
  fill(byId("tools"), el("div", { className: "group" }, choice("Mark a place", "draw"), choice("Move the picture", "pan")),
    el("span", { className: "muted" }, "Drag a box around it. Scroll or pinch to zoom."));
}

async function load(wanted) {
  picture = await api(`picture?${new URLSearchParams({ name: wanted })}`);
  name = wanted;
  byId("appeal").hidden = false;
  byId("frames").hidden = !picture.frames;
  byId("appeal").frame.max = (picture.frames ?? 1) - 1;
  showFrame();
  mark(null);
}

function onSubmit(id, handler) {
  const form = byId(id);
  form.onsubmit = guarded(async (event) => {
    event.preventDefault();
    event.submitter.disabled = true;
    await handler(Object.fromEntries(new FormData(form))).finally(() => { event.submitter.disabled = false; });
  });
}

function receipt(text, ticket) {
  fill(byId("receipt"), text, ticket && [" Keep this ticket to check on it: ", el("code", {}, ticket)]).scrollIntoView({ block: "nearest" });
}

onSubmit("find", (values) => load(values.picture.trim()));
onSubmit("appeal", async ({ kind, message, contact }) => {
  if (!viewer.shapes.length) throw new Error("First drag a box around the place on the picture.");
  const { ticket } = await api("appeals", "POST", { picture: name, kind, message, contact, bbox: viewer.shapes[0].bbox });
  receipt(kind === "hide" ? "The place is hidden." : "A reviewer will look at it.", ticket);
  await load(name);
});
onSubmit("standing", async ({ message, contact, ...place }) => {
  const { ticket } = await api("standing-requests", "POST", { place, message, contact });
  receipt("A reviewer will look at it.", ticket);
});
onSubmit("check", async ({ ticket }) => receipt(STATUSES[(await api(`tickets/${encodeURIComponent(ticket.trim())}`)).status]));

fill(byId("stage"), viewer.node);
byId("appeal").frame.onchange = showFrame;
useTool("draw");
const linked = new URLSearchParams(location.search).get("picture");
if (linked) guarded(load)(byId("find").picture.value = linked);
