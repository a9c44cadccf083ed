"""Shadow scoring: where two detectors disagree, and what that does to misses."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from streetveil.errors import InputError
from streetveil.evaluate import slices
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.matching import Matcher
from streetveil.evaluate.pairing import LabelledScenes
from streetveil.evaluate.scenes import Floats, Predictions, Truth
from streetveil.files.tables import encode_csv, read_table
from streetveil.geometry import boxes
from streetveil.kinds import MIN_WIDTH_PX, Kind

FORMAT_VERSION = 1
SIDES = ("baseline", "candidate")
_REAL, _FALSE = (
    ("real", "yes", "y", "true", "1", *(kind.label for kind in Kind)),
    ("false", "no", "n", "0", "none"),
)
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

    @property
    def report(self) -> dict[str, Any]:
        """The same as plain values."""
        return {"format_version": FORMAT_VERSION, **asdict(self)}

    def sample_bytes(self) -> bytes:
        """The sample as a CSV, in whose last column a person writes `real` or `false`."""
        rows = [
            (one.id, one.file, one.frame, one.label, *(round(edge) for edge in one.xyxy), "")
            for one in self.disagreements
            if one.sampled
        ]
        return encode_csv(
            [("id", "file", "frame", "class", "x0", "y0", "x1", "y1", "verdict"), *rows]
        )


def find_disagreements(
    layout: LabelledScenes, baseline: Predictions, candidate: Predictions
) -> tuple[list[Disagreement], Predictions]:
    """The kept boxes of a target's size with no match on the other side, and those with one."""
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
        for image, frame, kind, band, xyxy, score in zip(
            *(column.tolist() for column in columns), strict=True
        ):
            name, when = layout.coco.images[image].name, frame if is_video[image] else None
            listed.append(
                Disagreement(
                    len(listed) + 1,
                    name,
                    when,
                    Kind(kind).label,
                    slices.SIZE_BANDS[band],
                    side,
                    xyxy,
                    score,
                )
            )
    return listed, old[matches.by >= 0]


def draw_sample(listed: Sequence[Disagreement], size: int) -> list[Disagreement]:
    """Mark about `size` of them, as evenly over the strata as can be, the same on every run."""
    strata: dict[tuple[str, str, str], list[Disagreement]] = {}
    for one in listed:
        strata.setdefault(one.stratum, []).append(one)
    rng, marked, left = np.random.default_rng(0), [], size
    for done, members in enumerate(sorted(strata.values(), key=len)):
        count = min(len(members), max(math.ceil(left / (len(strata) - done)), 1))
        left, picked = left - count, set(rng.choice(len(members), count, replace=False).tolist())
        marked += [
            replace(one, probability=count / len(members), sampled=at in picked)
            for at, one in enumerate(members)
        ]
    return sorted(marked, key=lambda one: one.id)


def read_verdicts(path: Path, listed: Sequence[Disagreement]) -> dict[int, bool]:
    """By id, whether each checked box is a real object."""
    verdicts, columns = dict[int, bool](), {name: name for name in ("id", "verdict", "x0", "y0")}
    for row in read_table(path, columns, [tuple(columns)]):
        at, word = int(row.number("id")), row.cells.get("verdict", "").casefold()
        if not 0 < at <= len(listed) or [row.number("x0"), row.number("y0")] != [
            round(e) for e in listed[at - 1].xyxy[:2]
        ]:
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
    """A real object that only the baseline finds is a new miss, and the reverse is one fewer.

    What both miss is the same on both sides and is never seen. The unchecked rest of each stratum
    is drawn from what its verdicts allow, so a stratum without any makes the interval wide.
    """
    strata: dict[tuple[str, str, str], list[bool | None]] = {}
    for one in listed:
        strata.setdefault(one.stratum, []).append(verdicts.get(one.id))
    rng, cells = np.random.default_rng(0), dict[tuple[str, str], Floats]()
    for (label, size, side), said in strata.items():
        real, false, unchecked = said.count(True), said.count(False), said.count(None)
        drawn = real + rng.binomial(unchecked, rng.beta(real + 0.5, false + 0.5, _DRAWS))
        best = len(said) * (real / (real + false) if real + false else 0.5)
        sign = 1 if side == SIDES[0] else -1
        cells[label, size] = cells.get((label, size), 0) + np.concatenate(
            [[best, sign * best], sign * drawn]
        )
    bands, changes = slices.size_axis(agreed.xyxy).codes, []
    parts = [(dict[str, str](), len(agreed), sum(cells.values(), np.zeros(_DRAWS + 2)))]
    for (label, size), sums in sorted(
        cells.items(), key=lambda pair: (pair[0][0], slices.SIZE_BANDS.index(pair[0][1]))
    ):
        both = int(
            ((agreed.kind == Kind[label.upper()]) & (bands == slices.SIZE_BANDS.index(size))).sum()
        )
        parts.append(({"class": label, "size": size}, both, sums))
    for key, both, sums in parts:
        objects, change, *drawn_changes = np.asarray(sums) + np.eye(1, _DRAWS + 2)[0] * both
        low, high = np.percentile(drawn_changes, [2.5, 97.5])
        per_1000 = 1000 / max(objects, 1)
        changes.append(
            Change(
                key,
                float(objects),
                change * per_1000,
                min(low, change) * per_1000,
                max(high, change) * per_1000,
            )
        )
    return changes


def changes_by_labels(
    baseline: MatchResult, candidate: MatchResult, names: Sequence[str] | None
) -> list[Change]:
    """The paired difference in exposed objects, in all and in each cell (Agresti and Min)."""
    labelled = baseline.labelled
    truth, change = labelled.truth, candidate.exposed.astype(np.float64) - baseline.exposed
    groups = slices.class_groups(
        truth.kind, slices.choose_axes(labelled.coco, names), truth.counted
    )
    changes = []
    for key, rows in [({}, np.flatnonzero(truth.counted)), *groups]:
        if not len(rows):
            continue
        shares = labelled.weight[rows] / labelled.weight[rows].sum()
        count = 1 / float((shares**2).sum())
        worse, better = (float(shares[change[rows] == sign].sum()) for sign in (1, -1))
        padded_worse, padded_better = (
            (share * count + 0.5) / (count + 2) for share in (worse, better)
        )
        middle = padded_worse - padded_better
        reach = _Z * math.sqrt((padded_worse + padded_better - middle**2) / (count + 2))
        changes.append(
            Change(
                key,
                len(rows),
                1000 * (worse - better),
                1000 * max(middle - reach, -1),
                1000 * min(middle + reach, 1),
            )
        )
    return changes
