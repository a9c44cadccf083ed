"""How the camera moved from one frame to the next, and whether the scene was cut."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

_SMALL_WH = (288, 160)
_CELLS_XY = (3, 2)
_MIN_RESPONSE = 0.15
_MIN_TEXTURE_LEVELS = 2.0
# A cut that is not there would end a track, and so expose a face: all three signs must agree.
_CUT_DIFFERENCE_LEVELS = 16.0
_CUT_OVER_USUAL = 2.0
_CUT_CORRELATION = 0.45


@dataclass(frozen=True)
class Motion:
    """How far the whole scene moved, in pixels, since the frame before."""

    shift_xy: tuple[float, float] = (0.0, 0.0)
    cut: bool = False


class MotionMeter:
    """Compares each frame with the one before, at a small size."""

    def __init__(self) -> None:
        self._before: NDArray[np.float32] | None = None
        self._usual_difference = 0.0

    def measure(self, rgb: NDArray[np.uint8]) -> Motion:
        """The motion that led to this frame."""
        step = max(rgb.shape[1] // (3 * _SMALL_WH[0]), 1)
        small = cv2.resize(rgb[::step, ::step], _SMALL_WH, interpolation=cv2.INTER_AREA)
        before, self._before = self._before, small.astype(np.float32)
        if before is None:
            return Motion()
        shift = _shift(before, self._before)
        moved = cv2.warpAffine(
            before, np.column_stack([np.eye(2), shift]), _SMALL_WH, borderMode=cv2.BORDER_REPLICATE
        )
        old, new = (
            cv2.resize(one, (36, 20), interpolation=cv2.INTER_AREA) for one in (moved, self._before)
        )
        difference = float(np.abs(new - old).mean())
        old, new = old - old.mean((0, 1)), new - new.mean((0, 1))
        correlation = (old * new).mean() / (old.std() * new.std() + 1)
        sudden = difference > max(_CUT_DIFFERENCE_LEVELS, _CUT_OVER_USUAL * self._usual_difference)
        if sudden and correlation < _CUT_CORRELATION:
            return Motion(cut=True)
        self._usual_difference += (difference - self._usual_difference) / 4
        x, y = (shift * rgb.shape[1::-1] / _SMALL_WH).round(1).tolist()
        return Motion((x, y))


def _shift(before: NDArray[np.float32], after: NDArray[np.float32]) -> NDArray[np.float64]:
    """The median over a few cells, so that one passing object is not taken for the camera."""
    (across, down), shifts = _CELLS_XY, []
    width, height = _SMALL_WH[0] // across, _SMALL_WH[1] // down
    window = cv2.createHanningWindow((width, height), cv2.CV_32F)
    for top in range(0, _SMALL_WH[1], height):
        for left in range(0, _SMALL_WH[0], width):
            old, new = (
                one[top : top + height, left : left + width, 1].copy() for one in (before, after)
            )
            textured = min(old.std(), new.std()) > _MIN_TEXTURE_LEVELS
            shift, response = cv2.phaseCorrelate(old - old.mean(), new - new.mean(), window)
            if not textured:
                shifts.append((0.0, 0.0))
            elif response > _MIN_RESPONSE:
                shifts.append((shift[0], shift[1]))
    return np.asarray(np.median(shifts, axis=0)) if len(shifts) > 1 else np.zeros(2)
