"""What the content gate learns from. Its labels come free from the detector's boxes."""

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

_STRIDE_PX = 8  # Of the gate's cells, on the shrunken picture.
# Larger objects are found in the shrunken passes, which no gate guards.
_LEVELS = 3
_GUARDED_CELLS = sum((CANVAS_PX // stride) ** 2 for stride in STRIDES_PX[:_LEVELS])
_LONELY_PICTURES = 2  # Of each batch.


def _on_gate_grid(marked: NDArray[np.bool_], shrink: int) -> Tensor:
    """From a mark for each of B x C detector cells to B x 1 x rows x columns of the gate's."""
    side, start, grids = CANVAS_PX // shrink // _STRIDE_PX, 0, []
    for stride in STRIDES_PX[:_LEVELS]:
        cells = CANVAS_PX // stride
        level = torch.from_numpy(marked[:, start : start + cells**2]).reshape(-1, 1, cells, cells)
        grids.append(functional.adaptive_max_pool2d(level.float(), side))
        start += cells**2
    return torch.stack(grids).amax(0) > 0


def dilate_cells(logits: Tensor) -> Tensor:
    """A view is kept for its best cell, so any cell near an object may be the one that saves it."""
    return functional.max_pool2d(logits, 3, 1, 1)


@dataclass(frozen=True, eq=False)
class FilterBatch:
    """B shrunken pictures, and which cells hold what the detector finds, or are near nothing.

    Attributes:
        spans: For each object found: its picture, and the corners of its cells and those around.
    """

    rgb: NDArray[np.uint8]
    objects: Tensor
    empty: Tensor
    spans: NDArray[np.intp]


def label_batches(
    batches: Iterable[Batch], detector: Runner, thresholds: ClassThresholds, shrink: int
) -> Iterator[FilterBatch]:
    """An object that the detector would miss anyway is nothing for the gate to keep."""
    least = [math.log(one / (1 - one)) for one in thresholds]
    rng = np.random.default_rng(0)
    for batch in batches:
        rgb = batch.rgb.copy()
        for at in range(_LONELY_PICTURES):
            rgb[at] = _alone(rgb[at], batch.xyxy[at, :_GUARDED_CELLS], rng)
        grids = [grid.reshape(len(grid), -1, grid.shape[3]) for grid in detector(rgb)]
        sure = np.concatenate(grids, 1)[..., : len(TRAINED_KINDS)] >= least
        taken = (batch.xyxy[..., 2] > 0) | ~np.isin(batch.state, (NEGATIVE, BACKGROUND)).any(2)
        found = (sure & (batch.state == POSITIVE)).any(2)
        picture, cell = found[:, :_GUARDED_CELLS].nonzero()
        corners = (batch.xyxy[picture, cell] // (shrink * _STRIDE_PX) + (-1, -1, 2, 2)).clip(0)
        yield FilterBatch(
            shrink_batch(rgb, shrink),
            _on_gate_grid(found, shrink),
            dilate_cells(_on_gate_grid(taken, shrink).float()) == 0,
            np.unique(np.column_stack([picture, corners]).astype(np.intp), axis=0),
        )


def blank_picture(side_px: int, rng: np.random.Generator) -> NDArray[np.uint8]:
    """Sky, a bonnet or a masked nadir: a soft gradient with a little noise, often clipped."""
    corners = (
        rng.uniform(-60, 315) + rng.normal(0, 25, 3) * rng.random() + rng.normal(0, 8, (3, 3, 1))
    )
    smooth = cv2.resize(corners, (side_px, side_px), interpolation=cv2.INTER_CUBIC)
    return (
        (smooth + rng.normal(0, rng.uniform(0, 1.5), (side_px, side_px, 1)))
        .clip(0, 255)
        .astype(np.uint8)
    )


def _alone(
    rgb: NDArray[np.uint8], xyxy: NDArray[np.float32], rng: np.random.Generator
) -> NDArray[np.uint8]:
    """A picture's objects on a blank, where nothing else could save their view."""
    kept = np.zeros(rgb.shape[:2], np.float32)
    for x0, y0, x1, y1 in np.unique(xyxy[xyxy[:, 2] > 0], axis=0):
        margin = rng.uniform(0.1, 0.5) * (x1 - x0)
        left, top, right, bottom = np.clip(
            (x0 - margin, y0 - margin, x1 + margin, y1 + margin), 0, None
        ).astype(int)
        kept[top:bottom, left:right] = 1
    kept = np.asarray(cv2.blur(kept, (5, 5)))
    return np.asarray(cv2.blendLinear(rgb, blank_picture(len(rgb), rng), kept, 1 - kept), np.uint8)
