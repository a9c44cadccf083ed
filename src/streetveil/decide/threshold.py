"""The simplest decision: a candidate that scores high enough is redacted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Rect
from streetveil.geometry.outlines import cover_with_strips
from streetveil.geometry.sphere import Sphere
from streetveil.kinds import ClassThresholds, Kind
from streetveil.regions import Flag, Reason, Region

#: A candidate with this share of its threshold is worth showing to a reviewer.
PLAUSIBLE_SHARE = 0.4


@dataclass(frozen=True)
class Canvas:
    """A picture without its pixels: its name, upright size, whether it wraps, and its sphere."""

    name: str
    size_wh: tuple[int, int]
    wraps: bool
    sphere: Sphere | None = None

    @property
    def wrap_px(self) -> int | None:
        """The width, if boxes may run past it."""
        return self.size_wh[0] if self.wraps else None

    def identity(self, kind: int, xyxy: boxes.Boxes) -> str:
        """Name an object by its file, class and box: the same on every run, and using no pixels."""
        return f"{self.name}#{Kind(kind).label}@{','.join(str(round(edge)) for edge in xyxy)}"

    def region(
        self,
        xyxy: boxes.Boxes,
        dilation: float | None,
        label: str,
        reason: Reason,
        identity: str,
        score: float | None = None,
    ) -> Region | None:
        """A box's region, dilated unless `dilation` is None; None if it is off the picture."""
        if dilation is None:
            grown = np.concatenate([np.floor(xyxy[:2]), np.ceil(xyxy[2:])])
        else:
            grown = boxes.dilate(xyxy, dilation)
        x0, y0, x1, y1 = (int(edge) for edge in boxes.confine(grown, self.size_wh, self.wraps))
        if x1 <= x0 or y1 <= y0:
            return None
        left, top, right, bottom = boxes.confine(xyxy, self.size_wh, self.wraps).round(2).tolist()
        return Region((x0, y0, x1, y1), label, reason, identity, (left, top, right, bottom), score)

    def candidate_region(
        self,
        found: Candidates,
        row: int,
        dilation: float,
        reason: Reason,
        identity: str | None = None,
    ) -> Region | None:
        """The region of one candidate, which follows its outline if it has one."""
        kind, xyxy = Kind(found.kind[row]), found.xyxy[row]
        identity = identity or self.identity(kind, xyxy)
        region = self.region(xyxy, dilation, kind.label, reason, identity, float(found.score[row]))
        if region and self.sphere and row in found.outlines:
            corners = np.array(found.outlines[row])
            strips = cover_with_strips(self.sphere, corners, region.rect, dilation)
            return replace(region, strips=strips)
        return region

    def share(self, regions: list[Region], covered: Sequence[Rect] = ()) -> float:
        """The share of the picture that some regions take together, outside what is `covered`."""
        parts = [part for region in regions for part in region.pieces(self.size_wh, self.wraps)]
        # A curved mask has hundreds of strips, of which a region meets few.
        strips = np.array(covered, np.float64).reshape(-1, 4)
        overlaps = (
            boxes.intersect(part, covered[at])
            for part in (parts if covered else ())
            for at in np.flatnonzero(boxes.shared_areas(strips, np.array(part, float))).tolist()
        )
        area = boxes.union_area(parts) - boxes.union_area(list(filter(None, overlaps)))
        return area / (self.size_wh[0] * self.size_wh[1])

    def shares(
        self, regions: list[Region], covered: Sequence[Rect]
    ) -> tuple[float, dict[str, float]]:
        """The share that regions cover, and how much of it each reason adds to those before it."""
        so_far = [region for region in regions if region.reason == "detected"]
        share, added = self.share(so_far, covered), {}
        for reason in ("promoted", "reprojected", "tracked", "manual"):
            if more := [region for region in regions if region.reason == reason]:
                so_far += more
                before, share = share, self.share(so_far, covered)
                added[reason] = share - before
        return share, added


@dataclass(frozen=True)
class Decision:
    """What is to be hidden in a still, before any edit.

    Attributes:
        searches: How many seeds of the adjacent views should be visible in it.
        empty_searches: For how many of them it had no candidate.
        object_places_m: By identity, roughly how far east and north each of its seeds lies.
    """

    regions: list[Region]
    flags: list[Flag] = field(default_factory=list)
    searches: int = 0
    empty_searches: int = 0
    object_places_m: dict[str, tuple[float, float]] = field(default_factory=dict)


def passes_threshold(found: Candidates, thresholds: ClassThresholds) -> NDArray[np.bool_]:
    """Which candidates reach the threshold of their class."""
    return found.score >= np.array(thresholds)[found.kind]


def apply_thresholds(
    canvas: Canvas, found: Candidates, thresholds: ClassThresholds, dilation: float
) -> list[Region]:
    """Make a region for each candidate that reaches its threshold, however much area they take."""
    rows = np.flatnonzero(passes_threshold(found, thresholds)).tolist()
    regions = (canvas.candidate_region(found, row, dilation, "detected") for row in rows)
    return [region for region in regions if region]


def keep_plausible(found: Candidates, thresholds: ClassThresholds) -> Candidates:
    """Keep the candidates that reach `PLAUSIBLE_SHARE` of their threshold."""
    return found[found.score >= PLAUSIBLE_SHARE * np.array(thresholds)[found.kind]]
