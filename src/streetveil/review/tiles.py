"""Tiles to label, and drawing them with known probabilities."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
import scipy
from pydantic import Field

from streetveil.candidates import Candidates
from streetveil.decide.edits import Xywh
from streetveil.decide.threshold import Canvas
from streetveil.detect.views import OVERLAP_PX, TILE_PX
from streetveil.evaluate.slices import SIZE_BANDS, size_axis
from streetveil.files.documents import Strict
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes, Rect
from streetveil.kinds import Kind
from streetveil.regions import Region

#: A candidate with this share of its threshold is worth a person's glance.
PLAUSIBLE_SHARE = 0.4
_MARGIN_PX = OVERLAP_PX // 2
_MAX_DISPUTES = 4

LabelSource = Literal["drawn", "assisted", "model-labelled", "appeal"]
_Word = Annotated[str, Field(max_length=60)]
#: A class and a size band.
CellKey = tuple[str, str]


class Label(Strict):
    """A face or plate that someone marked, on the whole picture."""

    label: Literal["face", "plate"]
    bbox: Xywh
    source: LabelSource = "drawn"
    ignored: bool = False
    attributes: Annotated[dict[_Word, _Word | bool], Field(max_length=20)] = Field(
        default_factory=dict
    )

    @property
    def kind(self) -> Kind:
        """Its class."""
        return Kind[self.label.upper()]


class Proposal(Strict):
    """A candidate as it stood when its tile was drawn.

    Attributes:
        rect: What it destroyed; None if it was under its threshold.
        disputed: Other views say that an object must be here.
    """

    kind: int
    xyxy: tuple[float, float, float, float]
    score: float
    rect: tuple[float, float, float, float] | None = None
    disputed: bool = False

    @property
    def is_sure(self) -> bool:
        """Whether a labeller starts with it, or is only hinted at it."""
        return self.disputed or self.rect is not None


class Tile(Strict):
    """A part of a picture. All in `window` is labelled, and what is centred in `core` counts.

    Attributes:
        probability: The chance that it had of being drawn.
        why: What it was drawn for.
    """

    name: str
    run: str
    sha256: str
    size_wh: tuple[int, int]
    wraps: bool
    frame: int | None
    time_s: float
    core: Rect
    window: Rect
    probability: float
    why: str
    proposals: tuple[Proposal, ...]

    @property
    def canvas(self) -> Canvas:
        """The picture that it lies on."""
        return Canvas(self.name, self.size_wh, self.wraps)

    def counts(self, xyxy: Boxes) -> list[bool]:
        """Which boxes are this tile's own. No box is that of two."""
        x, y = _centres(self.canvas, xyxy).T
        x0, y0, x1, y1 = self.core
        return list((x0 <= x) & (x < x1) & (y0 <= y) & (y < y1))


def corners_of(labels: Sequence[Label]) -> Boxes:
    """N labels as N x 4 corners."""
    xywh = np.array([one.bbox for one in labels], np.float64).reshape(-1, 4)
    return np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]])


@dataclass(frozen=True)
class Traits:
    """All that a tile's chance depends on.

    Attributes:
        cells: Those of its plausible candidates.
        disputes: How many objects other views had to add to it.
    """

    cells: frozenset[CellKey]
    disputes: int


#: From a tile's traits to its weight for each reason that there is to draw it.
Weights = Callable[[Traits], Mapping[str, float]]


def _centres(canvas: Canvas, xyxy: Boxes) -> Boxes:
    centres = boxes.centres(xyxy)
    if canvas.wraps:
        centres[:, 0] %= canvas.size_wh[0]
    return np.asarray(centres.clip(0, np.subtract(canvas.size_wh, 0.5)))


def _edges(length_px: int, wraps: bool) -> list[int]:
    count = max(math.ceil((length_px - OVERLAP_PX * (not wraps)) / (TILE_PX - OVERLAP_PX)), 1)
    return [length_px * step // count for step in range(count + 1)]


def window_of(canvas: Canvas, core: Rect) -> Rect:
    """A core and its margin, in which what is centred in the core is seen whole."""
    grown = np.add(core, (-_MARGIN_PX, -_MARGIN_PX, _MARGIN_PX, _MARGIN_PX), dtype=np.float64)
    x0, y0, x1, y1 = (int(edge) for edge in boxes.confined(grown, canvas.size_wh, canvas.wraps))
    return x0, y0, x1, y1


def plausible(found: Candidates, cutoffs: tuple[float, float]) -> Candidates:
    """The candidates that are worth a glance."""
    return found[found.score >= PLAUSIBLE_SHARE * np.array(cutoffs)[found.kind]]


def cores_of(
    canvas: Canvas, found: Candidates, added: Sequence[Region]
) -> Iterator[tuple[Rect, Traits]]:
    """Every core of a picture, given its plausible candidates and what other views added."""
    xs, ys = _edges(canvas.size_wh[0], canvas.wraps), _edges(canvas.size_wh[1], False)

    def places(xyxy: Boxes) -> list[tuple[int, int]]:
        x, y = _centres(canvas, xyxy).T
        columns, rows = np.searchsorted(xs, x, "right") - 1, np.searchsorted(ys, y, "right") - 1
        return list(zip(columns.tolist(), rows.tolist(), strict=True))

    cells: dict[tuple[int, int], set[CellKey]] = {}
    for at, kind, band in zip(
        places(found.xyxy), found.kind, size_axis(found.xyxy).codes, strict=True
    ):
        cells.setdefault(at, set()).add((Kind(kind).label, SIZE_BANDS[band]))
    disputes = Counter(places(np.array([one.box for one in added]).reshape(-1, 4)))
    for row in range(len(ys) - 1):
        for column in range(len(xs) - 1):
            own = frozenset(cells.get((column, row), ()))
            core = (xs[column], ys[row], xs[column + 1], ys[row + 1])
            yield core, Traits(own, min(disputes[column, row], _MAX_DISPUTES))


def probabilities(
    census: Mapping[Traits, int], weights: Weights, tiles: float
) -> dict[Traits, float]:
    """Chances in proportion to positive weights, at most 1, that draw `tiles` on average."""
    weight = np.array([sum(weights(traits).values()) for traits in census])
    counts = np.array(list(census.values()))
    if tiles >= counts.sum():
        return dict.fromkeys(census, 1.0)
    scale = scipy.optimize.brentq(
        lambda scale: (scale * weight).clip(0, 1) @ counts - tiles, 0, 2 / weight.min()
    )
    return dict(zip(census, (scale * weight).clip(0, 1).tolist(), strict=True))
