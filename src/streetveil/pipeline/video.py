"""Doing one video, and no more of it than has changed since its last record."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import tee
from typing import Any

from streetveil.decide.edits import Edit, apply_edits
from streetveil.decide.threshold import Canvas
from streetveil.decide.tracking import track_objects
from streetveil.detect.search import ViewCounts
from streetveil.files.storage import LocalPath
from streetveil.media.video.reader import open_clip
from streetveil.media.video.writer import choose_codec
from streetveil.pipeline.clip import attach_candidates, search_frames, write_redacted
from streetveil.pipeline.recording import (
    choose_detector,
    describe_task,
    edits_for,
    hash_file,
    hash_values,
    intact_output,
    measure_shares,
    paint_inputs,
    require_listed,
    require_unchanged,
)
from streetveil.pipeline.stopwatch import Stopwatch
from streetveil.pipeline.tasks import Context, Cost, Outcome, Task
from streetveil.redact.paint import make_brush
from streetveil.workspace.frames import (
    FrameRegions,
    count_lines,
    moment_line,
    read_frame_candidates,
    read_frame_regions,
    regions_line,
    write_lines,
)
from streetveil.workspace.records import FileInfo, Record, SearchResult


class VideoTask:
    """One video in a worker. It is a capture run of its own."""

    def __init__(self, context: Context, task: Task, clock: Stopwatch) -> None:
        self._context, self._task, self._clock = context, task, clock
        self._name, self._place = task.source.name, task.source.place

    def run(self) -> Outcome:
        """Search the clip, then publish it."""
        context = self._context
        with self._clock("read"):
            facts = self.facts(context.work.record(self._name))
        key, sighting, cost = self._sighting(facts)
        draft = Record(
            **describe_task(context, self._task, self._name),
            status="published",
            input=facts,
            size_wh=sighting.size_wh,
            wraps=sighting.canvas(self._name).wraps,
            frames=sighting.frames,
            candidates_key=key,
        )
        with context.work.publishing(self._name):
            record, written = self.published(draft)
        return Outcome(self._task.source, "published" if written else "unchanged", record, cost)

    def facts(self, previous: Record | None) -> FileInfo:
        """The input's checksum."""
        return hash_file(self._place, previous.input if previous else None)

    def _sighting(self, facts: FileInfo) -> tuple[str, SearchResult, Cost]:
        work, given, settings = self._context.work, self._task.given, self._context.settings
        detector = choose_detector(self._context, self._name)
        if given:
            maker: object = (
                given.size_wh,
                given.found.rows(),
                given.frames.tolist(),
                settings.projection,
            )
        else:
            maker = (detector.fingerprint, settings.video.detect_every)
        key = f"{facts.sha256}-{hash_values(maker)[:16]}"
        if (stored := work.sighting(key)) and stored.frames == count_lines(work.candidates(key)):
            return key, stored, Cost()
        effort = ViewCounts()
        with self._clock("decode"), open_clip(self._place) as clip:
            look = clip.look
            choose_codec(clip, settings.video)  # A refusal should not wait for the long first pass.
            if given:
                require_listed(given, look.size_wh)
                moments = attach_candidates(clip, given)
            else:
                moments = search_frames(clip, detector, effort, self._clock)
            frames = write_lines(work.candidates(key), map(moment_line, moments))
        require_unchanged(self._place, facts)
        sphere = look.sphere(settings.projection)
        sighting = SearchResult(size_wh=look.size_wh, sphere=sphere, frames=frames, effort=effort)
        work.save_sighting(key, sighting)
        return (
            key,
            sighting,
            Cost({}, effort, 0 if given else frames * look.size_wh[0] * look.size_wh[1]),
        )

    def published(self, draft: Record) -> tuple[Record, bool]:
        """Track, apply the edits, write the output unless it is right already, and record it.

        The caller holds the file's lock. Also returns whether the output was written.
        """
        context, settings, totals = self._context, self._context.settings, _Totals(draft.canvas)
        assert draft.input is not None
        edits, given = edits_for(context.work, draft)
        lines = (regions_line(totals.add(one)) for one in self._decided(draft, edits))
        encoding = (settings.video.codec, settings.video.quality, settings.video.audio)
        # The timeline follows the output, so that it never lists what a killed job did not hide.
        with context.work.regions_of(self._name).staged() as path:
            with self._clock("decide"):
                write_lines(timeline := LocalPath(path), lines)
            rendering = hash_values(
                draft.input.sha256, draft.wraps, settings.style, settings.strip_metadata, encoding,
                totals.marks.hexdigest(),
            )  # fmt: skip
            intact = intact_output(context, context.work.record(self._name), rendering)
            update = (intact or self._written(draft.input, draft.wraps, timeline)) | totals.fields()
        over_budget = update["blurred_share"] > settings.area_budget
        record = draft.model_copy(
            update=update | {"rendering": rendering, "over_budget": over_budget, "edits": given}
        )
        context.work.save_record(record)
        return record, not intact

    def _decided(self, draft: Record, edits: list[Edit]) -> Iterator[FrameRegions]:
        context, key = self._context, draft.candidates_key or ""
        sighting = context.work.sighting(key)
        canvas = sighting.canvas(draft.name) if sighting else draft.canvas
        moments, timed = tee(read_frame_candidates(context.work.candidates(key)))
        automatic = track_objects(canvas, moments, draft.thresholds, context.settings)
        for number, (found, moment) in enumerate(zip(automatic, timed, strict=True)):
            regions, spared = apply_edits(canvas, found, edits, number)
            seeds = make_brush(context.settings.style, context.key, regions).seeds
            yield FrameRegions(moment.time_s, regions, spared, dict(seeds))

    def _written(self, original: FileInfo, wraps: bool, timeline: LocalPath) -> dict[str, Any]:
        context, target = self._context, self._context.out / self._name
        with target.staged() as path:
            format_, removed, notes = write_redacted(
                self._place,
                path,
                lambda: read_frame_regions(timeline),
                context.settings,
                wraps,
                self._clock,
            )
            require_unchanged(self._place, original)
            output = hash_file(LocalPath(path))
        output = output.model_copy(update={"location": str(target), "stamp": target.stamp() or ""})
        return {"output": output, "format": format_, "removed": removed, "notes": notes}


class _Totals:
    """What a record says of all frames together, added up as they pass."""

    def __init__(self, canvas: Canvas) -> None:
        self.marks = hashlib.sha256()
        self._canvas, self._frames = canvas, 0
        self._counts: Counter[str] = Counter()
        self._shares: dict[str, float] = defaultdict(float)
        self._present: set[str] = set()

    def add(self, frame: FrameRegions) -> FrameRegions:
        self._frames += 1
        self.marks.update(repr(paint_inputs(frame.regions, frame.noise_seeds)).encode())
        # A track is one face, however many frames it lasts.
        self._counts.update(one.reason for one in frame.regions)
        self._counts.update(
            one.label
            for one in frame.regions
            if one.identity not in self._present and one.reason != "manual"
        )
        self._present = {one.identity for one in frame.regions}
        share, added = measure_shares(self._canvas, frame.regions)
        for reason, part in {"all": share, **added}.items():
            self._shares[reason] += part
        return frame

    def fields(self) -> dict[str, Any]:
        means = {reason: total / self._frames for reason, total in self._shares.items()}
        return {
            "blurred_share": means.pop("all", 0.0),
            "added_share": means,
            "counts": dict(self._counts),
        }
