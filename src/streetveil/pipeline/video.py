"""One video in a worker: search it or load its candidates, track its objects, and publish it."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from itertools import count, islice, tee
from pathlib import Path, PurePosixPath
from typing import Any

from streetveil.decide.edits import Edit, apply_edits
from streetveil.decide.threshold import Canvas
from streetveil.decide.tracking import track_objects
from streetveil.detect.clip_search import ClipSearch
from streetveil.detect.looks import ViewCounts
from streetveil.files.storage import StoragePath, parse_location
from streetveil.media.video.reader import open_streams
from streetveil.media.video.track import read_track
from streetveil.media.video.writer import choose_codec
from streetveil.pipeline.clip import write_redacted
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
from streetveil.pipeline.tasks import Context, Cost, Outcome, Task
from streetveil.poses.clip_places import place_on_clip
from streetveil.redact.paint import make_brush
from streetveil.settings import Settings
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.records import FileInfo, Record, SearchResult

_TRACKED_SUFFIXES = ("mp4", "mov", "m4v", "mkv", "webm", "insv", "3gp", "lrv")


def process_video(context: Context, task: Task, clock: Stopwatch) -> Outcome:
    """Search a clip and publish it. A clip is a capture run of its own."""
    source, work = task.source, context.work
    previous = work.record(source.name)
    with clock("read"):
        original = hash_file(source.path, previous.input if previous else None)
    key, result, cost = _load_or_search(context, task, original, clock)
    canvas = result.canvas(source.name)
    draft = Record(
        **describe_task(context, task, source.name),
        status="published",
        input=original,
        size_wh=result.size_wh,
        wraps=canvas.wraps,
        sphere=result.sphere,
        frames=result.frames,
        streams=result.streams,
        candidates_key=key,
    )
    task = replace(task, has_track=result.has_track)
    if context.hidden_places:
        times_s = [frame.time_s for frame in work.frame_candidates(key)]
        has_one_view = not (
            result.streams or result.circles or (result.sphere and result.sphere.eyes > 1)
        )
        placed = place_on_clip(
            context.hidden_places, read_track(source.path).points, times_s, canvas,
            context.settings.poses, has_one_view,
        )  # fmt: skip
        task = replace(task, placed=dict(placed))
    plan = partial(plan_video, source.path, work, context.key, clock)
    with clock("decide"):
        return publish_draft(context, task, draft, plan, cost)


def _load_or_search(
    context: Context, task: Task, original: FileInfo, clock: Stopwatch
) -> tuple[str, SearchResult, Cost]:
    work, given, settings = context.work, task.given, context.settings
    detector = choose_detector(context, task.source.name)
    video = settings.video
    origin = (
        (given.size_wh, given.found.rows(), given.frames.tolist(), settings.projection)
        if given
        else (
            detector.fingerprint + context.areas.search_digest,
            video.detect_every,
            video.full_search_every,
        )
    )
    cut = [settings.video.first_s] if settings.video.first_s else []
    key, effort = f"{original.sha256}-{hash_values(origin, *cut)[:16]}", ViewCounts()
    if stored := work.search_result(key):
        return key, stored, Cost()
    with clock("decode"), open_streams(task.source.path, settings.video.first_s) as clips:
        for clip in clips:
            # Refuse an unusable codec, or a mask of another shape, before the slow search.
            choose_codec(clip, settings.video)
            geometry = clip.frame_format.geometry(settings.projection)
            context.areas.regions(clip.frame_format.size_wh, geometry.sphere)
        search = ClipSearch(clips, settings.projection)
        if given:
            require_listed(given, search.size_wh)
        frames = (
            search.attach(given) if given else search.search(detector, effort, clock, context.areas)
        )
        total = work.save_frame_candidates(key, frames)
    streams, has_track = tuple(search.streams), bool(read_track(task.source.path).points)
    require_unchanged(original)
    are_alike = len({(stream.size_wh, stream.sphere) for stream in streams}) == 1
    result = SearchResult(
        size_wh=search.size_wh, sphere=streams[0].sphere if are_alike else None, frames=total,
        effort=effort, streams=streams * (len(streams) > 1), circles=geometry.circles,
        has_track=has_track,
    )  # fmt: skip
    work.save_search_result(key, result)
    searched_px = sum(stream.frames * math.prod(stream.size_wh) for stream in streams)
    return key, result, Cost({}, effort, 0 if given else searched_px)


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
    brushes, notes = work.brushes(draft), work.areas(draft).list_notes(draft.size_wh, draft.sphere)
    notes += ["no keep mask, since it has several picture streams"] * bool(
        draft.streams and settings.keep_mask
    )
    with work.stage_frame_regions(draft.name, frames) as read_frames:

        def write(path: Path) -> dict[str, Any]:
            fields = write_redacted(original, path, read_frames, draft, brushes, clock)
            sidecars = {} if settings.strip_metadata else make_sidecars(original, draft.name)
            require_unchanged(draft.input)
            return fields | {"notes": fields["notes"] + notes, "sidecars": sidecars}

        video, fields = settings.video, totals.fields()
        rendering = hash_values(
            draft.sha256, draft.wraps, settings.style, settings.strip_metadata,
            (video.codec, video.quality, video.audio), totals.paint_hash.hexdigest(),
            *list_area_inputs(draft),
        )  # fmt: skip
        automatic_share = fields["blurred_share"] - fields["added_share"].get("manual", 0)
        fields["over_budget"] = settings.exceeds_budget(automatic_share)
        yield Redaction(rendering, fields, write)


def make_sidecars(original: StoragePath, name: str) -> dict[str, bytes]:
    """Make a clip's GPX, if it has a track. It is named after the clip."""
    track, own = read_track(original), PurePosixPath(name)
    if not track.points:
        return {}
    # A GoPro writes a small copy under the same name. Of such clips, the MP4 gets the plain one.
    stem = str(original).removesuffix(PurePosixPath(str(original)).suffix)
    rivals = (
        f"{stem}.{case(suffix)}" for suffix in _TRACKED_SUFFIXES for case in (str.lower, str.upper)
    )
    first = next((rival for rival in rivals if parse_location(rival).stamp()), str(original))
    is_plain = first.casefold() == str(original).casefold()
    return {f"{own.with_suffix('') if is_plain else own}.gpx": track.to_gpx()}


def _decide_frames(
    work: WorkFolder, key: bytes, settings: Settings, draft: Record, edits: list[Edit]
) -> Iterator[FrameRegions]:
    searched, areas = work.frame_candidates(draft.candidates_key or ""), work.areas(draft)
    wanted, numbers = (
        (replace(frame, found=frame.found.of_kinds(draft.kinds)) for frame in searched),
        count(),
    )
    result = work.search_result(draft.candidates_key or "")
    for at, stream in enumerate(draft.all_streams):
        # Records of release 0.1.0 have no sphere, but their search results do.
        sphere = result.sphere if result and not draft.streams else stream.sphere
        canvas = Canvas(
            f"{draft.name}:{at}" if at else draft.name, stream.size_wh, stream.wraps, sphere
        )
        frames, timed = tee(islice(wanted, stream.frames))
        tracked = track_objects(canvas, frames, draft.thresholds, settings)
        for automatic, frame in zip(tracked, timed, strict=True):
            regions, spared = apply_edits(draft.canvas, automatic, edits, next(numbers), areas)
            seeds = make_brush(settings.style, key, regions).seeds
            yield FrameRegions(frame.time_s, regions, spared, dict(seeds))


class _Totals:
    """A record's totals over all frames, added up one frame at a time."""

    def __init__(self, canvas: Canvas) -> None:
        self.paint_hash = hashlib.sha256()
        self._canvas, self._frames = canvas, 0
        self._counts: Counter[str] = Counter()
        self._shares: dict[str, float] = defaultdict(float)
        self._present, self._spared = set[str](), set[str]()

    def add(self, frame: FrameRegions) -> FrameRegions:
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
        share, added = measure_shares(self._canvas, frame.regions)
        for reason, part in {"all": share, **added}.items():
            self._shares[reason] += part
        return frame

    def fields(self) -> dict[str, Any]:
        means = {reason: total / self._frames for reason, total in self._shares.items()}
        share = means.pop("all", 0.0)
        return {"blurred_share": share, "added_share": means, "counts": dict(self._counts)}
