"""Cameras, which convert between points of the upright picture and rays."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.polynomial import Polynomial
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes
from streetveil.geometry.sphere import Sphere

_MAX_PINHOLE_RAD = math.radians(82)
_MAX_FISHEYE_RAD = math.radians(135)
_UNDISTORT_STEPS = 12

Vector = tuple[float, float]
#: How a ray's angle gives its radius. `fov`, `division` and `eucm` are COLMAP's, `dual` OpenSfM's.
LensShape = Literal["fov", "division", "eucm", "dual"]


@dataclass(frozen=True)
class Lens:
    """A pinhole or fisheye camera with distortion, for a picture of `size_wh`.

    Attributes:
        radial: The terms of r², r⁴ and so on in the factor for the radius, and `divisor` those of
            the factor that it is divided by.
        shape: In place of a pinhole or fisheye, another projection, with its `shape_terms`.
        tangential: Decentring: OpenCV's p2 and p1.
        prism: The shifts by r² and by r⁴.
        shifts_last: Those two apply to the radially distorted point, and not to the ideal one.
    """

    size_wh: tuple[int, int]
    focal_xy: Vector
    centre_xy: Vector
    radial: tuple[float, ...] = ()
    fisheye: bool = False
    divisor: tuple[float, ...] = ()
    shape: LensShape | None = None
    shape_terms: tuple[float, ...] = ()
    tangential: Vector = (0.0, 0.0)
    prism: tuple[Vector, Vector] = ((0.0, 0.0), (0.0, 0.0))
    shifts_last: bool = False

    @classmethod
    def from_focal_length(
        cls, size_wh: tuple[int, int], focal_px: float, fisheye: bool = False
    ) -> "Lens":
        """Make a lens with square pixels, no distortion, and its axis at the picture's centre."""
        return cls(size_wh, (focal_px, focal_px), (size_wh[0] / 2, size_wh[1] / 2), (), fisheye)

    @classmethod
    def from_field_of_view(
        cls, size_wh: tuple[int, int], across_deg: float, fisheye: bool
    ) -> "Lens":
        """Make such a lens from the angle across its picture."""
        half = math.radians(across_deg / 2)
        focal_px = size_wh[0] / 2 / (half if fisheye else math.tan(min(half, 1.4)))
        return cls.from_focal_length(size_wh, focal_px, fisheye)

    def resize(self, size_wh: tuple[int, int]) -> "Lens":
        """Return the same camera for a scaled copy of its picture."""
        x, y = size_wh[0] / self.size_wh[0], size_wh[1] / self.size_wh[1]
        (focal_x, focal_y), (centre_x, centre_y) = self.focal_xy, self.centre_xy
        focal_xy, centre_xy = (focal_x * x, focal_y * y), (centre_x * x, centre_y * y)
        return replace(self, size_wh=size_wh, focal_xy=focal_xy, centre_xy=centre_xy)

    def rotate_clockwise(self) -> "Lens":
        """Return the camera for its picture rotated 90° clockwise."""
        (width, height), (x, y) = self.size_wh, self.centre_xy
        terms = (self.tangential, *self.prism)
        tangential, first, second = ((-down, right) for right, down in terms)
        return replace(
            self, size_wh=(height, width), focal_xy=self.focal_xy[::-1], centre_xy=(height - y, x),
            tangential=tangential, prism=(first, second),
        )  # fmt: skip

    def _project(self, angles: NDArray[np.float64]) -> NDArray[np.float64]:
        """The radius for each angle from the axis, before distortion."""
        sin, cos, terms = np.sin(angles), np.cos(angles), self.shape_terms
        if self.shape == "fov" and abs(terms[0]) > 1e-6:
            return np.asarray(np.arctan2(2 * sin * math.tan(terms[0] / 2), cos) / terms[0])
        if self.shape == "division":
            return np.asarray(2 * sin / (cos + np.sqrt(cos**2 - 4 * terms[0] * sin**2)))
        if self.shape == "eucm":
            distance = np.sqrt(terms[1] * sin**2 + cos**2)
            return np.asarray(sin / (terms[0] * distance + (1 - terms[0]) * cos))
        if self.shape == "dual":
            return np.asarray(terms[0] * sin / cos + (1 - terms[0]) * angles)
        return angles if self.fisheye else np.tan(angles)

    @cached_property
    def _radius_table(self) -> NDArray[np.float64]:
        """Rows of angles from the axis, ideal radii and distorted radii, while those grow.

        Beyond that, the polynomial decreases, and would put rays far out of view in the picture.
        """
        is_wide = self.fisheye or self.shape in ("eucm", "division", "fov")
        angles = np.linspace(0, _MAX_FISHEYE_RAD if is_wide else _MAX_PINHOLE_RAD, 4096)
        with np.errstate(all="ignore"):
            ideal = self._project(angles)
            factor, divisor = Polynomial((1, *self.radial)), Polynomial((1, *self.divisor))
            radii = ideal * factor(ideal**2) / divisor(ideal**2)
            growing = int(np.argmin(np.append(np.diff(radii) > 0, False))) + 1
        return np.stack([angles, ideal, radii])[:, :growing]

    def _shift(self, distorted: NDArray[np.float64]) -> NDArray[np.float64] | float:
        """What decentring and the prism add to radially distorted points."""
        if not (any(self.tangential) or np.any(self.prism)):
            return 0.0
        point, (_, ideal, radii) = distorted, self._radius_table
        if not self.shifts_last:
            radius = np.linalg.norm(distorted, axis=-1, keepdims=True)
            point = distorted / radius.clip(1e-12) * np.interp(radius, radii, ideal)
        squared = (point**2).sum(-1, keepdims=True)
        shift = squared * self.tangential + 2 * (point @ self.tangential)[..., None] * point
        return np.asarray(shift + squared * self.prism[0] + squared**2 * self.prism[1])

    def rays_from_pixels(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Unit rays, ... x 3."""
        offset = seen = (xy - self.centre_xy) / self.focal_xy
        for _ in range(_UNDISTORT_STEPS * (any(self.tangential) or bool(np.any(self.prism)))):
            offset = seen - self._shift(offset)
        angles, _, radii = self._radius_table
        radius = np.linalg.norm(offset, axis=-1, keepdims=True)
        angle = np.interp(radius, radii, angles)
        return np.concatenate([offset / radius.clip(1e-12) * np.sin(angle), np.cos(angle)], axis=-1)

    def pixels_from_rays(self, rays: NDArray[np.float64]) -> NDArray[np.float64]:
        """Points, ... x 2, for rays of any length. NaN for a ray that the lens cannot see."""
        angles, _, radii = self._radius_table
        off_axis = np.linalg.norm(rays[..., :2], axis=-1, keepdims=True)
        radius = np.interp(np.arctan2(off_axis, rays[..., 2:]), angles, radii, right=np.nan)
        offset = rays[..., :2] / off_axis.clip(1e-12) * radius
        return np.asarray((offset + self._shift(offset)) * self.focal_xy + self.centre_xy)

    def boxes_around(self, outlines: NDArray[np.float64]) -> Boxes:
        """N x 4 boxes that hold N outlines of P rays each. NaN if part of one is not seen."""
        xy = self.pixels_from_rays(outlines)
        return np.hstack([xy.min(1), xy.max(1)])


#: Both kinds have `rays_from_pixels`, `pixels_from_rays` and `boxes_around`.
Camera = Lens | Sphere
