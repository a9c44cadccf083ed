"""The inner loops of the style `soft`: a smooth surface through the colours around a hole."""

import math

import numpy as np
from numpy.typing import NDArray

from streetveil.compiled import compiled

Floats = NDArray[np.float32]
Ints = NDArray[np.int64]


@compiled
def blend_samples(
    samples: Floats,
    xs: Ints,
    ys: Ints,
    rgb: NDArray[np.uint8],
    cover: NDArray[np.uint8],
    opacity: float,
) -> None:
    """Blend a patch into samples that were taken at its columns `xs` and rows `ys`."""
    for row, y in enumerate(ys):
        for column, x in enumerate(xs):
            if 0 <= y < cover.shape[0] and 0 <= x < cover.shape[1]:
                share = cover[y, x] / 255
                if share == 1:
                    samples[row, column, 3] = opacity
                for channel in range(3):
                    old = samples[row, column, channel]
                    samples[row, column, channel] = old * (1 - share) + rgb[y, x, channel] * share


@compiled
def pool_samples(samples: Floats, xs: Ints, ys: Ints, holes: Ints, cell_px: float) -> Floats:
    """Average the samples outside N x 4 `holes`, cell by cell: rows of count, x, y and RGBA."""
    known = np.ones((len(ys), len(xs)), np.bool_)
    for x0, y0, x1, y1 in holes:
        rows = slice(np.searchsorted(ys, y0), np.searchsorted(ys, y1))
        known[rows, np.searchsorted(xs, x0) : np.searchsorted(xs, x1)] = False
    across = int((xs[-1] - xs[0]) / cell_px) + 1
    sums = np.zeros((across * (int((ys[-1] - ys[0]) / cell_px) + 1), 7))
    for row, y in enumerate(ys):
        for column, x in enumerate(xs):
            if known[row, column]:
                cell = int((y - ys[0]) / cell_px) * across + int((x - xs[0]) / cell_px)
                sums[cell, 0] += 1
                sums[cell, 1] += x + 0.5
                sums[cell, 2] += y + 0.5
                for channel in range(4):
                    sums[cell, 3 + channel] += samples[row, column, channel]
    pooled, count = np.empty(sums.shape, np.float32), 0
    for cell in range(len(sums)):
        if sums[cell, 0]:
            for column in range(7):
                pooled[count, column] = sums[cell, column] / (sums[cell, 0] if column else 1)
            count += 1
    return pooled[:count]


@compiled
def interpolate_nodes(
    pooled: Floats, xs: Floats, ys: Floats, cell_px: float, period_px: float
) -> Floats:
    """Weigh the pooled colours by inverse distance at each node. X repeats by `period_px`."""
    nodes = np.empty((len(ys), len(xs), 3), np.float32)
    for row, y in enumerate(ys):
        for column, x in enumerate(xs):
            total = red = green = blue = 0.0
            for at in range(len(pooled)):
                across, down = abs(x - pooled[at, 1]), y - pooled[at, 2]
                squared = min(across, period_px - across) ** 2 + down**2 + cell_px**2
                weight = pooled[at, 0] / (squared * math.sqrt(squared))
                total += weight
                red += weight * pooled[at, 3]
                green += weight * pooled[at, 4]
                blue += weight * pooled[at, 5]
            for channel, level in enumerate((red, green, blue)):
                nodes[row, column, channel] = level / total
    return nodes


@compiled
def render(
    nodes: Floats, columns: Floats, rows: Floats, tone: Floats, max_lean: float
) -> NDArray[np.uint8]:
    """Interpolate between nodes, and lean towards a tone by at most `max_lean` levels.

    `columns` and `rows` have, for each pixel, its place among the nodes and its share of the lean.
    """
    rgb = np.empty((len(rows), len(columns), 3), np.uint8)
    line = np.empty(nodes.shape[1:], np.float32)
    for y in range(len(rows)):
        top = min(int(rows[y, 0]), len(nodes) - 2)
        for node in range(len(line)):
            for channel in range(3):
                above, below = nodes[top, node, channel], nodes[top + 1, node, channel]
                line[node, channel] = above + (rows[y, 0] - top) * (below - above)
        for x in range(len(columns)):
            left = min(int(columns[x, 0]), len(line) - 2)
            for channel in range(3):
                level = line[left, channel]
                level += (columns[x, 0] - left) * (line[left + 1, channel] - level)
                lean = min(max(tone[channel] - level, -max_lean), max_lean)
                rgb[y, x, channel] = int(level + lean * columns[x, 1] * rows[y, 1] + 0.5)
    return rgb
