"""Close-ups: small squares that show one hit each, at a size that a network sees well."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates, join_candidates
from streetveil.detect import tone
from streetveil.detect.hits import Hits, turn_back
from streetveil.detect.model import LOWEST_SCORE
from streetveil.detect.networks import ViewDetector
from streetveil.detect.pinhole import map_pinhole_view, sample_sphere
from streetveil.detect.views import (
    OWN_TILING,
    SHRINK,
    Tiling,
    count_passes,
    halve,
    shrink_for_next_pass,
)
from streetveil.detect.warp import warp_square
from streetveil.geometry import boxes
from streetveil.geometry.outlines import look_at, mean_direction
from streetveil.geometry.sphere import Sphere, sample_outlines
from streetveil.kinds import Kind

# A small box is enlarged until the square root of its area is this.
_MIN_OBJECT_PX = 38
# A large box is shrunk to this. At a smaller size, a half-hidden face is no longer recognised.
_MAX_OBJECT_PX = 54
#: More zoom adds no detail to a tiny face, and crops out the body that helps to recognise it.
MAX_CLOSE_UP_ZOOM = 2.5
SIDE_PX = 128
_SAME_IOU = 0.3
_BATCH = 16
# A panorama's distortion is negligible for objects that span less than this.
_MIN_BENT_RAD = math.radians(5)


@dataclass(frozen=True, eq=False)
class Pyramid:
    """A picture, its ever smaller copies, and its sphere if any.

    The first copy is `first_shrink` times smaller, and each further one `SHRINK` times.
    """

    levels: list[NDArray[np.uint8]]
    sphere: Sphere | None
    first_shrink: int = SHRINK

    @classmethod
    def of(
        cls,
        rgb: NDArray[np.uint8],
        sphere: Sphere | None,
        tiling: Tiling = OWN_TILING,
        first_shrink: int = SHRINK,
    ) -> "Pyramid":
        """Shrink a picture once for each further pass."""
        levels = [rgb] if first_shrink == SHRINK else [rgb, halve(rgb)]
        for _ in range(1, count_passes(levels[-1].shape[1::-1], tiling)):
            levels.append(shrink_for_next_pass(levels[-1]))
        return cls(levels, sphere, first_shrink)

    @property
    def shrinks(self) -> list[int]:
        """How many times smaller than the picture each level is."""
        return [1, *(self.first_shrink * SHRINK**at for at in range(len(self.levels) - 1))]

    @property
    def size_wh(self) -> tuple[int, int]:
        """The width and height of the full-size picture."""
        return self.levels[0].shape[1], self.levels[0].shape[0]

    def sphere_at(self, level: int) -> Sphere | None:
        """The sphere of one copy."""
        scale_x, scale_y = np.divide(self.levels[level].shape[1::-1], self.size_wh).tolist()
        return self.sphere and self.sphere.scale(scale_x, scale_y)

    def level_for(self, zoom: float) -> int:
        """The smallest copy that has the detail for a close-up at this zoom."""
        return sum(zoom * shrink <= 1 for shrink in self.shrinks[1:])


@dataclass(frozen=True, eq=False)
class CloseUp:
    """A square of pixels, and its hit's box in it."""

    pixels: NDArray[np.uint8]
    xyxy: boxes.Boxes
    zoom: float | None  # The square's pixels for each of the picture's; None for a pinhole view.


def corner_rays(found: Candidates, row: int, sphere: Sphere | None) -> NDArray[np.float64] | None:
    """A hit's four corners on the sphere; None if it has no outline and the picture may be flat."""
    if sphere and row in found.outlines:
        return sphere.rays_from_pixels(np.array(found.outlines[row]))
    if sphere and sphere.certain:
        return sphere.rays_from_pixels(sample_outlines(found.xyxy[row, None], 1)[0])
    return None


def span_rad(corners: NDArray[np.float64]) -> NDArray[np.float64]:
    """The side of the square whose corners are as far from its middle as ... x 4 x 3 rays."""
    cosines = (corners * mean_direction(corners)[..., None, :]).sum(-1)
    return np.asarray(math.sqrt(2) * np.arccos(cosines.min(-1).clip(-1, 1)))


def cut_close_up(pyramid: Pyramid, hits: Hits, row: int, side_px: int = SIDE_PX) -> CloseUp:
    """Cut a hit's close-up: a crop, or an upright pinhole view where a panorama distorts it."""
    corners = corner_rays(hits.found, row, pyramid.sphere)
    if corners is not None and (row in hits.found.outlines or span_rad(corners) > _MIN_BENT_RAD):
        close_up = _render_pinhole_view(pyramid, corners, side_px)
    else:
        close_up = cut_crop(pyramid, hits.found.xyxy[row], side_px)
    if hits.brightened[row]:
        return CloseUp(tone.brighten(close_up.pixels), close_up.xyxy, close_up.zoom)
    return close_up


def turn_close_up(close_up: CloseUp, turns: int) -> CloseUp:
    """Give a close-up some anticlockwise quarter turns."""
    side_px = len(close_up.pixels)
    (xyxy,) = turn_back(close_up.xyxy[None], -turns % 4, (side_px, side_px))
    return CloseUp(np.rot90(close_up.pixels, turns), xyxy, close_up.zoom)


def search_close_ups(
    network: ViewDetector,
    close_ups: list[CloseUp],
    kind: NDArray[np.int64],
    turns: NDArray[np.int64],
) -> Candidates:
    """Return, for each close-up, the best score and mean box of the cells that match its hit.

    Each is rotated by its `turns`, and mirrored so that the network does not repeat the errors of
    the first look. If no cell matches, the hit's box is returned with the lowest score.
    """
    first = np.array([close_up.xyxy for close_up in close_ups]).reshape(-1, 4)
    score, weight = np.full(len(first), LOWEST_SCORE), np.full(len(first), LOWEST_SCORE**2)
    sums = first * weight[:, None]
    for start in range(0, len(first), _BATCH):
        rows = range(start, min(start + _BATCH, len(first)))
        squares = [_turn_and_mirror(close_ups[row].pixels, turns[row]) for row in rows]
        parts = network(squares, [LOWEST_SCORE] * len(Kind))
        cells, owner = join_candidates(parts), np.repeat(rows, [len(part) for part in parts])
        side_px = len(squares[0])
        xyxy = cells.xyxy[:, [2, 1, 0, 3]] * (-1, 1, -1, 1) + (side_px, 0, side_px, 0)
        for count in np.unique(turns[owner]):
            turned = turns[owner] == count
            xyxy[turned] = turn_back(xyxy[turned], count, (side_px, side_px))
        agrees = (cells.kind == kind[owner]) & (boxes.iou(xyxy, first[owner]) >= _SAME_IOU)
        np.maximum.at(score, owner[agrees], cells.score[agrees])
        np.add.at(weight, owner[agrees], cells.score[agrees] ** 2)
        np.add.at(sums, owner[agrees], xyxy[agrees] * cells.score[agrees, None] ** 2)
    return Candidates(sums / weight[:, None], score, kind)


def _turn_and_mirror(pixels: NDArray[np.uint8], turns: int) -> NDArray[np.uint8]:
    # NumPy takes ten times as long to mirror a picture.
    return np.asarray(cv2.flip(np.rot90(pixels, turns), 1), np.uint8)


def close_up_zoom(area_px: float) -> float:
    """The zoom at which a box of this area is shown."""
    size_px = math.sqrt(max(area_px, 1))
    return min(min(max(size_px, _MIN_OBJECT_PX), _MAX_OBJECT_PX) / size_px, MAX_CLOSE_UP_ZOOM)


def cut_crop(pyramid: Pyramid, xyxy: boxes.Boxes, side_px: int = SIDE_PX) -> CloseUp:
    """Cut the close-up of a box straight out of the picture."""
    zoom, centre = close_up_zoom(float(boxes.areas(xyxy))), boxes.centres(xyxy)
    level = pyramid.level_for(zoom)
    rgb, own_zoom = pyramid.levels[level], zoom * pyramid.shrinks[level]
    corner = centre / pyramid.shrinks[level] - side_px / 2 / own_zoom
    left, right = math.floor(corner[0]) - 2, math.ceil(corner[0] + side_px / own_zoom) + 2
    if pyramid.sphere and pyramid.sphere.wraps and (left < 0 or right > rgb.shape[1]):
        top = min(max(math.floor(corner[1]) - 2, 0), len(rgb) - 1)
        rgb = rgb[top : top + right - left][:, np.arange(left, right) % rgb.shape[1]]
        corner = corner - (left, top)
    pixels = warp_square(rgb, np.column_stack([np.eye(2) * own_zoom, -corner * own_zoom]), side_px)
    return CloseUp(pixels, (xyxy - np.tile(centre, 2)) * zoom + side_px / 2, zoom)


def _render_pinhole_view(pyramid: Pyramid, corners: NDArray[np.float64], side_px: int) -> CloseUp:
    assert pyramid.sphere is not None
    axes = look_at(mean_direction(corners), corners[1] + corners[2] - corners[0] - corners[3])
    in_camera = corners @ axes.T
    tangents = in_camera[:, :2] / in_camera[:, 2:].clip(0.1)
    picture_focal_px = pyramid.sphere.full_wh[0] / math.tau
    box = np.concatenate([tangents.min(0), tangents.max(0)]) * picture_focal_px
    zoom = close_up_zoom(float(boxes.areas(box)))
    level = pyramid.level_for(zoom)
    # Sampling aliases below half size, so such a view is made twice as large and then halved.
    detail = 2 if zoom * pyramid.shrinks[level] < 0.6 else 1
    sphere = pyramid.sphere_at(level)
    assert sphere is not None
    focal_px, view_px = zoom * picture_focal_px * detail, side_px * detail
    xs, ys = map_pinhole_view(
        sphere, axes, focal_px, (-view_px / 2, -view_px / 2), (view_px, view_px)
    )
    pixels = sample_sphere(pyramid.levels[level], sphere, xs, ys)
    return CloseUp(halve(pixels) if detail == 2 else pixels, box * zoom + side_px / 2, None)
