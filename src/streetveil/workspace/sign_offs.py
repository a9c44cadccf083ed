"""Which files reviewers have signed off or skipped, and which they are working on."""

import os
import sqlite3
import time
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Protocol

from streetveil.errors import ConflictError
from streetveil.workspace.log import LogEntry, add_log_entry
from streetveil.workspace.records import Record
from streetveil.workspace.store import Store

CLAIM_S = 10 * 60


@dataclass(frozen=True)
class SignOff:
    """Who took a file off the queue, by reviewing it or by skipping it."""

    reviewer: str
    skipped: bool = False


#: The sign-offs by `Record.picture`, so each follows its picture to any name.
SignOffs = Mapping[str, SignOff]


def add_sign_off(store: Store, record: Record, sign_off: SignOff) -> None:
    """Take a file off the queue, for as long as its picture stays the same."""
    row = (record.picture, sign_off.reviewer, time.time(), sign_off.skipped)
    event, verb = ("skip", "Skipped") if sign_off.skipped else ("sign-off", "Signed off")
    with store.transaction() as database:
        earlier = _select_sign_off(database, record)
        if sign_off.skipped and earlier and not earlier.skipped:
            raise ConflictError(
                f"{record.name}: {earlier.reviewer} has signed it off, so it cannot be skipped."
            )
        database.execute("REPLACE INTO sign_offs VALUES (?, ?, ?, ?)", row)
        entry = LogEntry(sign_off.reviewer, event, record.name, f"{verb} it.", record.sha256)
        add_log_entry(database, entry)


def remove_sign_off(store: Store, record: Record, seen: SignOff, reviewer: str) -> None:
    """Put a file back on the queue, unless its sign-off is no longer the one that was `seen`."""
    with store.transaction() as database:
        if (stored := _select_sign_off(database, record)) is None:
            return
        if stored != seen:
            verb = "skipped it" if stored.skipped else "signed it off"
            raise ConflictError(
                f"{record.name}: {stored.reviewer} has {verb} since, and that stands. To put it"
                " back all the same, reopen it in the queue."
            )
        query = "DELETE FROM sign_offs WHERE picture IN (?, ?)"
        database.execute(query, (record.picture, record.sha256))
        entry = LogEntry(reviewer, "reopen", record.name, "Put it back on the queue.")
        add_log_entry(database, entry)


def read_sign_off(store: Store, record: Record) -> SignOff | None:
    """Read one file's sign-off."""
    with store.connect() as database:
        return _select_sign_off(database, record)


def _select_sign_off(database: sqlite3.Connection, record: Record) -> SignOff | None:
    found = _select_sign_offs(database, "picture IN (?, ?)", record.picture, record.sha256)
    return find_sign_off(found, record)


def _select_sign_offs(database: sqlite3.Connection, where: str = "1", *values: str) -> SignOffs:
    query = f"SELECT picture, reviewer, skipped FROM sign_offs WHERE {where}"
    rows = database.execute(query, values)
    return {picture: SignOff(reviewer, bool(skipped)) for picture, reviewer, skipped in rows}


def read_sign_offs(store: Store) -> SignOffs:
    """Read all sign-offs."""
    with store.connect() as database:
        return _select_sign_offs(database)


class _File(Protocol):
    @property
    def picture(self) -> str: ...
    @property
    def sha256(self) -> str: ...


def find_sign_off(sign_offs: SignOffs, file: _File) -> SignOff | None:
    """Find a file's sign-off, which may be from before its picture was identified."""
    return sign_offs.get(file.picture) or sign_offs.get(file.sha256)


def claim_first(store: Store, names: Iterable[str], session: str, reviewer: str) -> str | None:
    """Claim the first file that no other browser window holds, and release this window's others.

    A claim only steers others to another file. It keeps nobody from editing this one.
    """
    now_s = time.time()
    with store.transaction() as database:
        database.execute("DELETE FROM claims WHERE session = ? OR expires_s < ?", (session, now_s))
        for name in names:
            row = (os.fsencode(name), session, reviewer, now_s + CLAIM_S)
            if database.execute("INSERT OR IGNORE INTO claims VALUES (?, ?, ?, ?)", row).rowcount:
                return name
    return None


def read_claims(store: Store) -> dict[str, str]:
    """Read who is working on each claimed file."""
    query = "SELECT name, reviewer FROM claims WHERE expires_s >= ?"
    with store.connect() as database:
        return {os.fsdecode(name): who for name, who in database.execute(query, (time.time(),))}
