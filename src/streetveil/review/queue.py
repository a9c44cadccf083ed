"""The queue: which published files most need to be reviewed."""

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

# The risk that each adds. For comparison, a near miss just under its threshold adds about 1.
_FALLBACK_RISK, _FLAG_RISK, _OVER_BUDGET_RISK = 0.5, 1.0, 1.0
# Multiplies the blurred share of a picture over the area budget: that is likely a large false box.
_BLURRED_RISK = 40.0
_HIDDEN_SHARE = 0.7
_FRESH_S = 30.0

Concern = Literal["any", "near_misses", "fallbacks", "flags", "over_budget"]


@dataclass(frozen=True, slots=True)
class Risk:
    """A file's place in the queue. A video's near misses are those of its riskiest `frame`."""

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
    """Find the plausible candidates that are neither hidden nor spared on purpose."""
    weak = keep_plausible(found, record.thresholds)
    weak = weak[~passes_threshold(weak, record.thresholds)]
    known = [rect for region in (*frame.regions, *frame.spared) for rect in region.rects]
    rects = np.array(known, float).reshape(-1, 4)
    wrap_px = record.canvas.wrap_px
    hidden = [boxes.shared_areas(rects, xyxy, wrap_px).max(initial=0) for xyxy in weak.xyxy]
    return weak[np.array(hidden) < _HIDDEN_SHARE * boxes.areas(weak.xyxy)]


def assess_risk(delivery: Delivery, record: Record) -> Risk:
    """Score how much a file needs review."""
    worst = (0.0, 0, 0)
    for number, (found, frame) in enumerate(delivery.work.frames(record)):
        weak = find_near_misses(record, found, frame)
        nearness = weak.score / np.array(record.thresholds)[weak.kind]
        worst = max(worst, (float((nearness**2).sum()), -number, len(weak)))
    (risk, minus_frame, count), fallbacks = worst, record.counts.get("reprojected", 0)
    risk += _FALLBACK_RISK * fallbacks + _FLAG_RISK * len(record.flags)
    risk += record.over_budget * (_OVER_BUDGET_RISK + _BLURRED_RISK * record.blurred_share)
    return Risk(
        record.name, record.folder, record.sha256, risk,
        -minus_frame if record.frames else None, count, fallbacks, len(record.flags),
        record.over_budget, record.blurred_share,
    )  # fmt: skip


def filter_queue(ranked: Iterable[Risk], concern: Concern, text: str) -> list[Risk]:
    """Keep the files that have the `concern`, and have `text` in their name or run."""
    risks = (risk for risk in ranked if concern == "any" or getattr(risk, concern))
    return [risk for risk in risks if text.casefold() in f"{risk.run}\n{risk.name}".casefold()]


class Queue:
    """Every published file, riskiest first. Only records that have changed are read again."""

    def __init__(self, delivery: Delivery) -> None:
        self._delivery, self._lock = delivery, threading.Lock()
        self._known: dict[object, Risk] = {}
        self._ranked: list[Risk] = []
        self._read_s = -np.inf

    def ranked(self, fresh: bool = False) -> list[Risk]:
        """Return the queue. Unless `fresh` is set, it may be up to `_FRESH_S` seconds old."""
        with self._lock:
            if fresh or time.monotonic() - self._read_s > _FRESH_S:
                self._refresh()
            return self._ranked

    def _refresh(self) -> None:
        known: dict[object, Risk] = {}
        for version, load in self._delivery.work.list_records():
            if version in self._known:
                known[version] = self._known[version]
            elif (record := load()) and record.status == "published":
                known[version] = assess_risk(self._delivery, record)
        self._known, self._read_s = known, time.monotonic()
        self._ranked = sorted(known.values(), key=lambda risk: (-risk.risk, risk.name))
