"""How many bits of 16-bit samples a picture uses, which its file does not record."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_DEPTHS = (8, 10, 12, 14)
_STRIP_ROWS = 256
# A saturated patch has one level, however large it is. Even the smallest face has more levels.
_STRAY_LEVELS = 16
# A drawing also has few levels, but they cover more than this share of the picture.
_STRAY_SHARE = 0.25


def bits_in_use(colours: NDArray[Any]) -> int | None:
    """Find the lowest common bit depth that holds a picture, ignoring hot and saturated pixels.

    `colours` is height x width x channels, without alpha. Return None if it needs all its bits.
    A percentile would not work: it would mistake one lit face in a night scene for hot pixels.
    """
    if colours.dtype != np.uint16 or min(colours.shape[:2]) < 3:
        return None
    counts = np.zeros(1 << 16, np.int64)
    for top in range(0, len(colours) - 2, _STRIP_ROWS):
        strip = colours[top : top + _STRIP_ROWS + 2]
        brightest = np.maximum.reduce(list(np.moveaxis(strip, 2, 0)))
        # The median drops single pixels, rows and columns, except along the border.
        filtered = cv2.medianBlur(brightest, 3)[1:-1, 1:-1]
        counts += np.bincount(filtered.ravel(), minlength=len(counts))
        if np.count_nonzero(counts[1 << _DEPTHS[-1] :]) > _STRAY_LEVELS:
            return None
    for bits in _DEPTHS:
        above = counts[1 << bits :]
        if np.count_nonzero(above) <= _STRAY_LEVELS and above.sum() <= _STRAY_SHARE * counts.sum():
            return bits
    return None
