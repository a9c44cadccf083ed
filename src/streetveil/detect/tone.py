"""Local tone mapping: a brightened copy of views whose darkest levels are bunched together."""

import cv2
import numpy as np
from numpy.typing import NDArray

_DARK_LEVEL = 48
_DARK_SHARE = 0.4
_TARGET_LEVEL = 100.0
_MAX_GAIN = 4.0
_NEIGHBOURHOOD_PX = 32


def is_dark(rgb: NDArray[np.uint8]) -> bool:
    """Whether much of a view lies in its lowest few levels."""
    return bool((_take_brightest(rgb[::8, ::8]) < _DARK_LEVEL).mean() > _DARK_SHARE)


def brighten(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Return a copy in which each dark neighbourhood is brought up towards mid-grey."""
    height, width = rgb.shape[:2]
    coarse_wh = (max(width // _NEIGHBOURHOOD_PX, 1), max(height // _NEIGHBOURHOOD_PX, 1))
    coarse = cv2.resize(_take_brightest(rgb[::4, ::4]), coarse_wh, interpolation=cv2.INTER_AREA)
    level = cv2.GaussianBlur(coarse.astype(np.float32), (0, 0), 1.5)
    gain = np.clip(_TARGET_LEVEL / np.maximum(level, 1), 1, _MAX_GAIN)
    coarse_steps = (gain * 50).astype(np.uint8)
    steps = cv2.resize(coarse_steps, (width, height), interpolation=cv2.INTER_LINEAR)
    return np.asarray(cv2.multiply(rgb, cv2.merge([steps] * 3), scale=1 / 50), np.uint8)


def _take_brightest(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Take each pixel's brightest channel, several times as fast as `max(2)` does."""
    return np.maximum(np.maximum(rgb[..., 0], rgb[..., 1]), rgb[..., 2])
