"""Cutting a square patch out of a photo, at a random scale, tilt and stretch."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.close_ups import MAX_CLOSE_UP_ZOOM, close_up_zoom
from streetveil.detect.grid import GREY
from streetveil.detect.warp import warp_square
from streetveil.kinds import Kind
from streetveil.train.corpus import Photo, weigh_mined
from streetveil.train.targets import FALSE_BOX, IGNORED, MARGINAL, POSITIVE, TINY, UNSURE, Mark

# By class and patch side: the range of widths to which the central object is scaled.
_WIDTHS_PX = {
    Kind.FACE: {128: (8, 48), 256: (9, 150), 512: (60, 380)},
    Kind.PLATE: {128: (11, 80), 256: (16, 220), 512: (90, 500)},
}
_MIN_POSITIVE_WIDTH_PX = {Kind.FACE: 6.5, Kind.PLATE: 8.0}
_MIN_POSITIVE_SHARE = 0.45
_MIN_DRAWN_WIDTH_PX = 7.5
# An object that is narrower than a positive one is tiny down to this width.
_MIN_TINY_WIDTH_PX = 3.0
_MAX_ZOOM = 1.7
_ANYWHERE_CHANCE = 0.12
_OWN_SCALE_CHANCE = 0.45
_WANTED_WIDTHS_PX = {128: (7.5, 72), 256: (20, 210), 512: (80, 480)}
_TRIED_PHOTOS = 12
# Enlarged further, a face is a smudge, and the network would learn to take clouds for faces.
_MAX_OBJECT_ZOOM, _MAX_OBJECT_SHRINK, _MAX_SCENERY_ZOOM = 2.0, 4.0, 3.0
# A mined box gets its own size or one near it, unless it would fill more of its patch than this.
_MAX_MINED_BOX_SHARE = 0.7
# The shares of plates that are seen from far to one side, and that the patch's edge cuts.
_STEEP_CHANCE, _CUT_OFF_CHANCE = 0.15, 0.1


@dataclass(frozen=True, eq=False)
class Aim:
    """Where to cut a patch: a point of a photo, the scale, and the class of any object there."""

    photo: Photo
    centre_xy: tuple[float, float]
    scale: float
    kind: Kind | None = None


@dataclass(frozen=True, eq=False)
class Patch:
    """Pixels with their marks."""

    rgb: NDArray[np.uint8]
    marks: list[Mark]


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Draw a number whose logarithm is uniformly distributed."""
    return math.exp(rng.uniform(math.log(low), math.log(high)))


def aim_at_width(draw: Callable[[], Photo], side_px: int, rng: np.random.Generator) -> Aim | None:
    """Aim at an object scaled to a random width, trying photos until one has a size near it.

    Most photos hold only small objects, so `choose_aim` alone would seldom show a large one.
    """
    wanted_px = log_uniform(rng, *_WANTED_WIDTHS_PX[side_px])
    for _ in range(_TRIED_PHOTOS):
        photo = draw()
        rows = photo.targets
        scales = wanted_px / (photo.xyxy[rows, 2] - photo.xyxy[rows, 0])
        chances = photo.weights[rows] * (scales <= _MAX_OBJECT_ZOOM)
        chances *= scales >= 1 / _MAX_OBJECT_SHRINK
        if chances.any():
            at = rng.choice(len(rows), p=chances / chances.sum())
            x0, y0, x1, y1 = photo.xyxy[rows[at]]
            scale = max(scales[at], _min_scale(photo, side_px))
            return Aim(photo, ((x0 + x1) / 2, (y0 + y1) / 2), scale, Kind(photo.kind[rows[at]]))
    return None


def aim_anywhere(photo: Photo, side_px: int, rng: np.random.Generator) -> Aim:
    """Aim at any point at any scale, since false boxes come in all sizes."""
    least = _min_scale(photo, side_px)
    x, y = rng.random(2) * photo.rgb.shape[1::-1]
    return Aim(photo, (x, y), log_uniform(rng, least, max(_MAX_SCENERY_ZOOM, 1.5 * least)))


def aim_as_if_halved(photo: Photo, side_px: int, rng: np.random.Generator) -> Aim:
    """Aim at an object shrunk to half of a width at which it can only just be found."""
    row = rng.choice(photo.targets)
    x0, y0, x1, y1 = photo.xyxy[row]
    scale = log_uniform(rng, 0.55, 1.3) * _MIN_POSITIVE_WIDTH_PX[Kind(photo.kind[row])] / (x1 - x0)
    return Aim(photo, ((x0 + x1) / 2, (y0 + y1) / 2), max(scale, _min_scale(photo, side_px)))


def aim_at_mined_box(
    photo: Photo, side_px: int, rng: np.random.Generator, is_close_up: bool = False
) -> Aim:
    """Aim at one of a photo's mined boxes, as the first or the second look would see it."""
    weights = np.array([weigh_mined(box) for box in photo.mined])
    box = photo.mined[rng.choice(len(weights), p=weights / weights.sum())]
    x0, y0, x1, y1 = box.xyxy
    scale = log_uniform(rng, 0.7, 1.4)
    if is_close_up:
        scale *= close_up_zoom((x1 - x0) * (y1 - y0))
    scale = min(scale, _MAX_MINED_BOX_SHARE * side_px / max(x1 - x0, y1 - y0, 1))
    kind = box.object_kind if box.verdict == "label" else None
    return Aim(photo, ((x0 + x1) / 2, (y0 + y1) / 2), scale, kind)


def _min_scale(photo: Photo, side_px: int) -> float:
    """The scale below which much of the patch would lie outside the photo."""
    return 0.8 * side_px / math.sqrt(photo.rgb.shape[0] * photo.rgb.shape[1])


def choose_aim(
    photo: Photo, side_px: int, rng: np.random.Generator, is_close_up: bool = False
) -> Aim:
    """Aim at an object, at its own size or a random one, or sometimes at any point."""
    height, width = photo.rgb.shape[:2]
    least = min(_min_scale(photo, side_px), _MAX_ZOOM)
    targets = photo.targets
    if not len(targets) or rng.random() < _ANYWHERE_CHANCE:
        centre = (rng.uniform(0, width), rng.uniform(0, height))
        # The smallest scales imitate the detector's shrunken passes, where a patch spans a street.
        scale = log_uniform(rng, 0.08, 0.45) if rng.random() < 0.2 else log_uniform(rng, 0.45, 1.5)
        scale = log_uniform(rng, 1.5, MAX_CLOSE_UP_ZOOM) if is_close_up else scale
        return Aim(photo, centre, max(scale, least))
    row = rng.choice(targets, p=photo.weights[targets] / photo.weights[targets].sum())
    x0, y0, x1, y1 = photo.xyxy[row]
    kind = Kind(photo.kind[row])
    scale = log_uniform(rng, 0.75, 1.45)
    # Now and then an object overflows its patch, so the network learns that an eye is no face.
    fits = (x1 - x0) * scale < 0.7 * side_px or rng.random() < 0.15
    if is_close_up:
        scale = close_up_zoom((x1 - x0) * (y1 - y0)) * log_uniform(rng, 0.85, 1.15)
    elif not fits or rng.random() > _OWN_SCALE_CHANCE:
        wanted = log_uniform(rng, *_WIDTHS_PX[kind][side_px]) / (x1 - x0)
        scale = wanted if wanted < _MAX_ZOOM else log_uniform(rng, 1.0, _MAX_ZOOM)
    scale = max(scale, least, _MIN_DRAWN_WIDTH_PX / (x1 - x0))
    return Aim(photo, ((x0 + x1) / 2, (y0 + y1) / 2), scale, kind)


def cut_patch(aim: Aim, side_px: int, rng: np.random.Generator) -> Patch:
    """Warp the surroundings of an aim into a patch."""
    photo = aim.photo
    linear = _draw_distortion(aim.kind, rng) * aim.scale
    size_wh = np.array(photo.rgb.shape[1::-1], np.float64)
    reach = side_px / 2 / aim.scale
    centre = aim.centre_xy + rng.uniform(-0.7, 0.7, 2) * reach
    centre = np.where(size_wh > 2 * reach, centre.clip(reach, None), size_wh / 2)
    centre = np.where(size_wh > 2 * reach, np.minimum(centre, size_wh - reach), centre)
    shift = side_px / 2 - linear @ centre
    if aim.kind is Kind.PLATE and rng.random() < _CUT_OFF_CHANCE:
        # With its centre just inside an edge, a little over half of the plate shows.
        axis, inside_px = int(rng.random() < 0.3), rng.uniform(1, 6)
        shift[axis] = rng.choice([inside_px, side_px - inside_px]) - (linear @ aim.centre_xy)[axis]
    patch_from_photo = np.column_stack([linear, shift])
    sampling = cv2.INTER_CUBIC if rng.random() < 0.5 else cv2.INTER_LINEAR
    outside = GREY if rng.random() < 0.6 else rng.uniform(0, 255)
    rgb = warp_square(photo.rgb, patch_from_photo, side_px, sampling, outside)
    return Patch(rgb, _project_marks(photo, patch_from_photo, side_px))


def turn_patch(patch: Patch, turns: int) -> Patch:
    """Turn a patch anticlockwise by a number of quarter turns."""
    side, marks = len(patch.rgb), list(patch.marks)
    for _ in range(turns):
        for at, mark in enumerate(marks):
            x0, y0, x1, y1 = mark.xyxy
            marks[at] = replace(mark, xyxy=(y0, side - x1, y1, side - x0))
    return Patch(np.ascontiguousarray(np.rot90(patch.rgb, turns)), marks)


def _draw_distortion(kind: Kind | None, rng: np.random.Generator) -> NDArray[np.float64]:
    """Draw a matrix of mirroring, tilt, and the local stretch and shear of a wide-angle image."""
    extreme = rng.random() < 0.12
    tilt = math.radians(rng.uniform(-40, 40) if extreme else rng.normal(0, 4) * rng.integers(2))
    stretch = log_uniform(rng, 0.8, 1.35) if rng.random() < 0.15 else log_uniform(rng, 0.94, 1.06)
    shear = rng.normal(0, 0.2) if rng.random() < (0.25 if kind is Kind.PLATE else 0.06) else 0.0
    mirror = -1.0 if rng.random() < (0.3 if kind is Kind.PLATE else 0.5) else 1.0
    narrowing = 1.0
    if kind is Kind.PLATE and rng.random() < _STEEP_CHANCE:
        narrowing, shear = rng.uniform(0.35, 0.7), rng.normal(0, 0.2)
    turn = np.array([[math.cos(tilt), -math.sin(tilt)], [math.sin(tilt), math.cos(tilt)]])
    return np.asarray(turn @ [[mirror * stretch * narrowing, 0.0], [shear, 1 / stretch]])


def _project_marks(photo: Photo, patch_from_photo: NDArray[np.float64], side_px: int) -> list[Mark]:
    false = [box for box in photo.mined if box.verdict == "false"]
    photo_xyxy = np.vstack([photo.xyxy, *(box.xyxy for box in false)])
    kinds = [*map(Kind, photo.kind), *(box.object_kind for box in false)]
    states = [IGNORED if ignored else POSITIVE for ignored in photo.ignored]
    states += [FALSE_BOX] * len(false)
    linear, shift = patch_from_photo[:, :2], patch_from_photo[:, 2]
    centre = (photo_xyxy[:, :2] + photo_xyxy[:, 2:]) / 2 @ linear.T + shift
    half = (photo_xyxy[:, 2:] - photo_xyxy[:, :2]) / 2
    # A face is an ellipse, whose box grows less when tilted than a rectangle's does.
    cornered, rounded = half @ np.abs(linear).T, np.sqrt(half**2 @ (linear**2).T)
    roundness = np.where(np.equal(kinds, Kind.FACE), 1.0, 0.3) * np.not_equal(states, IGNORED)
    roundness = roundness[:, None]
    half = roundness * rounded + (1 - roundness) * cornered
    xyxy = np.hstack([centre - half, centre + half]).clip(0, side_px)
    size = xyxy[:, 2:] - xyxy[:, :2]
    marks = [Mark((0, 0, side_px, side_px), kind, UNSURE) for kind in photo.unsure]
    for row in np.flatnonzero(size.min(1) >= 1):
        kind, state = kinds[row], states[row]
        if state == POSITIVE:
            state = _judge_object(kind, size[row, 0], size[row].prod() / (4 * half[row].prod()))
        marks.append(Mark(tuple(xyxy[row].tolist()), kind, state))
    return marks


def _judge_object(kind: Kind, width_px: float, shown_share: float) -> int:
    """The state of an object's mark, by how much of it a patch shows."""
    if shown_share < _MIN_POSITIVE_SHARE or width_px < _MIN_TINY_WIDTH_PX:
        return MARGINAL
    return POSITIVE if width_px >= _MIN_POSITIVE_WIDTH_PX[kind] else TINY
