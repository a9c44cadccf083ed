"""EXIF orientation: converting between the stored pixels and the upright picture."""

from dataclasses import replace
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from streetveil.regions import Fill, Paint, Patch

T = TypeVar("T", bound=np.generic)
N = TypeVar("N", int, float)

# To become upright, a stored picture is transposed, then mirrored in x, then mirrored in y.
_STEPS = {
    1: (False, False, False),
    2: (False, True, False),
    3: (False, True, True),
    4: (False, False, True),
    5: (True, False, False),
    6: (True, True, False),
    7: (True, True, True),
    8: (True, False, True),
}


def upright_size(stored_wh: tuple[int, int], orientation: int) -> tuple[int, int]:
    """The size of the upright picture. The same call turns an upright size into the stored one."""
    return (stored_wh[1], stored_wh[0]) if _STEPS[orientation][0] else stored_wh


def upright_from_stored(stored: NDArray[T], orientation: int) -> NDArray[T]:
    """Turn stored pixels upright, without copying."""
    transposed, mirror_x, mirror_y = _STEPS[orientation]
    turned = stored.swapaxes(0, 1) if transposed else stored
    return turned[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]


def stored_from_upright(upright: NDArray[T], orientation: int) -> NDArray[T]:
    """Turn upright pixels back to how they are stored, without copying."""
    transposed, mirror_x, mirror_y = _STEPS[orientation]
    mirrored = upright[:: -1 if mirror_y else 1, :: -1 if mirror_x else 1]
    return mirrored.swapaxes(0, 1) if transposed else mirrored


def stored_rect(
    upright: tuple[N, N, N, N], upright_wh: tuple[int, int], orientation: int
) -> tuple[N, N, N, N]:
    """Where a rectangle of the upright picture is stored."""
    transposed, mirror_x, mirror_y = _STEPS[orientation]
    (x0, y0, x1, y1), (width, height) = upright, upright_wh
    if mirror_x:
        x0, x1 = width - x1, width - x0
    if mirror_y:
        y0, y1 = height - y1, height - y0
    return (y0, x0, y1, x1) if transposed else (x0, y0, x1, y1)


def stored_paint(paint: Paint, upright_wh: tuple[int, int], orientation: int) -> Paint:
    """Turn a fill or patch of the upright picture to how the picture is stored."""
    if orientation == 1:
        return paint
    rect = stored_rect(paint.rect, upright_wh, orientation)
    if isinstance(paint, Fill):
        return replace(paint, rect=rect)
    rgb = stored_from_upright(paint.rgb, orientation).copy()
    return Patch(rect, rgb, stored_from_upright(paint.cover, orientation).copy(), paint.opacity)
