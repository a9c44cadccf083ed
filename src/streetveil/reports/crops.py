"""Crops of boxes in their surroundings, for HTML reports."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.files.storage import StoragePath
from streetveil.media.decoding import decode_upright, encode_jpeg

_CROP_PX = 144


def cut_crops(
    folder: StoragePath, wanted: Iterable[tuple[str, int | None, Sequence[float], str]]
) -> list[tuple[str, bytes]]:
    """Cut a JPEG around each (file, frame, box, caption), and return it with its caption."""
    ranked = sorted(enumerate(wanted), key=lambda pair: (pair[1][0], pair[1][1] or 0))
    crops: dict[int, tuple[str, bytes]] = {}
    for (name, frame), group in groupby(ranked, lambda pair: pair[1][:2]):
        rgb = decode_upright(folder / name, frame or 0)
        crops |= {at: (caption, cut_crop(rgb, xyxy)) for at, (_, _, xyxy, caption) in group}
    return [crops[at] for at in sorted(crops)]


def cut_crop(rgb: NDArray[np.uint8], xyxy: Sequence[float], wraps: bool = False) -> bytes:
    """Cut a square JPEG around a box, and outline the box."""
    x0, y0, x1, y1 = xyxy
    side = math.ceil(min(2 * max(x1 - x0, y1 - y0, 12), 1.1 * max(x1 - x0, y1 - y0, *rgb.shape)))
    left, top = round((x0 + x1 - side) / 2), round((y0 + y1 - side) / 2)
    # Every `step`-th pixel is plenty for the crop, and bounds the work for a huge box.
    step = max(side // (3 * _CROP_PX), 1)
    rows, columns = np.arange(top, top + side, step), np.arange(left, left + side, step)
    height, width = rgb.shape[:2]
    square = rgb[rows.clip(0, height - 1)[:, None], columns % width]
    square[(rows < 0) | (rows >= height)] = 0
    square[:, ((columns < 0) | (columns >= width)) & (not wraps)] = 0
    method = cv2.INTER_AREA if side > _CROP_PX else cv2.INTER_CUBIC
    crop = np.asarray(cv2.resize(square, (_CROP_PX, _CROP_PX), interpolation=method), np.uint8)
    corners = ((np.reshape(xyxy, (2, 2)) - (left, top)) * _CROP_PX / side).round().astype(int)
    cv2.rectangle(crop, corners[0].tolist(), corners[1].tolist(), (255, 214, 0))
    return encode_jpeg(crop)
