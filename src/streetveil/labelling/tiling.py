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
    """The properties that determine a tile's probability of being drawn.

    Attributes:
        cells: The class and size band of each of its plausible candidates.
        disputes: How many objects other views had to add to it.
    """

    cells: frozenset[CellKey]
    disputes: int


#: Maps a tile's stratum to its weight for each reason to draw it.
Weights = Callable[[Stratum], Mapping[str, float]]


def _tile_edges(length_px: int, wraps: bool) -> list[int]:
    count = max(math.ceil((length_px - OVERLAP_PX * (not wraps)) / (TILE_PX - OVERLAP_PX)), 1)
    return [length_px * step // count for step in range(count + 1)]


def add_margin(canvas: Canvas, core: Rect) -> Rect:
    """Add a margin to a tile's core, so that objects centred in the core are shown whole."""
    grown = np.add(core, (-_MARGIN_PX, -_MARGIN_PX, _MARGIN_PX, _MARGIN_PX), dtype=np.float64)
    x0, y0, x1, y1 = (int(edge) for edge in boxes.confine(grown, canvas.size_wh, canvas.wraps))
    return x0, y0, x1, y1


def split_into_tiles(
    canvas: Canvas, found: Candidates, added: Sequence[Region]
) -> Iterator[tuple[Rect, Stratum]]:
    """Yield each tile's core and stratum, from plausible candidates and other views' regions."""
    xs, ys = _tile_edges(canvas.size_wh[0], canvas.wraps), _tile_edges(canvas.size_wh[1], False)

    def locate_tiles(xyxy: Boxes) -> list[tuple[int, int]]:
        x, y = confine_centres(canvas, xyxy).T
        columns, rows = np.searchsorted(xs, x, "right") - 1, np.searchsorted(ys, y, "right") - 1
        return list(zip(columns.tolist(), rows.tolist(), strict=True))

    cells: dict[tuple[int, int], set[CellKey]] = {}
    bands = size_axis(found.xyxy).codes
    for at, kind, band in zip(locate_tiles(found.xyxy), found.kind, bands, strict=True):
        cells.setdefault(at, set()).add((Kind(kind).label, SIZE_BANDS[band]))
    disputes = Counter(locate_tiles(np.array([region.box for region in added]).reshape(-1, 4)))
    for row in range(len(ys) - 1):
        for column in range(len(xs) - 1):
            own = frozenset(cells.get((column, row), ()))
            core = (xs[column], ys[row], xs[column + 1], ys[row + 1])
            yield core, Stratum(own, min(disputes[column, row], _MAX_DISPUTES))


def solve_probabilities(
    census: Mapping[Stratum, int], weights: Weights, tiles: float
) -> dict[Stratum, float]:
    """Scale positive weights to probabilities, capped at 1, that draw `tiles` on average."""
    weight = np.array([sum(weights(stratum).values()) for stratum in census])
    counts = np.array(list(census.values()))
    if tiles >= counts.sum():
        return dict.fromkeys(census, 1.0)
    scale = scipy.optimize.brentq(
        lambda scale: (scale * weight).clip(0, 1) @ counts - tiles, 0, 2 / weight.min()
    )
    return dict(zip(census, (scale * weight).clip(0, 1).tolist(), strict=True))
