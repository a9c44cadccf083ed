"""A camera's position and orientation, and their uncertainty."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy
from numpy.typing import NDArray

from streetveil.geometry.cameras import Camera

# A level camera that faces north: its x is east, its y down, and its z north.
_LEVEL = np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]])


@dataclass(frozen=True)
class Pose:
    """A camera's position and orientation. docs/frames.md defines the axes and angles."""

    position_m: tuple[float, float, float]
    heading_deg: float
    pitch_deg: float = 0.0
    roll_deg: float = 0.0

    @classmethod
    def of(cls, position_m: NDArray[np.float64], world_from_camera: NDArray[np.float64]) -> "Pose":
        """Build a pose from a position and a rotation matrix."""
        rotation = scipy.spatial.transform.Rotation.from_matrix(world_from_camera @ _LEVEL.T)
        yaw, pitch, roll = rotation.as_euler("ZXY", degrees=True, suppress_warnings=True).tolist()
        east, north, up = position_m.tolist()
        return cls((east, north, up), -yaw % 360, pitch, roll)

    @cached_property
    def world_from_camera(self) -> NDArray[np.float64]:
        """The rotation, 3 x 3."""
        angles = (-self.heading_deg, self.pitch_deg, self.roll_deg)
        rotation = scipy.spatial.transform.Rotation.from_euler("ZXY", angles, degrees=True)
        return np.asarray(rotation.as_matrix() @ _LEVEL)

    def directions(self, rays: NDArray[np.float64]) -> NDArray[np.float64]:
        """Rotate the camera's rays, ... x 3, into the world's frame."""
        return rays @ self.world_from_camera.T

    def rays_to(self, points_m: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert world points, ... x 3, to the camera's frame. A ray's length is its range."""
        return np.asarray((points_m - self.position_m) @ self.world_from_camera)


@dataclass(frozen=True)
class PoseError:
    """Standard deviations of one pose. `slope` is the unrecorded rise per metre travelled."""

    position_m: float
    height_m: float
    heading_deg: float
    tilt_deg: float
    slope: float = 0.0

    def sideways_m(self, range_m: NDArray[np.float64] | float) -> NDArray[np.float64]:
        """The standard deviation of the horizontal offset between two views of one point."""
        return math.sqrt(2) * np.hypot(self.position_m, math.radians(self.heading_deg) * range_m)

    def upward_m(self, range_m: NDArray[np.float64] | float, apart_m: float) -> NDArray[np.float64]:
        """The standard deviation of the vertical offset between two views `apart_m` apart."""
        per_view = np.hypot(self.height_m, math.radians(self.tilt_deg) * range_m)
        return np.hypot(math.sqrt(2) * per_view, self.slope * apart_m)


@dataclass(frozen=True)
class Viewpoint:
    """All that it takes to find a place in the world on a picture."""

    lon_lat: tuple[float, float] | None
    pose: Pose
    error: PoseError
    camera: Camera
