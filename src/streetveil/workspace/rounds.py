"""Rounds of labelling in the store: their tiles, and what people marked on each."""

import json
import sqlite3
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Literal

import numpy as np

from streetveil.errors import ConflictError, NotFoundError
from streetveil.workspace.store import Store
from streetveil.workspace.tiles import Label, Tile

#: Proposals anchor a labeller, so this share of tiles is also labelled without any.
BLIND_SHARE = 0.05

Purpose = Literal["audit", "training"]


@dataclass(frozen=True)
class Round:
    """`jobs` counts its tiles, and the blind ones twice.

    Attributes:
        least_probability: The lowest chance that any tile had, whether it was drawn or not.
        models: The models and thresholds by which its files stood redacted when it was drawn.
    """

    id: int
    purpose: Purpose
    time_s: float
    least_probability: float
    jobs: int
    done: int
    models: tuple[str, ...] = ()


@dataclass(frozen=True)
class Entry:
    """A tile of a round, with its labels once it has any."""

    id: int
    tile: Tile
    blind_too: bool
    assisted: tuple[Label, ...] | None
    blind: tuple[Label, ...] | None


@dataclass(frozen=True)
class LabellingRecall:
    """How many objects the same tiles were given with proposals, and without."""

    tiles: int
    assisted: int
    blind: int

    @property
    def recall(self) -> float | None:
        """None until the blind tiles have an object."""
        return self.assisted / self.blind if self.blind else None


def add_round(
    store: Store,
    purpose: Purpose,
    tiles: Sequence[Tile],
    least_probability: float,
    models: Sequence[str],
    rng: np.random.Generator,
) -> int:
    """Store a round in random order, so that whatever part of it gets done is a fair sample."""
    order = rng.permutation(len(tiles))
    plan = {"least_probability": least_probability, "models": list(models)}
    blind = set(rng.permutation(len(tiles))[: int(np.ceil(BLIND_SHARE * len(tiles)))].tolist())
    with store.transaction() as database:
        number = database.execute(
            "INSERT INTO rounds VALUES (NULL, ?, ?, ?)", (purpose, time.time(), json.dumps(plan))
        ).lastrowid
        database.executemany(
            "INSERT INTO tiles VALUES (NULL, ?, ?, ?)",
            ((number, json.dumps(tiles[at].model_dump()), at in blind) for at in order.tolist()),
        )
    return number or 0


def read_rounds(store: Store) -> list[Round]:
    """Every round, oldest first."""
    with store.reading() as database:
        rows = database.execute(
            "SELECT id, purpose, time_s, plan,"
            " (SELECT count(*) + total(blind_too) FROM tiles WHERE round = rounds.id),"
            " (SELECT count(*) FROM labellings JOIN tiles ON tiles.id = labellings.tile"
            "  WHERE round = rounds.id)"
            " FROM rounds ORDER BY id"
        )
        return [_round(*row) for row in rows]


def _round(
    number: int, purpose: Purpose, time_s: float, text: str, jobs: float, done: int
) -> Round:
    plan = json.loads(text)
    models = tuple(plan.get("models", ()))
    return Round(number, purpose, time_s, plan["least_probability"], int(jobs), done, models)


def describe_round(store: Store, round_: Round) -> dict[str, str]:
    """What ties a round's report to a job and to people."""
    with store.reading() as database:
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
    """A round by its number, or else the latest."""
    for one in reversed(read_rounds(store)):
        if number in (None, one.id) and purpose in (None, one.purpose):
            return one
    command = "dataset mine" if purpose == "training" else "audit draw"
    named = " ".join(str(word) for word in (purpose, "round", number) if word is not None)
    raise NotFoundError(f"{store.path.parent}: it has no {named}. Start one: streetveil {command}")


def _entries(database: sqlite3.Connection, where: str, *values: int) -> list[Entry]:
    labelled = "(SELECT boxes FROM labellings WHERE labellings.tile = tiles.id AND blind = {})"
    rows = database.execute(
        f"SELECT id, tile, blind_too, {labelled.format(0)} AS assisted,"
        f" {labelled.format(1)} AS unaided FROM tiles WHERE {where}",
        values,
    )
    return [
        Entry(number, Tile(**json.loads(tile)), bool(blind_too), *map(_labels, both))
        for number, tile, blind_too, *both in rows
    ]


def _labels(text: str | None) -> tuple[Label, ...] | None:
    return None if text is None else tuple(Label(**one) for one in json.loads(text))


def read_entries(store: Store, number: int) -> list[Entry]:
    """A round's tiles, in its order."""
    with store.reading() as database:
        return _entries(database, "round = ? ORDER BY id", number)


def pick_next_tile(store: Store, number: int) -> tuple[Entry, bool] | None:
    """A tile that awaits labels, and whether blind. None if the round is done.

    A tile is labelled blind before anyone has seen its proposals. The choice is random, so that
    people who work side by side seldom get the same one.
    """
    waiting = "round = ? AND (assisted IS NULL OR (blind_too AND unaided IS NULL))"
    with store.reading() as database:
        for entry in _entries(database, f"{waiting} ORDER BY random() LIMIT 1", number):
            return entry, entry.blind_too and entry.blind is None
    return None


def add_labels(
    store: Store, jobs: Iterable[tuple[int, bool, Sequence[Label]]], reviewer: str
) -> None:
    """For some tiles, store whether they were labelled blind and the labels: all, or none.

    Raises:
        ConflictError: One of them has other labels already.
    """
    with store.transaction() as database:
        for number, blind, labels in jobs:
            entries = _entries(database, "id = ? AND blind_too >= ?", number, blind)
            if not entries:
                raise NotFoundError(f"There is no {'blind ' * blind}tile {number}.")
            stored = entries[0].blind if blind else entries[0].assisted
            if stored not in (None, tuple(labels)):
                raise ConflictError(
                    f"Tile {number} has other labels already, which are kept. Leave it out."
                )
            text = json.dumps([one.model_dump() for one in labels])
            database.execute(
                "INSERT OR IGNORE INTO labellings VALUES (?, ?, ?, ?, ?)",
                (number, blind, reviewer, time.time(), text),
            )


def labelling_recall(entries: Iterable[Entry]) -> LabellingRecall:
    """From the tiles that were labelled both ways."""
    counts = [
        [sum(not label.ignored for label in labels) for labels in (one.assisted, one.blind)]
        for one in entries
        if one.assisted is not None and one.blind is not None
    ]
    return LabellingRecall(len(counts), *(sum(pair[at] for pair in counts) for at in (0, 1)))
