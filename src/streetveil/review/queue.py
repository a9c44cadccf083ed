"""The queue: which files most need to be reviewed, and their likely misses."""

import math
import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Literal

import numpy as np
from pydantic import TypeAdapter, ValidationError

from streetveil.detect.model import NON_COMMERCIAL_TERMS
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.publish import list_covered
from streetveil.review.clip_misses import find_clip_misses
from streetveil.review.crops import list_crops
from streetveil.review.marks import find_near_misses
from streetveil.review.misses import Miss, find_photo_misses
from streetveil.workspace.queue_files import QueueFiles, Searcher
from streetveil.workspace.records import PRUNED, Record
from streetveil.workspace.sign_offs import SignOffs, find_sign_off

# The risk that each adds. For comparison, a near miss just under its threshold adds about 1.
_FALLBACK_RISK, _FLAG_RISK, _OVER_BUDGET_RISK = 0.5, 1.0, 1.0
# Multiplies the blurred share of a picture over the area budget: that is likely a large false box.
_BLURRED_RISK = 40.0
# The records are listed again after so many times as long as that last took, or after `_MAX_AGE_S`.
_AGE_FACTOR, _MAX_AGE_S = 10, 30.0
# So many records, or frames, are read while a page waits. The summaries of more are stored.
_SHORT = 250
# Raise the number whenever the summary of the same record would change.
_VERSION = f"2 {version('streetveil')}"

Concern = Literal["any", "near_misses", "fallbacks", "flags", "over_budget", "withdrawn"]
State = Literal["open", "reviewed", "skipped", "all"]


@dataclass(frozen=True, slots=True)
class Risk:
    """A file's row in the queue. A video's near misses are those of its riskiest `frame`.

    Attributes:
        withdrawn: Why the file is not in the output folder, if it is not.
    """

    name: str
    run: str
    sha256: str
    picture: str
    risk: float = 0.0
    frame: int | None = None
    near_misses: int = 0
    fallbacks: int = 0
    flags: int = 0
    over_budget: bool = False
    blurred_share: float = 0.0
    withdrawn: str | None = None

    def state(self, sign_offs: SignOffs) -> State:
        """Where it stands. A withdrawn file needs attention, whoever signed it off."""
        sign_off = None if self.withdrawn else find_sign_off(sign_offs, self)
        return "open" if sign_off is None else "skipped" if sign_off.skipped else "reviewed"


@dataclass(frozen=True, slots=True, eq=False)
class QueuedFile:
    """What is kept in memory of each file, so that few records need to be read.

    Attributes:
        crop_doubts: The `doubt` of each of its crops.
        position: The longitude and latitude of its camera, if known, and its east and north.
        shows: Its record's `upright_picture`, and `decided_s` is the record's too.
        searchers: Who has given a second opinion on it.
        is_commercial: Its model's terms do not forbid commercial use, as those of `large` do.
    """

    risk: Risk
    crop_doubts: tuple[float, ...] = ()
    position: tuple[tuple[float, float] | None, tuple[float, float]] | None = None
    misses: tuple[Miss, ...] = ()
    shows: str = ""
    decided_s: float = 0.0
    searchers: tuple[Searcher, ...] = ()
    is_commercial: bool = False


QueuedMiss = tuple[QueuedFile, Miss]
_SUMMARY = TypeAdapter(tuple[str, QueuedFile | None])


@dataclass(frozen=True)
class Filter:
    """Which files to list. `text` is part of a file's or run's name, and `run` all of a run's."""

    state: State = "open"
    concern: Concern = "any"
    text: str = ""
    run: str | None = None

    def apply(self, ranked: Iterable[Risk], sign_offs: SignOffs) -> list[Risk]:
        """Keep the files that pass."""
        return [
            risk
            for risk in ranked
            if self.state in ("all", risk.state(sign_offs))
            and (self.concern == "any" or getattr(risk, self.concern))
            and self.run in (None, risk.run)
            and self.text.casefold() in f"{risk.run}\n{risk.name}".casefold()
        ]


def assess_risk(delivery: Delivery, record: Record) -> Risk:
    """Score how much a published file needs review."""
    worst = (0.0, 0, 0)
    for number, (found, frame) in enumerate(delivery.work.frames(record, needs_cache=False)):
        weak = find_near_misses(record, found, frame)
        nearness = weak.score / np.array(record.thresholds)[weak.kind]
        worst = max(worst, (float((nearness**2).sum()), -number, len(weak)))
    (risk, minus_frame, count), fallbacks = worst, record.counts.get("reprojected", 0)
    risk += _FALLBACK_RISK * fallbacks + _FLAG_RISK * len(record.flags)
    risk += record.over_budget * (_OVER_BUDGET_RISK + _BLURRED_RISK * record.automatic_share)
    return Risk(
        record.name, record.run_id, record.sha256, record.picture, risk,
        -minus_frame if record.frames else None, count, fallbacks, len(record.flags),
        record.over_budget, record.blurred_share,
    )  # fmt: skip


def _find_misses(delivery: Delivery, record: Record, by: Iterable[Searcher]) -> Iterable[Miss]:
    fixed = list_covered(record, delivery.work.areas_of(record))
    if record.frames:
        return find_clip_misses(record, delivery.work.frames(record, needs_cache=False), fixed)
    opinions = (QueueFiles(delivery.work).read_opinion(searcher, record) for searcher in by)
    return find_photo_misses(record, list(filter(None, opinions)), next(fixed))


def _summarise(delivery: Delivery, record: Record, by: tuple[Searcher, ...]) -> QueuedFile:
    if record.status != "published":
        cause = record.cause or "it failed."
        return QueuedFile(
            Risk(record.name, record.run_id, record.sha256, record.picture, withdrawn=cause)
        )
    doubts = tuple(crop.doubt for crop in list_crops(delivery, record))
    view = record.placement.viewpoint if record.placement else None
    position = (view.lon_lat, view.pose.position_m[:2]) if view else None
    if record.shot and not position:
        position = record.shot.lon_lat, (0.0, 0.0)
    terms = record.model.terms if record.model else ""
    return QueuedFile(
        assess_risk(delivery, record), doubts, position, tuple(_find_misses(delivery, record, by)),
        record.upright_picture, record.decided_s, by,
        bool(terms) and NON_COMMERCIAL_TERMS not in terms,
    )  # fmt: skip


class Snapshot:
    """The queue at one moment.

    Attributes:
        files: Withdrawn files, then all others, riskiest first.
        misses: By id, each likely miss with its file, the most harmful first.
        unread: How many records are still to be read. It is 1 until they have been counted.
    """

    def __init__(self, files: Iterable[QueuedFile], unread: int = 0) -> None:
        self.unread = unread
        self.files = sorted(
            files, key=lambda file: (not file.risk.withdrawn, -file.risk.risk, file.risk.name)
        )
        self.ranked = [file.risk for file in self.files]
        self.by_picture = {file.risk.picture: file for file in self.files}
        misses = [(file, miss) for file in self.files for miss in file.misses]
        misses.sort(key=lambda entry: -entry[1].harm)
        self.misses: dict[str, QueuedMiss] = {entry[1].id: entry for entry in misses}
        self.hidden_misses = [key for key, (_, miss) in self.misses.items() if miss.is_hidden]
        self.harm = sum(miss.harm for _, miss in self.misses.values())

    def list_unsearched(self, searcher: Searcher) -> list[str]:
        """Name the photos on which a searcher may still give an opinion, riskiest first."""
        photos = self._list_photos()
        if searcher == "large":
            photos = [file for file in photos if not file.is_commercial]
        return [file.risk.name for file in photos if searcher not in file.searchers]

    def count_without_opinion(self) -> int:
        """Count the published photos that no other model has searched."""
        return sum(not file.searchers for file in self._list_photos())

    def _list_photos(self) -> list[QueuedFile]:
        return [file for file in self.files if file.shows and file.risk.frame is None]


def _is_for_review(record: Record) -> bool:
    return record.cause != PRUNED and record.status in ("published", "failed")


class Queue:
    """Keeps a snapshot of a delivery. Only changed records are read again."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery, self._lock = delivery, threading.Lock()
        self._stored = QueueFiles(delivery.work)
        #: By the stamp of its record, each file. A pruned or damaged one is None.
        self._known: dict[str, QueuedFile | None] = {}
        self._snapshot, self._due_s, self._is_long = Snapshot([], 1), -math.inf, False
        self._error: Exception | None = None

    def peek(self) -> Snapshot:
        """Return a snapshot at once. A long queue is brought up to date in the background."""
        if not self.read_ahead():
            return self.read()
        if error := self._error:
            self._error = None
            raise error
        return self._snapshot

    def read_ahead(self) -> bool:
        """Return whether the queue is long, and if so, start any reading that is due."""
        self._is_long = self._is_long or self._stored.has_more_records(_SHORT)
        if self._is_long and time.monotonic() > self._due_s and self._lock.acquire(blocking=False):
            threading.Thread(target=self._refresh_and_unlock, daemon=True).start()
        return self._is_long

    def read(self, fresh: bool = False) -> Snapshot:
        """Return a whole snapshot. Unless `fresh` is set, it may be up to `_MAX_AGE_S` old."""
        with self._lock:
            if fresh or time.monotonic() > self._due_s:
                self._refresh()
            return self._snapshot

    def list_run(self, run: str, fresh: bool = False) -> set[str]:
        """List the published files of a run."""
        ranked = self.read(fresh).ranked
        return {risk.name for risk in ranked if risk.run == run and not risk.withdrawn}

    def expire(self) -> None:
        """Make the next request read the records again, and say that they have changed."""
        self._due_s, self._snapshot.unread = -math.inf, max(self._snapshot.unread, 1)

    def _refresh_and_unlock(self) -> None:
        try:
            self._refresh()
        except Exception as error:
            self._error = error
        finally:
            self._lock.release()

    def _refresh(self) -> None:
        started_s = time.monotonic()
        listed, searched = self._stored.stamp_records(), self._stored.list_opinions()
        age_s = min(_AGE_FACTOR * (time.monotonic() - started_s), _MAX_AGE_S)
        known = {
            stamp: file
            for stamp, file in (self._known or self._read_stored()).items()
            if stamp in listed and (not file or file.searchers == searched.get(file.shows, ()))
        }
        unread, frames = [stamp for stamp in listed if stamp not in known], 0
        for done, stamp in enumerate(unread):
            # The pages show what there is, each time that it has doubled.
            if len(unread) > _SHORT and done >= _SHORT // 4 and done.bit_count() == 1:
                self._snapshot = Snapshot(filter(None, known.values()), len(unread) - done)
            known[stamp] = None
            if (record := Record.load(listed[stamp])) and _is_for_review(record):
                by = searched.get(record.upright_picture, ())
                known[stamp] = _summarise(self._delivery, record, by)
                frames += record.frames or 1
        if unread or self._snapshot.unread or len(known) != len(self._known):
            self._snapshot = Snapshot(filter(None, known.values()))
        self._known, self._due_s = known, time.monotonic() + age_s
        if frames > _SHORT:
            self._stored.save_summaries(_VERSION, map(_SUMMARY.dump_python, known.items()))

    def _read_stored(self) -> dict[str, QueuedFile | None]:
        try:
            return dict(map(_SUMMARY.validate_python, self._stored.read_summaries(_VERSION)))
        except ValidationError:
            return {}
