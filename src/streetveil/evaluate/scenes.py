"""Boxes on many pictures at once, so that a million of them need no loop over pictures."""

from dataclasses import dataclass, fields, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes
from streetveil.geometry.neighbours import find_overlaps

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Scenes:
    """Every still, and every frame of every video. `image` indexes the labels' images."""

    image: Ints
    frame: Ints
    size_wh: Ints
    wraps: Mask
    time_s: Floats  # NaN where unknown.

    def __len__(self) -> int:
        return len(self.image)

    @property
    def areas_px(self) -> Floats:
        """Each scene's area."""
        return np.asarray(self.size_wh.prod(1), np.float64)

    def beside(self, scene: Ints, xyxy: Boxes, other: Boxes) -> Boxes:
        """Boxes moved by whole turns, on panoramas, to lie nearest to others of their scenes."""
        width = self.size_wh[scene, 0]
        turns = np.round(boxes.centres(other - xyxy)[:, 0] / width) * self.wraps[scene]
        return boxes.shift(xyxy, turns * width)

    def confined(self, scene: Ints, xyxy: Boxes) -> Boxes:
        """Boxes cut to their pictures, or on panoramas turned until they start inside."""
        size, wraps = self.size_wh[scene], self.wraps[scene]
        turned = boxes.shift(xyxy, -np.floor(xyxy[:, 0] / size[:, 0]) * size[:, 0] * wraps)
        right = np.where(wraps, turned[:, 0], 0) + size[:, 0]
        return turned.clip(0, np.column_stack([size, right, size[:, 1]]))

    def pieces(self, scene: Ints, xyxy: Boxes) -> tuple[NDArray[np.intp], Boxes]:
        """Boxes cut at the seam and the edges: each piece's row, and the piece."""
        inside, width = self.confined(scene, xyxy), self.size_wh[scene, 0]
        crossing = np.flatnonzero(inside[:, 2] > width)
        rests = boxes.shift(inside[crossing], -width[crossing].astype(np.float64)).clip(0)
        inside[:, 2] = np.minimum(inside[:, 2], width)
        return np.concatenate([np.arange(len(scene)), crossing]), np.concatenate([inside, rests])

    def find_overlaps(
        self, one: "SceneBoxes", one_xyxy: Boxes, other: "SceneBoxes", other_xyxy: Boxes
    ) -> tuple[Ints, Ints]:
        """The rows of every box of `one` and of `other` that overlap on the same scene."""
        scene = np.concatenate([one.scene, other.scene])
        rows, parts = self.pieces(scene, np.concatenate([one_xyxy, other_xyxy]))
        # Laid side by side, the scenes are one picture.
        left_px = np.concatenate([[0], np.cumsum(self.size_wh[:, 0] + 1.0)])
        pairs = np.sort(
            rows[np.stack(find_overlaps(boxes.shift(parts, left_px[scene[rows]])))], axis=0
        )
        pairs = pairs[:, (pairs[0] < len(one)) & (pairs[1] >= len(one))]
        return np.divmod(np.unique(pairs[0] * len(other) + pairs[1] - len(one)), max(len(other), 1))


@dataclass(frozen=True, eq=False)
class SceneBoxes:
    """Boxes, each with its scene and its `Kind`."""

    scene: Ints
    kind: Ints
    xyxy: Boxes

    def __len__(self) -> int:
        return len(self.scene)

    def __getitem__(self, rows: Mask | NDArray[np.intp]) -> Self:
        return replace(self, **{one.name: getattr(self, one.name)[rows] for one in fields(self)})


@dataclass(frozen=True, eq=False)
class Truth(SceneBoxes):
    """Labels. `counted` ones are targets; the others are ignore regions, or too small."""

    crowd: Mask
    counted: Mask


@dataclass(frozen=True, eq=False)
class Predictions(SceneBoxes):
    """A detector's boxes. `kept` ones are redacted, and `rect` is what that would destroy."""

    score: Floats
    kept: Mask
    rect: Boxes
