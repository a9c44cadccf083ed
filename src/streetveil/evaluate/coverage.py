"""What redaction does to the pixels: which objects it covers, and how much area it takes."""

import numpy as np

from streetveil.compiled import compiled
from streetveil.evaluate.scenes import Floats, Ints, Mask, Predictions, Scenes, Truth
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes

#: An object is covered if at most this share of its width, and of its height, stays exposed.
EXPOSED_SHARE = 0.13
_NEEDED = 1 - EXPOSED_SHARE - 1e-9
_MAX_DILATION = 4.0


def covers(rect: Boxes, xyxy: Boxes) -> Mask:
    """Whether each rectangle, on its own, covers the box in the same row."""
    shared = np.minimum(rect[:, 2:], xyxy[:, 2:]) - np.maximum(rect[:, :2], xyxy[:, :2])
    return np.asarray((shared >= _NEEDED * boxes.sizes(xyxy)).all(1))


def find_covered(scenes: Scenes, truth: Truth, kept: Predictions) -> Mask:
    """Find which labels the redacted rectangles cover together, whatever their class."""
    on_picture = scenes.clip_boxes(truth.scene, truth.xyxy)
    label, box = scenes.find_overlaps(truth, on_picture, kept, kept.rect)
    rects = scenes.align_boxes(kept.scene[box], kept.rect[box], on_picture[label])
    # A rectangle around a pole spans the whole panorama, so it covers any label's width.
    scene = kept.scene[box]
    whole = scenes.wraps[scene] & (boxes.sizes(rects)[:, 0] >= scenes.size_wh[scene, 0])
    rects[whole, ::2] = on_picture[label[whole], ::2]
    result = np.zeros(len(truth), np.bool_)
    result[label[covers(rects, on_picture[label])]] = True
    starts = np.searchsorted(label, np.arange(len(truth) + 1))
    _cover_jointly(result, on_picture, starts, rects)
    return result


@compiled
def _cover_jointly(result: Mask, xyxy: Boxes, starts: Ints, rects: Boxes) -> None:
    """Set `result` for the objects that several rectangles cover together.

    A column is hidden if enough of its height is, and a row if enough of its width is.
    """
    for row in range(len(result)):
        if result[row] or starts[row + 1] - starts[row] < 2:
            continue
        own = rects[starts[row] : starts[row + 1]]
        x0, y0, x1, y1 = xyxy[row]
        xs = np.unique(np.clip(np.concatenate((own[:, 0], own[:, 2], xyxy[row, ::2])), x0, x1))
        ys = np.unique(np.clip(np.concatenate((own[:, 1], own[:, 3], xyxy[row, 1::2])), y0, y1))
        widths, heights = xs[1:] - xs[:-1], ys[1:] - ys[:-1]
        hidden = np.zeros((len(heights), len(widths)))
        for rect in own:
            top, bottom = np.searchsorted(ys, rect[1]), np.searchsorted(ys, rect[3])
            hidden[top:bottom, np.searchsorted(xs, rect[0]) : np.searchsorted(xs, rect[2])] = 1
        columns = (hidden.T * heights).sum(1) >= _NEEDED * (y1 - y0)
        rows = (hidden * widths).sum(1) >= _NEEDED * (x1 - x0)
        wide_enough = widths[columns].sum() >= _NEEDED * (x1 - x0)
        result[row] = wide_enough and heights[rows].sum() >= _NEEDED * (y1 - y0)


def added_shares(scenes: Scenes, found: Predictions) -> Floats:
    """The share of its scene that each rectangle adds to those that score higher.

    So the union at any threshold is the sum over the boxes that reach it.
    """
    rows, parts = scenes.split_boxes(found.scene, found.rect)
    order = np.lexsort((rows, -found.score[rows], found.scene[rows]))
    rows, parts = rows[order], parts[order]
    starts = np.searchsorted(found.scene[rows], np.arange(len(scenes) + 1))
    added_px = np.bincount(rows, _added_areas(parts, starts), len(found))
    return np.asarray(added_px / scenes.areas_px[found.scene])


@compiled
def _added_areas(rects: Boxes, starts: Ints) -> Floats:
    added = np.zeros(len(rects))
    for scene in range(len(starts) - 1):
        own = rects[starts[scene] : starts[scene + 1]]
        # Only the rectangles' own edges matter, which makes a coarse grid of the picture.
        xs, ys = np.unique(own[:, ::2].copy()), np.unique(own[:, 1::2].copy())
        taken = np.zeros((len(ys), len(xs)), np.bool_)
        for at in range(len(own)):
            left, right = np.searchsorted(xs, own[at, 0]), np.searchsorted(xs, own[at, 2])
            for y in range(np.searchsorted(ys, own[at, 1]), np.searchsorted(ys, own[at, 3])):
                for x in range(left, right):
                    if not taken[y, x]:
                        taken[y, x] = True
                        added[starts[scene] + at] += (xs[x + 1] - xs[x]) * (ys[y + 1] - ys[y])
    return added


def needed_dilations(found: Boxes, labelled: Boxes) -> Floats:
    """The least dilation with which each box would cover the label in the same row."""
    low, high = np.zeros(len(found)), np.full(len(found), _MAX_DILATION)
    half = np.tile(boxes.sizes(found) / 2, 2) * (-1, -1, 1, 1)
    for _ in range(12):
        middle = (low + high) / 2
        enough = covers(found + half * middle[:, None], labelled)
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return np.where(covers(found, labelled), 0, high)
