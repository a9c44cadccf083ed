"""Whether a written picture holds its fills, and nothing of what they replaced.

The test looks only at decoded pixels, so it is independent of the code that wrote them.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Rect, slice_within
from streetveil.geometry.neighbours import RectIndex
from streetveil.regions import Fill, Paint

_WINDOW_PX = 8
# Compression bleeds the surroundings this far into a region, and they resemble its original edge.
_RIM_PX = 3
_MAX_RESIDUE_SHARE = 0.6
_MIN_CHANGE = 0.2
# Below this, a window of the original is as flat as its fill, and there is nothing to tell apart.
_MIN_DETAIL_LEVELS = 3.0


@dataclass(frozen=True, eq=False)
class Expectation:
    """The brightness of one rectangle before redaction, and what it should be after."""

    rect: Rect
    before: NDArray[np.uint8]
    painted: NDArray[np.uint8]


def brightness(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """The luma channel, which every format keeps at full resolution."""
    return np.asarray(cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY), np.uint8)


def predict_brightness(
    rects: Sequence[Rect], crops: Sequence[NDArray[np.uint8]], paints: Sequence[Paint]
) -> list[Expectation]:
    """Predict the brightness of some rectangles, given in `crops`, once all paint is laid down."""
    flat = [paint.rgb if isinstance(paint, Fill) else (0, 0, 0) for paint in paints]
    levels = brightness(np.array([flat], np.uint8))[0] if paints else ()
    index, result = RectIndex[tuple[Paint, np.uint8]](), []
    for paint, level in zip(paints, levels, strict=True):
        index.add(paint.rect, (paint, level))
    for rect, before in zip(rects, crops, strict=True):
        painted = before.copy()
        for paint, level in index.find(rect):
            part = painted[slice_within(paint.rect, rect)]
            if isinstance(paint, Fill):
                part[:] = level
            else:
                own = slice_within(rect, paint.rect)
                share = paint.cover[own] / np.float32(255)
                part[:] = part * (1 - share) + brightness(paint.rgb[own]) * share + 0.5
        result.append(Expectation(rect, before, painted))
    return result


def _rms(values: NDArray[np.float32]) -> float:
    return float(np.sqrt(np.mean(values**2)))


def is_exposed(expected: Expectation, after: NDArray[np.uint8], error_levels: float) -> bool:
    """Whether a rectangle's brightness `after` shows the original, or else is not its fill.

    `error_levels` is how far compression alone can take a fill from its level.
    """
    error = after.astype(np.float32) - expected.painted
    height, width = error.shape
    # A compression block's whole error may fall in the part of it that is inside the rectangle.
    edge_factor = np.sqrt((width + 14) * (height + 14) / (width * height))
    if _rms(error) > error_levels * (edge_factor if error_levels > 1 else 1):
        return True
    if min(width, height) < _WINDOW_PX + 2 * _RIM_PX:
        # The rectangle is too small for windows, so compare it with the original as a whole.
        due = _rms(expected.before.astype(np.float32) - expected.painted)
        done = _rms(after.astype(np.float32) - expected.before)
        return due > max(_MIN_DETAIL_LEVELS, error_levels / 2) and done < _MIN_CHANGE * due
    inner = np.s_[_RIM_PX:-_RIM_PX, _RIM_PX:-_RIM_PX]
    detail, error = (expected.before.astype(np.float32) - expected.painted)[inner], error[inner]

    def local_mean(values: NDArray[np.float32]) -> NDArray[np.float32]:
        return np.asarray(cv2.blur(values, (_WINDOW_PX, _WINDOW_PX)), np.float32)[4:-3, 4:-3]

    # Where the original shows, even in part of a region, the error is the original's own detail.
    power, shared, own = local_mean(detail**2), local_mean(detail * error), local_mean(error**2)
    has_detail = power > max(_MIN_DETAIL_LEVELS, error_levels / 2) ** 2
    shows_original = (shared > _MAX_RESIDUE_SHARE * power) & (shared**2 > 0.85 * power * own)
    return bool((has_detail & shows_original).any())
