"""Checking label files, and their pictures, for anything that leaks between them."""

from collections.abc import Iterator, Sequence
from itertools import combinations
from pathlib import Path

from streetveil.errors import InputError
from streetveil.evaluate.pairing import refuse_appeals
from streetveil.files.coco import read_coco
from streetveil.files.storage import StoragePath
from streetveil.labelling.leaks import find_near_duplicates, find_shared_runs, fingerprint
from streetveil.media.decoding import decode_upright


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
