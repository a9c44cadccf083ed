"""What redaction may read of a picture."""

from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Rect, split_at_seam


class Surface(Protocol):
    """An upright picture. Redaction reads only the mean of a region, and pixels outside all."""

    @property
    def size_wh(self) -> tuple[int, int]:
        """Width and height."""

    def mean(self, rect: Rect) -> NDArray[np.float64]:
        """Red, green and blue from 0 to 255, then opacity from 0 to 1, over a rectangle."""

    def sample(self, xs: NDArray[np.int64], ys: NDArray[np.int64]) -> NDArray[np.float32]:
        """The same four values for each pixel in some columns and rows: rows x columns x 4."""


def mean_over(surface: Surface, rect: Rect, wraps: bool) -> NDArray[np.float64]:
    """The surface's mean over a rectangle that may cross the seam."""
    parts = split_at_seam(rect, surface.size_wh, wraps)
    areas = [(x1 - x0) * (y1 - y0) for x0, y0, x1, y1 in parts]
    return np.asarray(np.dot(areas, [surface.mean(part) for part in parts]) / sum(areas))
