"""The review store: one SQLite file in the work folder."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.errors import InputError
from streetveil.files.storage import LocalPath, StoragePath

FILE_NAME = "review.sqlite"
_BUSY_S = 60

# Format N is the result of the first N scripts. A released script is never changed: add another.
# Names are stored as the bytes that the file system has, since not all of them are Unicode.
MIGRATIONS = (
    """
    CREATE TABLE edit_sets (
        scope TEXT NOT NULL, name BLOB NOT NULL, revision INTEGER NOT NULL,
        PRIMARY KEY (scope, name));
    CREATE TABLE edits (scope TEXT NOT NULL, name BLOB NOT NULL, edit TEXT NOT NULL);
    CREATE INDEX edits_by_name ON edits (scope, name);
    CREATE TABLE stale (name BLOB PRIMARY KEY, mark INTEGER NOT NULL);
    CREATE TABLE reviewed (
        name BLOB PRIMARY KEY, sha256 TEXT NOT NULL, reviewer TEXT NOT NULL, time_s REAL NOT NULL);
    CREATE TABLE log (
        id INTEGER PRIMARY KEY, time_s REAL NOT NULL, reviewer TEXT NOT NULL, event TEXT NOT NULL,
        name BLOB NOT NULL, detail TEXT NOT NULL);
    CREATE TABLE appeals (
        id INTEGER PRIMARY KEY, ticket TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,
        status TEXT NOT NULL, time_s REAL NOT NULL, client TEXT NOT NULL, name BLOB NOT NULL,
        request TEXT NOT NULL, share REAL NOT NULL, message TEXT NOT NULL, contact TEXT NOT NULL,
        label TEXT, object_box TEXT, reviewer TEXT, decided_s REAL);
    CREATE INDEX appeals_by_name ON appeals (name);
    CREATE INDEX appeals_by_time ON appeals (time_s);
    CREATE TABLE rounds (
        id INTEGER PRIMARY KEY, purpose TEXT NOT NULL, time_s REAL NOT NULL, plan TEXT NOT NULL);
    CREATE TABLE tiles (
        id INTEGER PRIMARY KEY, round INTEGER NOT NULL REFERENCES rounds, tile TEXT NOT NULL,
        blind_too INTEGER NOT NULL);
    CREATE INDEX tiles_by_round ON tiles (round);
    CREATE TABLE labellings (
        tile INTEGER NOT NULL REFERENCES tiles, blind INTEGER NOT NULL, reviewer TEXT NOT NULL,
        time_s REAL NOT NULL, boxes TEXT NOT NULL, PRIMARY KEY (tile, blind));
    """,
)


@dataclass(frozen=True)
class Store:
    """Each use opens its own connection, so that threads and processes can share the file."""

    path: Path

    @classmethod
    def open(cls, work_folder: Path) -> "Store":
        """The store of a work folder, made or brought up to date if need be."""
        store = cls(work_folder / FILE_NAME)
        store.path.touch(mode=0o600)
        with store.transaction() as database:
            _migrate(database, store.path)
        return store

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """A connection that writes alone. What the block did is on disk by the time it ends."""
        with self.reading() as database:
            database.execute("BEGIN IMMEDIATE")
            yield database
            database.execute("COMMIT")

    @contextmanager
    def reading(self) -> Iterator[sqlite3.Connection]:
        """A connection for queries."""
        with _connected(self.path, self.path) as database:
            yield database


@contextmanager
def _connected(path: Path | str, source: object) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(path, timeout=_BUSY_S, isolation_level=None)) as database:
            database.row_factory = sqlite3.Row
            yield database
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{source}: the review store cannot be used ({error}). It holds edits and appeals, so "
            "free some space or restore it from a backup, rather than delete it."
        ) from error


def _migrate(database: sqlite3.Connection, source: object) -> None:
    (version,) = database.execute("PRAGMA user_version").fetchone()
    if version > len(MIGRATIONS):
        raise InputError(f"{source}: format {version} is from a later release. Upgrade Streetveil.")
    for number, script in enumerate(MIGRATIONS[version:], version + 1):
        # `executescript` would commit, and a migration must be whole or not at all.
        for statement in script.split(";"):
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {number}")


def encode_name(name: str) -> bytes:
    """A file's or run's name as it is stored."""
    return os.fsencode(name)


def read_edits_in_force(
    database: sqlite3.Connection, about: tuple[str, str] | None = None
) -> list[Edit]:
    """Reviewers' edits and the appeals in force: all of them, or those for a file and its run."""
    edits = "SELECT edit FROM edits"
    appeals = "SELECT request FROM appeals WHERE kind = 'hide' AND status != 'rejected'"
    names = [encode_name(name) for name in about or ()]
    if about:
        edits += " WHERE (scope = 'file' AND name = ?) OR (scope = 'run' AND name = ?)"
        appeals += " AND name = ?"
    rows = [
        *database.execute(f"{edits} ORDER BY scope, rowid", names),
        *database.execute(f"{appeals} ORDER BY id", names[:1]),
    ]
    return [Edit.from_text(text) for (text,) in rows]


def stored_edits(work_root: StoragePath, name: str, run: str) -> list[Edit]:
    """The edits for one file at this moment. A remote store is read once, by `standing`."""
    if not isinstance(work_root, LocalPath) or not (work_root.path / FILE_NAME).exists():
        return []
    with Store(work_root.path / FILE_NAME).reading() as database:
        return read_edits_in_force(database, (name, run))


def standing(work_root: StoragePath) -> tuple[list[HiddenPlace], list[Edit]]:
    """What a job reads once: confirmed standing requests and, if the store is remote, all edits."""
    place, query = (
        work_root / FILE_NAME,
        "SELECT request FROM appeals WHERE kind = 'standing' AND status = 'confirmed'",
    )
    if place.stamp() is None:
        return [], []
    local = isinstance(work_root, LocalPath)
    with _connected(
        Store.open(work_root.path).path if isinstance(work_root, LocalPath) else ":memory:",
        place,
    ) as database:
        if not local:
            database.deserialize(place.read())
            _migrate(database, place)
        requests = [HiddenPlace.model_validate_json(text) for (text,) in database.execute(query)]
        return requests, [] if local else read_edits_in_force(database)
