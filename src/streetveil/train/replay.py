"""The latest training pictures, kept on the device so that each can be learnt from again.

A GPU trains faster than the CPU makes pictures. Letters: B pictures, C cells, K classes.
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from streetveil.detect.grid import STRIDES_PX, TRAINED_KINDS
from streetveil.train.batches import CANVAS_PX

_GAIN_SPREAD = 0.04


class ReplayBuffer:
    """A ring buffer of batches: their pixels, states and boxes, and any teacher's outputs."""

    def __init__(self, first: Sequence[Tensor], batches: int) -> None:
        device, self._batch = first[0].device, len(first[0])
        self._parts = [part.new_zeros((batches * self._batch, *part.shape[1:])) for part in first]
        self._added = 0
        #: The rows of the next draw.
        self.picks = torch.arange(self._batch, device=device)
        sides = [CANVAS_PX // stride for stride in STRIDES_PX]
        counts = [side**2 for side in sides]
        levels = torch.split(torch.arange(sum(counts), device=device), counts)
        grids = [level.view(side, side) for level, side in zip(levels, sides, strict=True)]
        self._mirrored_cells = torch.cat([grid.flip(1).flatten() for grid in grids])
        self.add(first)

    def add(self, batch: Sequence[Tensor]) -> None:
        """Replace the oldest pictures."""
        size = len(self._parts[0])
        for part, new in zip(self._parts, batch, strict=True):
            part[self._added % size :][: self._batch] = new
        self._added += self._batch

    def shuffle(self) -> None:
        """Choose the next draw's pictures. A buffer of one batch gives each of them once."""
        if len(self._parts[0]) > self._batch:
            self.picks.random_(min(self._added, len(self._parts[0])))

    def draw(self) -> list[Tensor]:
        """Return the chosen pictures and targets, with colour jitter and every second mirrored."""
        rgb, state, xyxy, *teacher = (part[self.picks] for part in self._parts)
        device, opposite = rgb.device, self._mirrored_cells
        flip = (torch.arange(len(rgb), device=device) % 2 == 1)[:, None, None]
        gain = 1 + _GAIN_SPREAD * torch.randn(len(rgb), 1, 1, 3, device=device)
        rgb = (torch.where(flip[..., None], rgb.flip(2), rgb) * gain).clamp(0, 255)
        x0, y0, x1, y1 = xyxy[:, opposite].unbind(-1)
        xyxy = torch.where(flip, torch.stack([CANVAS_PX - x1, y0, CANVAS_PX - x0, y1], -1), xyxy)
        # The channel after the scores is a box's offset to the right.
        channels = torch.arange(len(TRAINED_KINDS) + 4, device=device)
        sign = torch.where(channels == len(TRAINED_KINDS), -1.0, 1.0)
        teacher = [torch.where(flip, grid[:, opposite] * sign, grid.float()) for grid in teacher]
        return [rgb, torch.where(flip, state[:, opposite], state), xyxy, *teacher]
