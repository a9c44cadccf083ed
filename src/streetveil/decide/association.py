"""Recovering what one view missed from the views before and after it.

Views go in and decisions come out in order, a fixed window apart, so memory does not grow with the
length of a run.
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

# From this score up, a candidate is as likely to be real as any. Below, each halving costs.
_CREDIBLE_SCORE = 0.2
_SCORE_WEIGHT = 1.5
# A weak candidate that costs more than this is likelier to be chance than the object. In a view
# with hardly any other weak candidates there is little chance, and it may cost more.
_MAX_WEAK_COST = 7.0
_CLEAR_VIEW_ALLOWANCE = 3.0
_SMALL_BOX_ALLOWANCE = 3.0
# One that fits nearly as well as a seed's match, and is within some of its sizes of it, is redacted
# too: in a crowd, the match may be the neighbour. Amid clutter the match may be chance, and
# rivals count from further off.
_RIVAL_MARGIN, _RIVAL_SIZES = 4.0, 12.0
_SEEDS_AT_ONCE = 16
_NO_MATCH = 1e6
_COVERED_SHARE = 0.9


@dataclass(eq=False)
class _Slot:
    """A view that is still open to additions. All but `identities` go by an object's identity.

    Attributes:
        identities: By a candidate's row.
        links: The best match that any seed of the object made here, and how many views away it was.
        landings: Where there was none: how far in time the seed was, its class, and where it lands.
        searches: Whether a nearest neighbour's seed found a candidate here.
    """

    view: PosedView
    identities: dict[int, str] = field(default_factory=dict)
    links: dict[str, tuple[int, Link]] = field(default_factory=dict)
    landings: dict[str, tuple[float, int, Reprojection]] = field(default_factory=dict)
    searches: dict[str, bool] = field(default_factory=dict)
    places_m: dict[str, tuple[float, float]] = field(default_factory=dict)


class Associator:
    """Association over one sequence of views, in order of time."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._reach = settings.association.window_frames * settings.association.enabled
        self._slots: deque[_Slot] = deque()
        self._seeded = 0  # How many of the slots have had their seeds' turn.

    def add(self, view: PosedView) -> Iterator[Decision]:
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
        confident = passes_threshold(view.found, view.thresholds) & (
            view.found.score >= settings.seed_score
        )
        near = [
            (index - at, other)
            for index, other in enumerate(self._slots)
            if 0 < abs(index - at) <= self._reach
            and abs(other.view.time_s - view.time_s) <= settings.window_s
        ]
        if confident.any() and near:
            _propagate(
                slot, estimate_ranges(view, np.flatnonzero(confident), settings), near, settings
            )


def associate(views: Iterable[PosedView], settings: Settings) -> Iterator[Decision]:
    """A decision for each view of one sequence."""
    associator = Associator(settings)
    for view in views:
        yield from associator.add(view)
    yield from associator.finish()


def _propagate(
    slot: _Slot, seeds: SeedRanges, near: list[tuple[int, _Slot]], settings: Association
) -> None:
    """Offer a view's seeds to its neighbours, each given with its signed number of steps."""
    view, near = slot.view, sorted(near, key=lambda pair: (abs(pair[0]), pair[0]))
    matches = [_matched(seeds, other.view, settings) for _, other in near]
    for at, row in enumerate(seeds.rows.tolist()):
        links = _consistent(
            {step: match[at] for (step, _), match in zip(near, matches, strict=True) if at in match}
        )
        names = (other.identities.get(links[step].row) for step, other in near if step in links)
        identity = slot.identities.get(row) or next(filter(None, names), None)
        identity = slot.identities[row] = identity or view.canvas.identity(
            view.found.kind[row], view.found.xyxy[row]
        )
        # Only what is itself credible may steer a fallback: a weak match can be chance.
        sure = {step: link for step, link in links.items() if link.score >= _CREDIBLE_SCORE}
        where = locate_seed(seeds, at, list(sure.values()), settings)
        east, north, _ = (
            (view.pose.position_m + where.range_m * view.directions[row]).round(2).tolist()
        )
        slot.places_m[identity] = (east, north)
        for step, other in near:
            between = min([0, *sure]) < step < max([0, *sure])
            if step in links:
                _link(other, identity, abs(step), links[step])
            elif abs(step) == 1 or between:
                landing = reproject_seed(view, row, where, other.view, between)
                apart_s = abs(other.view.time_s - view.time_s)
                if landing and abs(step) == 1:
                    other.searches.setdefault(identity, False)
                if (
                    landing
                    and settings.fallback
                    and apart_s < other.landings.get(identity, (np.inf,))[0]
                ):
                    other.landings[identity] = (apart_s, view.found.kind[row], landing)


def _consistent(links: dict[int, Link]) -> dict[int, Link]:
    """A vehicle that two views show parked has not driven off in a third: that match is chance."""
    parked = sum(link.score >= _CREDIBLE_SCORE and not link.driving for link in links.values()) > 1
    return {
        step: link
        for step, link in links.items()
        if not (parked and link.driving and abs(step) > 1)
    }


def _link(slot: _Slot, identity: str, steps: int, link: Link) -> None:
    slot.identities.setdefault(link.row, identity)
    if steps == 1:
        slot.searches[identity] = True
    before = slot.links.get(identity)
    if before is None or (steps, link.cost) < (before[0], before[1].cost):
        slot.links[identity] = (steps, link)


def _matched(seeds: SeedRanges, view: PosedView, settings: Association) -> dict[int, Link]:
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
    for at, row in zip(
        *(
            side.tolist()
            for side in scipy.optimize.linear_sum_assignment(np.minimum(cost, _NO_MATCH))
        ),
        strict=True,
    ):
        if np.isfinite(cost[at, row]):
            apart = np.linalg.norm(view.directions - view.directions[row], axis=1)
            reach = _RIVAL_SIZES * view.angular_sizes[row] * (1 + view.clutter[row])
            beside = (apart <= reach) & ~driving[at]
            rivals = np.flatnonzero(beside & (cost[at] <= cost[at, row] + _RIVAL_MARGIN))
            links[at] = Link(
                view, row, float(cost[at, row]), bool(driving[at, row]), tuple(rivals.tolist())
            )
    return links


def _decided(slot: _Slot, dilation: float) -> Decision:
    view, canvas, found = slot.view, slot.view.canvas, slot.view.found
    strong = passes_threshold(found, view.thresholds)
    regions: list[Region] = []
    promoted = {row for _, link in slot.links.values() for row in (link.row, *link.rivals)}
    for row in sorted({*np.flatnonzero(strong).tolist(), *promoted}):
        reason: Reason = "detected" if strong[row] else "promoted"
        region = canvas.candidate_region(found, row, dilation, reason, slot.identities.get(row))
        regions += [region] if region else []
    flags, present = [], {region.identity for region in regions}
    for identity, (_, kind, landing) in slot.landings.items():
        solid = [region.rect for region in regions if not region.strips]
        rects = np.array(solid, np.float64).reshape(-1, 4)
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
    empty = list(slot.searches.values()).count(False)
    return Decision(regions, flags, len(slot.searches), empty, slot.places_m)
