"""Poses, cameras and sparse depth from structure from motion: what OpenSfM and COLMAP share."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import scipy
from numpy.typing import NDArray

from streetveil.geometry.cameras import Camera
from streetveil.geometry.poses import Pose, PoseError
from streetveil.poses.fixes import Fix, FixIndex, Photo, RunFixes, spread_equal_times
from streetveil.poses.geodesy import distance_m
from streetveil.settings import Poses

_ERROR = PoseError(position_m=0.1, height_m=0.05, heading_deg=0.2, tilt_deg=0.2)
_MIN_GPS_BASELINE_M = 5


@dataclass(frozen=True, eq=False)
class Shot:
    """One photo's world-to-camera transform, and its lens."""

    name: str
    rotation: "scipy.spatial.transform.Rotation"
    translation: NDArray[np.float64]
    lens: Camera
    time_s: float | None = None


@dataclass(frozen=True, eq=False)
class Reconstruction:
    """Shots and N x 3 points. Unless it is `georeferenced`, its scale and up axis are arbitrary."""

    shots: list[Shot]
    points: NDArray[np.float64]
    georeferenced: bool


class ReconstructedPoses:
    """The reconstructions of one file."""

    def __init__(self, path: Path, models: Sequence[Reconstruction], settings: Poses) -> None:
        self._path, self._scale = path, settings.metres_per_unit
        self._metric = [model.georeferenced for model in models]
        named = [pair for frame, model in enumerate(models) for pair in _make_fixes(model, frame)]
        self._index = FixIndex(path.parent, named)

    def locate(self, photos: Sequence[Photo]) -> RunFixes:
        """Find the pose of each photo of one run."""
        fixes = [self._index.find(photo) for photo in photos]
        warnings: tuple[str, ...] = ()
        if any(fix and fix.time_s is None for fix in fixes):
            pairs = zip(photos, fixes, strict=True)
            times_s = [photo.tags().camera_time_s if fix else None for photo, fix in pairs]
            timed = zip(fixes, spread_equal_times(times_s), strict=True)
            fixes = [fix and replace(fix, time_s=time_s) for fix, time_s in timed]
        for frame in {fix.frame for fix in fixes if fix and not self._metric[fix.frame]}:
            own = {at: fix for at, fix in enumerate(fixes) if fix and fix.frame == frame}
            scale = self._scale or _estimate_scale([(photos[at], fix) for at, fix in own.items()])
            if scale is None:
                remedy = "set poses.metres_per_unit"
                warnings = (f"{self._path} has no scale and is taken to be in metres: {remedy}",)
                continue
            points = np.asarray(next(iter(own.values())).depth) * scale
            for at, fix in own.items():
                east, north, up = (axis * scale for axis in fix.position_m)
                fixes[at] = replace(fix, position_m=(east, north, up), depth=points)
        return RunFixes(fixes, _ERROR, warnings)


def _make_fixes(model: Reconstruction, frame: int) -> list[tuple[str, Fix]]:
    level = scipy.spatial.transform.Rotation.identity()
    if not model.georeferenced and model.shots:
        # Cameras are upright on average, so take their mean up axis as the world's.
        up = np.mean([shot.rotation.inv().apply((0, -1, 0)) for shot in model.shots], axis=0)
        level = scipy.spatial.transform.Rotation.align_vectors((0, 0, 1), up + (0, 0, 1e-9))[0]
    points, named = level.apply(model.points).reshape(-1, 3), []
    for shot in model.shots:
        world_from_camera = level * shot.rotation.inv()
        pose = Pose.of(-world_from_camera.apply(shot.translation), world_from_camera.as_matrix())
        angles = (pose.heading_deg, pose.pitch_deg, pose.roll_deg)
        fix = Fix(shot.time_s, pose.position_m, None, *angles, shot.lens, None, points, frame)
        named.append((shot.name, fix))
    return named


def _estimate_scale(shots: Sequence[tuple[Photo, Fix]]) -> float | None:
    """Estimate metres per unit from pairs of photos far apart, where GPS error matters least."""
    sample = shots[:: max(len(shots) // 16, 1)]
    tagged = [(gps, fix.position_m) for photo, fix in sample if (gps := photo.tags().lon_lat)]
    ratios = [
        metres / units
        for at, (lon_lat, position) in enumerate(tagged)
        for other, other_position in tagged[:at]
        if (metres := distance_m(lon_lat, other)) > _MIN_GPS_BASELINE_M
        and (units := float(np.linalg.norm(np.subtract(position, other_position))))
    ]
    return float(np.median(ratios)) if ratios else None
