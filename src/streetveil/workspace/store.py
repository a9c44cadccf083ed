"""The review store: one SQLite file in the work folder."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.errors import InputError
from streetveil.files.storage import LocalPath, StoragePath

T = TypeVar("T")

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
    def open(cls, path: Path) -> "Store":
        """Open a store, creating it or migrating it to the newest format if need be."""
        store = cls(path)
        if not path.exists():
            path.touch(mode=0o600)
        with store.connect() as database:
            (version,) = database.execute("PRAGMA user_version").fetchone()
        if version != len(MIGRATIONS):
            with store.transaction() as database:
                _migrate(database, path)
        return store

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        """Open a connection with the write lock. The block's changes are on disk when it ends."""
        with self.connect() as database:
            database.execute("BEGIN IMMEDIATE")
            yield database
            database.execute("COMMIT")

    @contextmanager
    def connect(self) -> Iterator[sqlite3.Connection]:
        """Open a connection for queries."""
        with (
            _explain_errors(self.path),
            closing(sqlite3.connect(self.path, timeout=_BUSY_S, isolation_level=None)) as database,
        ):
            database.row_factory = sqlite3.Row
            yield database


@contextmanager
def _explain_errors(source: object) -> Iterator[None]:
    try:
        yield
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
        # `executescript` would commit, and a migration must be atomic.
        for statement in script.split(";"):
            database.execute(statement)
        database.execute(f"PRAGMA user_version = {number}")


def encode_name(name: str) -> bytes:
    """Convert a file's or run's name to the bytes that are stored."""
    return os.fsencode(name)


def read_edits_in_force(
    database: sqlite3.Connection, about: tuple[str, str] | None = None
) -> list[Edit]:
    """Read reviewers' edits and the appeals in force: all, or those `about` a (file, run)."""
    edits = "SELECT edit FROM edits"
    appeals = "SELECT request FROM appeals WHERE kind = 'hide' AND status != 'rejected'"
    names = [encode_name(name) for name in about or ()]
    if about:
        edits += " WHERE (scope = 'file' AND name = ?) OR (scope = 'run' AND name = ?)"
        appeals += " AND name = ?"
    rows = database.execute(f"{edits} ORDER BY scope, rowid", names).fetchall()
    rows += database.execute(f"{appeals} ORDER BY id", names[:1]).fetchall()
    return [Edit.from_text(text) for (text,) in rows]


def read_hidden_places(database: sqlite3.Connection) -> list[HiddenPlace]:
    """Read the places of all confirmed standing requests."""
    query = "SELECT request FROM appeals WHERE kind = 'standing' AND status = 'confirmed'"
    return [HiddenPlace.model_validate_json(text) for (text,) in database.execute(query)]


def query_store(file: StoragePath, query: Callable[[sqlite3.Connection], list[T]]) -> list[T]:
    """Run a query on a local or remote store. If there is no store, the result is empty."""
    if (stamp := file.stamp()) is None:
        return []
    if isinstance(file, LocalPath):
        with Store.open(file.path).connect() as database:
            return query(database)
    return query(_download(file, stamp))


@lru_cache(maxsize=1)
def _download(file: StoragePath, _stamp: str) -> sqlite3.Connection:
    """Copy a remote store into memory. The stamp renews the cached copy when the store changes."""
    database = sqlite3.connect(":memory:", isolation_level=None, check_same_thread=False)
    with _explain_errors(file):
        database.deserialize(file.read())
        _migrate(database, file)
    return database
