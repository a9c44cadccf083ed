"""Reading the masks and the logo that the settings name."""

import base64
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.errors import InputError, UsageError, describe_error
from streetveil.files.storage import LocalPath
from streetveil.fixed_areas import FixedAreas, Mask
from streetveil.geometry.boxes import Rect
from streetveil.media.decoding import shrink
from streetveil.media.formats import open_still, read_still
from streetveil.settings import Settings

DEFAULT_NADIR_DEG = 25.0
_MAX_LOGO_PX = 2048
_MAX_RECTS = 50_000
_MIN_PAINTED_SHARE = 0.9


def load_areas(settings: Settings) -> FixedAreas:
    """Read the fixed areas. Raise `UsageError` for a file that is unreadable, or has no effect."""
    logo = _read_logo(Path(settings.nadir_logo)) if settings.nadir_logo else None
    return FixedAreas(
        mask=_read_mask(Path(settings.mask)) if settings.mask else None,
        keep_mask=_read_mask(Path(settings.keep_mask)) if settings.keep_mask else None,
        nadir_deg=settings.nadir_deg or (DEFAULT_NADIR_DEG if logo else None),
        logo=logo,
    )


def _read_rgba(path: Path) -> tuple[NDArray[np.uint8], NDArray[np.uint8] | None]:
    """Read a picture, upright, and its alpha unless it is opaque."""
    try:
        still = open_still(read_still(LocalPath(path)))
        raster = still.decode().upright(still.tags.orientation)
    except (InputError, OSError) as error:
        raise UsageError(f"{path}: {describe_error(error)}") from error
    alpha = (raster.samples[..., -1] // (raster.white // 255)).astype(np.uint8)
    return raster.rgb(), alpha if raster.has_alpha and alpha.min() < 255 else None


def _read_mask(path: Path) -> Mask:
    rgb, alpha = _read_rgba(path)
    levels = rgb.max(2)
    if alpha is not None and alpha.min() <= alpha.max() // 2:
        if _is_black_and_white(levels[alpha > alpha.max() // 2]):
            raise UsageError(
                f"{path}: it has black, white and transparent parts, so its area is unclear. Make"
                " the transparent parts black, or the black parts transparent."
            )
        levels = alpha
    area = levels > levels.max() // 2
    if area.all() or not area.any():
        raise UsageError(
            f"{path}: it marks {'all' if area.all() else 'nothing'} of the picture. Paint the area"
            " white on black, or leave the rest transparent."
        )
    rects = _cover_with_rects(area)
    if len(rects) > _MAX_RECTS:
        raise UsageError(f"{path}: it is too detailed for a mask. Paint a few plain shapes.")
    return Mask(size_wh=(area.shape[1], area.shape[0]), rects=tuple(rects))


def _is_black_and_white(levels: NDArray[np.uint8]) -> bool:
    """Whether pixels are painted in both, unlike one colour or a piece of a photo."""
    black, white = np.mean(levels < 16), np.mean(levels >= 240)
    return bool(black and white and black + white > _MIN_PAINTED_SHARE)


def _cover_with_rects(area: NDArray[np.bool_]) -> list[Rect]:
    """Split an area into runs along its rows, and join equal runs of neighbouring rows."""
    rects, tops = list[Rect](), dict[tuple[int, int], int]()
    for y, row in enumerate([*area, np.zeros(1, np.bool_)]):
        edges = np.flatnonzero(np.diff(row, prepend=False, append=False)).tolist()
        runs = dict.fromkeys(zip(edges[::2], edges[1::2], strict=True))
        rects += [(x0, top, x1, y) for (x0, x1), top in tops.items() if (x0, x1) not in runs]
        tops = {run: tops.get(run, y) for run in runs}
        if len(rects) > _MAX_RECTS:
            break
    return rects


def _read_logo(path: Path) -> str:
    rgb, alpha = _read_rgba(path)
    if alpha is not None and not alpha.any():
        raise UsageError(f"{path}: it is transparent all over. Give a logo that can be seen.")
    cover = np.full(rgb.shape[:2], 255, np.uint8) if alpha is None else alpha
    bgra = np.dstack([rgb[..., ::-1], cover])
    return base64.b64encode(cv2.imencode(".png", shrink(bgra, _MAX_LOGO_PX))[1].tobytes()).decode()
