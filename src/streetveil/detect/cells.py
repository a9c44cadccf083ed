"""From the network's grids to one box for each cell that reaches a score."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray
from scipy.special import logit

from streetveil.candidates import Candidates
from streetveil.detect.grid import STRIDES_PX, decode_boxes
from streetveil.kinds import Kind

#: From B x height x width x 3 bytes to one B x rows x columns x 6 grid for each stride.
Network = Callable[[NDArray[np.uint8]], list[NDArray[np.float32]]]


def cells_of(
    network: Network, pictures: list[NDArray[np.uint8]], least_scores: Sequence[float]
) -> tuple[Candidates, NDArray[np.intp]]:
    """The cells that reach their class's score, in pictures of one size, and each one's picture."""
    levels = network(pictures[0][None] if len(pictures) == 1 else np.stack(pictures))
    least_logits, parts = logit(least_scores).tolist(), []
    for grids, stride_px in zip(levels, STRIDES_PX, strict=True):
        for kind in Kind:
            hits = np.flatnonzero(grids[..., kind] >= least_logits[kind])
            picture, rows, columns = np.unravel_index(hits, grids.shape[:3])
            raw = grids[picture, rows, columns]
            xyxy = decode_boxes(raw[:, len(Kind) :], np.column_stack([columns, rows]), stride_px)
            parts.append((xyxy, raw[:, kind], np.full(len(raw), kind), picture))
    xyxy, logits, kinds, picture = map(np.concatenate, zip(*parts, strict=True))
    return Candidates(xyxy, 1 / (1 + np.exp(-logits.astype(np.float64))), kinds), picture
