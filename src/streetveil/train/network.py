"""The detector: an anchor-free feature pyramid in the manner of FCOS.

Dimension letters: B pictures, H and W a level's grid, K classes.
"""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from streetveil.detect.architecture import Architecture
from streetveil.detect.grid import BOX_CHANNELS, TRAINED_KINDS

_PRIOR_SCORE = 0.005

LEVEL_ZERO = 128
LEVEL_SCALE = 1 / 64
#: The focal loss squeezes scores towards one half. Logits times this give near probabilities.
SCORE_GAIN = 3.0
#: What export multiplies each output channel by, and what it divides by again after INT8. Scores
#: are halved so that a byte holds logits down to -12.8, and boxes are scaled up to fill a byte.
OUTPUT_GAINS = ((SCORE_GAIN / 2, 0.5),) * len(TRAINED_KINDS) + ((4.0, 4.0),) * BOX_CHANNELS


def conv_norm(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """A convolution and its batch norm, which export folds into one."""
    conv = nn.Conv2d(inputs, outputs, size, stride, padding=(size - stride + 1) // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs))


def conv_relu(inputs: int, outputs: int, size: int = 3, stride: int = 1) -> nn.Sequential:
    """Convolution, batch norm and ReLU. Dense 3 x 3 is what INT8 kernels run fastest."""
    return conv_norm(inputs, outputs, size, stride).append(nn.ReLU(inplace=True))


def standardise(rgb: Tensor) -> Tensor:
    """Centre pixel values 0 to 255 on zero, so that a convolution's padding is mid-grey."""
    return (rgb - LEVEL_ZERO) * LEVEL_SCALE


def flatten_levels(levels: list[Tensor]) -> Tensor:
    """Flatten the network's levels to B x cells x (K + 4), in the order of `cell_layout`."""
    return torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in levels], dim=1).float()


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int = 1) -> None:
        super().__init__()
        first = conv_relu(inputs, outputs, 3, stride)
        self.branch = nn.Sequential(first, conv_norm(outputs, outputs))
        self.shortcut = conv_norm(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, features: Tensor) -> Tensor:
        return functional.relu(self.shortcut(features) + self.branch(features))


def _build_stage(architecture: Architecture, level: int) -> nn.Sequential:
    """Build the part of the backbone that leads to one level's stride."""
    width, blocks = architecture.stage_widths[level], architecture.stage_blocks[level]
    is_resnet = architecture.backbone == "resnet"
    entry: list[nn.Module]
    if level == 0 and is_resnet:
        entry = [conv_relu(3, width, 7, 2), nn.MaxPool2d(3, 2, 1)]
    elif level == 0:
        entry = [conv_relu(3, width, 6, 4), conv_relu(width, width)]
    elif is_resnet and blocks:
        entry, blocks = [_Residual(architecture.stage_widths[level - 1], width, 2)], blocks - 1
    else:
        entry = [conv_relu(architecture.stage_widths[level - 1], width, 3, 2)]
    return nn.Sequential(*entry, *(_Residual(width, width) for _ in range(blocks)))


class Network(nn.Module):
    """Maps pixels, and nothing else, to a score and a box for each cell of five grids."""

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.architecture = architecture
        widths = architecture.pyramid_widths
        self.stages = nn.ModuleList(_build_stage(architecture, at) for at in range(len(widths)))
        pairs = zip(architecture.stage_widths, widths, strict=True)
        self.lateral = nn.ModuleList(conv_norm(stage, width, 1) for stage, width in pairs)
        self.from_above = nn.ModuleList(
            conv_norm(above, width, 1) for width, above in pairwise(widths)
        )
        self.mix = nn.ModuleList(
            nn.Sequential(conv_relu(width, width), conv_relu(width, width))
            if architecture.deep_heads
            # Stride 4 holds three quarters of all cells, so its head is 1 x 1.
            else conv_relu(width, width, 3 if level else 1)
            for level, width in enumerate(widths)
        )
        self.heads = nn.ModuleList(_build_head(width) for width in widths)

    def forward(self, rgb: Tensor) -> list[Tensor]:
        """Map B x 3 x height x width pixels, sides divisible by 64, to B x (K + 4) x H x W."""
        return self.from_standardised(standardise(rgb))

    def run(self, rgb: Tensor, dtype: torch.dtype) -> Tensor:
        """Map B x side x side x 3 pixel values to flattened outputs, computing in `dtype`."""
        with torch.autocast(rgb.device.type, dtype, dtype != torch.float32, cache_enabled=False):
            return flatten_levels(self(rgb.permute(0, 3, 1, 2).float()))

    def from_standardised(self, features: Tensor) -> list[Tensor]:
        """Run the part of `forward` that is exported."""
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


def _build_head(width: int) -> nn.Conv2d:
    head = nn.Conv2d(width, len(TRAINED_KINDS) + BOX_CHANNELS, 1)
    nn.init.normal_(head.weight, std=0.01)
    # A low initial score keeps the many empty cells from dominating the first steps.
    bias = [math.log(_PRIOR_SCORE / (1 - _PRIOR_SCORE))] * len(TRAINED_KINDS) + [0.0] * BOX_CHANNELS
    head.bias = nn.Parameter(torch.tensor(bias))
    return head
