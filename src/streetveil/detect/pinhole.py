"""Sampling what a pinhole camera would see of a panorama."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.grid import GREY
from streetveil.geometry.sphere import Sphere

# This far from a pole, a map that is worked out only at this step is right to a fifth of a pixel.
_STEP_PX, _MIN_FROM_POLE_PX = 8, 128

Map = tuple[NDArray[np.float32], NDArray[np.float32]]


def map_pinhole_view(
    sphere: Sphere,
    axes: NDArray[np.float64],
    focal_px: float,
    corner_xy: tuple[float, float],
    size_wh: tuple[int, int],
) -> Map:
    """Find where each pixel of a view samples a panorama.

    `axes` are the camera's right, down and forward. `corner_xy` is the view's top left corner,
    counted from the camera's axis.
    """
    to_pole = math.copysign(max(abs(axes[2, 1]), 1e-9), axes[2, 1])
    pole_xy = axes[:2, 1] * focal_px / to_pole - corner_xy
    from_pole_px = np.abs(pole_xy - pole_xy.clip(0, size_wh)).max()
    is_smooth = min(from_pole_px, focal_px / 2) >= _MIN_FROM_POLE_PX
    step = _STEP_PX if is_smooth else 1
    # A cell more on each side, since enlarging repeats the outermost values.
    across, downward = (
        ((np.arange(-0.5, math.ceil(side / step) + 1) * step + start) / focal_px).astype(np.float32)
        for start, side in zip(corner_xy, size_wh, strict=True)
    )
    # Angles are several times quicker in single precision.
    right, down, ahead = axes.astype(np.float32)[..., None]
    xs, ys = sphere.project_rays(*right[..., None] * across + (down * downward + ahead)[..., None])
    if is_smooth:
        turns = (xs - xs[len(downward) // 2, len(across) // 2]) / np.float32(sphere.full_wh[0])
        xs = xs - turns.round() * np.float32(sphere.full_wh[0])
    inside = np.s_[step : step + size_wh[1], step : step + size_wh[0]]
    columns, rows = (cv2.resize(axis - 0.5, None, fx=step, fy=step)[inside] for axis in (xs, ys))
    return np.asarray(columns, np.float32), np.asarray(rows, np.float32)


def sample_sphere(
    rgb: NDArray[np.uint8], sphere: Sphere, xs: NDArray[np.float32], ys: NDArray[np.float32]
) -> NDArray[np.uint8]:
    """Sample a panorama at points counted from pixel centres. Points outside it are grey."""
    if sphere.wraps:
        border, ys = cv2.BORDER_WRAP, ys.clip(0, len(rgb) - 1)
    else:
        border, xs = cv2.BORDER_CONSTANT, np.mod(xs, np.float32(sphere.full_wh[0]))
    return np.asarray(cv2.remap(rgb, xs, ys, cv2.INTER_LINEAR, None, border, (GREY,) * 3), np.uint8)
