"""What a reviewer needs to see of an appeal, and the rows that carry out a ruling."""

from dataclasses import dataclass, replace

import numpy as np

from streetveil.decide.edits import Edit, Keyframe, Xywh, apply_edits, xywh_from_xyxy
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.errors import InputError, UsageError
from streetveil.geometry import boxes
from streetveil.pipeline.delivery import Delivery
from streetveil.review.edit_sets import StoredEdits
from streetveil.review.marks import Mark, make_removals, mark_regions, track_id
from streetveil.workspace.appeals import Appeal, Ruling, find_appeal, require_status, rule_on_appeal
from streetveil.workspace.decisions import describe_picture
from streetveil.workspace.log import LogEntry
from streetveil.workspace.records import Record
from streetveil.workspace.rows import Row, appeal_origin, in_force, place_subject


@dataclass(frozen=True)
class MarkedPlace:
    """An appeal's box on today's picture.

    Attributes:
        frame: The moment of a video at which it was marked.
        regions: The regions that the box touches.
        others: The frame's other regions, which may cover parts of those.
        outline: The box that a reviewer drew around a missed object.
        is_restored: Whether nothing is hidden under the box, or a region there has been un-hidden.
    """

    frame: int
    bbox: Xywh
    regions: list[Mark]
    others: list[Mark]
    outline: Xywh | None
    is_restored: bool


def find_appealed_file(delivery: Delivery, appeal: Appeal) -> Record | None:
    """Find the file that shows the picture of an appeal now, which may have another name."""
    records, name = delivery.work.records, appeal.request.name
    rows = delivery.ledger.read_origin(appeal_origin(appeal.ticket))
    pictures = {row.subject for row in rows if row.edit}
    if not pictures:
        return records.get(name) if name else None
    names = dict.fromkeys(
        [name, *(one for picture in pictures for one in records.list_names(picture))]
    )
    showing = [one for one in map(records.get, names) if one and any(map(one.shows, pictures))]
    return min(showing, key=lambda record: record.status != "published", default=None)


def find_marked_place(delivery: Delivery, record: Record, appeal: Appeal) -> MarkedPlace:
    """Find an appeal's box, scaled if the original has been resized, and the regions under it."""
    edit = appeal.request.place
    if not isinstance(edit, Edit):
        raise UsageError("A standing request is about a place in the world, on no one picture.")
    scaled = (
        row.edit_on(record.size_wh, record.orientation) for row in record.hides if row.edit == edit
    )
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
        frames = enumerate(delivery.work.records.regions(record, number), number)
        number = next(
            (at for at, frame in frames if any(map(is_touched, mark_regions(frame)))), number
        )
    regions, others, frame = list[Mark](), list[Mark](), delivery.frame(record, number)[1]
    for mark in mark_regions(frame):
        (regions if is_touched(mark) else others).append(mark)
    spared = [region for region in frame.spared if is_touched(Mark.of(region))]
    shows = record.canvas.share([*frame.regions, *spared]) > record.canvas.share(frame.regions)
    bbox, outline = xywh_from_xyxy(xyxy.tolist()), _find_outline(appeal, edit, record)
    return MarkedPlace(number, bbox, regions, others, outline, shows or not regions)


def _find_outline(appeal: Appeal, marked: Edit, record: Record) -> Xywh | None:
    """Find the box that a reviewer drew, scaled if the original has been resized since."""
    rows = [row for row in record.hides if row.origin == appeal_origin(appeal.ticket)]
    if not (appeal.object_box and rows and _outline(marked, appeal.object_box, record)):
        return appeal.object_box
    drawn_wh = max(rows, key=lambda row: row.time_s).size_wh or record.size_wh
    x, y, width, height = appeal.object_box
    across, down = np.divide(record.size_wh, drawn_wh).tolist()
    return x * across, y * down, width * across, height * down


def store_ruling(delivery: Delivery, ticket: str, ruling: Ruling, reviewer: str) -> Record | None:
    """Decide an appeal, and return its file. Raise `ConflictError` if another ruling came first."""
    with delivery.work.lock_ledger():
        appeal, rows, entries = find_appeal(delivery.store, ticket), list[Row](), list[LogEntry]()
        require_status(appeal, ruling.was)
        if ruling.place and appeal.request.kind != "standing":
            raise UsageError("Only a standing request has a place to adjust. Leave out `place`.")
        record, is_confirmed = (
            find_appealed_file(delivery, appeal),
            ruling.status == "confirmed",
        )
        if appeal.request.kind != "blur":
            rows = _plan_hides(delivery, appeal, ruling, record, reviewer)
        elif record or is_confirmed:
            granted = _grant_complaint(delivery, appeal, ruling) if is_confirmed else []
            stored = StoredEdits(delivery, record or delivery.record(appeal.request.name))
            # An earlier grant is known by its label, or by being the marked box itself.
            others = [
                one
                for one in stored.file.edits
                if one.label != appeal.edit_label and one != appeal.place
            ]
            new = replace(stored.file, edits=(*others, *granted))
            rows, entries = stored.plan_change(new, reviewer, ticket=ticket)
        rule_on_appeal(delivery.ledger, ticket, ruling, reviewer, rows, entries)
    return record


def _plan_hides(
    delivery: Delivery, appeal: Appeal, ruling: Ruling, record: Record | None, reviewer: str
) -> list[Row]:
    """Make the rows for a ruling on a request to hide a place, in a picture or in the world."""
    origin, own_id = appeal_origin(appeal.ticket), delivery.ledger.delivery
    history, about = delivery.ledger.read_origin(origin), {"origin": origin, "author": reviewer}
    active, wanted = in_force(history), ruling.place or appeal.place
    if ruling.status == "rejected":
        return [row.undo(own_id, reviewer) for row in active]
    if isinstance(wanted, HiddenPlace):
        rows = [row.undo(own_id, reviewer) for row in active if row.place != wanted]
        new = Row(delivery=own_id, subject=place_subject(own_id, wanted), place=wanted, **about)
        return rows + [new] * (len(rows) == len(active))
    # It is hidden again on the picture that it was marked on, whatever has that name now.
    first = next((row for row in history if row.edit == wanted), None)
    rows = []
    if not active and first:
        drawn_on = first.model_dump(include={"subject", "size_wh", "orientation"})
        rows.append(Row(delivery=own_id, edit=wanted, **drawn_on, **about))
    if ruling.object_box and not record:
        raise UsageError("Its picture is no longer in this delivery, so nothing can be outlined.")
    if record and record.input:
        about |= describe_picture(record, own_id)
        rows += [Row(edit=wanted, **about)] * (not (active or first))
        # A corrected outline takes the place of the earlier one.
        outlines = _outline(wanted, ruling.object_box, record)
        drawn = active if first and appeal.object_box else []
        earlier = [row for row in drawn if not row.parent and row.edit != wanted]
        rows += [row.undo(own_id, reviewer) for row in earlier if row.edit not in outlines]
        kept = [row.edit for row in earlier]
        rows += [Row(edit=edit, **about) for edit in outlines if edit not in kept]
    return rows


def _outline(marked: Edit, object_box: Xywh | None, record: Record) -> list[Edit]:
    """Make the edit for an object that a reviewer outlined, unless it lies in the public's mark."""
    if object_box is None:
        return []
    (x, y, width, height), first = object_box, marked.keyframes[0].frame if marked.keyframes else 0
    xyxy, mark = np.array([x, y, x + width, y + height]), marked.box_on(record.canvas, first)
    if (
        mark is not None
        and boxes.shared_areas(xyxy, mark, record.canvas.wrap_px) >= width * height - 1
    ):
        return []
    bbox = xywh_from_xyxy(boxes.dilate(xyxy).tolist())
    keyframes = tuple(Keyframe(frame=one.frame, bbox=bbox) for one in marked.keyframes)
    return [marked.model_copy(update={"bbox": None if keyframes else bbox, "keyframes": keyframes})]


def _grant_complaint(delivery: Delivery, appeal: Appeal, ruling: Ruling) -> list[Edit]:
    """Make the edits that restore what a reviewer picked. Refuse them if nothing would change.

    A complaint about a place that is sharp already needs none.
    """
    record, asked = delivery.record(appeal.request.name), appeal.request.place
    assert isinstance(asked, Edit)
    place = find_marked_place(delivery, record, appeal)
    if ruling.restore == () and place.is_restored and appeal.status != "confirmed":
        return []
    delivery.require_original(record, asked.sha256 or record.sha256)
    try:
        delivery.original(record)
    except InputError as error:
        raise UsageError(f"Nothing can be restored. {error}") from error
    automatic = {
        mark.track or ""
        for mark in place.regions
        if mark.kind not in ("manual", "appeal") and not mark.spared
    }
    if not automatic:
        raise UsageError(
            "Nothing that the detector found is hidden there, so agreeing would change nothing."
            " Reject the request, or give an empty `restore` if the place is sharp already."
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
