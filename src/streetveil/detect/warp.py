"""Cutting a square out of a picture at any scale, shared by searching and training."""

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.grid import GREY
from streetveil.detect.views import halve

_CORNERS = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])


def warp_square(
    rgb: NDArray[np.uint8],
    square_from_picture: NDArray[np.float64],
    side_px: int,
    sampling: int = cv2.INTER_LINEAR,
    outside: float = GREY,
) -> NDArray[np.uint8]:
    """Warp the picture into a square by a 2 x 3 matrix, filling the rest with level `outside`."""
    linear, shift = square_from_picture[:, :2], square_from_picture[:, 2]
    corners = (_CORNERS * side_px - shift) @ np.linalg.inv(linear).T
    low = (corners.min(0) - 2).astype(int).clip(0, np.subtract(rgb.shape[1::-1], 1))
    high = (corners.max(0) + 2).astype(int).clip(low + 1)
    source, shift = rgb[low[1] : high[1], low[0] : high[0]], shift + linear @ low
    # Interpolation aliases below half size.
    while abs(np.linalg.det(linear)) < 0.6**2 and min(source.shape[:2]) >= 4:
        source, linear = halve(source), linear * 2
    # OpenCV counts from pixel centres, and boxes from pixel corners.
    matrix = np.column_stack([linear, shift + linear @ (0.5, 0.5) - 0.5])
    size, border = (side_px, side_px), (outside,) * 3
    square = cv2.warpAffine(source, matrix, size, flags=sampling, borderValue=border)
    return np.asarray(square, np.uint8)
