"""From regions to fills. Every medium is redacted by laying down the same fills, in order."""

import hashlib
import hmac
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Rect, split_at_seam
from streetveil.regions import Fill, Region
from streetveil.settings import Style

MEANS_WARNING = (
    "The style 'means' keeps each block's own colour, which can identify a person among known "
    "candidates. Use 'mosaic' for anything that is published."
)
MAX_BLOCKS = 8
_BLOCK_PX = 6
_COLOUR_STEP = 17  # 16 levels from 0 to 255.
_NOISE_LEVELS = 22.0
_TINT_LEVELS = 5.0
_SOLID = (128, 128, 128)


class Surface(Protocol):
    """An upright picture. Redaction may read only its size and its mean colours."""

    @property
    def size_wh(self) -> tuple[int, int]:
        """Width and height."""

    def mean(self, rect: Rect) -> NDArray[np.float64]:
        """Red, green and blue from 0 to 255, then opacity from 0 to 1, over a rectangle."""


@dataclass(frozen=True)
class Brush:
    """How to paint: a style, each identity's `noise_seed`, and any earlier colour it is to keep."""

    style: Style
    seeds: Mapping[str, str]
    colours: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)

    def keep_colours(
        self, surface: "Surface", regions: Sequence[Region], wraps: bool, before: "Brush | None"
    ) -> "Brush":
        """Copy this brush with the previous video frame's colours, so that no region flickers."""
        known = before.colours if before else {}
        colours = {
            region.identity: known[region.identity]
            if region.identity in known
            else round_colour(mean_over(surface, region.rect, wraps)[:3])
            for region in regions
        }
        return replace(self, colours=colours)


def noise_seed(key: bytes, identity: str) -> str:
    """Derive the seed of an identity's noise. It reveals neither the key nor any other seed."""
    return hmac.new(key, identity.encode(errors="surrogateescape"), "sha256").hexdigest()[:32]


def make_brush(style: Style, key: bytes, regions: Sequence[Region]) -> Brush:
    """Make a brush with a noise seed for each region."""
    return Brush(style, {region.identity: noise_seed(key, region.identity) for region in regions})


def mean_over(surface: Surface, rect: Rect, wraps: bool) -> NDArray[np.float64]:
    """The surface's mean over a rectangle that may cross the seam."""
    parts = split_at_seam(rect, surface.size_wh, wraps)
    areas = [(x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in parts]
    return np.asarray(np.average([surface.mean(part) for part in parts], axis=0, weights=areas))


def round_colour(rgb: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round a colour to 16 levels a channel. This is all that is kept of a region."""
    return np.round(rgb / _COLOUR_STEP) * _COLOUR_STEP


def plan_fills(
    surface: Surface, regions: Sequence[Region], brush: Brush, wraps: bool
) -> list[Fill]:
    """Plan the fills that destroy some regions.

    The order of `regions` does not matter: they are sorted, and colours come from the original.
    """
    fills = []
    for region in sorted(regions, key=_painting_order):
        if not split_at_seam(region.rect, surface.size_wh, wraps):
            continue
        if region.colour is not None:
            # Nothing of the picture may show in it, or many small ones would draw what is hidden.
            blocks, colours, opacity = [region.rect], np.array([region.colour]), 1.0
        else:
            blocks, colours, opacity = _plan_blocks(surface, region, brush, wraps)
        levels = colours.round().clip(0, 255).astype(int).tolist()
        for block, (red, green, blue) in zip(blocks, levels, strict=True):
            rects = _clip_to_strips(block, region.strips) if region.strips else [block]
            parts = [part for rect in rects for part in split_at_seam(rect, surface.size_wh, wraps)]
            fills += [Fill(part, (red, green, blue), opacity) for part in parts]
    return fills


def _clip_to_strips(block: Rect, strips: Sequence[Rect]) -> list[Rect]:
    left, top, right, bottom = block
    parts = (
        (max(x0, left), max(y0, top), min(x1, right), min(y1, bottom)) for x0, y0, x1, y1 in strips
    )
    return [(x0, y0, x1, y1) for x0, y0, x1, y1 in parts if x0 < x1 and y0 < y1]


def _painting_order(region: Region) -> tuple[bool, int, Rect, str]:
    """Sort large before small, so that each is visible, and fixed colours last, on top of all."""
    x0, y0, x1, y1 = region.rect
    return region.colour is not None, -(x1 - x0) * (y1 - y0), region.rect, region.identity


def _plan_blocks(
    surface: Surface, region: Region, brush: Brush, wraps: bool
) -> tuple[list[Rect], NDArray[np.float64], float]:
    mean = mean_over(surface, region.rect, wraps)
    if brush.style == "solid":
        return [region.rect], np.array([_SOLID], np.float64), float(mean[3])
    x0, y0, x1, y1 = region.rect
    count = min(max((x1 - x0) // _BLOCK_PX, 1), MAX_BLOCKS)
    xs = [x0 + (x1 - x0) * step // count for step in range(count + 1)]
    ys = [y0 + (y1 - y0) * step // count for step in range(count + 1)]
    blocks = [(xs[x], ys[y], xs[x + 1], ys[y + 1]) for y in range(count) for x in range(count)]
    if brush.style == "means":
        size_wh = surface.size_wh
        rects = [block if split_at_seam(block, size_wh, wraps) else region.rect for block in blocks]
        base = np.array([mean_over(surface, rect, wraps)[:3] for rect in rects])
    else:
        base = brush.colours.get(region.identity, round_colour(mean[:3]))
    return blocks, base + _make_noise(brush.seeds[region.identity], count), float(mean[3])


def _make_noise(seed: str, count: int) -> NDArray[np.float64]:
    """Make colour offsets for count x count blocks, mostly in brightness, with a mean of zero."""
    # A hash gives the same stream in every release of every library.
    stream = hashlib.shake_128(seed.encode()).digest(MAX_BLOCKS * MAX_BLOCKS * 4)
    draws = np.frombuffer(stream, np.uint8).reshape(MAX_BLOCKS, MAX_BLOCKS, 4) / 127.5 - 1
    draws = draws[:count, :count].reshape(-1, 4)
    noise = draws[:, :1] * _NOISE_LEVELS + draws[:, 1:] * _TINT_LEVELS
    return np.asarray(noise - noise.mean(0) if count > 1 else noise)
