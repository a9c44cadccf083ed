"""A reviewer's editor: what the editor shows, and what saving does."""

import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby

from streetveil.decide.edits import Keyframe, Xywh, apply_edits
from streetveil.errors import StreetveilError, describe_error
from streetveil.kinds import Kind
from streetveil.pipeline.recording import hash_values
from streetveil.regions import Region
from streetveil.review.delivery import Delivery
from streetveil.review.pyramids import Pyramids
from streetveil.review.queue import Queue, find_near_misses
from streetveil.review.republish import republish
from streetveil.workspace import appeals
from streetveil.workspace.edits import (
    EditSet,
    mark_reviewed,
    read_edit_sets,
    read_stale,
    save_edit_sets,
)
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
    """Corners as a place and a size."""
    x0, y0, x1, y1 = map(float, xyxy)
    return x0, y0, max(x1 - x0, 0.01), max(y1 - y0, 0.01)


def _track_id(region: Region) -> str:
    return hash_values(region.identity)[:12]


class Editor:
    """Shared by all who review one delivery."""

    def __init__(self, delivery: Delivery) -> None:
        self.delivery, self.queue, self.pyramids = delivery, Queue(delivery), Pyramids(delivery)
        #: By name, why a stale file could not be made again.
        self.troubles: dict[str, str] = {}

    def edit_sets(self, record: Record) -> list[EditSet]:
        """The edits for a file, and those for its run."""
        own, of_run = read_edit_sets(self.delivery.store, record.name, record.folder)
        current = tuple(edit for edit in own.edits if edit.sha256 in (None, record.sha256))
        return [replace(own, edits=current), of_run]

    def marks(self, record: Record, number: int) -> list[Mark]:
        """All that a frame shows apart from the reviewers' own edits."""
        (found, frame), canvas = self.delivery.frame(record, number), record.canvas
        edits = [edit for one in self.edit_sets(record) for edit in one.edits]
        own = {region.identity for region in apply_edits(canvas, [], edits, number)[0]}
        marks = [
            Mark(
                "appeal" if one.colour else one.reason, one.label, xywh_from_xyxy(one.rect),
                xywh_from_xyxy(one.box), one.score, _track_id(one), spared,
            )
            for regions, spared in ((frame.regions, False), (frame.spared, True))
            for one in regions
            if one.identity not in own
        ]  # fmt: skip
        weak, dilation = find_near_misses(record, found, frame), record.settings["dilation"]
        for xyxy, kind, score in zip(weak.xyxy, weak.kind, weak.score.tolist(), strict=True):
            if grown := canvas.region(xyxy, dilation, Kind(kind).label, "manual", ""):
                marks.append(
                    Mark(
                        "near miss",
                        grown.label,
                        xywh_from_xyxy(grown.rect),
                        xywh_from_xyxy(xyxy),
                        score,
                    )
                )
        flagged = [(one.cause, xywh_from_xyxy(one.box)) for one in record.flags]
        return marks + [Mark("flag", cause, bbox, bbox) for cause, bbox in flagged]

    def _automatic(self, record: Record) -> Iterator[tuple[int, Region]]:
        for number, (_, frame) in enumerate(self.delivery.work.frames(record)):
            yield from ((number, region) for region in frame.automatic)

    def tracks(self, record: Record) -> list[Track]:
        """A video's tracks, in the order in which they start."""
        tracks: dict[str, Track] = {}
        for number, region in self._automatic(record):
            if region.identity not in tracks:
                tracks[region.identity] = Track(_track_id(region), region.label, [])
            spans, seen = tracks[region.identity].spans, region.reason == "detected"
            goes_on = spans and spans[-1][1:] == (number - 1, seen)
            spans.append((spans.pop()[0] if goes_on else number, number, seen))
        return list(tracks.values())

    def keyframes(self, record: Record, track: str) -> list[Keyframe]:
        """A track's box on each of its frames, from which an edit can remove it whole."""
        own = ((at, one) for at, one in self._automatic(record) if _track_id(one) == track)
        return [
            Keyframe(frame=at, bbox=xywh_from_xyxy(next(pairs)[1].box))
            for at, pairs in groupby(own, lambda pair: pair[0])
        ]

    def save(
        self, record: Record, sets: Sequence[EditSet], reviewer: str, done: bool
    ) -> str | None:
        """Store edits, then redact the file again. The rest of its run follows in the background.

        Returns any warning.

        Raises:
            ConflictError: Someone else saved first, and nothing was stored.
        """
        queue = self.queue.ranked(True) if any(edits.scope == "run" for edits in sets) else []
        run_files = [risk.name for risk in queue if risk.run == record.folder]
        save_edit_sets(self.delivery.store, sets, run_files, reviewer)
        warning = self._revise(record.name)
        if done:
            mark_reviewed(self.delivery.store, record.name, record.sha256, reviewer)
        return warning

    def rule(self, ticket: str, ruling: appeals.Ruling, reviewer: str) -> str | None:
        """Decide an appeal, and publish what follows from that. Returns any warning."""
        request = appeals.rule_on_appeal(self.delivery.store, ticket, ruling, reviewer)
        return self._revise(request.name) if request.name else None

    def _revise(self, name: str) -> str | None:
        self.troubles.pop(name, None)
        if warning := republish(self.delivery, name):
            self.troubles[name] = warning
        return warning

    def keep_up(self, stop: threading.Event, warn: Callable[[str], None]) -> None:
        """Until told to stop, make stale files again: also those that a crash left."""
        tried: dict[str, int] = {}
        while not stop.is_set():
            try:
                waiting = read_stale(self.delivery.store)
                tried = {name: mark for name, mark in tried.items() if name in waiting}
                for name, mark in waiting.items():
                    if tried.get(name) != mark and not stop.is_set():
                        tried[name] = mark
                        if warning := self._revise(name):
                            warn(warning)
            except (StreetveilError, OSError) as error:
                warn(describe_error(error))
            stop.wait(_IDLE_S)
