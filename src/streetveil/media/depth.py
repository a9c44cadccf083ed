"""How many bits of 16-bit samples a picture uses, which its file does not say."""

from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

_DEPTHS = (8, 10, 12, 14)
_STRIP_ROWS = 256
# A saturated patch has one level, however large it is. The smallest face has more than this.
_STRAY_LEVELS = 16
# A drawing has few levels too, but they fill the picture.
_STRAY_SHARE = 0.25


def bits_in_use(colours: NDArray[Any]) -> int | None:
    """The least usual depth that holds a picture, apart from its hot and saturated pixels.

    A percentile would not do: it takes one lit face in a night scene for hot pixels.

    Args:
        colours: Height x width x channels, without alpha.

    Returns:
        None if the picture needs all of its samples' bits.
    """
    if colours.dtype != np.uint16 or min(colours.shape[:2]) < 3:
        return None
    counts = np.zeros(1 << 16, np.int64)
    for top in range(0, len(colours) - 2, _STRIP_ROWS):
        strip = colours[top : top + _STRIP_ROWS + 2]
        brightest = np.maximum.reduce(list(np.moveaxis(strip, 2, 0)))
        # The median drops single pixels, rows and columns, except along the rim.
        steady = cv2.medianBlur(brightest, 3)[1:-1, 1:-1]
        counts += np.bincount(steady.ravel(), minlength=len(counts))
        if np.count_nonzero(counts[1 << _DEPTHS[-1] :]) > _STRAY_LEVELS:
            return None
    for bits in _DEPTHS:
        above = counts[1 << bits :]
        if np.count_nonzero(above) <= _STRAY_LEVELS and above.sum() <= _STRAY_SHARE * counts.sum():
            return bits
    return None
