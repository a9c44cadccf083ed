"""Which boxes overlap, without comparing every pair."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from typing import Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes, Rect, shift

T = TypeVar("T")

_PAIRS_AT_ONCE = 1 << 20
_BUCKET_PX = 128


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


class RectIndex(Generic[T]):
    """Items by their rectangles, in a grid of buckets."""

    def __init__(self) -> None:
        self._items: list[tuple[Rect, T]] = []
        self._buckets: dict[tuple[int, int], list[int]] = defaultdict(list)

    def add(self, rect: Rect, item: T) -> None:
        """Add an item."""
        for bucket in _list_buckets(rect):
            self._buckets[bucket].append(len(self._items))
        self._items.append((rect, item))

    def find(self, *rects: Rect) -> list[T]:
        """Find the items that overlap any of some rectangles, in the order in which they came."""
        found = set()
        for rect in rects:
            for at in (at for key in _list_buckets(rect) for at in self._buckets.get(key, ())):
                x0, y0, x1, y1 = self._items[at][0]
                if x0 < rect[2] and rect[0] < x1 and y0 < rect[3] and rect[1] < y1:
                    found.add(at)
        return [self._items[at][1] for at in sorted(found)]


def _list_buckets(rect: Rect) -> Iterator[tuple[int, int]]:
    x0, y0, x1, y1 = (edge // _BUCKET_PX for edge in rect)
    return product(range(x0, x1 + 1), range(y0, y1 + 1))
