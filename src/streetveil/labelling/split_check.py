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
    """Each leak, in a sentence. Near copies are sought only if the pictures are given."""
    sets = [read_coco(path) for path in (train, *held_out)]
    for coco in sets[1:]:
        try:
            refuse_appeals(coco)
        except InputError as error:
            yield str(error)
    marks = [
        [fingerprint(decode_upright(images / one.name)) for one in coco.images] if images else []
        for coco in sets
    ]
    for (one, its_marks), (other, more_marks) in combinations(zip(sets, marks, strict=True), 2):
        both = f"{one.source} and {other.source}"
        yield from (
            f"{both} share the capture run {run!r}." for run in find_shared_runs(one, other)
        )
        names = one.index_by_name.keys() & other.index_by_name.keys()
        yield from (f"{both} both list {name}." for name in sorted(names))
        for at, place in find_near_duplicates(its_marks, more_marks):
            first, second = one.images[at].name, other.images[place].name
            if first != second:
                yield f"{both} hold near copies: {first} and {second}."
