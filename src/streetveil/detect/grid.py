"""What the network's output means. Training and inference share this module.

Each cell of each level gives a logit for each class, then its box: the offset of the box's centre
from the cell's, and the logarithms of its width and height, all in units of `BOX_UNIT` strides.
A centre and a size, unlike distances to four sides, can describe a plate too thin to hold a cell.
"""

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Boxes
from streetveil.kinds import Kind

#: The classes, in order of channel, and the strides of the networks that `train` makes.
TRAINED_KINDS = (Kind.FACE, Kind.PLATE)
STRIDES_PX = (4, 8, 16, 32, 64)
#: The level that a network takes for nothing. Views are padded with it.
GREY = 128
BOX_CHANNELS = 4
BOX_UNIT = 4.0
MAX_LOG_SIZE = 2.5


def decode_boxes(raw: NDArray[np.float32], cells_xy: NDArray[np.intp], stride_px: int) -> Boxes:
    """Turn N x 4 box channels, from the cells at N x 2 columns and rows, into N x 4 corners."""
    unit_px = stride_px * BOX_UNIT
    centre = (cells_xy + 0.5) * stride_px + raw[:, :2] * unit_px
    half = np.exp(raw[:, 2:].clip(max=MAX_LOG_SIZE)) * unit_px / 2
    return np.hstack([centre - half, centre + half])
