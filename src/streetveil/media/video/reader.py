"""Opening a clip, choosing its streams by kind, and decoding every frame or failing."""

import math
import re
import struct
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from fractions import Fraction
from heapq import heappop, heappush
from itertools import chain
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition, Stream
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from streetveil.errors import InputError
from streetveil.files.storage import StoragePath
from streetveil.geometry.sphere import Sphere, guess_sphere
from streetveil.media.limits import damaged_error, require_size
from streetveil.media.orientation import upright_from_stored, upright_size
from streetveil.media.raster import Raster
from streetveil.media.tags.embedded import is_harmless
from streetveil.media.tags.gpano import find_sphere
from streetveil.media.tags.xmp import Xmp
from streetveil.media.video.container import inspect
from streetveil.media.video.planes import is_ycc
from streetveil.settings import Projection
from streetveil.watchdog import note_progress

#: Matroska counts in milliseconds.
TIME_TOLERANCE_S = 0.0011
_DEMUXERS = {"mp4": "mov", "webm": "matroska"}
# The signs of a display matrix's four terms, and the EXIF orientation that does the same.
_ORIENTATIONS = {(1, 0, 0, 1): 1, (-1, 0, 0, 1): 2, (-1, 0, 0, -1): 3, (1, 0, 0, -1): 4}
_ORIENTATIONS |= {(0, 1, 1, 0): 5, (0, 1, -1, 0): 6, (0, -1, -1, 0): 7, (0, -1, 1, 0): 8}
_KEPT_TAGS = re.compile(
    r"(com\.(apple\.quicktime|android)\.)?(creation_?time|creationdate|date|location.*|make|model"
    r"|manufacturer|(?<=\.)software|firmware|copyright|artist|author|title)(-\w+)?",
    re.IGNORECASE,
)
# A muxer writes these itself.
_MUXER_TAGS = re.compile(r"(?i)major_brand|minor_version|compatible_brands|encoder|software")
_EQUIRECTANGULAR = 0
_REORDER_FRAMES = 4
# PyAV 18 raises on a tag that is not UTF-8, unless given this option. Later versions never do.
_IS_PYAV_18 = av.__version__.startswith("18.")
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if _IS_PYAV_18 else {}
_STILL_PICTURES = Disposition.attached_pic | Disposition.timed_thumbnails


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

    @property
    def size_wh(self) -> tuple[int, int]:
        """The size of the upright picture."""
        return upright_size(self.stored_wh, self.orientation)

    def sphere(self, projection: Projection) -> Sphere | None:
        """Where the upright picture lies on the sphere, if it is a panorama."""
        if projection == "auto" and self.spherical is not None:
            flat = struct.unpack_from("i", self.spherical)[0] != _EQUIRECTANGULAR
            projection = "flat" if flat or not guess_sphere(self.size_wh) else "panorama"
        return find_sphere(self.size_wh, Xmp(), projection)


class Clip:
    """An open clip, which can be read through once.

    Attributes:
        audio: The sound streams. `telemetry` holds GoPro's GPMF.
        tags: The container's tags that are on the allow-list.
        removed: The names of all other parts of the file, which are not written.
        first_s: If set, it ends after so many seconds.
    """

    def __init__(self, file: BinaryIO, first_s: float | None = None) -> None:
        self.first_s = first_s
        self.muxer, self.removed = inspect(file)
        with _open_container(file, self.muxer) as probe:
            self.frame_format = _read_frame_format(_select_video(probe, []), probe)
        with _open_container(file, self.muxer) as probe:
            self.adpcm_bit_rates = _measure_adpcm_rates(probe)
            gpmf = {stream.index for stream in probe.streams.data if _is_gpmf(stream, probe)}
        self.container = _open_container(file, self.muxer)
        self.video = _select_video(self.container, self.removed)
        self.audio = [stream for stream in self.container.streams.audio if stream.codec_context]
        self.telemetry = [stream for stream in self.container.streams.data if stream.index in gpmf]
        for stream in self.container.streams:
            if stream.type != "video" and stream not in (*self.audio, *self.telemetry):
                handler = read_tags(stream).get("handler_name", "").strip("\0\t\x0b ")
                self.removed.append(f"{stream.type} stream" + (f" {handler!r}" if handler else ""))
        self.tags = {}
        for key, value in read_tags(self.container).items():
            if _KEPT_TAGS.fullmatch(key) and is_harmless(value.encode()):
                self.tags[key] = value
            elif not _MUXER_TAGS.fullmatch(key):
                self.removed.append(f"tag {key[:60]!r}")
        self._reformatter = VideoReformatter()

    def items(self, copied: tuple[Any, ...] = ()) -> "Iterator[av.VideoFrame | av.Packet[Any]]":
        """Yield every frame, with rising times, interleaved with the `copied` streams' packets.

        Some phones give a frame an earlier time than those before it. The times of nearby frames
        are therefore sorted, so that no frame is dropped.
        """
        held: deque[av.VideoFrame] = deque()
        ticks: list[int] = []
        last, end_s = None, math.inf
        for item in chain(self._decode_items(copied), [None]):
            if isinstance(item, av.VideoFrame):
                note_progress()
                held.append(item)
                heappush(ticks, item.pts or 0)
            elif item is not None:
                yield item
            while len(held) > (_REORDER_FRAMES if item is not None else 0):
                frame, tick = held.popleft(), heappop(ticks)
                frame.pts = last = tick if last is None else max(tick, last + 1)
                end_s = min(end_s, frame.time + (self.first_s or math.inf))
                if frame.time >= end_s:
                    return
                yield frame

    def _decode_items(self, copied: tuple[Any, ...]) -> "Iterator[av.VideoFrame | av.Packet[Any]]":
        # AVI stores no times, only the order of packets, which differs from the order of frames.
        ticks: deque[int] = deque()
        packets = 0
        for packet in self.container.demux(self.video, *copied):
            if packet.is_corrupt:
                raise damaged_error("a packet is incomplete")
            if packet.stream.type != "video":
                yield from [packet] if packet.size else []
                continue
            if self.muxer == "avi" and packet.dts is not None:
                ticks.append(packet.dts)
                packets += 1
            for frame in self.video.decode(packet):
                if frame.is_corrupt:
                    raise damaged_error("a frame is corrupt")
                if (frame.width, frame.height) != self.frame_format.stored_wh:
                    raise InputError("its size changes part of the way through. Split it there.")
                frame.pts = ticks.popleft() if ticks else frame.pts
                frame.time_base = self.time_base
                yield frame
        if self.muxer == "avi" and packets < len(self.video.index_entries):
            raise damaged_error("its index lists frames that are not there")

    def frames(self) -> Iterator[av.VideoFrame]:
        """Yield every frame."""
        return (item for item in self.items() if isinstance(item, av.VideoFrame))

    def seek(self, time_s: float) -> None:
        """Go to a key frame before a time. In AVI, which stores no times, do nothing."""
        if self.muxer != "avi":
            self.container.seek(int(time_s / self.time_base), stream=self.video)

    @property
    def time_base(self) -> Fraction:
        """The length of a tick, in seconds."""
        return _fraction(self.video.time_base, Fraction(1, 1000))

    @property
    def rate(self) -> Fraction:
        """Frames a second, on average."""
        return _fraction(self.video.average_rate, Fraction(30))

    def upright_rgb(self, frame: av.VideoFrame) -> NDArray[np.uint8]:
        """Convert a frame to upright 8-bit RGB, for the detector and for viewing."""
        # Other formats state their depth, but 16-bit grey or RGB may hold a sensor's 10 or 12 bits.
        if frame.format.components[0].bits == 16 and not is_ycc(frame.format.name):
            deep = self._reformatter.reformat(frame, format="rgb48le", threads=1).to_ndarray()
            return Raster.of(deep).upright(self.frame_format.orientation).rgb()
        rgb = self._reformatter.reformat(frame, format="rgb24", threads=1).to_ndarray()
        upright = upright_from_stored(np.asarray(rgb, np.uint8), self.frame_format.orientation)
        return np.ascontiguousarray(upright)


@contextmanager
def open_clip(path: StoragePath, first_s: float | None = None) -> Iterator[Clip]:
    """Open a clip. Whatever FFmpeg finds wrong with it, then or later, becomes an `InputError`."""
    with path.open() as file:
        try:
            clip = Clip(file, first_s)
            with clip.container:
                yield clip
        except av.FFmpegError as error:
            if isinstance(error, OSError | MemoryError):
                raise
            raise damaged_error(error.strerror) from error


def _open_container(file: BinaryIO, muxer: str) -> InputContainer:
    """Open with a fixed demuxer, so that FFmpeg cannot read a playlist and open other files."""
    file.seek(0)
    container: InputContainer = av.open(file, "r", _DEMUXERS.get(muxer, muxer), **_ANY_TAGS)
    return container


def read_tags(holder: InputContainer | Stream) -> dict[str, str]:
    """Read a container's or stream's tags, with U+FFFD for each byte that is not UTF-8."""

    def repair(text: str) -> str:
        return text.encode(errors="surrogateescape").decode(errors="replace")

    return {repair(key): repair(value) for key, value in holder.metadata.items()}


def _fraction(ratio: Any, default: Fraction) -> Fraction:
    """Convert a ratio: PyAV 18 gives a `Fraction` or None, and later versions their own type."""
    return Fraction(ratio.numerator, ratio.denominator) if ratio else default


def _select_video(container: InputContainer, removed: list[str]) -> av.VideoStream:
    streams = container.streams.video
    videos = [stream for stream in streams if not stream.disposition & _STILL_PICTURES]
    removed += ["cover art or preview"] * (len(streams) - len(videos))
    # Some cameras store a thumbnail as a stream of one frame.
    if len(videos) > 1 and (longer := [stream for stream in videos if stream.frames != 1]):
        removed += ["cover art or preview"] * (len(longer) < len(videos))
        videos = longer
    handlers = (stream.metadata.get("handler_name", "") for stream in videos)
    if len(videos) > 1 and any("GoPro" in handler for handler in handlers):
        raise InputError(
            "GoPro's raw .360 is not stitched yet. Export it as MP4 with GoPro Player."
        )
    if len(videos) > 1:
        raise InputError(
            f"it has {len(videos)} video streams. Put each in a file of its own: "
            "ffmpeg -i FILE -map 0:v:0 -map 0:a? -c copy FIRST.mp4"
        )
    if not videos or videos[0].codec_context is None:
        raise InputError("it has no video stream that we can decode. Convert it to H.264 or HEVC.")
    codec = videos[0].codec_context
    require_size(codec.width, codec.height)
    codec.thread_count = 1
    # By default, the decoder conceals damage with pixels from other frames.
    codec.options = {"err_detect": "explode"}
    return videos[0]


def _read_frame_format(stream: av.VideoStream, container: InputContainer) -> FrameFormat:
    frame = next(container.decode(stream), None)
    if frame is None:
        raise damaged_error("it holds no frame")
    listed: Any = frame.side_data.values()
    sides = {side.type.name: bytes(side) for side in listed}
    matrix = struct.unpack("9i", sides["DISPLAYMATRIX"]) if "DISPLAYMATRIX" in sides else None
    signs = tuple(int(np.sign(matrix[at])) for at in (0, 1, 3, 4)) if matrix else (1, 0, 0, 1)
    if signs not in _ORIENTATIONS:
        raise InputError("it is rotated by no whole quarter turn. Export it upright.")
    colours = (frame.color_range, frame.colorspace, frame.color_primaries, frame.color_trc)
    size_wh, orientation = (frame.width, frame.height), _ORIENTATIONS[signs]
    hdr = (sides.get("MASTERING_DISPLAY_METADATA"), sides.get("CONTENT_LIGHT_LEVEL"))
    stereo = any(sides.get("STEREO3D", b"")[:4]) and "SPHERICAL" not in sides
    lost = ("field order",) * frame.interlaced_frame + ("stereo layout",) * stereo
    pixel_format, spherical = frame.format.name, sides.get("SPHERICAL")
    return FrameFormat(size_wh, pixel_format, matrix, orientation, spherical, colours, hdr, lost)


def _measure_adpcm_rates(container: InputContainer) -> dict[int, int]:
    """Measure each ADPCM stream's bit rate. AVI times it by that, and headers are often wrong."""
    decodable = (stream for stream in container.streams.audio if stream.codec_context)
    streams = [stream for stream in decodable if "adpcm" in stream.codec_context.name]
    rates: dict[int, int] = {}
    for packet in container.demux(streams) if streams else ():
        if packet.duration and packet.time_base:
            rates[packet.stream.index] = round(8 * packet.size / packet.duration / packet.time_base)
        if len(rates) == len(streams):
            break
    return rates


def _is_gpmf(stream: Any, container: InputContainer) -> bool:
    if stream.name != "bin_data":
        return False
    container.seek(0)
    return bytes(next(container.demux(stream))).startswith(b"DEVC")
