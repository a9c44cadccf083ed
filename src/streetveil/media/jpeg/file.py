"""A JPEG file as a `Still`."""

import io
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import simplejpeg
from numpy.typing import NDArray
from PIL import Image, JpegImagePlugin

from streetveil.media.jpeg import segments
from streetveil.media.jpeg.frame import ZIGZAG, read_frame
from streetveil.media.jpeg.metadata import metadata_segments, read_metadata
from streetveil.media.jpeg.splice import splice_fills
from streetveil.media.limits import damaged_error
from streetveil.media.raster import LUMA, Colours, Raster, ycc_from_rgb
from streetveil.media.still import Coding, Still
from streetveil.media.tags import Tags
from streetveil.regions import Fill

_COLOURS: dict[int, Colours] = {1: "grey", 3: "rgb", 4: "cmyk"}
_SPACES = {"grey": "GRAY", "rgb": "RGB", "cmyk": "CMYK"}
_NO_FILLS = (np.zeros((0, 4), np.int64), np.zeros((0, 4)))


class JpegFile(Still):
    """The first picture of a JPEG, MPO, Ultra HDR or motion photo."""

    format = "JPEG"

    def __init__(self, data: bytes) -> None:
        self.removed = []
        parts, ended = segments.split(data, self.removed)
        self.tags, self._hints = read_metadata(
            [one for one in parts if one.is_metadata], self.removed
        )
        self.frame = frame = read_frame([one for one in parts if not one.is_metadata])
        if frame.arithmetic and not ended:
            # Its decoder takes the end of the data for zeros, and would notice nothing.
            raise damaged_error("it has no end marker")
        self.stored_wh = frame.size_wh
        # Rounding is off by half a step at most, and smooth upsampling reaches one sample on.
        error = max(np.sqrt(np.mean(np.square(one.quantiser))) for one in frame.components) / 2
        self.coding = Coding(max(frame.mcu_wh) + 4, float(error) + 2)
        if frame.arithmetic:
            note = "arithmetic JPEG re-encoded with its own quantisation tables"
            self.coding = replace(self.coding, spread_px=None, note=note)

    def decode(self) -> Raster:
        """Every pixel, as stored."""
        colours = _COLOURS[len(self.frame.components)]
        try:
            samples = self._decoded(colours)
        except ValueError as error:
            if self.frame.arithmetic:
                raise damaged_error(error) from error
            samples = self._decoded_with_care(colours)
        # Like every other reader, we take four components to be Adobe's inverted inks.
        return Raster(np.invert(samples, out=samples) if colours == "cmyk" else samples, colours)

    def _plain(self) -> bytes:
        return segments.join([*metadata_segments(Tags(), self._hints), *self.frame.segments])

    def _decoded(self, colours: Colours) -> NDArray[Any]:
        return np.asarray(simplejpeg.decode_jpeg(self._plain(), _SPACES[colours], strict=True))

    def _decoded_with_care(self, colours: Colours) -> NDArray[Any]:
        """For what simplejpeg refuses though it is whole: padded scans, and rare samplings.

        Our own walk vouches for every block first, since Pillow would pad a cut file with grey.
        """
        self.frame = read_frame(splice_fills(self.frame, *_NO_FILLS))
        try:
            samples = np.array(JpegImagePlugin.JpegImageFile(io.BytesIO(self._plain())))
        except (OSError, SyntaxError) as error:
            raise damaged_error(error) from error
        return ~samples if colours == "cmyk" else samples.reshape(*samples.shape[:2], -1)

    def _write(self, stored: Raster, fills: Sequence[Fill], tags: Tags) -> bytes:
        hints, picture = self._hints, list(self.frame.segments)
        if self.frame.arithmetic:
            stored.fill(fills)
            again = JpegFile(self.encode_alike(stored))
            hints = replace(again._hints, jfif=again._hints.jfif and hints.jfif)
            picture = list(again.frame.segments)
        elif fills:
            rects = np.array([fill.rect for fill in fills], np.int64)
            picture = splice_fills(
                self.frame, rects, self._levels(np.array([f.rgb for f in fills], float))
            )
        return segments.join([*metadata_segments(tags, hints), *picture])

    def encode_alike(self, raster: Raster) -> bytes:
        """Other pixels as a baseline JPEG of this one's quality and, where it can be, sampling."""
        tables = np.empty((len(self.frame.components), 64), int)
        tables[:, ZIGZAG] = [one.quantiser for one in self.frame.components]
        sampling = {(16, 16): "4:2:0", (16, 8): "4:2:2"}.get(self.frame.mcu_wh, "4:4:4")
        mode = {"grey": "L", "rgb": "RGB", "cmyk": "CMYK"}[raster.colours]
        image, out = Image.frombytes(mode, raster.size_wh, raster.samples.tobytes()), io.BytesIO()
        image.save(out, "JPEG", qtables=tables.tolist(), subsampling=sampling)
        return out.getvalue()

    def _levels(self, rgb: NDArray[np.float64]) -> NDArray[np.float64]:
        """N colours as the components hold them, which is told by libjpeg's rules."""
        ids, transform = bytes(one.id for one in self.frame.components), self._hints.adobe[6:]
        if len(ids) == 1:
            return np.asarray(rgb @ LUMA[:, None])
        if len(ids) == 4:
            inks = rgb if transform in (b"", b"\0") else ycc_from_rgb(255 - rgb)
            return np.column_stack([inks, np.full(len(rgb), 255)])
        plain = not self._hints.jfif and (transform == b"\0" if transform else ids == b"RGB")
        return rgb if plain else ycc_from_rgb(rgb)
