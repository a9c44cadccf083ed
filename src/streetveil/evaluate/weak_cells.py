"""The cells in which an evaluation found the most misses, read back from its JSON."""

from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from streetveil.evaluate.evaluation import FORMAT_VERSION
from streetveil.files.documents import read_json, require_version, validate

#: A cell's values, and its rate of exposed objects divided by the overall rate.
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
    """Read the worse-than-average cells, worst first, from `evaluate` or `audit report`."""
    raw = read_json(path)
    require_version(raw, FORMAT_VERSION, path)
    evaluation = validate(_Evaluation, raw, path)
    overall = evaluation.exposed.rate or 1.0
    ratios = ((cell.key, (cell.exposed.rate or 0) / overall) for cell in evaluation.cells)
    return sorted((cell for cell in ratios if cell[1] > 1), key=lambda cell: -cell[1])
