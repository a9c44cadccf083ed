"""The grid of hidden crops: a page of it, and un-hiding many at once."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache, partial

import numpy as np

from streetveil.decide.edits import Edit
from streetveil.errors import ConflictError, NotFoundError
from streetveil.review.crops import Crop, list_crops
from streetveil.review.delivery import Delivery
from streetveil.review.marks import make_removals
from streetveil.review.queue import QueuedFile
from streetveil.workspace.edits import add_file_edits, change_file_edits

#: The ids of some regions, by the name and checksum of their file.
Selection = Mapping[tuple[str, str], Sequence[str]]


def select_crops(
    delivery: Delivery, files: Sequence[QueuedFile], start: int, count: int
) -> tuple[list[Crop], int]:
    """Return a page of the files' crops, largest and least sure first, and their total."""
    doubts = np.concatenate([np.zeros(0, np.float32), *(file.crop_doubts for file in files)])
    firsts = np.cumsum([0, *(len(file.crop_doubts) for file in files)])
    read_crops, crops = cache(lambda name: list_crops(delivery, delivery.record(name))), []
    for row in np.argsort(-doubts, kind="stable")[start : start + count].tolist():
        at = int(np.searchsorted(firsts, row, "right")) - 1
        # The file may have changed since the queue was read.
        with suppress(NotFoundError, IndexError):
            crops.append(read_crops(files[at].risk.name)[row - firsts[at]])
    return crops, len(doubts)


def unhide_crops(delivery: Delivery, selection: Selection, reviewer: str) -> None:
    """Store the edits that un-hide some regions, and mark their files as stale.

    Raises:
        ConflictError: A file has changed since its crop was shown. Nothing is stored.
    """
    for name, removals in _make_edits(delivery, selection).items():
        add_file_edits(delivery.store, name, removals, reviewer)


def rehide_crops(delivery: Delivery, selection: Selection, reviewer: str) -> None:
    """Undo `unhide_crops`."""

    def leave_out(removals: Sequence[Edit], edits: Sequence[Edit]) -> list[Edit]:
        return [edit for edit in edits if edit not in removals]

    for name, removals in _make_edits(delivery, selection).items():
        change_file_edits(delivery.store, name, partial(leave_out, removals), reviewer)


def _make_edits(delivery: Delivery, selection: Selection) -> dict[str, list[Edit]]:
    edits = {}
    for (name, sha256), tracks in selection.items():
        record = delivery.record(name)
        delivery.require_original(record, sha256)
        edits[name] = list(make_removals(delivery, record, set(tracks)).values())
        if len(edits[name]) < len(set(tracks)):
            raise ConflictError(f"{name}: a job has changed its regions. Load the page again.")
    return edits
