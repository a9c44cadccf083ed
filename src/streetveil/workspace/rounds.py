"""Rounds of labelling in the store: their tiles, and what people marked on each."""

import json
import sqlite3
import time
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from streetveil.errors import ConflictError, NotFoundError
from streetveil.files.checksums import hash_values
from streetveil.workspace.log import LogEntry, add_log_entry
from streetveil.workspace.records import Record
from streetveil.workspace.store import Store
from streetveil.workspace.tiles import Label, Tile

#: Proposals bias a labeller, so this share of tiles is also labelled blind (without proposals).
BLIND_SHARE = 0.05

Purpose = Literal["audit", "training"]


@dataclass(frozen=True)
class Round:
    """A sample of tiles to label. `jobs` counts its tiles, and the blind ones twice.

    Attributes:
        least_probability: The lowest chance that any tile had, whether it was drawn or not.
        models: The models and thresholds that its files were redacted with when it was drawn.
        digest: The `hash_delivery` of the files that it was drawn from.
    """

    id: int
    purpose: Purpose
    time_s: float
    least_probability: float
    jobs: int
    done: int
    models: tuple[str, ...] = ()
    digest: str = ""


@dataclass(frozen=True)
class Entry:
    """A tile of a round, with its labels once it has any."""

    id: int
    tile: Tile
    blind_too: bool
    assisted: tuple[Label, ...] | None
    blind: tuple[Label, ...] | None

    @property
    def jobs_left(self) -> int:
        """How many more times it is to be labelled."""
        return (self.assisted is None) + (self.blind_too and self.blind is None)


def hash_delivery(records: Iterable[Record]) -> str:
    """Hash what an audit judges in the published files. With another hash, it is outdated."""
    published = (record for record in records if record.status == "published")
    return hash_values(sorted(record.detector_digest for record in published))


def add_round(
    store: Store,
    purpose: Purpose,
    tiles: Sequence[Tile],
    least_probability: float,
    models: Sequence[str],
    digest: str,
    rng: np.random.Generator,
) -> int:
    """Store a round in random order, so that whatever part of it gets done is a fair sample."""
    order = rng.permutation(len(tiles))
    plan = {"least_probability": least_probability, "models": list(models), "digest": digest}
    blind = set(rng.permutation(len(tiles))[: int(np.ceil(BLIND_SHARE * len(tiles)))].tolist())
    with store.transaction() as database:
        row = (purpose, time.time(), json.dumps(plan))
        number = database.execute("INSERT INTO rounds VALUES (NULL, ?, ?, ?)", row).lastrowid
        rows = ((number, json.dumps(tiles[at].model_dump()), at in blind) for at in order.tolist())
        database.executemany("INSERT INTO tiles VALUES (NULL, ?, ?, ?)", rows)
    return number or 0


def read_rounds(store: Store) -> list[Round]:
    """Read every round, oldest first."""
    with store.connect() as database:
        rows = database.execute(
            "SELECT id, purpose, time_s, plan,"
            " (SELECT count(*) + total(blind_too) FROM tiles WHERE round = rounds.id),"
            " (SELECT count(*) FROM labellings JOIN tiles ON tiles.id = labellings.tile"
            "  WHERE round = rounds.id)"
            " FROM rounds ORDER BY id"
        )
        return [_parse_round(row) for row in rows]


def _parse_round(row: sqlite3.Row) -> Round:
    number, purpose, time_s, text, jobs, done = row
    plan = json.loads(text)
    models = tuple(plan.get("models", ()))
    least, digest = plan["least_probability"], plan.get("digest", "")
    return Round(number, purpose, time_s, least, int(jobs), done, models, digest)


def describe_round(store: Store, round_: Round) -> dict[str, str]:
    """List the work folder, date, models and labellers for a round's report."""
    with store.connect() as database:
        names = database.execute(
            "SELECT DISTINCT reviewer FROM labellings JOIN tiles ON tiles.id = labellings.tile"
            " WHERE round = ? ORDER BY reviewer",
            (round_.id,),
        )
        labellers = ", ".join(name for (name,) in names)
    return {
        "Work folder": str(store.path.resolve().parent),
        "Drawn": f"{datetime.fromtimestamp(round_.time_s, UTC):%Y-%m-%d %H:%M} UTC",
        "Redacted by": "; ".join(round_.models) or "not recorded",
        "Labelled by": labellers,
    }


def find_round(store: Store, number: int | None, purpose: Purpose | None = None) -> Round:
    """Find a round by its number, or else the latest."""
    for round_ in reversed(read_rounds(store)):
        if number in (None, round_.id) and purpose in (None, round_.purpose):
            return round_
    command = "dataset mine" if purpose == "training" else "audit draw"
    named = " ".join(str(word) for word in (purpose, "round", number) if word is not None)
    raise NotFoundError(f"{store.path.parent}: it has no {named}. Start one: streetveil {command}")


def _select_entries(database: sqlite3.Connection, where: str, *values: object) -> list[Entry]:
    labelled = "(SELECT boxes FROM labellings WHERE labellings.tile = tiles.id AND blind = {})"
    rows = database.execute(
        f"SELECT id, tile, blind_too, {labelled.format(0)} AS assisted,"
        f" {labelled.format(1)} AS unaided FROM tiles WHERE {where}",
        values,
    )
    return [
        Entry(number, Tile(**json.loads(tile)), bool(blind_too), *map(_parse_labels, both))
        for number, tile, blind_too, *both in rows
    ]


def _parse_labels(text: str | None) -> tuple[Label, ...] | None:
    return None if text is None else tuple(Label(**fields) for fields in json.loads(text))


def read_entries(store: Store, number: int) -> list[Entry]:
    """Read a round's tiles, in the order in which they were stored."""
    with store.connect() as database:
        return _select_entries(database, "round = ? ORDER BY id", number)


def read_entries_on(store: Store, sha256: str) -> list[Entry]:
    """Read the tiles of all rounds that lie on the original with this checksum."""
    with store.connect() as database:
        return _select_entries(database, "json_extract(tile, '$.sha256') = ?", sha256)


def pick_next_tile(
    store: Store, number: int, skipped: Collection[int] = (), dropped: Sequence[int] = ()
) -> tuple[Entry, bool] | None:
    """Pick a tile that needs labels, and say whether to label it blind. None if none is left.

    A tile is labelled blind before anyone has seen its proposals. The choice is random, so that
    people who work side by side seldom get the same one. `skipped` tiles come last, and do come:
    without its hard tiles, an audit would flatter. `dropped` tiles never come.
    """
    waiting = "round = ? AND (assisted IS NULL OR (blind_too AND unaided IS NULL))"
    kept = "id NOT IN (SELECT value FROM json_each(?))"
    order = f"ORDER BY id IN ({','.join('?' * len(skipped))}), random() LIMIT 1"
    with store.connect() as database:
        values = (number, json.dumps(dropped), *skipped)
        for entry in _select_entries(database, f"{waiting} AND {kept} {order}", *values):
            return entry, entry.blind_too and entry.blind is None
    return None


def add_labels(
    store: Store,
    jobs: Iterable[tuple[int, bool, Sequence[Label]]],
    reviewer: str,
    correct: bool = False,
) -> None:
    """Store the labels of all jobs or of none. A job is (tile number, labelled blind, labels).

    With `correct`, they replace those that the same reviewer gave.

    Raises:
        ConflictError: A tile has different labels already.
    """
    with store.transaction() as database:
        for number, blind, labels in jobs:
            entries = _select_entries(database, "id = ? AND blind_too >= ?", number, blind)
            if not entries:
                raise NotFoundError(f"There is no {'blind ' * blind}tile {number}.")
            stored = entries[0].blind if blind else entries[0].assisted
            if correct and stored is not None:
                _delete_own_labels(database, entries[0], blind, reviewer)
            elif stored not in (None, tuple(labels)):
                raise ConflictError(
                    f"Tile {number} has other labels already, which are kept. Leave it out."
                )
            text = json.dumps([label.model_dump() for label in labels])
            row = (number, blind, reviewer, time.time(), text)
            database.execute("INSERT OR IGNORE INTO labellings VALUES (?, ?, ?, ?, ?)", row)


def _delete_own_labels(
    database: sqlite3.Connection, entry: Entry, blind: bool, reviewer: str
) -> None:
    if blind and entry.assisted is not None:
        raise ConflictError(
            f"Tile {entry.id} has been seen with proposals, so it is no longer blind."
        )
    query = "DELETE FROM labellings WHERE tile = ? AND blind = ? AND reviewer = ?"
    if not database.execute(query, (entry.id, blind, reviewer)).rowcount:
        raise ConflictError(f"Someone else labelled tile {entry.id}. Their labels are kept.")
    summary = f"Corrected the {'blind ' * blind}labels of tile {entry.id}."
    add_log_entry(database, LogEntry(reviewer, "relabel", entry.tile.name, summary))


def find_entry(store: Store, number: int) -> Entry:
    """Look up a tile of any round."""
    with store.connect() as database:
        for entry in _select_entries(database, "id = ?", number):
            return entry
    raise NotFoundError(f"There is no tile {number}.")
