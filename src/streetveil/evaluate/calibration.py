"""From costs and an area budget to a threshold for each class."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from typing import Any, Literal

import numpy as np

from streetveil.evaluate import coverage
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.scenes import Floats, Predictions, Scenes
from streetveil.kinds import ClassThresholds, Kind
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
    """The chance of being real above which a box is worth blurring, taken on its own."""
    return false_cost(costs) / ((false_cost(costs) + miss_cost(costs)) or 1)


def fit_unusable_curve(costs: Costs) -> tuple[float, float]:
    """The a and b of: chance of being unusable = a * (blurred area in percent) ** b."""
    shares, chances = np.array(costs.ratings).T
    power, log_scale = np.polyfit(np.log(100 * shares), np.log(chances), 1)
    return math.exp(log_scale), float(power)


class _Falling:
    """A sum over the boxes that reach a threshold."""

    def __init__(self, scores: Floats, amounts: Floats) -> None:
        order = np.argsort(-scores, kind="stable")
        self.scores = scores[order]
        self._sums = np.concatenate([[0], np.cumsum(amounts[order])])

    def at(self, thresholds: Floats | float) -> Floats:
        return np.asarray(
            self._sums[np.searchsorted(-self.scores, -np.asarray(thresholds), "right")]
        )

    def threshold_for(self, cap: float, floor: float) -> float:
        """The lowest threshold whose sum is within `cap`, interpolated in log space."""
        fitting = int(np.searchsorted(self._sums, cap * (1 + 1e-9), "right")) - 1
        if fitting >= len(self.scores):
            return floor
        over = max(float(self.scores[max(fitting, 0)]), 1e-9)
        # Boxes of equal score come in together.
        fitting = int(np.searchsorted(-self.scores, -over, "left"))
        if not fitting or self._sums[fitting] <= 0:
            return over * 1.001
        sums = np.log([self._sums[fitting], float(self.at(over))])
        between = np.interp(math.log(cap), sums, np.log([self.scores[fitting - 1], over]))
        return min(max(math.exp(between), over * 1.001), float(self.scores[fitting - 1]))


@dataclass(frozen=True)
class Point:
    """Thresholds by class, and what they give. The rest is None without labels."""

    thresholds: dict[str, float]
    blurred_share: float
    recall: float | None
    recall_by_class: dict[str, float]
    cost_per_picture: float | None


@dataclass(frozen=True)
class Calibration:
    """The three steps. `chosen` is the last, and `larger` what some larger budgets would buy."""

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

    @property
    def ok(self) -> bool:
        """Whether any threshold that hides something fits the budget."""
        return self.binding != "nothing fits"

    @property
    def report(self) -> dict[str, Any]:
        """The same as plain values."""
        return {"format_version": FORMAT_VERSION, "ok": self.ok, **asdict(self)}


class Calibrator:
    """Area from some scenes' candidates, and recall from labels if there are any."""

    def __init__(
        self,
        scenes: Scenes,
        scene_weight: Floats,
        found: Predictions,
        judgement: MatchResult | None,
        settings: Settings,
        defaults: ClassThresholds,
    ) -> None:
        self._scenes, self._found = scenes, found
        self._settings, self._defaults = settings, defaults
        self._weight = scene_weight / scene_weight.sum()
        self._areas = [self._area_curve(found[found.kind == kind]) for kind in Kind]
        self._common_area = self._area_curve(found)
        self._recalls, self._objects = _recall_curves(judgement) if judgement else ({}, {})
        self._floor = float(
            np.concatenate([found.score, *(one.scores for one in self._recalls.values())]).min(
                initial=MAX_THRESHOLD
            )
        )

    def _area_curve(self, found: Predictions) -> _Falling:
        return _Falling(
            found.score, coverage.added_shares(self._scenes, found) * self._weight[found.scene]
        )

    def _grid(self, kind: Kind) -> Floats:
        """Thresholds worth trying. A class without labels keeps its own."""
        if kind not in self._recalls:
            return np.array([self._defaults[kind]])
        scores = self._recalls[kind].scores
        # The grids are crossed, so each is coarser if there are more than two.
        count = round(_GRID_POINTS ** (1 / max(len(self._recalls) - 1, 1)))
        knots = scores[np.linspace(0, len(scores) - 1, min(len(scores), count)).astype(int)]
        spread = np.geomspace(max(self._floor, 1e-9), MAX_THRESHOLD, count)
        return np.unique(np.concatenate([knots, spread]).clip(max=MAX_THRESHOLD))

    def _recall(self, thresholds: Sequence[Floats | float]) -> Floats:
        hits = sum(curve.at(thresholds[kind]) for kind, curve in self._recalls.items())
        return np.asarray(hits / sum(self._objects.values()))

    def _cost(self, recall: Floats | float, share: Floats | float) -> Floats:
        costs = self._settings.costs
        scale, power = fit_unusable_curve(costs)
        unusable = np.minimum(scale * (100 * np.asarray(share) + 1e-12) ** power, 1)
        return np.asarray(
            costs.objects_per_picture * (1 - recall) * miss_cost(costs)
            + costs.unusable_cost * unusable
        )

    def _area(self, thresholds: Sequence[Floats | float]) -> Floats:
        """The blurred share, in which an overlap of two classes counts twice."""
        return np.asarray(sum(self._areas[kind].at(thresholds[kind]) for kind in Kind))

    def point(self, thresholds: Sequence[float], exact: bool = True) -> Point:
        """What some thresholds give. Unless `exact`, the area is that of `_area`."""
        share, by_label = float(self._area(thresholds)), {k.label: thresholds[k] for k in Kind}
        if exact:
            kept = self._found[self._found.score >= np.array(thresholds)[self._found.kind]]
            share = float(self._area_curve(kept).at(0))
        if not self._recalls:
            return Point(by_label, share, None, {}, None)
        recall = float(self._recall(thresholds))
        by_class = {
            kind.label: float(curve.at(thresholds[kind])) / self._objects[kind]
            for kind, curve in self._recalls.items()
        }
        return Point(by_label, share, recall, by_class, float(self._cost(recall, share)))

    def least_cost(self) -> Point | None:
        """The thresholds with the least expected cost, whatever area they take."""
        if not self._recalls:
            return None
        grids = np.meshgrid(*map(self._grid, Kind))
        cost = self._cost(self._recall(grids), self._area(grids))
        return self.point([float(grid.flat[cost.argmin()]) for grid in grids])

    def within(self, cap: float) -> list[float]:
        """The thresholds with the most recall whose dilated area fits `cap`."""
        if not self._recalls:
            common = self._common_area.threshold_for(cap, self._floor)
            return [min(common, MAX_THRESHOLD)] * len(Kind)
        # One class takes whatever area is left by each choice for the others.
        solved, options = min(self._recalls), []
        for choice in product(
            *([math.inf] if k == solved else self._grid(k).tolist() for k in Kind)
        ):
            thresholds, left = list(choice), cap - float(self._area(choice))
            if left > 0:
                thresholds[solved] = self._areas[solved].threshold_for(left, self._floor)
            fits, recall = thresholds[solved] <= MAX_THRESHOLD, float(self._recall(thresholds))
            # Among equals on these labels, the most even choice is likeliest to hold elsewhere.
            options.append(
                (fits, round(recall, 12), -max(thresholds), -min(thresholds), thresholds)
            )
        return [min(threshold, MAX_THRESHOLD) for threshold in max(options)[-1]]

    def calibration(self) -> Calibration:
        """All three steps."""
        costs, cap, floor = self._settings.costs, self._settings.area_budget, self._floor
        thresholds = self.within(cap)
        chosen = self.point(thresholds)
        binding: Binding = "area budget"
        if chosen.blurred_share > cap * (1 + 1e-9) or (
            len(self._found) and not (chosen.blurred_share or chosen.recall)
        ):
            binding = "nothing fits"
        elif all(thresholds[kind] <= floor for kind in self._recalls or Kind):
            binding = "candidate floor"

        def at_cap(larger: float) -> Point:
            return self.point(self.within(larger), exact=False)

        most = max(float(self._common_area.at(0)), 4 * cap)
        return Calibration(
            miss_cost(costs),
            false_cost(costs),
            *fit_unusable_curve(costs),
            floor=floor,
            by_cost_ratio=self.point([cost_ratio(costs)] * len(Kind)),
            least_cost=self.least_cost(),
            chosen=chosen,
            cap=cap,
            binding=binding,
            larger=[(cap * factor, at_cap(cap * factor)) for factor in _LARGER_BUDGETS],
            frontier=[at_cap(one) for one in np.geomspace(cap / 8, most, 24).tolist()],
            notes=self._notes(chosen),
        )

    def _notes(self, chosen: Point) -> list[str]:
        if chosen.recall is None:
            return [
                "There are no labels, so recall is unknown. Audit the result before you rely on it."
            ]
        notes = [
            f"No {kind.label} is labelled, so that class keeps its threshold."
            for kind in Kind
            if kind not in self._recalls
        ]
        if chosen.recall < _POOR_RECALL:
            notes.append(
                "At this budget most objects stay exposed. The objects themselves may fill more of"
                " these pictures than the budget allows: measure area on your streets with"
                " --streets, or raise it."
            )
        return notes


def _recall_curves(judgement: MatchResult) -> tuple[dict[Kind, _Falling], dict[Kind, float]]:
    """An object counts from the score of the box that finds it, if that box also covers it."""
    labelled, found, by = judgement.labelled, judgement.predictions, judgement.matches.by
    truth, curves, objects = labelled.truth, {}, {}
    for kind in labelled.kinds:
        own = truth.counted & (truth.kind == kind)
        rows = np.flatnonzero(own & (by >= 0))
        rects = labelled.scenes.beside(truth.scene[rows], found.rect[by[rows]], truth.xyxy[rows])
        rows = rows[
            coverage.covers(rects, labelled.scenes.confined(truth.scene[rows], truth.xyxy[rows]))
        ]
        curves[kind], objects[kind] = (
            _Falling(found.score[by[rows]], labelled.weight[rows]),
            float(labelled.weight[own].sum()),
        )
    return curves, objects
