"""The queue: which published files most need a person's eyes."""

import threading
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal

import numpy as np

from streetveil.candidates import Candidates
from streetveil.decide.threshold import keep_plausible, passes_threshold
from streetveil.geometry import boxes
from streetveil.review.delivery import Delivery
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.records import Record

# What each counts for, beside a candidate that is at its very threshold.
_FALLBACK_RISK, _FLAG_RISK, _OVER_BUDGET_RISK = 0.5, 1.0, 1.0
# For a picture that is all blur. Much of it is most likely one large false box.
_BLURRED_RISK = 40.0
_HIDDEN_SHARE = 0.7
_FRESH_S = 30.0

Concern = Literal["any", "near_misses", "fallbacks", "flags", "over_budget"]


@dataclass(frozen=True, slots=True)
class Risk:
    """A file's place in the queue. A video counts by its riskiest `frame`."""

    name: str
    run: str
    sha256: str
    risk: float
    frame: int | None
    near_misses: int
    fallbacks: int
    flags: int
    over_budget: bool
    blurred_share: float


def find_near_misses(record: Record, found: Candidates, frame: FrameRegions) -> Candidates:
    """The plausible candidates that are neither hidden nor spared on purpose."""
    weak = keep_plausible(found, record.thresholds)
    weak = weak[~passes_threshold(weak, record.thresholds)]
    known = [rect for region in (*frame.regions, *frame.spared) for rect in region.rects]
    rects = np.array(known, float).reshape(-1, 4)
    hidden = [
        boxes.shared_areas(rects, one, record.canvas.wrap_px).max(initial=0) for one in weak.xyxy
    ]
    return weak[np.array(hidden) < _HIDDEN_SHARE * boxes.areas(weak.xyxy)]


def assess_risk(delivery: Delivery, record: Record) -> Risk:
    """Weigh one file."""
    worst = (0.0, 0, 0)
    for number, (found, frame) in enumerate(delivery.work.frames(record)):
        weak = find_near_misses(record, found, frame)
        nearness = weak.score / np.array(record.thresholds)[weak.kind]
        worst = max(worst, (float((nearness**2).sum()), -number, len(weak)))
    (risk, before, count), fallbacks = worst, record.counts.get("reprojected", 0)
    risk += _FALLBACK_RISK * fallbacks + _FLAG_RISK * len(record.flags)
    risk += record.over_budget * (_OVER_BUDGET_RISK + _BLURRED_RISK * record.blurred_share)
    return Risk(
        record.name, record.folder, record.sha256, risk,
        -before if record.frames else None, count, fallbacks, len(record.flags),
        record.over_budget, record.blurred_share,
    )  # fmt: skip


def filter_queue(ranked: Iterable[Risk], concern: Concern, text: str) -> list[Risk]:
    """Those that have a concern, and some text in their name or run."""
    return [
        one
        for one in ranked
        if (concern == "any" or getattr(one, concern))
        and text.casefold() in f"{one.run}\n{one.name}".casefold()
    ]


class Queue:
    """Every published file, riskiest first. Only records that have changed are read again."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery, self._lock = delivery, threading.Lock()
        self._known: dict[object, Risk] = {}
        self._ranked: list[Risk] = []
        self._read_s = -np.inf

    def ranked(self, fresh: bool = False) -> list[Risk]:
        """The queue as it was a moment ago or, if it must be `fresh`, as it is."""
        with self._lock:
            if fresh or time.monotonic() - self._read_s > _FRESH_S:
                self._read()
            return self._ranked

    def _read(self) -> None:
        known: dict[object, Risk] = {}
        for version, load in self._delivery.work.list_records():
            if version in self._known:
                known[version] = self._known[version]
            elif (record := load()) and record.status == "published":
                known[version] = assess_risk(self._delivery, record)
        self._known, self._read_s = known, time.monotonic()
        self._ranked = sorted(known.values(), key=lambda risk: (-risk.risk, risk.name))
