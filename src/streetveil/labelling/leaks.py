"""Checking a split: no run, and no picture or near copy of one, may be on two sides."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.errors import InputError
from streetveil.files.coco import Coco
from streetveil.labelling.attributes import assign_runs, get_name

_SIDE, _CHUNKS = 16, 16
#: Of a fingerprint's 256 bits. Unrelated pictures differ in about half.
MAX_DIFFERENT_BITS = 30
_FLAT_LEVELS = 3


def find_shared_runs(one: Coco, other: Coco, by_folder: bool = True) -> list[str]:
    """The capture runs that two sets both have."""
    first, second = (
        set(assign_runs(coco) if by_folder else (get_name(image, "run") for image in coco.images))
        for coco in (one, other)
    )
    return sorted(filter(None, first & second))


def refuse_shared_runs(one: Coco, other: Coco) -> None:
    """Go by the attribute alone, since unrelated sets often name their folders alike."""
    if shared := find_shared_runs(one, other, by_folder=False):
        raise InputError(
            f"{one.source} and {other.source} share the capture run {shared[0]!r}, so the same "
            "faces are in both. Split them with `streetveil dataset split`."
        )


def fingerprint(rgb: NDArray[np.uint8]) -> int | None:
    """The signs of a picture's lowest frequencies. A blank picture, which has none, gives None."""
    small = cv2.resize(rgb, (4 * _SIDE, 4 * _SIDE), interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
    if grey.std() < _FLAT_LEVELS:
        return None
    return int.from_bytes(np.packbits(cv2.dct(grey)[:_SIDE, :_SIDE] > 0).tobytes())


def find_near_duplicates(
    one: Sequence[int | None], other: Sequence[int | None]
) -> Iterator[tuple[int, int]]:
    """For each of the `other` fingerprints that is near to any of the first, the places of both.

    Only pairs that agree in some 16 bits are compared. That finds all within 15 bits, and nine in
    ten at the limit.
    """
    buckets: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    for at, mark in enumerate(one):
        for chunk in _chunks(mark):
            buckets[chunk].setdefault(mark or 0, at)
    for at, mark in enumerate(other):
        alike = (pair for chunk in _chunks(mark) for pair in buckets.get(chunk, {}).items())
        for known, place in alike:
            if (known ^ (mark or 0)).bit_count() <= MAX_DIFFERENT_BITS:
                yield place, at
                break


def _chunks(mark: int | None) -> list[tuple[int, int]]:
    return [] if mark is None else [(at, mark >> 16 * at & 0xFFFF) for at in range(_CHUNKS)]
