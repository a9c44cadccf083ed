// A video's frames, with its tracks in lanes: blue where one was detected, amber where it was filled in.

import { button, el, toast } from "./dom.js";

const [LANE_PX, KEY_ROW_PX] = [12, 14];
// Tracks that share a lane keep this share of the timeline between them, so that each can be told and clicked.
const SPACING = 0.01;
const MAX_CANVAS_PX = 16_000;

export class Timeline {
  /** The frame that is shown. */
  frame = 0;
  /** The frame that was last asked for, which may still be loading. Steps count from it. */
  position = 0;

  /** `goTo` takes a frame and, if one was clicked, a track's id. */
  constructor(frames, tracks, goTo) {
    this.canvas = el("canvas", { "aria-hidden": "true" });
    this.lanes = el("div", { className: "lanes", tabIndex: 0, role: "group", "aria-label": "Tracks" }, this.canvas);
    this.slider = el("input", { type: "range", "aria-label": "Frame", oninput: () => goTo(+this.slider.value) });
    this.count = el("output");
    this.setTracks(frames, tracks);
    this.canvas.onclick = ({ offsetX, offsetY }) => {
      const [frame, lane] = [Math.floor((offsetX / this.canvas.clientWidth) * this.frames), Math.floor((offsetY - KEY_ROW_PX) / LANE_PX)];
      const slack = (SPACING * this.frames) / 2;
      goTo(frame, this.tracks.find((track) => track.lane === lane && track.start - slack <= frame && frame <= track.end + slack)?.id);
    };
    const step = (by) => () => goTo(this.position + by);
    const nextGap = () => {
      const gaps = this.#gaps();
      if (gaps.length) goTo(gaps.find((frame) => frame > this.position) ?? gaps[0]);
      else toast(this.selected ? "This track has no gap." : "No track has a gap.");
    };
    this.shortcuts = { arrowleft: step(-1), arrowright: step(1), "shift+arrowleft": step(-10), "shift+arrowright": step(10), g: nextGap };
    this.node = el("div", { className: "timeline" },
      el("div", { className: "row" },
        button("Back", step(-1), { key: "←" }), button("Forward", step(1), { key: "→" }),
        button("Next gap", nextGap, { key: "G" }), this.count,
        el("span", { className: "muted last" }, "Blue: seen. Amber: filled in. Red: a gap left open.")),
      this.slider, this.lanes);
    new ResizeObserver(() => this.#paint()).observe(this.slider);
  }

  /** Give each track the first lane that is free. They come in the order in which they start. */
  setTracks(frames, tracks) {
    const busyUntil = [];
    this.frames = frames;
    this.tracks = tracks.map(({ id, spans }) => {
      const [start, end] = [spans[0][0], spans.at(-1)[1]];
      const free = busyUntil.findIndex((last) => last + 1 + SPACING * frames < start);
      const lane = free < 0 ? busyUntil.length : free;
      busyUntil[lane] = end;
      return { id, spans, start, end, lane };
    });
    this.canvas.dataset.lanes = busyUntil.length;
    this.height = Math.min(KEY_ROW_PX + Math.max(busyUntil.length, 2) * LANE_PX, MAX_CANVAS_PX);
    this.slider.max = frames - 1;
  }

  moveTo(frame) { this.slider.value = this.position = frame; }

  show(frame, edits, trackId) {
    const selected = this.tracks.find((track) => track.id === trackId);
    const isNew = selected && selected !== this.selected;
    Object.assign(this, { frame, edits, selected });
    this.count.value = `Frame ${frame}, of 0 to ${this.frames - 1}${selected ? ". A track is selected." : ""}`;
    this.#paint();
    if (isNew) this.lanes.scrollTop = selected.lane * LANE_PX - this.lanes.clientHeight / 2;
  }

  /** Each frame on which the detector loses the selected object, or a gap is left open. Without a selection, of any object. */
  #gaps() {
    const startsGap = ([, last, detected], at, spans) => (detected ? last + 1 < this.frames : spans[at + 1]?.[0] > last + 1);
    const spans = (this.selected ? [this.selected] : this.tracks).flatMap((track) => track.spans.filter(startsGap));
    return spans.map(([, last]) => last + 1).sort((a, b) => a - b);
  }

  #paint() {
    const [width, height] = [this.lanes.clientWidth, this.height];
    const pen = Object.assign(this.canvas, { width, height }).getContext("2d");
    const bar = (colour, first, last, top, tall) => {
      pen.fillStyle = colour;
      pen.fillRect((first / this.frames) * width, top, Math.max(((last + 1 - first) / this.frames) * width, 2), tall);
    };
    for (const track of this.tracks) {
      const top = KEY_ROW_PX + track.lane * LANE_PX;
      pen.globalAlpha = !this.selected || track === this.selected ? 1 : 0.3;
      bar("#ff6b6b", track.start, track.end, top, LANE_PX - 4);
      for (const [first, last, detected] of track.spans) bar(detected ? "#5cb3ff" : "#ffc247", first, last, top, LANE_PX - 4);
    }
    pen.globalAlpha = 1;
    for (const { keyframes } of this.edits?.filter((edit) => edit.action !== "remove" && edit.keyframes) ?? []) {
      bar("#ff7ad988", keyframes[0].frame, keyframes.at(-1).frame, 4, 3);
      for (const { frame } of keyframes) bar("#ff7ad9", frame, frame, 1, 9);
    }
    bar("#fff5", this.frame, this.frame, 0, height);
  }
}
