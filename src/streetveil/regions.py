"""Regions: what will be hidden and why. Fills: the flat colours that replace them."""

from dataclasses import dataclass
from typing import Literal

from streetveil.geometry.boxes import Rect, split_at_seam

Reason = Literal["detected", "promoted", "reprojected", "tracked", "manual"]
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
            of an object near a panorama's pole.
    """

    rect: Rect
    label: str
    reason: Reason
    identity: str
    box: tuple[float, float, float, float]
    score: float | None = None
    colour: Rgb | None = None
    strips: tuple[Rect, ...] = ()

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
