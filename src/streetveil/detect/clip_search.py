"""The first pass over a video, which finds the candidates of each frame."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from streetveil.candidates import StreamInfo
from streetveil.decide.tracking import FrameCandidates
from streetveil.detect.ensemble import Ensemble
from streetveil.detect.frame_search import search_frames
from streetveil.detect.looks import ViewCounts
from streetveil.detect.motion import MotionMeter
from streetveil.detect.supplied import SuppliedCandidates
from streetveil.errors import InputError
from streetveil.fixed_areas import NO_AREAS, FixedAreas
from streetveil.media.video.reader import Clip
from streetveil.settings import Projection
from streetveil.stopwatch import Stopwatch


class ClipSearch:
    """A pass over a clip's picture streams, one after another. `streams` lists those done."""

    def __init__(self, clips: Sequence[Clip], projection: Projection) -> None:
        self._clips, self._projection = clips, projection
        self.streams: list[StreamInfo] = []

    @property
    def size_wh(self) -> tuple[int, int]:
        """The size that holds a frame of any stream."""
        widths, heights = zip(*(clip.frame_format.size_wh for clip in self._clips), strict=True)
        return max(widths), max(heights)

    def search(
        self,
        detector: Ensemble,
        view_counts: ViewCounts,
        clock: Stopwatch,
        areas: FixedAreas = NO_AREAS,
    ) -> Iterator[FrameCandidates]:
        """Run the network, and yield each frame's candidates."""
        return self._read_streams(
            lambda clip, _: _search_stream(clip, detector, view_counts, clock, areas)
        )

    def attach(self, given: SuppliedCandidates) -> Iterator[FrameCandidates]:
        """Yield each frame's candidates from a detections file, with the clip's time and motion."""
        if (given.frames < 0).any():
            raise InputError(
                f"{given.listed_in} has a box on it with no frame. Give each a frame from 0."
            )
        if given.streams != len(self._clips):
            raise InputError(
                f"it has {len(self._clips)} picture streams, and {given.listed_in} is for"
                f" {given.streams}."
                " Write that with `streetveil detect`."
            )
        yield from self._read_streams(lambda clip, first: _attach_candidates(clip, given, first))
        count, last = sum(stream.frames for stream in self.streams), given.frames.max(initial=0)
        if last >= count and self._clips[0].first_s is None:
            raise InputError(
                f"{given.listed_in} has a box on frame {last}, but it has {count} frames, "
                "counted from 0. Detect on this very file."
            )

    def _read_streams(
        self, read: Callable[[Clip, int], Iterator[FrameCandidates]]
    ) -> Iterator[FrameCandidates]:
        for clip in self._clips:
            count, form = 0, clip.frame_format
            for frame in read(clip, sum(stream.frames for stream in self.streams)):
                count += 1
                yield frame
            sphere = form.geometry(self._projection).sphere
            self.streams.append(StreamInfo(size_wh=form.size_wh, sphere=sphere, frames=count))


def _search_stream(
    clip: Clip, detector: Ensemble, view_counts: ViewCounts, clock: Stopwatch, areas: FixedAreas
) -> Iterator[FrameCandidates]:
    geometry = clip.frame_format.geometry(detector.settings.projection)
    covered = areas.list_covered(clip.frame_format.size_wh, geometry.sphere)

    frames = ((frame.time, clip.upright_rgb(frame)) for frame in clip.frames())
    decoded = clock.time_each("decode", frames)
    return clock.time_each(
        "detect", search_frames(decoded, detector, geometry, covered, view_counts)
    )


def _attach_candidates(
    clip: Clip, given: SuppliedCandidates, first: int
) -> Iterator[FrameCandidates]:
    order, meter = np.argsort(given.frames, kind="stable"), MotionMeter()
    frames = given.frames[order]
    for number, frame in enumerate(clip.frames(), first):
        motion = meter.measure(clip.upright_rgb(frame))
        rows = slice(*np.searchsorted(frames, [number, number + 1]))
        yield FrameCandidates(frame.time, given.found[order[rows]], motion.shift_xy, motion.cut)
