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


def make_appeal(
    record: Record,
    kind: Literal["hide", "blur"],
    bbox: Xywh,
    frames: tuple[int, int] | None,
    frame: int | None,
) -> AppealRequest:
    """Make an appeal, as yet without a message. Refuse a box off the picture.

    On video, it is for `frames` or else the whole clip, and was marked on `frame`.
    """
    keyframes: tuple[Keyframe, ...] = ()
    if record.frames:
        first, last = frames or (0, record.frames - 1)
        if not first <= (first if frame is None else frame) <= last < record.frames:
            raise UsageError(f"Give frames in order, from 0 to {record.frames - 1}.")
        keyframes = tuple(Keyframe(frame=at, bbox=bbox) for at in sorted(set(frames or ())))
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
    share = record.canvas.share([region]) * (kind == "hide")
    return AppealRequest(kind, edit, share, "", "", frame if record.frames else None)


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
