"""Cameras: between points of the upright picture and rays."""

import math
from dataclasses import dataclass, replace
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
    def centred(cls, size_wh: tuple[int, int], focal_px: float, fisheye: bool = False) -> "Lens":
        """With square pixels, no distortion, and its axis in the middle."""
        return cls(size_wh, (focal_px, focal_px), (size_wh[0] / 2, size_wh[1] / 2), (), fisheye)

    def resize(self, size_wh: tuple[int, int]) -> "Lens":
        """The same camera, for a scaled copy of its picture."""
        x, y = size_wh[0] / self.size_wh[0], size_wh[1] / self.size_wh[1]
        (focal_x, focal_y), (centre_x, centre_y) = self.focal_xy, self.centre_xy
        return Lens(
            size_wh,
            (focal_x * x, focal_y * y),
            (centre_x * x, centre_y * y),
            self.radial,
            self.fisheye,
        )

    def turned(self) -> "Lens":
        """The camera of its picture turned a quarter clockwise."""
        (width, height), (x, y) = self.size_wh, self.centre_xy
        return replace(
            self, size_wh=(height, width), focal_xy=self.focal_xy[::-1], centre_xy=(height - y, x)
        )

    @cached_property
    def _table(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """Angles from the axis and their radii, as far as the radius still grows.

        Beyond that, the polynomial folds back, and would show things that are far out of view.
        """
        angles = np.linspace(0, _MAX_FISHEYE_RAD if self.fisheye else _MAX_PINHOLE_RAD, 4096)
        plain = angles if self.fisheye else np.tan(angles)
        radii = plain * Polynomial((1, *self.radial))(plain**2)
        growing = int(np.argmin(np.append(np.diff(radii) > 0, False))) + 1
        return angles[:growing], radii[:growing]

    def rays_from_pixels(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Unit rays, ... x 3."""
        offset = (xy - self.centre_xy) / self.focal_xy
        radius = np.linalg.norm(offset, axis=-1, keepdims=True)
        angle = np.interp(radius, *self._table[::-1])
        return np.concatenate([offset / radius.clip(1e-12) * np.sin(angle), np.cos(angle)], axis=-1)

    def pixels_from_rays(self, rays: NDArray[np.float64]) -> NDArray[np.float64]:
        """Points, ... x 2, for rays of any length. NaN for a ray that the lens cannot see."""
        aside = np.linalg.norm(rays[..., :2], axis=-1, keepdims=True)
        radius = np.interp(np.arctan2(aside, rays[..., 2:]), *self._table, right=np.nan)
        return np.asarray(
            rays[..., :2] / aside.clip(1e-12) * radius * self.focal_xy + self.centre_xy
        )

    def boxes_around(self, outlines: NDArray[np.float64]) -> Boxes:
        """N x 4 boxes that hold N outlines of P rays each. NaN if part of one is not seen."""
        xy = self.pixels_from_rays(outlines)
        return np.hstack([xy.min(1), xy.max(1)])
