"""A clip's way, from its input to its published file. A clip is a capture run of its own."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from itertools import islice, tee
from pathlib import Path
from typing import Any

from streetveil.decide.edits import apply_edits
from streetveil.decide.threshold import Canvas
from streetveil.decide.tracking import track_objects
from streetveil.detect.looks import ViewCounts
from streetveil.errors import InputError
from streetveil.files.checksums import hash_values
from streetveil.files.storage import parse_location
from streetveil.geometry.boxes import Rect
from streetveil.media.clip_track import ClipTrack, read_track
from streetveil.media.identity import identify_clip
from streetveil.media.shots import identify_frame
from streetveil.media.tags.private import Privacy
from streetveil.media.telemetry.flight_log import hash_log
from streetveil.media.video.reader import open_clip
from streetveil.pipeline.copies import copy_recording
from streetveil.pipeline.engines.frame_counts import count_frames
from streetveil.pipeline.footage import list_topics, open_footage, write_footage
from streetveil.pipeline.identities import identify_recording
from streetveil.pipeline.originals import read_original
from streetveil.pipeline.picture import Written
from streetveil.pipeline.publish import Destination, keep_if_current, list_covered, publish
from streetveil.pipeline.sidecars import make_sidecars
from streetveil.pipeline.tasks import Context, Cost, Outcome, Task
from streetveil.poses.clip_places import place_on_clip
from streetveil.poses.places import is_out_of_reach
from streetveil.redact.paint import list_paint_inputs, make_brush
from streetveil.regions import Region
from streetveil.settings import Settings
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.cache import Cache
from streetveil.workspace.decisions import Decisions, decide_file
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.records import Record, SearchResult
from streetveil.workspace.rows import FileRows

_DOUBTFUL = "its GPS positions are not used, since they do not fit their times or speeds"
_HIDDEN_IN_STILLS = "what a person hid in stills of it is not carried over to the clip"
# Change this when frames are searched in another way, so that stored candidates are not reused.
_SEARCH_VERSION = 2
#: Reads each frame's time, and its regions before any edit.
_Automatic = Callable[[], Iterator[tuple[float, list[Region]]]]


def process_clip(context: Context, task: Task, is_recording: bool, clock: Stopwatch) -> Outcome:
    """Read, search, decide, paint, check and publish one video or recording.

    A task that was handed back has been read and searched already.
    """
    to, draft, cost = context.destination, task.draft, Cost()
    if draft is None:
        with clock("read"):
            draft = context.start_record(task, task.source.name, "published")
            path = task.source.path
            identify, log_sha256 = partial(identify_clip, path), None
            if is_recording:
                topics = list_topics(path, context.settings)
                if not any(topic.is_camera for topic in topics):
                    return copy_recording(context, task, topics, clock)
                identify = partial(identify_recording, path, topics)
                draft = draft.model_copy(update={"topics": topics})
            else:
                log_sha256 = hash_log(path)
            draft, earlier = read_original(context, task, draft, identify, log_sha256=log_sha256)
        draft, cost = _search(context, task, draft, earlier, clock)

    with clock("decide"), to.work.lock(draft.name):
        previous, rows = to.work.records.get(draft.name), context.find_rows(task, draft)
        if rows is None or (previous and previous.decided_s > rows.read_s):
            return Outcome(task.hand_back(draft, previous), "waiting", None, cost)
        automatic = partial(_track_frames, to.work.cache, draft)
        draft = _place_requests(draft, rows, automatic)
        decisions = decide_file(draft, rows).require_placed(context.overrides.allow_unplaced)
        record, is_written = _publish_clip(
            to, previous, draft, decisions, automatic, context.key, clock
        )
    if context.index.hidden.size and not record.topics:
        stills = [identify_frame(record.picture, frame) for frame in range(record.frames or 0)]
        notes = [_HIDDEN_IN_STILLS] * bool(context.index.filter_hidden(stills))
        record = record.model_copy(update={"notes": record.notes + notes})
    return Outcome(task, "published" if is_written else "unchanged", record, cost)


def rewrite_clip(
    to: Destination, previous: Record, draft: Record, rows: FileRows, key: bytes
) -> Record:
    """Take a published clip through the last steps again. Its tracks come from its own regions."""

    def automatic() -> Iterator[tuple[float, list[Region]]]:
        return ((frame.time_s, frame.automatic) for frame in to.work.records.regions(previous))

    draft = _place_requests(draft, rows, automatic)
    decisions = decide_file(draft, rows).require_placed()
    return _publish_clip(to, previous, draft, decisions, automatic, key, Stopwatch())[0]


def _search(
    context: Context, task: Task, draft: Record, earlier: Record | None, clock: Stopwatch
) -> tuple[Record, Cost]:
    """Store a clip's candidates, unless they are stored, and enter its shape in its draft."""
    cache, given, settings = context.destination.work.cache, task.given, context.settings
    detector, video, cost = context.choose_detector(draft.run), settings.video, Cost()
    origin: object = (
        detector.fingerprint + context.areas.search_digest,
        video.detect_every,
        video.full_search_every,
        _SEARCH_VERSION,
    )
    if given:
        origin = (given.size_wh, given.found.rows(), given.frames.tolist(), settings.projection)
    if draft.topics:
        origin = (origin, _list_searched_topics(draft))
    key = f"{draft.sha256}-{hash_values(origin, *filter(None, [video.first_s]))[:16]}"
    if earlier and not given and context.reuses_boxes(earlier):
        if _list_searched_topics(earlier) != _list_searched_topics(draft):
            raise InputError("its boxes were given for other topics. Give --detections or --model.")
        key, draft = earlier.candidates_key or "", context.keep_boxes(draft, earlier)
        if cache.result(key) is None:
            raise InputError("the boxes that it was given are gone. Give --detections or --model.")
    if (result := cache.result(key)) is None:
        result = _search_frames(context, task, draft, key, clock)
        draft.require_unchanged()
        cache.save_result(key, result)
        searched_px = sum(one.frames * math.prod(one.size_wh) for one in result.streams)
        searched_px = searched_px or (result.frames or 0) * math.prod(result.size_wh)
        cost = Cost({}, result.effort, 0 if given else searched_px)
    shape = {name: getattr(result, name) for name in ("size_wh", "sphere", "frames", "streams")}
    more = {"wraps": result.canvas("").wraps, "candidates_key": key}
    return draft.model_copy(update=shape | more), cost


def _list_searched_topics(record: Record) -> list[str]:
    return [topic.name for topic in record.topics if topic.treatment == "redacted"]


def _search_frames(
    context: Context, task: Task, draft: Record, key: str, clock: Stopwatch
) -> SearchResult:
    settings, given, views = context.settings, task.given, ViewCounts()
    with clock("decode"), open_footage(task.source.path, settings, draft.topics) as footage:
        search = footage.search
        for form in footage.formats:
            # Refuse a mask of another shape before the slow search.
            context.areas.regions(form.size_wh, form.geometry(settings.projection).sphere)
        if given:
            given.require_size(search.size_wh)
            frames = search.attach(given)
        else:
            detector = context.choose_detector(task.source.name)
            frames = search.search(detector, views, clock, context.areas)
        frames = count_frames(frames, task.source.name, "searched", footage.expected_frames)
        total = context.destination.work.cache.save_frames(key, frames)
    streams = tuple(search.streams)
    are_alike = len({(stream.size_wh, stream.sphere) for stream in streams}) == 1
    return SearchResult(
        size_wh=search.size_wh, sphere=streams[0].sphere if are_alike else None, frames=total,
        effort=views, streams=streams * (len(streams) > 1),
    )  # fmt: skip


def _track_frames(cache: Cache, draft: Record) -> Iterator[tuple[float, list[Region]]]:
    searched, settings = cache.frames(draft.candidates_key or ""), Settings(**draft.settings)
    wanted = (replace(frame, found=frame.found.of_kinds(draft.kinds)) for frame in searched)
    for at, stream in enumerate(draft.all_streams):
        name = f"{draft.name}:{at}" if at else draft.name
        canvas = Canvas(name, stream.size_wh, stream.wraps, stream.sphere)
        frames, timed = tee(islice(wanted, stream.frames))
        tracked = track_objects(canvas, frames, draft.thresholds, settings)
        yield from ((frame.time_s, regions) for regions, frame in zip(tracked, timed, strict=True))


def _place_requests(draft: Record, rows: FileRows, automatic: _Automatic) -> Record:
    """Find, by a clip's own track, the standing requests that it may come near."""
    assert draft.input is not None
    assert draft.identity is not None
    places = (row.place for row in rows.rows if row.place and draft.lon_lat)
    near = [
        one for one in places if not is_out_of_reach(one, draft.lon_lat, draft.identity.travel_m)
    ]
    if not near:
        return draft
    original, settings = parse_location(draft.input.location), Settings(**draft.settings)
    with open_clip(original) as clip:
        circles = clip.frame_format.geometry(settings.projection).circles
    has_one_view = not (draft.streams or circles or (draft.sphere and draft.sphere.eyes > 1))
    times_s, track = [time_s for time_s, _ in automatic()], read_track(original).points
    placed = place_on_clip(near, track, times_s, draft.canvas, settings.poses, has_one_view)
    return draft.model_copy(update={"placed": dict(placed)})


def _publish_clip(
    to: Destination,
    previous: Record | None,
    draft: Record,
    decisions: Decisions,
    automatic: _Automatic,
    key: bytes,
    clock: Stopwatch,
) -> tuple[Record, bool]:
    """Apply the edits to every frame, and write the clip unless it is current. Say if it was."""
    assert draft.input is not None
    settings, original = Settings(**draft.settings), parse_location(draft.input.location)
    areas, totals, edits = to.work.areas_of(draft), _Totals(draft.canvas), decisions.edits

    def decide_frames() -> Iterator[FrameRegions]:
        covered = list_covered(draft, areas)
        for number, (time_s, found) in enumerate(automatic()):
            regions, spared = apply_edits(draft.canvas, found, edits, number, areas)
            seeds = make_brush(settings.style, key, regions).seeds
            yield totals.add(FrameRegions(time_s, regions, spared, dict(seeds)), next(covered))

    def write(path: Path) -> Written:
        written = write_footage(
            original, path, read_frames, draft, to.work.brushes(draft), key, clock
        )
        track = ClipTrack([], None, False, []) if draft.topics else read_track(original)
        sidecars = {} if settings.strip_metadata else make_sidecars(original, draft.name, track)
        draft.require_unchanged()
        notes = [*written.notes, *areas.list_notes(draft.size_wh, draft.sphere)]
        notes += [_DOUBTFUL] * track.is_doubtful
        if draft.streams and settings.keep_mask:
            notes.append("no keep mask, since it has several picture streams")
        return replace(written, notes=notes, sidecars=sidecars)

    with ExitStack() as staged:
        read_frames = staged.enter_context(
            to.work.records.stage_regions(draft.name, decide_frames())
        )
        video, fields = settings.video, totals.fields()
        fields["rendering"] = hash_values(
            draft.sha256, draft.wraps, settings.style, settings.strip_metadata,
            (video.codec, video.quality, video.audio), totals.paint_hash.hexdigest(),
            *draft.area_inputs, *Privacy(settings.keep_tags, key).inputs, hash_log(original),
            *filter(None, [draft.topics]),
        )  # fmt: skip
        automatic_share = fields["blurred_share"] - fields["added_share"].get("manual", 0)
        fields["over_budget"] = settings.exceeds_budget(automatic_share)
        record = decisions.enter(draft).model_copy(update=fields)
        if current := keep_if_current(to, previous, record):
            return current, False
        return publish(to, previous, record, write, staged.close), True


class _Totals:
    """A record's totals over all frames, added up one frame at a time."""

    def __init__(self, canvas: Canvas) -> None:
        self.paint_hash = hashlib.sha256()
        self._canvas, self._frames = canvas, 0
        self._counts: Counter[str] = Counter()
        self._shares: dict[str, float] = defaultdict(float)
        self._present, self._spared = set[str](), set[str]()

    def add(self, frame: FrameRegions, covered: Sequence[Rect]) -> FrameRegions:
        self._frames += 1
        self.paint_hash.update(repr(list_paint_inputs(frame.regions, frame.noise_seeds)).encode())
        # Reasons are counted on every frame, but a label only once for each track.
        self._counts.update(region.reason for region in frame.regions)
        new = (region for region in frame.regions if region.identity not in self._present)
        self._counts.update(region.label for region in new if region.reason != "manual")
        self._present = {region.identity for region in frame.regions}
        spared = {region.identity for region in frame.spared}
        self._counts += Counter(spared=len(spared - self._spared))
        self._spared = spared
        share, added = self._canvas.shares(frame.regions, covered)
        for reason, part in {"all": share, **added}.items():
            self._shares[reason] += part
        return frame

    def fields(self) -> dict[str, Any]:
        means = {reason: total / self._frames for reason, total in self._shares.items()}
        share = means.pop("all", 0.0)
        return {"blurred_share": share, "added_share": means, "counts": dict(self._counts)}
