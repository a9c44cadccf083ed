"""Where an object must be in a view that has no candidate for it."""

import math
from dataclasses import dataclass

import numpy as np

from streetveil.decide.matching import SIZE_SPREAD, Floats, PosedView, SeedRanges
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes
from streetveil.geometry.sphere import sample_outlines
from streetveil.kinds import MIN_WIDTH_PX
from streetveil.settings import Association

# From further round than this, a camera sees the back of a head or the side of a car.
_MAX_TURN_RAD = math.radians(75)
# How much larger than its object a fallback may be: from one side, and between two sightings.
_MAX_AREA_RATIO, _MAX_AREA_RATIO_BETWEEN = 10.0, 40.0
_OCCLUDER_MARGIN_M, _OCCLUDER_MARGIN_SHARE = 1.0, 0.1
_MIN_SHOWN_SHARE = 0.3


@dataclass(frozen=True)
class Link:
    """A candidate of another view that a seed was matched to, and others that fit about as well."""

    view: PosedView
    row: int
    cost: float
    driving: bool
    rivals: tuple[int, ...]

    @property
    def score(self) -> float:
        """The candidate's."""
        return float(self.view.found.score[self.row])


@dataclass(frozen=True, eq=False)
class RangeEstimate:
    """A seed's range and its uncertainty, and its velocity: None if it moves at an unknown one."""

    range_m: float
    error_m: float
    velocity_m_s: Floats | None


@dataclass(frozen=True, eq=False)
class Reprojection:
    """An object's expected box, and the box that holds it given our doubts; None if too large."""

    expected: Boxes
    cover: Boxes | None


def locate_seed(
    seeds: SeedRanges, at: int, links: list[Link], settings: Association
) -> RangeEstimate:
    """The best that is known: from depth, or from views that agree, or from apparent size."""
    view, row = seeds.view, seeds.rows[at]
    origin, direction = np.array(view.pose.position_m), view.directions[row]
    if not math.isnan(depth_m := seeds.depth_m[at]):
        velocity = _velocity(view, origin + depth_m * direction, links, settings)
        return RangeEstimate(depth_m, settings.depth_noise_m, velocity)
    range_m = seeds.by_size_m[at]
    weight = 1 / (range_m * math.log(SIZE_SPREAD[view.found.kind[row]]) / 2) ** 2
    total, estimates = range_m * weight, []
    for link in links:
        other = link.view.directions[link.row]
        normal = direction - other * (other @ direction)
        if (parallax := float(normal @ direction)) > 1e-4:
            crossing_m = float(np.subtract(link.view.pose.position_m, origin) @ normal) / parallax
            # Two rays always cross somewhere: a walker moves the crossing, and nothing shows it.
            walked_m = settings.walking_m_s * abs(link.view.time_s - view.time_s) / 4
            sureness = parallax / (float(view.error.sideways_m(range_m)) ** 2 + walked_m**2 + 1e-4)
            total, weight = total + crossing_m * sureness, weight + sureness
            estimates.append((crossing_m, sureness))
    range_m = total / weight
    agree = range_m > 0 and all((one - range_m) ** 2 * sureness < 4 for one, sureness in estimates)
    if not agree or any(link.driving for link in links):
        return RangeEstimate(seeds.by_size_m[at], seeds.by_size_m[at] / 4, None)
    return RangeEstimate(range_m, weight**-0.5, np.zeros(3))


def _velocity(
    view: PosedView, point_m: Floats, links: list[Link], settings: Association
) -> Floats | None:
    steps = []
    for link in links:
        other = link.view
        range_m = other.depth_in(other.found.xyxy[link.row])
        offset_m = np.subtract(point_m, other.pose.position_m)
        if not abs(range_m / np.linalg.norm(offset_m) - 1) < 1 / 3:
            range_m = float(offset_m @ other.directions[link.row])
        steps.append(
            (other.time_s - view.time_s, *(range_m * other.directions[link.row] - offset_m))
        )
    table = np.array(steps).reshape(-1, 4)
    moved_m = np.linalg.norm(table[:, 1:], axis=1).max(initial=0)
    if moved_m <= 2 * settings.depth_noise_m or not table[:, 0].any():
        return np.zeros(3)
    return np.asarray(table[:, 0] @ table[:, 1:] / (table[:, 0] @ table[:, 0]) * (1, 1, 0))


def reproject(
    view: PosedView, xyxy: Boxes, ranges_m: Floats, other: PosedView, moved_m: Floats
) -> Boxes:
    """The boxes in `other` of an object with a box in `view`, for each of some ranges.

    The object is taken to show each camera the same size, as a head does.
    """
    rays = view.pose.directions(view.camera.rays_from_pixels(sample_outlines(xyxy[None], 2)[0]))
    middle = view.pose.directions(view.camera.rays_from_pixels(boxes.centres(xyxy)))
    centres_m = view.pose.position_m + ranges_m[:, None] * middle + moved_m
    spread = (rays / (rays @ middle)[:, None] - middle) @ _upright_axes(middle).T
    outlines = [
        centre + range_m * spread @ _upright_axes(centre - other.pose.position_m)
        for centre, range_m in zip(centres_m, ranges_m, strict=True)
    ]
    return other.camera.boxes_around(other.pose.rays_to(np.array(outlines)))


def _upright_axes(direction: Floats) -> Floats:
    """2 x 3: right and up, for someone who looks along a direction."""
    x, y, z = direction / max(float(np.linalg.norm(direction)), 1e-9)
    level = max(math.hypot(x, y), 1e-9)
    return np.array([[y / level, -x / level, 0], [-x * z / level, -y * z / level, level]])


def reproject_seed(
    view: PosedView, row: int, where: RangeEstimate, other: PosedView, between: bool
) -> Reprojection | None:
    """Where a seed shows in another view. None if it is out of view, too small or hidden there."""
    moved_m = (np.zeros(3) if where.velocity_m_s is None else where.velocity_m_s) * (
        other.time_s - view.time_s
    )
    offset_m = (
        view.pose.position_m
        + where.range_m * view.directions[row]
        + moved_m
        - other.pose.position_m
    )
    range_m = float(np.linalg.norm(offset_m))
    if offset_m @ view.directions[row] <= range_m * math.cos(_MAX_TURN_RAD):
        return None
    ranges_m = np.maximum(where.range_m + np.array([0, -1, 1]) * where.error_m, where.range_m / 4)
    landed = reproject(view, view.found.xyxy[row], ranges_m, other, moved_m)
    canvas, expected = other.canvas, landed[0]
    if not np.isfinite(expected).all() or expected[2] - expected[0] < MIN_WIDTH_PX:
        return None
    shown = boxes.confine(expected, canvas.size_wh, canvas.wraps)
    if boxes.areas(shown) < _MIN_SHOWN_SHARE * boxes.areas(expected):
        return None
    margin_m = _OCCLUDER_MARGIN_M + _OCCLUDER_MARGIN_SHARE * range_m + 2 * where.error_m
    if other.depth_in(shown) < range_m - margin_m:
        return None
    if where.velocity_m_s is None or not np.isfinite(landed).all():
        return Reprojection(shown, None)
    px_per_m = math.sqrt(boxes.areas(expected)) / (where.range_m * view.angular_sizes[row])
    doubt_px = px_per_m * np.array(
        [view.error.sideways_m(range_m), view.error.upward_m(range_m, 0)]
    )
    cover = boxes.hull(boxes.wrap_near(landed, expected, canvas.wrap_px)) + np.concatenate(
        [-doubt_px, doubt_px]
    )
    most_px = (_MAX_AREA_RATIO_BETWEEN if between else _MAX_AREA_RATIO) * boxes.areas(expected)
    return Reprojection(shown, cover if boxes.areas(cover) <= most_px else None)
