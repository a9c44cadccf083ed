"""Slicing objects into cells, and applying the launch criteria to each cell."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from streetveil.errors import InputError, UsageError
from streetveil.evaluate.pairing import get_attribute
from streetveil.evaluate.rates import Rate, estimate_rate, labels_needed
from streetveil.evaluate.scenes import Floats, Ints, Mask
from streetveil.files.coco import Coco, normalise_value
from streetveil.files.tables import read_table
from streetveil.geometry import boxes
from streetveil.kinds import MAIN_KINDS, Kind, parse_kind

SIZE_BANDS = ("8-16 px", "16-32 px", "32-64 px", "64+ px")
DEFAULT_ATTRIBUTES = ("lighting", "skin_tone")
UNKNOWN = "unknown"
MAX_CELLS = 5000
_SIZE_EDGES_PX = (16, 32, 64)

Status = Literal["passes", "too many misses", "too few labels", "unmeasured"]


@dataclass(frozen=True, eq=False)
class Axis:
    """One way to slice: its values, and for each object the index of its value."""

    name: str
    values: tuple[str, ...]
    codes: Ints


@dataclass(frozen=True)
class Cell:
    """The objects that share some values, and how many of them stay exposed."""

    key: dict[str, str]
    exposed: Rate
    status: Status
    labels_needed: int | None

    @property
    def name(self) -> str:
        """Its values in one line."""
        return cell_name(self.key)


def cell_name(key: dict[str, str]) -> str:
    """Some axes' values in one line."""
    return ", ".join(
        value if name in ("class", "size") else f"{name} {value}" for name, value in key.items()
    )


def size_axis(xyxy: boxes.Boxes) -> Axis:
    """The axis of box widths."""
    codes = np.searchsorted(_SIZE_EDGES_PX, boxes.sizes(xyxy)[:, 0] + 1e-6, "right")
    return Axis("size", SIZE_BANDS, codes)


def class_axis(kind: Ints) -> Axis:
    """The axis of classes."""
    return Axis("class", tuple(member.label for member in Kind), kind)


def attribute_axis(labels: Coco, name: str) -> Axis:
    """The axis of an attribute of each box, or else of its image."""
    of_images = [get_attribute(image.attributes, name) for image in labels.images]
    codes: dict[str, int] = {}
    box_codes = []
    for own, image in zip(labels.attributes, labels.image.tolist(), strict=True):
        value = get_attribute(own, name) if own else None
        value = of_images[image] if value is None else value
        text = UNKNOWN if value is None else normalise_value(value)
        box_codes.append(codes.setdefault(text, len(codes)))
    values = sorted(codes, key=lambda value: (value == UNKNOWN, value))
    ranks = np.argsort([codes[value] for value in values])
    return Axis(name, tuple(values), ranks[np.array(box_codes, np.intp)])


def choose_axes(labels: Coco, names: Sequence[str] | None) -> list[Axis]:
    """Choose size and the named attributes; by default, any `DEFAULT_ATTRIBUTES` that occur."""
    wanted = dict.fromkeys(name.strip().casefold() for name in names or DEFAULT_ATTRIBUTES)
    axes = [attribute_axis(labels, name) for name in wanted if name not in ("size", "class")]
    for axis in axes:
        if names and axis.values == (UNKNOWN,):
            raise UsageError(
                f"{labels.source}: no label has the attribute {axis.name}. Check its spelling."
            )
    return [size_axis(labels.xyxy), *(axis for axis in axes if axis.values != (UNKNOWN,))]


def group_rows(
    axes: Sequence[Axis], rows: NDArray[np.intp]
) -> list[tuple[dict[str, str], NDArray[np.intp]]]:
    """Group rows by every combination of the values that occur in them, and of all sizes."""
    present = [
        np.arange(len(SIZE_BANDS)) if axis.name == "size" else np.unique(axis.codes[rows])
        for axis in axes
    ]
    shape = [len(codes) for codes in present]
    if math.prod(shape) > MAX_CELLS:
        raise UsageError(
            f"these slices make over {MAX_CELLS} cells. Name fewer attributes, or coarser ones."
        )
    if not math.prod(shape):
        return []
    flat = np.ravel_multi_index(
        [np.searchsorted(p, a.codes[rows]) for p, a in zip(present, axes, strict=True)], shape
    )
    order = np.argsort(flat, kind="stable")
    parts = np.split(rows[order], np.searchsorted(flat[order], np.arange(1, math.prod(shape))))
    keys = (
        {a.name: a.values[code] for a, code in zip(axes, codes, strict=True)}
        for codes in product(*present)
    )
    return list(zip(keys, parts, strict=True))


def class_groups(
    kind: Ints, axes: Sequence[Axis], counted: Mask
) -> list[tuple[dict[str, str], NDArray[np.intp]]]:
    """Group each class by some axes, leaving out an axis that is unknown for the whole class."""
    result = []
    for member in MAIN_KINDS:
        rows = np.flatnonzero(counted & (kind == member))
        known = [
            axis
            for axis in axes
            if {axis.values[code] for code in np.unique(axis.codes[rows])} - {UNKNOWN}
        ]
        result += group_rows([class_axis(kind), *known], rows) if known else []
    return result


def judge_cell(key: dict[str, str], exposed: Rate, limit: float) -> Cell:
    """Give a cell its status against a limit on the share of objects that stay exposed."""
    if not exposed.objects:
        return Cell(key, exposed, "unmeasured", labels_needed(exposed, limit))
    if exposed.upper <= limit:
        return Cell(key, exposed, "passes", None)
    if exposed.lower > limit:
        return Cell(key, exposed, "too many misses", None)
    return Cell(key, exposed, "too few labels", labels_needed(exposed, limit))


def find_failing_cells(cells: Sequence[Cell], require_all: bool) -> list[Cell]:
    """Find the cells that fail the launch criteria: too many misses first, then too few labels."""
    allowed = ("passes",) if require_all else ("passes", "unmeasured")
    bad = [cell for cell in cells if cell.status not in allowed]
    return sorted(
        bad,
        key=lambda cell: (
            -cell.exposed.lower * (cell.status == "too many misses"),
            not cell.exposed.objects,
            -cell.exposed.upper,
        ),
    )


@dataclass(frozen=True)
class Traffic:
    """Exposure weighted by real traffic. `unmeasured` is the weight of cells without labels."""

    weighted: float | None
    plain: float | None
    unmeasured: float
    cells: list[tuple[dict[str, str], float, Rate]]


def weigh_by_traffic(
    path: Path, axes: Sequence[Axis], counted: Mask, exposed: Mask, weight: Floats
) -> Traffic:
    """Weight the cells by a CSV that has a column `weight` and a column for some of the axes."""
    columns = {name: name for name in ("weight", *(axis.name for axis in axes))}
    cells, claimed = [], np.zeros(len(counted), np.bool_)
    for row in read_table(path, columns, [("weight", axis.name) for axis in axes]):
        used = [axis for axis in axes if axis.name in row.cells]
        key = {axis.name: _normalise_cell_value(axis, row.cells[axis.name]) for axis in used}
        inside = counted.copy()
        for axis in used:
            if axis.name in ("size", "class") and key[axis.name] not in axis.values:
                raise row.error(
                    f"{axis.name} is {row.cells[axis.name]!r}. Give one of"
                    f" {', '.join(axis.values)}."
                )
            inside &= np.array([value == key[axis.name] for value in axis.values])[axis.codes]
        if row.number("weight") < 0 or (claimed & inside).any():
            raise row.error(
                "its weight is negative, or its cell overlaps an earlier line's. Correct it."
            )
        claimed |= inside
        cells.append((key, row.number("weight"), estimate_rate(exposed[inside], weight[inside])))
    total = sum(share for _, share, _ in cells)
    measured = sum(share for _, share, rate in cells if rate.objects)
    if not measured:
        raise InputError(
            f"{path}: none of its cells has both weight and labels. Check the values in it."
        )
    weighted = sum(share * (rate.rate or 0) for _, share, rate in cells) / measured
    shares = [(key, share / total, rate) for key, share, rate in cells]
    return Traffic(weighted, float(exposed[counted].mean()), 1 - measured / total, shares)


def _normalise_cell_value(axis: Axis, text: str) -> str:
    if axis.name == "class" and (kind := parse_kind(text)) is not None:
        return kind.label
    if axis.name == "size":
        return text.casefold().replace("–", "-").replace(" ", "").removesuffix("px") + " px"
    return text.casefold()
