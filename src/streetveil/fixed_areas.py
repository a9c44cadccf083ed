"""Areas that are hidden, or spared, in every picture: masks, and the cap under a panorama."""

import hashlib
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from pydantic import BaseModel, ConfigDict

from streetveil.errors import InputError
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Rect
from streetveil.geometry.sphere import Sphere
from streetveil.regions import Region

NADIR, MASK = "nadir", "mask"
#: A region is spared if this much of its object lies in a zone or mask that is kept sharp.
KEPT_SHARE = 0.8
_MAX_STRETCH = 0.02


class Mask(BaseModel):
    """An area of a picture of `size_wh`, as rectangles that do not overlap."""

    model_config = ConfigDict(frozen=True)

    size_wh: tuple[int, int]
    rects: tuple[Rect, ...]

    def fits(self, size_wh: tuple[int, int]) -> bool:
        """Whether a picture has this shape, at any size."""
        return abs(size_wh[0] * self.size_wh[1] / (size_wh[1] * self.size_wh[0]) - 1) < _MAX_STRETCH

    @property
    def share(self) -> float:
        """How much of the picture it takes."""
        return float(boxes.areas(np.array(self.rects)).sum() / math.prod(self.size_wh))

    def scale_to(self, size_wh: tuple[int, int]) -> boxes.Boxes:
        """Its rectangles on a picture of another size."""
        return np.asarray(np.array(self.rects) * np.tile(size_wh, 2) / np.tile(self.size_wh, 2))


class FixedAreas(BaseModel):
    """The contents of the settings `mask`, `keep_mask`, `nadir_deg` and `nadir_logo`.

    Attributes:
        logo: A PNG with alpha, in base 64.
    """

    model_config = ConfigDict(frozen=True)

    mask: Mask | None = None
    keep_mask: Mask | None = None
    nadir_deg: float | None = None
    logo: str | None = None

    @cached_property
    def digest(self) -> str | None:
        """A hash of all of it; None if there are no such areas."""
        is_empty = not (self.mask or self.keep_mask or self.nadir_deg or self.logo)
        return (
            None if is_empty else hashlib.sha256(self.model_dump_json().encode()).hexdigest()[:32]
        )

    def find_caps(self, size_wh: tuple[int, int], sphere: Sphere | None) -> dict[Rect, Sphere]:
        """Find the rows of the cap, with its sphere, for each eye of a panorama that reaches it."""
        caps = {}
        for eye in sphere.split_eyes() if sphere and self.nadir_deg else ():
            top = math.floor(eye.row_at(math.radians((self.nadir_deg or 0) - 90)) + 1e-6)
            bottom = math.ceil(eye.row_at(-math.pi / 2) - 1e-6)
            if cap := boxes.intersect((0, top, size_wh[0], bottom), (0, 0, *size_wh)):
                caps[cap] = eye
        return caps

    def regions(self, size_wh: tuple[int, int], sphere: Sphere | None) -> tuple[Region, ...]:
        """The regions to hide on a picture. Raise `InputError` if the mask has another shape."""
        regions = []
        if self.mask and not self.mask.fits(size_wh):
            raise InputError(
                "it is {} x {}, and the mask of {} x {} has another shape, so it would hide the"
                " wrong place. Blur it in a job of its own, with --reset if an earlier job gave"
                " the mask.".format(*size_wh, *self.mask.size_wh)
            )
        if self.mask:
            scaled = self.mask.scale_to(size_wh)
            outward = np.hstack([np.floor(scaled[:, :2]), np.ceil(scaled[:, 2:])])
            strips = tuple((x0, y0, x1, y1) for x0, y0, x1, y1 in outward.astype(int).tolist())
            x0, y0, x1, y1 = boxes.hull(outward).astype(int).tolist()
            rect = (x0, y0, x1, y1)
            regions.append(Region(rect, MASK, "fixed", MASK, rect, strips=strips))
        regions += [
            Region(cap, NADIR, "fixed", NADIR, cap) for cap in self.find_caps(size_wh, sphere)
        ]
        return tuple(regions)

    def list_covered(self, size_wh: tuple[int, int], sphere: Sphere | None) -> tuple[Rect, ...]:
        """The rectangles of all its regions."""
        return tuple(rect for region in self.regions(size_wh, sphere) for rect in region.rects)

    @property
    def search_digest(self) -> str:
        """A hash of what a search leaves out; empty if nothing."""
        covering = FixedAreas(mask=self.mask, nadir_deg=self.nadir_deg)
        return (covering.digest or "")[:12]

    def split_spared(
        self, size_wh: tuple[int, int], wraps: bool, automatic: Sequence[Region]
    ) -> tuple[list[Region], list[Region]]:
        """Return the regions that stay hidden, and those that lie mostly in the keep mask."""
        if not (automatic and self.keep_mask and self.keep_mask.fits(size_wh)):
            return list(automatic), []
        rects, hidden, spared = self.keep_mask.scale_to(size_wh), list[Region](), list[Region]()
        if wraps:
            rects = np.vstack([rects, rects + (size_wh[0], 0, size_wh[0], 0)])
        for region in automatic:
            box = np.array(region.box)
            is_kept = boxes.shared_areas(rects, box).sum() > KEPT_SHARE * boxes.areas(box)
            (spared if is_kept else hidden).append(region)
        return hidden, spared

    def list_warnings(self) -> list[str]:
        """Warn of masks that may have been painted the wrong way round."""
        effects = {"the mask hides": self.mask, "the keep mask spares all in": self.keep_mask}
        return [
            f"{effect} {mask.share:.0%} of each picture. If that is wrong, invert it."
            for effect, mask in effects.items()
            if mask and mask.share > 0.5
        ]

    def list_notes(self, size_wh: tuple[int, int], sphere: Sphere | None) -> list[str]:
        """Say which of the areas have no effect on a picture."""
        notes = []
        if self.nadir_deg and not self.find_caps(size_wh, sphere):
            notes.append("no nadir cap, since it is no panorama that reaches down that far")
        if self.keep_mask and not self.keep_mask.fits(size_wh):
            notes.append("the keep mask has another shape, and spares nothing")
        return notes


NO_AREAS = FixedAreas()
