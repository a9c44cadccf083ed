"""One still in a worker: search it or load its candidates, decide its regions, and publish it."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from streetveil.decide.edits import Edit, apply_edits
from streetveil.decide.threshold import Decision, apply_thresholds
from streetveil.fixed_areas import FixedAreas
from streetveil.media.formats import read_still
from streetveil.pipeline.drafts import publish_draft
from streetveil.pipeline.picture import Picture
from streetveil.pipeline.publish import Redaction
from streetveil.pipeline.recording import (
    choose_detector,
    count_regions,
    describe_task,
    hash_file,
    hash_values,
    list_area_inputs,
    list_paint_inputs,
    measure_shares,
    require_listed,
    require_unchanged,
)
from streetveil.pipeline.tasks import Context, Cost, Outcome, SearchedStill, Task
from streetveil.redact.paint import make_brush
from streetveil.regions import Region
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.records import Record


def process_still(context: Context, task: Task, clock: Stopwatch) -> Outcome | SearchedStill:
    """Search a still and, unless it must wait for its neighbours, publish it."""
    source, settings = task.source, context.settings
    picture = Picture(partial(read_still, source.path), settings, clock)
    searched = task.searched or _load_or_search(context, task, picture)
    if task.search_only:
        return searched
    result = searched.result
    canvas = result.canvas(source.name)
    decision = task.decision or Decision(
        apply_thresholds(canvas, result.found, searched.thresholds, settings.dilation)
    )
    draft = Record(
        **describe_task(context, task, source.run),
        status="published",
        input=searched.input,
        size_wh=canvas.size_wh,
        wraps=canvas.wraps,
        sphere=canvas.sphere,
        candidates=result.candidates,
        searches=decision.searches,
        empty_searches=decision.empty_searches,
        flags=decision.flags,
        object_places_m=decision.object_places_m,
        placement=task.placement,
    )
    plan = partial(plan_still, picture, decision.regions, context.key, context.areas)
    with clock("publish"):
        return publish_draft(context, task, draft, plan, searched.cost)


def _load_or_search(context: Context, task: Task, picture: Picture) -> SearchedStill:
    work, source, cost = context.work, task.source, Cost()
    previous = work.record(source.name)
    original = hash_file(source.path, previous.input if previous else None, lambda: picture.data)
    detector = choose_detector(context, source.run)
    key = f"{original.sha256}-{detector.fingerprint}{context.areas.search_digest}"
    if task.given:
        result = picture.describe(task.given.found)
        require_listed(task.given, result.size_wh)
    elif stored := work.search_result(key):
        result = stored
    else:
        result = picture.search(detector, context.areas)
        require_unchanged(original)
        work.save_search_result(key, result)
        cost = Cost({}, result.effort, result.size_wh[0] * result.size_wh[1])
    return SearchedStill(
        original, result.of_kinds(context.settings.kinds), detector.thresholds, cost
    )


@contextmanager
def plan_still(
    picture: Picture,
    automatic: list[Region],
    key: bytes,
    areas: FixedAreas,
    draft: Record,
    edits: list[Edit],
) -> Iterator[Redaction]:
    """Plan the redaction of an original still: its automatic regions, changed by its edits."""
    settings, canvas = picture.settings, draft.canvas
    regions, spared = apply_edits(canvas, automatic, edits, areas=areas)
    brush = make_brush(settings.style, key, regions).with_areas(areas, draft.size_wh, draft.sphere)
    share, added = measure_shares(canvas, regions)

    def write(path: Path) -> dict[str, Any]:
        data, fields = picture.redact(regions, brush, canvas.wraps)
        require_unchanged(draft.input)
        path.write_bytes(data)
        return fields | {"notes": fields["notes"] + areas.list_notes(draft.size_wh, draft.sphere)}

    rendering = hash_values(
        draft.sha256, canvas.wraps, settings.style, settings.strip_metadata,
        list_paint_inputs(regions, brush.seeds), *list_area_inputs(draft),
    )  # fmt: skip
    fields = {
        "regions": regions,
        "spared": spared,
        "noise_seeds": dict(brush.seeds),
        "counts": dict(count_regions(regions) + Counter(spared=len(spared))),
        "blurred_share": share,
        "added_share": added,
        "over_budget": settings.exceeds_budget(share - added.get("manual", 0)),
    }
    yield Redaction(rendering, fields, write)
