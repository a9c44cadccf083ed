"""Cameras, which convert between points of the upright picture and rays."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes

_MAX_PINHOLE_RAD = math.radians(82)
_MAX_FISHEYE_RAD = math.radians(135)


class Camera(Protocol):
    """A `Lens` or a `Sphere`."""

    def rays_from_pixels(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Unit rays, ... x 3."""

    def pixels_from_rays(self, rays: NDArray[np.float64]) -> NDArray[np.float64]:
        """Points, ... x 2, for rays of any length. NaN for a ray that the camera cannot see."""

    def boxes_around(self, outlines: NDArray[np.float64]) -> Boxes:
        """N x 4 boxes that hold N outlines of P rays each."""


@dataclass(frozen=True)
class Lens:
    """A pinhole or fisheye camera with radial distortion, for a picture of `size_wh`."""

    size_wh: tuple[int, int]
    focal_xy: tuple[float, float]
    centre_xy: tuple[float, float]
    radial: tuple[float, ...] = ()
    fisheye: bool = False

    @classmethod
    def from_focal_length(
        cls, size_wh: tuple[int, int], focal_px: float, fisheye: bool = False
    ) -> "Lens":
        """Make a lens with square pixels, no distortion, and its axis at the picture's centre."""
        return cls(size_wh, (focal_px, focal_px), (size_wh[0] / 2, size_wh[1] / 2), (), fisheye)

    def resize(self, size_wh: tuple[int, int]) -> "Lens":
        """Return the same camera for a scaled copy of its picture."""
        x, y = size_wh[0] / self.size_wh[0], size_wh[1] / self.size_wh[1]
        (focal_x, focal_y), (centre_x, centre_y) = self.focal_xy, self.centre_xy
        focal_xy, centre_xy = (focal_x * x, focal_y * y), (centre_x * x, centre_y * y)
        return Lens(size_wh, focal_xy, centre_xy, self.radial, self.fisheye)

    def rotate_clockwise(self) -> "Lens":
        """Return the camera for its picture rotated 90° clockwise."""
        (width, height), (x, y) = self.size_wh, self.centre_xy
        focal_xy, centre_xy = self.focal_xy[::-1], (height - y, x)
        return Lens((height, width), focal_xy, centre_xy, self.radial, self.fisheye)

    @cached_property
    def _radius_table(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Angles from the axis and their radii, as far as the radius still grows.

        Beyond that, the polynomial decreases, and would put rays far out of view in the picture.
        """
        angles = np.linspace(0, _MAX_FISHEYE_RAD if self.fisheye else _MAX_PINHOLE_RAD, 4096)
        undistorted = angles if self.fisheye else np.tan(angles)
        radii = undistorted * Polynomial((1, *self.radial))(undistorted**2)
        growing = int(np.argmin(np.append(np.diff(radii) > 0, False))) + 1
        return angles[:growing], radii[:growing]

    def rays_from_pixels(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Unit rays, ... x 3."""
        offset = (xy - self.centre_xy) / self.focal_xy
        radius = np.linalg.norm(offset, axis=-1, keepdims=True)
        angle = np.interp(radius, *self._radius_table[::-1])
        return np.concatenate([offset / radius.clip(1e-12) * np.sin(angle), np.cos(angle)], axis=-1)

    def pixels_from_rays(self, rays: NDArray[np.float64]) -> NDArray[np.float64]:
        """Points, ... x 2, for rays of any length. NaN for a ray that the lens cannot see."""
        off_axis = np.linalg.norm(rays[..., :2], axis=-1, keepdims=True)
        radius = np.interp(np.arctan2(off_axis, rays[..., 2:]), *self._radius_table, right=np.nan)
        offset = rays[..., :2] / off_axis.clip(1e-12) * radius
        return np.asarray(offset * self.focal_xy + self.centre_xy)

    def boxes_around(self, outlines: NDArray[np.float64]) -> Boxes:
        """N x 4 boxes that hold N outlines of P rays each. NaN if part of one is not seen."""
        xy = self.pixels_from_rays(outlines)
        return np.hstack([xy.min(1), xy.max(1)])
