"""Which objects are drawn more often: those of weak cells, rare sights, and a model's misses."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.evaluate import matching, slices
from streetveil.evaluate.weak_cells import WeakCell
from streetveil.files.coco import Coco
from streetveil.geometry import boxes

MAX_EMPHASIS = 4.0
_RARE = ({"reflection": "true"}, {"pose": "atypical"})
_EASY_SCORE = 0.8
# Many narrower misses are smudges that nobody could know, and would teach false alarms.
_STRESSED_WIDTHS_PX = (6.0, 20.0)


def weigh_objects(coco: Coco, weak: Sequence[WeakCell]) -> NDArray[np.float64]:
    """For each box, how many times more often than usual it is drawn."""
    axes = {"class": slices.class_axis(coco.kind), "size": slices.size_axis(coco.xyxy)}
    cells = [*weak, *((key, MAX_EMPHASIS) for key in _RARE)]
    for name in {name for key, _ in cells for name in key} - set(axes):
        axes[name] = slices.attribute_axis(coco, name)
    emphasis = np.ones(len(coco.kind))
    for key, ratio in cells:
        inside = np.all(
            [
                np.array([value == key[name] for value in axes[name].values], np.bool_)[
                    axes[name].codes
                ]
                for name in key
            ],
            axis=0,
        )
        emphasis[inside] = np.maximum(emphasis[inside], min(ratio, MAX_EMPHASIS))
    return emphasis


def measure_difficulty(
    xyxy: boxes.Boxes, kind: NDArray[np.int64], found: Candidates, most: float
) -> NDArray[np.float64]:
    """For each object of a photo: 1 if it is surely found, and up to `most` if it is missed."""
    hits = (boxes.iou(xyxy[:, None], found.xyxy) >= matching.FOUND_IOU) & (
        kind[:, None] == found.kind
    )
    doubt = (1 - (hits * found.score).max(1, initial=0) / _EASY_SCORE).clip(0)
    stress = np.interp(boxes.sizes(xyxy)[:, 0], _STRESSED_WIDTHS_PX, (0, most - 1))
    return np.asarray(1 + doubt * stress)
