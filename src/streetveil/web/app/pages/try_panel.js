// The settings beside the samples.

import { button, confirmed, counted, el, fill } from "./dom.js";
import { job } from "./job.js";

const CLASSES = { faces: "Faces", plates: "Number plates", people: "Whole people", vehicles: "Whole vehicles" };
const BODIES = ["people", "vehicles"];
const STYLES = { soft: "Soft", mosaic: "Mosaic", solid: "Solid" };

const section = (title, ...children) => el("section", {}, el("h2", {}, title), children);
const choice = (input, text) => el("label", { className: "choice" }, input, text);

const WIDE_CAP_DEG = 50;
const FIRST_SPACING_M = 3;

/** Build the panel for the state and actions of the page Try. Returns its node, and a function that brings it up to date. */
export function settingsPanel(page) {
  const updates = [];
  const tick = (text, isOn, turn, isDisabled = () => false) => {
    const input = el("input", { type: "checkbox", onchange: () => turn(input.checked) });
    updates.push(() => Object.assign(input, { checked: isOn(page.choices), disabled: isDisabled() }));
    return choice(input, text);
  };
  const live = (make) => {
    const node = el("div");
    let shown;
    updates.push(() => shown === (shown = JSON.stringify([page.choices, page.tool, page.selected])) || fill(node, make(page.choices)));
    return node;
  };

  async function setHidden(name, isOn) {
    const { hide } = page.choices;
    const text = "This is several times slower. The first time, it downloads a detector of 167 MB from Hugging Face. No picture leaves this computer.";
    const needsModel = isOn && BODIES.includes(name) && !hide.some((other) => BODIES.includes(other));
    if (needsModel && !await confirmed(`Hide whole ${name}?`, el("p", {}, text), `Hide ${name}`)) return page.render();
    return page.change({ hide: Object.keys(CLASSES).filter((other) => (other === name ? isOn : hide.includes(other))) });
  }

  const classes = Object.entries(CLASSES).filter(([name]) => page.canFindBodies || !BODIES.includes(name) || page.choices.hide.includes(name))
    .map(([name, text]) => tick(text, ({ hide }) => hide.includes(name), (isOn) => setHidden(name, isOn), () => String(page.choices.hide) === name));
  const leftSharp = ({ hide }) => ["faces", "plates"].filter((name) => !hide.includes(name))
    .map((name) => el("p", { className: "unsure" }, `${CLASSES[name]} will not be looked for.`));
  const styles = ({ style }) => el("div", { className: "group even" },
    Object.entries(STYLES).map(([name, text]) => button(text, () => page.change({ style: name }), { ariaPressed: name === style })));

  const slider = el("input", { type: "range", min: 1, max: 80, "aria-label": "The cap's size, in degrees" });
  slider.oninput = () => page.setCap(+slider.value, false);
  slider.onchange = () => page.setCap(+slider.value, true);
  updates.push(() => Object.assign(slider, { value: page.choices.nadir_deg ?? 1, hidden: page.tool !== "cap" }));
  const toolButton = (tool, text) => button(page.tool === tool ? "Done" : text, () => page.setTool(page.tool === tool ? null : tool), { ariaPressed: page.tool === tool });
  const cap = ({ nadir_deg: degrees }) => [
    el("p", { className: "muted" }, page.tool === "cap" ? "Drag on the left picture until the circle covers your mount, and no more." : "A cap covers what is right below the camera, such as a helmet or a car's roof."),
    degrees > WIDE_CAP_DEG && el("p", { className: "notice unsure" }, `This cap covers ${Math.round(degrees / 1.8)}% of every panorama, with much of the road. Your face is blurred without a cap too.`),
    el("div", { className: "row" }, toolButton("cap", degrees ? "Change the cap" : "Draw a cap"),
      degrees && [button("Remove", () => page.change({ nadir_deg: null }, null), { "aria-label": "Remove the cap" }), el("strong", {}, `${degrees}°`)]),
  ];
  const mask = ({ mask: boxes }) => [
    el("p", { className: "muted" }, page.tool === "mask" ? "Drag boxes on the left picture, or press B. Click a box to move it." : "A mask covers the same place in every picture, such as a bonnet."),
    el("div", { className: "row" }, toolButton("mask", boxes.length ? "Change the mask" : "Draw a mask"),
      boxes.length > 0 && button(page.selected === null ? "Remove" : "Remove this box", () => page.removeBoxes(), { title: counted(boxes.length, "part") })),
  ];

  const spacing = el("input", { type: "number", min: 0.5, max: 1000, step: "any", required: true });
  spacing.onchange = () => (spacing.reportValidity() ? page.change({ stills_every_m: +spacing.value }) : null);
  const stills = el("div", {}, el("label", { className: "row" }, "Metres between photos", spacing),
    el("p", { className: "muted" }, "Each video needs a GPS track. A wait at a red light gives one photo."));
  updates.push(() => {
    stills.hidden = !page.choices.stills_every_m;
    if (document.activeElement !== spacing) spacing.value = page.choices.stills_every_m;
  });
  const videos = [
    tick("Remove the sound", ({ audio }) => !audio, (isOn) => page.change({ audio: !isOn }), () => page.choices.stills_every_m > 0),
    tick("Make photos for a map instead", (choices) => choices.stills_every_m > 0, (isOn) => page.change({ stills_every_m: isOn ? FIRST_SPACING_M : 0 })),
    stills,
  ];

  const node = el("fieldset", {},
    job.is_remembered && el("p", { className: "notice" }, `These began as your last settings for the ${job.cameras[0]}.`),
    section("What to hide", el("div", { className: "pairs" }, classes), live(leftSharp)),
    section("The look", live(styles)),
    page.samples.some((sample) => sample.sphere) && section("Under the camera", live(cap), slider),
    section("A fixed area", job.has_one_shape ? live(mask)
      : el("p", { className: "muted" }, "To mask a bonnet, choose a folder whose pictures all have one shape.")),
    job.counts.clip > 0 && section("Videos", ...videos),
    section("Tags", tick("Remove GPS, time and camera", (choices) => choices.strip_metadata, (isOn) => page.change({ strip_metadata: isOn })),
      live((choices) => choices.strip_metadata && el("p", { className: "unsure" }, "Map services need these tags."))),
    section("Terms", tick("This is for commercial use", (choices) => choices.commercial, (isOn) => page.change({ commercial: isOn })),
      live(({ commercial }) => el("p", { className: commercial ? "unsure" : "muted" }, commercial
        ? "This uses the open model. It misses more faces and plates, so check the result with care."
        : "The usual model is for non-commercial use only."))));
  return { node, update: () => updates.forEach((update) => update()) };
}
