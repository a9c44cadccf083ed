"""Tiles that cannot be shown, because their file has left the delivery or has been replaced."""

from collections.abc import Collection

from streetveil.pipeline.delivery import Delivery
from streetveil.workspace import rounds
from streetveil.workspace.rounds import Entry
from streetveil.workspace.tiles import Tile


def is_dropped(delivery: Delivery, tile: Tile) -> bool:
    """Whether the delivery lacks the file that a tile was drawn on. It may yet come back."""
    record = delivery.work.records.get(tile.name)
    return not (record and record.status == "published" and record.sha256 == tile.sha256)


def read_kept_entries(delivery: Delivery, number: int) -> list[Entry]:
    """Read the tiles of a round that can still be shown."""
    entries = rounds.read_entries(delivery.store, number)
    return [entry for entry in entries if not is_dropped(delivery, entry.tile)]


def find_dropped(delivery: Delivery, number: int) -> list[Entry]:
    """Find the tiles of a round that lack labels, and can no longer get them."""
    entries = rounds.read_entries(delivery.store, number)
    return [entry for entry in entries if entry.jobs_left and is_dropped(delivery, entry.tile)]


def pick_kept_tile(
    delivery: Delivery, number: int, skipped: Collection[int]
) -> tuple[Entry, bool] | None:
    """Pick as `pick_next_tile` does, but never a dropped tile."""
    found = rounds.pick_next_tile(delivery.store, number, skipped)
    # Finding them all reads a record for each tile, so that waits until one turns up.
    if found and is_dropped(delivery, found[0].tile):
        dropped = [entry.id for entry in find_dropped(delivery, number)]
        return rounds.pick_next_tile(delivery.store, number, skipped, dropped)
    return found
