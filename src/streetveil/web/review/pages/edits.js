// Edits as the server stores them: a box for all frames, or keyframes between which it moves.

const mix = (from, to, share) => from.map((value, at) => value + share * (to[at] - value));

/** An edit's box on a frame, and whether it applies there or is only its nearest keyframe. */
export function boxOn(edit, frame, picture) {
  const scaled = (bbox) => bbox.map((value, at) => (value * picture.size_wh[at % 2]) / (edit.size ?? picture.size_wh)[at % 2]);
  if (edit.bbox) return { bbox: scaled(edit.bbox), applies: true };
  const before = edit.keyframes.findLast((keyframe) => keyframe.frame <= frame);
  const after = edit.keyframes.find((keyframe) => keyframe.frame >= frame);
  if (!before || !after || before === after) return { bbox: scaled((before ?? after).bbox), applies: before === after };
  const [from, to, turn] = [scaled(before.bbox), scaled(after.bbox), picture.size_wh[0]];
  if (picture.wraps) to[0] -= Math.round((to[0] - from[0]) / turn) * turn;
  return { bbox: mix(from, to, (frame - before.frame) / (after.frame - before.frame)), applies: true };
}

/** An edit's keyframes, in pixels of the picture as it is now. */
export const keyframesOf = (edit, picture) => edit.keyframes.map(({ frame }) => ({ frame, bbox: boxOn(edit, frame, picture).bbox }));

export function setBox(edit, frame, bbox, picture) {
  if (edit.bbox) edit.bbox = bbox;
  else edit.keyframes = [...keyframesOf(edit, picture).filter((keyframe) => keyframe.frame !== frame), { frame, bbox }].sort((a, b) => a.frame - b.frame);
  if (edit.size) edit.size = picture.size_wh;
}

function shared(box, other, picture) {
  const turn = picture.size_wh[0];
  const x = other[0] - (picture.wraps ? Math.round((other[0] + other[2] / 2 - box[0] - box[2] / 2) / turn) * turn : 0);
  const width = Math.min(box[0] + box[2], x + other[2]) - Math.max(box[0], x);
  const height = Math.min(box[1] + box[3], other[1] + other[3]) - Math.max(box[1], other[1]);
  return Math.max(width, 0) * Math.max(height, 0);
}

/** The share of a box that lies in another. */
export const shareIn = (box, other, picture) => shared(box, other, picture) / (box[2] * box[3]);

/** Whether an edit will spare an automatic region once it is saved, by the limits that the server sent with the picture. */
export function spares(edit, frame, box, picture) {
  const { bbox, applies } = boxOn(edit, frame, picture);
  if (!applies) return false;
  const { kept_share, removed_iou, exact_iou } = picture.sparing;
  if (edit.action === "keep") return shareIn(box, bbox, picture) > kept_share;
  const both = shared(box, bbox, picture);
  return edit.action === "remove" && both / (box[2] * box[3] + bbox[2] * bbox[3] - both) >= (edit.exact ? exact_iou : removed_iou);
}

/** Whether a hidden area covers some of an un-hidden region on each of its frames, as a moved or resized detection does. */
export function standsIn(hide, removal, picture) {
  return hide.action === "hide" && removal.action === "remove" && (removal.keyframes ?? [{ frame: 0 }]).every(({ frame }) => {
    const { bbox, applies } = boxOn(hide, frame, picture);
    return applies && shared(boxOn(removal, frame, picture).bbox, bbox, picture) > 0;
  });
}

/** Whether a mark is a region that no person asked for. */
export const isAutomatic = (mark) => ["detected", "promoted", "reprojected", "tracked"].includes(mark.kind);
