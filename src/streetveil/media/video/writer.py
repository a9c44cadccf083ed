"""Writing a clip again: its frames changed by the caller, its sound and telemetry copied."""

import struct
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import av
from av.container import OutputContainer

from streetveil.errors import InputError
from streetveil.media.video.planes import RANGE_AND_MATRIX, as_planar, is_ycc, planar_format
from streetveil.media.video.reader import Clip, FrameFormat, read_tags
from streetveil.settings import Video

_ENCODERS = {"h264": "libx264", "hevc": "libx265", "vp9": "libvpx-vp9"}
_UNSUPPORTED_CODECS = {"webm": ("h264", "hevc"), "mov": ("vp9",), "avi": ("hevc",)}
_FRAMED_SOUND = ("aac", "ac3", "mp2", "mp3")
_MP4_LIKE = ("mp4", "mov")


def choose_codec(clip: Clip, settings: Video) -> str:
    """Choose the requested codec; else the clip's own; else its container's usual one."""
    own = clip.video.codec_context.name
    usual = "vp9" if clip.muxer == "webm" else "h264"
    unsupported = _UNSUPPORTED_CODECS.get(clip.muxer, ())
    same = own if own in _ENCODERS and own not in unsupported else usual
    codec = same if settings.codec == "same" else settings.codec
    if codec in unsupported:
        raise InputError(f"a {clip.muxer} file cannot hold {codec}. Leave out --codec.")
    if clip.frame_format.spherical is not None and codec != own:
        raise InputError(
            f"its 360° tags would be lost as {codec}. Use H.264, HEVC or VP9 as it is."
        )
    return codec


def choose_pixel_format(clip: Clip, codec: str) -> str:
    """Choose the clip's own pixel format, or the nearest one that the encoder supports."""
    name = planar_format(clip.frame_format.pixel_format)
    width, height = clip.frame_format.stored_wh
    if codec != "vp9" and (width % 2 or (height % 2 and "420" in name)):
        # Chroma subsampling needs an even size, and padding would change the size.
        name = name.replace("420", "444").replace("422", "444")
    known = {form.name for form in av.Codec(_ENCODERS[codec], "w").video_formats or ()}
    choices = (name, name.replace("yuvj", "yuv"), name.replace("12le", "10le"))
    return next((choice for choice in choices if choice in known), "yuv420p")


def transcode(
    clip: Clip, path: Path, settings: Video, with_tags: bool, edit: Callable[[av.VideoFrame], None]
) -> None:
    """Write `clip` to `path`. `edit` is called in order on each frame, writable and planar."""
    codec = choose_codec(clip, settings)
    with av.open(str(path), "w", format=clip.muxer, container_options=_muxer_options(clip)) as out:
        video = _add_video(out, clip, codec, settings.quality)
        copied = (*clip.audio * settings.audio, *clip.telemetry * with_tags)
        copies = {stream.index: _add_copy(out, stream, clip) for stream in copied}
        out.metadata.update(clip.tags if with_tags else {})
        durations: dict[int | None, int] = {}

        def write(frame: av.VideoFrame | None) -> None:
            for packet in video.encode(frame):
                # This is the only record of the last frame's duration.
                packet.duration = durations.pop(packet.pts, 0)
                out.mux(packet)

        for item in clip.items(copied):
            if isinstance(item, av.VideoFrame):
                frame = as_planar(item, video.codec_context.pix_fmt or "")
                frame.make_writable()
                edit(frame)
                # Otherwise the encoder would repeat the source's choice of frame types.
                frame.pict_type = 0
                durations[frame.pts] = item.duration
                write(frame)
            else:
                item.stream = copies[item.stream.index]
                try:
                    out.mux(item)
                except ValueError as error:
                    raise _sound_copy_error("its times do not fit the container") from error
        write(None)


def _muxer_options(clip: Clip) -> dict[str, str]:
    # Without `bitexact`, Matroska draws random identifiers, and no two runs give the same bytes.
    options = {"fflags": "+bitexact"}
    if clip.muxer in _MP4_LIKE:
        # A nonzero start time is stored in the movie's timescale. Spherical tags are "unofficial".
        options["movie_timescale"] = str(max(clip.time_base.denominator, 1000))
        options["strict"] = "unofficial"
        if any("." in key for key in clip.tags):
            options["movflags"] = "use_metadata_tags"
    elif clip.muxer != "avi":
        options["avoid_negative_ts"] = "disabled"
    return options


def _add_video(out: OutputContainer, clip: Clip, codec: str, quality: int) -> av.VideoStream:
    look, source, rate = clip.frame_format, clip.video, clip.rate
    video: Any
    if look.spherical is None:
        video = out.add_stream(_ENCODERS[codec], rate.limit_denominator(1 << 16))
        video.set_display_matrix(look.matrix)
        encoder = video.codec_context
    else:
        # PyAV copies spherical tags only through a template.
        video = out.add_stream_from_template(source)
        encoder = video.codec_context
        encoder.bit_rate, encoder.extradata, encoder.level = 0, None, -99
        encoder.framerate = rate
        encoder.flags = av.codec.context.Flags.global_header * (clip.muxer != "avi")
    encoder.width, encoder.height = look.stored_wh
    encoder.pix_fmt = choose_pixel_format(clip, codec)
    video.time_base = encoder.time_base = clip.time_base
    if source.sample_aspect_ratio:
        encoder.sample_aspect_ratio = source.sample_aspect_ratio
    encoder.color_range, encoder.colorspace = look.colours[:2]
    encoder.color_primaries, encoder.color_trc = look.colours[2:]
    if not is_ycc(look.pixel_format):
        encoder.color_range, encoder.colorspace = RANGE_AND_MATRIX
    if codec == "hevc" and clip.muxer in _MP4_LIKE:
        encoder.codec_tag = "hvc1"  # The only tag that Apple's players accept.
    # One thread, for the same bytes on every machine. AVI cannot put frames out of order.
    encoder.thread_count = 1
    reordered = "0" if clip.muxer == "avi" else "3"
    x265 = f"pools=none:frame-threads=1:log-level=none:info=0:bframes={reordered}"
    x265 += _hdr_options(look, "master-display", "max-cll")
    # Otherwise x264's bytes depend on the processor, and on what it encoded before.
    x264 = "cpu-independent=1" + _hdr_options(look, "mastering-display", "cll")
    encoder.options = {"crf": str(quality)} | {
        "h264": {"preset": "veryfast", "bf": reordered, "x264-params": x264, "a53cc": "0"},
        "hevc": {"preset": "superfast", "x265-params": x265, "a53cc": "0"},
        "vp9": {"deadline": "good", "cpu-used": "5", "b": "0"},
    }[codec]
    # PyAV does not open a stream made from a template, and the header needs the encoder's data.
    encoder.open()
    return cast("av.VideoStream", video)


def _hdr_options(look: FrameFormat, display_option: str, light_option: str) -> str:
    """Format the HDR10 metadata as encoder options."""
    (display, light), options = look.hdr, ""
    if display:
        fractions = struct.iter_unpack("2i", display[:80])
        *xy, darkest, brightest = (top / (bottom or 1) for top, bottom in fractions)
        scaled = [round(5e4 * coordinate) for coordinate in xy]
        colours = "G({2},{3})B({4},{5})R({0},{1})WP({6},{7})".format(*scaled)
        options += f":{display_option}={colours}L({round(1e4 * brightest)},{round(1e4 * darkest)})"
    if light:
        options += ":{}={},{}".format(light_option, *struct.unpack_from("2I", light))
    return options


def _add_framed_sound(out: OutputContainer, stream: Any) -> Any:
    """Add an AVI stream for AAC or similar sound through an encoder; None for any other stream.

    With a template, the muxer would time it in bytes, wrongly. The packets are still copied.
    """
    codec = stream.codec_context
    if out.format.name != "avi" or not codec or codec.codec.canonical_name not in _FRAMED_SOUND:
        return None
    copy: Any = out.add_stream(codec.codec.canonical_name, codec.sample_rate, layout=codec.layout)
    copy.codec_context.bit_rate = codec.bit_rate or 0
    copy.codec_context.open()
    copy.codec_context.extradata = codec.extradata
    return copy


def _sound_copy_error(cause: object) -> InputError:
    return InputError(f"its sound cannot be copied ({cause}). Use --no-audio.")


def _add_copy(out: OutputContainer, stream: Any, clip: Clip) -> Any:
    try:
        copy = _add_framed_sound(out, stream) or out.add_stream_from_template(stream)
    except ValueError as error:
        raise _sound_copy_error(error) from error
    if stream.index in clip.adpcm_bit_rates:
        copy.codec_context.bit_rate = clip.adpcm_bit_rates[stream.index]
    copy.disposition = stream.disposition
    kept = ("language", "handler_name") if stream.type == "data" else ("language",)
    copy.metadata.clear()
    copy.metadata.update({key: value for key, value in read_tags(stream).items() if key in kept})
    return copy
