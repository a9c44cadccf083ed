"""The detector interface that the search uses, and its implementation for our own networks."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect.grid import BOX_CHANNELS, STRIDES_PX, TRAINED_KINDS, decode_boxes
from streetveil.detect.odds import expit, logit
from streetveil.kinds import Kind

#: From B x height x width x 3 bytes to one B x rows x columns x channels grid for each stride.
Network = Callable[[NDArray[np.uint8]], list[NDArray[np.float32]]]
#: From views of one size, and the lowest score wanted for each `Kind`, to each view's candidates.
ViewDetector = Callable[[list[NDArray[np.uint8]], Sequence[float]], list[Candidates]]


@dataclass(frozen=True)
class GridDetector:
    """A `ViewDetector` for a network whose output is laid out as `grid.py` describes."""

    network: Network
    kinds: tuple[Kind, ...] = TRAINED_KINDS
    strides_px: tuple[int, ...] = STRIDES_PX

    def __call__(
        self, views: list[NDArray[np.uint8]], min_scores: Sequence[float]
    ) -> list[Candidates]:
        """Return each view's candidates: one per cell and class that reaches its minimum score."""
        levels = self.network(views[0][None] if len(views) == 1 else np.stack(views))
        min_logits, parts = logit(min_scores).tolist(), []
        for grids, stride_px in zip(levels, self.strides_px, strict=True):
            for channel, kind in enumerate(self.kinds):
                cells = np.flatnonzero(grids[..., channel] >= min_logits[kind])
                view, rows, columns = np.unravel_index(cells, grids.shape[:3])
                raw, cells_xy = grids[view, rows, columns], np.column_stack([columns, rows])
                xyxy = decode_boxes(raw[:, -BOX_CHANNELS:], cells_xy, stride_px)
                parts.append((xyxy, raw[:, channel], np.full(len(raw), kind), view))
        xyxy, logits, kinds, view = map(np.concatenate, zip(*parts, strict=True))
        found = Candidates(xyxy, expit(logits.astype(np.float64)), kinds)
        return [found[view == index] for index in range(len(views))]
