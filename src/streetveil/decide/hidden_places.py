"""Hidden places: a house or a parked vehicle that is hidden in every later run that shows it."""

import hashlib
import math
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from streetveil.decide.edits import Edit
from streetveil.decide.threshold import Canvas
from streetveil.files.documents import Strict
from streetveil.geometry import boxes
from streetveil.geometry.cameras import Camera
from streetveil.geometry.poses import Pose, PoseError

MAX_RADIUS_M = 30.0
# From further off than this, nothing about a house or vehicle can be made out.
MAX_RANGE_M = 80.0
_CAMERA_HEIGHT_M = 3.0


class HiddenPlace(Strict):
    """An upright cylinder, at a longitude and latitude or in a pose file's own metres."""

    longitude: Annotated[float, Field(ge=-180, le=180)] | None = None
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = None
    east_m: Annotated[float, Field(ge=-1e8, le=1e8)] | None = None
    north_m: Annotated[float, Field(ge=-1e8, le=1e8)] | None = None
    radius_m: Annotated[float, Field(gt=0, le=MAX_RADIUS_M)]
    height_m: Annotated[float, Field(gt=0, le=50)] = 10.0

    @model_validator(mode="after")
    def _check_coordinates(self) -> Self:
        coordinates = (self.longitude, self.latitude, self.east_m, self.north_m)
        given = [coordinate is not None for coordinate in coordinates]
        if given not in ([True, True, False, False], [False, False, True, True]):
            raise ValueError("give longitude and latitude, or else east_m and north_m")
        return self

    def describe(self) -> str:
        """Say in words where it is, and how large."""
        where = (
            f"{self.east_m:.1f} m east, {self.north_m:.1f} m north"
            if self.latitude is None
            else f"latitude {self.latitude:.6f}, longitude {self.longitude:.6f}"
        )
        return f"{self.radius_m:g} m around {where}, {self.height_m:g} m high"

    @property
    def origin(self) -> str:
        """A short name for this place, which the hides that come from it carry."""
        return f"place:{hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:12]}"


def project_hidden_place(
    place: HiddenPlace,
    offset_m: tuple[float, float],
    canvas: Canvas,
    pose: Pose,
    error: PoseError,
    camera: Camera,
) -> Edit | None:
    """Make the edit that hides a place `offset_m` east and north of a camera, if it is in view."""
    range_m = math.hypot(*offset_m)
    if range_m - place.radius_m > MAX_RANGE_M:
        return None
    radius_m = place.radius_m + float(error.sideways_m(range_m))
    heights_m = np.linspace(0, 1, 24) * (place.height_m + 1)
    turn, up = np.meshgrid(np.linspace(0, math.tau, 360), heights_m)
    east, north = offset_m[0] + radius_m * np.sin(turn), offset_m[1] + radius_m * np.cos(turn)
    wall = np.stack([east, north, up - _CAMERA_HEIGHT_M], -1)
    xy = camera.pixels_from_rays(pose.rays_to(wall.reshape(-1, 3) + pose.position_m))
    xy = xy[np.isfinite(xy).all(1)]
    if not len(xy):
        return None
    points = np.hstack([xy, xy])
    if canvas.wraps:
        centre_m = np.array([*offset_m, 1e-6]) + pose.position_m
        middle = camera.pixels_from_rays(pose.rays_to(centre_m))
        points = boxes.wrap_near(points, np.tile(middle, 2), canvas.wrap_px)
    xyxy = boxes.confine(boxes.hull(points), canvas.size_wh, canvas.wraps)
    x0, y0, x1, y1 = xyxy.round().tolist()
    if x1 <= x0 or y1 <= y0:
        return None
    bbox = (x0, y0, x1 - x0, y1 - y0)
    return Edit(action="appeal", file=canvas.name, bbox=bbox, label="standing request")
