"""The grid of hidden crops: a page of it, and un-hiding many at once."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache

import numpy as np

from streetveil.errors import ConflictError, NotFoundError
from streetveil.pipeline.delivery import Delivery
from streetveil.review.crops import Crop, list_crops
from streetveil.review.edit_sets import change_file_edits
from streetveil.review.marks import make_removals
from streetveil.review.queue import QueuedFile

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


def set_crops_hidden(delivery: Delivery, selection: Selection, reviewer: str, hidden: bool) -> None:
    """Store the edits that un-hide some regions, or delete those edits to have them `hidden` again.

    Raises:
        ConflictError: A file has changed since its crop was shown. Nothing is stored.
    """
    planned = []
    for (name, sha256), tracks in selection.items():
        delivery.require_original(record := delivery.record(name), sha256)
        planned.append(
            (record, removals := [*make_removals(delivery, record, set(tracks)).values()])
        )
        if len(removals) < len(set(tracks)):
            raise ConflictError(f"{name}: a job has changed its regions. Load the page again.")
    for record, removals in planned:
        change_file_edits(delivery, record, reviewer, removals, removals if hidden else ())
