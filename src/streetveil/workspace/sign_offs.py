"""Which files reviewers have signed off or skipped, and which they are working on."""

import os
import time
from collections.abc import Iterable
from dataclasses import dataclass

from streetveil.errors import ConflictError
from streetveil.workspace.log import LogEntry, add_log_entry
from streetveil.workspace.store import Store, encode_name

CLAIM_S = 10 * 60


@dataclass(frozen=True)
class SignOff:
    """Who took a file off the queue, by reviewing it or by skipping it."""

    reviewer: str
    skipped: bool = False


def add_sign_off(store: Store, name: str, sha256: str, sign_off: SignOff) -> None:
    """Take a file off the queue, for as long as its original stays the same."""
    row = (encode_name(name), sha256, sign_off.reviewer, time.time(), sign_off.skipped)
    event, verb = ("skip", "Skipped") if sign_off.skipped else ("sign-off", "Signed off")
    with store.transaction() as database:
        query = "SELECT reviewer FROM reviewed WHERE name = ? AND sha256 = ? AND NOT skipped"
        if sign_off.skipped and (signed := database.execute(query, row[:2]).fetchone()):
            raise ConflictError(f"{name}: {signed[0]} has signed it off, so it cannot be skipped.")
        database.execute("REPLACE INTO reviewed VALUES (?, ?, ?, ?, ?)", row)
        add_log_entry(database, LogEntry(sign_off.reviewer, event, name, f"{verb} it.", sha256))


def remove_sign_off(store: Store, name: str, reviewer: str) -> None:
    """Put a file back on the queue."""
    with store.transaction() as database:
        if database.execute("DELETE FROM reviewed WHERE name = ?", (encode_name(name),)).rowcount:
            add_log_entry(database, LogEntry(reviewer, "reopen", name, "Put it back on the queue."))


def read_sign_offs(store: Store) -> dict[tuple[str, str], SignOff]:
    """Read the sign-offs, keyed by each file's name and checksum."""
    with store.connect() as database:
        rows = database.execute("SELECT name, sha256, reviewer, skipped FROM reviewed")
        return {
            (os.fsdecode(name), sha256): SignOff(reviewer, bool(skipped))
            for name, sha256, reviewer, skipped in rows
        }


def claim_first(store: Store, names: Iterable[str], session: str, reviewer: str) -> str | None:
    """Claim the first file that no other browser window holds, and release this window's others.

    A claim only steers others to another file. It keeps nobody from editing this one.
    """
    now_s = time.time()
    with store.transaction() as database:
        database.execute("DELETE FROM claims WHERE session = ? OR expires_s < ?", (session, now_s))
        for name in names:
            row = (encode_name(name), session, reviewer, now_s + CLAIM_S)
            if database.execute("INSERT OR IGNORE INTO claims VALUES (?, ?, ?, ?)", row).rowcount:
                return name
    return None


def read_claims(store: Store) -> dict[str, str]:
    """Read who is working on each claimed file."""
    query = "SELECT name, reviewer FROM claims WHERE expires_s >= ?"
    with store.connect() as database:
        return {os.fsdecode(name): who for name, who in database.execute(query, (time.time(),))}
