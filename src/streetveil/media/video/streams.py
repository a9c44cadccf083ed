"""Which of a clip's streams are pictures, and which hold telemetry that may be copied."""

from typing import Any, Literal

import av
from av.container import InputContainer
from av.stream import Disposition

from streetveil.errors import InputError
from streetveil.media.limits import require_size
from streetveil.media.telemetry import camm, dashcams
from streetveil.media.video.extras import Extras

Telemetry = Literal["gpmf", "camm", "subtitle"]
_STILL_PICTURES = Disposition.attached_pic | Disposition.timed_thumbnails
_TEXT_CODECS = ("mov_text", "subrip", "srt", "webvtt")
_MAX_PICTURE_STREAMS = 16


def select_pictures(container: InputContainer, removed: list[str]) -> list[av.VideoStream]:
    """Find the picture streams, and set them up to decode strictly."""
    streams = container.streams.video
    videos = [stream for stream in streams if not stream.disposition & _STILL_PICTURES]
    # Some cameras store a thumbnail as a stream of one frame.
    videos = [stream for stream in videos if stream.frames != 1] or videos
    removed += ["cover art or preview"] * (len(streams) > len(videos))
    handlers = (stream.metadata.get("handler_name", "") for stream in videos)
    if len(videos) > 1 and any("GoPro" in handler for handler in handlers):
        raise InputError(
            "GoPro's raw .360 is not stitched yet. Export it as MP4 with GoPro Player."
        )
    if len(videos) > _MAX_PICTURE_STREAMS:
        raise InputError(f"it has over {_MAX_PICTURE_STREAMS} video streams. Split it.")
    if not videos or any(stream.codec_context is None for stream in videos):
        raise InputError("it has no video stream that we can decode. Convert it to H.264 or HEVC.")
    for codec in (stream.codec_context for stream in videos):
        require_size(codec.width, codec.height)
        codec.thread_count = 1
        # By default, the decoder conceals damage with pixels from other frames.
        codec.options = {"err_detect": "explode"}
    return videos


def identify_telemetry(stream: Any, container: InputContainer, extras: Extras) -> Telemetry | None:
    """Tell by its packets what a data or subtitle stream holds."""
    if stream.type == "data" and stream.index in extras.camm:
        return "camm"
    if stream.type == "data" and stream.name == "bin_data" and container.format.name != "mpegts":
        container.seek(0)
        return "gpmf" if bytes(next(container.demux(stream))).startswith(b"DEVC") else None
    codec = stream.codec_context if stream.type == "subtitle" else None
    if codec and codec.name in _TEXT_CODECS:
        container.seek(0)
        if any(clean_telemetry("subtitle", packet) for packet in container.demux(stream)):
            return "subtitle"
    return None


def read_subtitle_text(packet: "av.Packet[Any]") -> bytes:
    """A subtitle's text. In an MP4, its length comes before it, and styles after."""
    data = bytes(packet)
    return data[2 : 2 + int.from_bytes(data[:2])] if _is_timed_text(packet) else data


def _is_timed_text(packet: "av.Packet[Any]") -> bool:
    return bool(packet.stream.codec_context.name == "mov_text")


def clean_telemetry(kind: Telemetry, packet: "av.Packet[Any]") -> bytes:
    """Return what may be copied of a packet, which can be nothing."""
    if kind == "subtitle":
        text = read_subtitle_text(packet)
        is_kept = dashcams.is_gps_subtitle(text.rstrip(b"\0"))
        return (len(text).to_bytes(2) * _is_timed_text(packet) + text) if is_kept else b""
    return camm.clean_sample(bytes(packet)) if kind == "camm" else bytes(packet)
