"""The second pass over a video: redacting its frames, and checking what was written."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import accumulate, islice, pairwise, zip_longest
from pathlib import Path

import av

from streetveil.errors import InputError
from streetveil.files.storage import LocalPath, StoragePath
from streetveil.geometry.boxes import Rect
from streetveil.media.video.planes import Planes, as_planar, planar_format
from streetveil.media.video.prefetch import prefetch
from streetveil.media.video.reader import TIME_TOLERANCE_S, Clip, open_streams
from streetveil.media.video.writer import choose_codec, choose_pixel_format, transcode
from streetveil.pipeline.engines.frame_counts import count_frames
from streetveil.pipeline.picture import Written
from streetveil.redact.paint import Brush, plan_fills
from streetveil.redact.residue import is_exposed, predict_brightness
from streetveil.regions import Paint, Region
from streetveil.settings import Settings
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.records import Record

_DIFFERS = (
    "the redacted clip differs from it in size, frames or times. "
    "Remux it first: ffmpeg -i FILE -c copy FILE.mp4"
)


def write_clip(
    original: StoragePath,
    path: Path,
    timeline: Callable[[], Iterable[FrameRegions]],
    record: Record,
    brushes: Sequence[Brush],
    clock: Stopwatch,
) -> Written:
    """Write a clip with its regions hidden, then decode the result and check it."""
    settings, streams = Settings.model_validate(record.settings), record.all_streams
    starts = list(accumulate((stream.frames for stream in streams), initial=0))
    timelines = [partial(_slice_frames, timeline, span) for span in pairwise(starts)]
    plans = [
        count_frames(own(), record.name, "written", stream.frames)
        for own, stream in zip(timelines, streams, strict=True)
    ]
    latest = list(brushes)

    def redact(number: int, frame: av.VideoFrame) -> None:
        planned, wraps = next(plans[number], None), streams[number].wraps
        if planned is None or abs(planned.time_s - frame.time) > TIME_TOLERANCE_S:
            raise InputError("its frames are not those that were searched. Run the command again.")
        with clock("redact"):
            planes = Planes(frame, clips[number].frame_format.orientation)
            latest[number] = latest[number].for_frame(
                planes, planned.regions, planned.noise_seeds, wraps
            )
            planes.fill(plan_fills(planes, planned.regions, latest[number], wraps))

    with clock("write"), open_streams(original, settings.video.first_s) as clips:
        converted = transcode(clips, path, settings.video, not settings.strip_metadata, redact)
        description = _describe_output(clips, settings, converted)
    with (
        clock("check"),
        open_streams(original, settings.video.first_s) as before,
        open_streams(LocalPath(path)) as after,
    ):
        sound_streams = len(before[0].audio) * settings.video.audio
        if len(after) != len(before) or len(after[0].audio) != sound_streams:
            raise InputError(_DIFFERS)
        for old, new, stream, brush, own in zip(
            before, after, streams, brushes, timelines, strict=True
        ):
            with prefetch(new.frames()) as frames:
                counted = count_frames(frames, record.name, "checked", stream.frames)
                _check_stream(old, new, counted, own, brush, stream.wraps, settings)
    return description


def _slice_frames(
    timeline: Callable[[], Iterable[FrameRegions]], span: tuple[int, int]
) -> Iterator[FrameRegions]:
    return islice(timeline(), *span)


def _check_stream(
    old: Clip,
    new: Clip,
    frames: Iterator[av.VideoFrame],
    timeline: Callable[[], Iterable[FrameRegions]],
    brush: Brush,
    wraps: bool,
    settings: Settings,
) -> None:
    """Check a stream's times and regions. Without regions, the original need not be decoded."""
    if old.frame_format.shown != new.frame_format.shown:
        raise InputError(_DIFFERS)
    has_regions = brush.fixed or any(planned.regions for planned in timeline())
    originals = old.frames() if has_regions else iter(())
    for number, (frame, planned) in enumerate(zip_longest(frames, timeline())):
        if not (frame and planned) or abs(frame.time - planned.time_s) > TIME_TOLERANCE_S:
            raise InputError(_DIFFERS)
        if original := next(originals, None):
            before, after = (read_planes(one, new) for one in (original, frame))
            brush = brush.for_frame(before, planned.regions, planned.noise_seeds, wraps)
            fills, regions = (
                plan_fills(before, planned.regions, brush, wraps),
                (*planned.regions, *brush.fixed),
            )
            if find_exposed_rects(before, after, regions, fills, wraps, settings.video.quality):
                raise InputError(
                    f"a region of frame {number} is not destroyed in the redacted clip. Lower"
                    " --quality, and please report this as a bug."
                )


def _describe_output(
    clips: Sequence[Clip], settings: Settings, converted: Sequence[str]
) -> Written:
    first = clips[0]
    removed, notes = list(dict.fromkeys(first.removed)), []
    if removed:
        notes.append(f"dropped from video, where dashcams may keep GPS: {', '.join(removed)}")
    for clip in clips:
        codec, form = choose_codec(clip, settings.video), clip.frame_format
        before, after = (
            (clip.video.codec_context.name, form.pixel_format),
            (codec, choose_pixel_format(clip, codec)),
        )
        notes += ["video in {} {} written as {} {}".format(*before, *after)] * (before != after)
        lost = [*form.lost, *["field order"] * (bool(form.field_order) and codec != "h264")]
        notes += [f"video written without its {feature}" for feature in lost]
    notes += [f"sound in {codec} converted, since it could not be copied" for codec in converted]
    notes += [f"only its first {first.first_s:g} s are written"] if first.first_s else []
    removed += ["sound"] * (bool(first.audio) and not settings.video.audio)
    removed += ["all tags and telemetry"] * settings.strip_metadata
    kind = f"{first.muxer} {choose_codec(first, settings.video)}"
    return Written(kind, removed, list(dict.fromkeys(notes)))


def read_planes(frame: av.VideoFrame, written: Clip) -> Planes:
    """View a frame of a written stream, or of its original, as the planes that were painted."""
    form = written.frame_format
    return Planes(as_planar(frame, planar_format(form.pixel_format)), form.orientation)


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
