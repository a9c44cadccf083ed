"""The figures of one class."""

from dataclasses import dataclass

import numpy as np

from streetveil.evaluate import coverage, matching
from streetveil.evaluate.matching import Matcher, Matches
from streetveil.evaluate.pairing import LabelledScenes
from streetveil.evaluate.rates import Rate, compute_precision, estimate_rate
from streetveil.evaluate.scenes import Floats, Mask, Predictions
from streetveil.evaluate.slices import SIZE_BANDS, size_axis
from streetveil.geometry import boxes
from streetveil.kinds import Kind

_CURVE_POINTS = 200
_WIDTH_QUANTILES = (1, 5, 25, 50, 75, 95)
_DILATION_QUANTILES = (50, 90, 95, 99)


@dataclass(frozen=True, eq=False)
class MatchResult:
    """For each label, whether it was found and whether it stays exposed."""

    labelled: LabelledScenes
    predictions: Predictions
    matcher: Matcher
    matches: Matches
    found: Mask
    exposed: Mask

    @classmethod
    def of(cls, labelled: LabelledScenes, predictions: Predictions) -> "MatchResult":
        """Match predictions to labels, and find the labels that redaction leaves exposed."""
        matcher = Matcher(labelled.scenes, labelled.truth, predictions)
        matches = matcher.at()
        kept = predictions[predictions.kept]
        covered = coverage.find_covered(labelled.scenes, labelled.truth, kept)
        found = matches.values_by_label(predictions.kept) > 0
        return cls(labelled, predictions, matcher, matches, found, ~covered)

    def blurred_share(self, rows: Mask | None = None) -> float:
        """The mean share of a scene that the kept boxes, or some of them, redact together."""
        kept = self.predictions[self.predictions.kept & (True if rows is None else rows)]
        weight = self.labelled.scene_weight
        shares = coverage.added_shares(self.labelled.scenes, kept)
        return float(shares @ weight[kept.scene] / weight.sum())

    def recall_at_false_rate(self, kind: Kind) -> dict[str, float | None]:
        """Recall at one stray box a megapixel, in all and by size, and the score that gives it."""
        own, truth = self.predictions.kind == kind, self.labelled.truth
        strays = self.predictions.score[own & self.matches.stray]
        least = matching.threshold_at_rate(strays, self.labelled.scenes.areas_px.sum() / 1e6)
        rows = truth.counted & (truth.kind == kind)
        hit = self.matches.values_by_label(self.predictions.score)[rows] > least
        band = size_axis(truth.xyxy[rows]).codes
        by_size = {name: estimate_rate(hit[band == at]).rate for at, name in enumerate(SIZE_BANDS)}
        return {"all": estimate_rate(hit).rate, **by_size, "score": least}


@dataclass(frozen=True)
class ClassResult:
    """docs/evaluation.md defines each figure. `curve` holds score, precision and recall."""

    name: str
    threshold: float | None
    missed: Rate
    missed_by_picture: Rate
    exposed: Rate
    found_not_covered: int
    recall: float
    effective_recall: float
    recall_at_iou_50: float
    precision: float | None
    f1: float
    false_boxes_per_picture: float
    blurred_share: float
    recall_at_1_false_per_megapixel: dict[str, float | None]
    width_error_quantiles: dict[int, float]
    dilation_needed_quantiles: dict[int, float]
    ap_at_iou_35: float
    ap_at_iou_50: float
    curve: list[tuple[float, float, float]]


def evaluate_class(
    outcome: MatchResult, strict: Matches, kind: Kind, threshold: float | None
) -> ClassResult:
    """Compute the figures of one class. `strict` holds the matches at IoU 0.5."""
    labelled, found, matches = outcome.labelled, outcome.predictions, outcome.matches
    truth, own = labelled.truth, found.kind == kind
    rows = np.flatnonzero(truth.counted & (truth.kind == kind))
    weight, hit, exposed = labelled.weight[rows], outcome.found[rows], outcome.exposed[rows]
    missed, still_exposed = estimate_rate(~hit, weight), estimate_rate(exposed, weight)
    box_weight = labelled.scene_weight[found.scene] * (own & found.kept)
    false_boxes = float(box_weight[matches.false].sum())
    recall = 1 - (missed.rate or 0)
    precision = compute_precision(float(box_weight[matches.true].sum()), false_boxes)
    labels = truth[rows[hit]]
    near = labelled.scenes.align_boxes(labels.scene, found.xyxy[matches.by[rows[hit]]], labels.xyxy)
    width_errors = boxes.sizes(near)[:, 0] / boxes.sizes(labels.xyxy)[:, 0] - 1
    dilations = coverage.needed_dilations(near, labels.xyxy)
    loose, tight = (
        matching.precision_recall_curve(found.score[own], m.true[own], m.false[own], len(rows))
        for m in (matches, strict)
    )
    count = len(loose[0])
    picks = np.unique(np.linspace(0, count - 1, min(_CURVE_POINTS, count)).astype(int))
    return ClassResult(
        name=kind.label,
        threshold=threshold,
        missed=missed,
        missed_by_picture=estimate_rate(~hit, weight, labelled.coco.image[rows]),
        exposed=still_exposed,
        found_not_covered=int((hit & exposed).sum()),
        recall=recall,
        effective_recall=1 - (still_exposed.rate or 0),
        recall_at_iou_50=float(
            np.average(strict.values_by_label(found.kept)[rows], weights=weight)
        ),
        precision=precision,
        f1=2 * precision * recall / (precision + recall) if precision else 0.0,
        false_boxes_per_picture=false_boxes / float(labelled.scene_weight.sum()),
        blurred_share=outcome.blurred_share(own),
        recall_at_1_false_per_megapixel=outcome.recall_at_false_rate(kind),
        width_error_quantiles=_quantiles(width_errors, _WIDTH_QUANTILES),
        dilation_needed_quantiles=_quantiles(dilations, _DILATION_QUANTILES),
        ap_at_iou_35=matching.average_precision(*loose[1:]),
        ap_at_iou_50=matching.average_precision(*tight[1:]),
        curve=list(zip(*(column[picks].tolist() for column in loose), strict=True)),
    )


def _quantiles(values: Floats, percents: tuple[int, ...]) -> dict[int, float]:
    if not len(values):
        return {}
    return dict(zip(percents, np.percentile(values, percents).tolist(), strict=True))
