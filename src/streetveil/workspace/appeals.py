"""Appeals from the public, the limits on them, and reviewers' decisions."""

import json
import secrets
import sqlite3
import time
from dataclasses import dataclass, replace
from typing import Literal

from streetveil.decide.edits import Edit, Xywh
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.errors import ConflictError, LimitError, NotFoundError, RateLimitError
from streetveil.kinds import ClassNameOrOther
from streetveil.workspace.edits import add_log_entry, mark_stale, read_edit_set, replace_edits
from streetveil.workspace.store import Store, encode_name

#: `hide` acts at once. A `standing` request, and a complaint of too much `blur`, wait for review.
AppealKind = Literal["hide", "standing", "blur"]
Status = Literal["open", "confirmed", "rejected"]

DEADLINE_S = 24 * 3600
_HOUR_S = 3600


@dataclass(frozen=True)
class AppealLimits:
    """Limits that stop appeals from blanking a collection. Shares are fractions of one picture."""

    per_client_per_hour: int = 20
    per_hour: int = 300
    share: float = 0.1
    open_share: float = 0.25


@dataclass(frozen=True)
class AppealRequest:
    """An appeal as it arrives. `share` is how much of its picture it would hide at once."""

    kind: AppealKind
    place: Edit | HiddenPlace
    share: float
    message: str
    contact: str

    @property
    def name(self) -> str:
        """The picture that it is about; empty for a standing request."""
        return (self.place.file or "") if isinstance(self.place, Edit) else ""


@dataclass(frozen=True)
class Appeal:
    """An appeal in the store. `label` and `object_box` are what a reviewer found there."""

    id: int
    ticket: str
    status: Status
    time_s: float
    request: AppealRequest
    label: str | None
    object_box: Xywh | None
    reviewer: str | None
    decided_s: float | None


def add_appeal(store: Store, request: AppealRequest, client: str, limits: AppealLimits) -> str:
    """Store an appeal and return its ticket. Raise `LimitError` if it exceeds the `limits`."""
    if request.share > limits.share:
        raise LimitError(
            f"The place is over {limits.share:.0%} of the picture. Mark only what identifies you."
        )
    now_s, ticket, place = time.time(), secrets.token_hex(12), request.place
    text = place.to_text() if isinstance(place, Edit) else place.model_dump_json()
    with store.transaction() as database:
        query = "SELECT count(*), total(client = ?) FROM appeals WHERE time_s > ?"
        overall, own = database.execute(query, (client, now_s - _HOUR_S)).fetchone()
        if own >= limits.per_client_per_hour or overall >= limits.per_hour:
            raise RateLimitError("There have been too many requests. Try again in an hour.")
        query = "SELECT total(share) FROM appeals WHERE name = ? AND status = 'open'"
        (open_share,) = database.execute(query, (encode_name(request.name),)).fetchone()
        if request.share and open_share + request.share > limits.open_share:
            raise RateLimitError(
                "Too much of this picture awaits review. Try again tomorrow, when that is done."
            )
        # A client's address is personal data, so erase it once the hourly limit no longer needs it.
        erase = "UPDATE appeals SET client = '' WHERE time_s <= ? AND client != ''"
        database.execute(erase, (now_s - _HOUR_S,))
        database.execute(
            "INSERT INTO appeals (ticket, kind, status, time_s, client, name, request, share,"
            " message, contact) VALUES (?, ?, 'open', ?, ?, ?, ?, ?, ?, ?)",
            (ticket, request.kind, now_s, client, encode_name(request.name), text, request.share,
             request.message, request.contact),
        )  # fmt: skip
        mark_stale(database, [request.name] * (request.kind == "hide"))
    return ticket


def _parse_appeal(row: sqlite3.Row) -> Appeal:
    read = HiddenPlace.model_validate_json if row["kind"] == "standing" else Edit.from_text
    place = read(row["request"])
    request = AppealRequest(row["kind"], place, row["share"], row["message"], row["contact"])
    box = row["object_box"] and tuple(json.loads(row["object_box"]))
    return Appeal(
        row["id"], row["ticket"], row["status"], row["time_s"], request, row["label"], box,
        row["reviewer"], row["decided_s"],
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
    """A decision, made while the appeal had the status `was`."""

    was: Status
    status: Literal["confirmed", "rejected"]
    label: ClassNameOrOther = "other"
    object_box: Xywh | None = None


def rule_on_appeal(store: Store, ticket: str, ruling: Ruling, reviewer: str) -> AppealRequest:
    """Decide an appeal, or change a decision. Raise `ConflictError` if another came first."""
    with store.transaction() as database:
        appeal = _select_appeal(database, ticket)
        request, confirmed = appeal.request, ruling.status == "confirmed"
        if appeal.status != ruling.was:
            raise ConflictError(
                f"{appeal.reviewer or 'Nobody'} has left this request {appeal.status}. Look again."
            )
        box = ruling.object_box and json.dumps(ruling.object_box)
        database.execute(
            "UPDATE appeals SET status = ?, label = ?, object_box = ?, reviewer = ?, decided_s = ?"
            " WHERE id = ?",
            (ruling.status, ruling.label, box, reviewer, time.time(), appeal.id),
        )
        was_hiding = request.kind == "hide" or appeal.status == "confirmed"
        unhides = request.kind != "blur" and was_hiding and not confirmed
        detail = f"{ruling.status} the request {ticket} ({request.kind})"
        add_log_entry(database, reviewer, "unhide" if unhides else "ruling", request.name, detail)
        if request.kind == "blur" and isinstance(request.place, Edit):
            edits = read_edit_set(database, "file", request.name)
            others = tuple(edit for edit in edits.edits if edit != request.place)
            wanted = replace(edits, edits=others + (request.place,) * confirmed)
            replace_edits(database, wanted, reviewer)
        mark_stale(database, [request.name] * (request.kind != "standing"))
    return request
