"""Tracking through numbered pictures, between their search and their painting."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, groupby, tee

import numpy as np

from streetveil.candidates import Candidates
from streetveil.decide.threshold import Canvas
from streetveil.decide.tracking import FrameCandidates, track_objects
from streetveil.detect.motion import Motion, MotionMeter
from streetveil.kinds import ClassThresholds
from streetveil.pipeline.engines.steps import Step
from streetveil.pipeline.tasks import Context, Outcome

_Searched = tuple[Step, Outcome]
#: What the frames of one track share. Given boxes bring thresholds of their own.
_Scene = tuple[Canvas, ClassThresholds]


def track_series(context: Context, searched: Iterable[_Searched]) -> Iterator[_Searched]:
    """Pass outcomes on in order. Those of numbered pictures get their tracks' regions."""
    for series, own in groupby(searched, lambda pair: pair[0].series):
        if series is None:
            yield from own
            continue
        pairs, copies = tee(own)
        known = (_describe_frame(outcome, series) for _, outcome in copies)
        # A file that failed is a frame on which nothing was found, and does not end the tracks.
        scenes: Iterator[_Scene | None] = accumulate(known, lambda last, scene: scene or last)
        placed = zip(pairs, scenes, strict=True)
        for (scene, _), part in groupby(placed, lambda one: (one[1], one[0][0].task.source.run)):
            frames = (pair for pair, _ in part)
            yield from _track(context, scene, frames) if scene else frames


def _describe_frame(outcome: Outcome, series: str) -> _Scene | None:
    result, draft = outcome.result, outcome.task.draft
    return (result.canvas(series), draft.thresholds) if result and draft else None


def _track(context: Context, scene: _Scene, searched: Iterable[_Searched]) -> Iterator[_Searched]:
    (canvas, thresholds), (pairs, copies), meter = scene, tee(searched), MotionMeter()

    def list_frames() -> Iterator[FrameCandidates]:
        for step, outcome in copies:
            assert step.task.frame is not None
            small, found = outcome.thumbnail, outcome.result and outcome.result.found
            motion = Motion() if small is None else meter.measure(small)
            scale = 0 if small is None else canvas.size_wh[0] / small.shape[1]
            x, y = np.multiply(motion.shift_xy, scale).tolist()
            time_s = step.task.frame.time_s
            yield FrameCandidates(time_s, found or Candidates.from_rows([]), (x, y), motion.cut)

    # Every picture has been searched, whatever is set for clips.
    video = context.settings.video.model_copy(update={"detect_every": 1})
    settings = context.settings.model_copy(update={"video": video})
    tracked = track_objects(canvas, list_frames(), thresholds, settings)
    for regions, (step, outcome) in zip(tracked, pairs, strict=True):
        if (draft := outcome.task.draft) and outcome.result:
            kept = [region for region in draft.regions if region.reason != "detected"]
            draft = draft.model_copy(update={"regions": list(dict.fromkeys(regions + kept))})
            yield step, replace(outcome, task=replace(outcome.task, draft=draft), thumbnail=None)
        else:
            yield step, outcome
