"""A stand-in network that takes every red rectangle for a face."""

import cv2
import numpy as np

from streetveil.candidates import Candidates
from streetveil.detect.grid import BOX_UNIT, GREY, STRIDES_PX
from streetveil.detect.hits import Hits
from streetveil.detect.networks import GridDetector

LOGIT = 2.5
SCORE = 1 / (1 + np.exp(-LOGIT))


def red_finder(batch):
    grids = [
        np.full((len(batch), batch.shape[1] // s, batch.shape[2] // s, 6), -9, np.float32)
        for s in STRIDES_PX
    ]
    for at, rgb in enumerate(batch):
        for x, y, width, height, _ in cv2.connectedComponentsWithStats(
            (rgb[..., 0] > GREY).view(np.uint8)
        )[2][1:]:
            if max(width, height) <= 400:
                centre = np.array([x + width / 2, y + height / 2])
                cell = (centre // 16).astype(int)
                sizes = np.log(np.array([width, height]) / 16 / BOX_UNIT)
                grids[2][at, cell[1], cell[0]] = [
                    LOGIT,
                    -9,
                    *((centre / 16 - cell - 0.5) / BOX_UNIT),
                    *sizes,
                ]
    return grids


def hits_of(rows):
    """Plain hits, from rows of corners, score and class."""
    no = np.zeros(len(rows), bool)
    return Hits(Candidates.from_rows(rows), no, no, no, no.astype(np.int64))


RED_DETECTOR = GridDetector(red_finder)
