"""Checking a split: no run, and no picture or near copy of one, may be in two of its sets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.errors import InputError
from streetveil.evaluate.pairing import refuse_appeals
from streetveil.files.coco import Coco, read_coco
from streetveil.files.storage import StoragePath
from streetveil.labelling.attributes import assign_runs, get_name
from streetveil.media.decoding import decode_upright

_SIDE, _CHUNKS = 16, 16
#: Near copies differ in at most this many of 256 fingerprint bits. Unrelated ones, in about half.
MAX_DIFFERENT_BITS = 30
_FLAT_LEVELS = 3


def find_leaks(train: Path, held_out: Sequence[Path], images: StoragePath | None) -> Iterator[str]:
    """Describe each leak in a sentence. Look for near copies only if `images` is given."""
    sets = [read_coco(path) for path in (train, *held_out)]
    for coco in sets[1:]:
        try:
            refuse_appeals(coco)
        except InputError as error:
            yield str(error)
    hashes = [
        [fingerprint(decode_upright(images / image.name)) for image in coco.images if images]
        for coco in sets
    ]
    pairs = combinations(zip(sets, hashes, strict=True), 2)
    for (left, left_hashes), (right, right_hashes) in pairs:
        both = f"{left.source} and {right.source}"
        for run in find_shared_runs(left, right):
            yield f"{both} share the capture run {run!r}."
        for name in sorted(left.index_by_name.keys() & right.index_by_name.keys()):
            yield f"{both} both list {name}."
        for left_at, right_at in find_near_duplicates(left_hashes, right_hashes):
            first, second = left.images[left_at].name, right.images[right_at].name
            if first != second:
                yield f"{both} hold near copies: {first} and {second}."


def find_shared_runs(first: Coco, second: Coco, by_folder: bool = True) -> list[str]:
    """Find the capture runs that are in both sets."""
    first_runs, second_runs = (
        set(assign_runs(coco) if by_folder else (get_name(image, "run") for image in coco.images))
        for coco in (first, second)
    )
    return sorted(filter(None, first_runs & second_runs))


def refuse_shared_runs(first: Coco, second: Coco) -> None:
    """Raise if two sets share a `run`. Folders are ignored: unrelated sets often reuse names."""
    if shared := find_shared_runs(first, second, by_folder=False):
        raise InputError(
            f"{first.source} and {second.source} share the capture run {shared[0]!r}, so the same "
            "faces are in both. Split them with `streetveil dataset split`."
        )


def fingerprint(rgb: NDArray[np.uint8]) -> int | None:
    """Hash a picture by the signs of its lowest DCT frequencies. A blank picture gives None."""
    small = cv2.resize(rgb, (4 * _SIDE, 4 * _SIDE), interpolation=cv2.INTER_AREA)
    grey = cv2.cvtColor(small, cv2.COLOR_RGB2GRAY).astype(np.float32)
    if grey.std() < _FLAT_LEVELS:
        return None
    return int.from_bytes(np.packbits(cv2.dct(grey)[:_SIDE, :_SIDE] > 0).tobytes())


def find_near_duplicates(
    first: Sequence[int | None], second: Sequence[int | None]
) -> Iterator[tuple[int, int]]:
    """Yield a pair of indices for each fingerprint in `second` that is near one in `first`.

    Only pairs that share a 16-bit chunk are compared. That finds all pairs within 15 bits, and
    nine in ten at `MAX_DIFFERENT_BITS`.
    """
    buckets: dict[tuple[int, int], dict[int, int]] = defaultdict(dict)
    for at, bits in enumerate(first):
        for chunk in _split_bits(bits):
            buckets[chunk].setdefault(bits or 0, at)
    for at, bits in enumerate(second):
        alike = (pair for chunk in _split_bits(bits) for pair in buckets.get(chunk, {}).items())
        for known, known_at in alike:
            if (known ^ (bits or 0)).bit_count() <= MAX_DIFFERENT_BITS:
                yield known_at, at
                break


def _split_bits(bits: int | None) -> list[tuple[int, int]]:
    return [] if bits is None else [(at, bits >> 16 * at & 0xFFFF) for at in range(_CHUNKS)]
