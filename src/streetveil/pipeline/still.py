"""Doing one still, and no more of it than has changed since its last record."""

from functools import cached_property
from typing import Any

from streetveil.decide.edits import apply_edits
from streetveil.decide.threshold import Decision, apply_thresholds
from streetveil.media.formats import read_still
from streetveil.pipeline.picture import Picture
from streetveil.pipeline.recording import (
    choose_detector,
    count_regions,
    describe_task,
    edits_for,
    hash_values,
    intact_output,
    measure_shares,
    paint_inputs,
    require_listed,
    require_unchanged,
)
from streetveil.pipeline.stopwatch import Stopwatch
from streetveil.pipeline.tasks import Context, Cost, Outcome, SearchedStill, Task
from streetveil.redact.paint import Brush, make_brush
from streetveil.regions import Region
from streetveil.workspace.records import FileInfo, Record


class StillTask:
    """One still in a worker."""

    def __init__(self, context: Context, task: Task, clock: Stopwatch) -> None:
        self._context, self._task, self._clock = context, task, clock
        self._place = task.source.place
        self._picture = Picture(lambda: self._data, context.settings, clock)

    @cached_property
    def _data(self) -> bytes:
        with self._clock("read"):
            return read_still(self._place)

    def run(self) -> Outcome | SearchedStill:
        """Search the picture and, unless it waits for its neighbours, publish it."""
        task, work = self._task, self._context.work
        seen = task.searched or self._seen()
        if task.search_only:
            return seen
        canvas, dilation = seen.sighting.canvas(task.source.name), self._context.settings.dilation
        decision = task.decision or Decision(
            apply_thresholds(canvas, seen.sighting.found, seen.thresholds, dilation)
        )
        with work.publishing(canvas.name):
            record, written = self.published(self._draft(seen, decision), decision.regions)
        return Outcome(task.source, "published" if written else "unchanged", record, seen.cost)

    def facts(self, previous: Record | None) -> FileInfo:
        """The input's checksum, which needs no reading if its record has the same stamp."""
        stamp, known = self._place.stamp(), previous and previous.input
        if known and (known.location, known.stamp) == (str(self._place), stamp):
            return known
        with self._clock("read"):
            return FileInfo.of(self._place, self._data, stamp)

    def _seen(self) -> SearchedStill:
        work, source, given = self._context.work, self._task.source, self._task.given
        facts, cost = self.facts(work.record(source.name)), Cost()
        detector = choose_detector(self._context, source.run)
        key = f"{facts.sha256}-{detector.fingerprint}"
        if given:
            sighting = self._picture.sighting(given.found)
            require_listed(given, sighting.size_wh)
        elif stored := work.sighting(key):
            sighting = stored
        else:
            sighting = self._picture.search(detector)
            require_unchanged(self._place, facts)
            work.save_sighting(key, sighting)
            cost = Cost({}, sighting.effort, sighting.size_wh[0] * sighting.size_wh[1])
        return SearchedStill(facts, sighting, detector.thresholds, cost)

    def _draft(self, seen: SearchedStill, decision: Decision) -> Record:
        canvas = seen.sighting.canvas(self._task.source.name)
        return Record(
            **describe_task(self._context, self._task, self._task.source.run),
            status="published",
            input=seen.input,
            size_wh=canvas.size_wh,
            wraps=canvas.wraps,
            candidates=seen.sighting.candidates,
            searches=decision.searches,
            empty_searches=decision.empty_searches,
            flags=decision.flags,
            object_places_m=decision.object_places_m,
            placement=self._task.placement,
        )

    def published(self, draft: Record, automatic: list[Region]) -> tuple[Record, bool]:
        """Apply the edits, write the output unless it is right already, and complete the record.

        The caller holds the file's lock, so that no edit can arrive between these steps. Also
        returns whether the output was written.
        """
        context, settings, canvas = self._context, self._context.settings, draft.canvas
        assert draft.input is not None
        edits, given = edits_for(context.work, draft)
        regions, spared = apply_edits(canvas, automatic, edits)
        brush = make_brush(settings.style, context.key, regions)
        rendering = hash_values(
            draft.input.sha256, canvas.wraps, settings.style, settings.strip_metadata,
            paint_inputs(regions, brush.seeds),
        )  # fmt: skip
        previous = context.work.record(draft.name)
        intact = intact_output(context, previous, rendering)
        share, added = measure_shares(canvas, regions)
        record = draft.model_copy(
            update=(intact or self._written(draft.input, regions, brush, canvas.wraps))
            | {
                "edits": given,
                "regions": regions,
                "spared": spared,
                "noise_seeds": dict(brush.seeds),
                "rendering": rendering,
                "counts": dict(count_regions(regions)),
                "blurred_share": share,
                "added_share": added,
                "over_budget": share > settings.area_budget,
            }
        )
        if record != previous:
            context.work.save_record(record)
        return record, not intact

    def _written(
        self, original: FileInfo, regions: list[Region], brush: Brush, wraps: bool
    ) -> dict[str, Any]:
        rendered = self._picture.redact(regions, brush, wraps)
        require_unchanged(self._place, original)
        target = self._context.out / self._task.source.name
        with self._clock("publish"):
            target.write(rendered.data)
            output = FileInfo.of(target, rendered.data, target.stamp())
        format_ = self._picture.still.format
        return {
            "output": output,
            "format": format_,
            "removed": rendered.removed,
            "notes": rendered.notes,
            "bits": rendered.bits,
        }
