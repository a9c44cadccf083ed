"""The second look: each box is searched again, mirrored, at a size that the network sees well.

A tiny object gets the deeper levels' judgement, and a false alarm seldom survives both looks.
"""

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates, joined
from streetveil.detect.cells import Network, cells_of
from streetveil.detect.model import LOWEST_SCORE
from streetveil.detect.warp import warped
from streetveil.geometry import boxes

#: The root of a box's area in its close-up.
CLOSE_UP_OBJECT_PX = 38
#: Enlarged further, a tiny face would show no more, and lose the body that tells what it is.
MAX_CLOSE_UP_ZOOM = 2.5
_SIDE_PX = 128
_SAME_IOU = 0.3
# Outside these scores, a second look would hardly ever change what is hidden.
_DOUBTFUL = (0.03, 0.95)
_BATCH = 16


def reconsidered(network: Network, rgb: NDArray[np.uint8], found: Candidates) -> Candidates:
    """A view's boxes, with the sides and the log odds of each midway between the two looks."""
    rows = np.flatnonzero((found.score >= _DOUBTFUL[0]) & (found.score < _DOUBTFUL[1]))
    again = joined([found])
    for start in range(0, len(rows), _BATCH):
        some = rows[start : start + _BATCH]
        seen = _seen_again(network, rgb, found[some])
        again.xyxy[some], again.score[some] = seen.xyxy, seen.score
    towards, against = np.sqrt([found.score * again.score, (1 - found.score) * (1 - again.score)])
    return Candidates((found.xyxy + again.xyxy) / 2, towards / (towards + against), found.kind)


def _seen_again(network: Network, rgb: NDArray[np.uint8], found: Candidates) -> Candidates:
    """For each box, the best score and the mean box of its close-up's cells that agree with it."""
    centres = boxes.centres(found.xyxy)
    zooms = (CLOSE_UP_OBJECT_PX / np.sqrt(boxes.areas(found.xyxy).clip(1))).clip(
        max=MAX_CLOSE_UP_ZOOM
    )
    squares = [_close_up(rgb, *one) for one in zip(centres, zooms, strict=True)]
    cells, box = cells_of(network, squares, LOWEST_SCORE)
    offsets = (cells.xyxy[:, [2, 1, 0, 3]] - _SIDE_PX / 2) * (-1, 1, -1, 1)
    xyxy = offsets / zooms[box, None] + np.tile(centres[box], 2)
    agrees = (cells.kind == found.kind[box]) & (boxes.iou(xyxy, found.xyxy[box]) >= _SAME_IOU)
    # If no cell agrees, the first look's box stands, with the lowest score.
    score, weight = np.full(len(found), LOWEST_SCORE), np.full(len(found), LOWEST_SCORE**2)
    sums = found.xyxy * weight[:, None]
    np.maximum.at(score, box[agrees], cells.score[agrees])
    np.add.at(weight, box[agrees], cells.score[agrees] ** 2)
    np.add.at(sums, box[agrees], xyxy[agrees] * cells.score[agrees, None] ** 2)
    return Candidates(sums / weight[:, None], score, found.kind)


def _close_up(
    rgb: NDArray[np.uint8], centre_xy: NDArray[np.float64], zoom: float
) -> NDArray[np.uint8]:
    """The mirrored square around a point of a view."""
    square_from_view = np.column_stack([np.eye(2) * zoom, _SIDE_PX / 2 - centre_xy * zoom])
    return warped(rgb, square_from_view, _SIDE_PX)[:, ::-1]
