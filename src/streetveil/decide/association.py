"""Recovering what one view missed from the views before and after it.

A seed is a confident candidate, which is looked for in nearby views. Decisions come out in order,
a fixed number of views behind the input, so memory does not grow with the length of a run.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np
import scipy

from streetveil.decide.fallback import Link, Reprojection, locate_seed, reproject_seed
from streetveil.decide.matching import PosedView, SeedRanges, estimate_ranges, match_costs
from streetveil.decide.threshold import Decision, passes_threshold
from streetveil.geometry import boxes
from streetveil.kinds import Kind
from streetveil.regions import Flag, Reason, Region
from streetveil.settings import Association, Settings

# A candidate with at least this score is credible. Below it, each halving adds to a match's cost.
_CREDIBLE_SCORE = 0.2
_SCORE_WEIGHT = 1.5
# A match with a weak candidate that costs more than this is probably a coincidence. The limit is
# higher in a view with hardly any other weak candidates, where coincidences are rare.
_MAX_WEAK_COST = 7.0
_CLEAR_VIEW_ALLOWANCE = 3.0
_SMALL_BOX_ALLOWANCE = 3.0
# A rival costs nearly as little as a seed's match and lies within this many box sizes of it. It is
# redacted too, as in a crowd the match may be the wrong person. Clutter widens that distance,
# since it makes a chance match likelier.
_RIVAL_MARGIN, _RIVAL_SIZES = 4.0, 12.0
_SEEDS_AT_ONCE = 16
_NO_MATCH = 1e6
_COVERED_SHARE = 0.9


@dataclass(eq=False)
class _Slot:
    """A view that is still open to additions. Most dicts are keyed by an object's identity.

    Attributes:
        identities: Each candidate's identity, keyed by its row.
        links: The best match that any seed of the object made here, and how many views away it was.
        fallbacks: Without a match: the seed's distance in time, its class and its reprojection.
        searches: Whether a nearest neighbour's seed found a candidate here.
    """

    view: PosedView
    identities: dict[int, str] = field(default_factory=dict)
    links: dict[str, tuple[int, Link]] = field(default_factory=dict)
    fallbacks: dict[str, tuple[float, int, Reprojection]] = field(default_factory=dict)
    searches: dict[str, bool] = field(default_factory=dict)
    places_m: dict[str, tuple[float, float]] = field(default_factory=dict)


class Associator:
    """Association over one sequence of views, in order of time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reach = settings.association.window_frames * settings.association.enabled
        self._slots: deque[_Slot] = deque()
        self._seeded = 0  # How many slots have had their seeds propagated.

    def add(self, view: PosedView) -> Iterator[Decision]:
        """Take the next view, and decide those that no further one can change."""
        self._slots.append(_Slot(view))
        if len(self._slots) - self._seeded > self._reach:
            self._seed_next()
        if self._seeded > self._reach:
            self._seeded -= 1
            yield _decide_view(self._slots.popleft(), self._settings.dilation)

    def finish(self) -> Iterator[Decision]:
        """Decide the rest, and be ready for another sequence."""
        while self._seeded < len(self._slots):
            self._seed_next()
        self._seeded = 0
        while self._slots:
            yield _decide_view(self._slots.popleft(), self._settings.dilation)

    def _seed_next(self) -> None:
        settings, at = self._settings.association, self._seeded
        self._seeded += 1
        slot = self._slots[at]
        view = slot.view
        confident = passes_threshold(view.found, view.thresholds)
        confident &= view.found.score >= settings.seed_score
        near = [
            (index - at, other)
            for index, other in enumerate(self._slots)
            if 0 < abs(index - at) <= self._reach
            and abs(other.view.time_s - view.time_s) <= settings.window_s
        ]
        if confident.any() and near:
            seeds = estimate_ranges(view, np.flatnonzero(confident), settings)
            _propagate_seeds(slot, seeds, near, settings)


def associate(views: Iterable[PosedView], settings: Settings) -> Iterator[Decision]:
    """Yield a decision for each view of one sequence."""
    associator = Associator(settings)
    for view in views:
        yield from associator.add(view)
    yield from associator.finish()


def _propagate_seeds(
    slot: _Slot, seeds: SeedRanges, near: list[tuple[int, _Slot]], settings: Association
) -> None:
    """Match or reproject a view's seeds into its neighbours, given with their signed steps."""
    view, near = slot.view, sorted(near, key=lambda pair: (abs(pair[0]), pair[0]))
    matches = {step: _match_seeds(seeds, other.view, settings) for step, other in near}
    for at, row in enumerate(seeds.rows.tolist()):
        links = {step: match[at] for step, match in matches.items() if at in match}
        links = _drop_inconsistent(links)
        names = (other.identities.get(links[step].row) for step, other in near if step in links)
        known = slot.identities.get(row) or next(filter(None, names), None)
        kind = view.found.kind[row]
        identity = slot.identities[row] = known or view.canvas.identity(kind, view.found.xyxy[row])
        # Only credible matches are used to place a fallback: a weak match can be chance.
        sure = {step: link for step, link in links.items() if link.score >= _CREDIBLE_SCORE}
        estimate = locate_seed(seeds, at, list(sure.values()), settings)
        point_m = view.pose.position_m + estimate.range_m * view.directions[row]
        east, north, _ = point_m.round(2).tolist()
        slot.places_m[identity] = (east, north)
        for step, other in near:
            between = min([0, *sure]) < step < max([0, *sure])
            if step in links:
                _record_link(other, identity, abs(step), links[step])
            elif abs(step) == 1 or between:
                projected = reproject_seed(view, row, estimate, other.view, between)
                apart_s = abs(other.view.time_s - view.time_s)
                if projected and abs(step) == 1:
                    other.searches.setdefault(identity, False)
                nearest_s = other.fallbacks.get(identity, (np.inf,))[0]
                if projected and settings.fallback and apart_s < nearest_s:
                    other.fallbacks[identity] = (apart_s, kind, projected)


def _drop_inconsistent(links: dict[int, Link]) -> dict[int, Link]:
    """Drop distant driving matches of a vehicle that two views show parked: they are chance."""
    parked = sum(link.score >= _CREDIBLE_SCORE and not link.driving for link in links.values()) > 1
    if not parked:
        return links
    return {step: link for step, link in links.items() if not link.driving or abs(step) <= 1}


def _record_link(slot: _Slot, identity: str, steps: int, link: Link) -> None:
    slot.identities.setdefault(link.row, identity)
    if steps == 1:
        slot.searches[identity] = True
    before = slot.links.get(identity)
    if before is None or (steps, link.cost) < (before[0], before[1].cost):
        slot.links[identity] = (steps, link)


def _match_seeds(seeds: SeedRanges, view: PosedView, settings: Association) -> dict[int, Link]:
    """Match seeds to a view's candidates, one to one."""
    if not len(view.found):
        return {}
    starts = range(0, len(seeds.rows), _SEEDS_AT_ONCE)
    parts = [match_costs(seeds, slice(at, at + _SEEDS_AT_ONCE), view, settings) for at in starts]
    driving = np.concatenate([part.driving for part in parts])
    weakness = np.log(_CREDIBLE_SCORE / view.found.score.clip(1e-3, _CREDIBLE_SCORE))
    cost = np.concatenate([part.cost for part in parts]) + _SCORE_WEIGHT * weakness
    most = _MAX_WEAK_COST + _CLEAR_VIEW_ALLOWANCE * np.exp(-view.clutter)
    # A box that is smaller than its seed wastes little area if it is wrong.
    smaller = np.log(seeds.view.angular_sizes[seeds.rows, None] / view.angular_sizes).clip(0, 1)
    cost[(cost > most + _SMALL_BOX_ALLOWANCE * smaller) & (weakness > 0)] = np.inf
    links = {}
    seed_indices, rows = scipy.optimize.linear_sum_assignment(np.minimum(cost, _NO_MATCH))
    for at, row in zip(seed_indices.tolist(), rows.tolist(), strict=True):
        if np.isfinite(cost[at, row]):
            apart = np.linalg.norm(view.directions - view.directions[row], axis=1)
            reach = _RIVAL_SIZES * view.angular_sizes[row] * (1 + view.clutter[row])
            beside = (apart <= reach) & ~driving[at]
            rivals = np.flatnonzero(beside & (cost[at] <= cost[at, row] + _RIVAL_MARGIN)).tolist()
            links[at] = Link(view, row, float(cost[at, row]), bool(driving[at, row]), tuple(rivals))
    return links


def _decide_view(slot: _Slot, dilation: float) -> Decision:
    view, canvas, found = slot.view, slot.view.canvas, slot.view.found
    strong = passes_threshold(found, view.thresholds)
    regions: list[Region] = []
    promoted = {row for _, link in slot.links.values() for row in (link.row, *link.rivals)}
    for row in sorted({*np.flatnonzero(strong).tolist(), *promoted}):
        reason: Reason = "detected" if strong[row] else "promoted"
        region = canvas.candidate_region(found, row, dilation, reason, slot.identities.get(row))
        regions += [region] if region else []
    flags, present = [], {region.identity for region in regions}
    for identity, (_, kind, projected) in slot.fallbacks.items():
        solid = [region.rect for region in regions if not region.strips]
        rects = np.array(solid, np.float64).reshape(-1, 4)
        hidden = boxes.shared_areas(rects, projected.expected, canvas.wrap_px).max(initial=0)
        if identity in present or hidden >= _COVERED_SHARE * boxes.areas(projected.expected):
            continue
        label = Kind(kind).label
        if projected.cover is None:
            x0, y0, x1, y1 = projected.expected.round(1).tolist()
            flags.append(Flag(f"a neighbouring view saw a {label} about here", (x0, y0, x1, y1)))
        elif region := canvas.region(projected.cover, dilation, label, "reprojected", identity):
            regions.append(region)
    empty = list(slot.searches.values()).count(False)
    return Decision(regions, flags, len(slot.searches), empty, slot.places_m)
