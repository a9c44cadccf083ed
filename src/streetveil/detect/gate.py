"""The gate: choosing the parts of a picture that are searched at full size.

The whole picture is first searched at a reduced size. An object that is too small to be found
there still raises the scores a little, by its blurred self or by the body or vehicle that it is on.
"""

import hashlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect import tone
from streetveil.detect.close_ups import Pyramid
from streetveil.detect.collage import MAX_VIEW_PIXELS, Window
from streetveil.detect.horizon import Band
from streetveil.detect.odds import expit
from streetveil.detect.scope import SearchScope
from streetveil.detect.views import TILE_PX, PolarView, Tile, View
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes, Rect
from streetveil.geometry.sphere import Ray, Sphere

#: In the reduced picture, the longest side up to which a box asks for a window, and from which it
#: counts as a hit. Between the two, an object is searched at both sizes.
MAX_POINTING_PX, MIN_COUNTED_PX = 40, 28
#: The share of a picture that is searched whatever the gate says, to count what it misses.
AUDIT_SHARE = 0.01
#: No gate asks for a higher logit than this. Nearly all objects that could be recognised reach it.
MAX_LOGIT = -8.5
#: Below this logit, so much of a street asks for windows that a gate saves little.
MIN_LOGIT = -10.0
# From this score, a box tells an object's size as well as its place.
_MIN_SIZED_SCORE = 0.01
# A doubtful box may be the whole head round a smaller face, so it asks for a window even if it is
# somewhat over `MAX_POINTING_PX`.
_MAX_DOUBTFUL_SCORE, _MAX_DOUBTFUL_PX = 0.2, 56
_CELL_PX, _CONTEXT_PX, _AUDIT_CELLS = 16, 40, 16
# A box's centre may be this far from where the reduced picture showed it.
_SLACK_PX = 8
_MAX_WINDOW_CELLS = 0.85 * MAX_VIEW_PIXELS / _CELL_PX**2
# A smaller panorama is quickly searched whole.
_MIN_PANORAMA_PIXELS, _MIN_SIDE_PX = 6_000_000, 256

_Cells = NDArray[np.bool_]
#: A view of the reduced picture, and the boxes of its cells that passed the gate.
Pointer = tuple[View, Boxes]


@dataclass(frozen=True)
class Gate:
    """How much smaller the first search is, and the score in it that asks for a window."""

    shrink: int
    min_score: float

    def find_pointers(self, cells: Candidates) -> Boxes:
        """The places in a reduced view that ask for a window. A weak box says only where it is."""
        sides_px = boxes.sizes(cells.xyxy).max(1)
        is_small = (sides_px <= MAX_POINTING_PX) & (cells.score >= self.min_score)
        is_doubtful = (cells.score >= _MIN_SIZED_SCORE) & (cells.score < _MAX_DOUBTFUL_SCORE)
        cells = cells[is_small | (is_doubtful & (sides_px <= _MAX_DOUBTFUL_PX))]
        centres = np.tile(boxes.centres(cells.xyxy), 2)
        return np.where(cells.score[:, None] >= _MIN_SIZED_SCORE, cells.xyxy, centres)


#: For the frames between a clip's full searches, if the model has no gate.
CAUTIOUS_GATE = Gate(2, float(expit(MIN_LOGIT)))


def is_worth_gating(size_wh: tuple[int, int], sphere: Sphere | None) -> bool:
    """Whether a picture is a large panorama. A flat one has no band to back the gate up."""
    is_large = math.prod(size_wh) >= _MIN_PANORAMA_PIXELS and min(size_wh) >= _MIN_SIDE_PX
    return is_large and sphere is not None and sphere.certain


def plan_windows(
    pointers: Sequence[Pointer],
    small_hits: Candidates,
    pyramid: Pyramid,
    scope: SearchScope,
    tone_mapping: bool,
) -> list[Window]:
    """Plan windows on a panorama's horizon, round all that is pointed at, and for audits.

    `small_hits` are those of the reduced search, on the whole picture. They may show a tilt.
    """
    shrink, size_wh, sphere = pyramid.shrinks[1], pyramid.size_wh, pyramid.sphere
    whole = Tile(0, 0, *size_wh, size_wh, bool(sphere and sphere.wraps))
    flat = [view.picture_boxes(xyxy) * shrink for view, xyxy in pointers if isinstance(view, Tile)]
    wanted = _mark_cells(np.vstack([*flat, np.reshape(scope.expected or (), (-1, 4))]), whole)
    band = _mark_bands(whole, sphere, scope.up, small_hits) if sphere else np.zeros_like(wanted)
    windows = [*_cover(band, whole), *_cover(wanted & ~band, whole)]
    audited = _choose_audits(pyramid.levels[-1], whole, sphere) & ~band & ~wanted
    windows += [replace(window, is_audit=True) for window in _cover(audited, whole)]
    for view, xyxy in pointers:
        if isinstance(view, PolarView) and sphere and len(xyxy):
            enlarged = view.enlarge(sphere)
            windows += _cover(_mark_cells(xyxy * shrink, enlarged), enlarged)
    dark = [window for window in windows if tone_mapping and _lies_in_the_dark(window, pyramid)]
    return windows + [replace(window, is_brightened=True) for window in dark]


def _grid_shape(view: View) -> tuple[int, int]:
    return -(-view.height // _CELL_PX), -(-view.width // _CELL_PX)


def _mark_cells(xyxy: Boxes, view: View) -> _Cells:
    """Mark the cells of a view that boxes touch, on both sides of any seam."""
    if isinstance(view, Tile) and view.wraps:
        xyxy = np.vstack([xyxy + (shift, 0, shift, 0) for shift in (-view.width, 0, view.width)])
    cells = np.zeros(_grid_shape(view), np.bool_)
    spans = np.hstack([xyxy[:, :2] - _SLACK_PX, xyxy[:, 2:] + _SLACK_PX + _CELL_PX]) // _CELL_PX
    for x0, y0, x1, y1 in np.unique(spans.clip(0).astype(int), axis=0).tolist():
        cells[y0:y1, x0:x1] = True
    return cells


def _mark_bands(whole: Tile, sphere: Sphere, up: Ray, small_hits: Candidates) -> _Cells:
    """Mark the cells round the stated horizon, and round any other along which small hits lie."""
    ys, xs = (np.arange(0.5, count) * _CELL_PX for count in _grid_shape(whole))
    stated = Band(sphere, np.array(up))
    fitted = stated.fit_to_outliers(boxes.centres(small_hits.xyxy), small_hits.score)
    cells = stated.mark_grid(xs, ys)
    return cells | fitted.mark_grid(xs, ys) if fitted else cells


def _choose_audits(rgb: NDArray[np.uint8], whole: Tile, sphere: Sphere | None) -> _Cells:
    """Choose blocks by a hash of the pixels, so that reruns agree and no place is left out."""
    rng = np.random.default_rng(int.from_bytes(hashlib.sha256(rgb.tobytes()).digest()))
    rows, columns = _grid_shape(whole)
    blocks = rng.random((-(-rows // _AUDIT_CELLS), -(-columns // _AUDIT_CELLS))) < AUDIT_SHARE
    cells = blocks.repeat(_AUDIT_CELLS, 0).repeat(_AUDIT_CELLS, 1)[:rows, :columns]
    if sphere and sphere.certain:
        # Nearer the poles, a plain tile would show only distortions.
        top, bottom = (max(int(sphere.row_at(side * math.pi / 4)), 0) for side in (1, -1))
        cells[: top // _CELL_PX] = cells[bottom // _CELL_PX :] = False
    return cells


def _cover(cells: _Cells, view: View) -> Iterator[Window]:
    """Cover the marked cells of a view with windows."""
    for rect in cover_cells(cells):
        x0, y0, x1, y1 = (at * _CELL_PX for at in rect)
        left, top, right, bottom = np.add((x0, y0, x1, y1), _CONTEXT_PX * np.array([-1, -1, 1, 1]))
        if isinstance(view, Tile):
            top, bottom = max(top, 0), min(bottom, view.height)
            left, right = (left, right) if view.wraps else (max(left, 0), min(right, view.width))
        part = view.crop((int(left), int(top), int(right), int(bottom)))
        core = np.array([x0, y0, x1, y1]) - (left, top, left, top)
        # The slack lets each of two windows that meet report an object on their border.
        core = (core + _SLACK_PX * np.array([-1, -1, 1, 1])).clip(0, (part.width, part.height) * 2)
        yield Window(part, tuple(core.tolist()))


def cover_cells(cells: _Cells, left: int = 0, top: int = 0) -> list[Rect]:
    """Cover marked cells with rectangles, splitting each for as long as that saves pixels."""
    rows, columns = np.flatnonzero(cells.any(1)), np.flatnonzero(cells.any(0))
    if not len(rows):
        return []
    (y0, y1), (x0, x1) = ((int(used[0]), int(used[-1]) + 1) for used in (rows, columns))
    cells, whole = cells[y0:y1, x0:x1], [(left + x0, top + y0, left + x1, top + y1)]
    fits = cells.size <= _MAX_WINDOW_CELLS
    if fits and cells.size - np.count_nonzero(cells) <= 2 * _CONTEXT_PX / _CELL_PX * min(
        cells.shape
    ):
        return whole
    gaps = [np.flatnonzero(~cells.any(axis)) for axis in (1, 0)]
    axis = max((0, 1), key=lambda axis: (len(gaps[axis]) > 0, cells.shape[axis]))
    at = cells.shape[axis] // 2
    if len(gaps[axis]):
        at = int(gaps[axis][np.abs(gaps[axis] - at).argmin()])
    first, second = np.split(cells, [at], axis)
    left, top = left + x0, top + y0
    parts = cover_cells(first, left, top)
    parts += cover_cells(second, left + at * axis, top + at * (1 - axis))
    return whole if fits and _count_pixels(whole) <= _count_pixels(parts) else parts


def _count_pixels(rects: Sequence[Rect]) -> int:
    margin = 2 * _CONTEXT_PX
    return sum(
        ((x1 - x0) * _CELL_PX + margin) * ((y1 - y0) * _CELL_PX + margin)
        for x0, y0, x1, y1 in rects
    )


def _lies_in_the_dark(window: Window, pyramid: Pyramid) -> bool:
    """Whether a tile round a window would be dark. A shadow in a sunny street is not brightened."""
    centre = window.view.picture_points(boxes.centres(np.array(window.core, np.float64)))
    level = min(2, len(pyramid.levels) - 1)
    rgb, shrink = pyramid.levels[level], pyramid.shrinks[level]
    last = np.subtract(pyramid.size_wh, TILE_PX).clip(0)
    x, y = ((centre - TILE_PX / 2).clip(0, last) // shrink).astype(int).tolist()
    return tone.is_dark(rgb[y : y + TILE_PX // shrink, x : x + TILE_PX // shrink])
