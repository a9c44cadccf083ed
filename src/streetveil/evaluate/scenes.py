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

    def align_boxes(self, scene: Ints, xyxy: Boxes, other: Boxes) -> Boxes:
        """On panoramas, shift each box by whole turns to lie nearest to its row of `other`."""
        width = self.size_wh[scene, 0]
        turns = np.round(boxes.centres(other - xyxy)[:, 0] / width) * self.wraps[scene]
        return boxes.shift(xyxy, turns * width)

    def clip_boxes(self, scene: Ints, xyxy: Boxes) -> Boxes:
        """Clip boxes to their pictures. On panoramas, shift by whole turns to start inside."""
        size, wraps = self.size_wh[scene], self.wraps[scene]
        turned = boxes.shift(xyxy, -np.floor(xyxy[:, 0] / size[:, 0]) * size[:, 0] * wraps)
        right = np.where(wraps, turned[:, 0], 0) + size[:, 0]
        return turned.clip(0, np.column_stack([size, right, size[:, 1]]))

    def split_boxes(self, scene: Ints, xyxy: Boxes) -> tuple[NDArray[np.intp], Boxes]:
        """Cut boxes at the seam and the edges. Return each piece's row, and the pieces."""
        inside, width = self.clip_boxes(scene, xyxy), self.size_wh[scene, 0]
        crossing = np.flatnonzero(inside[:, 2] > width)
        rests = boxes.shift(inside[crossing], -width[crossing].astype(np.float64)).clip(0)
        inside[:, 2] = np.minimum(inside[:, 2], width)
        return np.concatenate([np.arange(len(scene)), crossing]), np.concatenate([inside, rests])

    def find_overlaps(
        self, first: "SceneBoxes", first_xyxy: Boxes, second: "SceneBoxes", second_xyxy: Boxes
    ) -> tuple[Ints, Ints]:
        """Find the row pairs of `first` and `second` whose boxes overlap on the same scene."""
        scene = np.concatenate([first.scene, second.scene])
        rows, parts = self.split_boxes(scene, np.concatenate([first_xyxy, second_xyxy]))
        # Lay the scenes side by side, so that one search covers them all.
        left_px = np.concatenate([[0], np.cumsum(self.size_wh[:, 0] + 1.0)])
        overlaps = find_overlaps(boxes.shift(parts, left_px[scene[rows]]))
        pairs = np.sort(rows[np.stack(overlaps)], axis=0)
        pairs = pairs[:, (pairs[0] < len(first)) & (pairs[1] >= len(first))]
        codes = np.unique(pairs[0] * len(second) + pairs[1] - len(first))
        return np.divmod(codes, max(len(second), 1))


@dataclass(frozen=True, eq=False)
class SceneBoxes:
    """Boxes, each with its scene and its `Kind`."""

    scene: Ints
    kind: Ints
    xyxy: Boxes

    def __len__(self) -> int:
        return len(self.scene)

    def __getitem__(self, rows: Mask | NDArray[np.intp]) -> Self:
        names = (field.name for field in fields(self))
        return replace(self, **{name: getattr(self, name)[rows] for name in names})


@dataclass(frozen=True, eq=False)
class Truth(SceneBoxes):
    """Labels. `counted` ones are targets; the others are ignore regions, or too small."""

    crowd: Mask
    counted: Mask


@dataclass(frozen=True, eq=False)
class Predictions(SceneBoxes):
    """A detector's boxes. `kept` ones are redacted, and `rect` is the area to redact."""

    score: Floats
    kept: Mask
    rect: Boxes
