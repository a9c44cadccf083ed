"""Telling an unstitched 360° picture by its look: round pictures with black corners."""

import numpy as np
from numpy.typing import NDArray

_SIDE_PX, _BLACK_LEVEL = 64, 20
# In radii of a circle: everything beyond `_CORNER` is black, and `_RING` lies inside the picture.
_CORNER, _RING = 1.15, (0.75, 0.9)
_INSTA360_TRAILER = b"8db42d694ccc418790edff439fe026bf"


def count_circles(rgb: NDArray[np.uint8]) -> int:
    """Count the fisheye circles of an upright picture: one in a square, or two side by side."""
    height, width = rgb.shape[:2]
    count = round(width / height)
    if count not in (1, 2) or abs(width / height - count) > 0.02 * count:
        return 0
    steps = np.arange(0.5, count * _SIDE_PX) / _SIDE_PX
    rows, columns = (steps[:_SIDE_PX] * height).astype(int), (steps * width / count).astype(int)
    is_lit = rgb[rows[:, None], columns].max(2) > _BLACK_LEVEL
    x, y = np.meshgrid(2 * (steps % 1) - 1, 2 * steps[:_SIDE_PX] - 1)
    radius = np.hypot(x, y)
    ring = (radius > _RING[0]) & (radius < _RING[1])
    # A panorama with black bands has dark corners too, but is as dark between them.
    upper_and_lower, ends = ring & (np.abs(y) > np.abs(x)), ring & (np.abs(y) > 0.75)
    is_round = is_lit[upper_and_lower].mean() > 0.5 and is_lit[ends].mean() > 0.3
    return count if is_round and is_lit[radius > _CORNER].mean() < 0.03 else 0


def has_insta360_trailer(data: bytes) -> bool:
    """Whether a photo ends as Insta360's cameras end their unstitched ones."""
    return data.endswith(_INSTA360_TRAILER)
