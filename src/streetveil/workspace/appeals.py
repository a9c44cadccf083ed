"""Appeals from the public, the limits on them, and reviewers' decisions."""

import json
import os
import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from streetveil.decide.edits import Edit, Xywh
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.errors import ConflictError, LimitError, NotFoundError, RateLimitError
from streetveil.kinds import ClassNameOrOther
from streetveil.workspace.ledger import Ledger
from streetveil.workspace.log import LogEntry, add_log_entry
from streetveil.workspace.rows import Row
from streetveil.workspace.store import Store

#: `hide` acts at once. A `standing` request, and a complaint of too much `blur`, wait for review.
AppealKind = Literal["hide", "standing", "blur"]
Status = Literal["open", "confirmed", "rejected"]

DEADLINE_S = 24 * 3600
_HOUR_S = 3600
_HIDING_STATUSES = {"hide": ("open", "confirmed"), "standing": ("confirmed",), "blur": ()}


@dataclass(frozen=True)
class AppealLimits:
    """Limits that stop appeals from blanking a collection. Shares are fractions of one picture."""

    per_client_per_hour: int = 20
    per_hour: int = 300
    share: float = 0.1
    open_share: float = 0.25


@dataclass(frozen=True)
class AppealRequest:
    """An appeal as it arrives.

    Attributes:
        share: How much of its picture it would hide at once.
        frame: On video, the frame on which the place was marked.
    """

    kind: AppealKind
    place: Edit | HiddenPlace
    share: float
    message: str
    contact: str
    frame: int | None = None

    @property
    def name(self) -> str:
        """The picture that it is about; empty for a standing request."""
        return (self.place.file or "") if isinstance(self.place, Edit) else ""


@dataclass(frozen=True)
class Appeal:
    """An appeal in the store.

    Attributes:
        label: With `object_box`, what a reviewer found there.
        adjusted: The place that a reviewer granted instead of a standing request's own.
    """

    id: int
    ticket: str
    status: Status
    time_s: float
    request: AppealRequest
    label: str | None
    object_box: Xywh | None
    reviewer: str | None
    decided_s: float | None
    adjusted: HiddenPlace | None

    @property
    def place(self) -> Edit | HiddenPlace:
        """The place that a ruling is about."""
        return self.adjusted or self.request.place

    @property
    def edit_label(self) -> str:
        """The label of the edits that grant a complaint of too much blur."""
        return f"appeal {self.ticket}"


def add_appeal(
    ledger: Ledger,
    ticket: str,
    request: AppealRequest,
    rows: Sequence[Row],
    client: str,
    limits: AppealLimits,
) -> None:
    """Store an appeal with the rows that it adds.

    Raises:
        LimitError: It exceeds the `limits`.
        ConflictError: Its ticket is stored already.
    """
    if request.share > limits.share:
        raise LimitError(
            f"The place is over {limits.share:.0%} of the picture. Mark only what identifies you."
        )
    now_s, place = time.time(), request.place
    text = place.to_text() if isinstance(place, Edit) else place.model_dump_json()
    with ledger.transaction(rows) as database:
        if database.execute("SELECT 1 FROM appeals WHERE ticket = ?", (ticket,)).fetchone():
            raise ConflictError("This request has arrived already. Check on it by its ticket.")
        query = "SELECT count(*), total(client = ?) FROM appeals WHERE time_s > ?"
        overall, own = database.execute(query, (client, now_s - _HOUR_S)).fetchone()
        if own >= limits.per_client_per_hour or overall >= limits.per_hour:
            raise RateLimitError("There have been too many requests. Try again in an hour.")
        query = "SELECT total(share) FROM appeals WHERE name = ? AND status = 'open'"
        (open_share,) = database.execute(query, (os.fsencode(request.name),)).fetchone()
        if request.share and open_share + request.share > limits.open_share:
            raise RateLimitError(
                "Too much of this picture awaits review. Try again tomorrow, when that is done."
            )
        # A client's address is personal data, so erase it once the hourly limit no longer needs it.
        erase = "UPDATE appeals SET client = '' WHERE time_s <= ? AND client != ''"
        database.execute(erase, (now_s - _HOUR_S,))
        database.execute(
            "INSERT INTO appeals (ticket, kind, status, time_s, client, name, request, share,"
            " message, contact, frame) VALUES (?, ?, 'open', ?, ?, ?, ?, ?, ?, ?, ?)",
            (ticket, request.kind, now_s, client, os.fsencode(request.name), text, request.share,
             request.message, request.contact, request.frame),
        )  # fmt: skip


def _parse_appeal(row: sqlite3.Row) -> Appeal:
    read = HiddenPlace.model_validate_json if row["kind"] == "standing" else Edit.from_text
    place = read(row["request"])
    asked = row["share"], row["message"], row["contact"], row["frame"]
    request = AppealRequest(row["kind"], place, *asked)
    adjusted = HiddenPlace.model_validate_json(row["adjusted"]) if row["adjusted"] else None
    box = row["object_box"] and tuple(json.loads(row["object_box"]))
    return Appeal(
        row["id"], row["ticket"], row["status"], row["time_s"], request, row["label"], box,
        row["reviewer"], row["decided_s"], adjusted,
    )  # fmt: skip


def read_appeals(store: Store) -> list[Appeal]:
    """Read the open appeals, oldest first, and then the others, latest first."""
    order = "status != 'open', CASE status WHEN 'open' THEN id ELSE -decided_s END"
    with store.connect() as database:
        return [*map(_parse_appeal, database.execute(f"SELECT * FROM appeals ORDER BY {order}"))]


def find_appeal(store: Store, ticket: str) -> Appeal:
    """Look up an appeal by its ticket."""
    with store.connect() as database:
        return _select_appeal(database, ticket)


def _select_appeal(database: sqlite3.Connection, ticket: str) -> Appeal:
    for row in database.execute("SELECT * FROM appeals WHERE ticket = ?", (ticket,)):
        return _parse_appeal(row)
    raise NotFoundError("No request has this ticket. Check it for typing slips.")


@dataclass(frozen=True)
class Ruling:
    """A decision, made while the appeal had the status `was`.

    Attributes:
        restore: For too much blur, the ids of the regions to un-hide. If it is empty, the
            complaint is closed as done, because the place is sharp already.
        place: For a standing request, the place to hide instead of the one asked for.
    """

    was: Status
    status: Literal["confirmed", "rejected"]
    label: ClassNameOrOther = "other"
    object_box: Xywh | None = None
    restore: tuple[str, ...] | None = None
    place: HiddenPlace | None = None


def rule_on_appeal(
    ledger: Ledger,
    ticket: str,
    ruling: Ruling,
    reviewer: str,
    rows: Sequence[Row],
    changes: Sequence[LogEntry],
) -> None:
    """Store a ruling with the rows that carry it out, and the log's entries for those.

    Raises:
        ConflictError: Another ruling came first.
    """
    with ledger.transaction(rows) as database:
        appeal = _select_appeal(database, ticket)
        require_status(appeal, ruling.was)
        adjusted = (
            ruling.place if ruling.place and ruling.status == "confirmed" else appeal.adjusted
        )
        database.execute(
            "UPDATE appeals SET status = ?, label = ?, object_box = ?, reviewer = ?, decided_s = ?,"
            " adjusted = ? WHERE id = ?",
            (ruling.status, ruling.label, ruling.object_box and json.dumps(ruling.object_box),
             reviewer, time.time(), adjusted and adjusted.model_dump_json(), appeal.id),
        )  # fmt: skip
        for entry in (_describe_ruling(appeal, _select_appeal(database, ticket)), *changes):
            add_log_entry(database, entry)


def require_status(appeal: Appeal, expected: Status) -> None:
    """Raise `ConflictError` if someone has ruled on an appeal since it had this status."""
    if appeal.status != expected:
        raise ConflictError(
            f"{appeal.reviewer or 'Nobody'} has left this request {appeal.status}. Look again."
        )


def _describe_ruling(before: Appeal, after: Appeal) -> LogEntry:
    kind, is_place = before.request.kind, isinstance(before.place, HiddenPlace)
    was_hiding = before.status in _HIDING_STATUSES[kind]
    is_redrawn = before.object_box not in (None, after.object_box)
    is_moved = is_redrawn or after.place != before.place
    unhides = was_hiding and (after.status == "rejected" or is_moved)
    return LogEntry(
        after.reviewer or "",
        "unhide" if unhides else "ruling",
        before.request.name,
        f"{after.status.capitalize()} the request for {after.place.describe()}.",
        f"{after.status} the request {after.ticket} ({kind})",
        "place" if is_place else "file",
        None if is_place else 1,
        after.ticket,
    )
