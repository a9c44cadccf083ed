"""Exporting the review store's edits, log and appeals as files."""

from collections.abc import Callable
from datetime import UTC, datetime

from streetveil.files.tables import encode_csv
from streetveil.pipeline.user_files import encode_edits
from streetveil.workspace.appeals import Appeal, read_appeals
from streetveil.workspace.edits import read_all_edits, read_log
from streetveil.workspace.store import Store


def _format_time(time_s: float) -> str:
    return datetime.fromtimestamp(time_s, UTC).isoformat(timespec="seconds")


def _encode_log(store: Store) -> bytes:
    rows = [
        [_format_time(entry.time_s), entry.reviewer, entry.event, entry.name, entry.detail]
        for entry in read_log(store)
    ]
    return encode_csv([["time", "reviewer", "event", "file or run", "detail"], *rows])


def _encode_appeals(store: Store) -> bytes:
    asked = ["kind", "file", "place", "message", "contact"]
    headings = ["ticket", "received", *asked, "status", "by", "decided"]
    return encode_csv([headings, *map(_appeal_row, read_appeals(store))])


def _appeal_row(appeal: Appeal) -> list[str]:
    request = appeal.request
    place = request.place.model_dump_json(exclude_defaults=True, exclude={"file", "sha256"})
    asked = [request.kind, request.name, place, request.message, request.contact]
    decided_at = "" if appeal.decided_s is None else _format_time(appeal.decided_s)
    decided = [appeal.status, appeal.reviewer or "", decided_at]
    return [appeal.ticket, _format_time(appeal.time_s), *asked, *decided]


#: Each export's encoder, by file name. The edits include the appeals that are in force.
EXPORTS: dict[str, Callable[[Store], bytes]] = {
    "edits.json": lambda store: encode_edits(read_all_edits(store)),
    "log.csv": _encode_log,
    "appeals.csv": _encode_appeals,
}
