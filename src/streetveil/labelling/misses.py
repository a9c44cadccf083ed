"""Storing a tile's labels, and hiding at once whatever they show to be exposed."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from streetveil.decide.edits import Edit, Keyframe, xywh_from_xyxy
from streetveil.evaluate.coverage import covers
from streetveil.geometry import boxes
from streetveil.logs import LOG
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.outdated import Updater
from streetveil.review.edit_sets import change_file_edits
from streetveil.workspace.rounds import add_labels, find_tile
from streetveil.workspace.tiles import Label, Tile, label_corners

# With the name of a class, the miss would be exported for training again, as a reviewer's edit.
_EDIT_LABEL = "labelled miss"


def store_labels(
    delivery: Delivery,
    labelled: Sequence[tuple[int, bool, Sequence[Label]]],
    reviewer: str,
    correct: bool = False,
) -> None:
    """Store labels as `add_labels` does, hide the misses among them, and log any warnings.

    An audit's figures come from each tile's stored proposals, so they still judge the detector.
    """
    misses: dict[str, list[Edit]] = defaultdict(list)
    for number, _, labels in labelled:
        tile = find_tile(delivery.store, number)
        misses[tile.name] += _find_misses(delivery, tile, labels)
    # The hides go first, so that no crash leaves a known miss without one.
    for name, edits in misses.items():
        if edits and (record := delivery.work.records.get(name)):
            change_file_edits(delivery, record, reviewer, edits)
    add_labels(delivery.store, labelled, reviewer, correct)
    updater = Updater(delivery, from_original=True)
    for name in misses:
        if warning := updater.update(name):
            LOG.warning("%s", warning)


def _find_misses(delivery: Delivery, tile: Tile, labels: Sequence[Label]) -> Iterator[Edit]:
    record, rects = delivery.work.records.get(tile.name), []
    if record and record.status == "published" and record.sha256 == tile.sha256:
        regions = delivery.frame(record, tile.frame or 0)[1].regions
        rects = [rect for region in regions for rect in region.rects]
    hidden = np.array(rects, np.float64).reshape(-1, 4)
    for xyxy in label_corners([label for label in labels if not label.ignored]):
        on_picture = boxes.confine(xyxy, tile.size_wh, tile.wraps)
        near = boxes.wrap_near(hidden, on_picture, tile.canvas.wrap_px)
        if not covers(near, on_picture[None]).any():
            bbox = xywh_from_xyxy(boxes.dilate(xyxy).tolist())
            keyframes = () if tile.frame is None else (Keyframe(frame=tile.frame, bbox=bbox),)
            yield Edit(
                action="hide", file=tile.name, bbox=None if keyframes else bbox,
                keyframes=keyframes, size=tile.size_wh, label=_EDIT_LABEL,
            )  # fmt: skip
