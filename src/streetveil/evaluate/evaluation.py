"""An evaluation: every figure, and whether the launch criteria are met."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from streetveil.errors import UsageError
from streetveil.evaluate import sequences, slices
from streetveil.evaluate.classes import ClassResult, MatchResult, evaluate_class
from streetveil.evaluate.headline import Headline, measure_headline
from streetveil.evaluate.rates import Rate, estimate_rate, miss_rate_for, picture_risk
from streetveil.evaluate.scenes import Floats
from streetveil.evaluate.sequences import Exposure, Views
from streetveil.evaluate.slices import Cell, Traffic
from streetveil.geometry import boxes
from streetveil.kinds import ClassThresholds, Kind

FORMAT_VERSION = 1
CROWD_OBJECTS = 40
_CROWD_RISK = 0.01
_WORST_MISSES = 48


@dataclass(frozen=True)
class Criteria:
    """The launch criteria that an evaluation must meet.

    Attributes:
        limit_per_1000: The most objects in a thousand that may stay exposed, in any cell.
        slices: Attributes to cross with size. By default, `lighting` and `skin_tone` if present.
        require_all_cells: Whether a cell without labels fails.
        max_exposure_s: The longest that any object of a video may show at a stretch.
        fps: The frame rate of videos whose labels and detections do not give one.
        traffic: A CSV with each cell's share of the real traffic.
    """

    limit_per_1000: float = 15.0
    slices: Sequence[str] | None = None
    require_all_cells: bool = False
    max_exposure_s: float | None = None
    fps: float | None = None
    traffic: Path | None = None

    def __post_init__(self) -> None:
        if not 0.001 <= self.limit_per_1000 < 1000:
            raise UsageError(
                "--limit counts misses per 1,000. Give a number from 0.001 to below 1000."
            )
        if not (self.max_exposure_s or 0) >= 0 or not (self.fps is None or 0 < self.fps < 1e6):
            raise UsageError("--max-exposure and --fps must be positive numbers.")


@dataclass(frozen=True)
class Stage:
    """The misses before or after association and tracking."""

    name: str
    missed: Rate
    exposed: Rate
    blurred_share: float
    exposure: list[Exposure]


@dataclass(frozen=True)
class Risk:
    """The chance that a picture exposes someone: as measured, and if misses were independent."""

    measured: Rate
    typical_objects: float
    typical: float
    crowded: float
    miss_rate_for_1_percent_of_crowds: float


@dataclass(frozen=True)
class Miss:
    """An object that stays exposed."""

    file: str
    frame: int | None
    label: str
    xyxy: list[float]


@dataclass(frozen=True)
class Evaluation:
    """docs/evaluation.md defines each figure. `failures` lists the unmet launch criteria."""

    labels: str
    detections: str
    stage: str
    pictures: int
    limit_per_1000: float
    failures: list[str]
    missed: Rate
    exposed: Rate
    blurred_share: float
    classes: list[ClassResult]
    risk: Risk
    margins: list[Cell]
    cells: list[Cell]
    traffic: Traffic | None
    stages: list[Stage]
    views: Views | None
    worst_misses: list[Miss]
    notes: list[str]
    headline: Headline | None = None

    @property
    def ok(self) -> bool:
        """Whether the launch criteria are met."""
        return not self.failures

    @property
    def report(self) -> dict[str, Any]:
        """The fields as plain values, for JSON, without `worst_misses`, which holds positions."""
        figures = {key: value for key, value in asdict(self).items() if key != "worst_misses"}
        return {"format_version": FORMAT_VERSION, "ok": self.ok, **figures}


def evaluate_stages(
    stages: dict[str, MatchResult],
    chosen: str,
    source: str,
    thresholds: ClassThresholds | None,
    criteria: Criteria,
    objects_per_picture: float,
    notes: list[str],
    only: Kind | None = None,
) -> Evaluation:
    """Evaluate the stage named `chosen`. The first of `stages` must be the detector alone."""
    outcome, labelled = stages[chosen], stages[chosen].labelled
    truth, weight, limit = labelled.truth, labelled.weight, criteria.limit_per_1000 / 1000
    axes, strict = slices.choose_axes(labelled.coco, criteria.slices), outcome.matcher.at(0.5)

    def cells_of(crossed: Sequence[slices.Axis]) -> list[Cell]:
        groups = slices.class_groups(truth.kind, crossed, truth.counted)
        return [
            slices.judge_cell(key, estimate_rate(outcome.exposed[rows], weight[rows]), limit)
            for key, rows in groups
        ]

    cells, lengths_s = cells_of(axes), sequences.frame_lengths_s(labelled, criteria.fps)
    summaries = {name: _summarise_stage(name, stages[name], lengths_s) for name in stages}
    own = summaries[chosen]
    failing = slices.find_failing_cells(cells, criteria.require_all_cells)
    failures = [_describe_failure(cell, limit) for cell in failing]
    traffic = None
    if criteria.traffic:
        all_axes = [slices.class_axis(truth.kind), *axes]
        traffic = slices.weigh_by_traffic(
            criteria.traffic, all_axes, truth.counted, outcome.exposed, weight
        )
    return Evaluation(
        labels=labelled.coco.source,
        detections=source,
        stage=chosen,
        pictures=len(labelled.scenes),
        limit_per_1000=criteria.limit_per_1000,
        failures=[*_exposure_failures(own.exposure, criteria.max_exposure_s), *failures],
        missed=own.missed,
        exposed=own.exposed,
        blurred_share=own.blurred_share,
        classes=[
            evaluate_class(outcome, strict, kind, thresholds[kind] if thresholds else None)
            for kind in labelled.kinds
        ],
        risk=_compute_risk(outcome, own.exposed.rate or 0, objects_per_picture),
        margins=[cell for axis in axes for cell in cells_of([axis])],
        cells=cells,
        traffic=traffic,
        stages=list(summaries.values()),
        views=sequences.measure_repeat_misses(next(iter(stages.values()))),
        worst_misses=_worst_misses(outcome),
        notes=notes,
        headline=measure_headline(labelled, outcome.predictions[outcome.predictions.kept], only),
    )


def _summarise_stage(name: str, outcome: MatchResult, lengths_s: Floats) -> Stage:
    counted = outcome.labelled.truth.counted
    weight = outcome.labelled.weight[counted]
    missed = estimate_rate(~outcome.found[counted], weight)
    exposed = estimate_rate(outcome.exposed[counted], weight)
    exposure = sequences.measure_exposures(outcome, lengths_s)
    return Stage(name, missed, exposed, outcome.blurred_share(), exposure)


def _describe_failure(cell: Cell, limit: float) -> str:
    rate = cell.exposed
    if not rate.objects:
        return (
            f"{cell.name}: unmeasured. It needs {cell.labels_needed:,} labels, none of them missed."
        )
    figures = (
        f"{rate.events:,} of {rate.objects:,} exposed, up to {1000 * rate.upper:.1f} per 1,000"
        f" against a limit of {1000 * limit:g}"
    )
    if cell.labels_needed is None:
        return f"{cell.name}: too many misses: {figures}."
    return (
        f"{cell.name}: too few labels to judge: {figures}. It needs {cell.labels_needed:,} more,"
        " none of them missed."
    )


def _exposure_failures(exposure: Sequence[Exposure], limit_s: float | None) -> list[str]:
    if limit_s is None:
        return []
    if not exposure or exposure[0].longest_run_s is None:
        raise UsageError(
            "--max-exposure needs labels with frame and track_id, and a work folder or --fps."
        )
    return [
        f"scenario {tracks.scenario}: an object shows for {tracks.longest_run_s:.2f} s at a"
        f" stretch, against a limit of {limit_s:g} s."
        for tracks in exposure[len(exposure) > 1 :]
        if (tracks.longest_run_s or 0) > limit_s + 1e-9
    ]


def _compute_risk(outcome: MatchResult, miss_rate: float, objects: float) -> Risk:
    labelled = outcome.labelled
    has_exposed = np.zeros(len(labelled.scenes), np.bool_)
    has_exposed[labelled.truth.scene[labelled.truth.counted & outcome.exposed]] = True
    typical, crowded = (picture_risk(miss_rate, count) for count in (objects, CROWD_OBJECTS))
    measured = estimate_rate(has_exposed, labelled.scene_weight)
    return Risk(measured, objects, typical, crowded, miss_rate_for(_CROWD_RISK, CROWD_OBJECTS))


def _worst_misses(outcome: MatchResult) -> list[Miss]:
    """The widest exposed objects, since they are the easiest to recognise."""
    coco = outcome.labelled.coco
    rows = np.flatnonzero(outcome.labelled.truth.counted & outcome.exposed)
    rows = rows[np.argsort(-boxes.sizes(coco.xyxy[rows])[:, 0], kind="stable")[:_WORST_MISSES]]
    return [
        Miss(
            coco.images[coco.image[row]].name,
            int(coco.frame[row]) if coco.frame[row] >= 0 else None,
            slices.class_axis(coco.kind).values[coco.kind[row]],
            coco.xyxy[row].tolist(),
        )
        for row in rows
    ]
