"""The queue: which files most need to be reviewed."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from streetveil.pipeline.delivery import Delivery
from streetveil.review.crops import list_crops
from streetveil.review.marks import find_near_misses
from streetveil.workspace.records import PRUNED, Record
from streetveil.workspace.sign_offs import SignOffs, find_sign_off

# The risk that each adds. For comparison, a near miss just under its threshold adds about 1.
_FALLBACK_RISK, _FLAG_RISK, _OVER_BUDGET_RISK = 0.5, 1.0, 1.0
# Multiplies the blurred share of a picture over the area budget: that is likely a large false box.
_BLURRED_RISK = 40.0
# The records are listed again after so many times as long as that last took, or after `_MAX_AGE_S`.
_AGE_FACTOR, _MAX_AGE_S = 10, 30.0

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
    """

    risk: Risk
    crop_doubts: NDArray[np.float32] = field(default_factory=lambda: np.zeros(0, np.float32))
    position: tuple[tuple[float, float] | None, tuple[float, float]] | None = None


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


def _summarise(delivery: Delivery, record: Record) -> QueuedFile:
    if record.status != "published":
        cause = record.cause or "it failed."
        return QueuedFile(
            Risk(record.name, record.run_id, record.sha256, record.picture, withdrawn=cause)
        )
    doubts = np.array([crop.doubt for crop in list_crops(delivery, record)], np.float32)
    view = record.placement.viewpoint if record.placement else None
    position = (view.lon_lat, view.pose.position_m[:2]) if view else None
    return QueuedFile(assess_risk(delivery, record), doubts, position)


class Queue:
    """Withdrawn files, then all others, riskiest first. Only changed records are read again."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery, self._lock = delivery, threading.Lock()
        self._known: dict[object, QueuedFile] = {}
        self._files: list[QueuedFile] = []
        self._due_s = -np.inf

    def files(self, fresh: bool = False) -> list[QueuedFile]:
        """Return the queue. Unless `fresh` is set, a long one may be up to `_MAX_AGE_S` old."""
        with self._lock:
            if fresh or time.monotonic() > self._due_s:
                self._refresh()
            return self._files

    def ranked(self, fresh: bool = False) -> list[Risk]:
        """Return only the rows of the queue."""
        return [file.risk for file in self.files(fresh)]

    def list_run(self, run: str, fresh: bool = False) -> set[str]:
        """List the published files of a run."""
        return {risk.name for risk in self.ranked(fresh) if risk.run == run and not risk.withdrawn}

    def expire(self) -> None:
        """Make the next request read the records again."""
        self._due_s = -np.inf

    def _refresh(self) -> None:
        started_s = time.monotonic()
        listed = [(file, file.stamp()) for file in self._delivery.work.records.list_files()]
        age_s = min(_AGE_FACTOR * (time.monotonic() - started_s), _MAX_AGE_S)
        known: dict[object, QueuedFile] = {}
        for version in listed:
            if version in self._known:
                known[version] = self._known[version]
            elif (record := Record.load(version[0])) and record.cause != PRUNED:
                known[version] = _summarise(self._delivery, record)
        self._known, self._due_s = known, time.monotonic() + age_s
        self._files = sorted(
            known.values(),
            key=lambda file: (not file.risk.withdrawn, -file.risk.risk, file.risk.name),
        )
