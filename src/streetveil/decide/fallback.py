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

# If the viewing angle changes by more, a camera sees the back of a head or the side of a car.
_MAX_TURN_RAD = math.radians(75)
# A fallback's largest area over its object's: with detections on one side of it, and on both.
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
        """The matched candidate's score."""
        return float(self.view.found.score[self.row])


@dataclass(frozen=True, eq=False)
class RangeEstimate:
    """A seed's range and its uncertainty, and its velocity, which is None if unknown."""

    range_m: float
    error_m: float
    velocity_m_s: Floats | None


@dataclass(frozen=True, eq=False)
class Reprojection:
    """An object's expected box, and a `cover` that allows for errors, or None if too large."""

    expected: Boxes
    cover: Boxes | None


def locate_seed(
    seeds: SeedRanges, at: int, links: list[Link], settings: Association
) -> RangeEstimate:
    """Estimate a seed's range from depth, else from views that agree, else from apparent size."""
    view, row = seeds.view, seeds.rows[at]
    origin, direction = np.array(view.pose.position_m), view.directions[row]
    if not math.isnan(depth_m := seeds.depth_m[at]):
        velocity = _fit_velocity(view, origin + depth_m * direction, links, settings)
        return RangeEstimate(depth_m, settings.depth_noise_m, velocity)
    range_m = seeds.by_size_m[at]
    weight = 1 / (range_m * math.log(SIZE_SPREAD[view.found.kind[row]]) / 2) ** 2
    total, estimates = range_m * weight, []
    for link in links:
        other = link.view.directions[link.row]
        normal = direction - other * (other @ direction)
        if (parallax := float(normal @ direction)) > 1e-4:
            crossing_m = float(np.subtract(link.view.pose.position_m, origin) @ normal) / parallax
            # Walking moves the point where two rays cross, undetectably, so it counts as error.
            walked_m = settings.walking_m_s * abs(link.view.time_s - view.time_s) / 4
            precision = parallax / (float(view.error.sideways_m(range_m)) ** 2 + walked_m**2 + 1e-4)
            total, weight = total + crossing_m * precision, weight + precision
            estimates.append((crossing_m, precision))
    range_m = total / weight
    errors = ((crossing_m - range_m) ** 2 * precision for crossing_m, precision in estimates)
    agree = range_m > 0 and all(error < 4 for error in errors)
    if not agree or any(link.driving for link in links):
        return RangeEstimate(seeds.by_size_m[at], seeds.by_size_m[at] / 4, None)
    return RangeEstimate(range_m, weight**-0.5, np.zeros(3))


def _fit_velocity(
    view: PosedView, point_m: Floats, links: list[Link], settings: Association
) -> Floats | None:
    steps = []
    for link in links:
        other = link.view
        range_m = other.depth_in(other.found.xyxy[link.row])
        offset_m = np.subtract(point_m, other.pose.position_m)
        if not abs(range_m / np.linalg.norm(offset_m) - 1) < 1 / 3:
            range_m = float(offset_m @ other.directions[link.row])
        step_m = range_m * other.directions[link.row] - offset_m
        steps.append((other.time_s - view.time_s, *step_m))
    table = np.array(steps).reshape(-1, 4)
    moved_m = np.linalg.norm(table[:, 1:], axis=1).max(initial=0)
    if moved_m <= 2 * settings.depth_noise_m or not table[:, 0].any():
        return np.zeros(3)
    return np.asarray(table[:, 0] @ table[:, 1:] / (table[:, 0] @ table[:, 0]) * (1, 1, 0))


def reproject(
    view: PosedView, xyxy: Boxes, ranges_m: Floats, other: PosedView, moved_m: Floats
) -> Boxes:
    """Project a box of `view` into `other`, once for each of some ranges.

    The object is assumed to be equally wide and tall from every side, as a head is.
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
    view: PosedView, row: int, seed: RangeEstimate, other: PosedView, between: bool
) -> Reprojection | None:
    """Project a seed into another view. None if it is out of view, too small or occluded there."""
    velocity = np.zeros(3) if seed.velocity_m_s is None else seed.velocity_m_s
    moved_m = velocity * (other.time_s - view.time_s)
    point_m = view.pose.position_m + seed.range_m * view.directions[row]
    offset_m = point_m + moved_m - other.pose.position_m
    range_m = float(np.linalg.norm(offset_m))
    if offset_m @ view.directions[row] <= range_m * math.cos(_MAX_TURN_RAD):
        return None
    ranges_m = np.maximum(seed.range_m + np.array([0, -1, 1]) * seed.error_m, seed.range_m / 4)
    projected = reproject(view, view.found.xyxy[row], ranges_m, other, moved_m)
    canvas, expected = other.canvas, projected[0]
    if not np.isfinite(expected).all() or expected[2] - expected[0] < MIN_WIDTH_PX:
        return None
    shown = boxes.confine(expected, canvas.size_wh, canvas.wraps)
    if boxes.areas(shown) < _MIN_SHOWN_SHARE * boxes.areas(expected):
        return None
    margin_m = _OCCLUDER_MARGIN_M + _OCCLUDER_MARGIN_SHARE * range_m + 2 * seed.error_m
    if other.depth_in(shown) < range_m - margin_m:
        return None
    if seed.velocity_m_s is None or not np.isfinite(projected).all():
        return Reprojection(shown, None)
    px_per_m = math.sqrt(boxes.areas(expected)) / (seed.range_m * view.angular_sizes[row])
    pad_px = px_per_m * np.array([view.error.sideways_m(range_m), view.error.upward_m(range_m, 0)])
    hull = boxes.hull(boxes.wrap_near(projected, expected, canvas.wrap_px))
    cover = hull + np.concatenate([-pad_px, pad_px])
    most_px = (_MAX_AREA_RATIO_BETWEEN if between else _MAX_AREA_RATIO) * boxes.areas(expected)
    return Reprojection(shown, cover if boxes.areas(cover) <= most_px else None)
