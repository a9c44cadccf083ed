"""Where an equirectangular picture lies on the sphere, and the rays of its pixels."""

import math
from dataclasses import dataclass, replace
from functools import cache

import numpy as np
from numpy.typing import NDArray

Ray = tuple[float, float, float]
Axis = NDArray[np.floating]
LEVEL_UP: Ray = (0.0, -1.0, 0.0)


@dataclass(frozen=True)
class Sphere:
    """The full panorama of which a picture is all or part.

    Attributes:
        full_wh: The size of the full panorama, at the picture's scale.
        offset_xy: The picture's top left corner on it.
        wraps: The picture goes all the way round, so its left and right edges meet.
        certain: False if it was guessed from the aspect ratio alone, so the picture may be flat.
        eyes: With 2, a second panorama lies below this one, for the other eye.
    """

    full_wh: tuple[float, float]
    offset_xy: tuple[float, float] = (0.0, 0.0)
    wraps: bool = True
    certain: bool = True
    eyes: int = 1

    def split_eyes(self) -> list["Sphere"]:
        """Each eye's own sphere, in the pixels of the whole picture."""
        left, top = self.offset_xy
        tops = (top - eye * self.full_wh[1] for eye in range(self.eyes))
        return [replace(self, offset_xy=(left, own), eyes=1) for own in tops]

    def scale(self, scale_x: float, scale_y: float) -> "Sphere":
        """The sphere of a resized copy of the picture."""
        (width, height), (left, top) = self.full_wh, self.offset_xy
        full_wh, offset_xy = (width * scale_x, height * scale_y), (left * scale_x, top * scale_y)
        return replace(self, full_wh=full_wh, offset_xy=offset_xy)

    def row_at(self, elevation_rad: float) -> float:
        """The picture's y at an angle above the horizon."""
        return (0.5 - elevation_rad / math.pi) * self.full_wh[1] - self.offset_xy[1]

    def rays_from_pixels(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Unit rays, ... x 3, in the camera's frame: x right, y down, z at the centre column."""
        share = (xy + self.offset_xy) / self.full_wh - 0.5
        bearing, dip = share[..., 0] * math.tau, share[..., 1] * math.pi
        level = np.cos(dip)
        return np.stack([level * np.sin(bearing), np.sin(dip), level * np.cos(bearing)], axis=-1)

    def pixels_from_rays(self, rays: NDArray[np.float64]) -> NDArray[np.float64]:
        """The picture's points, ... x 2, for rays of any length."""
        return np.stack(self.project_rays(rays[..., 0], rays[..., 1], rays[..., 2]), -1)

    def project_rays(self, x: Axis, y: Axis, z: Axis) -> tuple[Axis, Axis]:
        """The picture's x and y for rays that are given axis by axis, in their own precision."""
        (width, height), (left, top) = map(float, self.full_wh), map(float, self.offset_xy)
        bearing, dip = np.arctan2(x, z), np.arctan2(y, np.sqrt(x * x + z * z))
        return (bearing / math.tau + 0.5) * width - left, (dip / math.pi + 0.5) * height - top

    def boxes_around(self, outlines: NDArray[np.float64]) -> NDArray[np.float64]:
        """N x 4 boxes that hold N closed outlines of P rays each, across the seam or a pole."""
        width, height = self.full_wh
        xy = self.pixels_from_rays(np.concatenate([outlines, outlines[:, :1]], axis=1))
        x, y = np.unwrap(xy[..., 0], period=width), xy[..., 1]
        xyxy = np.stack([x.min(1), y.min(1), x.max(1), y.max(1)], axis=1)
        # An outline that ends a whole turn from its start goes round a pole.
        polar = np.abs(x[:, -1] - x[:, 0]) > width / 2
        below = outlines[..., 1].mean(1) > 0
        xyxy[polar, 0], xyxy[polar, 2] = 0, width
        xyxy[polar & below, 3] = height - self.offset_xy[1]
        xyxy[polar & ~below, 1] = -self.offset_xy[1]
        return xyxy


@dataclass(frozen=True)
class Geometry:
    """How a picture shows the world: on a sphere, in so many fisheye circles in a row, or flat.

    `up` is the ray to a panorama's zenith, in the camera's frame.
    """

    sphere: Sphere | None = None
    circles: int = 0
    up: Ray = LEVEL_UP


def find_zenith(pitch_deg: float, roll_deg: float) -> Ray:
    """The ray that points straight up from a tilted camera, in its own frame."""
    pitch, roll = math.radians(pitch_deg), math.radians(roll_deg)
    return -math.cos(pitch) * math.sin(roll), -math.cos(pitch) * math.cos(roll), math.sin(pitch)


def sample_outlines(xyxy: NDArray[np.float64], points_per_side: int = 6) -> NDArray[np.float64]:
    """Sample N x P x 2 points in order along the edges of each of N boxes."""
    shares = _sample_unit_square(points_per_side)
    return np.asarray(xyxy[:, None, :2] + shares * (xyxy[:, None, 2:] - xyxy[:, None, :2]))


@cache
def _sample_unit_square(points_per_side: int) -> NDArray[np.float64]:
    steps = np.arange(points_per_side) / points_per_side
    across = np.concatenate([steps, np.ones_like(steps), 1 - steps, np.zeros_like(steps)])
    return np.stack([across, np.roll(across, points_per_side)], axis=1)


def wrap_width(size_wh: tuple[int, int], sphere: Sphere | None) -> int | None:
    """The `wrap_px` of a picture's boxes."""
    return size_wh[0] if sphere and sphere.wraps else None


def guess_sphere(size_wh: tuple[int, int]) -> Sphere | None:
    """Guess from the aspect ratio alone: a 2:1 picture is a full panorama."""
    width, height = size_wh
    return Sphere(size_wh, certain=False) if abs(width - 2 * height) <= 1 else None
