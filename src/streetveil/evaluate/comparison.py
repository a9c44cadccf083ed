"""Shadow scoring: where two detectors disagree, and what that does to misses."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from streetveil.errors import InputError
from streetveil.evaluate import coverage, slices
from streetveil.evaluate.calibration import expected_cost
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.matching import Matcher
from streetveil.evaluate.pairing import LabelledScenes
from streetveil.evaluate.scenes import Floats, Predictions, Truth
from streetveil.files.tables import encode_csv, read_table
from streetveil.geometry import boxes
from streetveil.kinds import MAIN_KINDS, MIN_WIDTH_PX, Kind
from streetveil.settings import Costs

FORMAT_VERSION = 1
SIDES = ("baseline", "candidate")
_REAL = ("real", "yes", "y", "true", "1", *(kind.label for kind in MAIN_KINDS))
_FALSE = ("false", "no", "n", "0", "none")
_DRAWS = 4000
_Z = 1.96


@dataclass(frozen=True)
class Disagreement:
    """A box that only one side would redact. `probability` is its chance of being in the sample."""

    id: int
    file: str
    frame: int | None
    label: str
    size: str
    found_by: str
    xyxy: list[float]
    score: float
    probability: float = 0.0
    sampled: bool = False

    @property
    def stratum(self) -> tuple[str, str, str]:
        """The group within which it is sampled."""
        return self.label, self.size, self.found_by


@dataclass(frozen=True)
class Change:
    """The candidate's misses less the baseline's, per 1,000 objects, with a 95% interval."""

    key: dict[str, str]
    objects: float
    per_1000: float
    low: float
    high: float


@dataclass(frozen=True)
class Side:
    """What one detector does at its thresholds, and what that costs.

    Attributes:
        recall: The share of labelled objects that are covered. It and `cost_per_picture`, the
            expected price of misses and blur, need labels.
        seconds_per_picture: The time of its search, with loading, if it was run for this.
    """

    thresholds: dict[str, float]
    boxes: int
    blurred_share: float
    recall: float | None = None
    cost_per_picture: float | None = None
    seconds_per_picture: float | None = None


def measure_side(
    layout: LabelledScenes,
    found: Predictions,
    thresholds: dict[str, float],
    outcome: MatchResult | None,
    costs: Costs,
) -> Side:
    """Measure one detector. `outcome` is its match with the labels, if there are any."""
    kept, weight = found[found.kept], layout.scene_weight
    share = float(coverage.added_shares(layout.scenes, kept) @ weight[kept.scene] / weight.sum())
    side, counted = Side(thresholds, len(kept), share), layout.truth.counted
    if outcome is None or not counted.any():
        return side
    recall = 1 - float(np.average(outcome.exposed[counted], weights=layout.weight[counted]))
    return replace(side, recall=recall, cost_per_picture=float(expected_cost(costs, recall, share)))


@dataclass(frozen=True)
class Comparison:
    """`changes` starts with the total. It is empty until there are labels or verdicts."""

    baseline: str
    candidate: str
    classes: list[str]
    pictures: int
    agreed: int
    disagreements: list[Disagreement]
    basis: str | None
    changes: list[Change]
    #: The baseline's figures, then the candidate's.
    sides: tuple[Side, ...] = ()

    @property
    def report(self) -> dict[str, Any]:
        """The fields as plain values, for JSON."""
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def sample_bytes(self) -> bytes:
        """The sample as a CSV, in whose last column a person writes `real` or `false`."""
        rows = [
            (box.id, box.file, box.frame, box.label, *(round(edge) for edge in box.xyxy), "")
            for box in self.disagreements
            if box.sampled
        ]
        header = ("id", "file", "frame", "class", "x0", "y0", "x1", "y1", "verdict")
        return encode_csv([header, *rows])


def find_disagreements(
    layout: LabelledScenes, baseline: Predictions, candidate: Predictions
) -> tuple[list[Disagreement], Predictions]:
    """List the unmatched kept boxes of `MIN_WIDTH_PX` or more, and return the matched ones too."""
    old, new = baseline[baseline.kept], candidate[candidate.kept]
    every = np.ones(len(old), np.bool_)
    matches = Matcher(layout.scenes, Truth(old.scene, old.kind, old.xyxy, ~every, every), new).at()
    listed: list[Disagreement] = []
    is_video = np.diff(layout.first_scene) > 1
    for side, alone in zip(SIDES, (old[matches.by < 0], new[~matches.true]), strict=True):
        wide = alone[boxes.sizes(alone.xyxy)[:, 0] >= MIN_WIDTH_PX]
        columns = (
            layout.scenes.image[wide.scene],
            layout.scenes.frame[wide.scene],
            wide.kind,
            slices.size_axis(wide.xyxy).codes,
            wide.xyxy,
            wide.score,
        )
        rows = zip(*(column.tolist() for column in columns), strict=True)
        for image, frame, kind, band, xyxy, score in rows:
            name, when = layout.coco.images[image].name, frame if is_video[image] else None
            label, size = Kind(kind).label, slices.SIZE_BANDS[band]
            listed.append(Disagreement(len(listed) + 1, name, when, label, size, side, xyxy, score))
    return listed, old[matches.by >= 0]


def draw_sample(listed: Sequence[Disagreement], size: int) -> list[Disagreement]:
    """Mark about `size` disagreements, spread evenly over the strata, with a fixed seed."""
    strata: dict[tuple[str, str, str], list[Disagreement]] = {}
    for box in listed:
        strata.setdefault(box.stratum, []).append(box)
    rng, marked, left = np.random.default_rng(0), [], size
    for done, members in enumerate(sorted(strata.values(), key=len)):
        count = min(len(members), max(math.ceil(left / (len(strata) - done)), 1))
        left, picked = left - count, set(rng.choice(len(members), count, replace=False).tolist())
        marked += [
            replace(box, probability=count / len(members), sampled=at in picked)
            for at, box in enumerate(members)
        ]
    return sorted(marked, key=lambda box: box.id)


def read_verdicts(path: Path, listed: Sequence[Disagreement]) -> dict[int, bool]:
    """Read whether each checked box is a real object, by id."""
    verdicts, columns = dict[int, bool](), {name: name for name in ("id", "verdict", "x0", "y0")}
    for row in read_table(path, columns, [tuple(columns)]):
        at, word = int(row.number("id")), row.cells.get("verdict", "").casefold()
        corner = [round(edge) for edge in listed[at - 1].xyxy[:2]] if 0 < at <= len(listed) else []
        if not corner or [row.number("x0"), row.number("y0")] != corner:
            raise row.error(
                "this box is not among the disagreements. Compare the same files at the same"
                " thresholds."
            )
        if word and word not in (*_REAL, *_FALSE):
            raise row.error(
                f"the verdict is {word[:40]!r}. Write real or false, or leave it empty."
            )
        verdicts |= {at: word in _REAL} if word else {}
    if not verdicts:
        raise InputError(f"{path}: it has no verdicts yet. Write real or false in its last column.")
    return verdicts


def changes_by_verdicts(
    listed: Sequence[Disagreement], agreed: Predictions, verdicts: dict[int, bool]
) -> list[Change]:
    """Estimate the change in misses from the verdicts on a sample.

    A real object that only the baseline finds is a new miss, and the reverse is one fewer. Objects
    that both miss are unknown and cancel out. The unchecked boxes of each stratum are simulated
    from its verdicts, so a stratum without any makes the interval wide.
    """
    strata: dict[tuple[str, str, str], list[bool | None]] = {}
    for box in listed:
        strata.setdefault(box.stratum, []).append(verdicts.get(box.id))
    # Each cell has a row of objects and one of changes: the best estimate, and then the draws.
    cells = defaultdict[tuple[str, str], Floats](lambda: np.zeros((2, 1 + _DRAWS)))
    rng, bands = np.random.default_rng(0), slices.size_axis(agreed.xyxy).codes
    for (label, size, side), answers in strata.items():
        real, false, unchecked = answers.count(True), answers.count(False), answers.count(None)
        drawn = real + rng.binomial(unchecked, rng.beta(real + 0.5, false + 0.5, _DRAWS))
        best = len(answers) * (real / (real + false) if real + false else 0.5)
        cells[label, size] += np.outer([1, 1 if side == SIDES[0] else -1], [best, *drawn])
    wide = boxes.sizes(agreed.xyxy)[:, 0] >= MIN_WIDTH_PX
    both = Counter(zip(agreed.kind[wide].tolist(), bands[wide].tolist(), strict=True))
    for (kind, band), count in both.items():
        cells[Kind(kind).label, slices.SIZE_BANDS[band]][0] += count
    parts = [(dict[str, str](), sum(cells.values(), np.zeros((2, 1 + _DRAWS))))]
    for label, size in sorted(cells, key=lambda cell: (cell[0], slices.SIZE_BANDS.index(cell[1]))):
        parts.append(({"class": label, "size": size}, cells[label, size]))
    changes = []
    for key, (objects, change) in parts:
        # Each draw is set against its own number of objects, which its change cannot exceed.
        best, *rates = (1000 * change / np.where(objects > 0, objects, 1)).tolist()
        low, high = np.percentile(rates, [2.5, 97.5]).tolist()
        changes.append(Change(key, float(objects[0]), best, min(low, best), max(high, best)))
    return changes


def changes_by_labels(
    baseline: MatchResult, candidate: MatchResult, names: Sequence[str] | None
) -> list[Change]:
    """The paired difference in exposed objects, in all and in each cell (Agresti and Min)."""
    labelled = baseline.labelled
    truth, change = labelled.truth, candidate.exposed.astype(np.float64) - baseline.exposed
    axes = slices.choose_axes(labelled.coco, names)
    groups = slices.class_groups(truth.kind, axes, truth.counted)
    changes = []
    for key, rows in [({}, np.flatnonzero(truth.counted)), *groups]:
        if not len(rows):
            continue
        shares = labelled.weight[rows] / labelled.weight[rows].sum()
        count = 1 / float((shares**2).sum())
        worse, better = (float(shares[change[rows] == sign].sum()) for sign in (1, -1))
        padded_worse = (worse * count + 0.5) / (count + 2)
        padded_better = (better * count + 0.5) / (count + 2)
        middle = padded_worse - padded_better
        margin = _Z * math.sqrt((padded_worse + padded_better - middle**2) / (count + 2))
        low, high = 1000 * max(middle - margin, -1), 1000 * min(middle + margin, 1)
        changes.append(Change(key, len(rows), 1000 * (worse - better), low, high))
    return changes
