"""Taking appeals from the public. Nothing here opens an original."""

from contextlib import suppress
from typing import Literal

from streetveil.decide.edits import Edit, Keyframe, Xywh
from streetveil.errors import InputError, UsageError
from streetveil.review.delivery import Delivery
from streetveil.review.republish import paint_over
from streetveil.workspace.appeals import AppealLimits, AppealRequest, add_appeal
from streetveil.workspace.edits import read_stale
from streetveil.workspace.records import Record


def make_appeal_edit(
    record: Record, kind: Literal["hide", "blur"], bbox: Xywh, frames: tuple[int, int] | None
) -> tuple[Edit, float]:
    """Make an appeal's edit and the share it hides at once. Refuse a box off the picture."""
    keyframes: tuple[Keyframe, ...] = ()
    if frames and record.frames:
        if not frames[0] <= frames[1] < record.frames:
            raise UsageError(f"Give a first and a last frame from 0 to {record.frames - 1}.")
        keyframes = tuple(Keyframe(frame=at, bbox=bbox) for at in sorted(set(frames)))
    edit = Edit(
        action="appeal" if kind == "hide" else "keep",
        file=record.name,
        bbox=None if keyframes else bbox,
        keyframes=keyframes,
        label="appeal",
    ).bind_to(record.sha256)
    xyxy = edit.box_on(record.canvas, keyframes[0].frame if keyframes else 0)
    region = None if xyxy is None else record.canvas.region(xyxy, None, "", "manual", "")
    if region is None:
        raise UsageError("The place lies off the picture. Mark it again.")
    return edit, record.canvas.share([region]) * (kind == "hide")


def receive_appeal(
    delivery: Delivery, request: AppealRequest, client: str, limits: AppealLimits
) -> str:
    """Store an appeal and, if it asks to hide a place, hide that at once. Return its ticket."""
    ticket = add_appeal(delivery.store, request, client, limits)
    if request.kind == "hide":
        paint_over(delivery, request.name)
    return ticket


def paint_pending(delivery: Delivery) -> None:
    """Paint the regions that were stored but, because of a crash, never painted."""
    for name in read_stale(delivery.store):
        with suppress(InputError):
            paint_over(delivery, name)
