"""The log of what reviewers did."""

import os
import sqlite3
import time
from collections import Counter
from dataclasses import asdict, dataclass, field

from streetveil.workspace.store import Store


@dataclass(frozen=True)
class LogEntry:
    """One thing that a reviewer did.

    Attributes:
        event: `unhide` if it may expose more pixels.
        name: The file or run; empty for a standing request.
        summary: What changed, in words. `detail` has the same for programs.
        scope: `file`, `run` or `place`.
        files: How many published files it reached, if that is known.
        ticket: The appeal for which it was done, if any.
    """

    reviewer: str
    event: str
    name: str
    summary: str
    detail: str = ""
    scope: str = "file"
    files: int | None = 1
    ticket: str = ""
    time_s: float = field(default_factory=time.time)


def add_log_entry(database: sqlite3.Connection, entry: LogEntry) -> None:
    """Add to the log, in the same transaction as the change that is logged."""
    row = asdict(entry) | {"name": os.fsencode(entry.name)}
    database.execute(f"INSERT INTO log ({', '.join(row)}) VALUES (:{', :'.join(row)})", row)


def read_log(store: Store, start: int = 0, count: int = -1) -> list[LogEntry]:
    """Read the log, latest first: all of it, or `count` entries from `start` on."""
    query = (
        "SELECT reviewer, event, name, summary, detail, scope, files, ticket, time_s FROM log"
        " ORDER BY id DESC LIMIT ? OFFSET ?"
    )
    with store.connect() as database:
        rows = database.execute(query, (count, start))
        return [LogEntry(**{**row, "name": os.fsdecode(row["name"])}) for row in rows]


def count_events(store: Store) -> Counter[str]:
    """Count the entries of each event."""
    with store.connect() as database:
        return Counter(
            dict(database.execute("SELECT event, count(*) FROM log GROUP BY event").fetchall())
        )
