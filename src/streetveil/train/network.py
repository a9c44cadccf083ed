"""The detector: an anchor-free feature pyramid in the manner of FCOS.

Dimension letters: B pictures, H and W a level's grid, K classes.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from streetveil.detect.grid import BOX_CHANNELS
from streetveil.kinds import Kind

# One entry for each stride from 4 to 64. Width is cheap where the grid is coarse.
_STAGE_WIDTHS = (32, 64, 96, 128, 128)
_STAGE_BLOCKS = (0, 1, 2, 2, 1)
_PYRAMID_WIDTHS = (32, 48, 64, 96, 96)
_PRIOR_SCORE = 0.005

LEVEL_ZERO = 128
LEVEL_SCALE = 1 / 64
#: What export multiplies each output channel by, and what it divides by again after INT8. The focal
#: loss squeezes scores towards one half, and tripled logits are near to probabilities again. Boxes
#: are stretched only to make the most of the byte that they pass through.
OUTPUT_GAINS = ((3.0, 1.0),) * len(Kind) + ((4.0, 4.0),) * BOX_CHANNELS


def conv_norm(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """A convolution and its batch norm, which export folds into one."""
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=(size - stride + 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def conv_relu(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch norm and ReLU. Dense 3 x 3 is what INT8 kernels run fastest."""
    return conv_norm(inputs, outputs, size, stride).append(nn.ReLU(inplace=True))


def standardised(rgb: Tensor) -> Tensor:
    """Centre levels 0 to 255 on zero, so that a convolution's padding is mid-grey."""
    return (rgb - LEVEL_ZERO) * LEVEL_SCALE


class _Residual(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.branch = nn.Sequential(conv_relu(width, width), conv_norm(width, width))

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(features + self.branch(features))


class Network(nn.Module):
    """Maps pixels, and nothing else, to a score and a box for each cell of five grids."""

    def __init__(self) -> None:
        super().__init__()
        first = _STAGE_WIDTHS[0]
        stages = [nn.Sequential(conv_relu(3, first, 6, 4), conv_relu(first, first))]
        for before, width, blocks in zip(
            _STAGE_WIDTHS, _STAGE_WIDTHS[1:], _STAGE_BLOCKS[1:], strict=False
        ):
            residuals = (_Residual(width) for _ in range(blocks))
            stages.append(nn.Sequential(conv_relu(before, width, 3, 2), *residuals))
        self.stages = nn.ModuleList(stages)
        self.lateral = nn.ModuleList(
            conv_norm(stage, width, 1)
            for stage, width in zip(_STAGE_WIDTHS, _PYRAMID_WIDTHS, strict=True)
        )
        self.from_above = nn.ModuleList(
            conv_norm(above, width, 1) for width, above in pairwise(_PYRAMID_WIDTHS)
        )
        # Stride 4 holds three quarters of all cells, so its head is 1 x 1.
        self.mix = nn.ModuleList(
            conv_relu(width, width, 3 if level else 1)
            for level, width in enumerate(_PYRAMID_WIDTHS)
        )
        self.heads = nn.ModuleList(_head(width) for width in _PYRAMID_WIDTHS)

    def forward(self, rgb: Tensor) -> list[Tensor]:
        """From B x 3 x height x width levels, sides divisible by 64, to B x (K + 4) x H x W."""
        return self.from_standardised(standardised(rgb))

    def from_standardised(self, features: Tensor) -> list[Tensor]:
        """The part of `forward` that is exported."""
        staged = []
        for stage in self.stages:
            features = stage(features)
            staged.append(features)
        outputs: list[Tensor] = []
        for level in reversed(range(len(staged))):
            joined = self.lateral[level](staged[level])
            if outputs:
                above = self.from_above[level](features)
                joined = joined + functional.interpolate(above, scale_factor=2.0)
            features = self.mix[level](functional.relu(joined))
            outputs.append(self.heads[level](features))
        return outputs[::-1]


def _head(width: int) -> nn.Conv2d:
    head = nn.Conv2d(width, len(Kind) + BOX_CHANNELS, 1)
    nn.init.normal_(head.weight, std=0.01)
    # Starting from "nothing here" keeps the many empty cells from swamping the first steps.
    bias = [math.log(_PRIOR_SCORE / (1 - _PRIOR_SCORE))] * len(Kind) + [0.0] * BOX_CHANNELS
    head.bias = nn.Parameter(torch.tensor(bias))
    return head
