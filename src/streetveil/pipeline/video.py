"""One video in a worker: search it or load its candidates, track its objects, and publish it."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import tee
from pathlib import Path
from typing import Any

from streetveil.decide.edits import Edit, apply_edits
from streetveil.decide.threshold import Canvas
from streetveil.decide.tracking import track_objects
from streetveil.detect.search import ViewCounts
from streetveil.files.storage import StoragePath
from streetveil.media.video.reader import open_clip
from streetveil.media.video.writer import choose_codec
from streetveil.pipeline.clip import attach_candidates, search_frames, write_redacted
from streetveil.pipeline.drafts import publish_draft
from streetveil.pipeline.publish import Redaction
from streetveil.pipeline.recording import (
    choose_detector,
    describe_task,
    hash_file,
    hash_values,
    list_area_inputs,
    list_paint_inputs,
    measure_shares,
    require_listed,
    require_unchanged,
)
from streetveil.pipeline.stopwatch import Stopwatch
from streetveil.pipeline.tasks import Context, Cost, Outcome, Task
from streetveil.redact.paint import make_brush
from streetveil.settings import Settings
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.records import FileInfo, Record, SearchResult


def process_video(context: Context, task: Task, clock: Stopwatch) -> Outcome:
    """Search a clip and publish it. A clip is a capture run of its own."""
    source, work = task.source, context.work
    previous = work.record(source.name)
    with clock("read"):
        original = hash_file(source.path, previous.input if previous else None)
    key, result, cost = _load_or_search(context, task, original, clock)
    draft = Record(
        **describe_task(context, task, source.name),
        status="published",
        input=original,
        size_wh=result.size_wh,
        wraps=result.canvas(source.name).wraps,
        sphere=result.sphere,
        frames=result.frames,
        candidates_key=key,
    )
    plan = partial(plan_video, source.path, work, context.key, clock)
    with clock("decide"):
        return publish_draft(context, task, draft, plan, cost)


def _load_or_search(
    context: Context, task: Task, original: FileInfo, clock: Stopwatch
) -> tuple[str, SearchResult, Cost]:
    work, given, settings = context.work, task.given, context.settings
    detector = choose_detector(context, task.source.name)
    origin = (
        (given.size_wh, given.found.rows(), given.frames.tolist(), settings.projection)
        if given
        else (detector.fingerprint, settings.video.detect_every)
    )
    cut = [settings.video.first_s] if settings.video.first_s else []
    key, effort = f"{original.sha256}-{hash_values(origin, *cut)[:16]}", ViewCounts()
    if stored := work.search_result(key):
        return key, stored, Cost()
    with clock("decode"), open_clip(task.source.path, settings.video.first_s) as clip:
        size_wh, sphere = clip.frame_format.size_wh, clip.frame_format.sphere(settings.projection)
        choose_codec(clip, settings.video)  # Refuse an unusable codec before the slow search.
        context.areas.regions(size_wh, sphere)  # Likewise a mask of another shape.
        if given:
            require_listed(given, size_wh)
            frames = attach_candidates(clip, given)
        else:
            frames = search_frames(clip, detector, effort, clock)
        count = work.save_frame_candidates(key, frames)
    require_unchanged(original)
    result = SearchResult(size_wh=size_wh, sphere=sphere, frames=count, effort=effort)
    work.save_search_result(key, result)
    return key, result, Cost({}, effort, 0 if given else count * size_wh[0] * size_wh[1])


@contextmanager
def plan_video(
    original: StoragePath,
    work: WorkFolder,
    key: bytes,
    clock: Stopwatch,
    draft: Record,
    edits: list[Edit],
) -> Iterator[Redaction]:
    """Plan the redaction of an original clip: its tracked regions, changed by its edits."""
    settings, totals = Settings.model_validate(draft.settings), _Totals(draft.canvas)
    frames = map(totals.add, _decide_frames(work, key, settings, draft, edits))
    brush, notes = work.brush(draft), work.areas(draft).list_notes(draft.size_wh, draft.sphere)
    with work.stage_frame_regions(draft.name, frames) as read_frames:

        def write(path: Path) -> dict[str, Any]:
            fields = write_redacted(
                original, path, read_frames, settings, brush, draft.wraps, clock
            )
            require_unchanged(draft.input)
            return fields | {"notes": fields["notes"] + notes}

        video, fields = settings.video, totals.fields()
        rendering = hash_values(
            draft.sha256, draft.wraps, settings.style, settings.strip_metadata,
            (video.codec, video.quality, video.audio), totals.paint_hash.hexdigest(),
            *list_area_inputs(draft),
        )  # fmt: skip
        automatic_share = fields["blurred_share"] - fields["added_share"].get("manual", 0)
        fields["over_budget"] = settings.exceeds_budget(automatic_share)
        yield Redaction(rendering, fields, write)


def _decide_frames(
    work: WorkFolder, key: bytes, settings: Settings, draft: Record, edits: list[Edit]
) -> Iterator[FrameRegions]:
    result = work.search_result(draft.candidates_key or "")
    canvas = result.canvas(draft.name) if result else draft.canvas
    searched, areas = work.frame_candidates(draft.candidates_key or ""), work.areas(draft)
    frames, timed = tee(
        replace(frame, found=frame.found.of_kinds(draft.kinds)) for frame in searched
    )
    tracked = track_objects(canvas, frames, draft.thresholds, settings)
    for number, (automatic, frame) in enumerate(zip(tracked, timed, strict=True)):
        regions, spared = apply_edits(canvas, automatic, edits, number, areas)
        seeds = make_brush(settings.style, key, regions).seeds
        yield FrameRegions(frame.time_s, regions, spared, dict(seeds))


class _Totals:
    """A record's totals over all frames, added up one frame at a time."""

    def __init__(self, canvas: Canvas) -> None:
        self.paint_hash = hashlib.sha256()
        self._canvas, self._frames = canvas, 0
        self._counts: Counter[str] = Counter()
        self._shares: dict[str, float] = defaultdict(float)
        self._present: set[str] = set()

    def add(self, frame: FrameRegions) -> FrameRegions:
        self._frames += 1
        self.paint_hash.update(repr(list_paint_inputs(frame.regions, frame.noise_seeds)).encode())
        # Reasons are counted on every frame, but a label only once for each track.
        self._counts.update(region.reason for region in frame.regions)
        new = (region for region in frame.regions if region.identity not in self._present)
        self._counts.update(region.label for region in new if region.reason != "manual")
        self._present = {region.identity for region in frame.regions}
        share, added = measure_shares(self._canvas, frame.regions)
        for reason, part in {"all": share, **added}.items():
            self._shares[reason] += part
        return frame

    def fields(self) -> dict[str, Any]:
        means = {reason: total / self._frames for reason, total in self._shares.items()}
        share = means.pop("all", 0.0)
        return {"blurred_share": share, "added_share": means, "counts": dict(self._counts)}
