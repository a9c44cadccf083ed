"""Poses, cameras and sparse depth from structure from motion: what OpenSfM and COLMAP share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy
from numpy.typing import NDArray

from streetveil.geometry.cameras import Lens
from streetveil.geometry.poses import Pose, PoseError
from streetveil.poses.fixes import Fix, FixIndex, Photo, RunFixes, spread_equal_times
from streetveil.poses.geodesy import distance_m
from streetveil.settings import Poses

_ERROR = PoseError(position_m=0.1, height_m=0.05, heading_deg=0.2, tilt_deg=0.2)
_MIN_GPS_BASELINE_M = 5


@dataclass(frozen=True, eq=False)
class Shot:
    """A camera of a reconstruction: world to camera, and its lens, which is None for a panorama."""

    name: str
    rotation: "scipy.spatial.transform.Rotation"
    translation: NDArray[np.float64]
    lens: Lens | None
    time_s: float | None = None


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Shots and N x 3 points. Unless it is `georeferenced`, its scale and its up are arbitrary."""

    shots: list[Shot]
    points: NDArray[np.float64]
    georeferenced: bool


class ReconstructedPoses:
    """The reconstructions of one file."""

    def __init__(self, path: Path, models: Sequence[Reconstruction], settings: Poses) -> None:
        self._path, self._scale = path, settings.metres_per_unit
        self._metric = [model.georeferenced for model in models]
        named = [pair for frame, model in enumerate(models) for pair in _fixes(model, frame)]
        self._index = FixIndex(path.parent, named)

    def locate(self, photos: Sequence[Photo]) -> RunFixes:
        """The poses of one run."""
        fixes, warnings = [self._index.find(photo) for photo in photos], ()
        if any(fix and fix.time_s is None for fix in fixes):
            times_s = spread_equal_times(
                [
                    photo.tags().camera_time_s if fix else None
                    for photo, fix in zip(photos, fixes, strict=True)
                ]
            )
            fixes = [
                fix and replace(fix, time_s=time_s)
                for fix, time_s in zip(fixes, times_s, strict=True)
            ]
        for frame in {fix.frame for fix in fixes if fix and not self._metric[fix.frame]}:
            own = {at: fix for at, fix in enumerate(fixes) if fix and fix.frame == frame}
            scale = self._scale or _scale_by_gps([(photos[at], fix) for at, fix in own.items()])
            if scale is None:
                warnings = (
                    (
                        f"{self._path} has no scale and is taken to be in metres: set"
                        " poses.metres_per_unit"
                    ),
                )  # type: ignore[assignment]
                continue
            points = np.asarray(next(iter(own.values())).depth) * scale
            for at, fix in own.items():
                east, north, up = (axis * scale for axis in fix.position_m)
                fixes[at] = replace(fix, position_m=(east, north, up), depth=points)
        return RunFixes(fixes, _ERROR, warnings)


def _fixes(model: Reconstruction, frame: int) -> list[tuple[str, Fix]]:
    level = scipy.spatial.transform.Rotation.identity()
    if not model.georeferenced and model.shots:
        # People hold cameras upright, on the whole.
        up = np.mean([shot.rotation.inv().apply((0, -1, 0)) for shot in model.shots], axis=0)
        level = scipy.spatial.transform.Rotation.align_vectors((0, 0, 1), up + (0, 0, 1e-9))[0]
    points, named = level.apply(model.points).reshape(-1, 3), []
    for shot in model.shots:
        world_from_camera = level * shot.rotation.inv()
        pose = Pose.of(-world_from_camera.apply(shot.translation), world_from_camera.as_matrix())
        angles = (pose.heading_deg, pose.pitch_deg, pose.roll_deg)
        named.append(
            (
                shot.name,
                Fix(shot.time_s, pose.position_m, None, *angles, shot.lens, None, points, frame),
            )
        )
    return named


def _scale_by_gps(shots: Sequence[tuple[Photo, Fix]]) -> float | None:
    """From pairs far apart, where the GPS's error matters least."""
    sample = shots[:: max(len(shots) // 16, 1)]
    placed = [
        (lon_lat, fix.position_m) for photo, fix in sample if (lon_lat := photo.tags().lon_lat)
    ]
    ratios = [
        metres / units
        for at, (lon_lat, position) in enumerate(placed)
        for other, other_position in placed[:at]
        if (metres := distance_m(lon_lat, other)) > _MIN_GPS_BASELINE_M
        and (units := float(np.linalg.norm(np.subtract(position, other_position))))
    ]
    return float(np.median(ratios)) if ratios else None
