"""Painting fills into DCT blocks: pixels are replaced first, and only then transformed."""

import numpy as np
from numpy.typing import NDArray

from streetveil.compiled import compiled
from streetveil.media.jpeg.decoder import Ints, Rows
from streetveil.media.jpeg.frame import ZIGZAG, Component, Frame

Levels = NDArray[np.float64]

_ROWS_AT_ONCE = 1 << 14
_MAX_COEFFICIENT = 1023
# The orthonormal DCT, one frequency to a row.
_DCT = np.cos(np.outer(np.arange(8), np.arange(0.5, 8)) * np.pi / 8) / 2
_DCT[0] /= np.sqrt(2)


def touched_mcus(frame: Frame, rects: Ints) -> NDArray[np.bool_]:
    """Which MCUs, down and across, hold part of any of N x 4 rectangles."""
    touched = np.zeros(frame.grid_wh[::-1], np.bool_)
    mcus = np.hstack([rects[:, :2] // frame.mcu_wh, -(-rects[:, 2:] // frame.mcu_wh)])
    for x0, y0, x1, y1 in np.unique(mcus, axis=0).tolist():
        touched[y0:y1, x0:x1] = True
    return touched


def fill_blocks(
    frame: Frame, rows: Rows, coefficients: NDArray[np.int16], rects: Ints, levels: Levels
) -> None:
    """Fill N rectangles with N x components levels. Untouched blocks stay as they are."""
    # Blocks extend past the picture with a copy of its edge, which must be filled too.
    rects = rects.copy()
    padded_wh = np.multiply(frame.grid_wh, frame.mcu_wh)
    rects[:, 2:] = np.where(rects[:, 2:] >= frame.size_wh, padded_wh, rects[:, 2:])
    for index, component in enumerate(frame.components):
        across, down = component.across, component.down
        # Rounded outward: a colour sample that is partly inside holds part of the original.
        unit_wh = np.array([8 * across, 8 * down])
        low = rects[:, :2] * unit_wh // frame.mcu_wh
        high = -(-rects[:, 2:] * unit_wh // frame.mcu_wh)
        own = slice(component.first_block, component.first_block + across * down)
        for first in range(0, len(coefficients), _ROWS_AT_ONCE):
            blocks = coefficients[first : first + _ROWS_AT_ONCE, own]
            painted = np.full((len(blocks), down, across, 8, 8), np.nan, np.float32)
            _paint(painted, rows, first, np.hstack([low, high]), levels[:, index] - 128)
            _blend(blocks, painted.reshape(len(blocks), -1, 8, 8), component)


@compiled
def _paint(
    painted: NDArray[np.float32], rows: Rows, first_row: int, rects: Ints, levels: Levels
) -> None:
    down, across = painted.shape[1:3]
    for index in range(len(rects)):
        x0, y0, x1, y1 = rects[index]
        for block_y in range(y0 // 8, (y1 + 7) // 8):
            for block_x in range(x0 // 8, (x1 + 7) // 8):
                row = rows[block_y // down, block_x // across] - first_row
                if 0 <= row < len(painted):
                    for y in range(max(y0 - 8 * block_y, 0), min(y1 - 8 * block_y, 8)):
                        for x in range(max(x0 - 8 * block_x, 0), min(x1 - 8 * block_x, 8)):
                            painted[row, block_y % down, block_x % across, y, x] = levels[index]


def _blend(blocks: NDArray[np.int16], painted: NDArray[np.float32], component: Component) -> None:
    touched = ~np.isnan(painted).all((2, 3))
    new, quantiser = painted[touched], np.array(component.quantiser, np.float32)
    spectrum = np.empty((len(new), 64), np.float32)
    spectrum[:, ZIGZAG] = blocks[touched] * quantiser
    old = _DCT.T @ spectrum.reshape(-1, 8, 8) @ _DCT
    blended = _DCT @ np.where(np.isnan(new), old, new) @ _DCT.T
    quantised = np.round(blended.reshape(-1, 64)[:, ZIGZAG] / quantiser)
    blocks[touched] = quantised.clip(-_MAX_COEFFICIENT, _MAX_COEFFICIENT)
