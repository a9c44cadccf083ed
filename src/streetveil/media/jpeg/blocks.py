"""Painting fills into DCT blocks: pixels are replaced first, and only then transformed."""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from streetveil.compiled import compiled
from streetveil.geometry.boxes import Rect
from streetveil.media.jpeg.decoder import Rows
from streetveil.media.jpeg.frame import ZIGZAG, Component, Frame
from streetveil.media.patches import convert_patch
from streetveil.regions import Fill, Paint

Levels = NDArray[np.float64]
Samples = NDArray[np.float32]

_ROWS_AT_ONCE = 1 << 14
_MAX_COEFFICIENT = 1023
_WHOLE = np.ones((1, 1), np.float32)
# The orthonormal DCT, one frequency to a row.
_DCT = np.cos(np.outer(np.arange(8), np.arange(0.5, 8)) * np.pi / 8) / 2
_DCT[0] /= np.sqrt(2)
# The same for a whole block, in zigzag order. One large product is quicker than many small ones.
_BLOCK_DCT = np.kron(_DCT, _DCT)[ZIGZAG]


def touched_mcus(frame: Frame, paints: Sequence[Paint]) -> NDArray[np.bool_]:
    """Which MCUs, down and across, hold part of any fill or patch."""
    touched, (width, height) = np.zeros(frame.grid_wh[::-1], np.bool_), frame.mcu_wh
    for x0, y0, x1, y1 in (paint.rect for paint in paints):
        touched[y0 // height : -(-y1 // height), x0 // width : -(-x1 // width)] = True
    return touched


def fill_blocks(
    frame: Frame,
    rows: Rows,
    coefficients: NDArray[np.int16],
    paints: Sequence[Paint],
    corners: Levels,
) -> None:
    """Lay down fills and patches. Untouched blocks stay as they are.

    `corners` has the levels of each component for the colours `RGB_CORNERS`.
    """
    width, height = frame.mcu_wh
    rects = np.array([paint.rect for paint in paints], np.int64).reshape(-1, 4)
    # MCUs are numbered in reading order, so a rectangle's first and last are at its corners.
    firsts = rows[rects[:, 1] // height, rects[:, 0] // width]
    lasts = rows[(rects[:, 3] - 1) // height, (rects[:, 2] - 1) // width]
    for first in range(0, len(coefficients), _ROWS_AT_ONCE):
        wanted = list(compress(paints, (firsts < first + _ROWS_AT_ONCE) & (lasts >= first)))
        for component, levels in zip(frame.components, corners.T, strict=True) if wanted else ():
            across, down, start = component.across, component.down, component.first_block
            blocks = coefficients[first : first + _ROWS_AT_ONCE, start : start + across * down]
            # What is added to each sample, and the share of its old level that stays.
            added = np.zeros((len(blocks), down, across, 8, 8), np.float32)
            kept = np.ones_like(added)
            for paint in wanted:
                span, own, shares = _convert_paint(paint, frame, component, levels - 128)
                _paint(added, kept, rows, first, span, own, shares)
            shape = (len(blocks), -1, 64)
            _blend(blocks, added.reshape(shape), kept.reshape(shape), component)


def _convert_paint(
    paint: Paint, frame: Frame, component: Component, corners: Levels
) -> tuple[Rect, Samples, Samples]:
    """Return the samples that a paint touches, its levels, and its share of each sample."""
    (x0, y0, x1, y1), (width, height) = paint.rect, frame.mcu_wh
    across, down = 8 * component.across, 8 * component.down
    # Blocks extend past the picture with a copy of its edge, which must be painted too.
    x1 = frame.grid_wh[0] * width if x1 >= frame.size_wh[0] else x1
    y1 = frame.grid_wh[1] * height if y1 >= frame.size_wh[1] else y1
    # Rounded outward: a colour sample that is partly inside holds part of the original.
    right, bottom = -(-x1 * across // width), -(-y1 * down // height)
    span = (x0 * across // width, y0 * down // height, right, bottom)
    if isinstance(paint, Fill):
        level = corners[0] + (corners[1:] - corners[0]) @ paint.rgb / 255
        return span, np.full((1, 1), level, np.float32), _WHOLE
    converted = convert_patch(paint, corners, (width / across, height / down))
    return span, converted.levels, converted.shares


@compiled
def _paint(
    added: Samples,
    kept: Samples,
    rows: Rows,
    first_row: int,
    span: Rect,
    levels: Samples,
    shares: Samples,
) -> None:
    """Lay levels over a span of samples. Their last row and column repeat to fill it."""
    (down, across), (x0, y0, x1, y1) = added.shape[1:3], span
    for block_y in range(y0 // 8, (y1 + 7) // 8):
        for block_x in range(x0 // 8, (x1 + 7) // 8):
            row = rows[block_y // down, block_x // across] - first_row
            if not 0 <= row < len(added):
                continue
            for y in range(max(y0, 8 * block_y), min(y1, 8 * block_y + 8)):
                for x in range(max(x0, 8 * block_x), min(x1, 8 * block_x + 8)):
                    own = min(y - y0, levels.shape[0] - 1), min(x - x0, levels.shape[1] - 1)
                    at = row, block_y % down, block_x % across, y % 8, x % 8
                    added[at] = added[at] * (1 - shares[own]) + levels[own] * shares[own]
                    kept[at] *= 1 - shares[own]


def _blend(blocks: NDArray[np.int16], added: Samples, kept: Samples, component: Component) -> None:
    touched, quantiser = (kept < 1).any(2), np.array(component.quantiser, np.float32)
    old = (blocks[touched] * quantiser) @ _BLOCK_DCT
    blended = (old * kept[touched] + added[touched]) @ _BLOCK_DCT.T
    blocks[touched] = np.round(blended / quantiser).clip(-_MAX_COEFFICIENT, _MAX_COEFFICIENT)
