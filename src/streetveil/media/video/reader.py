"""Opening a clip, and reading its frames and the packets that are copied."""

import math
import re
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from fractions import Fraction
from heapq import heappop, heappush
from itertools import chain
from typing import Any, BinaryIO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Stream
from av.video.reformatter import VideoReformatter
from numpy.typing import NDArray

from streetveil.errors import InputError
from streetveil.files.storage import StoragePath
from streetveil.files.times import parse_time_s
from streetveil.media.limits import damaged_error
from streetveil.media.orientation import upright_from_stored
from streetveil.media.raster import Raster
from streetveil.media.tags.embedded import is_harmless
from streetveil.media.video.container import inspect
from streetveil.media.video.decoder import FrameDecoder
from streetveil.media.video.frame_format import read_frame_format
from streetveil.media.video.planes import is_ycc
from streetveil.media.video.streams import (
    clean_telemetry,
    identify_telemetry,
    read_subtitle_text,
    select_pictures,
)
from streetveil.watchdog import note_progress

#: Matroska counts in milliseconds.
TIME_TOLERANCE_S = 0.0011
_DEMUXERS = {"mp4": "mov", "webm": "matroska", "m2ts": "mpegts"}
_KEPT_TAGS = re.compile(
    r"(com\.(apple\.quicktime|android)\.)?(creation_?time|creationdate|date|location.*|make|model"
    r"|manufacturer|(?<=\.)software|firmware|copyright|artist|author|title)(-\w+)?",
    re.IGNORECASE,
)
# A muxer writes these itself.
_MUXER_TAGS = re.compile(r"(?i)major_brand|minor_version|compatible_brands|encoder|software")
_REORDER_FRAMES = 4
_MAX_STEP_BACK_S = 0.5
_CAPTIONS = "subtitles that are not plain positions"
# PyAV 18 raises on a tag that is not UTF-8, unless given this option. Later versions never do.
_IS_PYAV_18 = av.__version__.startswith("18.")
_ANY_TAGS: dict[str, Any] = {"metadata_errors": "surrogateescape"} if _IS_PYAV_18 else {}


class Clip:
    """An open clip, which can be read through once, for one of its picture streams.

    Attributes:
        pictures: All its picture streams, of which `video` is the one that is read.
        audio: The sound streams.
        telemetry: The streams of GPS and motion data, and `telemetry_kinds` what each one is.
        tags: The container's tags that are on the allow-list.
        removed: The names of all other parts of the file, which are not written.
        first_s: If set, it ends after so many seconds.
    """

    def __init__(self, file: BinaryIO, first_s: float | None = None, stream: int = 0) -> None:
        self.first_s = first_s
        self.muxer, self.removed, self.extras = inspect(file)
        with _open_container(file, self.muxer) as probe:
            video = select_pictures(probe, [])[stream]
            decoder = FrameDecoder(video, self.muxer)
            frames = (frame for packet in probe.demux(video) for frame in decoder.decode(packet))
            if (first := next(frames, None)) is None:
                raise damaged_error("it holds no frame")
            self.frame_format = read_frame_format(video, first)
        with _open_container(file, self.muxer) as probe:
            self.adpcm_bit_rates = _measure_adpcm_rates(probe)
            kinds = {
                one.index: identify_telemetry(one, probe, self.extras) for one in probe.streams
            }
        self.telemetry_kinds = {index: kind for index, kind in kinds.items() if kind}
        self.container = _open_container(file, self.muxer)
        self.pictures = select_pictures(self.container, self.removed)
        self.video = self.pictures[stream]
        streams = self.container.streams
        self.audio = [one for one in streams.audio if _has_sound(one)]
        self.telemetry = [one for one in streams if one.index in self.telemetry_kinds]
        if self.extras.packet_ids - {one.id for one in streams}:
            self.removed.append("unlisted data stream")
        for other in streams:
            if other.type != "video" and other not in (*self.audio, *self.telemetry):
                handler = read_tags(other).get("handler_name", "").strip("\0\t\x0b ")
                self.removed.append(f"{other.type} stream" + (f" {handler!r}" if handler else ""))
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
                if last is not None and (last - tick) * self.time_base > _MAX_STEP_BACK_S:
                    raise InputError("its clock restarts part of the way through. Split it there.")
                frame.pts = last = tick if last is None else max(tick, last + 1)
                end_s = min(end_s, frame.time + (self.first_s or math.inf))
                if frame.time >= end_s:
                    return
                yield frame

    def _decode_items(self, copied: tuple[Any, ...]) -> "Iterator[av.VideoFrame | av.Packet[Any]]":
        decoder = FrameDecoder(self.video, self.muxer)
        for packet in self.demux(self.video, *copied):
            if packet.stream.type != "video":
                yield from [packet] if packet.size else []
                continue
            for frame in decoder.decode(packet):
                if (frame.width, frame.height) != self.frame_format.stored_wh:
                    raise InputError("its size changes part of the way through. Split it there.")
                frame.time_base = self.time_base
                yield frame
        decoder.finish()

    def demux(self, *streams: Any) -> "Iterator[av.Packet[Any]]":
        """Yield some streams' packets. Of telemetry, only what is shown and may be copied."""
        last: dict[int, tuple[int, set[bytes]]] = {}
        for packet in _demux_known(self.container, streams):
            if packet.is_corrupt:
                raise damaged_error("a packet is incomplete")
            index = packet.stream.index
            if (kind := self.telemetry_kinds.get(index)) is None:
                yield packet
            elif packet.pts is not None and (data := clean_telemetry(kind, packet)):
                # After a splice, FFmpeg repeats the packets that lead up to the next part.
                tick, seen = last.get(index, (-1, set()))
                if self.extras.is_spliced and (packet.pts, data not in seen) <= (tick, False):
                    continue
                last[index] = packet.pts, (seen | {data} if packet.pts == tick else {data})
                yield _with_data(packet, data)
            elif (
                kind == "subtitle" and read_subtitle_text(packet) and _CAPTIONS not in self.removed
            ):
                self.removed.append(_CAPTIONS)

    def frames(self) -> Iterator[av.VideoFrame]:
        """Yield every frame."""
        return (item for item in self.items() if isinstance(item, av.VideoFrame))

    def seek(self, time_s: float) -> None:
        """Go to a key frame before a time. In AVI, which stores no times, do nothing."""
        if self.muxer != "avi":
            self.container.seek(int(time_s / self.time_base), stream=self.video)

    @property
    def start_utc_s(self) -> float | None:
        """When it was recorded, by its tags."""
        tags = {key.lower(): value for key, value in self.tags.items()}
        with suppress(KeyError, ValueError):
            return parse_time_s(tags["creation_time"])
        return None

    @property
    def time_base(self) -> Fraction:
        """The length of a tick, in seconds."""
        return _fraction(self.video.time_base, Fraction(1, 1000))

    @property
    def rate(self) -> Fraction:
        """Frames a second, on average."""
        return _fraction(self.video.average_rate, Fraction(30))

    @property
    def expected_frames(self) -> int:
        """About how many frames it will yield, by its header; 0 if that does not say."""
        stated = self.video.frames or self.rate * (self.container.duration or 0) / av.time_base
        return round(min(stated, self.rate * (self.first_s or math.inf)))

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
def open_clip(path: StoragePath, first_s: float | None = None, stream: int = 0) -> Iterator[Clip]:
    """Open a clip. Whatever FFmpeg finds wrong with it, then or later, becomes an `InputError`."""
    with path.open() as file:
        try:
            clip = Clip(file, first_s, stream)
            with clip.container:
                yield clip
        except av.FFmpegError as error:
            if isinstance(error, OSError | MemoryError):
                raise
            raise damaged_error(error.strerror) from error


@contextmanager
def open_streams(path: StoragePath, first_s: float | None = None) -> Iterator[list[Clip]]:
    """Open a clip once for each of its picture streams."""
    with ExitStack() as stack:
        first = stack.enter_context(open_clip(path, first_s))
        others = (open_clip(path, first_s, stream) for stream in range(1, len(first.pictures)))
        yield [first, *map(stack.enter_context, others)]


def _demux_known(container: InputContainer, streams: Any) -> "Iterator[av.Packet[Any]]":
    # After it has ended the known streams, PyAV fails on any that turned up while reading.
    with suppress(IndexError):
        yield from container.demux(*streams)


def _has_sound(stream: av.AudioStream) -> bool:
    """A transport stream lists the sound of a muted microphone, and has no packet of it."""
    return bool(stream.codec_context and stream.codec_context.sample_rate)


def _with_data(packet: "av.Packet[Any]", data: bytes) -> "av.Packet[Any]":
    if data == bytes(packet):
        return packet
    copy: av.Packet[Any] = av.Packet(data)
    copy.stream, copy.time_base, copy.is_keyframe = packet.stream, packet.time_base, True
    copy.pts, copy.dts, copy.duration = packet.pts, packet.dts, packet.duration
    return copy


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
