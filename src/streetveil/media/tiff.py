"""TIFF, written afresh as one directory with its allowed tags. Its pixels stay exact."""

import io
import logging
import zlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import tifffile
from numpy.typing import NDArray
from PIL.ExifTags import Base as Tag
from tifffile import COMPRESSION, PHOTOMETRIC

from streetveil.errors import InputError
from streetveil.media.limits import MAX_STILL_BYTES, damaged_error, require_size
from streetveil.media.raster import Colours, Raster
from streetveil.media.still import Coding, Still
from streetveil.media.tags import Tags, read_icc
from streetveil.media.tags.exif import read_exif
from streetveil.media.tags.ifd import (
    BYTE,
    HEADER_BYTES,
    LONG,
    SHORT,
    UNDEFINED,
    Entry,
    Reader,
    write_tiff,
)
from streetveil.media.tags.iptc import read_iptc
from streetveil.media.tags.xmp import read_xmp
from streetveil.regions import Fill

# It would tell the terminal about oddities that we either mend or turn into an error.
logging.getLogger("tifffile").addHandler(logging.NullHandler())

# The tags that say how pixels are laid out, and those whose values are documents of their own.
_LAYOUT = {254, 255, 256, 257, 258, 259, 262, 266, 273, 277, 278, 279, 284, 297, 317, 320, 322}
_LAYOUT |= {323, 324, 325, 332, 338, 339, 347, 529, 530, 531, 532}
_DOCUMENTS = {Tag.XMLPacket, Tag.InterColorProfile, Tag.IPTCNAA}
_COLOURS: dict[int, Colours] = {
    PHOTOMETRIC.MINISWHITE: "grey",
    PHOTOMETRIC.MINISBLACK: "grey",
    PHOTOMETRIC.RGB: "rgb",
    PHOTOMETRIC.PALETTE: "rgb",
    PHOTOMETRIC.SEPARATED: "cmyk",
}
_WRITTEN_AS = {
    "grey": PHOTOMETRIC.MINISBLACK,
    "rgb": PHOTOMETRIC.RGB,
    "cmyk": PHOTOMETRIC.SEPARATED,
}
_PREVIEW = 1  # In NewSubfileType.
_MAX_PREVIEWS = 32
_STRIP_BYTES = 1 << 20
_SIMPLIFY = "Convert it to 8- or 16-bit grey, RGB or CMYK, with one alpha channel at most."


class TiffFile(Still):
    """A TIFF or BigTIFF with one page, besides any previews."""

    format = "TIFF"

    def __init__(self, data: bytes) -> None:
        self.removed = []
        try:
            entries = self._only_page(Reader(data))
            self._page = page = tifffile.TiffFile(io.BytesIO(data)).pages.first
            self.stored_wh = (int(page.imagewidth), int(page.imagelength))
            require_size(*self.stored_wh)
            self._colours = self._checked_colours()
            self._check_extent(len(data))
        except InputError:
            raise
        except Exception as error:  # tifffile lets any error of a malformed value through.
            raise damaged_error(error) from error
        documents = {tag: bytes(entry.value) for tag in _DOCUMENTS if (entry := entries.get(tag))}
        self.tags = Tags(
            read_exif(data, self.removed, own=_LAYOUT | _DOCUMENTS),
            read_xmp(documents.get(Tag.XMLPacket, b""), self.removed),
            read_icc(documents.get(Tag.InterColorProfile, b""), self.removed),
            read_iptc(documents.get(Tag.IPTCNAA, b""), self.removed),
        )
        if page.photometric == PHOTOMETRIC.PALETTE or page.bitspersample not in (8, 16):
            self.coding = Coding(note="TIFF with a palette or an odd depth written at 8 or 16 bits")
        elif page.compression == COMPRESSION.JPEG:
            self.coding = Coding(note="JPEG-compressed TIFF written losslessly, and so larger")

    def _only_page(self, reader: Reader) -> Mapping[int, Entry | None]:
        def is_preview(entries: Mapping[int, Entry | None]) -> bool:
            kind = entries.get(Tag.NewSubfileType)
            return kind is not None and bool(int(kind.numbers(reader.order)[0]) & _PREVIEW)

        first, following = reader.directory(reader.first)
        if Tag.DNGVersion in first or (Tag.SubIFDs in first and is_preview(first)):
            raise InputError("camera raw cannot be redacted. Develop it to JPEG or TIFF first.")
        for _ in range(_MAX_PREVIEWS):
            if not following:
                return first
            entries, following = reader.directory(following)
            # EXIF's way to mark a thumbnail is an offset to a JPEG.
            if not (is_preview(entries) or Tag.JpegIFOffset in entries):
                break
            self.removed.append("TIFF preview")
        raise InputError("a TIFF of several pages is not supported. Split it into one file a page.")

    def _checked_colours(self) -> Colours:
        page = self._page
        is_jpeg = (page.photometric, page.compression) == (PHOTOMETRIC.YCBCR, COMPRESSION.JPEG)
        colours = "rgb" if is_jpeg else _COLOURS.get(page.photometric)
        needed = 1 if page.photometric == PHOTOMETRIC.PALETTE else len(colours or "")
        spare = page.samplesperpixel - (1 if colours == "grey" else needed)
        whole_numbers = page.sampleformat == 1 and page.bitspersample in range(1, 17)
        if not colours or not whole_numbers or spare not in (0, 1) or page.imagedepth != 1:
            kind = getattr(page.photometric, "name", "unknown colours")
            raise InputError(f"this kind of TIFF ({kind}) is not supported. {_SIMPLIFY}")
        return colours

    def _check_extent(self, file_bytes: int) -> None:
        """Left to itself, tifffile gives zeros for strips that are not there."""
        page = self._page
        parts = list(zip(page.dataoffsets, page.databytecounts, strict=True))
        if len(parts) < np.prod(page.chunked) or np.prod(page.chunks) > 2 * page.size + (1 << 24):
            raise damaged_error("its strips do not match its size")
        if not all(offset and count and offset + count <= file_bytes for offset, count in parts):
            raise damaged_error("part of its picture is missing")

    def decode(self) -> Raster:
        """Every pixel, with black at 0. A depth other than 8 or 16 bits is stretched to them."""
        page = self._page
        try:
            planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
            samples = np.concatenate(list(planes), axis=2) if len(planes) > 1 else planes[0]
            if page.photometric == PHOTOMETRIC.PALETTE:
                palette = (np.asarray(page.colormap).T >> 8).astype(np.uint8)
                samples = np.dstack([palette[samples[..., 0].astype(np.uint16)], samples[..., 1:]])
            elif page.bitspersample not in (8, 16):
                dtype = np.uint8 if page.bitspersample < 8 else np.uint16
                levels = np.linspace(0, np.iinfo(dtype).max, 1 << page.bitspersample).round()
                samples = levels.astype(dtype)[samples.astype(np.uint16)]
        except Exception as error:  # Each codec has errors of its own.
            raise damaged_error(error) from error
        if page.photometric == PHOTOMETRIC.MINISWHITE:
            samples[..., 0] = ~samples[..., 0]
        raster = Raster(samples, self._colours)
        return raster.measure_depth() if page.bitspersample == 16 else raster

    def _write(self, stored: Raster, fills: Sequence[Fill], tags: Tags) -> bytes:
        stored.fill(fills)
        order, samples = tags.exif.order, stored.samples
        height, width, channels = samples.shape
        packed = self._page.compression != COMPRESSION.NONE
        rows = max(_STRIP_BYTES // samples[0].nbytes, 1)
        strips = [
            _strip(samples[top : top + rows], order, packed) for top in range(0, height, rows)
        ]
        sizes = [len(strip) for strip in strips]
        if sum(sizes) > MAX_STILL_BYTES - (1 << 26):
            raise InputError("too large for a plain TIFF. Split or shrink the picture.")
        numbers = {
            Tag.ImageWidth: (LONG, [width]),
            Tag.ImageLength: (LONG, [height]),
            Tag.BitsPerSample: (SHORT, [8 * samples.itemsize] * channels),
            Tag.Compression: (SHORT, [COMPRESSION.ADOBE_DEFLATE if packed else COMPRESSION.NONE]),
            Tag.PhotometricInterpretation: (SHORT, [_WRITTEN_AS[stored.colours]]),
            Tag.StripOffsets: (LONG, np.cumsum([HEADER_BYTES, *sizes[:-1]]).tolist()),
            Tag.SamplesPerPixel: (SHORT, [channels]),
            Tag.RowsPerStrip: (LONG, [rows]),
            Tag.StripByteCounts: (LONG, sizes),
            Tag.PlanarConfiguration: (SHORT, [1]),
            Tag.Predictor: (SHORT, [2] * packed),
            Tag.ExtraSamples: (SHORT, [*self._page.extrasamples, 2][:1] * stored.has_alpha),
        }
        own = {tag: Entry.of(order, type_, *values) for tag, (type_, values) in numbers.items()}
        own[Tag.XMLPacket] = Entry(BYTE, tags.xmp.to_bytes())
        own[Tag.InterColorProfile] = Entry(UNDEFINED, tags.icc)
        own[Tag.IPTCNAA] = Entry(UNDEFINED, tags.iptc)
        directory = {
            **tags.exif.directory(),
            **{int(t): one for t, one in own.items() if one.value},
        }
        return write_tiff(order, directory, b"".join(strips))


def _strip(samples: NDArray[Any], order: str, packed: bool) -> bytes:
    if packed:
        samples = np.diff(samples, axis=1, prepend=np.zeros_like(samples[:, :1]))
    data = samples.astype(samples.dtype.newbyteorder(order)).tobytes()  # type: ignore[arg-type]
    return zlib.compress(data, 4) if packed else data
