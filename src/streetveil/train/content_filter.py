"""The content gate's network, its training and its threshold."""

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

#: The share of the detector's finds that the gate must let through.
GATE_RECALL = 0.9999
#: Its logits are halved to pass through a byte, and doubled again.
FILTER_GAINS = ((0.5, 0.5),)
_RATE = 0.012
_STEPS_PER_LESSON, _MAX_LESSONS = 8, 400
# Blank views are most of what can be skipped, so they must score below even the oddest object.
_BLANK_LOGIT, _BLANK_WEIGHT = -8.0, 0.02
_SQUARES = 4  # On each side of a picture.


class FilterNetwork(nn.Module):
    """One logit for each cell of a shrunken picture: whether any object may be near it."""

    def __init__(self) -> None:
        super().__init__()
        layers = (
            conv_relu(3, 16, 6, 4),
            conv_relu(16, 32, 3, 2),
            conv_relu(32, 32),
            conv_relu(32, 32),
        )
        self.stages = nn.ModuleList([nn.Sequential(*layers)])
        self.heads = nn.ModuleList([nn.Conv2d(32, 1, 1)])

    def forward(self, rgb: Tensor) -> list[Tensor]:
        """From B x 3 x height x width levels to one B x 1 x rows x columns grid."""
        return self.from_standardised(standardise(rgb))

    def from_standardised(self, features: Tensor) -> list[Tensor]:
        """The part of `forward` that is exported."""
        return [self.heads[0](self.stages[0](features))]


def train_filter(
    gate: FilterNetwork, lessons: Iterator[FilterBatch], steps: int
) -> Iterator[float]:
    """Train in place, yielding each step's loss."""
    optimiser = Optimiser(gate, decay=0.02)
    # A lesson costs far more to make than to learn, and so small a network memorises none.
    pool = list(islice(lessons, min(math.ceil(steps / _STEPS_PER_LESSON), _MAX_LESSONS)))
    gate.train()
    rng = np.random.default_rng(0)
    for step in range(steps):
        lesson = pool[rng.integers(len(pool))]
        rgb = np.concatenate([lesson.rgb, blank_picture(lesson.rgb.shape[1], rng)[None]])
        (every,) = gate(torch.from_numpy(rgb).permute(0, 3, 1, 2).float())
        logits, blank = every[:-1], every[-1]
        # Only the worst of the objects matter, so their loss is steeper than the usual one.
        missing = functional.softplus(-dilate_cells(logits)[lesson.objects])
        # One high cell keeps a view, so each empty square answers for its highest. Busy squares can
        # never be ruled out, and their loss is flatter.
        highest = functional.adaptive_max_pool2d(logits.masked_fill(~lesson.empty, -30), _SQUARES)
        loss = (missing + missing**2).sum() / max(len(missing), 1)
        loss += functional.softplus(highest).log1p().mean()
        loss += _BLANK_WEIGHT * functional.softplus(blank.max() - _BLANK_LOGIT)
        optimiser.set_rate(_RATE * min((step + 1) / 50, 1 - step / steps))
        optimiser.step(loss, torch.float32)
        yield float(loss.detach())
    gate.eval()


def choose_filter_threshold(gate: Runner, lessons: Iterable[FilterBatch]) -> float | None:
    """The logit that lets `GATE_RECALL` of the detector's true finds through, each on its own.

    None if the detector finds nothing, so that there is no way to tell.
    """
    scores = []
    for lesson in lessons:
        (grids,) = gate(lesson.rgb)
        scores += [grids[at, y0:y1, x0:x1].max() for at, x0, y0, x1, y1 in lesson.spans]
    if not scores:
        return None
    # Hardly any view scores between a blank and an object, so a higher threshold only adds risk.
    return min(float(np.quantile(scores, 1 - GATE_RECALL, method="lower")) - 0.01, _BLANK_LOGIT)
