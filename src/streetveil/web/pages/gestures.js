// What the mouse and fingers do on a viewer: pan, zoom, pick, draw, move and resize.

const GRIP_PX = { mouse: 7, touch: 22 };
const CLICK_PX = { mouse: 4, touch: 10 };

const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
const deviceOf = (event) => (event.pointerType === "touch" ? "touch" : "mouse");

export class Gestures {
  /** The drag in progress: its mode, which is "pan", "draw" or "change", and any shape and new bbox. */
  drag = null;
  #pointers = new Map();

  constructor(viewer) {
    const { canvas } = (this.viewer = viewer);
    canvas.onpointerdown = (event) => this.#press(event);
    canvas.onpointermove = (event) => this.#move(event);
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#release(event);
    canvas.oncontextmenu = (event) => event.preventDefault();
    canvas.addEventListener("wheel", (event) => {
      event.preventDefault();
      viewer.zoomBy(2 ** (-event.deltaY * (event.deltaMode ? 0.1 : 0.003)), event.offsetX, event.offsetY);
    }, { passive: false });
    // One finger scrolls the page, unless it has something to do on the picture.
    canvas.addEventListener("touchstart", (event) => {
      if (event.cancelable && (this.drag?.mode !== "pan" || event.touches.length > 1 || viewer.isZoomed)) event.preventDefault();
    }, { passive: false });
  }

  /** Find what is under the pointer: an edge of the selected box, or else the smallest box. */
  #hit([x, y], reach) {
    const hits = [];
    for (const shape of this.viewer.shapes.filter((candidate) => !candidate.inert)) {
      for (const [left, top, width, height] of this.viewer.onScreen(shape.bbox)) {
        const inset = [x - left, y - top, left + width - x, top + height - y];
        const grip = Math.min(reach, width / 4, height / 4);
        const edges = inset.map((length) => Boolean(shape.selected && shape.editable) && length < grip);
        if (Math.min(...inset) > -reach) hits.push({ shape, edges, rank: edges.includes(true) ? 0 : width * height });
      }
    }
    return hits.sort((a, b) => a.rank - b.rank)[0];
  }

  #press(event) {
    const { viewer } = this;
    if (!viewer.picture) return;
    viewer.canvas.setPointerCapture(event.pointerId);
    const start = [event.offsetX, event.offsetY];
    this.#pointers.set(event.pointerId, start);
    const hit = this.#hit(start, GRIP_PX[deviceOf(event)]);
    let mode = hit?.shape.selected && hit.shape.editable ? "change" : viewer.tool;
    if (event.button || event.shiftKey || this.#pointers.size > 1) mode = "pan";
    this.drag = { mode, start, from: viewer.onPicture(...start), ...hit, moved: this.#pointers.size > 1 };
  }

  #move(event) {
    const { viewer, drag } = this;
    const [now, before] = [[event.offsetX, event.offsetY], this.#pointers.get(event.pointerId)];
    if (!before || !drag) {
      if (viewer.picture) viewer.canvas.style.cursor = cursorFor(this.#hit(now, GRIP_PX.mouse), viewer.tool);
      return;
    }
    this.#pointers.set(event.pointerId, now);
    drag.moved ||= distance(now, drag.start) > CLICK_PX[deviceOf(event)];
    if (drag.mode === "pan") {
      const other = [...this.#pointers.values()].find((pointer) => pointer !== now);
      if (other) viewer.zoomBy(distance(now, other) / (distance(before, other) || 1), ...other);
      else viewer.pan(before[0] - now[0], before[1] - now[1]);
    } else if (drag.moved) {
      const to = viewer.onPicture(...now);
      let corners = [...drag.from, ...to];
      if (drag.mode === "change") {
        const [x, y, width, height] = drag.shape.bbox;
        const moves = (side) => drag.edges[side] || !drag.edges.includes(true);
        corners = [x, y, x + width, y + height].map((edge, side) => edge + moves(side) * (to[side % 2] - drag.from[side % 2]));
      }
      drag.bbox = viewer.confined(corners);
      viewer.repaint();
    }
  }

  #release(event) {
    const { viewer, drag } = this;
    this.#pointers.delete(event.pointerId);
    this.drag = null;
    viewer.repaint();
    if (!drag || event.type === "pointercancel") return;
    if (!drag.moved) event.button || viewer.onPick?.(drag.shape ?? null, drag.from);
    else if (drag.bbox && drag.mode === "draw") viewer.onDraw?.(drag.bbox);
    else if (drag.bbox) viewer.onChange?.(drag.shape, drag.bbox);
  }
}

function cursorFor(hit, tool) {
  if (!hit) return tool === "draw" ? "crosshair" : "grab";
  const [west, north, east, south] = hit.edges;
  const compass = `${north ? "n" : south ? "s" : ""}${west ? "w" : east ? "e" : ""}`;
  return compass ? `${compass}-resize` : hit.shape.selected && hit.shape.editable ? "move" : "pointer";
}
