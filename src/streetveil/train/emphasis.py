"""Which objects are drawn more often: those of weak cells, and reflections."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from streetveil.evaluate import slices
from streetveil.evaluate.weak_cells import WeakCell
from streetveil.files.coco import Coco

MAX_EMPHASIS = 4.0


def emphasis_of(coco: Coco, weak: Sequence[WeakCell]) -> NDArray[np.float64]:
    """For each box, how many times more often than usual it is drawn."""
    axes = {"class": slices.class_axis(coco.kind), "size": slices.size_axis(coco.xyxy)}
    for name in {"reflection", *(name for key, _ in weak for name in key)} - set(axes):
        axes[name] = slices.attribute_axis(coco, name)
    emphasis = np.ones(len(coco.kind))
    for key, ratio in (*weak, ({"reflection": "true"}, MAX_EMPHASIS)):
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
