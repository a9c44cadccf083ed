"""Training data for the content filter, labelled automatically from the detector's hits."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional

from streetveil.detect.content_filter import shrink_batch
from streetveil.detect.grid import STRIDES_PX, TRAINED_KINDS
from streetveil.detect.networks import Network as Runner
from streetveil.kinds import ClassThresholds
from streetveil.train.batches import CANVAS_PX, Batch
from streetveil.train.targets import BACKGROUND, NEGATIVE, POSITIVE

_STRIDE_PX = 8  # Of the filter's cells, on the shrunken picture.
# Larger objects are found in the shrunken passes, which are never filtered.
_LEVELS = 3
_FILTERED_CELLS = sum((CANVAS_PX // stride) ** 2 for stride in STRIDES_PX[:_LEVELS])
_ISOLATED_PICTURES = 2  # So many pictures of each batch show their objects on a blank.


def _pool_to_filter_grid(marked: NDArray[np.bool_], shrink: int) -> Tensor:
    """Pool a mask of B x C detector cells onto the filter's B x 1 x rows x columns grid."""
    side, start, grids = CANVAS_PX // shrink // _STRIDE_PX, 0, []
    for stride in STRIDES_PX[:_LEVELS]:
        cells = CANVAS_PX // stride
        level = torch.from_numpy(marked[:, start : start + cells**2]).reshape(-1, 1, cells, cells)
        grids.append(functional.adaptive_max_pool2d(level.float(), side))
        start += cells**2
    return torch.stack(grids).amax(0) > 0


def dilate_cells(logits: Tensor) -> Tensor:
    """Take the 3 x 3 maximum, since a high score in any cell near an object keeps its view."""
    return functional.max_pool2d(logits, 3, 1, 1)


@dataclass(frozen=True, eq=False)
class FilterBatch:
    """B shrunken pictures, with masks of the detector's hits and of cells far from any object.

    Attributes:
        spans: For each hit: its picture's index, and the corners of its cells plus a one-cell rim.
    """

    rgb: NDArray[np.uint8]
    objects: Tensor
    empty: Tensor
    spans: NDArray[np.intp]


def label_batches(
    batches: Iterable[Batch], detector: Runner, thresholds: ClassThresholds, shrink: int
) -> Iterator[FilterBatch]:
    """Label the objects that the detector finds. The filter need not keep those that it misses."""
    min_logits = [math.log(score / (1 - score)) for score in thresholds]
    rng = np.random.default_rng(0)
    for batch in batches:
        rgb = batch.rgb.copy()
        for at in range(_ISOLATED_PICTURES):
            rgb[at] = _isolate_objects(rgb[at], batch.xyxy[at, :_FILTERED_CELLS], rng)
        grids = [grid.reshape(len(grid), -1, grid.shape[3]) for grid in detector(rgb)]
        confident = np.concatenate(grids, 1)[..., : len(TRAINED_KINDS)] >= min_logits
        occupied = (batch.xyxy[..., 2] > 0) | ~np.isin(batch.state, (NEGATIVE, BACKGROUND)).any(2)
        found = (confident & (batch.state == POSITIVE)).any(2)
        picture, cell = found[:, :_FILTERED_CELLS].nonzero()
        corners = (batch.xyxy[picture, cell] // (shrink * _STRIDE_PX) + (-1, -1, 2, 2)).clip(0)
        yield FilterBatch(
            shrink_batch(rgb, shrink),
            _pool_to_filter_grid(found, shrink),
            dilate_cells(_pool_to_filter_grid(occupied, shrink).float()) == 0,
            np.unique(np.column_stack([picture, corners]).astype(np.intp), axis=0),
        )


def blank_picture(side_px: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Imitate sky, a bonnet or a masked nadir: a soft, slightly noisy gradient, often clipped."""
    colour = rng.uniform(-60, 315) + rng.normal(0, 25, 3) * rng.random()
    corners = colour + rng.normal(0, 8, (3, 3, 1))
    smooth = cv2.resize(corners, (side_px, side_px), interpolation=cv2.INTER_CUBIC)
    noise = rng.normal(0, rng.uniform(0, 1.5), (side_px, side_px, 1))
    return (smooth + noise).clip(0, 255).astype(np.uint8)


def _isolate_objects(
    rgb: NDArray[np.uint8], xyxy: NDArray[np.float32], rng: np.random.Generator
) -> NDArray[np.uint8]:
    """Put a picture's objects on a blank, so that the filter must react to the objects alone."""
    kept = np.zeros(rgb.shape[:2], np.float32)
    for x0, y0, x1, y1 in np.unique(xyxy[xyxy[:, 2] > 0], axis=0):
        margin = rng.uniform(0.1, 0.5) * (x1 - x0)
        padded = (x0 - margin, y0 - margin, x1 + margin, y1 + margin)
        left, top, right, bottom = np.clip(padded, 0, None).astype(int)
        kept[top:bottom, left:right] = 1
    kept = np.asarray(cv2.blur(kept, (5, 5)))
    return np.asarray(cv2.blendLinear(rgb, blank_picture(len(rgb), rng), kept, 1 - kept), np.uint8)
