"""The two passes over a video: the first searches its frames, and the second redacts them."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import zip_longest
from pathlib import Path
from typing import Any

import av
import numpy as np

from streetveil.candidates import Candidates
from streetveil.decide.tracking import FrameCandidates
from streetveil.detect.ensemble import Ensemble
from streetveil.detect.motion import MotionMeter
from streetveil.detect.search import ViewCounts
from streetveil.errors import InputError
from streetveil.files.storage import LocalPath, StoragePath
from streetveil.geometry.boxes import Rect
from streetveil.media.video.planes import Planes, as_planar, planar_format
from streetveil.media.video.reader import TIME_TOLERANCE_S, Clip, FrameFormat, open_clip
from streetveil.media.video.writer import choose_codec, choose_pixel_format, transcode
from streetveil.pipeline.stopwatch import Stopwatch
from streetveil.pipeline.tasks import SuppliedCandidates
from streetveil.redact.paint import Brush, plan_fills
from streetveil.redact.residue import is_exposed, predict_brightness
from streetveil.regions import Paint, Region
from streetveil.settings import Settings
from streetveil.workspace.frames import FrameRegions

_NO_CANDIDATES = Candidates.from_rows([])


def search_frames(
    clip: Clip, detector: Ensemble, effort: ViewCounts, clock: Stopwatch
) -> Iterator[FrameCandidates]:
    """Run the network on a clip, and yield each frame's candidates."""
    sphere = clip.frame_format.sphere(detector.settings.projection)
    meter, every = MotionMeter(), detector.settings.video.detect_every
    for number, frame in enumerate(clip.frames()):
        rgb = clip.upright_rgb(frame)
        motion = meter.measure(rgb)
        with clock("detect"):
            found = _NO_CANDIDATES
            if number % every == 0 or motion.cut:
                found = detector.search(rgb, sphere, effort, is_frame=True)
        yield FrameCandidates(frame.time, found, motion.shift_xy, motion.cut)


def attach_candidates(clip: Clip, given: SuppliedCandidates) -> Iterator[FrameCandidates]:
    """Yield each frame's candidates from a detections file, with time and motion from the clip."""
    if (given.frames < 0).any():
        raise InputError(
            f"{given.listed_in} has a box on it with no frame. Give each a frame from 0."
        )
    order, meter, count = np.argsort(given.frames, kind="stable"), MotionMeter(), 0
    frames = given.frames[order]
    for count, frame in enumerate(clip.frames(), 1):
        motion = meter.measure(clip.upright_rgb(frame))
        rows = slice(*np.searchsorted(frames, [count - 1, count]))
        yield FrameCandidates(frame.time, given.found[order[rows]], motion.shift_xy, motion.cut)
    if len(frames) and frames[-1] >= count and clip.first_s is None:
        raise InputError(
            f"{given.listed_in} has a box on frame {frames[-1]}, but it has {count} frames, "
            "counted from 0. Detect on this very file."
        )


def write_redacted(
    original: StoragePath,
    path: Path,
    timeline: Callable[[], Iterable[FrameRegions]],
    settings: Settings,
    first_brush: Brush,
    wraps: bool,
    clock: Stopwatch,
) -> dict[str, Any]:
    """Write a clip with its regions hidden, then decode the result and check it.

    Returns:
        The fields of its record that say how it was written.
    """
    frames, brush = iter(timeline()), first_brush

    def redact(frame: av.VideoFrame) -> None:
        nonlocal brush
        planned = next(frames, None)
        if planned is None or abs(planned.time_s - frame.time) > TIME_TOLERANCE_S:
            raise InputError("its frames are not those that were searched. Run the command again.")
        with clock("redact"):
            planes = Planes(frame, clip.frame_format.orientation)
            brush = brush.for_frame(planes, planned.regions, planned.noise_seeds, wraps)
            planes.fill(plan_fills(planes, planned.regions, brush, wraps))

    with clock("write"), open_clip(original, settings.video.first_s) as clip:
        transcode(clip, path, settings.video, not settings.strip_metadata, redact)
        description = _describe_output(clip, settings)
        sound = len(clip.audio) * settings.video.audio
    with clock("check"):
        _check_output(path, clip.frame_format, sound, (planned.time_s for planned in timeline()))
        if first_brush.fixed or any(planned.regions for planned in timeline()):
            _check_pixels(original, LocalPath(path), timeline(), settings, first_brush, wraps)
    return description


def _describe_output(clip: Clip, settings: Settings) -> dict[str, Any]:
    codec, source_codec = choose_codec(clip, settings.video), clip.video.codec_context.name
    pixels = choose_pixel_format(clip, codec)
    removed, notes = list(dict.fromkeys(clip.removed)), []
    if removed:
        notes.append(f"dropped from video, where dashcams may keep GPS: {', '.join(removed)}")
    if (codec, pixels) != (source_codec, clip.frame_format.pixel_format):
        notes.append(
            f"video in {source_codec} {clip.frame_format.pixel_format} written as {codec} {pixels}"
        )
    notes += [f"video written without its {feature}" for feature in clip.frame_format.lost]
    notes += [f"only its first {clip.first_s:g} s are written"] if clip.first_s else []
    removed += ["sound"] * (bool(clip.audio) and not settings.video.audio)
    removed += ["all tags and telemetry"] * settings.strip_metadata
    return {"format": f"{clip.muxer} {codec}", "removed": removed, "notes": notes}


def _check_output(
    path: Path, look: FrameFormat, sound_streams: int, times_s: Iterable[float]
) -> None:
    with open_clip(LocalPath(path)) as written:
        shown = [
            (fmt.stored_wh, fmt.orientation, fmt.spherical) for fmt in (look, written.frame_format)
        ]
        pairs = zip_longest(times_s, (frame.time for frame in written.frames()), fillvalue=np.inf)
        on_time = all(abs(wanted - got) <= TIME_TOLERANCE_S for wanted, got in pairs)
        if shown[0] != shown[1] or len(written.audio) != sound_streams or not on_time:
            raise InputError(
                "the redacted clip differs from it in size, frames or times. "
                "Remux it first: ffmpeg -i FILE -c copy FILE.mp4"
            )


def _check_pixels(
    original: StoragePath,
    written: StoragePath,
    timeline: Iterable[FrameRegions],
    settings: Settings,
    brush: Brush,
    wraps: bool,
) -> None:
    with open_clip(original, settings.video.first_s) as before, open_clip(written) as after:
        frames = zip(before.frames(), after.frames(), timeline, strict=True)
        for number, (old_frame, new_frame, planned) in enumerate(frames):
            old, new = (read_planes(frame, before) for frame in (old_frame, new_frame))
            brush = brush.for_frame(old, planned.regions, planned.noise_seeds, wraps)
            fills = plan_fills(old, planned.regions, brush, wraps)
            regions = (*planned.regions, *brush.fixed)
            if find_exposed_rects(old, new, regions, fills, wraps, settings.video.quality):
                raise InputError(
                    f"a region of frame {number} is not destroyed in the redacted clip. Lower"
                    " --quality, and please report this as a bug."
                )


def read_planes(frame: av.VideoFrame, clip: Clip) -> Planes:
    """View a decoded frame as upright planes, converting it if its format has none."""
    return Planes(as_planar(frame, planar_format(frame.format.name)), clip.frame_format.orientation)


def encoder_error_levels(quality: int) -> float:
    """How far compression alone can move a level. The step doubles with every six points of CRF."""
    return float(max(12 * 2 ** ((quality - 17) / 12), 8))


def find_exposed_rects(
    old: Planes,
    new: Planes,
    regions: Sequence[Region],
    fills: Sequence[Paint],
    wraps: bool,
    quality: int,
) -> list[Rect]:
    """Find the parts of a frame's regions that its redacted copy does not hide."""
    rects = [rect for region in regions for rect in region.pieces(old.size_wh, wraps)]
    levels = encoder_error_levels(quality)
    patches = predict_brightness(rects, [old.brightness(rect) for rect in rects], fills)
    return [
        patch.rect for patch in patches if is_exposed(patch, new.brightness(patch.rect), levels)
    ]
