"""What a reviewer needs to see of an appeal, and the edits that grant one."""

from dataclasses import dataclass

import numpy as np

from streetveil.decide.edits import Edit, Xywh, apply_edits, xywh_from_xyxy
from streetveil.errors import InputError, UsageError
from streetveil.geometry import boxes
from streetveil.review.delivery import Delivery
from streetveil.review.marks import Mark, make_removals, mark_regions, track_id
from streetveil.workspace.appeals import Appeal, Ruling
from streetveil.workspace.records import Record


@dataclass(frozen=True)
class MarkedPlace:
    """An appeal's box on today's picture.

    Attributes:
        frame: The moment of a video at which it was marked.
        regions: The regions that the box touches.
        others: The frame's other regions, which may cover parts of those.
    """

    frame: int
    bbox: Xywh
    regions: list[Mark]
    others: list[Mark]


def find_marked_place(delivery: Delivery, record: Record, appeal: Appeal) -> MarkedPlace:
    """Find an appeal's box, scaled if the original has been resized, and the regions under it."""
    edit = appeal.request.place
    if not isinstance(edit, Edit):
        raise UsageError("A standing request is about a place in the world, on no one picture.")
    scaled = (hide.scale_to(record.size_wh) for hide in record.hides or () if hide.edit == edit)
    edit = next(scaled, edit)
    first = edit.keyframes[0].frame if edit.keyframes else 0
    number = min(appeal.request.frame or first, (record.frames or 1) - 1)
    xyxy = edit.box_on(record.canvas, number if edit.bbox else first)
    assert xyxy is not None

    def is_touched(mark: Mark) -> bool:
        x, y, width, height = mark.bbox
        rect = np.array([x, y, x + width, y + height])
        return bool(boxes.shared_areas(rect, xyxy, record.canvas.wrap_px))

    if appeal.request.kind == "blur" and appeal.request.frame is None:
        # Nobody said at which moment, so take the first at which the box touches anything.
        frames = enumerate((frame for _, frame in delivery.work.frames(record, number)), number)
        number = next(
            (at for at, frame in frames if any(map(is_touched, mark_regions(frame)))), number
        )
    regions, others = list[Mark](), list[Mark]()
    for mark in mark_regions(delivery.frame(record, number)[1]):
        (regions if is_touched(mark) else others).append(mark)
    return MarkedPlace(number, xywh_from_xyxy(xyxy.tolist()), regions, others)


def grant_complaint(delivery: Delivery, appeal: Appeal, ruling: Ruling) -> list[Edit]:
    """Make the edits that restore what a reviewer picked. Refuse them if nothing would change."""
    record, asked = delivery.record(appeal.request.name), appeal.request.place
    assert isinstance(asked, Edit)
    delivery.require_original(record, asked.sha256 or record.sha256)
    try:
        delivery.original(record)
    except InputError as error:
        raise UsageError(f"Nothing can be restored. {error}") from error
    place = find_marked_place(delivery, record, appeal)
    automatic = {
        mark.track or ""
        for mark in place.regions
        if mark.kind not in ("manual", "appeal") and not mark.spared
    }
    if not automatic:
        raise UsageError(
            "Nothing that the detector found is hidden there, so agreeing would change nothing."
            " Reject the request."
            " If a person hid the place, change that in the editor."
        )
    # With one region there is nothing to choose.
    picked = (
        automatic if ruling.restore is None and len(automatic) == 1 else set(ruling.restore or ())
    )
    if not picked or picked - automatic:
        raise UsageError(
            f"Pick which of the {len(automatic)} regions under the mark to restore, in `restore`."
        )
    removals = make_removals(delivery, record, picked).values()
    edits = [edit.model_copy(update={"label": appeal.edit_label}) for edit in removals]
    _require_effect(delivery, record, place.frame, picked, edits)
    return edits


def _require_effect(
    delivery: Delivery, record: Record, number: int, picked: set[str], edits: list[Edit]
) -> None:
    frame, canvas = delivery.frame(record, number)[1], record.canvas
    manual = [region for region in frame.regions if region.reason == "manual"]
    hidden = [region for region in frame.regions if region.reason != "manual"]
    left = [*apply_edits(canvas, hidden, edits, number)[0], *manual]
    restored = [region for region in frame.automatic if track_id(region) in picked]
    if canvas.share([*left, *restored]) == canvas.share(left):
        raise UsageError(
            "Other regions cover all that you picked, so nothing would change. Pick them too, or"
            " reject the request."
        )
