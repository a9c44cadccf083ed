"""The review store: one SQLite file in the work folder."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any, TypeVar

from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.errors import InputError
from streetveil.files.storage import LocalPath, StoragePath

T = TypeVar("T")

_BUSY_S = 60
_PLACES = "SELECT coalesce(adjusted, request) FROM appeals WHERE kind = 'standing' AND status ="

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
    """
    ALTER TABLE edits ADD COLUMN added_in INTEGER NOT NULL DEFAULT 1;
    CREATE TABLE deleted_edits (edit TEXT PRIMARY KEY);
    INSERT OR IGNORE INTO deleted_edits
        SELECT substr(detail, 9) FROM log WHERE detail LIKE 'deleted {%';
    """,
    """
    ALTER TABLE log ADD COLUMN scope TEXT NOT NULL DEFAULT '';
    ALTER TABLE log ADD COLUMN files INTEGER;
    ALTER TABLE log ADD COLUMN ticket TEXT NOT NULL DEFAULT '';
    ALTER TABLE log ADD COLUMN summary TEXT NOT NULL DEFAULT '';
    ALTER TABLE reviewed ADD COLUMN skipped INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE appeals ADD COLUMN frame INTEGER;
    ALTER TABLE appeals ADD COLUMN adjusted TEXT;
    CREATE TABLE deleted_places (place TEXT PRIMARY KEY);
    CREATE TABLE claims (
        name BLOB PRIMARY KEY, session TEXT NOT NULL, reviewer TEXT NOT NULL,
        expires_s REAL NOT NULL);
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
            "free some space or use `streetveil store restore`, rather than delete it."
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


def read_file_edits(database: sqlite3.Connection, name: str, run: str) -> list[tuple[Edit, int]]:
    """Read the edits and appeals for a file and its run, each with the revision that added it."""
    rows = database.execute(
        "SELECT edit, added_in FROM edits WHERE (scope = 'file' AND name = ?)"
        " OR (scope = 'run' AND name = ?) ORDER BY scope, rowid",
        (encode_name(name), encode_name(run)),
    ).fetchall()
    rows += database.execute(
        "SELECT request, 0 FROM appeals WHERE kind = 'hide' AND status != 'rejected' AND name = ?"
        " ORDER BY id",
        (encode_name(name),),
    ).fetchall()
    return [(Edit.from_text(text), revision) for text, revision in rows]


def find_in_force(database: sqlite3.Connection, edit: Edit) -> list[Any]:
    """Find an edit among those in force, for whichever file. The list is empty if it is not."""
    query = (
        "SELECT 1 FROM edits WHERE edit = :text"
        " UNION SELECT 1 FROM appeals WHERE request = :text AND status != 'rejected'"
    )
    return database.execute(query, {"text": edit.to_text()}).fetchall()


def read_run_revision(database: sqlite3.Connection, run: str) -> list[int]:
    """Read how often a run's edits have changed. The list is empty if they never have."""
    query = "SELECT revision FROM edit_sets WHERE scope = 'run' AND name = ?"
    return [revision for (revision,) in database.execute(query, (encode_name(run),))]


def read_unhidden(database: sqlite3.Connection) -> list[str]:
    """Read the identities of the edits, and the origins of the places, that a person un-hid."""
    edits = database.execute(
        "SELECT edit FROM deleted_edits"
        " UNION SELECT request FROM appeals WHERE kind = 'hide' AND status = 'rejected'"
        " EXCEPT SELECT edit FROM edits"
        " EXCEPT SELECT request FROM appeals WHERE kind = 'hide' AND status != 'rejected'"
    ).fetchall()
    places = database.execute(
        f"SELECT place FROM deleted_places UNION {_PLACES} 'rejected' EXCEPT {_PLACES} 'confirmed'"
    ).fetchall()
    identities = [Edit.from_text(text).identity for (text,) in edits]
    return identities + [HiddenPlace.model_validate_json(text).origin for (text,) in places]


def read_stale_names(database: sqlite3.Connection) -> list[str]:
    """Read the names of the files whose outputs lag behind the store."""
    return [os.fsdecode(name) for (name,) in database.execute("SELECT name FROM stale")]


def read_hidden_places(database: sqlite3.Connection) -> list[HiddenPlace]:
    """Read the places of all confirmed standing requests."""
    rows = database.execute(f"{_PLACES} 'confirmed'")
    return [HiddenPlace.model_validate_json(text) for (text,) in rows]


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
