"""The content gate: a tiny network that looks at a shrunken picture and rules out empty views."""

import hashlib
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.networks import Network
from streetveil.detect.views import View

#: The share of skipped views that are searched anyway, to keep count of what the gate loses.
AUDIT_SHARE = 0.03


@dataclass(frozen=True)
class ContentFilter:
    """A network that gives one logit for each cell of a shrunken view, and where to cut it."""

    network: Network
    shrink: int
    threshold: float

    def logits(self, pixels: NDArray[np.uint8]) -> NDArray[np.float32]:
        """A view's grid of logits."""
        return self.network(shrink_batch(pixels[None], self.shrink))[0][0, ..., 0]

    def rules_out(self, pixels: NDArray[np.uint8]) -> bool:
        """Whether not even a view's most promising cell reaches the threshold."""
        return bool(self.logits(pixels).max() < self.threshold)


def shrink_batch(rgb: NDArray[np.uint8], shrink: int) -> NDArray[np.uint8]:
    """B pictures as the gate sees them."""
    share = 1 / shrink
    return np.stack(
        [cv2.resize(one, None, fx=share, fy=share, interpolation=cv2.INTER_AREA) for one in rgb]
    )


def is_audited(pixels: NDArray[np.uint8], view: View) -> bool:
    """A draw by content and place, so that reruns agree and no spot of a rig is always spared."""
    digest = hashlib.sha256(pixels[::64, ::64].tobytes() + repr(view).encode()).digest()
    return int.from_bytes(digest[:4]) < AUDIT_SHARE * 2**32
