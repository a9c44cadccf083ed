"""Reviewers' edits in the store, and which outputs are stale."""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Literal

from streetveil.decide.edits import Edit
from streetveil.errors import ConflictError
from streetveil.workspace.log import LogEntry, add_log_entry
from streetveil.workspace.store import Store, encode_name

Scope = Literal["file", "run"]


@dataclass(frozen=True)
class EditSet:
    """All edits for one file, or for one run. `revision` counts how often they have changed."""

    scope: Scope
    name: str
    revision: int
    edits: tuple[Edit, ...]


def read_edit_set(database: sqlite3.Connection, scope: Scope, name: str) -> EditSet:
    """Read the edits for a file or a run."""
    # One statement, so that no save can come between reading the revision and the edits.
    rows = database.execute(
        "SELECT revision, edit FROM edit_sets LEFT JOIN edits USING (scope, name)"
        " WHERE scope = ? AND name = ? ORDER BY edits.rowid",
        (scope, encode_name(name)),
    ).fetchall()
    edits = tuple(Edit.from_text(text) for _, text in rows if text)
    return EditSet(scope, name, rows[0]["revision"] if rows else 0, edits)


def replace_edits(
    database: sqlite3.Connection, new: EditSet, reviewer: str, files: int = 1, ticket: str = ""
) -> bool:
    """Store edits that were made on top of `new.revision`. Return whether anything changed.

    The number of `files` that they reach, and any appeal's `ticket`, go into the log.

    Raises:
        ConflictError: `new.revision` is no longer the stored revision.
    """
    old, key = read_edit_set(database, new.scope, new.name), (new.scope, encode_name(new.name))
    if old.revision != new.revision:
        raise ConflictError(
            f"{new.name}: someone else has saved edits since you opened it. "
            "Load theirs, and save again."
        )
    before, after = dict.fromkeys(old.edits), dict.fromkeys(new.edits)
    deleted = [edit for edit in before if edit not in after]
    added = [edit for edit in after if edit not in before]
    if not (deleted or added):
        return False
    for event, summary, detail in _describe_changes(deleted, added):
        entry = LogEntry(reviewer, event, new.name, summary, detail, new.scope, files, ticket)
        add_log_entry(database, entry)
    database.execute("REPLACE INTO edit_sets VALUES (?, ?, ?)", (*key, old.revision + 1))
    query = "SELECT edit, added_in FROM edits WHERE scope = ? AND name = ?"
    added_in = {Edit.from_text(text): number for text, number in database.execute(query, key)}
    database.execute("DELETE FROM edits WHERE scope = ? AND name = ?", key)
    rows = ((*key, edit.to_text(), added_in.get(edit, old.revision + 1)) for edit in after)
    database.executemany("INSERT INTO edits VALUES (?, ?, ?, ?)", rows)
    texts = ((edit.to_text(),) for edit in deleted)
    database.executemany("INSERT OR IGNORE INTO deleted_edits VALUES (?)", texts)
    return True


def _describe_changes(deleted: list[Edit], added: list[Edit]) -> Iterator[tuple[str, str, str]]:
    """Yield the event, summary and detail of each change. A new label alone exposes nothing."""
    by_place = {edit.model_copy(update={"label": ""}): edit for edit in added}
    relabelled = set()
    for edit in deleted:
        if new := by_place.get(edit.model_copy(update={"label": ""})):
            relabelled.add(new)
            summary = f"Relabelled {edit.describe()} as {new.label}."
            yield "relabel", summary, f"relabelled {new.to_text()}"
        else:
            event = "unhide" if edit.hides else "hide"
            yield event, f"Deleted {edit.describe()}.", f"deleted {edit.to_text()}"
    for edit in added:
        if edit not in relabelled:
            event = "hide" if edit.hides else "unhide"
            yield event, f"Added {edit.describe()}.", f"added {edit.to_text()}"


def mark_stale(database: sqlite3.Connection, names: Iterable[str]) -> None:
    """Record that some outputs must be made again, so that a crash does not lose the update."""
    upsert = "INSERT INTO stale VALUES (?, 1) ON CONFLICT (name) DO UPDATE SET mark = mark + 1"
    database.executemany(upsert, ((encode_name(name),) for name in names))


def read_stale(store: Store, only: Sequence[str] = ()) -> dict[str, int]:
    """Read the files with outdated outputs (all, or `only` some), and how often each was marked."""
    where = f" WHERE name IN ({','.join('?' * len(only))})" if only else ""
    with store.connect() as database:
        rows = database.execute(f"SELECT name, mark FROM stale{where}", [*map(encode_name, only)])
        return {os.fsdecode(name): mark for name, mark in rows}


def mark_fresh(store: Store, name: str, mark: int) -> None:
    """Record that an output is up to date, unless it was marked stale again since `mark`."""
    with store.transaction() as database:
        database.execute("DELETE FROM stale WHERE name = ? AND mark = ?", (encode_name(name), mark))


def read_all_edits(store: Store) -> list[Edit]:
    """Read all reviewers' edits."""
    with store.connect() as database:
        rows = database.execute("SELECT edit FROM edits ORDER BY scope, rowid")
        return [Edit.from_text(text) for (text,) in rows]


def change_file_edits(
    store: Store, name: str, change: Callable[[tuple[Edit, ...]], Iterable[Edit]], reviewer: str
) -> None:
    """Change a file's edits, whatever their revision, and mark it as stale."""
    with store.transaction() as database:
        old = read_edit_set(database, "file", name)
        if replace_edits(database, replace(old, edits=tuple(change(old.edits))), reviewer):
            mark_stale(database, [name])


def add_file_edits(store: Store, name: str, edits: Sequence[Edit], reviewer: str) -> None:
    """Add to a file's edits, and mark it as stale."""
    change_file_edits(store, name, lambda old: (*old, *edits), reviewer)


def mark_files_stale(store: Store, names: Iterable[str]) -> None:
    """Mark some files as stale, in a transaction of its own."""
    with store.transaction() as database:
        mark_stale(database, names)


def read_edit_sets(store: Store, name: str, run: str) -> tuple[EditSet, EditSet]:
    """Read the edits for a file, and those for its run."""
    with store.connect() as database:
        return read_edit_set(database, "file", name), read_edit_set(database, "run", run)


def save_edit_sets(
    store: Store, sets: Iterable[EditSet], run_files: Sequence[str], reviewer: str
) -> None:
    """Store a reviewer's edits, all or none, and mark the files that they change as stale."""
    with store.transaction() as database:
        for edits in sets:
            names = run_files if edits.scope == "run" else [edits.name]
            if replace_edits(database, edits, reviewer, len(names)):
                mark_stale(database, names)
