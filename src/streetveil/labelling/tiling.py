"""Cutting a picture into tiles to label, and the probability of drawing each."""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import scipy

from streetveil.candidates import Candidates
from streetveil.decide.threshold import Canvas
from streetveil.detect.views import OVERLAP_PX, TILE_PX
from streetveil.evaluate.slices import SIZE_BANDS, size_axis
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes, Rect
from streetveil.kinds import Kind
from streetveil.regions import Region
from streetveil.workspace.tiles import confine_centres

_MARGIN_PX = OVERLAP_PX // 2
_MAX_DISPUTES = 4
#: A class and a size band.
CellKey = tuple[str, str]


@dataclass(frozen=True)
class Stratum:
    """All that a tile's chance depends on.

    Attributes:
        cells: Those of its plausible candidates.
        disputes: How many objects other views had to add to it.
    """

    cells: frozenset[CellKey]
    disputes: int


#: From a tile's traits to its weight for each reason that there is to draw it.
Weights = Callable[[Stratum], Mapping[str, float]]


def _edges(length_px: int, wraps: bool) -> list[int]:
    count = max(math.ceil((length_px - OVERLAP_PX * (not wraps)) / (TILE_PX - OVERLAP_PX)), 1)
    return [length_px * step // count for step in range(count + 1)]


def add_margin(canvas: Canvas, core: Rect) -> Rect:
    """A core and its margin, in which what is centred in the core is seen whole."""
    grown = np.add(core, (-_MARGIN_PX, -_MARGIN_PX, _MARGIN_PX, _MARGIN_PX), dtype=np.float64)
    x0, y0, x1, y1 = (int(edge) for edge in boxes.confine(grown, canvas.size_wh, canvas.wraps))
    return x0, y0, x1, y1


def split_into_tiles(
    canvas: Canvas, found: Candidates, added: Sequence[Region]
) -> Iterator[tuple[Rect, Stratum]]:
    """Every core of a picture, given its plausible candidates and what other views added."""
    xs, ys = _edges(canvas.size_wh[0], canvas.wraps), _edges(canvas.size_wh[1], False)

    def places(xyxy: Boxes) -> list[tuple[int, int]]:
        x, y = confine_centres(canvas, xyxy).T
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
            yield core, Stratum(own, min(disputes[column, row], _MAX_DISPUTES))


def solve_probabilities(
    census: Mapping[Stratum, int], weights: Weights, tiles: float
) -> dict[Stratum, float]:
    """Chances in proportion to positive weights, at most 1, that draw `tiles` on average."""
    weight = np.array([sum(weights(traits).values()) for traits in census])
    counts = np.array(list(census.values()))
    if tiles >= counts.sum():
        return dict.fromkeys(census, 1.0)
    scale = scipy.optimize.brentq(
        lambda scale: (scale * weight).clip(0, 1) @ counts - tiles, 0, 2 / weight.min()
    )
    return dict(zip(census, (scale * weight).clip(0, 1).tolist(), strict=True))
