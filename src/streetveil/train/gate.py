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
_GUARDED_CELLS = sum((CANVAS_PX // stride) ** 2 for stride in STRIDES_PX[:_LEVELS])
_RATE = 0.012
_STEPS_PER_LESSON, _MAX_LESSONS = 8, 400
# Blank views are most of what can be skipped, so they must score below even the oddest object.
_BLANK_LOGIT, _BLANK_WEIGHT = -8.0, 0.02
_LONELY_PICTURES = 2  # Of each batch.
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
    """B shrunken pictures, and which cells hold what the detector finds, or are near nothing.

    Attributes:
        spans: For each object found: its picture, and the corners of its cells and those around.
    """

    rgb: NDArray[np.uint8]
    objects: Tensor
    empty: Tensor
    spans: NDArray[np.intp]


def lessons_from(
    batches: Iterable[Batch], detector: Runner, cutoffs: tuple[float, float], shrink: int
) -> Iterator[Lesson]:
    """An object that the detector would miss anyway is nothing for the gate to keep."""
    least = [math.log(one / (1 - one)) for one in cutoffs]
    rng = np.random.default_rng(0)
    for batch in batches:
        rgb = batch.rgb.copy()
        for at in range(_LONELY_PICTURES):
            rgb[at] = _alone(rgb[at], batch.xyxy[at, :_GUARDED_CELLS], rng)
        grids = [grid.reshape(len(grid), -1, grid.shape[3]) for grid in detector(rgb)]
        sure = np.concatenate(grids, 1)[..., : len(Kind)] >= least
        taken = (batch.xyxy[..., 2] > 0) | (batch.state != NEGATIVE).all(2)
        found = (sure & (batch.state == POSITIVE)).any(2)
        picture, cell = found[:, :_GUARDED_CELLS].nonzero()
        corners = (batch.xyxy[picture, cell] // (shrink * _STRIDE_PX) + (-1, -1, 2, 2)).clip(0)
        yield Lesson(
            shrunk(rgb, shrink),
            _on_gate_grid(found, shrink),
            _nearby(_on_gate_grid(taken, shrink).float()) == 0,
            np.unique(np.column_stack([picture, corners]).astype(np.intp), axis=0),
        )


def _blank(side_px: int, rng: np.random.Generator) -> NDArray[np.uint8]:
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
    return np.asarray(cv2.blendLinear(rgb, _blank(len(rgb), rng), kept, 1 - kept), np.uint8)


def train_gate(gate: GateNetwork, lessons: Iterator[Lesson], steps: int) -> Iterator[float]:
    """Train in place, yielding each step's loss."""
    inner = [weight for weight in gate.stages.parameters() if weight.ndim == 4]
    rest = [weight for weight in gate.parameters() if not any(weight is one for one in inner)]
    muon, adam = Muon(inner, momentum=0.92, decay=0.02), torch.optim.AdamW(rest, weight_decay=0.0)
    # A lesson costs far more to make than to learn, and so small a network memorises none.
    pool = list(islice(lessons, min(math.ceil(steps / _STEPS_PER_LESSON), _MAX_LESSONS)))
    gate.train()
    rng = np.random.default_rng(0)
    for step in range(steps):
        lesson = pool[rng.integers(len(pool))]
        rgb = np.concatenate([lesson.rgb, _blank(lesson.rgb.shape[1], rng)[None]])
        (every,) = gate(torch.from_numpy(rgb).permute(0, 3, 1, 2).float())
        logits, blank = every[:-1], every[-1]
        # Only the worst of the objects matter, so their loss is steeper than the usual one.
        missing = functional.softplus(-_nearby(logits)[lesson.objects])
        # One high cell keeps a view, so each empty square answers for its highest. Busy squares can
        # never be ruled out, and their loss is flatter.
        highest = functional.adaptive_max_pool2d(logits.masked_fill(~lesson.empty, -30), _SQUARES)
        loss = (missing + missing**2).sum() / max(len(missing), 1)
        loss += functional.softplus(highest).log1p().mean()
        loss += _BLANK_WEIGHT * functional.softplus(blank.max() - _BLANK_LOGIT)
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
        (grids,) = gate(lesson.rgb)
        scores += [grids[at, y0:y1, x0:x1].max() for at, x0, y0, x1, y1 in lesson.spans]
    if not scores:
        return None
    # Hardly any view scores between a blank and an object, so a higher threshold only adds risk.
    return min(float(np.quantile(scores, 1 - GATE_RECALL, method="lower")) - 0.01, _BLANK_LOGIT)
