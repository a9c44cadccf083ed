"""Ranges along a picture's rays: a grid at any resolution, NaN where unknown."""

import math

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes
from streetveil.geometry.cameras import Camera
from streetveil.geometry.poses import Pose

Ranges = NDArray[np.floating]
_POINT_GRID_CELLS = 400


def measure_range(ranges: Ranges, size_wh: tuple[int, int], xyxy: Boxes) -> float:
    """Estimate the range of a box's object from its middle, else from the whole box, else NaN."""
    scale = np.divide(ranges.shape[::-1], size_wh)
    centre, half = (xyxy[:2] + xyxy[2:]) / 2 * scale, (xyxy[2:] - xyxy[:2]) / 2 * scale
    for share in (0.5, 1.0):
        (x0, y0), (x1, y1) = np.floor(centre - half * share), np.floor(centre + half * share) + 1
        columns = np.arange(x0, x1, max((x1 - x0) // 32, 1), dtype=np.intp) % ranges.shape[1]
        values = np.asarray(ranges[max(int(y0), 0) : max(int(y1), 0), columns], np.float64)
        known = values[np.isfinite(values) & (values > 0)]
        if len(known):
            # Take the 40th percentile, since the background around an object is farther away.
            return float(np.sort(known)[(len(known) - 1) * 2 // 5])
    return math.nan


def ranges_from_points(
    points_m: NDArray[np.float64], pose: Pose, camera: Camera, size_wh: tuple[int, int]
) -> Ranges:
    """Project N x 3 world points onto a coarse grid, keeping the nearest range in each cell."""
    rays, scale = pose.rays_to(points_m), _POINT_GRID_CELLS / max(size_wh)
    xy = camera.pixels_from_rays(rays)
    visible = ((xy >= 0) & (xy < size_wh)).all(1)
    grid_wh = np.ceil(np.multiply(size_wh, scale)).astype(int)
    ranges = np.full(grid_wh[::-1], np.nan)
    columns, rows = (xy[visible] / size_wh * grid_wh).astype(int).T
    np.fmin.at(ranges, (rows, columns), np.linalg.norm(rays[visible], axis=1))
    return ranges
