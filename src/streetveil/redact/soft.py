"""The style `soft`: each region is filled smoothly from outside, and leans towards a coarse tone.

Regions are painted one after another. Each samples only pixels that lie in no region, or that have
been replaced already. So of a region's inside, nothing but its tone can reach the output.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise, product

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.fixed_areas import NADIR
from streetveil.geometry.boxes import Rect, grow, slice_within, split_at_seam
from streetveil.geometry.neighbours import RectIndex
from streetveil.redact import membrane
from streetveil.redact.membrane import Floats
from streetveil.redact.surface import Surface
from streetveil.regions import Patch, Region

# Four levels of brightness, each cool, neutral or warm. With 12 tones, no more than 12 of 100 faces
# can be told apart.
_LEVEL_STEP, _WARM_LEVELS = 64, 20
_WARMTH = np.array([24.0, -6.0, -22.0])
_LUMA = np.array([0.299, 0.587, 0.114])
_LEAN_SHARE = 0.7
# The lean is limited to this many levels for each pixel of a patch's shorter side, to stay smooth.
_LEAN_LEVELS_PER_PX = 3.0
_FEATHER_SHARE, _MAX_FEATHER_PX = 0.15, 16
# With subsampled colour, a pixel this near a region holds some of the region's own colour.
_GAP_PX = 2
_MAX_SAMPLES, _PATCH_PX = 96, 512
_RAMP = np.linspace(0, 1, 256)
_SMOOTH_STEP = np.round(255 * _RAMP**2 * (3 - 2 * _RAMP)).astype(np.uint8)


def round_tone(rgb: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round a colour to one of 12 tones. This is all that is kept of a region."""
    level = (min(rgb @ _LUMA, 255) // _LEVEL_STEP + 0.5) * _LEVEL_STEP
    warmth = np.sign(rgb[0] - rgb[2]) * (abs(rgb[0] - rgb[2]) > _WARM_LEVELS)
    return np.asarray(level + warmth * _WARMTH)


def feather_px(region: Region) -> int:
    """How far beyond a region its patch fades out."""
    x0, y0, x1, y1 = region.rect
    return 2 * round(min(max(_FEATHER_SHARE * min(x1 - x0, y1 - y0), 2), _MAX_FEATHER_PX) / 2)


def plan_patches(
    surface: Surface,
    regions: Sequence[Region],
    tones: Mapping[str, NDArray[np.float64]],
    wraps: bool,
) -> list[Patch]:
    """Plan the patches of some regions, in order. Those with a fixed colour are only avoided."""
    size_wh, patches = surface.size_wh, list[Patch]()
    unpainted, painted = RectIndex[tuple[float, Rect]](), RectIndex[Patch]()
    for order, region in enumerate(regions):
        for rect in region.rects if not region.overlaid else ():
            for piece in split_at_seam(grow(rect, _GAP_PX), size_wh, wraps):
                unpainted.add(piece, (math.inf if region.colour else order, piece))
    for order, region in enumerate(regions):
        if region.colour is None:
            area = _confine(grow(region.rect, feather_px(region)), size_wh, wraps)
            margin_px = 2 + max(area[2] - area[0], area[3] - area[1]) // 64
            window = _confine(grow(area, margin_px), size_wh, wraps)
            pieces = split_at_seam(window, size_wh, wraps)
            holes = [rect for until, rect in unpainted.find(*pieces) if until >= order]
            pooled = _pool_surroundings(surface, window, holes, painted.find(*pieces), wraps)
            for patch in _paint(region, area, pooled, tones.get(region.identity), size_wh, wraps):
                painted.add(patch.rect, patch)
                patches.append(patch)
    return patches


def _confine(rect: Rect, size_wh: tuple[int, int], wraps: bool) -> Rect:
    """Clip a rectangle to the picture. On a panorama it may pass either edge, up to one turn."""
    (x0, y0, x1, y1), (width, height) = rect, size_wh
    if not wraps or x1 - x0 >= width:
        x0, x1 = (0, width) if wraps else (max(x0, 0), min(x1, width))
    return x0, max(y0, 0), x1, min(y1, height)


def _cell_px(rect: Rect) -> float:
    shorter, longer = sorted((rect[2] - rect[0], rect[3] - rect[1]))
    return max(longer / 64, shorter / 12, 3.0)


def _pool_surroundings(
    surface: Surface, window: Rect, holes: Sequence[Rect], painted: Sequence[Patch], wraps: bool
) -> Floats:
    """Sample a window as it is after the patches so far, and average it outside the holes."""
    (x0, y0, x1, y1), width = window, surface.size_wh[0]
    xs, ys = (start + _spread_samples(stop - start) for start, stop in ((x0, x1), (y0, y1)))
    samples = surface.sample(xs % width, ys)
    for patch in painted:
        left, top = patch.rect[:2]
        membrane.blend_samples(
            samples, xs % width - left, ys - top, patch.rgb, patch.cover, patch.opacity
        )
    rects = np.array(holes, np.int64).reshape(-1, 4)
    if wraps:
        rects = np.vstack([rects + (turn, 0, turn, 0) for turn in (-width, 0, width)])
    return membrane.pool_samples(samples, xs, ys, rects, _cell_px(window))


@lru_cache(maxsize=1024)
def _spread_samples(length_px: int) -> NDArray[np.int64]:
    return np.linspace(0, length_px - 1, min(length_px, _MAX_SAMPLES)).round().astype(np.int64)


def _paint(
    region: Region,
    area: Rect,
    pooled: Floats,
    tone: NDArray[np.float64] | None,
    size_wh: tuple[int, int],
    wraps: bool,
) -> Iterator[Patch]:
    (x0, y0, x1, y1), cell_px = area, _cell_px(area)
    if not len(pooled):
        # The region has no surroundings to take colours from.
        colour = np.full(3, 128) if tone is None else tone
        pooled = np.array([[1, x0, y0, *colour, 1]], np.float32)
    mean = pooled[:, 0] @ pooled[:, 3:] / pooled[:, 0].sum()
    node_xs, columns = _lay_out_axis(x0, x1, cell_px)
    node_ys, rows = _lay_out_axis(y0, y1, cell_px)
    period_px = size_wh[0] if wraps and x1 - x0 == size_wh[0] else math.inf
    nodes = membrane.interpolate_nodes(pooled, node_xs, node_ys, cell_px, float(period_px))
    if region.identity == NADIR:
        # All columns meet at the pole, so they must end in one colour.
        columns[:, 1], rows[:, 1] = 1, np.sin(np.linspace(0, math.pi / 2, len(rows))) ** 2
    else:
        rows[:, 1] *= _LEAN_SHARE * (tone is not None and not region.strips)
    target = np.asarray(mean[:3] if tone is None else tone, np.float32)
    max_lean = _LEAN_LEVELS_PER_PX * min(x1 - x0, y1 - y0)
    cover = _make_cover(region, area, size_wh[0] if wraps else 0)
    for part in _split_area(area, size_wh[0]):
        inside = slice_within(part, area)
        if cover[inside].any():
            rgb = membrane.render(nodes, columns[inside[1]], rows[inside[0]], target, max_lean)
            (rect,) = split_at_seam(part, size_wh, wraps)
            yield Patch(rect, rgb, cover[inside].copy(), float(mean[3]))


def _lay_out_axis(start: int, stop: int, cell_px: float) -> tuple[Floats, Floats]:
    """Return the nodes along an axis, and for each pixel its place among them and its lean."""
    cells = math.ceil((stop - start) / cell_px)
    share = np.arange(0.5, stop - start) / (stop - start)
    nodes = start + np.arange(cells + 1) * (stop - start) / cells
    pixels = np.column_stack([share * cells, (1 - np.abs(2 * share - 1) ** 2.5) ** 2])
    return nodes.astype(np.float32), pixels.astype(np.float32)


def _make_cover(region: Region, area: Rect, wrap_px: int) -> NDArray[np.uint8]:
    """Cover all of a region, and fade out beyond it. That also rounds the corners."""
    reach_px = feather_px(region)
    padded = grow(area, reach_px)
    inside = np.zeros((padded[3] - padded[1], padded[2] - padded[0]), np.uint8)
    for (x0, y0, x1, y1), turn in product(region.rects, {-wrap_px, 0, wrap_px}):
        inside[slice_within((x0 + turn, y0, x1 + turn, y1), padded)] = 255
    kernel = np.ones((reach_px + 1, reach_px + 1), np.uint8)
    faded = cv2.LUT(cv2.blur(cv2.dilate(inside, kernel), kernel.shape), _SMOOTH_STEP)
    return np.asarray(faded[slice_within(area, padded)], np.uint8)


def _split_area(area: Rect, width: int) -> Iterator[Rect]:
    """Split an area at the seam, and into squares, so that a mask's empty parts cost nothing."""
    x0, y0, x1, y1 = area
    xs = sorted({*range(x0, x1, _PATCH_PX), x1, *(x for x in (0, width) if x0 < x < x1)})
    for (left, right), top in product(pairwise(xs), range(y0, y1, _PATCH_PX)):
        yield left, top, right, min(top + _PATCH_PX, y1)
