// A picture that pans, zooms and wraps, with boxes on it that can be drawn, moved and resized.
// A box is [x, y, width, height] in pixels of the picture.

import { button, el, toast } from "./dom.js";

const SQUARE_PX = 512;
const MAX_SQUARES = 400;
const MAX_ZOOM = 16;
const GRIP_PX = 7;
const CLICK_PX = 4;

export class Viewer {
  /** Each has a bbox and a colour, and may have text and be dashed, editable, selected or inert. */
  shapes = [];
  /** A box outside which the picture is dimmed. */
  spotlight = null;
  /** What a drag on the bare picture does: "draw" or "pan". */
  tool = "pan";

  #squares = new Map();
  #pointers = new Map();
  #view = { x: 0, y: 0, zoom: 1 };
  #picture; #source; #shown; #drag; #aim; #queued;

  constructor({ onPick, onDraw, onChange } = {}) {
    Object.assign(this, { onPick, onDraw, onChange });
    this.canvas = el("canvas", { role: "img", "aria-label": "The picture" });
    const zoomer = (text, label, action) => button(text, action, { "aria-label": label, title: label });
    this.node = el("div", { className: "viewer" }, this.canvas, el("div", { className: "zoom" },
      zoomer("+", "Zoom in", () => this.zoomBy(2)),
      zoomer("−", "Zoom out", () => this.zoomBy(0.5)),
      zoomer("Fit", "Show all", () => this.fit())));
    this.canvas.onpointerdown = (event) => this.#press(event);
    this.canvas.onpointermove = (event) => this.#move(event);
    this.canvas.onpointerup = this.canvas.onpointercancel = (event) => this.#release(event);
    this.canvas.oncontextmenu = (event) => event.preventDefault();
    this.canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      this.zoomBy(2 ** (-event.deltaY * (event.deltaMode ? 0.1 : 0.003)), event.offsetX, event.offsetY);
    }, { passive: false });
    new ResizeObserver(() => (this.#aim ? this.focus(...this.#aim) : this.repaint())).observe(this.node);
  }

  /** Whether the picture that was last asked for can be seen. */
  get isLoaded() {
    return this.#shown === this.#source && this.#square(this.#source, this.#picture.levels - 1, 0, 0, true).naturalWidth > 0;
  }

  get shortcuts() {
    return { "+": () => this.zoomBy(2), "=": () => this.zoomBy(2), "-": () => this.zoomBy(0.5), 0: () => this.fit() };
  }

  /** Show the "original" or "published" side of a frame. Pan and zoom are kept if the picture is the same. */
  show(picture, side, frame = 0) {
    const isNew = picture.key !== this.#picture?.key;
    this.#picture = picture;
    this.#source = { path: `api/squares/${picture.key}/${side}/${frame}`, version: side === "published" && picture.version };
    if (isNew) {
      this.#shown = null;
      this.fit();
    }
    this.repaint();
  }

  fit() {
    this.focus([0, 0, ...this.#picture.size_wh], 1);
  }

  /** Centre on a box, with room for `spare` times its size. */
  focus(bbox, spare = 6) {
    const [x, y, width, height] = bbox;
    const zoom = Math.min(this.node.clientWidth / width / spare, this.node.clientHeight / height / spare, 6);
    this.#view = { x: x + width / 2, y: y + height / 2, zoom: zoom || 1 };
    this.#aim = [bbox, spare];
    this.repaint();
  }

  zoomBy(factor, left = this.node.clientWidth / 2, top = this.node.clientHeight / 2) {
    const [width, height] = this.#picture.size_wh;
    const least = Math.min(this.node.clientWidth / width, this.node.clientHeight / height, 1) * 0.8;
    const before = this.#onPicture(left, top);
    this.#view.zoom = Math.min(Math.max(this.#view.zoom * factor, least), MAX_ZOOM);
    const after = this.#onPicture(left, top);
    this.#pan(before[0] - after[0], before[1] - after[1]);
  }

  repaint() {
    this.node.setAttribute("aria-busy", "true");
    this.#queued ??= requestAnimationFrame(() => {
      this.#queued = null;
      if (this.#picture) this.#paint();
    });
  }

  #pan(right, down) {
    const [width, height] = this.#picture.size_wh;
    const x = this.#view.x + right;
    this.#view.x = this.#picture.wraps ? x : clamp(x, 0, width);
    this.#view.y = clamp(this.#view.y + down, 0, height);
    this.#aim = null;
    this.repaint();
  }

  #onPicture(left, top) {
    const { x, y, zoom } = this.#view;
    return [x + (left - this.node.clientWidth / 2) / zoom, y + (top - this.node.clientHeight / 2) / zoom];
  }

  /** A box on the screen, once for each turn of a panorama that is in view. */
  #onScreen([x, y, width, height]) {
    const [left, top] = this.#onPicture(0, 0);
    const { zoom } = this.#view;
    const [right, turn] = [left + this.node.clientWidth / zoom, this.#picture.size_wh[0]];
    const lefts = [];
    if (!this.#picture.wraps) lefts.push(x);
    else for (let at = x + Math.ceil((left - x - width) / turn) * turn; at < right; at += turn) lefts.push(at);
    return lefts.map((at) => [(at - left) * zoom, (y - top) * zoom, width * zoom, height * zoom]);
  }

  #square(source, level, column, row, wanted) {
    const url = `${source.path}/${level}/${column}/${row}?${source.version}`;
    let image = this.#squares.get(url);
    if (!image && !wanted) return null;
    image ??= Object.assign(new Image(), {
      onload: () => this.repaint(),
      onerror: async () => {
        this.repaint();
        const reply = await fetch(url).then((response) => response.json()).catch(() => null);
        toast(reply?.detail ?? "The picture cannot be loaded.", "bad");
      },
      src: url,
    });
    this.#squares.delete(url);
    this.#squares.set(url, image);
    if (this.#squares.size > MAX_SQUARES) this.#squares.delete(this.#squares.keys().next().value);
    return image;
  }

  #paint() {
    const [width, height, density] = [this.node.clientWidth, this.node.clientHeight, devicePixelRatio];
    Object.assign(this.canvas, { width: width * density, height: height * density });
    const pen = this.canvas.getContext("2d");
    pen.scale(density, density);
    pen.imageSmoothingEnabled = this.#view.zoom < 3;
    const coarsest = this.#picture.levels - 1;
    // The previous frame stays until this one can be drawn, so that stepping does not flicker.
    if (this.#square(this.#source, coarsest, 0, 0, true).complete) this.#shown = this.#source;
    const finest = clamp(Math.floor(-Math.log2(this.#view.zoom * density)), 0, coarsest);
    let busy = this.#shown !== this.#source;
    for (let level = coarsest; this.#shown && level >= finest; level--) {
      busy = this.#paintLevel(pen, level, level === finest && this.#shown === this.#source) || busy;
    }
    if (this.spotlight) {
      pen.beginPath();
      for (const rect of [[0, 0, width, height], ...this.#onScreen(this.spotlight)]) pen.rect(...rect);
      pen.fillStyle = "#000a";
      pen.fill("evenodd");
    }
    const drawn = this.#drag?.mode === "draw" && this.#drag.bbox && { bbox: this.#drag.bbox, colour: "#fff" };
    for (const shape of [...this.shapes, drawn].filter(Boolean)) this.#paintShape(pen, shape);
    this.node.setAttribute("aria-busy", busy);
    this.canvas.dataset.view = [...this.#onPicture(0, 0), this.#view.zoom];
  }

  /** Paint one level of the pyramid, and return whether any square is still loading. */
  #paintLevel(pen, level, wanted) {
    const [[width, height], side] = [this.#picture.size_wh, SQUARE_PX * 2 ** level];
    let busy = false;
    for (let y = 0; y < height; y += side) {
      for (let x = 0; x < width; x += side) {
        for (const [left, top, across, down] of this.#onScreen([x, y, Math.min(side, width - x), Math.min(side, height - y)])) {
          if (left > this.node.clientWidth || top > this.node.clientHeight || left + across < 0 || top + down < 0) continue;
          const image = this.#square(this.#shown, level, x / side, y / side, wanted);
          busy ||= wanted && !image.complete;
          const [x0, y0, x1, y1] = [left, top, left + across, top + down].map(Math.round);
          if (image?.complete && image.naturalWidth) pen.drawImage(image, x0, y0, x1 - x0, y1 - y0);
        }
      }
    }
    return busy;
  }

  #paintShape(pen, shape) {
    const bbox = (this.#drag?.shape === shape && this.#drag.bbox) || shape.bbox;
    for (const [left, top, width, height] of this.#onScreen(bbox)) {
      pen.setLineDash(shape.dashed ? [5, 4] : []);
      for (const [colour, thickness] of [["#000a", 4], [shape.colour, shape.selected ? 2.5 : 1.5]]) {
        Object.assign(pen, { strokeStyle: colour, lineWidth: thickness });
        pen.strokeRect(left - 1, top - 1, width + 2, height + 2);
      }
      pen.fillStyle = shape.colour;
      for (const [x, y] of shape.selected && shape.editable ? [[0, 0], [1, 0], [0, 1], [1, 1]] : []) {
        pen.fillRect(left + x * width - 4, top + y * height - 4, 8, 8);
      }
      if (shape.text && (shape.selected || width > 36)) {
        pen.font = "12px system-ui, sans-serif";
        pen.fillRect(left - 2, top - 22, pen.measureText(shape.text).width + 8, 16);
        pen.fillStyle = "#10141a";
        pen.fillText(shape.text, left + 2, top - 10);
      }
    }
  }

  /** Find what is under the pointer: an edge of the selected box, or else the smallest box. */
  #hit(x, y) {
    const hits = [];
    for (const shape of this.shapes.filter((candidate) => !candidate.inert)) {
      for (const [left, top, width, height] of this.#onScreen(shape.bbox)) {
        const inset = [x - left, y - top, left + width - x, top + height - y];
        const grip = Math.min(GRIP_PX, width / 4, height / 4);
        const edges = inset.map((distance) => Boolean(shape.selected && shape.editable) && distance < grip);
        if (Math.min(...inset) > -GRIP_PX) hits.push({ shape, edges, rank: edges.includes(true) ? 0 : width * height });
      }
    }
    return hits.sort((a, b) => a.rank - b.rank)[0];
  }

  #press(event) {
    if (!this.#picture) return;
    this.canvas.setPointerCapture(event.pointerId);
    const start = [event.offsetX, event.offsetY];
    this.#pointers.set(event.pointerId, start);
    const hit = this.#hit(...start);
    let mode = hit?.shape.selected && hit.shape.editable ? "change" : this.tool;
    if (event.button || event.shiftKey || this.#pointers.size > 1) mode = "pan";
    this.#drag = { mode, start, from: this.#onPicture(...start), ...hit, moved: this.#pointers.size > 1 };
    if (mode !== "change") Object.assign(this.#drag, { shape: null, picked: hit?.shape });
  }

  #move(event) {
    const [now, before, drag] = [[event.offsetX, event.offsetY], this.#pointers.get(event.pointerId), this.#drag];
    if (!before || !drag) {
      if (this.#picture) this.canvas.style.cursor = cursorFor(this.#hit(...now), this.tool);
      return;
    }
    this.#pointers.set(event.pointerId, now);
    drag.moved ||= distance(now, drag.start) > CLICK_PX;
    if (drag.mode === "pan") {
      const other = [...this.#pointers.values()].find((pointer) => pointer !== now);
      if (other) this.zoomBy(distance(now, other) / (distance(before, other) || 1), ...other);
      else this.#pan((before[0] - now[0]) / this.#view.zoom, (before[1] - now[1]) / this.#view.zoom);
    } else if (drag.moved) {
      const to = this.#onPicture(...now);
      let corners = [...drag.from, ...to];
      if (drag.mode === "change") {
        const [x, y, width, height] = drag.shape.bbox;
        const moves = (side) => drag.edges[side] || !drag.edges.includes(true);
        corners = [x, y, x + width, y + height].map((edge, side) => edge + moves(side) * (to[side % 2] - drag.from[side % 2]));
      }
      drag.bbox = this.#confined(corners);
      this.repaint();
    }
  }

  #release(event) {
    const drag = this.#drag;
    this.#pointers.delete(event.pointerId);
    this.#drag = null;
    this.repaint();
    if (!drag || event.type === "pointercancel") return;
    if (!drag.moved) this.onPick?.(drag.picked ?? drag.shape ?? null);
    else if (drag.bbox && drag.mode === "draw") this.onDraw?.(drag.bbox);
    else if (drag.bbox) this.onChange?.(drag.shape, drag.bbox);
  }

  /** Turn two corners into a box on the picture, or null if under 2 px. On a panorama it may run past the right edge. */
  #confined([xa, ya, xb, yb]) {
    const [width, height] = this.#picture.size_wh;
    let [x0, x1] = [Math.floor(Math.min(xa, xb)), Math.ceil(Math.max(xa, xb))];
    const [y0, y1] = [Math.floor(Math.min(ya, yb)), Math.ceil(Math.max(ya, yb))].map((y) => clamp(y, 0, height));
    const turns = Math.floor(x0 / width) * width;
    [x0, x1] = this.#picture.wraps ? [x0 - turns, Math.min(x1, x0 + width) - turns] : [clamp(x0, 0, width), clamp(x1, 0, width)];
    return x1 - x0 >= 2 && y1 - y0 >= 2 ? [x0, y0, x1 - x0, y1 - y0] : null;
  }
}

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);

function cursorFor(hit, tool) {
  if (!hit) return tool === "draw" ? "crosshair" : "grab";
  const [west, north, east, south] = hit.edges;
  const compass = `${north ? "n" : south ? "s" : ""}${west ? "w" : east ? "e" : ""}`;
  return compass ? `${compass}-resize` : hit.shape.selected && hit.shape.editable ? "move" : "pointer";
}
