"""How a picture stream's frames are to be shown."""

import struct
import sys
from dataclasses import dataclass
from typing import Any

import av
import numpy as np

from streetveil.errors import InputError
from streetveil.geometry.sphere import Geometry, guess_sphere
from streetveil.media.fisheye import count_circles
from streetveil.media.orientation import upright_from_stored, upright_size
from streetveil.media.tags.gpano import find_geometry
from streetveil.media.tags.xmp import Xmp
from streetveil.settings import Projection

# The signs of a display matrix's four terms, and the EXIF orientation that does the same.
_ORIENTATIONS = {(1, 0, 0, 1): 1, (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4}
_ORIENTATIONS |= {(0, 1, 1, 0): 5, (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8}
_EQUIRECTANGULAR, _TOP_AND_BOTTOM = 0, 2
# FFmpeg's field orders in which the bottom field is shown first.
_BOTTOM_FIRST = (3, 5)


@dataclass(frozen=True)
class FrameFormat:
    """How a clip's frames are to be shown, read from its first frame."""

    stored_wh: tuple[int, int]
    pixel_format: str
    matrix: tuple[int, ...] | None
    orientation: int
    spherical: bytes | None
    colours: tuple[int, int, int, int]  # Range, matrix, primaries and transfer.
    #: FFmpeg's side data of HDR10: the mastering display, and the light levels.
    hdr: tuple[bytes | None, bytes | None]
    #: The names of display properties that we cannot write.
    lost: tuple[str, ...]
    #: FFmpeg's number of its stereo layout, or 0.
    stereo: int
    #: If it is interlaced, `tff` or `bff`: whether the top or the bottom field comes first.
    field_order: str | None
    #: How many fisheye circles its first frame shows.
    circles: int

    @property
    def size_wh(self) -> tuple[int, int]:
        """The size of the upright picture."""
        return upright_size(self.stored_wh, self.orientation)

    def geometry(self, projection: Projection) -> Geometry:
        """How the upright picture shows the world."""
        if projection == "auto" and self.spherical is not None:
            is_equirectangular = struct.unpack_from("i", self.spherical)[0] == _EQUIRECTANGULAR
            if is_equirectangular and self.stereo == _TOP_AND_BOTTOM:
                projection = "stereo"
            elif is_equirectangular or not self.circles:
                is_whole = is_equirectangular and not self.stereo and guess_sphere(self.size_wh)
                projection = "panorama" if is_whole else "flat"
        return find_geometry(self.size_wh, Xmp(), projection, self.circles)

    @property
    def shown(self) -> tuple[object, ...]:
        """What a redacted copy must have in common with it."""
        return self.stored_wh, self.orientation, self.spherical, self.stereo * bool(self.spherical)


def read_frame_format(stream: av.VideoStream, frame: av.VideoFrame) -> FrameFormat:
    """Read a stream's format from its first frame."""
    listed: Any = frame.side_data.values()
    sides = {side.type.name: bytes(side) for side in listed}
    matrix = struct.unpack("9i", sides["DISPLAYMATRIX"]) if "DISPLAYMATRIX" in sides else None
    signs = tuple(int(np.sign(matrix[at])) for at in (0, 1, 3, 4)) if matrix else (1, 0, 0, 1)
    if signs not in _ORIENTATIONS:
        raise InputError("it is rotated by no whole quarter turn. Export it upright.")
    colours = (frame.color_range, frame.colorspace, frame.color_primaries, frame.color_trc)
    size_wh, orientation = (frame.width, frame.height), _ORIENTATIONS[signs]
    hdr = (sides.get("MASTERING_DISPLAY_METADATA"), sides.get("CONTENT_LIGHT_LEVEL"))
    stereo = int.from_bytes(sides.get("STEREO3D", b"")[:4], sys.byteorder)
    tags = {key.lower(): value for key, value in stream.metadata.items()}
    has_alpha = any(part.is_alpha for part in frame.format.components)
    has_alpha |= tags.get("alpha_mode") == "1"
    lost = ("alpha channel",) * (has_alpha and not frame.format.has_palette)
    order = "bff" if stream.codec_context.field_order in _BOTTOM_FIRST else "tff"
    circles = 0
    if max(size_wh) <= 2.1 * min(size_wh):
        small = frame.reformat(128 * frame.width // frame.height or 1, 128, "rgb24").to_ndarray()
        circles = count_circles(upright_from_stored(np.asarray(small, np.uint8), orientation))
    pixel_format, spherical = frame.format.name, sides.get("SPHERICAL")
    return FrameFormat(
        size_wh, pixel_format, matrix, orientation, spherical, colours, hdr, lost, stereo,
        order if frame.interlaced_frame else None, circles,
    )  # fmt: skip
