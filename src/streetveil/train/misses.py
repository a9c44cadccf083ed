"""Searching the training photos for what the starting model misses, once for each run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from streetveil.detect.detector import Detector
from streetveil.errors import InputError
from streetveil.files.checksums import hash_values
from streetveil.files.storage import LocalPath
from streetveil.train.corpus import TrainingSet
from streetveil.train.progress import Progress, Reporter
from streetveil.train.sampling import measure_difficulty
from streetveil.train.weights import read_state, write_state


def oversample_misses(
    sets: Sequence[TrainingSet],
    detector: Detector,
    most: float,
    folder: Path,
    report: Reporter,
) -> None:
    """Draw each object more often the lower a model scores it, up to `most` times.

    Each set's result is kept in `folder`, since the search can take as long as the training.
    """
    # No crowd boost: a face that is found only with it is one that the network must still learn.
    searcher = replace(detector.searcher, crowds=False)
    sets = [dataset for dataset in sets if not dataset.has_no_targets]
    done, total = 0, sum(len(dataset.coco.images) for dataset in sets)
    for dataset in sets:
        coco = dataset.coco
        cache = folder / f"{_cache_key(dataset, detector, most)}.pt"
        try:
            factors = read_state(cache)["factors"].numpy()
        except InputError:
            factors = np.ones(len(coco.kind))
            for index, rows in enumerate(coco.rows_by_image):
                if not coco.ignored[rows].all():
                    found = searcher.search(dataset.upright(index), None)
                    xyxy, kind = coco.xyxy[rows], coco.kind[rows]
                    factors[rows] = measure_difficulty(xyxy, kind, found, most)
                report(Progress("search", done + index + 1, total, "photos"))
            write_state(cache, {"factors": torch.from_numpy(factors)})
        dataset.oversample(factors)
        done += len(coco.images)


def _cache_key(dataset: TrainingSet, detector: Detector, most: float) -> str:
    """Hash a search's inputs. It uses the labels in memory, since their file may have changed."""
    coco = dataset.coco
    stamps = [(image.name, LocalPath(dataset.folder / image.name).stamp()) for image in coco.images]
    columns = [column.tobytes() for column in (coco.image, coco.xyxy, coco.kind, coco.ignored)]
    return hash_values(detector.fingerprint, most, stamps, columns)
