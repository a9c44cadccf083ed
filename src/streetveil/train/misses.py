"""Searching the training photos for what the starting model misses, once for each run."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from streetveil.detect.detector import Detector
from streetveil.errors import InputError
from streetveil.files.storage import LocalPath
from streetveil.pipeline.recording import hash_values
from streetveil.train.corpus import TrainingSet
from streetveil.train.sampling import measure_difficulty
from streetveil.train.weights import read_state, write_state


def oversample_misses(
    sets: Sequence[TrainingSet],
    detector: Detector,
    most: float,
    folder: Path,
    on_photo: Callable[[int, int], None],
) -> None:
    """Draw each object more often the lower a model scores it, up to `most` times.

    Each set's result is kept in `folder`, since the search can take as long as the training.
    """
    # A face that only its neighbours save is still one that the network must learn.
    searcher = replace(detector.searcher, crowds=False)
    done, total = 0, sum(len(one.coco.images) for one in sets)
    for one in sets:
        coco = one.coco
        kept = folder / f"{_key(one, detector, most)}.pt"
        try:
            factors = read_state(kept)["factors"].numpy()
        except InputError:
            factors = np.ones(len(coco.kind))
            for index, rows in enumerate(coco.rows_by_image):
                if not coco.ignored[rows].all():
                    found = searcher.search(one.upright(index), None)
                    factors[rows] = measure_difficulty(
                        coco.xyxy[rows], coco.kind[rows], found, most
                    )
                on_photo(done + index + 1, total)
            write_state(kept, {"factors": torch.from_numpy(factors)})
        one.oversample(factors)
        done += len(coco.images)


def _key(photos: TrainingSet, detector: Detector, most: float) -> str:
    """Names all that a search depends on, with the labels as read: their file may have changed."""
    coco = photos.coco
    stamps = [(one.name, LocalPath(photos.folder / one.name).stamp()) for one in coco.images]
    columns = [one.tobytes() for one in (coco.image, coco.xyxy, coco.kind, coco.ignored)]
    return hash_values(detector.fingerprint, most, stamps, columns)
