// The view of a standing request: its place on a plot of the track, and the photos that it would take.

import { api, query } from "./api.js";
import { counted, el, facts, field, fill, guarded, percent, svg } from "./dom.js";
import { addressOf, hideIfBroken } from "./workflow.js";

const HALF_PLOT_M = 100;
const SHOWN_PHOTOS = 24;
const MOST = 0.5;
const LIMITS = { radius_m: ["Radius, m", 0.5, 30], height_m: ["Height, m", 0.5, 50], east_m: ["Move east, m", -1000, 1000], north_m: ["Move north, m", -1000, 1000] };

export async function standingView(appeal, onUpdate) {
  const { radius_m, height_m } = appeal.adjusted ?? appeal.place;
  const values = { radius_m, height_m, east_m: 0, north_m: 0 };
  const unchanged = query(values);
  const [stage, inputs] = [el("div", { className: "place", tabIndex: 0, role: "group", "aria-label": "The place" }), {}];
  let reach, shown;

  async function measure() {
    const [asked, wanted] = [query(values), { ...values }];
    const found = await api(`appeals/${appeal.ticket}/reach${asked}`);
    if (asked !== query(values)) return;
    [reach, shown] = [found, asked];
    fill(stage, plot(reach, wanted, adjust), photos(reach));
  }

  const adjust = guarded(async (changes) => {
    Object.assign(values, changes);
    for (const name of Object.keys(changes)) if (+inputs[name].value !== values[name]) inputs[name].value = values[name];
    const measured = measure();
    onUpdate();
    await measured;
    onUpdate();
  });
  const fields = el("div", { className: "pairs" }, Object.entries(LIMITS).map(([name, [text, min, max]]) => {
    const input = (inputs[name] = el("input", { type: "number", min, max, step: "any", value: values[name], required: true }));
    input.oninput = () => (input.checkValidity() ? adjust({ [name]: +input.value }) : onUpdate());
    return field(text, input);
  }));
  const section = el("section");
  await measure();
  return {
    stage,
    // Only the place whose effect is on the screen can be confirmed.
    isSeen: () => shown === query(values),
    canConfirm: () => Object.values(inputs).every((input) => input.checkValidity()),
    isAdjusted: () => query(values) !== unchanged,
    ruling: () => (query(values) === unchanged ? {} : { place: reach.place }),
    controls: () => fill(section, el("h2", {}, "The place"),
      facts([["Asked for", describe(appeal.place)], (appeal.adjusted || query(values) !== unchanged) && ["Adjusted to", describe(reach.place)]]),
      fields, effect(reach)),
  };
}

function describe({ latitude, longitude, east_m, north_m, radius_m }) {
  const where = (latitude ?? null) === null ? `${east_m.toFixed(1)} m east, ${north_m.toFixed(1)} m north` : `${latitude.toFixed(6)}, ${longitude.toFixed(6)}`;
  return `${radius_m} m around ${where}`;
}

function effect({ photos: taken, unplaced }) {
  const most = taken.filter((photo) => photo.share > MOST).length;
  return el("div", { id: "effect", role: "status" },
    el("p", {}, taken.length ? `It would cover part of ${counted(taken.length, "photo")}, and up to ${percent(taken[0].share)} of one.` : "No photo with a pose on record shows it."),
    most > 0 && el("p", { className: "bad" }, `${counted(most, "photo")} would lose over half the picture. Move the place off the road, or make it smaller.`),
    unplaced > 0 && el("p", { className: "unsure" }, `${counted(unplaced, "file")} without a pose on record could not be checked.`));
}

/** The track from above, north up, around the place as it was before this adjustment. A click moves the place. */
function plot(reach, { east_m, north_m, radius_m }, adjust) {
  const at = ([east, north]) => ({ cx: east + east_m, cy: -north - north_m });
  const node = svg("svg", { viewBox: [-HALF_PLOT_M, -HALF_PLOT_M * 0.6, 2 * HALF_PLOT_M, 1.2 * HALF_PLOT_M].join(" "), role: "img", "aria-label": "The place and the cameras, from above" },
    svg("circle", { ...at([0, 0]), r: radius_m, class: "area" }),
    reach.track_m.map((position) => svg("circle", { ...at(position), r: 0.7, class: "camera" })),
    reach.photos.map((photo) => svg("circle", { ...at(photo.position_m), r: 0.9, class: photo.share > MOST ? "most" : "part" })),
    svg("path", { d: "M-95 54 v2 h20 v-2", class: "scale" }), svg("text", { x: -73, y: 56.5 }, "20 m"), svg("text", { x: -95, y: -53 }, "North ↑"));
  node.onclick = ({ clientX, clientY }) => {
    const { x, y } = new DOMPoint(clientX, clientY).matrixTransform(node.getScreenCTM().inverse());
    adjust({ east_m: Math.round(2 * x) / 2, north_m: Math.round(-2 * y) / 2 });
  };
  return el("figure", {}, node, el("figcaption", { className: "muted" },
    "Each dot is a photo. Amber ones would lose a part, and red ones over half. Click to move the place."));
}

function photos({ photos: taken }) {
  const card = ({ key, name, share, bbox: [x, y, width, height], size_wh: [across, down] }) => el("li", {},
    el("div", { className: "overlaid" },
      el("img", { alt: "", loading: "lazy", width: across, height: down, onerror: hideIfBroken, src: `api/files/${key}/thumbnail` }),
      // On a panorama, the box may run past the right edge and in from the left.
      svg("svg", { viewBox: `0 0 ${across} ${down}`, "aria-hidden": "true" }, [x, x - across].map((left) => svg("rect", { x: left, y, width, height })))),
    el("span", {}, `${percent(share)} covered`), el("a", { href: addressOf({ key }), title: name }, name));
  return [
    el("ul", { className: "crops" }, taken.slice(0, SHOWN_PHOTOS).map(card)),
    taken.length > SHOWN_PHOTOS && el("p", { className: "muted" }, `And ${counted(taken.length - SHOWN_PHOTOS, "more photo")}, with less covered.`),
  ];
}
