"""The server side of the editor: the boxes and tracks to show, and saving edits."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from streetveil.decide.edits import Keyframe, Xywh, apply_edits
from streetveil.errors import StreetveilError, UsageError, describe_error
from streetveil.kinds import Kind
from streetveil.pipeline.recording import hash_values
from streetveil.regions import Region
from streetveil.review.delivery import Delivery
from streetveil.review.pyramids import Pyramids
from streetveil.review.queue import Queue, find_near_misses
from streetveil.review.republish import republish
from streetveil.workspace import appeals, edits
from streetveil.workspace.edits import EditSet
from streetveil.workspace.records import Record

_IDLE_S = 2.0


@dataclass(frozen=True)
class Mark:
    """A box to show. `kind` is a region's reason, or `appeal`, `near miss` or `flag`.

    Attributes:
        bbox: What is destroyed, or would be.
        object_box: The same before dilation, by which an edit names a region.
    """

    kind: str
    label: str
    bbox: Xywh
    object_box: Xywh
    score: float | None = None
    track: str | None = None
    spared: bool = False


@dataclass(frozen=True)
class Track:
    """Spans of first frame, last frame, and whether the detector itself saw the object."""

    id: str
    label: str
    spans: list[tuple[int, int, bool]]


def xywh_from_xyxy(xyxy: Sequence[float]) -> Xywh:
    """Convert corners to x, y, width and height. Both sizes are at least 0.01."""
    x0, y0, x1, y1 = map(float, xyxy)
    return x0, y0, max(x1 - x0, 0.01), max(y1 - y0, 0.01)


def _track_id(region: Region) -> str:
    return hash_values(region.identity)[:12]


def _mark_region(region: Region, spared: bool) -> Mark:
    kind = "appeal" if region.colour else region.reason
    bbox, object_box = xywh_from_xyxy(region.rect), xywh_from_xyxy(region.box)
    return Mark(kind, region.label, bbox, object_box, region.score, _track_id(region), spared)


class Editor:
    """The state and actions of the review pages, shared by all reviewers of one delivery."""

    def __init__(self, delivery: Delivery) -> None:
        self.delivery, self.queue, self.pyramids = delivery, Queue(delivery), Pyramids(delivery)
        #: By name, why a stale file could not be made again.
        self.troubles: dict[str, str] = {}

    def edit_sets(self, record: Record) -> list[EditSet]:
        """Read the edits for a file, and those for its run."""
        own, of_run = edits.read_edit_sets(self.delivery.store, record.name, record.folder)
        scaled = {hide.edit: hide.scale_to(record.size_wh) for hide in record.hides or ()}
        current = tuple(
            scaled.get(edit, edit)
            for edit in own.edits
            if edit.hides or edit.sha256 in (None, record.sha256)
        )
        return [replace(own, edits=current), of_run]

    def marks(self, record: Record, number: int) -> list[Mark]:
        """List the boxes to show on a frame, apart from the reviewers' own edits."""
        (found, frame), canvas = self.delivery.frame(record, number), record.canvas
        saved = [edit for edit_set in self.edit_sets(record) for edit in edit_set.edits]
        own = {region.identity for region in apply_edits(canvas, [], saved, number)[0]}
        marks = [
            _mark_region(region, spared)
            for regions, spared in ((frame.regions, False), (frame.spared, True))
            for region in regions
            if region.identity not in own
        ]
        weak, dilation = find_near_misses(record, found, frame), record.settings["dilation"]
        for xyxy, kind, score in zip(weak.xyxy, weak.kind, weak.score.tolist(), strict=True):
            if grown := canvas.region(xyxy, dilation, Kind(kind).label, "manual", ""):
                bbox, object_box = xywh_from_xyxy(grown.rect), xywh_from_xyxy(xyxy)
                marks.append(Mark("near miss", grown.label, bbox, object_box, score))
        flagged = [(flag.cause, xywh_from_xyxy(flag.box)) for flag in record.flags]
        return marks + [Mark("flag", cause, bbox, bbox) for cause, bbox in flagged]

    def _read_automatic_regions(self, record: Record) -> Iterator[tuple[int, Region]]:
        for number, (_, frame) in enumerate(self.delivery.work.frames(record)):
            yield from ((number, region) for region in frame.automatic)

    def tracks(self, record: Record) -> list[Track]:
        """List a video's tracks, in the order in which they start."""
        tracks: dict[str, Track] = {}
        for number, region in self._read_automatic_regions(record):
            if region.identity not in tracks:
                tracks[region.identity] = Track(_track_id(region), region.label, [])
            spans, detected = tracks[region.identity].spans, region.reason == "detected"
            continues = spans and spans[-1][1:] == (number - 1, detected)
            spans.append((spans.pop()[0] if continues else number, number, detected))
        return list(tracks.values())

    def keyframes(self, record: Record, track: str) -> list[Keyframe]:
        """List a track's box on each of its frames, so that an edit can remove the whole track."""
        regions = self._read_automatic_regions(record)
        own = ((at, region) for at, region in regions if _track_id(region) == track)
        return [
            Keyframe(frame=at, bbox=xywh_from_xyxy(next(pairs)[1].box))
            for at, pairs in groupby(own, lambda pair: pair[0])
        ]

    def save(self, record: Record, sets: list[EditSet], reviewer: str, done: bool) -> str | None:
        """Store edits, redact the file again, and return any warning.

        The rest of its run is redacted in the background. If someone else saved first, nothing is
        stored and `ConflictError` is raised.
        """
        stored = {edit for edit_set in self.edit_sets(record) for edit in edit_set.edits}
        for edit in (edit for sent in sets for edit in sent.edits if edit not in stored):
            if cause := edit.explain_no_effect(record.canvas, record.frames or 1):
                raise UsageError(f"The edit {edit.to_text()[:300]} {cause}. Draw it again.")
        has_run = any(sent.scope == "run" for sent in sets)
        run_files = self._list_run(record) if has_run else set()
        edits.save_edit_sets(self.delivery.store, sets, sorted(run_files), reviewer)
        if has_run:
            # A job may have published more of the run in the meantime.
            edits.mark_files_stale(self.delivery.store, self._list_run(record) - run_files)
        warning = self._republish(record.name)
        if done:
            edits.mark_reviewed(self.delivery.store, record.name, record.sha256, reviewer)
        return warning

    def _list_run(self, record: Record) -> set[str]:
        return {risk.name for risk in self.queue.ranked(True) if risk.run == record.folder}

    def rule(self, ticket: str, ruling: appeals.Ruling, reviewer: str) -> str | None:
        """Decide an appeal, update the published file, and return any warning."""
        request = appeals.rule_on_appeal(self.delivery.store, ticket, ruling, reviewer)
        return self._republish(request.name) if request.name else None

    def _republish(self, name: str) -> str | None:
        self.troubles.pop(name, None)
        if warning := republish(self.delivery, name):
            self.troubles[name] = warning
        return warning

    def republish_stale(self, stop: threading.Event, warn: Callable[[str], None]) -> None:
        """Republish stale files, including those left by a crash, until `stop` is set."""
        tried: dict[str, int] = {}
        while not stop.is_set():
            try:
                waiting = edits.read_stale(self.delivery.store)
                tried = {name: mark for name, mark in tried.items() if name in waiting}
                for name, mark in waiting.items():
                    if tried.get(name) != mark and not stop.is_set():
                        tried[name] = mark
                        if warning := self._republish(name):
                            warn(warning)
            except (StreetveilError, OSError) as error:
                warn(describe_error(error))
            stop.wait(_IDLE_S)
