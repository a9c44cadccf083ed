"""The recall of the labelling itself, from tiles labelled both blind and with proposals."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from streetveil.evaluate.matching import FOUND_IOU
from streetveil.evaluate.rates import estimate_rate
from streetveil.geometry import boxes
from streetveil.workspace.rounds import Entry
from streetveil.workspace.tiles import Label, label_corners


@dataclass(frozen=True)
class LabellingRecall:
    """How many objects were labelled on the same tiles with proposals, blind, and both ways.

    Attributes:
        recall: The share of the blind ones that are `matched`; None if there are none.
        low: With `high`, its exact 95% interval.
    """

    tiles: int
    assisted: int
    blind: int
    matched: int
    recall: float | None
    low: float
    high: float


def measure_labelling_recall(entries: Iterable[Entry]) -> LabellingRecall:
    """Match the blind labels with the assisted ones, tile by tile."""
    tiles, assisted, matched = 0, 0, list[bool]()
    for entry in entries:
        if entry.assisted is not None and entry.blind is not None:
            tiles += 1
            assisted += sum(not label.ignored for label in entry.assisted)
            blind = [label for label in entry.blind if not label.ignored]
            matched += _match_labels(blind, entry.assisted, entry.tile.canvas.wrap_px)
    rate = estimate_rate(np.array(matched, np.bool_))
    return LabellingRecall(
        tiles, assisted, rate.objects, rate.events, rate.rate, rate.low, rate.high
    )


def merge_labels(entry: Entry) -> tuple[Label, ...]:
    """List a tile's labels, with any that were given only blind. A known miss must count."""
    assisted = entry.assisted or ()
    blind = [label for label in entry.blind or () if not label.ignored]
    matched = _match_labels(blind, assisted, entry.tile.canvas.wrap_px)
    only_blind = (label for label, is_known in zip(blind, matched, strict=True) if not is_known)
    return (*assisted, *only_blind)


def _match_labels(
    first: Sequence[Label], second: Sequence[Label], wrap_px: int | None
) -> list[bool]:
    """Whether each of `first` matches one of its class in `second`: one to one, by IoU."""
    iou = boxes.iou(label_corners(first)[:, None], label_corners(second), wrap_px)
    matched, taken = [False] * len(first), set()
    for row, column in sorted(np.argwhere(iou >= FOUND_IOU).tolist(), key=lambda at: -iou[*at]):
        if not matched[row] and column not in taken and first[row].label == second[column].label:
            matched[row] = True
            taken.add(column)
    return matched
