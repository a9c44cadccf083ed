"""Which boxes overlap, without comparing every pair."""

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, shift

_PAIRS_AT_ONCE = 1 << 20


def find_overlaps(
    xyxy: Boxes, wrap_px: int | None = None
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Find the rows of each pair of boxes that overlap, the lower row first."""
    rows = np.arange(len(xyxy))
    if wrap_px is not None:
        xyxy = shift(xyxy, -np.floor(xyxy[:, 0] / wrap_px) * wrap_px)
        crossing = np.flatnonzero(xyxy[:, 2] > wrap_px)
        rows = np.concatenate([rows, crossing])
        xyxy = np.concatenate([xyxy, xyxy[crossing] - (wrap_px, 0, wrap_px, 0)])
    order = np.argsort(xyxy[:, 0], kind="stable")
    rows, (left, top, right, bottom) = rows[order], xyxy[order].T
    # Sorted by left side, a box can only overlap the later boxes that start before it ends.
    counts = (np.searchsorted(left, right) - np.arange(len(rows)) - 1).clip(0)
    ends = np.cumsum(counts)
    found = [np.empty((2, 0), np.intp)]
    stops = np.searchsorted(ends, np.arange(_PAIRS_AT_ONCE, counts.sum(), _PAIRS_AT_ONCE))
    for part in np.split(np.arange(len(rows)), stops):
        first = np.repeat(part, counts[part])
        starts = np.cumsum(counts[part]) - counts[part]
        second = first + 1 + np.arange(len(first)) - np.repeat(starts, counts[part])
        overlap = (top[first] < bottom[second]) & (top[second] < bottom[first])
        found.append(rows[np.stack([first[overlap], second[overlap]])])
    pairs = np.sort(np.concatenate(found, axis=1), axis=0)
    if wrap_px is not None:
        pairs = np.unique(pairs[:, pairs[0] != pairs[1]], axis=1)
    return pairs[0], pairs[1]
