"""Tracks through a video, so that an object stays hidden while the detector loses sight of it.

Frames go in and come out in order, a bounded time apart. Boxes are tracked in steady coordinates,
from which the camera's own motion has been taken out, unless the object rides with the camera.
"""

import math
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import scipy
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.decide.threshold import Canvas, passes_threshold
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes
from streetveil.kinds import ClassThresholds, Kind
from streetveil.regions import Reason, Region
from streetveil.settings import Settings

# How far from where it is expected an object may turn up, in its own sizes: at once, and for each
# second unseen. A walking face moves by nine of its sizes a second.
_SLACK_SIZES = 0.6
_DRIFT_SIZES_S = 2.0
_UNKNOWN_SPEED_SIZES_S = 18.0
_MAX_SLACK_SIZES = 4.0
_MAX_SIZE_RATIO = 1.45
# Weak candidates are everywhere, so they must fit better, and cannot carry a track for ever.
_WEAK_STRICTNESS = 0.45
_WEAK_LIMIT_S = 3.0
_WEAK_S_PER_EVIDENCE = 0.2
# One detection of 0.89, or two of 0.74.
_CONFIDENT_EVIDENCE = 2.0
# Four detections of 0.9. A false track's boxes vary so much that completing them only adds area.
_SURE_EVIDENCE = 8.0
# A track that never reaches this score is mostly false. It gets additions only if they are cheap.
_CREDIBLE_SCORE, _CHEAP_PX = 0.5, 32
# A box this much shorter than another of its track, this long ago at most, has lost part of it.
_SHRUNK, _REMEMBERED_S = 0.9, 0.3
# A slighter change of size is enough to falsify its speed.
_ECLIPSED = 0.96
# A box's sides flicker by about this much, which is enough to bare the edge of a small object.
_FLICKER_PX = 1.0
_LOOK_BACK_S = 1.0
_MAX_HELD_FRAMES = 2000
_VELOCITY_SIGHTINGS = 5
# A box that nobody saw is grown by this share of its size, each side, for each second from one
# that somebody did.
_GROWTH_S = 0.2
_NO_MATCH = 1e6


@dataclass(frozen=True, eq=False)
class FrameCandidates:
    """One frame's candidates, and the camera's motion since the frame before."""

    time_s: float
    found: Candidates
    shift_xy: tuple[float, float] = (0.0, 0.0)
    cut: bool = False


@dataclass(eq=False)
class _Slot:
    """A frame that is still open to additions."""

    number: int
    moment: FrameCandidates
    offset: Boxes  # The camera's motion so far, as a shift of four corners.
    free: NDArray[np.bool_]
    regions: list[Region] = field(default_factory=list)

    @property
    def time_s(self) -> float:
        return self.moment.time_s


@dataclass(frozen=True, eq=False)
class _Sighting:
    number: int
    time_s: float
    xyxy: Boxes
    offset: Boxes
    whole: Boxes  # With any part that the box seems to have lost.


@dataclass(eq=False)
class _Track:
    identity: str
    kind: int
    recent: deque[_Sighting]  # The last few, in the direction in which it is being followed.
    first: list[_Sighting]
    detected_s: float
    evidence: float = 0.0  # The sum of its detections' log odds, where they are above even.
    rides: bool = False  # With the camera, as whoever holds it does.
    remembered: deque[_Sighting] = field(default_factory=deque)

    def __post_init__(self) -> None:
        self.remembered.extend(self.recent)

    @property
    def confident(self) -> bool:
        return self.evidence >= _CONFIDENT_EVIDENCE

    @property
    def patience_s(self) -> float:
        """How long weak candidates may carry it. A false track has little evidence to spend."""
        return min(self.evidence * _WEAK_S_PER_EVIDENCE, _WEAK_LIMIT_S)

    def add(self, sighting: _Sighting) -> None:
        self.recent.append(sighting)
        self.remembered.append(sighting)
        while abs(sighting.time_s - self.remembered[0].time_s) > _REMEMBERED_S:
            self.remembered.popleft()
        if len(self.recent) > 2:
            first, *inner, last = self.recent
            wobble = np.zeros(2)
            for one in inner:
                share = (one.time_s - first.time_s) / ((last.time_s - first.time_s) or 1)
                off = one.xyxy - first.xyxy - share * (last.xyxy - first.xyxy)
                sway = one.offset - first.offset - share * (last.offset - first.offset)
                wobble += np.abs(boxes.centres(np.array([off, off + sway]))).sum(1)
            self.rides = bool(wobble[1] < wobble[0] / 2)

    def carried(self, sighting: _Sighting, slot: _Slot) -> Boxes:
        """Where a sighting's box would be on another frame, but for the object's own motion."""
        return sighting.xyxy + self.rides * (sighting.offset - slot.offset)

    def expected(self, slot: _Slot, since: _Sighting | None = None) -> Boxes:
        """Where it is on a frame, going on at its recent speed from a sighting or its last."""
        old, new = self.recent[0], self.recent[-1]
        low, high = (self.carried(new, slot) - self.carried(old, slot)).reshape(2, 2)
        # Where something slides over an object, only the side that is still free shows its motion.
        ratio = boxes.sizes(new.xyxy) / boxes.sizes(old.xyxy).clip(1)
        is_eclipsed = (ratio < _ECLIPSED) | (ratio > 1 / _ECLIPSED)
        moved = np.where(is_eclipsed, np.where(abs(low) < abs(high), low, high), (low + high) / 2)
        velocity = np.tile(moved / ((new.time_s - old.time_s) or math.inf), 2)
        since = since or new
        return self.carried(since, slot) + velocity * (slot.time_s - since.time_s)

    def completed(self, xyxy: Boxes, slot: _Slot) -> Boxes:
        """A new box with a margin, and with any part of the object that it has suddenly lost."""
        whole = max(self.remembered, key=lambda one: float(boxes.areas(one.xyxy)))
        moved = self.expected(slot, whole)
        shrunk = np.tile(boxes.sizes(xyxy) < _SHRUNK * boxes.sizes(moved), 2)
        widened = np.where(shrunk, boxes.hull(np.array([xyxy, moved])), xyxy)
        return np.asarray(widened + _FLICKER_PX * np.array([-1, -1, 1, 1]))


def track_objects(
    canvas: Canvas,
    moments: Iterable[FrameCandidates],
    thresholds: ClassThresholds,
    settings: Settings,
) -> Iterator[list[Region]]:
    """The regions of each frame: every detection, and what confident tracks add to them."""
    tracker = _Tracker(canvas, thresholds, settings)
    for moment in _with_lasting_cuts(moments, settings.video.bridge_s):
        if moment.cut:
            yield from tracker.finish()
        yield from tracker.advance(moment)
    yield from tracker.finish()


def _with_lasting_cuts(
    moments: Iterable[FrameCandidates], within_s: float
) -> Iterator[FrameCandidates]:
    """Two cuts close together are a wiper, a lorry or a flash, after which the scene goes on."""
    held: list[FrameCandidates] = []
    last_cut_s = -math.inf
    for moment in moments:
        if held and (moment.time_s - last_cut_s > within_s or len(held) > _MAX_HELD_FRAMES):
            yield from held
            held = []
        if moment.cut and moment.time_s - last_cut_s <= within_s:
            yield from (replace(one, cut=False) for one in (*held, moment))
            held = []
        elif moment.cut or held:
            held.append(moment)
        else:
            yield moment
        last_cut_s = moment.time_s if moment.cut else last_cut_s
    yield from held


class _Tracker:
    def __init__(self, canvas: Canvas, thresholds: ClassThresholds, settings: Settings) -> None:
        self._canvas, self._thresholds, self._settings = canvas, thresholds, settings
        video = settings.video
        self._skipped = video.detect_every - 1
        self._reach = max(video.reach_frames, self._skipped)
        self._bridge_s = video.bridge_s
        self._slots: deque[_Slot] = deque()
        self._tracks: list[_Track] = []
        self._count = 0
        self._offset = np.zeros(4)

    def advance(self, moment: FrameCandidates) -> Iterator[list[Region]]:
        """Take a frame, and give up those that nothing can reach any more."""
        self._offset = self._offset + np.tile(moment.shift_xy, 2)
        slot = _Slot(self._count, moment, self._offset, np.ones(len(moment.found), np.bool_))
        self._count += 1
        self._slots.append(slot)
        for track in [one for one in self._tracks if self._is_lost(one, slot, -1)]:
            self._reach_out(track, 1)
            self._tracks.remove(track)
        strong = passes_threshold(moment.found, self._thresholds)
        waiting = self._follow(self._tracks, slot, strong, 1.0)
        hopeful = [t for t in waiting if t.confident and slot.time_s - t.detected_s <= t.patience_s]
        self._follow(hopeful, slot, ~strong, _WEAK_STRICTNESS)
        for row in np.flatnonzero(strong & slot.free).tolist():
            self._start(slot, row)
        held = self._reach + self._skipped + 3
        while len(self._slots) > _MAX_HELD_FRAMES or (
            len(self._slots) > held
            and slot.time_s - self._slots[held].time_s > 2 * self._bridge_s + _LOOK_BACK_S
        ):
            # What a track adds before its start is best known last, when its speed is.
            for track in self._tracks:
                if track.first and track.first[0].time_s - self._slots[held].time_s <= _LOOK_BACK_S:
                    self._look_back(track)
            yield self._slots.popleft().regions

    def finish(self) -> Iterator[list[Region]]:
        """End all tracks, as at a cut, and give up every frame."""
        for track in self._tracks:
            self._reach_out(track, 1)
        self._tracks = []
        while self._slots:
            yield self._slots.popleft().regions

    def _slot(self, number: int) -> _Slot | None:
        at = number - self._slots[0].number
        return self._slots[at] if 0 <= at < len(self._slots) else None

    def _is_lost(self, track: _Track, slot: _Slot, towards: int) -> bool:
        """Whether the frames between a track's last sighting and this one last too long."""
        last, neighbour = track.recent[-1], self._slot(slot.number + towards)
        if neighbour is None or abs(slot.number - last.number) <= self._skipped + 1:
            return False
        return abs(neighbour.time_s - last.time_s) > self._bridge_s + 1e-6

    def _start(self, slot: _Slot, row: int) -> None:
        found = slot.moment.found
        identity = f"{self._canvas.identity(found.kind[row], found.xyxy[row])}:{slot.number}"
        track = _Track(
            identity, found.kind[row], deque(maxlen=_VELOCITY_SIGHTINGS), [], slot.time_s
        )
        self._tracks.append(track)
        self._take(track, slot, row)
        track.first.append(track.recent[0])

    def _follow(
        self, tracks: list[_Track], slot: _Slot, allowed: NDArray[np.bool_], strictness: float
    ) -> list[_Track]:
        """Give tracks the candidates that fit them, one to one. Return those left without."""
        rows = np.flatnonzero(allowed & slot.free)
        if not tracks or not len(rows):
            return list(tracks)
        found = slot.moment.found[rows]
        expected = np.array([track.expected(slot) for track in tracks])[:, None]
        seen = boxes.wrap_near(found.xyxy - slot.offset, expected, self._canvas.wrap_px)
        size, new_size = (np.sqrt(boxes.areas(one).clip(1)) for one in (expected, seen))
        unseen_s = np.array([abs(slot.time_s - track.recent[-1].time_s) for track in tracks])
        speed = [_DRIFT_SIZES_S if len(t.recent) > 1 else _UNKNOWN_SPEED_SIZES_S for t in tracks]
        slack = np.minimum(_SLACK_SIZES + unseen_s * speed, _MAX_SLACK_SIZES)[:, None] * strictness
        apart = np.linalg.norm(boxes.centres(seen - expected), axis=2) / size
        growth = np.abs(np.log(new_size / size))
        fits = (apart <= slack) & (growth <= np.log(_MAX_SIZE_RATIO) + unseen_s[:, None])
        fits &= np.array([track.kind for track in tracks])[:, None] == found.kind
        # Of two tracks that could have it, the one seen more lately has the better claim.
        cost = np.where(fits, apart + growth + unseen_s[:, None] - 0.3 * found.score, _NO_MATCH)
        pairs = {
            a: b
            for a, b in zip(*scipy.optimize.linear_sum_assignment(cost), strict=True)
            if fits[a, b]
        }
        for at, column in pairs.items():
            self._take(tracks[at], slot, rows[column])
        return [track for at, track in enumerate(tracks) if at not in pairs]

    def _take(self, track: _Track, slot: _Slot, row: int) -> None:
        found, score = slot.moment.found, float(slot.moment.found.score[row])
        slot.free[row] = False
        steady = found.xyxy[row] - slot.offset
        is_detected = score >= self._thresholds[track.kind]
        if is_detected:
            track.detected_s = slot.time_s
        is_credible = score >= _CREDIBLE_SCORE or boxes.areas(steady) <= _CHEAP_PX**2
        if is_detected and (is_credible or track.evidence or self._skipped):
            chance = min(max(score, 0.55), 0.99)
            odds = math.log(chance / (1 - chance))
            # A detection also stands for the frames that were not searched.
            track.evidence += max(odds, _CONFIDENT_EVIDENCE) if self._skipped else odds
        shown = steady
        if track.recent:
            shown = steady = boxes.wrap_near(steady, track.expected(slot), self._canvas.wrap_px)
        if track.recent and track.evidence >= _SURE_EVIDENCE:
            shown = track.completed(steady, slot)
        reason: Reason = "detected" if is_detected else "tracked"
        if row not in found.outlines:
            self._add(track, slot, shown, reason, score)
        elif region := self._canvas.candidate_region(
            found, row, self._settings.dilation, reason, track.identity
        ):
            slot.regions.append(region)
        sighting = _Sighting(slot.number, slot.time_s, steady, slot.offset, shown)
        track.add(sighting)
        if len(track.recent) > 1 and track.evidence:
            self._bridge(track, track.recent[-2], sighting)
        if 0 < len(track.first) < _VELOCITY_SIGHTINGS:
            track.first.append(sighting)

    def _bridge(self, track: _Track, start: _Sighting, end: _Sighting) -> None:
        start, end = (replace(one, xyxy=one.whole) for one in (start, end))
        for number in range(min(start.number, end.number) + 1, max(start.number, end.number)):
            if slot := self._slot(number):
                share = (slot.time_s - start.time_s) / ((end.time_s - start.time_s) or 1)
                unseen_s = min(abs(slot.time_s - start.time_s), abs(slot.time_s - end.time_s))
                between = (1 - share) * track.carried(start, slot) + share * track.carried(
                    end, slot
                )
                self._add(track, slot, _grown(between, unseen_s), "tracked")

    def _look_back(self, track: _Track) -> None:
        """Follow a confident track backwards from its start, as it was followed forwards."""
        first, track.first = track.first, []
        if not track.confident:
            return
        recent = deque(reversed(first), maxlen=_VELOCITY_SIGHTINGS)
        mirror = _Track(
            track.identity, track.kind, recent, [], first[0].time_s, track.evidence, track.rides
        )
        number = first[0].number - 1
        while (slot := self._slot(number)) and not self._is_lost(mirror, slot, 1):
            if first[0].time_s - slot.time_s > min(track.patience_s, _LOOK_BACK_S):
                break
            self._follow([mirror], slot, slot.free, _WEAK_STRICTNESS)
            number -= 1
        self._reach_out(mirror, -1)

    def _reach_out(self, track: _Track, direction: int) -> None:
        """Cover a few frames beyond a track's end, where an object is too cut off to be seen."""
        if track.first:
            self._look_back(track)
        last = track.recent[-1]
        for step in range(1, self._reach + 1 if track.confident else 0):
            slot = self._slot(last.number + direction * step)
            unseen_s = abs(slot.time_s - last.time_s) if slot else 0
            if slot and (unseen_s <= self._bridge_s or step <= self._skipped):
                self._add(track, slot, _grown(track.expected(slot), unseen_s), "tracked")

    def _add(
        self, track: _Track, slot: _Slot, steady: Boxes, reason: Reason, score: float | None = None
    ) -> None:
        label, dilation = Kind(track.kind).label, self._settings.dilation
        region = self._canvas.region(
            steady + slot.offset, dilation, label, reason, track.identity, score
        )
        if region:
            slot.regions.append(region)


def _grown(xyxy: Boxes, unseen_s: float) -> Boxes:
    margin = boxes.sizes(xyxy) * _GROWTH_S * unseen_s
    return np.asarray(xyxy + np.concatenate([-margin, margin]))
