"""The content filter: a tiny network that runs on shrunken views, to skip the empty ones."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.networks import Network
from streetveil.detect.views import View

#: The share of skipped views that are searched anyway, to count what the filter misses.
AUDIT_SHARE = 0.03


@dataclass(frozen=True)
class ContentFilter:
    """A network that gives one logit for each cell of a shrunken view, and its threshold."""

    network: Network
    shrink: int
    threshold: float

    def logits(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """A view's grid of logits."""
        return self.network(shrink_batch(pixels[None], self.shrink))[0][0, ..., 0]

    def rules_out(self, pixels: NDArray[np.uint8]) -> bool:
        """Whether every cell of a view is below the threshold."""
        return bool(self.logits(pixels).max() < self.threshold)

    def find_content(self, half: NDArray[np.uint8]) -> NDArray[np.bool_]:
        """Which cells of a view, given at half size, are not ruled out."""
        scaled = half[None] if self.shrink == 2 else shrink_batch(half[None], self.shrink / 2)
        return self.network(scaled)[0][0, ..., 0] >= self.threshold


def shrink_batch(rgb: NDArray[np.uint8], shrink: float) -> NDArray[np.uint8]:
    """Shrink a batch of pictures to the content filter's input size."""
    share = 1 / shrink
    return np.stack(
        [cv2.resize(view, None, fx=share, fy=share, interpolation=cv2.INTER_AREA) for view in rgb]
    )


def is_audited(pixels: NDArray[np.uint8], view: View) -> bool:
    """Whether to search a view although the filter ruled it out."""
    # Hashing makes reruns agree. With the pixels in the hash, no position is always left out.
    digest = hashlib.sha256(pixels[::64, ::64].tobytes() + repr(view).encode()).digest()
    return int.from_bytes(digest[:4]) < AUDIT_SHARE * 2**32
