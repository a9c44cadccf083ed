"""Choosing a threshold for each class from costs and an area budget."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

from streetveil.evaluate import coverage
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.headline import Headline
from streetveil.evaluate.scenes import Floats, Predictions, Scenes
from streetveil.kinds import MAIN_KINDS, ClassThresholds, Kind
from streetveil.settings import MAX_THRESHOLD, Costs, Settings

FORMAT_VERSION = 1
_GRID_POINTS = 160
_LARGER_BUDGETS = (1.5, 2, 4)
_POOR_RECALL = 0.5

Binding = Literal["area budget", "candidate floor", "nothing fits"]


def miss_cost(costs: Costs) -> float:
    """What one missed object is expected to cost."""
    return costs.recognisable * costs.complaint_chance * costs.complaint_cost


def false_cost(costs: Costs) -> float:
    """What one needless blur is expected to cost."""
    return costs.spoils_chance * costs.noticed_chance * costs.spoiled_cost


def cost_ratio(costs: Costs) -> float:
    """The chance of being real above which blurring one box costs less than leaving it."""
    return false_cost(costs) / ((false_cost(costs) + miss_cost(costs)) or 1)


def fit_unusable_curve(costs: Costs) -> tuple[float, float]:
    """Fit a and b in: chance of being unusable = a * (blurred area in percent) ** b."""
    shares, chances = np.array(costs.ratings).T
    power, log_scale = np.polyfit(np.log(100 * shares), np.log(chances), 1)
    return math.exp(log_scale), float(power)


def expected_cost(costs: Costs, recall: Floats | float, share: Floats | float) -> Floats:
    """What misses and blur are expected to cost a picture, at this recall and blurred share."""
    scale, power = fit_unusable_curve(costs)
    unusable = np.minimum(scale * (100 * np.asarray(share) + 1e-12) ** power, 1)
    cost_of_misses = costs.objects_per_picture * (1 - recall) * miss_cost(costs)
    return np.asarray(cost_of_misses + costs.unusable_cost * unusable)


class _Curve:
    """The sum of an amount over the boxes that reach a threshold, as a function of it."""

    def __init__(self, scores: Floats, amounts: Floats) -> None:
        order = np.argsort(-scores, kind="stable")
        self.scores = scores[order]
        self._sums = np.concatenate([[0], np.cumsum(amounts[order])])

    def at(self, thresholds: Floats | float) -> Floats:
        count = np.searchsorted(-self.scores, -np.asarray(thresholds), "right")
        return np.asarray(self._sums[count])

    def threshold_for(self, cap: float, floor: float) -> float:
        """The lowest threshold whose sum is within `cap`, interpolated in log space."""
        fitting = int(np.searchsorted(self._sums, cap * (1 + 1e-9), "right")) - 1
        if fitting >= len(self.scores):
            return floor
        over = max(float(self.scores[max(fitting, 0)]), 1e-9)
        # A threshold keeps either all boxes of equal score or none of them.
        fitting = int(np.searchsorted(-self.scores, -over, "left"))
        if not fitting or self._sums[fitting] <= 0:
            return over * 1.001
        sums = np.log([self._sums[fitting], float(self.at(over))])
        between = np.interp(math.log(cap), sums, np.log([self.scores[fitting - 1], over]))
        return min(max(math.exp(between), over * 1.001), float(self.scores[fitting - 1]))


@dataclass(frozen=True)
class Point:
    """Thresholds by class, with their area, recall and cost. Recall and cost need labels."""

    thresholds: dict[str, float]
    blurred_share: float
    recall: float | None
    recall_by_class: dict[str, float]
    cost_per_picture: float | None


@dataclass(frozen=True)
class Calibration:
    """Thresholds by cost ratio, by least cost, and within the area budget (`chosen`).

    `larger` holds the results for some larger budgets. With labels, `headline` is measured at the
    chosen thresholds, and `headline_before` at those that were in use.
    """

    miss_cost: float
    false_cost: float
    unusable_scale: float
    unusable_power: float
    floor: float
    by_cost_ratio: Point
    least_cost: Point | None
    chosen: Point
    cap: float
    binding: Binding
    larger: list[tuple[float, Point]]
    frontier: list[Point]
    notes: list[str]
    headline: Headline | None = None
    headline_before: Headline | None = None

    @property
    def ok(self) -> bool:
        """Whether any threshold that hides something fits the budget."""
        return self.binding != "nothing fits"

    @property
    def report(self) -> dict[str, Any]:
        """The fields as plain values, for JSON."""
        return {"format_version": FORMAT_VERSION, "ok": self.ok, **asdict(self)}


class Calibrator:
    """Chooses thresholds from the area of candidates, and from recall if there are labels."""

    def __init__(
        self,
        scenes: Scenes,
        scene_weight: Floats,
        found: Predictions,
        outcome: MatchResult | None,
        settings: Settings,
        defaults: ClassThresholds,
    ) -> None:
        self._scenes, self._found, self._outcome = scenes, found, outcome
        self._settings, self._defaults = settings, defaults
        self._weight = scene_weight / scene_weight.sum()
        self._areas = [self._area_curve(found[found.kind == kind]) for kind in Kind]
        self._common_area = self._area_curve(found)
        self._recalls, self._objects = _recall_curves(outcome) if outcome else ({}, {})
        scores = np.concatenate([found.score, *(curve.scores for curve in self._recalls.values())])
        self._floor = float(scores.min(initial=MAX_THRESHOLD))

    def _area_curve(self, found: Predictions) -> _Curve:
        shares = coverage.added_shares(self._scenes, found)
        return _Curve(found.score, shares * self._weight[found.scene])

    def _grid(self, kind: Kind) -> Floats:
        """Thresholds worth trying. A class without labels keeps its default."""
        if kind not in self._recalls:
            return np.array([self._defaults[kind]])
        scores = self._recalls[kind].scores
        # All combinations are tried, so each grid is coarser with more than two classes.
        count = round(_GRID_POINTS ** (1 / max(len(self._recalls) - 1, 1)))
        knots = scores[np.linspace(0, len(scores) - 1, min(len(scores), count)).astype(int)]
        spread = np.geomspace(max(self._floor, 1e-9), MAX_THRESHOLD, count)
        return np.unique(np.concatenate([knots, spread]).clip(max=MAX_THRESHOLD))

    def _recall(self, thresholds: Sequence[Floats | float]) -> Floats:
        hits = sum(curve.at(thresholds[kind]) for kind, curve in self._recalls.items())
        return np.asarray(hits / sum(self._objects.values()))

    def _area(self, thresholds: Sequence[Floats | float]) -> Floats:
        """The blurred share, in which an overlap of two classes counts twice."""
        return np.asarray(sum(self._areas[kind].at(thresholds[kind]) for kind in Kind))

    def point(self, thresholds: Sequence[float], exact: bool = True) -> Point:
        """Evaluate some thresholds. Unless `exact`, an overlap of two classes counts twice."""
        share, by_label = (
            float(self._area(thresholds)),
            {k.label: thresholds[k] for k in MAIN_KINDS},
        )
        if exact:
            kept = self._found[self._found.score >= np.array(thresholds)[self._found.kind]]
            share = float(self._area_curve(kept).at(0))
        if not self._recalls:
            return Point(by_label, share, None, {}, None)
        hits = self._count_covered(thresholds)
        recall = sum(hits.values()) / sum(self._objects.values())
        by_class = {kind.label: count / self._objects[kind] for kind, count in hits.items()}
        return Point(
            by_label,
            share,
            recall,
            by_class,
            float(expected_cost(self._settings.costs, recall, share)),
        )

    def _count_covered(self, thresholds: Sequence[float]) -> dict[Kind, float]:
        """Count as `evaluate` does. The curves, which guide the search, miss joint coverage."""
        assert self._outcome is not None
        labelled, found = self._outcome.labelled, self._outcome.predictions
        kept = found[found.score >= np.array(thresholds)[found.kind]]
        truth = labelled.truth
        covered = truth.counted & coverage.find_covered(labelled.scenes, truth, kept)
        weight = labelled.weight * covered
        return {kind: float(weight[truth.kind == kind].sum()) for kind in self._recalls}

    def least_cost(self, rivals: Sequence[Point]) -> Point | None:
        """The thresholds with the least expected cost, whatever area they take.

        The curves that guide the search miss joint coverage, so one of `rivals` may cost less.
        """
        if not self._recalls:
            return None
        grids = np.meshgrid(*map(self._grid, Kind))
        cost = expected_cost(self._settings.costs, self._recall(grids), self._area(grids))
        found = self.point([float(grid.flat[cost.argmin()]) for grid in grids])
        return min(found, *rivals, key=_cost_of)

    def fit_budget(self, cap: float) -> list[float]:
        """Find the thresholds with the most recall whose dilated area fits `cap`."""
        if not self._recalls:
            common = self._common_area.threshold_for(cap, self._floor)
            return [min(common, MAX_THRESHOLD)] * len(Kind)
        # One class takes whatever area is left by each choice for the others.
        solved, options = min(self._recalls), []
        grids = ([math.inf] if kind == solved else self._grid(kind).tolist() for kind in Kind)
        for choice in product(*grids):
            thresholds, left = list(choice), cap - float(self._area(choice))
            if left > 0:
                thresholds[solved] = self._areas[solved].threshold_for(left, self._floor)
            fits, recall = thresholds[solved] <= MAX_THRESHOLD, float(self._recall(thresholds))
            # At equal recall, the most even thresholds are likeliest to hold on other imagery.
            main = [thresholds[kind] for kind in MAIN_KINDS]
            rank = (fits, round(recall, 12), -max(main), -min(main))
            options.append((*rank, thresholds))
        return [min(threshold, MAX_THRESHOLD) for threshold in max(options)[-1]]

    def calibrate(self) -> Calibration:
        """Choose thresholds by cost ratio, by least cost, and within the area budget."""
        costs, cap, floor = self._settings.costs, self._settings.area_budget, self._floor
        thresholds = self.fit_budget(cap)
        chosen = self.point(thresholds)
        binding: Binding = "area budget"
        if chosen.blurred_share > cap * (1 + 1e-9) or (
            len(self._found) and not (chosen.blurred_share or chosen.recall)
        ):
            binding = "nothing fits"
        elif all(thresholds[kind] <= floor for kind in self._recalls or MAIN_KINDS):
            binding = "candidate floor"

        most = max(float(self._common_area.at(0)), 4 * cap)
        fitted = [self.fit_budget(area) for area in np.geomspace(cap / 8, most, 24).tolist()]
        frontier = [self.point(one, exact=False) for one in fitted]
        cheapest = self.point(fitted[frontier.index(min(frontier, key=_cost_of))])
        larger = {cap * by: self.point(self.fit_budget(cap * by)) for by in _LARGER_BUDGETS}
        by_ratio = self.point([cost_ratio(costs)] * len(Kind))
        return Calibration(
            miss_cost(costs),
            false_cost(costs),
            *fit_unusable_curve(costs),
            floor=floor,
            by_cost_ratio=by_ratio,
            least_cost=self.least_cost([chosen, *larger.values(), cheapest, by_ratio]),
            chosen=chosen,
            cap=cap,
            binding=binding,
            larger=list(larger.items()),
            frontier=frontier,
            notes=self._notes(chosen),
        )

    def _notes(self, chosen: Point) -> list[str]:
        if chosen.recall is None:
            return [
                "There are no labels, so recall is unknown. Audit the result before you rely on it."
            ]
        notes = [
            f"No {kind.label} is labelled, so that class keeps its threshold."
            for kind in MAIN_KINDS
            if kind not in self._recalls
        ]
        if chosen.recall < _POOR_RECALL:
            notes.append(
                "At this budget most objects stay exposed. The objects themselves may fill more of"
                " these pictures than the budget allows: measure area on your streets with"
                " --streets, or raise it."
            )
        return notes


def _cost_of(point: Point) -> float:
    return point.cost_per_picture or 0.0


def _recall_curves(outcome: MatchResult) -> tuple[dict[Kind, _Curve], dict[Kind, float]]:
    """An object counts at thresholds up to the score of its matched box, if that box covers it."""
    labelled, found, by = outcome.labelled, outcome.predictions, outcome.matches.by
    truth, curves, objects = labelled.truth, {}, {}
    for kind in labelled.kinds:
        own = truth.counted & (truth.kind == kind)
        rows = np.flatnonzero(own & (by >= 0))
        rects = labelled.scenes.align_boxes(
            truth.scene[rows], found.rect[by[rows]], truth.xyxy[rows]
        )
        labels = labelled.scenes.clip_boxes(truth.scene[rows], truth.xyxy[rows])
        rows = rows[coverage.covers(rects, labels)]
        curves[kind] = _Curve(found.score[by[rows]], labelled.weight[rows])
        objects[kind] = float(labelled.weight[own].sum())
    return curves, objects
