"""Every hidden object as a crop, so that false ones can be found at a glance."""

import math
from dataclasses import dataclass

import numpy as np

from streetveil.geometry.boxes import Rect
from streetveil.pipeline.delivery import Delivery
from streetveil.regions import Region
from streetveil.review.marks import track_id
from streetveil.workspace.records import Record


@dataclass(frozen=True, slots=True, order=True)
class GridPlace:
    """A crop's place in the grid, which is the same whichever others are there."""

    minus_doubt: float
    name: str
    track: str = ""


@dataclass(frozen=True, slots=True)
class Crop:
    """An automatic region, or for a track the largest of its regions.

    Attributes:
        score: The best that its object ever had; 0 if only other views imply it.
        share: How much of the picture it takes.
    """

    name: str
    sha256: str
    track: str
    frame: int
    rect: Rect
    label: str
    reason: str
    score: float
    share: float
    is_track: bool

    @property
    def doubt(self) -> float:
        """How large and unsure it is, to the precision that the queue stores."""
        return float(np.float32(math.sqrt(self.share) * (1.001 - self.score)))

    @property
    def place(self) -> GridPlace:
        """The large and unsure come first, since they spoil the most."""
        return GridPlace(-self.doubt, self.name, self.track)


def list_crops(delivery: Delivery, record: Record) -> list[Crop]:
    """List the objects that are hidden in a file without any person's edit."""
    largest: dict[str, tuple[int, int, Region]] = {}
    scores: dict[str, float] = {}
    for number, frame in enumerate(delivery.work.records.regions(record)):
        for region in frame.regions:
            if region.reason != "manual":
                area_px = sum((x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in region.rects)
                if area_px > largest.get(region.identity, (0,))[0]:
                    largest[region.identity] = area_px, number, region
                scores[region.identity] = max(scores.get(region.identity, 0), region.score or 0)
    return [
        Crop(
            record.name, record.sha256, track_id(region), number, region.rect, region.label,
            region.reason, min(scores[identity], 1), area_px / math.prod(record.size_wh),
            bool(record.frames),
        )
        for identity, (area_px, number, region) in largest.items()
    ]  # fmt: skip
