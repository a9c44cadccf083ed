"""Telling whether a picture shows the same view as one that was published."""

from collections.abc import Iterable
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Rect

#: `same`: all is in the same place, at any size. `moved`: it is cropped, turned or mirrored.
Likeness = Literal["same", "moved", "other"]
_Grey = NDArray[Any]

# At this size, a shift of about two pixels tells two views apart.
_COMPARED_PX, _MATCHED_PX = 3072, 1024
_CELL_PX, _MARGIN_PX = 32, 8
_MAX_STRETCH = 0.02
_MIN_DETAIL_LEVELS, _MAX_PLAIN_LEVELS = 3.0, 8.0
_MIN_CORRELATION = 0.6
# The shares of the cells with detail that must agree.
_SAME_SHARE, _MOVED_SHARE = 0.95, 0.8
_MIN_MATCHES, _MIN_OVERLAP = 12, 0.2


def compare_views(
    published: NDArray[np.uint8], painted: Iterable[Rect], original: NDArray[np.uint8]
) -> Likeness:
    """Compare two upright RGB pictures, apart from the rectangles that are painted in the first."""
    old, new = (cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY) for rgb in (published, original))
    intact: _Grey = np.full(old.shape, 255, np.uint8)
    for x0, y0, x1, y1 in painted:
        cv2.rectangle(intact, (x0, y0), (x1, y1), (0,), -1)
    if abs(old.shape[0] * new.shape[1] / (old.shape[1] * new.shape[0]) - 1) < _MAX_STRETCH:
        shape = _fit(min(old.shape, new.shape), _COMPARED_PX)
        if _measure_agreement(*(_resize(one, shape) for one in (old, new, intact))) >= _SAME_SHARE:
            return "same"
    shape = _fit(old.shape, _MATCHED_PX)
    old, intact = _resize(old, shape), _resize(intact, shape)
    new = _resize(new, _fit(new.shape, _MATCHED_PX))
    is_moved = any(_lies_on(old, intact, one) for one in (new, cv2.flip(new, 1)))
    return "moved" if is_moved else "other"


def _lies_on(old: _Grey, intact: _Grey, new: _Grey) -> bool:
    """Whether some turn, scale and shift lays a good part of one picture exactly on another."""
    if (new_from_old := _match_features(old, new, intact)) is None:
        return False
    old, intact = (cv2.warpAffine(one, new_from_old, new.shape[::-1]) for one in (old, intact))
    overlaps = bool(intact.mean() / 255 >= _MIN_OVERLAP)
    return overlaps and _measure_agreement(old, new, intact) >= _MOVED_SHARE


def _fit(shape: tuple[int, ...], side_px: int) -> tuple[int, ...]:
    return tuple(max(round(length * min(side_px / max(shape), 1)), 1) for length in shape)


def _resize(grey: _Grey, shape: tuple[int, ...]) -> _Grey:
    return cv2.resize(grey, shape[::-1], interpolation=cv2.INTER_AREA)


def _measure_agreement(old: _Grey, new: _Grey, intact: _Grey) -> float:
    """Of the cells in which either picture has fine detail, find the share where it is alike."""
    counted = cv2.erode(intact, np.ones((2 * _MARGIN_PX + 1,) * 2, np.uint8)) == 255
    if not counted.any():
        return 0.0
    first, second = (
        (cv2.GaussianBlur(grey, (0, 0), 1) - cv2.GaussianBlur(grey, (0, 0), 4)) * counted
        for grey in (old.astype(np.float32), new.astype(np.float32))
    )
    cells = tuple(max(length // _CELL_PX, 1) for length in old.shape)
    old_power, new_power = _resize(first * first, cells), _resize(second * second, cells)
    detailed = np.maximum(old_power, new_power) > _MIN_DETAIL_LEVELS**2
    if not detailed.any():
        return float(cv2.absdiff(old, new)[counted].mean() < _MAX_PLAIN_LEVELS)
    agrees = _resize(first * second, cells) > _MIN_CORRELATION * np.sqrt(old_power * new_power)
    return float(agrees[detailed].mean())


def _match_features(old: _Grey, new: _Grey, intact: _Grey) -> NDArray[Any] | None:
    """Find the turn, scale and shift that lay `old` on `new`, as a 2 x 3 matrix."""
    if min(*old.shape, *new.shape) < 2 * _CELL_PX:
        return None
    orb = cv2.ORB.create(2000)
    old_points, old_features = orb.detectAndCompute(old, intact)
    new_points, new_features = orb.detectAndCompute(new, None)
    if min(len(old_points), len(new_points)) < _MIN_MATCHES:
        return None
    matches = cv2.BFMatcher(cv2.NORM_HAMMING, crossCheck=True).match(old_features, new_features)
    if len(matches) < _MIN_MATCHES:
        return None
    pairs = np.array([(old_points[m.queryIdx].pt, new_points[m.trainIdx].pt) for m in matches])
    return cv2.estimateAffinePartial2D(pairs[:, 0].copy(), pairs[:, 1].copy())[0]
