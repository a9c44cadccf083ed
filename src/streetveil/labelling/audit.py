"""An audit: its sample size, its sampling weights, and the miss rates that it gives."""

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
from streetveil.evaluate.rates import Rate, count_rate, estimate_rate
from streetveil.evaluate.scenes import Floats, Ints, Mask, Predictions
from streetveil.evaluate.slices import Cell
from streetveil.files.coco import list_categories, parse_coco
from streetveil.kinds import MAIN_KINDS
from streetveil.labelling.dropped import find_dropped
from streetveil.labelling.recall import LabellingRecall, measure_labelling_recall, merge_labels
from streetveil.labelling.tiling import Stratum, Weights
from streetveil.pipeline.delivery import Delivery
from streetveil.workspace.rounds import Entry, Round, hash_delivery, read_entries
from streetveil.workspace.tiles import Label, Tile, label_corners

FORMAT_VERSION = 1
NO_CANDIDATE = "no candidate"


def objects_needed(limit: float, usual: float) -> int:
    """The objects per cell to tell two miss rates apart (Lehr's rule: 5% level, 80% power)."""
    if not 0 <= usual < limit - 1e-9 < 1:
        raise UsageError("--usual must be below --limit, and both from 0 to 1000.")
    mean = (limit + usual) / 2
    return math.ceil(16 * mean * (1 - mean) / (limit - usual) ** 2 - 1e-6)


def pictures_needed(objects: int, share: float, objects_per_picture: float) -> int:
    """The pictures needed to get `objects` objects in a cell that has `share` of all objects."""
    if not (1e-9 <= share <= 1 and 1e-9 <= objects_per_picture <= 1e6):
        raise UsageError("--share must be above 0 and at most 1, and --per-picture above 0.")
    return math.ceil(objects / share / objects_per_picture - 1e-6)


def equal_cell_weights(census: Mapping[Stratum, int]) -> Weights:
    """Weights that draw equally from every cell. Tiles with no candidate form one more cell."""
    sizes: Counter[str] = Counter()
    for stratum, count in census.items():
        sizes.update(dict.fromkeys(_list_cell_names(stratum), count))

    def weights(stratum: Stratum) -> dict[str, float]:
        rarest = min(_list_cell_names(stratum), key=sizes.__getitem__)
        return {rarest: 1 / sizes[rarest]}

    return weights


def _list_cell_names(stratum: Stratum) -> list[str]:
    return sorted(", ".join(cell) for cell in stratum.cells) or [NO_CANDIDATE]


@dataclass(frozen=True)
class Audit:
    """The detector's own miss rates in a round.

    Attributes:
        failures: The cells that block a launch.
        is_census: Every tile of the delivery is labelled, so the rates are exact.
        is_outdated: The delivery has other files or settings than when it was drawn.
        dropped_tiles: How many tiles cannot be labelled, since their files are gone or replaced.
    """

    round: int
    tiles: int
    labelled_tiles: int
    limit_per_1000: float
    labelling: LabellingRecall
    exposed: Rate
    cells: list[Cell]
    failures: list[Cell]
    is_census: bool
    is_outdated: bool = False
    dropped_tiles: int = 0

    @property
    def ok(self) -> bool:
        """Whether the launch criteria are met."""
        has_labels = self.is_census or bool(self.exposed.objects)
        return has_labels and not (self.failures or self.is_outdated)

    @property
    def report(self) -> dict[str, Any]:
        """The audit as plain values."""
        recall = {"labelling_recall": self.labelling.recall}
        return {"format_version": FORMAT_VERSION, "ok": self.ok, **recall, **asdict(self)}


def match_tile_labels(
    labelled: Sequence[tuple[Tile, Sequence[Label]]],
) -> tuple[LabelledScenes, Mask]:
    """Lay out tiles as scenes, labels in order, and mark the labels that the detector exposed."""
    images = [
        {"id": at, "file_name": str(at), "width": tile.size_wh[0], "height": tile.size_wh[1]}
        for at, (tile, _) in enumerate(labelled)
    ]
    annotations = [
        {
            "image_id": at,
            "category_id": label.kind + 1,
            "bbox": label.bbox,
            "iscrowd": label.ignored or not counts,
            "attributes": label.attributes,
        }
        for at, (tile, labels) in enumerate(labelled)
        for label, counts in zip(labels, tile.counts(label_corners(labels)), strict=True)
    ]
    document = {"images": images, "categories": list_categories(), "annotations": annotations}
    sizes = [tile.size_wh for tile, _ in labelled]
    coco = parse_coco(document, "the audit")
    layout = lay_out_scenes(coco, MAIN_KINDS, sizes, [1] * len(sizes), {})
    layout.scenes.wraps[:] = [tile.wraps for tile, _ in labelled]
    rows = [
        (at, proposal.kind, *proposal.xyxy, proposal.score, *proposal.rect)
        for at, (tile, _) in enumerate(labelled)
        for proposal in tile.proposals
        if proposal.rect
    ]
    table = np.array(rows, np.float64).reshape(-1, 11)
    scene, kind = table[:, :2].T.astype(np.int64)
    kept = Predictions(scene, kind, table[:, 2:6], table[:, 6], scene >= 0, table[:, 7:])
    return layout, layout.truth.counted & ~coverage.find_covered(layout.scenes, layout.truth, kept)


def judge_round(delivery: Delivery, round_: Round, criteria: Criteria) -> Audit:
    """Compute an audit, and see whether it is still about the delivery as that is now."""
    entries = read_entries(delivery.store, round_.id)
    dropped = sum(entry.assisted is None for entry in find_dropped(delivery, round_.id))
    if dropped and dropped == len(entries):
        raise InputError(
            f"all tiles of round {round_.id} were dropped, because their files have been removed or"
            " replaced. Draw a new audit."
        )
    is_outdated = round_.digest != hash_delivery(delivery.records())
    audit = compute_audit(round_, entries, criteria)
    return replace(audit, is_outdated=is_outdated, dropped_tiles=dropped)


def compute_audit(round_: Round, entries: Sequence[Entry], criteria: Criteria) -> Audit:
    """Reweight the labelled tiles of a round, and check the launch criteria."""
    done = [(entry.tile, merge_labels(entry)) for entry in entries if entry.assisted is not None]
    if not done:
        raise InputError(
            f"round {round_.id} has no labelled tile. Label some under Audit and labelling in"
            " `streetveil review WORK`, or name an earlier round with --round."
        )
    layout, exposed = match_tile_labels(done)
    truth, limit = layout.truth, criteria.limit_per_1000 / 1000
    weight = np.array([1 / tile.probability for tile, _ in done])[truth.scene]
    max_weight = 1 / round_.least_probability

    is_census = round_.least_probability >= 1 and len(done) == len(entries)

    def rate(rows: Ints | Mask) -> Rate:
        if is_census:
            return count_rate(exposed[rows])
        return estimate_sampled_rate(exposed[rows], weight[rows], truth.scene[rows], max_weight)

    axes = slices.choose_axes(layout.coco, criteria.slices) if truth.counted.any() else []
    groups = slices.class_groups(truth.kind, axes, truth.counted)
    # How many more labels a cell needs depends on which tiles they come from.
    cells = [
        replace(slices.judge_cell(key, rate(rows), limit), labels_needed=None)
        for key, rows in groups
    ]
    # In a census, a cell without labels has no objects.
    failures = slices.find_failing_cells(cells, criteria.require_all_cells and not is_census)
    labelling = measure_labelling_recall(entries)
    return Audit(
        round_.id, len(entries), len(done), criteria.limit_per_1000, labelling,
        rate(truth.counted), cells, failures, is_census,
    )  # fmt: skip


def estimate_sampled_rate(events: Mask, weight: Floats, tile: Ints, max_weight: float) -> Rate:
    """Estimate a weighted rate. Its upper bounds allow for one more event of `max_weight`.

    Misses often lie on tiles with no candidate, which are the least likely to be drawn. The bound
    is Fay and Feuer's, for sums of weighted counts.
    """
    estimate = estimate_rate(events, weight, tile)
    if not estimate.objects:
        return estimate
    sums = np.bincount(tile, weight * events)
    mean, variance = sums.sum() + max_weight, (sums**2).sum() + max_weight**2
    high, upper = (
        min(float(gammaincinv(mean**2 / variance, level) * variance / mean / weight.sum()), 1.0)
        for level in (0.975, 0.95)
    )
    return replace(estimate, high=max(estimate.high, high), upper=max(estimate.upper, upper))
