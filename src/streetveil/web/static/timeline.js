// A video's frames, with a lane for each track: blue where it was detected, amber where it was filled in.

import { button, el } from "./dom.js";

const LANES = 8;
const LANE_PX = 7;
const KEY_ROW_PX = 14;

export class Timeline {
  constructor(frames, tracks, goTo) {
    Object.assign(this, { frames, tracks, frame: 0 });
    this.canvas = el("canvas", { "aria-hidden": "true" });
    this.slider = el("input", { type: "range", max: frames - 1, "aria-label": "Frame", oninput: () => goTo(+this.slider.value) });
    this.count = el("output");
    this.canvas.onclick = (event) => goTo(Math.floor((event.offsetX / this.canvas.clientWidth) * frames));
    const step = (by) => () => goTo(this.frame + by);
    const nextGap = () => goTo(this.#gaps().find((frame) => frame > this.frame) ?? this.#gaps()[0] ?? this.frame);
    this.shortcuts = { arrowleft: step(-1), arrowright: step(1), "shift+arrowleft": step(-10), "shift+arrowright": step(10), g: nextGap };
    this.node = el("div", { className: "timeline" },
      el("div", { className: "row" },
        button("Back", step(-1), { key: "←" }), button("Forward", step(1), { key: "→" }),
        button("Next gap", nextGap, { key: "G" }), this.count,
        el("span", { className: "muted last" }, "Blue: seen. Amber: filled in. Red: a gap left open.")),
      this.slider, this.canvas);
    new ResizeObserver(() => this.#paint()).observe(this.node);
  }

  show(frame, edits, selectedTrack) {
    Object.assign(this, { frame, edits, selectedTrack });
    this.slider.value = frame;
    this.count.value = `Frame ${frame}, of 0 to ${this.frames - 1}`;
    this.#paint();
  }

  /** Each frame on which the detector loses an object. */
  #gaps() {
    const lost = this.tracks.flatMap((track) => track.spans.filter(([, , detected]) => detected).map(([, last]) => last + 1));
    return lost.filter((frame) => frame < this.frames).sort((a, b) => a - b);
  }

  #paint() {
    const [width, height] = [this.canvas.clientWidth, KEY_ROW_PX + LANES * LANE_PX];
    const pen = Object.assign(this.canvas, { width, height }).getContext("2d");
    const bar = (colour, first, last, top, tall) => {
      pen.fillStyle = colour;
      pen.fillRect((first / this.frames) * width, top, Math.max(((last + 1 - first) / this.frames) * width, 2), tall);
    };
    const busyUntil = Array(LANES).fill(-1);
    for (const { id, spans } of this.tracks) {
      const [start, end] = [spans[0][0], spans.at(-1)[1]];
      const lane = busyUntil.indexOf(Math.min(...busyUntil));
      const top = KEY_ROW_PX + lane * LANE_PX;
      busyUntil[lane] = Math.max(end, busyUntil[lane]);
      bar("#ff6b6b", start, end, top, LANE_PX - 2);
      const detectedColour = id === this.selectedTrack ? "#fff" : "#5cb3ff";
      for (const [first, last, detected] of spans) bar(detected ? detectedColour : "#ffc247", first, last, top, LANE_PX - 2);
    }
    for (const { keyframes } of this.edits?.filter((edit) => edit.action !== "remove" && edit.keyframes) ?? []) {
      bar("#ff7ad988", keyframes[0].frame, keyframes.at(-1).frame, 4, 3);
      for (const { frame } of keyframes) bar("#ff7ad9", frame, frame, 1, 9);
    }
    bar("#fff5", this.frame, this.frame, 0, height);
  }
}
