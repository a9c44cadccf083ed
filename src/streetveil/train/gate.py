"""The content gate's network. Its labels come free from the detector's boxes."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice

import cv2
import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional

from streetveil.detect.grid import STRIDES_PX
from streetveil.detect.search import Network as Runner
from streetveil.kinds import Kind
from streetveil.train.batches import CANVAS_PX, Batch
from streetveil.train.network import conv_relu, standardised
from streetveil.train.optimiser import Muon
from streetveil.train.targets import NEGATIVE, POSITIVE

#: The share of the detector's finds that the gate must let through.
GATE_RECALL = 0.9999
#: Its logits are halved to pass through a byte, and doubled again.
GATE_GAINS = ((0.5, 0.5),)
_STRIDE_PX = 8  # Of the shrunken picture.
# Larger objects are found in the shrunken passes, which no gate guards.
_LEVELS = 3
_RATE = 0.012
_STEPS_PER_LESSON, _MAX_LESSONS = 8, 400
_SQUARES = 4  # On each side of a picture.


class GateNetwork(nn.Module):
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
        return self.from_standardised(standardised(rgb))

    def from_standardised(self, features: Tensor) -> list[Tensor]:
        """The part of `forward` that is exported."""
        return [self.heads[0](self.stages[0](features))]


def shrunk(rgb: NDArray[np.uint8], shrink: int) -> NDArray[np.uint8]:
    """B training pictures as the gate sees them."""
    return np.stack(
        [
            cv2.resize(one, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
            for one in rgb
        ]
    )


def _on_gate_grid(marked: NDArray[np.bool_], shrink: int) -> Tensor:
    """From a mark for each of B x C detector cells to B x 1 x rows x columns of the gate's."""
    side, start, grids = CANVAS_PX // shrink // _STRIDE_PX, 0, []
    for stride in STRIDES_PX[:_LEVELS]:
        cells = CANVAS_PX // stride
        level = torch.from_numpy(marked[:, start : start + cells**2]).reshape(-1, 1, cells, cells)
        grids.append(functional.adaptive_max_pool2d(level.float(), side))
        start += cells**2
    return torch.stack(grids).amax(0) > 0


def _nearby(logits: Tensor) -> Tensor:
    """A view is kept for its best cell, so any cell near an object may be the one that saves it."""
    return functional.max_pool2d(logits, 3, 1, 1)


@dataclass(frozen=True, eq=False)
class Lesson:
    """B shrunken pictures, and which cells hold what the detector finds, or are near nothing."""

    rgb: NDArray[np.uint8]
    objects: Tensor
    empty: Tensor


def lessons_from(
    batches: Iterable[Batch], detector: Runner, cutoffs: tuple[float, float], shrink: int
) -> Iterator[Lesson]:
    """An object that the detector would miss anyway is nothing for the gate to keep."""
    least = [math.log(one / (1 - one)) for one in cutoffs]
    for batch in batches:
        grids = [grid.reshape(len(grid), -1, grid.shape[3]) for grid in detector(batch.rgb)]
        sure = np.concatenate(grids, 1)[..., : len(Kind)] >= least
        taken = (batch.xyxy[..., 2] > 0) | (batch.state != NEGATIVE).all(2)
        yield Lesson(
            shrunk(batch.rgb, shrink),
            _on_gate_grid((sure & (batch.state == POSITIVE)).any(2), shrink),
            _nearby(_on_gate_grid(taken, shrink).float()) == 0,
        )


def train_gate(gate: GateNetwork, lessons: Iterator[Lesson], steps: int) -> Iterator[float]:
    """Train in place, yielding each step's loss."""
    inner = [weight for weight in gate.stages.parameters() if weight.ndim == 4]
    rest = [weight for weight in gate.parameters() if not any(weight is one for one in inner)]
    muon, adam = Muon(inner, momentum=0.92, decay=0.02), torch.optim.AdamW(rest, weight_decay=0.0)
    # A lesson costs far more to make than to learn, and so small a network memorises none.
    pool = list(islice(lessons, min(math.ceil(steps / _STEPS_PER_LESSON), _MAX_LESSONS)))
    gate.train()
    for step, at in enumerate(np.random.default_rng(0).integers(len(pool), size=steps)):
        lesson = pool[at]
        (logits,) = gate(torch.from_numpy(lesson.rgb).permute(0, 3, 1, 2).float())
        # Only the worst of the objects matter, so their loss is steeper than the usual one.
        missing = functional.softplus(-_nearby(logits)[lesson.objects])
        # One high cell keeps a view, so each empty square answers for its highest. Busy squares can
        # never be ruled out, and their loss is flatter.
        highest = functional.adaptive_max_pool2d(logits.masked_fill(~lesson.empty, -30), _SQUARES)
        loss = (missing + missing**2).sum() / max(len(missing), 1)
        loss += functional.softplus(highest).log1p().mean()
        gate.zero_grad()
        torch.autograd.backward(loss)
        nn.utils.clip_grad_norm_(gate.parameters(), 2.0)
        rate = _RATE * min((step + 1) / 50, 1 - step / steps)
        muon.step(rate, torch.float32)
        adam.param_groups[0]["lr"] = rate / 2
        adam.step()
        yield float(loss.detach())
    gate.eval()


def gate_threshold(gate: Runner, lessons: Iterable[Lesson]) -> float | None:
    """The logit that lets `GATE_RECALL` of the detector's true finds through, each on its own.

    None if the detector finds nothing, so that there is no way to tell.
    """
    scores = []
    for lesson in lessons:
        grid = torch.from_numpy(gate(lesson.rgb)[0]).permute(0, 3, 1, 2)
        scores += _nearby(grid)[lesson.objects].tolist()
    return float(np.quantile(scores, 1 - GATE_RECALL, method="lower")) - 0.01 if scores else None
