"""Windows: small views at full size, laid side by side since each run has a fixed cost."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streetveil.detect import tone
from streetveil.detect.grid import GREY
from streetveil.detect.views import ALIGN_PX, View, align_length
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes, Rect

#: A larger view outgrows the processor's cache.
MAX_VIEW_PIXELS = 1_300_000


@dataclass(frozen=True)
class Window:
    """A view, and the rectangle of it that is to be searched. The rest is only context.

    `is_audit` marks one that the gate had ruled out.
    """

    view: View
    core: Rect
    is_brightened: bool = False
    is_audit: bool = False


@dataclass(frozen=True, eq=False)
class Collage:
    """Windows with the places of their top left corners in one view."""

    windows: Sequence[Window]
    corners_xy: NDArray[np.int64]

    @classmethod
    def of(cls, windows: Sequence[Window]) -> "Collage":
        """Pack windows onto shelves in their order, at the width that wastes least."""
        sizes = _sizes(windows)
        widest = align_length(sizes[:, 0].max())
        choices = (cls(windows, _pack(sizes, widest + more)) for more in range(0, 1024, ALIGN_PX))
        return min(choices, key=lambda choice: choice.size_wh[0] * choice.size_wh[1])

    @cached_property
    def size_wh(self) -> tuple[int, int]:
        """The view's width and height."""
        right, bottom = (self.corners_xy + _sizes(self.windows)).max(0).tolist()
        return align_length(right), align_length(bottom)

    def pixels(self, rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Cut the view from the picture."""
        view = np.full((*self.size_wh[::-1], 3), GREY, np.uint8)
        for window, (x, y) in zip(self.windows, self.corners_xy, strict=True):
            own = window.view.pixels(rgb)
            own = tone.brighten(own) if window.is_brightened else own
            view[y : y + own.shape[0], x : x + own.shape[1]] = own
        return view

    def split(self, xyxy: Boxes) -> Iterator[tuple[Window, NDArray[np.intp], Boxes]]:
        """Yield each window with the rows of the boxes centred in its core, and their corners."""
        cores = np.array([window.core for window in self.windows]) + np.tile(self.corners_xy, 2)
        centres = boxes.centres(xyxy)[:, None]
        is_inside = ((centres >= cores[:, :2]) & (centres < cores[:, 2:])).all(-1)
        for at in np.flatnonzero(is_inside.any(0)).tolist():
            rows = np.flatnonzero(is_inside[:, at])
            yield self.windows[at], rows, xyxy[rows] - np.tile(self.corners_xy[at], 2)


def lay_out(windows: Sequence[Window]) -> Iterator[Collage]:
    """Lay out windows, tallest first, in as few collages as their pixels need."""
    group, pixels = list[Window](), 0
    for window in sorted(windows, key=lambda window: -window.view.height):
        own = window.view.width * window.view.height
        # A shelf is as high as its first window, so a much lower one would waste most of it.
        if group and (
            pixels + own > MAX_VIEW_PIXELS or group[0].view.height > 4 * window.view.height
        ):
            yield Collage.of(group)
            group, pixels = [], 0
        group.append(window)
        pixels += own
    if group:
        yield Collage.of(group)


def _sizes(windows: Sequence[Window]) -> NDArray[np.int64]:
    return np.array([(window.view.width, window.view.height) for window in windows], np.int64)


def _pack(sizes: NDArray[np.int64], width: int) -> NDArray[np.int64]:
    corners, x, y, bottom = [], 0, 0, 0
    for own_width, own_height in sizes.tolist():
        x, y = (x, y) if x + own_width <= width else (0, bottom)
        corners.append((x, y))
        x, bottom = x + own_width, max(bottom, y + own_height)
    return np.array(corners, np.int64)
