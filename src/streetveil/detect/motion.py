"""How the camera moved from one frame to the next, and whether the scene was cut."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.views import halve

_SMALL_WH = (288, 160)
_CORNERS, _MIN_CORNERS, _CORNER_SPACING_PX = 120, 12, 12
# A false cut would end a track and expose a face, so a cut must pass all three of these tests.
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
        """Measure the motion from the previous frame to this one."""
        small = rgb
        # Halving is several times quicker than shrinking by any other factor.
        while small.shape[1] >= 3 * _SMALL_WH[0] and len(small) > 1:
            small = halve(small)
        small = np.asarray(cv2.resize(small, _SMALL_WH, interpolation=cv2.INTER_AREA), np.uint8)
        before, self._before = self._before, small.astype(np.float32)
        if before is None:
            return Motion()
        shift = _estimate_shift(before, self._before)
        matrix = np.column_stack([np.eye(2), shift])
        moved = cv2.warpAffine(before, matrix, _SMALL_WH, borderMode=cv2.BORDER_REPLICATE)
        old = cv2.resize(moved, (36, 20), interpolation=cv2.INTER_AREA)
        new = cv2.resize(self._before, (36, 20), interpolation=cv2.INTER_AREA)
        difference = float(np.abs(new - old).mean())
        old, new = old - old.mean((0, 1)), new - new.mean((0, 1))
        correlation = (old * new).mean() / (old.std() * new.std() + 1)
        sudden = difference > max(_CUT_DIFFERENCE_LEVELS, _CUT_OVER_USUAL * self._usual_difference)
        if sudden and correlation < _CUT_CORRELATION:
            return Motion(cut=True)
        self._usual_difference += (difference - self._usual_difference) / 4
        x, y = (shift * rgb.shape[1::-1] / _SMALL_WH).round(1).tolist()
        return Motion((x, y))


def _estimate_shift(before: NDArray[np.float32], after: NDArray[np.float32]) -> NDArray[np.float64]:
    """Take the median flow of corners all over the frame, which a passing object hardly alters."""
    old, new = _normalise_contrast(before), _normalise_contrast(after)
    corners = cv2.goodFeaturesToTrack(old, _CORNERS, 0.01, _CORNER_SPACING_PX)
    if corners is None:
        return np.zeros(2)
    ahead, found, _ = cv2.calcOpticalFlowPyrLK(old, new, corners, corners.copy(), winSize=(13, 13))
    back, returned, _ = cv2.calcOpticalFlowPyrLK(new, old, ahead, ahead.copy(), winSize=(13, 13))
    valid = np.logical_and(found, returned).ravel() & (np.abs(back - corners).max((1, 2)) < 0.5)
    flow = (ahead - corners)[valid, 0]
    return np.median(flow, axis=0).astype(np.float64) if len(flow) >= _MIN_CORNERS else np.zeros(2)


def _normalise_contrast(rgb: NDArray[np.float32]) -> NDArray[np.uint8]:
    """Keep only local contrast, which does not change with exposure."""
    green = rgb[..., 1] + 16
    return (128 * green / cv2.blur(green, (21, 21))).clip(0, 255).astype(np.uint8)
