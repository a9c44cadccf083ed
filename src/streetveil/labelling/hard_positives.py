"""The pool of confirmed misses: from appeals, from reviewers, and from audits."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from streetveil.candidates import Candidates
from streetveil.decide.edits import Edit, Xywh
from streetveil.errors import InputError, NotFoundError
from streetveil.geometry import boxes
from streetveil.kinds import MAIN_KINDS
from streetveil.labelling.audit import match_tile_labels
from streetveil.labelling.exchange import LABELS, Crop, write_set
from streetveil.pipeline.delivery import Delivery
from streetveil.review.rulings import find_appealed_file
from streetveil.workspace import rounds
from streetveil.workspace.appeals import read_appeals
from streetveil.workspace.records import Record
from streetveil.workspace.rows import EDITOR
from streetveil.workspace.tiles import Label, LabelSource, label_corners

_CONTEXT_PX = 256
_SAME_IOU = 0.98

#: A file, a frame, and what was missed there.
_Miss = tuple[str, int, Label]


def export_hard_positives(delivery: Delivery, folder: Path) -> int:
    """Write a crop around each miss, as a set that `evaluate` refuses. Returns how many."""
    crops: list[Crop] = []
    for name, frame, label in (*_find_reported_misses(delivery), *_find_audit_misses(delivery)):
        with suppress(NotFoundError):
            record, (xyxy,) = delivery.record(name), label_corners([label])
            grown = xyxy + np.array([-1, -1, 1, 1]) * max(_CONTEXT_PX, boxes.sizes(xyxy).max())
            if region := record.canvas.region(grown, None, "", "manual", ""):
                labels = [_remove_margin(label, delivery.frame(record, frame)[0], record)]
                crops.append(Crop(f"miss-{len(crops)}.png", name, frame, region.rect, labels))
    if not crops:
        raise InputError(f"{delivery.work}: no miss has been confirmed yet. Review it first.")
    info = {"never_for_evaluation": True, "labelled_by": "the operator's reviewers"}
    write_set(delivery, folder, LABELS, crops, info)
    return len(crops)


def _remove_margin(label: Label, found: Candidates, record: Record) -> Label:
    """If a label is a candidate's dilated box (an accepted near miss), use the undilated box."""
    rects = boxes.dilate(found.xyxy, record.settings["dilation"])
    for x0, y0, x1, y1 in found.xyxy[boxes.iou(rects, label_corners([label])) > _SAME_IOU].tolist():
        return label.model_copy(update={"bbox": (x0, y0, x1 - x0, y1 - y0)})
    return label


def _find_reported_misses(delivery: Delivery) -> Iterator[_Miss]:
    for appeal in read_appeals(delivery.store):
        edit = appeal.request.place
        if appeal.status == "confirmed" and isinstance(edit, Edit) and edit.action == "appeal":
            record = find_appealed_file(delivery, appeal)
            edit = edit.model_copy(update={"file": record.name if record else None})
            yield from _list_misses(edit, appeal.label, "appeal", appeal.object_box)
    for record in delivery.records():
        for row in (
            row for row in record.hides if row.origin == EDITOR and row.edit and row.edit.file
        ):
            edit = row.edit_on(record.size_wh, record.orientation)
            yield from _list_misses(
                edit.model_copy(update={"file": record.name}), edit.label, "drawn", None
            )


def _list_misses(
    edit: Edit, label: str | None, source: LabelSource, box: Xywh | None
) -> Iterator[_Miss]:
    by_frame = [(0, edit.bbox)] if edit.bbox else [(key.frame, key.bbox) for key in edit.keyframes]
    for frame, bbox in [(by_frame[0][0], box)] if box else by_frame:
        if edit.file and label in [kind.label for kind in MAIN_KINDS]:
            yield edit.file, frame, Label(label=label, bbox=bbox, source=source)


def _find_audit_misses(delivery: Delivery) -> Iterator[_Miss]:
    done = [
        (entry.tile, entry.assisted)
        for round_ in rounds.read_rounds(delivery.store)
        if round_.purpose == "audit"
        for entry in rounds.read_entries(delivery.store, round_.id)
        if entry.assisted
    ]
    misses = ((tile.name, tile.frame or 0, label) for tile, labels in done for label in labels)
    exposed = match_tile_labels(done)[1] if done else np.zeros(0, np.bool_)
    return (miss for miss, is_exposed in zip(misses, exposed, strict=True) if is_exposed)
