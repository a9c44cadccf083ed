"""SQLite files: the review store of a work folder, and the copy of hides in the data folder."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Self

from streetveil.errors import InputError, UnwritableError

_BUSY_S = 60
_UNWRITABLE = ("SQLITE_READONLY", "SQLITE_CANTOPEN", "SQLITE_FULL", "SQLITE_IOERR", "SQLITE_PERM")

#: `row` is a `Row` as JSON. The other columns repeat those of its fields that queries need.
LEDGER_TABLE = """
    CREATE TABLE ledger (
        id TEXT PRIMARY KEY, subject TEXT NOT NULL, origin TEXT NOT NULL, delivery TEXT NOT NULL,
        hides INTEGER NOT NULL, parent TEXT, undoes TEXT, row TEXT NOT NULL);
    CREATE INDEX ledger_by_subject ON ledger (subject);
    CREATE INDEX ledger_by_origin ON ledger (origin);
    CREATE INDEX ledger_by_undoes ON ledger (undoes) WHERE undoes IS NOT NULL;
"""
# Names are stored as the bytes that the file system has, since not all of them are Unicode.
_REVIEW_TABLES = """
    CREATE TABLE sign_offs (
        picture TEXT PRIMARY KEY, reviewer TEXT NOT NULL, time_s REAL NOT NULL,
        skipped INTEGER NOT NULL);
    CREATE TABLE claims (
        name BLOB PRIMARY KEY, session TEXT NOT NULL, reviewer TEXT NOT NULL,
        expires_s REAL NOT NULL);
    CREATE TABLE log (
        id INTEGER PRIMARY KEY, time_s REAL NOT NULL, reviewer TEXT NOT NULL, event TEXT NOT NULL,
        name BLOB NOT NULL, detail TEXT NOT NULL, scope TEXT NOT NULL DEFAULT '', files INTEGER,
        ticket TEXT NOT NULL DEFAULT '', summary TEXT NOT NULL DEFAULT '');
    CREATE TABLE appeals (
        id INTEGER PRIMARY KEY, ticket TEXT NOT NULL UNIQUE, kind TEXT NOT NULL,
        status TEXT NOT NULL, time_s REAL NOT NULL, client TEXT NOT NULL, name BLOB NOT NULL,
        request TEXT NOT NULL, share REAL NOT NULL, message TEXT NOT NULL, contact TEXT NOT NULL,
        label TEXT, object_box TEXT, reviewer TEXT, decided_s REAL, frame INTEGER, adjusted TEXT);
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
"""


@dataclass(frozen=True)
class Store:
    """A review store. Each use opens its own connection, so threads and processes can share it."""

    FORMAT: ClassVar[int] = 4
    TABLES: ClassVar[str] = LEDGER_TABLE + _REVIEW_TABLES
    REMEDY: ClassVar[str] = (
        "It holds edits and appeals, so free some space or use `streetveil store restore`. Without"
        " a backup, move it away: its hides come back from the data folder."
    )

    path: Path

    @classmethod
    def open(cls, path: Path) -> Self:
        """Open a store, and make it if there is none."""
        store = cls(path)
        if not path.exists():
            path.touch(mode=0o600)
        if not store.read_format():
            with store.transaction() as database:
                # Another process may have been first. And `executescript` would commit.
                if not database.execute("PRAGMA user_version").fetchone()[0]:
                    for statement in f"{cls.TABLES} PRAGMA user_version = {cls.FORMAT}".split(";"):
                        database.execute(statement)
        return store

    def read_format(self) -> int:
        """Read its format, which is 0 if it is empty. Refuse that of a later release."""
        with self.connect() as database:
            version: int = database.execute("PRAGMA user_version").fetchone()[0]
        if version > self.FORMAT:
            raise InputError(
                f"{self.path}: format {version} is from a later release. Upgrade Streetveil."
            )
        return version

    def copy_to(self, target: "Store") -> None:
        """Replace another store by a consistent copy of this one. Both may be in use."""
        target.path.touch(mode=0o600)
        self.read_format()  # If it is damaged, the error names this store and not the copy.
        with self.connect() as source, target.connect() as database:
            source.backup(database)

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
        try:
            with closing(sqlite3.connect(self.path, _BUSY_S, isolation_level=None)) as database:
                database.row_factory = sqlite3.Row
                yield database
        except sqlite3.DatabaseError as error:
            is_unwritable = getattr(error, "sqlite_errorname", "").startswith(_UNWRITABLE)
            raise (UnwritableError if is_unwritable else InputError)(
                f"{self.path}: this store cannot be used ({error}). {self.REMEDY}"
            ) from error
