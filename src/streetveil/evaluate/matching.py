"""Matching predictions to labels: greedily by score, one to one, within a class."""

from dataclasses import dataclass

import numpy as np

from streetveil.evaluate.scenes import Floats, Ints, Mask, Predictions, Scenes, Truth
from streetveil.geometry import boxes

FOUND_IOU = 0.35
# A second box on a labelled object, or a box on an ignored one, blurs nothing needlessly.
_HARMLESS_IOU = 0.2
_RECALL_STEPS = np.linspace(0, 1, 101)


@dataclass(frozen=True, eq=False)
class Matches:
    """The outcome for every label and every prediction, at any threshold.

    Attributes:
        by: For each label, the row of the prediction that found it, or -1.
        true: The predictions that found a label.
        false: Those that found none, and lie on nothing that is to be ignored.
        stray: Those that found none, and lie on no label at all.
    """

    by: Ints
    true: Mask
    false: Mask
    stray: Mask

    def values_by_label(self, values: Floats | Mask, missing: float = 0) -> Floats:
        """For each label, a value of the prediction that found it."""
        return np.asarray(np.append(values, missing)[self.by], np.float64)


class Matcher:
    """Finds the overlapping pairs once, and matches them at any IoU."""

    def __init__(self, scenes: Scenes, truth: Truth, found: Predictions) -> None:
        label, box = scenes.find_overlaps(truth, truth.xyxy, found, found.xyxy)
        alike = truth.kind[label] == found.kind[box]
        label, box = label[alike], box[alike]
        near = scenes.align_boxes(found.scene[box], found.xyxy[box], truth.xyxy[label])
        iou = boxes.iou(near, truth.xyxy[label])
        inside = boxes.shared_areas(near, truth.xyxy[label]) / boxes.areas(near).clip(1e-9)
        order = np.lexsort((-iou, box, -found.score[box], ~found.kept[box]))
        self._label, self._box = label[order], box[order]
        self._iou, self._inside = iou[order], inside[order]
        self._truth, self._count = truth, len(found)

    def at(self, least_iou: float = FOUND_IOU) -> Matches:
        """Match the pairs that overlap by at least `least_iou`."""
        truth, label, box = self._truth, self._label, self._box
        by, taken = [-1] * len(truth), [False] * self._count
        usable = truth.counted[label] & (self._iou >= least_iou)
        for label_row, box_row in zip(label[usable].tolist(), box[usable].tolist(), strict=True):
            if by[label_row] < 0 and not taken[box_row]:
                by[label_row], taken[box_row] = box_row, True
        true = np.array(taken, np.bool_)
        false, stray = ~true, ~true
        overlap = np.where(truth.crowd[label], self._inside, self._iou)
        false[box[~truth.counted[label] & (overlap >= least_iou)]] = False
        stray[box[self._iou >= _HARMLESS_IOU]] = False
        return Matches(np.array(by, np.int64), true, false, stray)


def precision_recall_curve(
    scores: Floats, true: Mask, false: Mask, objects: int
) -> tuple[Floats, Floats, Floats]:
    """Score, precision and recall after each true or false box, by descending score."""
    order = np.flatnonzero(true | false)
    order = order[np.argsort(-scores[order], kind="stable")]
    hits = np.cumsum(true[order])
    return scores[order], hits / np.arange(1, len(order) + 1), hits / max(objects, 1)


def average_precision(precision: Floats, recall: Floats) -> float:
    """COCO's AP: the mean, over 101 recalls, of the best precision at that recall or more."""
    best = np.append(np.maximum.accumulate(precision[::-1])[::-1], 0)
    return float(best[np.searchsorted(recall, _RECALL_STEPS)].mean())


def threshold_at_rate(stray_scores: Floats, megapixels: float, per_megapixel: float = 1.0) -> float:
    """The score that a box must exceed for at most so many stray ones a megapixel."""
    allowed = int(per_megapixel * megapixels)
    return float(np.sort(stray_scores)[::-1][allowed]) if allowed < len(stray_scores) else 0.0
