"""Converting a patch to one channel of a file, which may have fewer samples than pixels."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from streetveil.compiled import compiled
from streetveil.regions import Patch

#: Black, red, green and blue. Every channel is an affine function of RGB, so these define it.
RGB_CORNERS = np.vstack([np.zeros(3), 255 * np.eye(3)])


@dataclass(frozen=True, eq=False)
class ChannelPatch:
    """A patch's levels in one channel, and its share of each sample, from `left` and `top` on."""

    left: int
    top: int
    levels: NDArray[np.float32]
    shares: NDArray[np.float32]

    def blend_into(self, plane: NDArray[np.integer], top_level: int) -> None:
        """Blend it into a channel's samples, in place."""
        height, width = self.levels.shape
        part = plane[self.top : self.top + height, self.left : self.left + width]
        part[:] = (part * (1 - self.shares) + self.levels * self.shares).clip(0, top_level) + 0.5


def convert_patch(
    patch: Patch, corners: NDArray[np.float64], pixels_per_sample_xy: tuple[float, float] = (1, 1)
) -> ChannelPatch:
    """Convert a patch to a channel, whose levels for the colours `RGB_CORNERS` are `corners`."""
    black, *primaries = corners.tolist()
    weights = np.array([*((level - black) / 255 for level in primaries), black])
    (x0, y0, x1, y1), (step_x, step_y) = patch.rect, map(float, pixels_per_sample_xy)
    (left, columns), (top, rows) = _find_spans(x0, x1, step_x), _find_spans(y0, y1, step_y)
    return ChannelPatch(left, top, *_resample(patch.rgb, patch.cover, weights, columns, rows))


@compiled
def _find_spans(start: int, stop: int, step: float) -> tuple[int, NDArray[np.int64]]:
    """Find the first sample that some pixels touch, and the span of those pixels in each sample."""
    first = int(start / step)
    spans = np.empty((math.ceil(stop / step - 1e-9) - first, 2), np.int64)
    for at in range(len(spans)):
        spans[at, 0] = max(math.floor((first + at) * step - start + 1e-9), 0)
        spans[at, 1] = min(math.ceil((first + at + 1) * step - start - 1e-9), stop - start)
    return first, spans


@compiled
def _resample(
    rgb: NDArray[np.uint8],
    cover: NDArray[np.uint8],
    weights: NDArray[np.float64],
    columns: NDArray[np.int64],
    rows: NDArray[np.int64],
) -> tuple[NDArray[np.float32], NDArray[np.float32]]:
    """Give each sample the largest cover of its pixels, since it holds part of every one."""
    levels = np.empty((len(rows), len(columns)), np.float32)
    shares = np.empty_like(levels)
    for row in range(len(rows)):
        for column in range(len(columns)):
            total, count, most = 0.0, 0, 0
            for y in range(rows[row, 0], rows[row, 1]):
                for x in range(columns[column, 0], columns[column, 1]):
                    for channel in range(3):
                        total += weights[channel] * rgb[y, x, channel]
                    count, most = count + 1, max(most, cover[y, x])
            levels[row, column] = total / max(count, 1) + weights[3]
            shares[row, column] = most / 255
    return levels, shares
