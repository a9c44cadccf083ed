"""Cutting the views of one pass for the network, without what cannot hold anything."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streetveil.detect import tone
from streetveil.detect.content_filter import ContentFilter, is_audited
from streetveil.detect.scope import bound_cells
from streetveil.detect.views import View
from streetveil.detect.windows import Collage
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes, Rect

# The filter may pass only part of an object, and the network needs to see what is round it.
_MARGIN_PX = 64
_NOWHERE = (0, 0, 0, 0)


@dataclass
class ViewCounts:
    """Counts of views: all, skipped by the content filter, and ruled out but searched as an audit.

    `gate_misses` counts confident objects that only such an audit found.
    """

    views: int = 0
    skipped: int = 0
    audited: int = 0
    gate_misses: int = 0

    def add(self, other: "ViewCounts") -> None:
        """Count another search's views too."""
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


@dataclass(frozen=True, eq=False)
class Look:
    """A view's pixels, as they are shown to the network.

    In an audit, `passed` is the only part that the content filter would have let through.
    """

    view: View | Collage
    pixels: NDArray[np.uint8]
    passed: Rect | None = None
    is_brightened: bool = False

    def find_audited(self, xyxy: Boxes) -> NDArray[np.bool_]:
        """Which of its boxes only an audit could find."""
        if self.passed is None:
            return np.zeros(len(xyxy), np.bool_)
        return np.asarray(boxes.shared_areas(xyxy, np.array(self.passed)) <= 0)


@dataclass(frozen=True, eq=False)
class Cutter:
    """Cuts views from one picture, with a brightened copy of each dark one, and counts them."""

    rgb: NDArray[np.uint8]
    tone_mapping: bool
    view_counts: ViewCounts

    def cut(self, view: View) -> Iterator[Look]:
        """Cut a view."""
        self.view_counts.views += 1
        return self._cut_looks(view, None)

    def cut_collage(self, view: Collage) -> Iterator[Look]:
        """Cut a frame's windows. The frame is brightened first, since their padding is grey."""
        self.view_counts.views += 1
        copies = [view.pixels(self.rgb)]
        if self.tone_mapping and any(map(tone.is_dark, np.array_split(self.rgb, 2, axis=1))):
            copies.append(view.pixels(tone.brighten(self.rgb)))
        return _make_looks(view, copies, None)

    def cut_or_skip(self, view: View, gate: ContentFilter) -> Iterator[Look]:
        """Cut a view, unless the filter rules out all of it."""
        copies = self._add_brightened(view.pixels(self.rgb))
        ruled_out = all(map(gate.rules_out, copies))
        is_audit = ruled_out and is_audited(copies[0], view)
        self.view_counts.add(ViewCounts(1, ruled_out and not is_audit, is_audit))
        if is_audit or not ruled_out:
            yield from _make_looks(view, copies, _NOWHERE if is_audit else None)

    def cut_content(self, view: View, gate: ContentFilter) -> Iterator[Look]:
        """Cut only the part of a view that the filter does not rule out."""
        halves = self._add_brightened(view.halved(self.rgb))
        content = np.any([gate.find_content(half) for half in halves], axis=0)
        rect = bound_cells(content, view, _MARGIN_PX)
        is_audit = rect != (0, 0, view.width, view.height) and is_audited(halves[0], view)
        self.view_counts.add(ViewCounts(1, not (rect or is_audit), is_audit))
        if is_audit:
            yield from self._cut_looks(view, rect or _NOWHERE)
        elif rect:
            yield from self._cut_looks(view.crop(rect), None)

    def _cut_looks(self, view: View, passed: Rect | None) -> Iterator[Look]:
        return _make_looks(view, self._add_brightened(view.pixels(self.rgb)), passed)

    def _add_brightened(self, pixels: NDArray[np.uint8]) -> list[NDArray[np.uint8]]:
        is_dark = self.tone_mapping and tone.is_dark(pixels)
        return [pixels, tone.brighten(pixels)] if is_dark else [pixels]


def _make_looks(
    view: View | Collage, copies: list[NDArray[np.uint8]], passed: Rect | None
) -> Iterator[Look]:
    return (Look(view, pixels, passed, at > 0) for at, pixels in enumerate(copies))
