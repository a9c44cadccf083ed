"""Made-up clips, and what ffprobe says of a clip."""

import json
from fractions import Fraction

import av
import numpy as np
from support import tool


def write_clip(
    path,
    frames,
    ticks=None,
    codec="libx264",
    pix_fmt="yuv420p",
    rotation=0,
    audio=True,
    muxer=None,
    options=None,
):
    """Frames at `ticks` in milliseconds. Any sound is stream 0, as some cameras write it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    ticks = ticks or [40 * at for at in range(len(frames))]
    with av.open(str(path), "w", format=muxer) as out:
        sound = (
            out.add_stream(
                "libopus" if path.suffix == ".webm" else "aac", rate=48000, layout="mono"
            )
            if audio
            else None
        )
        video = out.add_stream(
            codec, 25, options={"crf": "12", "x265-params": "log-level=none"} | (options or {})
        )
        encoder = video.codec_context
        encoder.height, encoder.width = frames[0].shape[:2]
        encoder.pix_fmt, encoder.time_base = (
            pix_fmt,
            Fraction(1, 25 if path.suffix == ".avi" else 1000),
        )
        if rotation:
            video.set_display_rotation(rotation)
        for pixels, tick in zip(frames, ticks, strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels))
            frame.pts, frame.time_base = tick, Fraction(1, 1000)
            out.mux(video.encode(frame))
        out.mux(video.encode())
        if sound:
            tone = av.AudioFrame.from_ndarray(
                np.sin(np.arange(48 * ticks[-1] + 2000, dtype=np.float32) / 9)[None], "flt", "mono"
            )
            tone.sample_rate, tone.pts = 48000, 0
            out.mux([*sound.encode(tone), *sound.encode()])
    return path


def frames_of(path):
    """Each frame as FFmpeg's own command shows it: rotated, in RGB."""
    data = tool(
        "ffmpeg",
        "-v",
        "error",
        "-i",
        path,
        "-map",
        "0:v:0",
        "-fps_mode",
        "passthrough",
        "-f",
        "image2pipe",
        "-c:v",
        "ppm",
        "-pix_fmt",
        "rgb24",
        "-",
    )
    _, size, _, _ = data.split(b"\n", 3)
    width, height = map(int, size.split())
    header = len(b"P6\n" + size + b"\n255\n")
    return (
        np.frombuffer(data, np.uint8)
        .reshape(-1, header + width * height * 3)[:, header:]
        .reshape(-1, height, width, 3)
    )


def probe(path, entries, streams=None):
    selection = ["-select_streams", streams] if streams else []
    return json.loads(
        tool(
            "ffprobe",
            "-v",
            "error",
            *selection,
            "-show_data_hash",
            "md5",
            "-show_entries",
            entries,
            "-of",
            "json",
            path,
        )
    )


def essentials(path):
    """All that redaction must leave as it was."""
    facts = "stream=width,height,pix_fmt,color_range,color_space,color_transfer,color_primaries"
    facts += ":stream_side_data=rotation,projection"
    return {
        "video": probe(path, facts, "V")["streams"],
        "times": [
            round(float(one["pts_time"]), 4)
            for one in probe(path, "frame=pts_time", "V")["frames"]
            if "pts_time" in one
        ],
        "sound": [
            (one.get("pts_time"), one["data_hash"])
            for one in probe(path, "packet=pts_time,data_hash", "a")["packets"]
        ],
    }
