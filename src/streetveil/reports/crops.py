"""Crops of boxes in their surroundings, for HTML reports."""

import math
from collections.abc import Iterable, Sequence
from itertools import groupby

import cv2
import numpy as np

from streetveil.files.storage import StoragePath
from streetveil.media.decoding import decode_upright, encode_jpeg

_CROP_PX = 144


def cut_crops(
    folder: StoragePath, wanted: Iterable[tuple[str, int | None, Sequence[float], str]]
) -> list[tuple[str, bytes]]:
    """Cut a JPEG around each (file, frame, box, caption), and return it with its caption."""
    ranked, crops = sorted(enumerate(wanted), key=lambda pair: (pair[1][0], pair[1][1] or 0)), {}
    for (name, frame), group in groupby(ranked, lambda pair: pair[1][:2]):
        rgb = decode_upright(folder / name, frame or 0)
        for at, (_, _, (x0, y0, x1, y1), caption) in group:
            side = min(math.ceil(2 * max(x1 - x0, y1 - y0, 12)), max(rgb.shape))
            zoom, left, top = _CROP_PX / side, (x0 + x1 - side) / 2, (y0 + y1 - side) / 2
            matrix = np.array([[zoom, 0, -zoom * left], [0, zoom, -zoom * top]])
            crop = cv2.warpAffine(rgb, matrix, (_CROP_PX,) * 2)
            corners = [
                (round((x - left) * zoom), round((y - top) * zoom)) for x, y in ((x0, y0), (x1, y1))
            ]
            cv2.rectangle(crop, corners[0], corners[1], (255, 214, 0))
            crops[at] = (caption, encode_jpeg(np.asarray(crop, np.uint8)))
    return [crops[at] for at in sorted(crops)]
