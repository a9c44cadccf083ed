"""Which pixels of a GeoTIFF hold data, by its mask page or by its value for no data."""

import zlib
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, PHOTOMETRIC

from streetveil.media.tags import ifd
from streetveil.media.tags.ifd import LONG, SHORT, Entry, Order
from streetveil.regions import Paint

#: The flag of a mask in NewSubfileType.
MASK = 4


def close_holes(valid: NDArray[np.bool_], paints: Sequence[Paint]) -> NDArray[np.bool_]:
    """Mark what is painted as valid, since a mask could draw it. The outer margin stays."""
    if not paints:
        return valid
    marked = np.pad(valid, 1).astype(np.uint8)
    cv2.floodFill(marked, np.zeros((len(marked) + 2, marked.shape[1] + 2), np.uint8), (0, 0), (2,))
    closed, is_margin = valid.copy(), marked[1:-1, 1:-1] == 2
    for x0, y0, x1, y1 in (paint.rect for paint in paints):
        closed[y0:y1, x0:x1] = ~is_margin[y0:y1, x0:x1]
    return closed


def append_mask(tiff: bytes, order: Order, valid: NDArray[np.bool_]) -> bytes:
    """Add a mask page as GDAL writes it."""
    strip = zlib.compress(np.packbits(valid, axis=1).tobytes())

    def describe(offset: int) -> ifd.Directory:
        numbers = {
            Tag.NewSubfileType: (LONG, MASK),
            Tag.ImageWidth: (LONG, valid.shape[1]),
            Tag.ImageLength: (LONG, len(valid)),
            Tag.BitsPerSample: (SHORT, 1),
            Tag.Compression: (SHORT, COMPRESSION.ADOBE_DEFLATE),
            Tag.PhotometricInterpretation: (SHORT, PHOTOMETRIC.MASK),
            Tag.StripOffsets: (LONG, offset),
            Tag.SamplesPerPixel: (SHORT, 1),
            Tag.RowsPerStrip: (LONG, len(valid)),
            Tag.StripByteCounts: (LONG, len(strip)),
        }
        return {int(tag): Entry.of(order, *value) for tag, value in numbers.items()}

    return ifd.append_page(tiff, order, describe, strip)
