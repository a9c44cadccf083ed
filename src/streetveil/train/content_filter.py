"""The content filter's network, its training and its threshold."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from streetveil.detect.networks import Network as Runner
from streetveil.train.filter_labels import FilterBatch, blank_picture, dilate_cells
from streetveil.train.network import conv_relu, standardise
from streetveil.train.optimiser import Optimiser

#: The share of the detector's hits that the content filter must let through.
FILTER_RECALL = 0.9999
#: The filter's logits are halved to fit the range of an INT8 output, then doubled again.
FILTER_GAINS = ((0.5, 0.5),)
_RATE = 0.012
_STEPS_PER_BATCH, _MAX_BATCHES = 8, 400
# Blank views are most of what can be skipped, so they must score below every object.
_BLANK_LOGIT, _BLANK_WEIGHT = -8.0, 0.02
_SQUARES = 4  # The loss divides each side of a picture into this many squares.


class FilterNetwork(nn.Module):
    """One logit for each cell of a shrunken picture: whether any object may be near it."""

    def __init__(self) -> None:
        super().__init__()
        stem = conv_relu(3, 16, 6, 4), conv_relu(16, 32, 3, 2)
        self.stages = nn.ModuleList([nn.Sequential(*stem, conv_relu(32, 32), conv_relu(32, 32))])
        self.heads = nn.ModuleList([nn.Conv2d(32, 1, 1)])

    def forward(self, rgb: Tensor) -> list[Tensor]:
        """Map B x 3 x height x width pixel values to one B x 1 x rows x columns grid."""
        return self.from_standardised(standardise(rgb))

    def from_standardised(self, features: Tensor) -> list[Tensor]:
        """Run the part of `forward` that is exported."""
        return [self.heads[0](self.stages[0](features))]


def train_filter(
    model: FilterNetwork, batches: Iterator[FilterBatch], steps: int
) -> Iterator[float]:
    """Train in place, yielding each step's loss."""
    optimiser = Optimiser(model, decay=0.02)
    # Batches are reused: one costs far more than a step, and this network is too small to overfit.
    pool = list(islice(batches, min(math.ceil(steps / _STEPS_PER_BATCH), _MAX_BATCHES)))
    model.train()
    rng = np.random.default_rng(0)
    for step in range(steps):
        batch = pool[rng.integers(len(pool))]
        rgb = np.concatenate([batch.rgb, blank_picture(batch.rgb.shape[1], rng)[None]])
        (grids,) = model(torch.from_numpy(rgb).permute(0, 3, 1, 2).float())
        logits, blank = grids[:-1], grids[-1]
        # Only the lowest-scoring objects matter, so their loss is steeper than the usual one.
        missing = functional.softplus(-dilate_cells(logits)[batch.objects])
        # One high cell keeps a view, so the loss takes the highest empty cell of each square.
        # Cluttered squares can never be ruled out, so the logarithm flattens their loss.
        highest = functional.adaptive_max_pool2d(logits.masked_fill(~batch.empty, -30), _SQUARES)
        loss = (missing + missing**2).sum() / max(len(missing), 1)
        loss += functional.softplus(highest).log1p().mean()
        loss += _BLANK_WEIGHT * functional.softplus(blank.max() - _BLANK_LOGIT)
        optimiser.set_rate(_RATE * min((step + 1) / 50, 1 - step / steps))
        optimiser.step(loss, torch.float32)
        yield float(loss.detach())
    model.eval()


def choose_filter_threshold(model: Runner, batches: Iterable[FilterBatch]) -> float | None:
    """Find the logit that `FILTER_RECALL` of the detector's true hits reach in their own cells.

    Returns None if the detector finds nothing, since recall cannot then be measured.
    """
    scores = []
    for batch in batches:
        (grids,) = model(batch.rgb)
        scores += [grids[at, y0:y1, x0:x1].max() for at, x0, y0, x1, y1 in batch.spans]
    if not scores:
        return None
    # Hardly any view scores between a blank and an object, so a higher threshold only adds risk.
    return min(float(np.quantile(scores, 1 - FILTER_RECALL, method="lower")) - 0.01, _BLANK_LOGIT)
