"""The views in which a picture is searched: tiles, and upright views near a panorama's poles."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TypeAlias

import cv2
import numpy as np
from numpy.typing import ArrayLike, NDArray

from streetveil.detect.grid import GREY, STRIDES_PX
from streetveil.detect.pinhole import Map, map_pinhole_view, sample_sphere
from streetveil.geometry.boxes import Boxes, Rect
from streetveil.geometry.sphere import Sphere, sample_outlines

TILE_PX = 1024
OVERLAP_PX = 192
#: Each pass is this much smaller than the last, and finds objects too large for that one's overlap.
SHRINK = 4

#: The networks take views whose sides are multiples of this.
ALIGN_PX = STRIDES_PX[-1]
# Up to here a panorama is at most 1.4 times too wide, which the network is trained for.
_PLAIN_ELEVATION_RAD = math.radians(44)
_MAX_HALF_VIEW_RAD = math.radians(42)
_MIN_POLAR_WIDTH_PX = 256
_EDGE_PX = 3


@dataclass(frozen=True)
class Tiling:
    """The largest view that a network takes, and how far views overlap.

    Attributes:
        lone_px: A side up to this length is not split. One larger tile is cheaper than two.
        last_pass_px: The network finds objects up to this size, so the last pass is no larger.
        polar: A panorama's poles are searched in pinhole views, and not in tiles.
        half_nadir_from_px: From this width on, a panorama's lower pole is searched at half size.
    """

    tile_px: int = TILE_PX
    overlap_px: int = OVERLAP_PX
    lone_px: int = 1152
    last_pass_px: int = 400
    polar: bool = True
    half_nadir_from_px: float = math.inf


OWN_TILING = Tiling()
#: For pictures over `LARGE_PIXELS`. Larger tiles overlap less, but outgrow the processor's cache.
#: From 44° down, all that stands on the ground is within 4.5 m of a camera that is 3 m high. At
#: half of 8,000 px round, a face there is still 23 px wide.
LARGE_TILING = Tiling(tile_px=1408, lone_px=1408, half_nadir_from_px=8000)
LARGE_PIXELS = 10_000_000


@dataclass(frozen=True)
class Tile:
    """A rectangle of a picture. It may wrap past the seam, and is padded past any other edge."""

    left: int
    top: int
    width: int
    height: int
    picture_wh: tuple[int, int]
    wraps: bool

    def pixels(self, rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Cut the view, height x width x 3, from the picture that it was planned for."""
        rows = rgb[self.top : self.top + self.height]
        parts = [rows[:, self.left : self.left + self.width]]
        if self.wraps:
            parts.append(rows[:, : self.width - parts[0].shape[1]])
        view, x = np.empty((self.height, self.width, 3), np.uint8), 0
        for part in parts:
            view[: len(rows), x : x + part.shape[1]] = part
            x += part.shape[1]
        view[len(rows) :], view[:, x:] = GREY, GREY
        return view

    def crop(self, rect: Rect) -> "Tile":
        """The view of a rectangle of this one."""
        x0, y0, x1, y1 = rect
        left = self.left + x0
        left = left % self.picture_wh[0] if self.wraps else left
        return replace(self, left=left, top=self.top + y0, width=x1 - x0, height=y1 - y0)

    def picture_points(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Map points of this view, ... x 2, onto the picture."""
        return xy + (self.left, self.top)

    def picture_boxes(self, xyxy: Boxes) -> Boxes:
        """Map boxes of this view onto the picture."""
        return xyxy + (self.left, self.top, self.left, self.top)

    def cuts(self, xyxy: Boxes) -> NDArray[np.bool_]:
        """Which boxes reach an edge of this view beyond which the picture goes on."""
        inner = (
            self.left > 0 or self.wraps,
            self.top > 0,
            self.left + self.width < self.picture_wh[0] or self.wraps,
            self.top + self.height < self.picture_wh[1],
        )
        return np.asarray((find_at_edges(xyxy, self.width, self.height) & inner).any(1))


@dataclass(frozen=True)
class PolarView:
    """What an upright pinhole camera would see of a panorama, at `shrink` times less detail.

    Attributes:
        lens_wh: The size of the camera's whole picture.
        part: The rectangle of it that this view is; None for all.
    """

    sphere: Sphere
    bearing_rad: float
    elevation_rad: float
    lens_wh: tuple[int, int]
    shrink: int = 1
    part: Rect | None = None

    @property
    def width(self) -> int:
        """Its width in pixels."""
        return self._rect[2] - self._rect[0]

    @property
    def height(self) -> int:
        """Its height in pixels."""
        return self._rect[3] - self._rect[1]

    @property
    def _rect(self) -> Rect:
        return self.part or (0, 0, *self.lens_wh)

    def pixels(self, rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
        """Sample the view, height x width x 3, from the picture that it was planned for."""
        ahead = replace(self, bearing_rad=0.0)
        xs, ys = ahead.map_pixels() if self.part else _map_whole_view(ahead)
        # Sampling is twice as slow past the seam, so turn the shorter way.
        turns = math.remainder(self.bearing_rad / math.tau, 1)
        return sample_sphere(rgb, self.sphere, xs + np.float32(turns * self.sphere.full_wh[0]), ys)

    def enlarge(self, sphere: Sphere) -> "PolarView":
        """The same view of a larger copy of the panorama."""
        zoom = round(sphere.full_wh[0] / self.sphere.full_wh[0])
        (width, height), (x0, y0, x1, y1) = self.lens_wh, (at * zoom for at in self._rect)
        lens_wh = width * zoom, height * zoom
        return replace(self, sphere=sphere, lens_wh=lens_wh, part=(x0, y0, x1, y1))

    def crop(self, rect: Rect) -> "PolarView":
        """The view of a rectangle of this one."""
        (x0, y0, x1, y1), (left, top) = rect, self._rect[:2]
        return replace(self, part=(left + x0, top + y0, left + x1, top + y1))

    def picture_points(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Map points of this view, ... x 2, onto the picture."""
        return self.sphere.pixels_from_rays(self.rays(xy))

    def picture_boxes(self, xyxy: Boxes) -> Boxes:
        """The boxes on the picture that hold boxes of this view."""
        boxes = self.sphere.boxes_around(self.rays(sample_outlines(xyxy)))
        if not self.sphere.wraps:
            width = self.sphere.full_wh[0]
            boxes[boxes[:, 2] <= 0] += (width, 0, width, 0)
        return boxes

    def picture_corners(self, xyxy: Boxes) -> NDArray[np.float64]:
        """The N x 4 x 2 points of the picture at the corners of boxes of this view."""
        return self.picture_points(sample_outlines(xyxy, 1))

    def cuts(self, xyxy: Boxes) -> NDArray[np.bool_]:
        """Which boxes reach an edge of this view."""
        return np.asarray(find_at_edges(xyxy, self.width, self.height).any(1))

    def rays(self, xy: NDArray[np.float64]) -> NDArray[np.float64]:
        """Rays in the panorama's frame, ... x 3, for points of this view."""
        axes = self._axes
        return np.asarray((xy + self._corner_xy) @ axes[:2] + self._focal_px * axes[2])

    def map_pixels(self) -> Map:
        """Find where each pixel of this view samples the picture."""
        size_wh = self.width, self.height
        return map_pinhole_view(self.sphere, self._axes, self._focal_px, self._corner_xy, size_wh)

    @property
    def _axes(self) -> NDArray[np.float64]:
        """The camera's right, down and forward, as rows."""
        sin, cos = math.sin(self.bearing_rad), math.cos(self.bearing_rad)
        rise, run = math.sin(self.elevation_rad), math.cos(self.elevation_rad)
        return np.array(
            [(cos, 0, -sin), (rise * sin, run, rise * cos), (run * sin, -rise, run * cos)]
        )

    @property
    def _focal_px(self) -> float:
        return self.sphere.full_wh[0] / math.tau / self.shrink

    @property
    def _corner_xy(self) -> tuple[float, float]:
        """Its top left corner, counted from the camera's axis."""
        return self._rect[0] - self.lens_wh[0] / 2, self._rect[1] - self.lens_wh[1] / 2


View: TypeAlias = Tile | PolarView


def choose_tiling(size_wh: tuple[int, int]) -> Tiling:
    """Choose how our own networks search a picture."""
    return LARGE_TILING if math.prod(size_wh) > LARGE_PIXELS else OWN_TILING


def count_passes(size_wh: tuple[int, int], tiling: Tiling = OWN_TILING) -> int:
    """Count the passes, each `SHRINK` times smaller, until no object can be too large."""
    count, (shorter, longer) = 1, sorted(size_wh)
    while longer > tiling.last_pass_px and shorter >= 8 * SHRINK:
        count, shorter, longer = count + 1, shorter // SHRINK, longer // SHRINK
    return count


def shrink_for_next_pass(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Shrink a picture by `SHRINK`, dropping the rows and columns that are left over."""
    for _ in range(SHRINK.bit_length() - 1):
        rgb = halve(rgb)
    return rgb


def halve(rgb: NDArray[np.uint8]) -> NDArray[np.uint8]:
    """Halve a picture, cropped to even sides, for which OpenCV is several times faster."""
    even = rgb[: len(rgb) & ~1, : rgb.shape[1] & ~1]
    half = cv2.resize(even, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    return np.asarray(half, np.uint8)


def plan_views(
    size_wh: tuple[int, int], sphere: Sphere | None, tiling: Tiling = OWN_TILING
) -> list[View]:
    """Plan the views of one pass. Together they show every object that fits the overlap."""
    width, height = size_wh
    wraps = bool(sphere and sphere.wraps)
    polar = []
    if sphere and tiling.polar and sphere.full_wh[0] >= _MIN_POLAR_WIDTH_PX:
        polar = [view for side in (1, -1) for view in _plan_pole(height, sphere, tiling, side)]
    top, bottom = 0, height
    if sphere and sphere.certain and polar:
        reach = _PLAIN_ELEVATION_RAD + _polar_overlap_rad(sphere, tiling) / 2
        top = min(max(math.floor(sphere.row_at(reach)), 0), height)
        bottom = max(min(math.ceil(sphere.row_at(-reach)), height), top)
    lefts, tile_width = _plan_spans(width, wraps, tiling)
    tops, tile_height = _plan_spans(bottom - top, False, tiling)
    corners = [(left, top + down) for down in tops for left in lefts] if bottom > top else []
    tiles = [Tile(x, y, tile_width, tile_height, size_wh, wraps) for x, y in corners]
    return [*tiles, *polar]


def align_length(length_px: float) -> int:
    """Round a view's side up to one that the networks take."""
    return max(math.ceil(length_px / ALIGN_PX - 1e-9), 1) * ALIGN_PX


def _plan_spans(length_px: int, wraps: bool, tiling: Tiling) -> tuple[list[int], int]:
    """Return the starts and the common length of the fewest, shortest tiles that overlap enough."""
    step_px = tiling.tile_px - tiling.overlap_px
    if wraps:
        count = math.ceil(length_px / step_px)
        overlap_px = min(tiling.overlap_px, length_px // 2)
        starts = [length_px * index // count for index in range(count)]
        return starts, align_length(math.ceil(length_px / count) + overlap_px)
    if length_px <= tiling.lone_px:
        return [0], align_length(length_px)
    count = math.ceil((length_px - tiling.overlap_px) / step_px)
    tile_px = align_length((length_px + (count - 1) * tiling.overlap_px) / count)
    return [(length_px - tile_px) * index // (count - 1) for index in range(count)], tile_px


def _polar_overlap_rad(sphere: Sphere, tiling: Tiling) -> float:
    return min(tiling.overlap_px * math.tau / sphere.full_wh[0], math.radians(30))


def _plan_pole(height_px: int, sphere: Sphere, tiling: Tiling, side: int) -> list[PolarView]:
    """Plan rings of views from where the plain tiles end to the upper (1) or lower pole."""
    # A ring's views overlap most on its inner side, so two narrow rings can be the cheaper.
    return min(
        (_plan_rings(height_px, sphere, tiling, side, more) for more in (0, 1)), key=count_pixels
    )


def count_pixels(planned: Iterable[View]) -> int:
    """Count the pixels that a network is given for some views."""
    return sum(view.width * view.height for view in planned)


def _plan_rings(
    height_px: int, sphere: Sphere, tiling: Tiling, side: int, more_rings: int
) -> list[PolarView]:
    shrink = 2 if side < 0 and sphere.full_wh[0] >= tiling.half_nadir_from_px else 1
    focal_px, view_px = sphere.full_wh[0] / math.tau / shrink, tiling.tile_px
    margin = _polar_overlap_rad(sphere, tiling) / 2
    widest = min(math.atan(view_px / 2 / focal_px), _MAX_HALF_VIEW_RAD)
    rings = math.ceil((math.pi / 2 - _PLAIN_ELEVATION_RAD) / (2 * (widest - margin)) - 0.05)
    rings += more_rings
    depth = (math.pi / 2 - _PLAIN_ELEVATION_RAD) / rings
    views = []
    for ring in range(rings):
        start = _PLAIN_ELEVATION_RAD + ring * depth
        # Fewer than 6 views could cover the pole, but a face at a view's side would be rotated.
        count = max(math.ceil(math.pi * math.cos(start) / (widest - margin)), 6)
        width, height = (
            min(align_length(2 * focal_px * math.tan(half + margin)), view_px)
            for half in (math.pi * math.cos(start) / count, depth / 2)
        )
        rows = sorted(sphere.row_at(side * (start + edge)) for edge in (0, depth))
        if rows[0] < height_px and rows[1] > 0:
            elevation = side * (start + depth / 2)
            for bearing in (math.tau * index / count for index in range(count)):
                views.append(PolarView(sphere, bearing, elevation, (width, height), shrink))
    return views


# The views of a ring differ only by a shift, and a job's panoramas are mostly of one size.
_map_whole_view = lru_cache(maxsize=16)(PolarView.map_pixels)


def find_at_edges(xyxy: Boxes, width: ArrayLike, height: ArrayLike) -> NDArray[np.bool_]:
    """N x 4: which sides of each box lie at the view's edge, give or take the network's error."""
    slack = np.maximum((xyxy[:, 2:] - xyxy[:, :2]) * 0.06, _EDGE_PX)
    return np.hstack(
        [xyxy[:, :2] <= slack, xyxy[:, 2:] >= np.column_stack([width, height]) - slack]
    )
