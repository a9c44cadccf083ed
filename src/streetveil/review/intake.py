"""Taking appeals from the public. Nothing here opens an original."""

import secrets
from contextlib import suppress
from typing import Literal

from streetveil.decide.edits import Edit, Keyframe, Xywh
from streetveil.errors import ConflictError, InputError, UsageError, WithdrawnError
from streetveil.files.checksums import hash_values
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.outdated import Updater
from streetveil.workspace.appeals import AppealLimits, AppealRequest, add_appeal
from streetveil.workspace.decisions import describe_picture
from streetveil.workspace.records import Record
from streetveil.workspace.rows import Row, appeal_origin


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
    delivery: Delivery, request: AppealRequest, client: str, limits: AppealLimits, secret: str = ""
) -> str:
    """Store an appeal and, if it asks to hide a place, hide that at once. Return its ticket.

    The same `secret` gives the same ticket, so a request that is sent again is stored once.
    """
    ticket, rows = hash_values(delivery.ledger.delivery, secret or secrets.token_hex())[:24], []
    if request.kind == "hide":
        about = describe_picture(delivery.record(request.name), delivery.ledger.delivery)
        rows = [Row(origin=appeal_origin(ticket), author="the public", edit=request.place, **about)]
    with suppress(ConflictError):
        add_appeal(delivery.ledger, ticket, request, rows, client, limits)
    # A file that cannot be painted is withdrawn, which hides the place too.
    with suppress(WithdrawnError):
        if rows and (trouble := Updater(delivery, from_original=False).update(request.name)):
            raise InputError(trouble)
    return ticket
