"""Which objects are drawn more often: those in weak cells, rare ones, and a model's misses."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.evaluate import matching, slices
from streetveil.evaluate.weak_cells import WeakCell
from streetveil.files.coco import Coco
from streetveil.geometry import boxes

MAX_WEIGHT = 4.0
_RARE = ({"reflection": "true"}, {"pose": "atypical"})
_EASY_SCORE = 0.8
# Oversampling ramps up over these widths: narrower misses are often unrecognisable smudges, and
# training on them would cause false alarms.
_RAMP_WIDTHS_PX = (6.0, 20.0)


def weigh_objects(coco: Coco, weak: Sequence[WeakCell]) -> NDArray[np.float64]:
    """Compute how many times more often than usual each box is drawn."""
    axes = {"class": slices.class_axis(coco.kind), "size": slices.size_axis(coco.xyxy)}
    cells = [*weak, *((key, MAX_WEIGHT) for key in _RARE)]
    for name in {name for key, _ in cells for name in key} - set(axes):
        axes[name] = slices.attribute_axis(coco, name)
    weights = np.ones(len(coco.kind))
    for key, ratio in cells:
        inside = np.ones(len(coco.kind), np.bool_)
        for name, wanted in key.items():
            axis = axes[name]
            inside &= np.array([value == wanted for value in axis.values], np.bool_)[axis.codes]
        weights[inside] = np.maximum(weights[inside], min(ratio, MAX_WEIGHT))
    return weights


def measure_difficulty(
    xyxy: boxes.Boxes, kind: NDArray[np.int64], found: Candidates, most: float
) -> NDArray[np.float64]:
    """Rate each object of a photo: 1 if it is found confidently, up to `most` if it is missed."""
    overlaps = boxes.iou(xyxy[:, None], found.xyxy) >= matching.FOUND_IOU
    hits = overlaps & (kind[:, None] == found.kind)
    shortfall = (1 - (hits * found.score).max(1, initial=0) / _EASY_SCORE).clip(0)
    max_extra = np.interp(boxes.sizes(xyxy)[:, 0], _RAMP_WIDTHS_PX, (0, most - 1))
    return np.asarray(1 + shortfall * max_extra)
