"""OpenSfM's reconstruction.json."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import numpy as np
import scipy
from pydantic import Field

from streetveil.errors import InputError
from streetveil.files.documents import Lenient, validate
from streetveil.geometry.cameras import Camera, Lens
from streetveil.geometry.sphere import Sphere
from streetveil.poses.reconstructions import Reconstruction, Shot

_Number = Annotated[float, Field(ge=-1e12, le=1e12)]
_Vector = tuple[_Number, _Number, _Number]
_Pinhole = Literal["perspective", "simple_radial", "radial", "brown"]
_Fisheye = Literal["fisheye", "fisheye_opencv", "fisheye62", "fisheye624"]
_Panorama = Literal["spherical", "equirectangular"]


class _Camera(Lenient):
    projection_type: Literal[_Pinhole, _Fisheye, "dual", _Panorama] = "perspective"
    width: Annotated[int, Field(gt=0, le=1e6)]
    height: Annotated[int, Field(gt=0, le=1e6)]
    focal: _Number = 0
    focal_x: _Number = 0
    focal_y: _Number = 0
    c_x: _Number = 0
    c_y: _Number = 0
    k1: _Number = 0
    k2: _Number = 0
    k3: _Number = 0
    k4: _Number = 0
    k5: _Number = 0
    k6: _Number = 0
    p1: _Number = 0
    p2: _Number = 0
    s0: _Number = 0
    s1: _Number = 0
    s2: _Number = 0
    s3: _Number = 0
    transition: _Number = 0.5


class _Shot(Lenient):
    rotation: _Vector
    translation: _Vector
    camera: str
    capture_time: _Number | None = None
    gps_position: Any = None


class _Point(Lenient):
    coordinates: _Vector


class _Model(Lenient):
    cameras: dict[str, _Camera]
    shots: dict[str, _Shot]
    points: dict[str, _Point] = Field(default_factory=dict)


def read_opensfm(path: Path, raw: Any) -> list[Reconstruction]:
    """Read every reconstruction in a file's parsed JSON."""
    models = []
    for model in validate(list[_Model], raw, path):
        lenses = {name: _make_lens(path, name, camera) for name, camera in model.cameras.items()}
        shots = []
        for name, shot in model.shots.items():
            if shot.camera not in lenses:
                cause = f"shot {name} names a camera that is not listed"
                raise InputError(f"{path}: {cause}. Export it again.")
            rotation = scipy.spatial.transform.Rotation.from_rotvec(shot.rotation)
            lens, time_s = lenses[shot.camera], shot.capture_time or None
            shots.append(Shot(name, rotation, np.array(shot.translation), lens, time_s))
        points = np.array([point.coordinates for point in model.points.values()]).reshape(-1, 3)
        # OpenSfM writes a reference point, and GPS positions of zero, even if no photo had GPS.
        has_gps = any(shot.gps_position not in (None, [0, 0, 0]) for shot in model.shots.values())
        models.append(Reconstruction(shots, points, has_gps))
    return models


def _make_lens(path: Path, name: str, camera: _Camera) -> Camera:
    if camera.projection_type in get_args(_Panorama):
        return Sphere((camera.width, camera.height))
    unit_px = max(camera.width, camera.height)
    focal_x, focal_y = camera.focal_x or camera.focal, camera.focal_y or camera.focal
    focal_xy = (focal_x * unit_px, focal_y * unit_px)
    if min(focal_xy) <= 0:
        raise InputError(f"{path}: camera {name} has no focal length. Export it again.")
    centre_xy = (camera.width / 2 + camera.c_x * unit_px, camera.height / 2 + camera.c_y * unit_px)
    radial = (camera.k1, camera.k2, camera.k3, camera.k4, camera.k5, camera.k6)
    fisheye = camera.projection_type in get_args(_Fisheye)
    lens = Lens(
        (camera.width, camera.height), focal_xy, centre_xy, radial, fisheye,
        tangential=(camera.p2, camera.p1), prism=((camera.s0, camera.s2), (camera.s1, camera.s3)),
    )  # fmt: skip
    is_dual = camera.projection_type == "dual"
    return replace(lens, shape="dual", shape_terms=(camera.transition,)) if is_dual else lens
