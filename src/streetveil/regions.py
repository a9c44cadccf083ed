"""Regions: what will be hidden and why. Fills and patches: what replaces them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Rect, split_at_seam

Reason = Literal["detected", "promoted", "reprojected", "tracked", "manual", "fixed"]
Rgb = tuple[int, int, int]


@dataclass(frozen=True, slots=True)
class Region:
    """A rectangle to destroy.

    Attributes:
        rect: Whole pixels of the upright picture, after dilation. On a full panorama it may run
            past the right edge.
        label: `face`, `plate`, or for a manual region whatever the reviewer called it.
        identity: The same for all regions of one object, so that they get the same noise.
        box: The object's own box, before dilation.
        score: The detector's score, if the region comes from a candidate.
        colour: A fixed colour, in place of one taken from the picture.
        strips: If there are any, only these parts of `rect` are destroyed. They follow the outline
            of an object near a panorama's pole, or of a mask.
        overlaid: It was painted over the published file, after the other regions.
    """

    rect: Rect
    label: str
    reason: Reason
    identity: str
    box: tuple[float, float, float, float]
    score: float | None = None
    colour: Rgb | None = None
    strips: tuple[Rect, ...] = ()
    overlaid: bool = False

    @property
    def rects(self) -> tuple[Rect, ...]:
        """The rectangles to destroy. On a panorama, each may run past the right edge."""
        return self.strips or (self.rect,)

    def pieces(self, size_wh: tuple[int, int], wraps: bool) -> list[Rect]:
        """Return the rectangles to destroy, split at a panorama's seam."""
        return [part for rect in self.rects for part in split_at_seam(rect, size_wh, wraps)]


@dataclass(frozen=True, slots=True)
class Flag:
    """An area that was not hidden, but that a person should look at."""

    cause: str
    box: tuple[float, float, float, float]


@dataclass(frozen=True, slots=True)
class Fill:
    """One flat rectangle on the picture. `opacity` runs from 0 to 1, and is set only with alpha."""

    rect: Rect
    rgb: Rgb
    opacity: float = 1.0


@dataclass(frozen=True, slots=True, eq=False)
class Patch:
    """A small picture that is blended into a rectangle.

    Attributes:
        rgb: Height x width x 3.
        cover: Height x width. At 255 it replaces a pixel, and at 0 it leaves the pixel alone.
        opacity: The alpha of the pixels that it replaces.
    """

    rect: Rect
    rgb: NDArray[np.uint8]
    cover: NDArray[np.uint8]
    opacity: float = 1.0


Paint = Fill | Patch


#: The reasons of the regions that records count, in plain words.
REASONS = {
    "detected": "found by the detector",
    "promoted": "weak finds that a neighbouring photo confirmed",
    "reprojected": "placed from neighbouring photos",
    "tracked": "filled in between video frames",
    "manual": "marked by people",
}


def count_regions(regions: Iterable[Region]) -> Counter[str]:
    """Count the regions by reason, and the automatic ones also by label."""
    listed = list(regions)
    labels = Counter(region.label for region in listed if region.reason != "manual")
    return Counter[str](region.reason for region in listed) + labels
