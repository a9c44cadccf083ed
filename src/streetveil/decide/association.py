"""Recovering what one view missed from the views before and after it.

Views go in and decisions come out in order, a fixed window apart, so memory does not grow with the
length of a run.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

from streetveil.decide.fallback import Landing, Link, land, locate
from streetveil.decide.gating import Fits, Lifted, View, fit, lift
from streetveil.decide.threshold import Decision, passing
from streetveil.geometry import boxes
from streetveil.kinds import Kind
from streetveil.regions import Flag, Reason, Region
from streetveil.settings import Association, Settings

# From this score up, a candidate is as likely to be real as any. Below, each halving costs.
_CREDIBLE_SCORE = 0.2
_SCORE_WEIGHT = 1.5
# A weak candidate that fits nearly as well as a seed's match is redacted too: in a crowd, the
# match may be the neighbour.
_RIVAL_MARGIN = 2.0
_SEEDS_AT_ONCE = 16
_NO_MATCH = 1e6
_COVERED_SHARE = 0.9


@dataclass(eq=False)
class _Slot:
    """A view that is still open to additions."""

    view: View
    identities: dict[int, str] = field(default_factory=dict)
    promoted: set[int] = field(default_factory=set)
    # By identity: how far in time the seed was, its class, and where it lands.
    landings: dict[str, tuple[float, int, Landing]] = field(default_factory=dict)
    # By identity: whether a nearest neighbour's seed found a candidate here.
    searches: dict[str, bool] = field(default_factory=dict)


class Associator:
    """Association over one sequence of views, in order of time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reach = settings.association.window_frames * settings.association.enabled
        self._slots: deque[_Slot] = deque()
        self._seeded = 0  # How many of the slots have had their seeds' turn.

    def add(self, view: View) -> Iterator[Decision]:
        """Take the next view, and decide those that no further one can change."""
        self._slots.append(_Slot(view))
        if len(self._slots) - self._seeded > self._reach:
            self._seed_next()
        if self._seeded > self._reach:
            self._seeded -= 1
            yield _decided(self._slots.popleft(), self._settings.dilation)

    def finish(self) -> Iterator[Decision]:
        """Decide the rest, and be ready for another sequence."""
        while self._seeded < len(self._slots):
            self._seed_next()
        self._seeded = 0
        while self._slots:
            yield _decided(self._slots.popleft(), self._settings.dilation)

    def _seed_next(self) -> None:
        settings, at = self._settings.association, self._seeded
        self._seeded += 1
        slot = self._slots[at]
        view = slot.view
        confident = passing(view.found, view.cutoffs) & (view.found.score >= settings.seed_score)
        near = [
            (abs(index - at), other)
            for index, other in enumerate(self._slots)
            if 0 < abs(index - at) <= self._reach
            and abs(other.view.time_s - view.time_s) <= settings.window_s
        ]
        if confident.any() and near:
            _propagate(slot, lift(view, np.flatnonzero(confident), settings), near, settings)


def associated(views: Iterable[View], settings: Settings) -> Iterator[Decision]:
    """A decision for each view of one sequence."""
    associator = Associator(settings)
    for view in views:
        yield from associator.add(view)
    yield from associator.finish()


def _propagate(
    slot: _Slot, seeds: Lifted, near: list[tuple[int, _Slot]], settings: Association
) -> None:
    view, near = slot.view, sorted(near, key=lambda pair: pair[0])
    matches = [_matched(seeds, other, settings) for _, other in near]
    for at, row in enumerate(seeds.rows.tolist()):
        linked = [
            (other, match[at])
            for (_, other), match in zip(near, matches, strict=True)
            if at in match
        ]
        known = (
            one.identities[r]
            for one, r in [(slot, row), *((o, link.row) for o, link in linked)]
            if r in one.identities
        )
        identity = next(known, None) or view.canvas.identity(
            view.found.kind[row], view.found.xyxy[row]
        )
        slot.identities[row] = identity
        for other, link in linked:
            other.identities.setdefault(link.row, identity)
        # Only what is itself credible may steer a fallback: a weak match can be chance.
        sure = [link for _, link in linked if link.view.found.score[link.row] >= _CREDIBLE_SCORE]
        where = None
        for (steps, other), match in zip(near, matches, strict=True):
            if at in match:
                other.searches.update({identity: True} if steps == 1 else {})
                continue
            where = where or locate(seeds, at, sure, settings)
            landing = land(view, row, where, other.view)
            if landing is None:
                continue
            if steps == 1:
                other.searches.setdefault(identity, False)
            apart_s = abs(other.view.time_s - view.time_s)
            worth_it = settings.fallback and (steps == 1 or landing.cover is not None)
            if worth_it and apart_s < other.landings.get(identity, (np.inf,))[0]:
                other.landings[identity] = (apart_s, view.found.kind[row], landing)


def _matched(seeds: Lifted, slot: _Slot, settings: Association) -> dict[int, Link]:
    """Match seeds to a view's candidates one to one, and promote the weak among them."""
    view = slot.view
    if not len(view.found):
        return {}
    starts = range(0, len(seeds.rows), _SEEDS_AT_ONCE)
    parts: list[Fits] = [
        fit(seeds, slice(at, at + _SEEDS_AT_ONCE), view, settings) for at in starts
    ]
    driving = np.concatenate([part.driving for part in parts])
    weakness = np.log(_CREDIBLE_SCORE / view.found.score.clip(1e-3, _CREDIBLE_SCORE))
    cost: NDArray[np.float64] = (
        np.concatenate([part.cost for part in parts]) + _SCORE_WEIGHT * weakness
    )
    chosen = linear_sum_assignment(np.minimum(cost, _NO_MATCH))
    links = {}
    for at, row in zip(*(side.tolist() for side in chosen), strict=True):
        if np.isfinite(cost[at, row]):
            links[at] = Link(view, row, bool(driving[at, row]))
            rivals = cost[at] <= min(cost[at, row], cost[at].min() + _RIVAL_MARGIN) + _RIVAL_MARGIN
            slot.promoted.update([row, *np.flatnonzero(rivals & ~driving[at]).tolist()])
    return links


def _decided(slot: _Slot, dilation: float) -> Decision:
    view, canvas, found = slot.view, slot.view.canvas, slot.view.found
    strong = passing(found, view.cutoffs)
    regions: list[Region] = []
    for row in sorted({*np.flatnonzero(strong).tolist(), *slot.promoted}):
        kind, xyxy = found.kind[row], found.xyxy[row]
        identity = slot.identities.get(row) or canvas.identity(kind, xyxy)
        reason: Reason = "detected" if strong[row] else "promoted"
        region = canvas.region(
            xyxy, dilation, Kind(kind).label, reason, identity, float(found.score[row])
        )
        regions += [region] if region else []
    flags, present = [], {region.identity for region in regions}
    for identity, (_, kind, landing) in slot.landings.items():
        rects = np.array([region.rect for region in regions], np.float64).reshape(-1, 4)
        hidden = boxes.shared_areas(rects, landing.expected, canvas.wrap_px).max(initial=0)
        if identity in present or hidden >= _COVERED_SHARE * boxes.areas(landing.expected):
            continue
        if landing.cover is None:
            x0, y0, x1, y1 = landing.expected.round(1).tolist()
            flags.append(
                Flag(f"a neighbouring view saw a {Kind(kind).label} about here", (x0, y0, x1, y1))
            )
        elif region := canvas.region(
            landing.cover, dilation, Kind(kind).label, "reprojected", identity
        ):
            regions.append(region)
    return Decision(regions, flags, len(slot.searches), list(slot.searches.values()).count(False))
