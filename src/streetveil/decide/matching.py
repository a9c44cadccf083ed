"""Whether a box in one view can be the object that another view saw.

An object lies somewhere along its ray: at its depth if that is known, and otherwise wherever its
apparent size allows. Each of those ranges is tried, which searches the epipolar curve. A match must
lie in the association window around one of them. Array sizes: S seeds, G ranges, C candidates.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.decide.threshold import Canvas, passes_threshold
from streetveil.geometry import boxes
from streetveil.geometry.cameras import Camera
from streetveil.geometry.depth import Ranges, measure_range
from streetveil.geometry.poses import Pose, PoseError
from streetveil.kinds import ClassThresholds, Kind
from streetveil.settings import Association

Floats = NDArray[np.float64]

#: By `Kind`, nearly every object's size is within this factor of its class's typical size.
SIZE_SPREAD = np.array([kind.info.size_spread for kind in Kind])
_ON_VEHICLE = np.array([kind.info.on_vehicle for kind in Kind])
_GUESSES = np.linspace(-1, 1, 15)
# How much the sizes of two boxes of one object may disagree, as a share of its range.
_SIZE_SLACK = 0.35
# How far a head may move up or down, however far the person walks.
_BOB_M = 0.15
_MOVING_VEHICLE_COST = 2.0
_CHANCE_WEIGHT, _NEGLIGIBLE = 2.0, 0.05
# The association window stops growing after this time. A wider one would match anything.
_MAX_ELAPSED_S = 3.0


@dataclass(frozen=True, eq=False)
class PosedView:
    """One picture of a capture run, with its camera and its candidates."""

    canvas: Canvas
    time_s: float
    pose: Pose
    error: PoseError
    camera: Camera
    found: Candidates
    thresholds: ClassThresholds
    ranges: Ranges | None = None

    @cached_property
    def directions(self) -> Floats:
        """For each candidate, the direction of its centre in the world."""
        return self.pose.directions(self.camera.rays_from_pixels(boxes.centres(self.found.xyxy)))

    @cached_property
    def angular_sizes(self) -> Floats:
        """For each candidate, the root of its width times its height, at a range of one metre."""
        (x0, y0, x1, y1), (x, y) = self.found.xyxy.T, boxes.centres(self.found.xyxy).T
        midpoints = np.array([(x0, y), (x1, y), (x, y0), (x, y1)]).transpose(0, 2, 1)
        left, right, top, bottom = self.camera.rays_from_pixels(midpoints)
        spans = np.linalg.norm(right - left, axis=1) * np.linalg.norm(bottom - top, axis=1)
        return np.asarray(np.sqrt(spans).clip(1e-6))

    @cached_property
    def clutter(self) -> Floats:
        """For each candidate, about how many other weak ones of its class fill a square radian."""
        weak = ~passes_threshold(self.found, self.thresholds)
        others = np.bincount(self.found.kind[weak], minlength=len(Kind))[self.found.kind] - weak
        width, height = self.canvas.size_wh
        points = np.array([[0, height / 2], [width / 2, height / 2]])
        left, middle = self.camera.rays_from_pixels(points)
        return np.asarray(others / max(2 * math.acos(np.clip(left @ middle, -1, 1)), 0.1))

    def depth_in(self, xyxy: boxes.Boxes) -> float:
        """The measured range of what a box holds; NaN if there is none."""
        if self.ranges is None:
            return math.nan
        return measure_range(self.ranges, self.canvas.size_wh, xyxy)


@dataclass(frozen=True, eq=False)
class SeedRanges:
    """Where S confident candidates of a view may lie.

    Attributes:
        depth_m: Each one's measured range, or NaN if it has none that agrees with its size.
        guesses_m: S x G ranges to try, and `doubt` how unlikely each is, in squared deviations.
    """

    view: PosedView
    rows: NDArray[np.intp]
    by_size_m: Floats
    depth_m: Floats
    guesses_m: Floats
    doubt: Floats


@dataclass(frozen=True, eq=False)
class MatchCosts:
    """S x C: costs, infinite outside the association window, and where driving fits best."""

    cost: Floats
    driving: NDArray[np.bool_]


def estimate_ranges(view: PosedView, rows: NDArray[np.intp], settings: Association) -> SeedRanges:
    """List the ranges at which each of some candidates may lie."""
    kinds = view.found.kind[rows]
    sizes_m = np.array([getattr(settings, f"{kind.label}_size_m") for kind in Kind])
    by_size = sizes_m[kinds] / view.angular_sizes[rows]
    spread = SIZE_SPREAD[kinds]
    measured = np.array([view.depth_in(view.found.xyxy[row]) for row in rows])
    # Through a window, depth measures the glass or the seat. If it and size disagree, try both.
    plausible = np.abs(np.log(measured / by_size)) <= np.log(spread)
    guesses = by_size[:, None] * spread[:, None] ** _GUESSES
    doubt = np.tile((2 * _GUESSES) ** 2, (len(rows), 1))
    guesses[plausible], doubt[plausible] = measured[plausible, None], 0
    guesses = np.column_stack([guesses, np.where(np.isnan(measured), by_size, measured)])
    doubt = np.column_stack([doubt, np.where(plausible | np.isnan(measured), 0, 2)])
    return SeedRanges(view, rows, by_size, np.where(plausible, measured, np.nan), guesses, doubt)


def match_costs(
    seeds: SeedRanges, at: slice, other: PosedView, settings: Association
) -> MatchCosts:
    """Try some of the seeds against every candidate of another view."""
    view, rows, guesses = seeds.view, seeds.rows[at], seeds.guesses_m[at]
    elapsed_s = min(abs(other.time_s - view.time_s), _MAX_ELAPSED_S)
    baseline = np.subtract(view.pose.position_m, other.pose.position_m)
    points = baseline + guesses[..., None] * view.directions[rows, None]  # From the other camera.

    # The gap from each point to each candidate's ray: to its side, above it, and along it.
    ahead = other.directions
    aside = np.cross(ahead, (0.0, 0.0, 1.0)) + (1e-9, 0, 0)
    aside /= np.linalg.norm(aside, axis=1, keepdims=True)
    side_m, up_m, along_m = (points @ axis.T for axis in (aside, np.cross(aside, ahead), ahead))
    sizes_m = guesses * view.angular_sizes[rows, None]
    own_range_m = sizes_m[..., None] / other.angular_sizes
    along_m = np.abs(along_m - own_range_m)

    farther_m = np.maximum(guesses, np.linalg.norm(points, axis=2))[..., None]
    # A box's centre is not the same point of an object from every side.
    base_m = 2 * settings.depth_noise_m + sizes_m[..., None] / 4
    still_m = base_m + 2 * view.error.sideways_m(farther_m)
    baseline_m = float(np.linalg.norm(baseline))
    height_m = base_m / 2 + _BOB_M + 2 * view.error.upward_m(farther_m, baseline_m)
    steepness = np.abs(ahead[:, 2])  # Seen from above, level motion shows as height.
    on_vehicle = _ON_VEHICLE[view.found.kind[rows], None, None]

    def cost_within(radius_m: Floats) -> Floats:
        across = (side_m / radius_m) ** 2 + (up_m / (height_m + steepness * radius_m)) ** 2
        deep = (along_m / (radius_m + _SIZE_SLACK * own_range_m)) ** 2
        # The more candidates the window would hold by chance, the more a match in it costs.
        by_chance = other.clutter * np.minimum(radius_m * height_m / own_range_m**2, 1)
        chance_cost = _CHANCE_WEIGHT * np.log1p(by_chance / _NEGLIGIBLE)
        cost = 4 * (across + deep) + seeds.doubt[at, :, None] + chance_cost
        return np.where((across <= 1) & (deep <= 1), cost, np.inf)

    cost = cost_within(still_m + np.where(on_vehicle, 0, settings.walking_m_s * elapsed_s))
    driven = np.full_like(cost, np.inf)
    if on_vehicle.any():
        driven = cost_within(still_m + settings.driving_m_s * elapsed_s) + _MOVING_VEHICLE_COST
        driven = np.where(on_vehicle, driven, np.inf)
    not_driving, driving = cost.min(1), driven.min(1)
    alike = view.found.kind[rows, None] == other.found.kind
    least = np.where(alike, np.minimum(not_driving, driving), np.inf)
    return MatchCosts(least, driving < not_driving)
