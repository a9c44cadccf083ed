"""Convex shapes on a panorama's sphere. Near a pole, a shape's box can span the full width."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import MIN_GROWTH_PX, Rect
from streetveil.geometry.sphere import Sphere

# To hide a shape, its box is divided into a grid of cells that is at most this large.
_MAX_ROWS, _MAX_COLUMNS = 24, 256
_MIN_CELL_PX = 8
_MAX_RADIUS_RAD = math.radians(80)


def mean_direction(rays: NDArray[np.float64]) -> NDArray[np.float64]:
    """The unit ray, ... x 3, in the middle of ... x P x 3 others."""
    total = rays.sum(-2)
    return np.asarray(total / np.linalg.norm(total, axis=-1, keepdims=True).clip(1e-12))


def look_at(ahead: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.float64]:
    """The right, down and forward axes, as rows, of a camera that looks along a unit ray."""
    down = _cross(ahead, right)
    down /= max(float(np.linalg.norm(down)), 1e-12)
    return np.array([_cross(down, ahead), down, ahead])


def _cross(first: NDArray[np.float64], second: NDArray[np.float64]) -> NDArray[np.float64]:
    """The cross product. For a single pair of vectors, `np.cross` takes ten times as long."""
    (a, b, c), (x, y, z) = first.tolist(), second.tolist()
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x])


def convex_hull(sphere: Sphere, xy: NDArray[np.float64]) -> NDArray[np.float64] | None:
    """Select the corners of the hull of P x 2 points. Return None if they lie too far apart."""
    rays = sphere.rays_from_pixels(xy)
    ahead = mean_direction(rays)
    if (rays @ ahead).min() < math.cos(_MAX_RADIUS_RAD):
        return None
    # A pinhole projection maps great circles to straight lines, so a planar hull is correct.
    local_rays = rays @ look_at(ahead, np.eye(3)[np.abs(ahead).argmin()]).T
    projected = (local_rays[:, :2] / local_rays[:, 2:]).astype(np.float32)
    corners = cv2.convexHull(projected, returnPoints=False)
    return xy[corners.ravel().astype(np.intp)] if len(corners) >= 3 else None


def cover_with_strips(
    sphere: Sphere, corners_xy: NDArray[np.float64], rect: Rect, dilation: float
) -> tuple[Rect, ...]:
    """Cover a convex shape, dilated as a box would be, with rectangles inside `rect`."""
    corners = sphere.rays_from_pixels(corners_xy)
    middle, step_rad = mean_direction(corners), np.array([math.tau, math.pi]) / sphere.full_wh
    inward = np.cross(corners, np.roll(corners, -1, axis=0))
    inward /= np.linalg.norm(inward, axis=1, keepdims=True).clip(1e-12)
    inward *= np.sign(inward @ middle)[:, None]
    margin_rad = np.maximum(dilation * (inward @ middle), MIN_GROWTH_PX * step_rad[1])

    xs, ys = _cell_edges(rect[0], rect[2], _MAX_COLUMNS), _cell_edges(rect[1], rect[3], _MAX_ROWS)
    rays = sphere.rays_from_pixels(np.stack(np.meshgrid(xs, ys), -1).astype(np.float64))
    # A cell's top and bottom are not great circles, so they bulge a little beyond its corners.
    bulge_rad = (np.diff(xs).max() * step_rad[0]) ** 2 / 8
    beyond = rays @ inward.T < -(margin_rad + bulge_rad)
    clear = (beyond[:-1, :-1] & beyond[:-1, 1:] & beyond[1:, :-1] & beyond[1:, 1:]).any(-1)
    rows, edges = np.diff(clear, axis=1, prepend=True, append=True).nonzero()
    return tuple(
        (int(xs[start]), int(ys[row]), int(xs[stop]), int(ys[row + 1]))
        for row, start, stop in zip(rows[::2], edges[::2], edges[1::2], strict=True)
    )


def _cell_edges(low: int, high: int, max_cells: int) -> NDArray[np.int64]:
    count = min(max((high - low) // _MIN_CELL_PX, 1), max_cells)
    return low + (high - low) * np.arange(count + 1) // count
