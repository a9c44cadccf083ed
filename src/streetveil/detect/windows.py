"""Searching a frame only where it can differ from the fully searched frames before and after it."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.views import GREY, SHRINK, align_length, find_at_edges, shrink_for_next_pass
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes, Rect

_CELL_PX = 16
# What the network needs to see round an object, and how far that may move in a frame.
_CONTEXT_PX, _DRIFT_PX, _DRIFT_SIZES = 20, 4, 0.15
# A larger object is found in the shrunken pass, which always runs.
_MAX_OBJECT_PX = 256
# An object this near an edge may have come in, or be going out, at any speed.
_EDGE_PX = 96
# In the shrunken picture, a pixel is new if it is this far outside the levels near it in another.
_NEW_LEVELS, _NEAR_PX, _MIN_NEW_PIXELS = 16, 2, 4
# Beyond this share of a frame, windows cost as much as the whole.
_MAX_SHARE = 0.7


@dataclass(frozen=True, eq=False)
class Thumbnail:
    """A shrunken frame, and how far the scene has moved since the clip began."""

    rgb: NDArray[np.uint8]
    offset_xy: tuple[float, float]

    @classmethod
    def of(cls, rgb: NDArray[np.uint8], offset_xy: tuple[float, float]) -> "Thumbnail":
        """Shrink a frame."""
        return cls(shrink_for_next_pass(rgb), offset_xy)

    @cached_property
    def _levels(self) -> tuple[NDArray[np.uint8], NDArray[np.uint8]]:
        """The least and the most that each pixel can become by a little motion."""
        near = np.ones((2 * _NEAR_PX + 1,) * 2, np.uint8)
        slack = np.full_like(self.rgb, _NEW_LEVELS)
        low = cv2.subtract(cv2.erode(self.rgb, near), slack)
        high = cv2.add(cv2.dilate(self.rgb, near), slack)
        return np.asarray(low, np.uint8), np.asarray(high, np.uint8)

    def shows(self, other: "Thumbnail") -> NDArray[np.bool_]:
        """Which pixels of another frame this one shows too. It has none from beyond its edges."""
        shift = np.round(np.subtract(other.offset_xy, self.offset_xy) / SHRINK)
        matrix, size_wh = np.column_stack([np.eye(2), shift]), self.rgb.shape[1::-1]
        low, high = (
            cv2.warpAffine(levels, matrix, size_wh, flags=cv2.INTER_NEAREST)
            for levels in self._levels
        )
        return np.asarray(cv2.inRange(other.rgb, low, high) > 0)


@dataclass(frozen=True, eq=False)
class Sighting:
    """The boxes that were found in a frame."""

    number: int
    thumbnail: Thumbnail
    xyxy: Boxes


def plan_windows(
    number: int, own: Thumbnail, size_wh: tuple[int, int], others: Collection[Sighting]
) -> tuple[Rect, ...] | None:
    """Plan a frame's windows: round the boxes of `others`, and round all that none of them shows.

    Returns None if the whole frame should be searched.
    """
    is_new = ~np.any([other.thumbnail.shows(own) for other in others], axis=0)
    step = _CELL_PX // SHRINK
    counts = cv2.boxFilter(is_new.view(np.uint8), -1, (2 * step,) * 2, normalize=False)
    rows, columns = np.nonzero(counts[::step, ::step] >= _MIN_NEW_PIXELS)
    new = np.column_stack([columns, rows] * 2) * _CELL_PX + _CONTEXT_PX * np.array([-1, -1, 1, 1])
    wanted = np.vstack([new, *(_predict(other, number, own, size_wh) for other in others)])
    rects = _join_rects(wanted, size_wh)
    area = boxes.areas(np.array(rects).reshape(-1, 4)).sum()
    return rects if area <= _MAX_SHARE * size_wh[0] * size_wh[1] else None


def _predict(seen: Sighting, number: int, own: Thumbnail, size_wh: tuple[int, int]) -> Boxes:
    """Where a frame's objects can be in another, whether they move with the scene or the camera."""
    xyxy = seen.xyxy[boxes.sizes(seen.xyxy).max(1) <= _MAX_OBJECT_PX]
    moved = xyxy + np.tile(np.subtract(own.offset_xy, seen.thumbnail.offset_xy), 2)
    drift = _DRIFT_PX + _DRIFT_SIZES * np.sqrt(boxes.areas(xyxy))[:, None]
    margin = _CONTEXT_PX + drift * abs(number - seen.number)
    low, high = np.minimum(xyxy, moved)[:, :2] - margin, np.maximum(xyxy, moved)[:, 2:] + margin
    low = np.where(xyxy[:, :2] < _EDGE_PX, 0, low)
    high = np.where(xyxy[:, 2:] > np.subtract(size_wh, _EDGE_PX), size_wh, high)
    return np.hstack([low, high])


def _join_rects(xyxy: Boxes, size_wh: tuple[int, int]) -> tuple[Rect, ...]:
    """Cover boxes with rectangles that do not touch."""
    cells = np.zeros([-(-side // _CELL_PX) for side in size_wh[::-1]], np.uint8)
    spans = np.hstack([np.floor(xyxy[:, :2] / _CELL_PX), np.ceil(xyxy[:, 2:] / _CELL_PX)]).clip(0)
    count = -1
    while len(spans) != count:
        count = len(spans)
        for x0, y0, x1, y1 in spans.astype(int).tolist():
            cells[y0:y1, x0:x1] = 1
        xywh = np.asarray(cv2.connectedComponentsWithStats(cells, connectivity=4)[2])[1:, :4]
        spans = np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])
    rects = np.minimum(spans * _CELL_PX, size_wh * 2).astype(int).tolist()
    return tuple((x0, y0, x1, y1) for x0, y0, x1, y1 in rects)


@dataclass(frozen=True, eq=False)
class Collage:
    """Windows of a picture, laid side by side as one view, since each run has a fixed cost."""

    rects: NDArray[np.int64]
    corners_xy: NDArray[np.int64]
    picture_wh: tuple[int, int]

    @classmethod
    def of(cls, windows: Sequence[Rect], picture_wh: tuple[int, int]) -> "Collage":
        """Pack windows onto shelves, tallest first, at the width that wastes least."""
        rects = np.array(sorted(windows, key=lambda rect: rect[1] - rect[3]))
        sizes = rects[:, 2:] - rects[:, :2]
        widest = align_length(sizes[:, 0].max())
        choices = (
            cls(rects, _pack(sizes, widest + more), picture_wh) for more in range(0, 1024, 64)
        )
        return min(choices, key=lambda choice: choice.size_wh[0] * choice.size_wh[1])

    @cached_property
    def size_wh(self) -> tuple[int, int]:
        """The view's width and height."""
        right, bottom = (self.corners_xy + self.rects[:, 2:] - self.rects[:, :2]).max(0).tolist()
        return align_length(right), align_length(bottom)

    def pixels(self, rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Cut the view from the picture."""
        view = np.full((*self.size_wh[::-1], 3), GREY, np.uint8)
        for (x0, y0, x1, y1), (x, y) in zip(self.rects, self.corners_xy, strict=True):
            view[y : y + y1 - y0, x : x + x1 - x0] = rgb[y0:y1, x0:x1]
        return view

    def picture_boxes(self, xyxy: Boxes) -> Boxes:
        """Map each box onto the picture, by the window that holds most of it."""
        own = self._find_windows(xyxy)
        return np.asarray(xyxy + np.tile(self.rects[own, :2] - self.corners_xy[own], 2))

    def cuts(self, xyxy: Boxes) -> NDArray[np.bool_]:
        """Which boxes reach an edge of their window beyond which the picture goes on."""
        own = self._find_windows(xyxy)
        rects, inside = self.rects[own], xyxy - np.tile(self.corners_xy[own], 2)
        is_inner = rects != (0, 0, *self.picture_wh)
        return np.asarray(
            (find_at_edges(inside, *(rects[:, 2:] - rects[:, :2]).T) & is_inner).any(1)
        )

    def _find_windows(self, xyxy: Boxes) -> NDArray[np.intp]:
        placed = np.add(self.rects, np.tile(self.corners_xy - self.rects[:, :2], 2), dtype=float)
        return np.asarray(boxes.shared_areas(xyxy[:, None], placed[None]).argmax(1))


def _pack(sizes: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    corners, x, y, bottom = [], 0, 0, 0
    for own_width, own_height in sizes.tolist():
        x, y = (x, y) if x + own_width <= width else (0, bottom)
        corners.append((x, y))
        x, bottom = x + own_width, max(bottom, y + own_height)
    return np.array(corners, np.int64)
