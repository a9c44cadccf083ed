"""A photo's way, from its input to its published file. People's hides are applied in `plan_still`.

A file is written again only if its `rendering`, a hash of all that its bytes depend on, differs
from its record's, or if the output is not the file that the record describes.
"""

from collections import Counter
from dataclasses import replace
from functools import partial
from pathlib import Path

from streetveil.candidates import Candidates
from streetveil.decide.edits import apply_edits
from streetveil.decide.threshold import apply_thresholds
from streetveil.files.checksums import hash_values
from streetveil.fixed_areas import FixedAreas
from streetveil.media.formats import read_still
from streetveil.media.identity import Identity
from streetveil.media.tags.private import Privacy
from streetveil.pipeline.originals import read_original
from streetveil.pipeline.picture import Painted, Picture, Written
from streetveil.pipeline.publish import Destination, keep_if_current, publish, withdraw
from streetveil.pipeline.selection import choose, require_photo
from streetveil.pipeline.tasks import Context, Cost, Outcome, Task
from streetveil.redact.paint import list_paint_inputs, make_brush
from streetveil.regions import count_regions
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.decisions import Decisions, decide_file
from streetveil.workspace.records import Record, SearchResult

_PREVIEW = "it is a small copy of a clip, and would not get that clip's hides."


def process_still(context: Context, task: Task, clock: Stopwatch) -> Outcome:
    """Read, search, decide, paint, check and publish one still.

    A task that was handed back has been read and searched already.
    """
    to, draft, result, cost = context.destination, task.draft, None, Cost()
    if task.source.is_preview:
        # It has a record, so a job published it when its clip was not there.
        with to.work.lock(task.source.name):
            if (previous := to.work.records.get(task.source.name)) and previous.output:
                withdraw(to, previous, _PREVIEW)
        return Outcome(task, "skipped")
    picture = Picture(partial(read_still, task.source.path), context.settings, clock)
    if draft is None:
        draft = context.start_record(task, task.source.run, "published")
        identify = partial(_identify_photo, task, picture)
        draft, earlier = read_original(context, task, draft, identify, lambda: picture.data)
        draft, result, cost = _search(context, task, draft, earlier, picture)
        if draft.shot and draft.shot.neighbours:
            draft, cost = _add_tracks(context, task, draft, earlier, picture, cost, clock)
        if task.frame:
            thumbnail = picture.make_thumbnail()
            return Outcome(task.hand_back(draft, None), "waiting", None, cost, result, thumbnail)

    with clock("publish"), to.work.lock(draft.name):
        previous, rows = to.work.records.get(draft.name), context.find_rows(task, draft)
        if rows is None or (previous and previous.decided_s > rows.read_s):
            return Outcome(task.hand_back(draft, previous), "waiting", None, cost, result)
        decisions = decide_file(draft, rows).require_placed(context.overrides.allow_unplaced)
        record = plan_still(draft, decisions, context.key, context.areas, picture)
        if current := keep_if_current(to, previous, record):
            return Outcome(task, "unchanged", current, cost)
        painted = picture.redact(
            record.regions, to.work.brushes(record)[0], record.wraps, context.key
        )
        record = publish(to, previous, record, partial(_save, painted, record, context.areas))
    return Outcome(task, "published", record, cost)


def rewrite_still(
    to: Destination, previous: Record, draft: Record, decisions: Decisions, key: bytes
) -> Record:
    """Take a published still through the last steps again, after people have changed its edits."""
    picture, areas = Picture.of_original(draft), to.work.areas_of(draft)
    record = plan_still(draft, decisions, key, areas, picture)
    if current := keep_if_current(to, previous, record):
        return current
    painted = picture.redact(record.regions, to.work.brushes(record)[0], record.wraps, key)
    return publish(to, previous, record, partial(_save, painted, record, areas))


def _identify_photo(task: Task, picture: Picture) -> Identity:
    """Identify a new or changed input. Raise `NotPhotoError` if it is depth, a mask or the like."""
    if shot := task.source.shot:
        return Identity(shot.picture, 1, shot.utc_s, shot.lon_lat)
    if choose(picture.settings, task.source.own_name) != "redact":
        require_photo(picture.judge(), task.source.own_name, task.given)
    return picture.identify()


def _search(
    context: Context, task: Task, draft: Record, earlier: Record | None, picture: Picture
) -> tuple[Record, SearchResult, Cost]:
    """Find a still's candidates, and enter the regions that they give alone in its draft."""
    shot, cost = draft.shot, Cost()
    if given := task.given:
        result = picture.describe(given.found[given.frames == shot.frame] if shot else given.found)
        given.require_size(result.size_wh)
    elif earlier and context.reuses_boxes(earlier):
        result = picture.describe(Candidates.from_rows(earlier.candidates))
        draft = context.keep_boxes(draft, earlier)
    else:
        # A frame's tags change with its track, but not what it shows.
        result, cost = _search_once(context, draft, shot.picture if shot else draft.sha256, picture)
    result, canvas = result.of_kinds(context.settings.kinds), result.canvas(draft.name)
    regions = apply_thresholds(canvas, result.found, draft.thresholds, context.settings.dilation)
    fields = {"size_wh": canvas.size_wh, "wraps": canvas.wraps, "sphere": canvas.sphere}
    draft = draft.model_copy(update=fields | {"candidates": result.candidates, "regions": regions})
    if earlier and earlier.placement and not task.awaits_neighbours:
        # It has no pose in this job, so keep its earlier one, and what its neighbours added then.
        if context.keeps_poses:
            added = (one for one in earlier.automatic if one.reason not in ("detected", "tracked"))
            regions = [*regions, *added]
        draft = draft.model_copy(update={"placement": earlier.placement, "regions": regions})
    if earlier and task.is_single and context.settings.frame_rate:
        # The pictures that its tracks came from may not be in this job.
        tracked = [one for one in earlier.automatic if one.reason == "tracked"]
        draft = draft.model_copy(update={"regions": regions + tracked})
    return draft, result, cost


def _search_once(
    context: Context, draft: Record, checksum: str, picture: Picture
) -> tuple[SearchResult, Cost]:
    """Run the network on a picture, unless its result is stored."""
    cache, detector = context.destination.work.cache, context.choose_detector(draft.run)
    key = f"{checksum}-{detector.fingerprint}{context.areas.search_digest}"
    if stored := cache.result(key):
        return stored, Cost()
    result = picture.search(detector, context.areas)
    draft.require_unchanged()
    cache.save_result(key, result)
    return result, Cost({}, result.effort, result.size_wh[0] * result.size_wh[1])


def _add_tracks(
    context: Context,
    task: Task,
    draft: Record,
    earlier: Record | None,
    picture: Picture,
    cost: Cost,
    clock: Stopwatch,
) -> tuple[Record, Cost]:
    """Add what the frames around a clip's still find, and what that costs."""
    from streetveil.pipeline.clip_stills import neighbours  # noqa: PLC0415 (slow to load)

    if earlier and not task.given and context.reuses_boxes(earlier):
        added = [region for region in earlier.automatic if region.reason == "tracked"]
    else:
        search = partial(_search_once, context, draft)
        added, more = neighbours.track_into_still(context, task, draft, picture, search, clock)
        more.views.add(cost.views)
        cost = replace(more, searched_px=more.searched_px + cost.searched_px)
    return draft.model_copy(update={"regions": [*dict.fromkeys(draft.regions + added)]}), cost


def plan_still(
    draft: Record, decisions: Decisions, key: bytes, areas: FixedAreas, picture: Picture
) -> Record:
    """Say what a still should be: its automatic regions, changed by its edits, and their digest."""
    settings, canvas = picture.settings, draft.canvas
    regions, spared = apply_edits(canvas, draft.automatic, decisions.edits, areas=areas)
    seeds = make_brush(settings.style, key, regions).seeds
    share, added = canvas.shares(regions, areas.list_covered(canvas.size_wh, canvas.sphere))
    rendering = hash_values(
        draft.sha256, canvas.wraps, settings.style, settings.strip_metadata,
        list_paint_inputs(regions, seeds), *draft.area_inputs,
        *Privacy(settings.keep_tags, key).inputs,
    )  # fmt: skip
    return decisions.enter(draft).model_copy(
        update={
            "regions": regions,
            "spared": spared,
            "noise_seeds": dict(seeds),
            "rendering": rendering,
            "counts": dict(count_regions(regions) + Counter(spared=len(spared))),
            "blurred_share": share,
            "added_share": added,
            "over_budget": settings.exceeds_budget(share - added.get("manual", 0)),
        }
    )


def _save(painted: Painted, record: Record, areas: FixedAreas, path: Path) -> Written:
    record.require_unchanged()
    path.write_bytes(painted.data)
    notes = [*painted.written.notes, *areas.list_notes(record.size_wh, record.sphere)]
    return replace(painted.written, notes=notes)
