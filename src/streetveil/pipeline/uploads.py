"""Redacting one picture that arrives as bytes, and answering with an upright JPEG."""

import math
from dataclasses import dataclass, field, replace

from streetveil.decide.threshold import detected
from streetveil.detect.detector import Detector
from streetveil.errors import InputError, LimitError, StreetveilError, cause_of
from streetveil.media.decoding import jpeg_of
from streetveil.media.formats import HEAD_BYTES, medium_of, open_still
from streetveil.media.jpeg.file import JpegFile
from streetveil.pipeline.picture import Picture
from streetveil.pipeline.stopwatch import Stopwatch
from streetveil.pipeline.worker import CRASHED
from streetveil.redact.paint import keyed_brush
from streetveil.regions import Region

_QUALITY = 95


@dataclass(frozen=True)
class Service:
    """What all uploads share."""

    detector: Detector
    key: bytes = field(repr=False)
    max_megapixels: float


@dataclass(frozen=True)
class Reply:
    """A redacted JPEG, and what was hidden in it."""

    jpeg: bytes
    regions: list[Region]


def redact_upload(service: Service, data: bytes) -> Reply | StreetveilError:
    """In a worker. An error is returned, so that no traceback of it travels between processes."""
    try:
        jpeg, settings = _upright_jpeg(data, service.max_megapixels), service.detector.settings
        picture = Picture(lambda: jpeg, settings, Stopwatch())
        sighting = picture.searched(service.detector)
        canvas = sighting.canvas("")
        regions = detected(canvas, sighting.found, service.detector.cutoffs, settings.dilation)
        brush = keyed_brush(settings.style, service.key, regions)
        return Reply(picture.redacted(regions, brush, canvas.wraps).data, regions)
    except Exception as error:
        return (LimitError if isinstance(error, LimitError) else InputError)(cause_of(error))


def crashed(_: Service, __: bytes) -> Reply | StreetveilError:
    """What becomes of an upload that kills its worker."""
    return InputError(CRASHED)


def _upright_jpeg(data: bytes, max_megapixels: float) -> bytes:
    if medium_of("upload.jpg", data[:HEAD_BYTES]) != "still":
        raise InputError("it is no still picture. Send a JPEG.")
    still = open_still(data)
    if math.prod(still.size_wh) > max_megapixels * 1e6:
        raise LimitError(f"it has over {max_megapixels:g} megapixels. Raise --max-megapixels.")
    tags = still.tags
    if isinstance(still, JpegFile) and tags.orientation == 1:
        return data
    upright = still.decode().upright(tags.orientation)
    if isinstance(still, JpegFile):
        again = JpegFile(still.encoded_alike(upright))
    else:
        again = JpegFile(jpeg_of(upright.rgb(), _QUALITY))
        tags = tags if upright.colours == "rgb" else replace(tags, icc=b"")
    exif, xmp = tags.exif.turned_upright(still.size_wh), tags.xmp.without("tiff:Orientation")
    return again.write(upright, [], replace(tags, exif=exif, xmp=xmp))
