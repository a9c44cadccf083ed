"""FairFace's close crops, chosen evenly from its groups of race and sex."""

import csv
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from recipes.open.clones import Clone

REPOSITORY = "sumanvithaeadala/EthnicityDetection"
COMMIT = "9b001ff28a8a2e7840bcf1c01c8efb97d22471e8"
LICENCE = "CC BY 4.0 (FairFace, by Kimmo Kärkkäinen and Jungseock Joo)"
SIDE_PX = 224
_PER_GROUP = 1200
# The other sets have few dark faces.
_FACTOR_BY_RACE = {"Black": 2, "Indian": 1.5}


def choose(clones: Path) -> list[str]:
    """Name the first crops of each group. FairFace's order is random, so all ages are there."""
    (table,) = Clone.find(REPOSITORY, COMMIT, clones).read(["fairface_label_train.csv"])
    groups = defaultdict(list)
    for row in csv.DictReader(table.decode().splitlines()):
        group = groups[row["race"], row["gender"]]
        if len(group) < _PER_GROUP * _FACTOR_BY_RACE.get(row["race"], 1):
            group.append(row["file"])
    return sorted(name for group in groups.values() for name in group)


def read_jpegs(names: Sequence[str], clones: Path) -> Iterator[bytes]:
    return Clone.find(REPOSITORY, COMMIT, clones).read([f"fair_face/{name}" for name in names])


def decode(jpeg: bytes) -> np.ndarray:
    return cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)
