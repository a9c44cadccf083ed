"""Which objects are drawn more often: those of weak cells, and reflections."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from streetveil.evaluate import slices
from streetveil.evaluate.evaluation import FORMAT_VERSION
from streetveil.files.coco import Coco
from streetveil.files.documents import read_json, require_version, validated

MAX_EMPHASIS = 4.0

#: A cell's values, and how many times the overall share of its objects stays exposed.
WeakCell = tuple[Mapping[str, str], float]


class _Rate(BaseModel):
    rate: float | None


class _Cell(BaseModel):
    key: dict[str, str]
    exposed: _Rate


class _Evaluation(BaseModel):
    exposed: _Rate
    cells: list[_Cell]


def read_weak_cells(path: Path) -> list[WeakCell]:
    """The cells that do worse than the whole, from the JSON of `streetveil evaluate`."""
    raw = read_json(path)
    require_version(raw, FORMAT_VERSION, path)
    evaluation = validated(_Evaluation, raw, path)
    overall = evaluation.exposed.rate or 1.0
    ratios = ((cell.key, (cell.exposed.rate or 0) / overall) for cell in evaluation.cells)
    return sorted((cell for cell in ratios if cell[1] > 1), key=lambda cell: -cell[1])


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
