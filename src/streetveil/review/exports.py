"""Exporting the review store's edits, log and appeals as files."""

from collections.abc import Callable
from datetime import UTC, datetime

from streetveil.files.tables import encode_csv
from streetveil.pipeline.delivery import Delivery
from streetveil.workspace.appeals import Appeal, read_appeals
from streetveil.workspace.edits_file import export_edits
from streetveil.workspace.log import read_log


def _format_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="seconds")


def _encode_log(delivery: Delivery) -> bytes:
    headings = ["time", "reviewer", "event", "file or run", "detail"]
    rows = [
        [_format_time(entry.time_s), entry.reviewer, entry.event, entry.name, entry.detail,
         entry.scope, entry.files, entry.ticket, entry.summary]
        for entry in reversed(read_log(delivery.store))
    ]  # fmt: skip
    return encode_csv([[*headings, "scope", "files", "for ticket", "change"], *rows])


def _encode_appeals(delivery: Delivery) -> bytes:
    asked = ["kind", "file", "place", "message", "contact"]
    headings = ["ticket", "received", *asked, "status", "by", "decided", "frame", "granted place"]
    return encode_csv([headings, *map(_appeal_row, read_appeals(delivery.store))])


def _appeal_row(appeal: Appeal) -> list[object]:
    request = appeal.request
    place = request.place.model_dump_json(exclude_defaults=True, exclude={"file", "sha256"})
    asked = [request.kind, request.name, place, request.message, request.contact]
    decided_at = "" if appeal.decided_s is None else _format_time(appeal.decided_s)
    decided = [appeal.status, appeal.reviewer or "", decided_at]
    granted = appeal.adjusted and appeal.adjusted.model_dump_json(exclude_none=True)
    return [appeal.ticket, _format_time(appeal.time_s), *asked, *decided, request.frame, granted]


#: Each export's encoder, by file name. The edits include appeals and standing requests.
EXPORTS: dict[str, Callable[[Delivery], bytes]] = {
    "edits.json": lambda delivery: export_edits(delivery.work, delivery.ledger),
    "log.csv": _encode_log,
    "appeals.csv": _encode_appeals,
}
