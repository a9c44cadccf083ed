// A grid of all hidden objects, largest and least sure first, from which false ones are un-hidden.

import { api, query, requestCounter } from "./api.js";
import { button, counted, el, field, fill, pager, percent, select, toast } from "./dom.js";
import { addressOf, runOptions } from "./workflow.js";

export async function cropsPage() {
  const [grid, turner, actions] = [el("div"), el("div"), el("div", { className: "group last" })];
  let run = "", page, start, busy, lastUnhidden = [];
  const requests = requestCounter();
  const [picked, unhidden] = [new Set(), new Set()];

  async function load(first) {
    const isLatest = requests.start();
    // Those un-hidden on this page leave the list, so the next page starts that much earlier.
    if (page && first > start && unhidden.size) {
      first -= page.matching - (await api(`crops${query({ run, start })}`)).matching;
    }
    const loaded = await api(`crops${query({ run, start: Math.max(first, 0) })}`);
    if (!isLatest()) return;
    [page, start] = [loaded, Math.max(first, 0)];
    picked.clear();
    unhidden.clear();
    fill(grid, page.rows.length
      ? el("ul", { className: "crops" }, page.rows.map(card))
      : el("p", { className: "empty" }, "The detector has hidden nothing here."));
    fill(turner, pager(start, page.page, page.matching, load));
    render();
  }

  function card(crop, at) {
    const caption = `${crop.label} ${crop.score ? crop.score.toFixed(2) : "(fallback)"}, ${percent(crop.share)}${crop.is_track ? ", its whole track" : ""}`;
    // It can be picked only once it has been shown.
    crop.box = el("input", { type: "checkbox", disabled: true, "aria-label": `Number ${at + 1} is false: ${caption}` });
    crop.box.onchange = () => {
      picked[crop.box.checked ? "add" : "delete"](crop);
      render();
    };
    crop.image = el("img", {
      loading: "lazy", width: 144, height: 144, alt: "", onload: render, src: `api/files/${crop.key}/crops/${crop.track}`,
      onerror: () => crop.image.replaceWith(el("span", { className: "missing" }, "Its original cannot be shown.")),
    });
    crop.node = el("li", {}, el("label", {}, crop.image, crop.box, el("span", {}, caption)), el("a", { href: addressOf(crop), title: crop.name }, crop.name));
    return crop.node;
  }

  async function send(route, crops) {
    busy = true;
    render();
    try {
      await api(`crops/${route}`, "POST", { crops: crops.map(({ key, sha256, track }) => ({ key, sha256, track })) });
      for (const crop of crops) unhidden[route === "unhide" ? "add" : "delete"](crop);
      lastUnhidden = route === "unhide" ? crops : [];
      picked.clear();
      const files = counted(new Set(crops.map((crop) => crop.key)).size, "file");
      toast(`Saved. ${files} will be redacted again in the background: keep the server running.`);
    } finally {
      busy = false;
      render();
    }
  }

  function render() {
    for (const crop of page.rows) {
      Object.assign(crop.box, { checked: picked.has(crop), disabled: !crop.image.naturalWidth || unhidden.has(crop) });
      crop.node.className = unhidden.has(crop) ? "unhidden" : "";
    }
    fill(actions,
      lastUnhidden.length > 0 && button(`Hide the last ${lastUnhidden.length} again`, () => send("hide", lastUnhidden), { disabled: busy, once: true }),
      button(`Un-hide ${picked.size || "the"} selected`, () => send("unhide", [...picked]), { className: "danger", disabled: busy || !picked.size, once: true }));
  }

  const [runs] = await Promise.all([runOptions(), load(0)]);
  const node = el("div", { className: "sheet" },
    el("h1", {}, "Hidden crops"),
    el("p", { className: "muted" }, "What the detector hid, as it is in the originals, largest and least sure first. Select those that are no face or plate."),
    el("div", { className: "row sticky" }, field("Run", select(runs, run, (value) => { run = value; return load(0); })), actions),
    grid, turner);
  return { node };
}
