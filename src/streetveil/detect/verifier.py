"""The verifier: a classifier that says whether a close-up shows a face or a plate.

Its encoder was trained on pictures of all kinds, so it knows a hedge or a shop sign that no
detector of ours has seen. The encoder is fixed, and each model has a small head of its own on it.
"""

import hashlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from zipfile import BadZipFile

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.close_ups import CloseUp
from streetveil.detect.grid import TRAINED_KINDS
from streetveil.detect.model import SHIPPED, VERIFIER, Model
from streetveil.detect.runtime import Device, open_quantised, require_numbers
from streetveil.errors import InputError
from streetveil.watchdog import note_progress

ENCODER = SHIPPED / "encoder.onnx"
# The heads in users' models fit this encoder and no other.
_ENCODER_SHA256 = "8de67a4e36d520e30920038573f3df523b9a0078d0f163552fa15cd070222916"
#: The encoder's input is a square of so many pixels, which it cuts into a grid of patches.
INPUT_PX, GRID_CELLS = 98, 7
#: Two of the encoder's blocks each describe the whole close-up twice, and its box once.
FEATURES = 2 * 3 * 384

Features = NDArray[np.float32]


@dataclass(frozen=True, eq=False)
class Encoder:
    """Turns close-ups into features. The graph is loaded on first use."""

    device: Device = "cpu"
    threads: int = 1

    def describe(self, close_up: CloseUp) -> Features:
        """Compute a close-up's features. A batch would be rounded as one, so each runs alone."""
        note_progress()
        pixels = np.ascontiguousarray(close_up.pixels)
        rgb = cv2.resize(pixels, (INPUT_PX, INPUT_PX), interpolation=cv2.INTER_AREA)
        (tokens,) = self._session.run(None, {"rgb": rgb})
        require_numbers([tokens])
        patches, shares = tokens[:, 1:], _share_box_among_cells(close_up)
        pooled = np.stack([tokens[:, 0], shares @ patches, patches.mean(1)], 1)
        return np.asarray(pooled.ravel(), np.float32)

    @cached_property
    def _session(self) -> Any:
        onnx = ENCODER.read_bytes()
        if hashlib.sha256(onnx).hexdigest() != _ENCODER_SHA256:
            raise InputError(f"{ENCODER}: the file is damaged. Install Streetveil again.")
        return open_quantised(onnx, self.device, self.threads)


def _share_box_among_cells(close_up: CloseUp) -> NDArray[np.float32]:
    """The share of a close-up's box that lies in each patch, row by row."""
    edges = np.linspace(0, len(close_up.pixels), GRID_CELLS + 1)
    x0, y0, x1, y1 = close_up.xyxy
    areas = np.outer(np.diff(edges.clip(y0, y1)), np.diff(edges.clip(x0, x1))).ravel() + 1e-6
    return np.asarray(areas / areas.sum(), np.float32)


@dataclass(frozen=True, eq=False)
class Head:
    """A network of one hidden layer, from features to a logit for each trained class."""

    mean: Features
    deviation: Features
    hidden_weight: NDArray[np.floating]
    hidden_bias: NDArray[np.floating]
    output_weight: NDArray[np.floating]
    output_bias: NDArray[np.floating]

    def to_bytes(self) -> bytes:
        """Serialise the head in half precision."""
        out = io.BytesIO()
        np.savez(out, **{name: array.astype(np.float16) for name, array in vars(self).items()})
        return out.getvalue()

    def classify(self, features: Features) -> NDArray[np.float64]:
        """Turn ... x `FEATURES` into ... x classes logits."""
        standard = (features - self.mean) / self.deviation
        hidden = np.maximum(standard @ self.hidden_weight.T + self.hidden_bias, 0)
        return np.asarray(hidden @ self.output_weight.T + self.output_bias, np.float64)


def read_head(model: Model) -> Head | None:
    """Read a model's head; None if it has no verifier."""
    if VERIFIER not in model.graphs:
        return None
    try:
        with np.load(io.BytesIO(model.graphs[VERIFIER])) as arrays:
            head = Head(**{name: array.astype(np.float32) for name, array in arrays.items()})
        head.classify(np.zeros(FEATURES, np.float32)).reshape(len(TRAINED_KINDS))
    except (ValueError, TypeError, EOFError, BadZipFile) as error:
        raise InputError(
            f"{model.folder / VERIFIER}: not a verifier that Streetveil can run. "
            "Use a model that `streetveil train` wrote."
        ) from error
    return head


@dataclass(frozen=True, eq=False)
class Verifier:
    """An encoder, and a model's head for it."""

    encoder: Encoder
    head: Head

    def __call__(
        self, close_ups: Sequence[CloseUp], kind: NDArray[np.int64]
    ) -> NDArray[np.float64]:
        """The logit that each upright close-up's box holds an object of its class."""
        logits = np.zeros(len(kind))
        for row, close_up in enumerate(close_ups):
            logits[row] = self.head.classify(self.encoder.describe(close_up))[kind[row]]
        require_numbers([logits])
        return logits
