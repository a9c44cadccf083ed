"""From a run's fixes to checked sequences of poses: in order, split at gaps, with their errors."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.poses import Pose, PoseError
from streetveil.poses.fixes import Fix, RunFixes, spread_equal_times
from streetveil.poses.geodesy import accumulate_offsets_m
from streetveil.settings import Settings

Floats = NDArray[np.float64]

_GAP_M = 60.0
_MAX_SPEED_M_S = 70.0
_ASSUMED_INTERVAL_S = 1.0
# Over a shorter distance, the direction of travel is mostly GPS noise.
_TRAVEL_BASE_M = 4.0
_MIN_TRAVEL_M = 0.5
_BACKWARDS_DEG, _AGREES_DEG = 135.0, 20.0
# A sequence too short to measure its jitter is assumed to have a phone's GPS error.
_PHONE_ERROR_M = 1.5
_MAX_JITTER_M, _MAX_JITTER_DEG = 6.0, 15.0


@dataclass(frozen=True, eq=False, slots=True)
class PosedPhoto:
    """A usable pose. `photo` is its index in the run, `sequence` that of its sequence's start."""

    photo: int
    sequence: int
    time_s: float
    pose: Pose
    error: PoseError
    fix: Fix


def build_sequences(
    located: RunFixes, settings: Settings, with_singles: bool = False
) -> tuple[list[PosedPhoto], list[str]]:
    """Return the usable poses of a run, sequence by sequence, and warnings about the rest."""
    fixes = {at: fix for at, fix in enumerate(located.fixes) if fix}
    posed: list[PosedPhoto] = []
    warnings = list(located.warnings)
    timed = {at: fix for at, fix in fixes.items() if fix.time_s is not None}
    times_s = [fix.time_s for fix in timed.values()]
    if len(set(times_s)) > 1:
        pairs = zip(timed.items(), spread_equal_times(times_s), strict=True)
        fixes = {at: replace(fix, time_s=time_s) for (at, fix), time_s in pairs}
    elif fixes:
        fixes = {at: replace(fix, time_s=at * _ASSUMED_INTERVAL_S) for at, fix in fixes.items()}
        if len(fixes) > 1:
            cause = "the poses have no times, or all the same"
            warnings.append(f"{cause}, so the photos are taken in order of name, a second apart")
    for frame in sorted({fix.frame for fix in fixes.values()}):
        order = [at for at, fix in fixes.items() if fix.frame == frame]
        order.sort(key=lambda at: fixes[at].time_s or 0)
        for part, positions in _split_at_gaps([fixes[at] for at in order], settings, warnings):
            photos = order[part]
            if len(photos) < 2 and not with_singles:
                continue
            own = [fixes[at] for at in photos]
            posed += _pose_photos(photos, own, positions, located.error, settings, warnings)
    return posed, list(dict.fromkeys(warnings))


def _split_at_gaps(
    fixes: Sequence[Fix], settings: Settings, warnings: list[str]
) -> Iterator[tuple[slice, Floats]]:
    positions = np.array([fix.position_m for fix in fixes], np.float64)
    if len(fixes) == 1:
        yield slice(0, 1), positions
        return
    if all(fix.lon_lat for fix in fixes):
        positions[:, :2] = accumulate_offsets_m(np.array([fix.lon_lat for fix in fixes]))
    steps_m = np.linalg.norm(np.diff(positions, axis=0), axis=1)
    steps_s = np.diff([fix.time_s or 0 for fix in fixes])
    near = steps_s <= settings.association.window_s
    speeds = (steps_m[steps_s > 0] / steps_s[steps_s > 0]) if steps_s.any() else np.zeros(1)
    if np.median(speeds) > _MAX_SPEED_M_S:
        warnings.append(
            f"the poses move at {np.median(speeds):.0f} m/s, which no vehicle does, so each photo"
            " is redacted alone. Check their units and times"
        )
        return
    joined = near & (steps_m <= _GAP_M)
    if not joined.any():
        warnings.append(
            f"no two photos were taken within {settings.association.window_s:g} s and {_GAP_M:g} m,"
            " so each is redacted alone"
        )
    ends = [0, *(np.flatnonzero(~joined) + 1).tolist(), len(fixes)]
    for start, stop in pairwise(ends):
        yield slice(start, stop), positions[start:stop]


def _pose_photos(
    photos: Sequence[int],
    fixes: Sequence[Fix],
    positions: Floats,
    min_error: PoseError,
    settings: Settings,
    warnings: list[str],
) -> list[PosedPhoto]:
    times_s = np.array([fix.time_s for fix in fixes], np.float64)
    recorded = np.array([fix.heading_deg for fix in fixes], np.float64)
    travel = travel_deg(positions[:, :2])
    headings = np.where(np.isnan(recorded), travel, recorded) + settings.poses.heading_offset_deg
    if np.isnan(headings).any():
        warnings.append("the photos have no heading and do not move, so each is redacted alone")
        return []
    if not np.isnan(recorded).any():
        warnings += _check_headings(headings, travel)
    error = _estimate_error(fixes, times_s, positions, headings, min_error, settings)
    posed = []
    rows = zip(photos, fixes, times_s.tolist(), positions.tolist(), headings.tolist(), strict=True)
    for at, fix, time_s, (east, north, up), heading in rows:
        pose = Pose((east, north, up), heading % 360, fix.pitch_deg, fix.roll_deg)
        posed.append(PosedPhoto(at, photos[0], time_s, pose, error, fix))
    return posed


def travel_deg(positions: Floats) -> Floats:
    """The direction of travel at each position, filled in during stops; NaN if it never moves."""
    along = np.concatenate([[0], np.cumsum(np.linalg.norm(np.diff(positions, axis=0), axis=1))])
    behind = (np.searchsorted(along, along - _TRAVEL_BASE_M, "right") - 1).clip(0)
    ahead = np.searchsorted(along, along + _TRAVEL_BASE_M).clip(max=len(along) - 1)
    east, north = (positions[ahead] - positions[behind]).T
    moving = np.flatnonzero(np.hypot(east, north) >= _MIN_TRAVEL_M)
    if not len(moving):
        return np.full(len(along), np.nan)
    nearest = moving[np.searchsorted(moving, np.arange(len(along))).clip(max=len(moving) - 1)]
    return np.asarray(np.degrees(np.arctan2(east, north))[nearest])


def _median_gap_deg(first: Floats, second: Floats) -> float:
    return float(np.median(np.abs((first - second + 180) % 360 - 180)))


def _check_headings(headings: Floats, travel: Floats) -> list[str]:
    apart = _median_gap_deg(headings, travel)
    if apart > _BACKWARDS_DEG:
        return [
            f"the heading is {apart:.0f}° from the direction of travel. Unless the camera faces "
            "backwards, matches and fallbacks will land wrongly: set poses.heading_offset_deg"
        ]
    # Swapping east and north mirrors the route about the north-east line. A camera that faces
    # sideways adds a constant 90°, which can look the same on a straight route.
    turning = _median_gap_deg(travel, np.full_like(travel, travel[0])) > _AGREES_DEG / 2
    sideways = abs(apart - 90) < _AGREES_DEG / 2 and not turning
    fits_mirrored = _median_gap_deg(headings, 90 - travel) < _AGREES_DEG / 2
    if apart > _AGREES_DEG and not sideways and fits_mirrored:
        cause = "the heading fits the route only if its two coordinates are swapped"
        return [f"{cause}. Check their order"]
    return []


def _jitter(times_s: Floats, values: Floats) -> float:
    """A series' noise (standard deviation), from how far each value is off its neighbours' line."""
    if len(values) < 3:
        return 0.0
    span_s = times_s[2:] - times_s[:-2]
    before_s = times_s[1:-1] - times_s[:-2]
    share = np.divide(before_s, span_s, out=np.full(len(span_s), 0.5), where=span_s > 0)
    off = values[1:-1] - values[:-2] - (values[2:] - values[:-2]) * share[:, None]
    # The median offset is 0.83 standard deviations. The square root raises the estimate for a
    # short series, which may show too little noise by chance.
    return float(np.median(np.abs(off)) / 0.83 * np.sqrt(1 + 2 / off.size))


def _estimate_error(
    fixes: Sequence[Fix],
    times_s: Floats,
    positions: Floats,
    headings: Floats,
    error: PoseError,
    settings: Settings,
) -> PoseError:
    # Skip this for a reconstruction, whose jitter is the camera's real motion, not noise.
    if not isinstance(fixes[0].depth, np.ndarray):
        phone_m = _PHONE_ERROR_M if len(fixes) < 3 and fixes[0].depth is None else 0
        tilts = [(fix.pitch_deg, fix.roll_deg) for fix in fixes]
        angles = np.unwrap(np.column_stack([headings, tilts]), period=360, axis=0)
        error = PoseError(
            max(error.position_m, phone_m, min(_jitter(times_s, positions[:, :2]), _MAX_JITTER_M)),
            max(error.height_m, min(_jitter(times_s, positions[:, 2:]), _MAX_JITTER_M)),
            max(error.heading_deg, min(_jitter(times_s, angles[:, :1]), _MAX_JITTER_DEG)),
            max(error.tilt_deg, min(_jitter(times_s, angles[:, 1:]), _MAX_JITTER_DEG)),
            error.slope,
        )
    if (position_m := settings.poses.position_error_m) is not None:
        error = replace(error, position_m=position_m, height_m=min(error.height_m, position_m))
    if (angle_deg := settings.poses.angle_error_deg) is not None:
        error = replace(error, heading_deg=angle_deg, tilt_deg=min(error.tilt_deg, angle_deg))
    return error
