"""Boxes: N x 4 float corners x0, y0, x1, y1, in pixels of the upright picture.

A pixel is the unit square to the right of and below its coordinates, so a width is x1 - x0. Where
`wrap_px` is given, the picture is a full panorama of that width: x0 lies inside it, and x1 may run
past the right edge, where the box continues from the left edge.
"""

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[np.float64]
#: Whole pixels x0, y0, x1, y1, with the ends excluded.
Rect = tuple[int, int, int, int]

DEFAULT_DILATION = 0.15
MIN_GROWTH_PX = 2.0


def sizes(xyxy: Boxes) -> NDArray[np.float64]:
    """Widths and heights, ... x 2."""
    return xyxy[..., 2:] - xyxy[..., :2]


def centres(xyxy: Boxes) -> NDArray[np.float64]:
    """Centre points, ... x 2."""
    return (xyxy[..., :2] + xyxy[..., 2:]) / 2


def areas(xyxy: Boxes) -> NDArray[np.float64]:
    """Areas in square pixels."""
    return (xyxy[..., 2] - xyxy[..., 0]) * (xyxy[..., 3] - xyxy[..., 1])


def shift(xyxy: Boxes, right_px: NDArray[np.number]) -> Boxes:
    """Move boxes sideways, each by its own amount."""
    return np.asarray(xyxy + right_px[..., None] * (1.0, 0.0, 1.0, 0.0))


def wrap_near(xyxy: Boxes, other: Boxes, wrap_px: float | None) -> Boxes:
    """Move boxes by whole turns of the panorama to lie nearest to `other`. Shapes broadcast."""
    if wrap_px is None:
        return xyxy
    apart_px = (other[..., 0] + other[..., 2] - xyxy[..., 0] - xyxy[..., 2]) / 2
    return shift(xyxy, np.round(apart_px / wrap_px) * wrap_px)


def shared_areas(a: Boxes, b: Boxes, wrap_px: float | None = None) -> NDArray[np.float64]:
    """The area that `a` and `b` have in common. Shapes broadcast."""
    a = wrap_near(a, b, wrap_px)
    width = np.minimum(a[..., 2], b[..., 2]) - np.maximum(a[..., 0], b[..., 0])
    height = np.minimum(a[..., 3], b[..., 3]) - np.maximum(a[..., 1], b[..., 1])
    return np.asarray(np.maximum(width, 0) * np.maximum(height, 0))


def iou(a: Boxes, b: Boxes, wrap_px: float | None = None) -> NDArray[np.float64]:
    """Intersection over union. Shapes broadcast, so `iou(a[:, None], b)` gives every pair."""
    shared = shared_areas(a, b, wrap_px)
    return shared / np.maximum(areas(a) + areas(b) - shared, 1e-9)


def hull(xyxy: Boxes) -> Boxes:
    """The smallest box that contains all N boxes."""
    return np.concatenate([xyxy[:, :2].min(0), xyxy[:, 2:].max(0)])


def confine(xyxy: Boxes, size_wh: tuple[int, int], wraps: bool) -> Boxes:
    """Clip boxes to the picture. On a full panorama, wrap them so that they start inside it."""
    width, height = size_wh
    if not wraps:
        return xyxy.clip(0, (width, height, width, height))
    wrapped = shift(xyxy, -np.floor(xyxy[..., 0] / width) * width)
    wrapped[..., 2] = np.minimum(wrapped[..., 2], wrapped[..., 0] + width)
    wrapped[..., 1::2] = wrapped[..., 1::2].clip(0, height)
    return wrapped


def dilate(xyxy: Boxes, dilation: float = DEFAULT_DILATION) -> Boxes:
    """Grow width and height by `dilation`, by at least 2 px a side, and round outward."""
    growth = np.maximum(sizes(xyxy) * dilation / 2, MIN_GROWTH_PX)
    # Round to 6 decimals first, or the float error of 100 * 0.15 / 2 could add a whole pixel.
    low, high = np.round(xyxy[..., :2] - growth, 6), np.round(xyxy[..., 2:] + growth, 6)
    return np.concatenate([np.floor(low), np.ceil(high)], axis=-1)


def split_at_seam(rect: Rect, size_wh: tuple[int, int], wraps: bool) -> list[Rect]:
    """Clip a rectangle to the picture. Return two parts if it crosses the seam."""
    width, height = size_wh
    x0, y0, x1, y1 = rect
    y0, y1 = max(y0, 0), min(y1, height)
    if wraps:
        x0, x1 = x0 % width, x0 % width + min(x1 - x0, width)
    spans = [(max(x0, 0), min(x1, width))] + ([(0, x1 - width)] if wraps else [])
    return [(left, y0, right, y1) for left, right in spans if left < right and y0 < y1]


def union_area(rects: list[Rect]) -> int:
    """The number of pixels in at least one rectangle."""
    if not rects:
        return 0
    table = np.array(rects)
    columns = np.unique(table[:, ::2])
    widths, depth = np.diff(columns), np.zeros(len(columns) - 1, np.int32)
    spans = zip(rects, np.searchsorted(columns, table[:, ::2]).tolist(), strict=True)
    # Sweep down the picture, so that memory is linear, not quadratic, in the number of rectangles.
    edges = sorted((rect[side], *span, 2 - side) for rect, span in spans for side in (1, 3))
    total, above = 0, edges[0][0]
    for y, start, stop, change in edges:
        if y > above:
            total += (y - above) * int(widths @ (depth > 0))
            above = y
        depth[start:stop] += change
    return total


def grow(rect: Rect, margin_px: int) -> Rect:
    """Add a margin on every side."""
    return rect[0] - margin_px, rect[1] - margin_px, rect[2] + margin_px, rect[3] + margin_px


def intersect(first: Rect, second: Rect) -> Rect | None:
    """The rectangle that two have in common, if any."""
    x0, y0 = max(first[0], second[0]), max(first[1], second[1])
    x1, y1 = min(first[2], second[2]), min(first[3], second[3])
    return (x0, y0, x1, y1) if x0 < x1 and y0 < y1 else None


def slice_within(rect: Rect, outer: Rect) -> tuple[slice, slice]:
    """The rows and columns of a rectangle, in an array that holds `outer`."""
    x0, y0, x1, y1 = (max(edge - start, 0) for edge, start in zip(rect, outer[:2] * 2, strict=True))
    return slice(y0, y1), slice(x0, x1)
