"""From regions to fills and patches. Every medium is redacted by laying these down, in order."""

import hashlib
import hmac
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from streetveil.fixed_areas import FixedAreas
from streetveil.geometry.boxes import Rect, intersect, split_at_seam
from streetveil.geometry.sphere import Sphere
from streetveil.redact.logo import project_logo
from streetveil.redact.soft import plan_patches, round_tone
from streetveil.redact.surface import Surface, mean_over
from streetveil.regions import Fill, Paint, Patch, Region
from streetveil.settings import Style

MEANS_WARNING = (
    "The style 'means' keeps each block's own colour, which can identify a person among known "
    "candidates. Use 'soft' for anything that is published."
)
MAX_BLOCKS = 8
_BLOCK_PX = 6
_COLOUR_STEP = 17  # 16 levels from 0 to 255.
_NOISE_LEVELS = 22.0
_TINT_LEVELS = 5.0
_SOLID = (128, 128, 128)


@dataclass(frozen=True)
class Brush:
    """How to paint a picture.

    Attributes:
        seeds: Each identity's `noise_seed`.
        colours: On video, the colour that each identity is to keep.
        fixed: The regions of masks and of the nadir, which are painted along with the others.
        logo: What is laid over the nadir.
    """

    style: Style
    seeds: Mapping[str, str] = field(default_factory=dict)
    colours: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    fixed: tuple[Region, ...] = ()
    logo: tuple[Patch, ...] = ()

    def with_areas(
        self, areas: FixedAreas, size_wh: tuple[int, int], sphere: Sphere | None
    ) -> "Brush":
        """Copy this brush with the fixed areas of a picture."""
        logo: tuple[Patch, ...] = ()
        for cap, eye in areas.find_caps(size_wh, sphere).items():
            if areas.logo and areas.nadir_deg:
                logo += project_logo(areas.logo, areas.nadir_deg, cap, eye)
        return replace(self, fixed=areas.regions(size_wh, sphere), logo=logo)

    def for_frame(
        self, surface: Surface, regions: Sequence[Region], seeds: Mapping[str, str], wraps: bool
    ) -> "Brush":
        """Make the brush for a video's next frame. It keeps this one's colours, against flicker."""
        everything = (*regions, *self.fixed)
        colours = {region.identity: self.colour_of(surface, region, wraps) for region in everything}
        return replace(self, seeds=seeds, colours=colours)

    def colour_of(self, surface: Surface, region: Region, wraps: bool) -> NDArray[np.float64]:
        """The one coarse colour that is kept of a region."""
        if region.identity in self.colours:
            return self.colours[region.identity]
        mean = mean_over(surface, region.rect, wraps)[:3]
        return round_tone(mean) if self.style == "soft" else round_colour(mean)


def noise_seed(key: bytes, identity: str) -> str:
    """Derive the seed of an identity's noise. It reveals neither the key nor any other seed."""
    return hmac.new(key, identity.encode(errors="surrogateescape"), "sha256").hexdigest()[:32]


def make_brush(style: Style, key: bytes, regions: Sequence[Region]) -> Brush:
    """Make a brush with a noise seed for each region."""
    return Brush(style, {region.identity: noise_seed(key, region.identity) for region in regions})


def list_paint_inputs(regions: Sequence[Region], seeds: Mapping[str, str]) -> Sequence[object]:
    """List all that the painting of some regions depends on, apart from the picture."""
    return sorted(
        (region.rect, seeds[region.identity], region.colour or (), *region.strips)
        for region in regions
    )


def round_colour(rgb: NDArray[np.float64]) -> NDArray[np.float64]:
    """Round a colour to 16 levels a channel. This is all that `mosaic` keeps of a region."""
    return np.round(rgb / _COLOUR_STEP) * _COLOUR_STEP


def plan_fills(
    surface: Surface, regions: Sequence[Region], brush: Brush, wraps: bool
) -> list[Paint]:
    """Plan the fills and patches that destroy some regions, and the brush's fixed ones.

    The order of `regions` does not matter: they are sorted, and colours come from the original.
    """
    size_wh, paints = surface.size_wh, list[Paint]()
    ordered = sorted((*regions, *brush.fixed), key=_painting_order)
    ordered = [region for region in ordered if split_at_seam(region.rect, size_wh, wraps)]
    styled = [region for region in ordered if region.colour is None]
    if brush.style == "soft":
        objects = (region for region in styled if region.reason != "fixed")
        tones = {region.identity: brush.colour_of(surface, region, wraps) for region in objects}
        paints += plan_patches(surface, ordered, tones, wraps)
    else:
        for region in styled:
            blocks, colours, opacity = _plan_blocks(surface, region, brush, wraps)
            levels = colours.round().clip(0, 255).astype(int).tolist()
            for block, (red, green, blue) in zip(blocks, levels, strict=True):
                for rect in filter(None, (intersect(block, strip) for strip in region.rects)):
                    parts = split_at_seam(rect, size_wh, wraps)
                    paints += [Fill(part, (red, green, blue), opacity) for part in parts]
    paints += brush.logo
    for region in ordered:
        # A fixed colour takes nothing from the picture, so many small appeals cannot redraw it.
        if region.colour:
            paints += [Fill(part, region.colour) for part in region.pieces(size_wh, wraps)]
    return paints


def _painting_order(region: Region) -> tuple[bool, int, Rect, str]:
    """Sort large before small, so that each is visible, and fixed areas on top."""
    x0, y0, x1, y1 = region.rect
    return region.reason == "fixed", -(x1 - x0) * (y1 - y0), region.rect, region.identity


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
    seed = region.identity if region.reason == "fixed" else brush.seeds[region.identity]
    return blocks, base + _make_noise(seed, count), float(mean[3])


def _make_noise(seed: str, count: int) -> NDArray[np.float64]:
    """Make colour offsets for count x count blocks, mostly in brightness, with a mean of zero."""
    # A hash gives the same stream in every release of every library.
    stream = hashlib.shake_128(seed.encode()).digest(MAX_BLOCKS * MAX_BLOCKS * 4)
    draws = np.frombuffer(stream, np.uint8).reshape(MAX_BLOCKS, MAX_BLOCKS, 4) / 127.5 - 1
    draws = draws[:count, :count].reshape(-1, 4)
    noise = draws[:, :1] * _NOISE_LEVELS + draws[:, 1:] * _TINT_LEVELS
    return np.asarray(noise - noise.mean(0) if count > 1 else noise)
