"""An audit: how large it must be, which tiles it favours, and the miss rates that it gives."""

import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
from scipy.special import gammaincinv

from streetveil.errors import InputError, UsageError
from streetveil.evaluate import coverage, slices
from streetveil.evaluate.evaluation import Criteria
from streetveil.evaluate.pairing import LabelledScenes, lay_out_scenes
from streetveil.evaluate.rates import Rate, estimate_rate
from streetveil.evaluate.scenes import Floats, Ints, Mask, Predictions
from streetveil.evaluate.slices import Cell
from streetveil.files.coco import CATEGORIES, parse_coco
from streetveil.kinds import Kind
from streetveil.labelling.tiling import Stratum, Weights
from streetveil.workspace.rounds import Entry, LabellingRecall, Round, labelling_recall
from streetveil.workspace.tiles import Label, Tile, label_corners

FORMAT_VERSION = 1
NO_CANDIDATE = "no candidate"


def objects_needed(limit: float, usual: float) -> int:
    """The objects that a cell needs to tell two miss rates apart, by Lehr's rule.

    That is at a significance of 5% and a power of 80%.
    """
    if not 0 <= usual < limit - 1e-9 < 1:
        raise UsageError("--usual must be below --limit, and both from 0 to 1000.")
    mean = (limit + usual) / 2
    return math.ceil(16 * mean * (1 - mean) / (limit - usual) ** 2 - 1e-6)


def pictures_needed(objects: int, share: float, objects_per_picture: float) -> int:
    """The pictures that hold so many objects of a cell that has a `share` of all."""
    if not (1e-9 <= share <= 1 and 1e-9 <= objects_per_picture <= 1e6):
        raise UsageError("--share must be above 0 and at most 1, and --per-picture above 0.")
    return math.ceil(objects / share / objects_per_picture - 1e-6)


def even_weights(census: Mapping[Stratum, int]) -> Weights:
    """Weights that give every cell as many tiles. Tiles with no candidate are a cell too."""
    sizes: Counter[str] = Counter()
    for traits, count in census.items():
        sizes.update(dict.fromkeys(_cell_names(traits), count))

    def weights(traits: Stratum) -> dict[str, float]:
        rarest = min(_cell_names(traits), key=sizes.__getitem__)
        return {rarest: 1 / sizes[rarest]}

    return weights


def _cell_names(traits: Stratum) -> list[str]:
    return sorted(", ".join(cell) for cell in traits.cells) or [NO_CANDIDATE]


@dataclass(frozen=True)
class Audit:
    """What a round says of the detector alone. `failures` is empty if the gate passes."""

    round: int
    tiles: int
    labelled_tiles: int
    limit_per_1000: float
    labelling: LabellingRecall
    exposed: Rate
    cells: list[Cell]
    failures: list[Cell]

    @property
    def ok(self) -> bool:
        """Whether the gate passes."""
        return bool(self.exposed.objects) and not self.failures

    @property
    def report(self) -> dict[str, Any]:
        """The same as plain values."""
        recall = {"labelling_recall": self.labelling.recall}
        return {"format_version": FORMAT_VERSION, "ok": self.ok, **recall, **asdict(self)}


def match_tile_labels(
    labelled: Sequence[tuple[Tile, Sequence[Label]]],
) -> tuple[LabelledScenes, Mask]:
    """Tiles as scenes with all their labels in order, and which of those the detector exposed."""
    images = [
        {"id": at, "file_name": str(at), "width": tile.size_wh[0], "height": tile.size_wh[1]}
        for at, (tile, _) in enumerate(labelled)
    ]
    annotations = [
        {
            "image_id": at,
            "category_id": one.kind + 1,
            "bbox": one.bbox,
            "iscrowd": one.ignored or not counts,
            "attributes": one.attributes,
        }
        for at, (tile, labels) in enumerate(labelled)
        for one, counts in zip(labels, tile.counts(label_corners(labels)), strict=True)
    ]
    document = {"images": images, "categories": CATEGORIES, "annotations": annotations}
    sizes = [tile.size_wh for tile, _ in labelled]
    layout = lay_out_scenes(
        parse_coco(document, "the audit"), tuple(Kind), sizes, [1] * len(sizes), {}
    )
    layout.scenes.wraps[:] = [tile.wraps for tile, _ in labelled]
    rows = [
        (at, one.kind, *one.xyxy, one.score, *one.rect)
        for at, (tile, _) in enumerate(labelled)
        for one in tile.proposals
        if one.rect
    ]
    table = np.array(rows, np.float64).reshape(-1, 11)
    scene, kind = table[:, :2].T.astype(np.int64)
    kept = Predictions(scene, kind, table[:, 2:6], table[:, 6], scene >= 0, table[:, 7:])
    return layout, layout.truth.counted & ~coverage.find_covered(layout.scenes, layout.truth, kept)


def compute_audit(round_: Round, entries: Sequence[Entry], criteria: Criteria) -> Audit:
    """Reweight the labelled tiles of a round, and apply the launch gate."""
    done = [(one.tile, one.assisted) for one in entries if one.assisted is not None]
    if not done:
        raise InputError(
            f"round {round_.id} has no labelled tile. Label some under Audit and labelling in"
            " `streetveil review WORK`, or name an earlier round with --round."
        )
    layout, exposed = match_tile_labels(done)
    truth, limit = layout.truth, criteria.limit_per_1000 / 1000
    weight = np.array([1 / tile.probability for tile, _ in done])[truth.scene]

    def rate(rows: Ints | Mask) -> Rate:
        return estimate_sampled_rate(
            exposed[rows], weight[rows], truth.scene[rows], 1 / round_.least_probability
        )

    axes = slices.choose_axes(layout.coco, criteria.slices) if truth.counted.any() else []
    groups = slices.class_groups(truth.kind, axes, truth.counted)
    # How many more labels a cell needs depends on which tiles they come from.
    cells = [
        replace(slices.judge_cell(key, rate(rows), limit), labels_needed=None)
        for key, rows in groups
    ]
    return Audit(
        round_.id, len(entries), len(done), criteria.limit_per_1000, labelling_recall(entries),
        rate(truth.counted), cells, slices.find_failing_cells(cells, criteria.require_all_cells),
    )  # fmt: skip


def estimate_sampled_rate(happened: Mask, weight: Floats, tile: Ints, heaviest: float) -> Rate:
    """A weighted rate whose upper bounds allow for an unseen event on the least likely tile.

    Misses hide where there is no candidate, which is where the fewest tiles are drawn. The bound
    is Fay and Feuer's, for sums of weighted counts.
    """
    plain = estimate_rate(happened, weight, tile)
    if not plain.objects:
        return plain
    sums = np.bincount(tile, weight * happened)
    mean, variance = sums.sum() + heaviest, (sums**2).sum() + heaviest**2
    high, upper = (
        min(float(gammaincinv(mean**2 / variance, level) * variance / mean / weight.sum()), 1.0)
        for level in (0.975, 0.95)
    )
    return replace(plain, high=max(plain.high, high), upper=max(plain.upper, upper))
