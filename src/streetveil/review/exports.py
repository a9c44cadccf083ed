"""The review store as files."""

from collections.abc import Callable
from datetime import UTC, datetime

from streetveil.files.tables import encode_csv
from streetveil.pipeline.user_files import encode_edits
from streetveil.workspace.appeals import Appeal, read_appeals
from streetveil.workspace.edits import read_all_edits, read_log
from streetveil.workspace.store import Store


def _when(time_s: float | None) -> str:
    return (
        "" if time_s is None else datetime.fromtimestamp(time_s, UTC).isoformat(timespec="seconds")
    )


def _edits(store: Store) -> bytes:
    return encode_edits(read_all_edits(store))


def _log(store: Store) -> bytes:
    rows = [
        [_when(one.time_s), one.reviewer, one.event, one.name, one.detail]
        for one in read_log(store)
    ]
    return encode_csv([["time", "reviewer", "event", "file or run", "detail"], *rows])


def _appeals(store: Store) -> bytes:
    headings = [
        "ticket",
        "received",
        "kind",
        "file",
        "place",
        "message",
        "contact",
        "status",
        "by",
        "decided",
    ]
    return encode_csv([headings, *map(_appeal_row, read_appeals(store))])


def _appeal_row(appeal: Appeal) -> list[str]:
    request = appeal.request
    place = request.place.model_dump_json(exclude_defaults=True, exclude={"file", "sha256"})
    asked = [request.kind, request.name, place, request.message, request.contact]
    decided = [appeal.status, appeal.reviewer or "", _when(appeal.decided_s)]
    return [appeal.ticket, _when(appeal.time_s), *asked, *decided]


#: By file name. The edits include the appeals that are in force.
EXPORTS: dict[str, Callable[[Store], bytes]] = {
    "edits.json": _edits,
    "log.csv": _log,
    "appeals.csv": _appeals,
}
