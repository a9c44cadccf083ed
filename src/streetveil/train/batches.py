"""Training pictures: mosaics of patches, so that most of the pixels paid for are near an object."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streetveil.train.corpus import PhotoPool, TrainingSet
from streetveil.train.hardships import roughened
from streetveil.train.patches import choose_aim, cut
from streetveil.train.recipe import Recipe
from streetveil.train.targets import Mark, assign

CANVAS_PX = 512
CANVASES_PER_BATCH = 8
CROPS_PER_BATCH = CANVASES_PER_BATCH * (CANVAS_PX // 256) ** 2

# The chance that a square of this side is one patch rather than four smaller squares.
_WHOLE_CHANCE = {512: 0.06, 256: 0.3, 128: 1.0}
_POOL_BYTES = 1.5e9
_NEW_SCENERY_CHANCE = 0.3


@dataclass(frozen=True, eq=False)
class Batch:
    """B pictures, with the targets of their C cells for K classes."""

    rgb: NDArray[np.uint8]  # B x side x side x 3
    state: NDArray[np.uint8]  # B x C x K
    xyxy: NDArray[np.float32]  # B x C x 4


class Batches:
    """An endless, seeded stream of batches."""

    def __init__(self, sets: Sequence[TrainingSet], recipe: Recipe, seed: Sequence[int]) -> None:
        self._rng = np.random.default_rng(seed)
        self._recipe = recipe
        weights = np.array([one.choice.weight for one in sets])
        self._shares = weights / weights.sum()
        self._pools = [
            PhotoPool(one, share * _POOL_BYTES, self._rng)
            for one, share in zip(sets, self._shares, strict=True)
        ]
        self._backgrounds = [
            pool for pool, one in zip(self._pools, sets, strict=True) if one.is_background
        ]
        self._scenery_by_side: dict[int, NDArray[np.uint8]] = {}

    def __iter__(self) -> Iterator[Batch]:
        while True:
            canvases = [self.canvas() for _ in range(CANVASES_PER_BATCH)]
            targets = [assign(marks, CANVAS_PX) for _, marks in canvases]
            yield Batch(
                np.stack([rgb for rgb, _ in canvases]),
                np.stack([one.state for one in targets]),
                np.stack([one.xyxy for one in targets]),
            )

    def canvas(self) -> tuple[NDArray[np.uint8], list[Mark]]:
        """One training picture and its marks."""
        rng = self._rng
        rgb, marks = np.empty((CANVAS_PX, CANVAS_PX, 3), np.uint8), []
        for left, top, side in self._squares(0, 0, CANVAS_PX):
            photo = self._pools[rng.choice(len(self._pools), p=self._shares)].draw()
            patch = cut(choose_aim(photo, side, rng), side, rng)
            pixels = roughened(patch, self._scenery, self._recipe.hardship, rng)
            rgb[top : top + side, left : left + side] = pixels
            for mark in patch.marks:
                x0, y0, x1, y1 = mark.xyxy
                marks.append(replace(mark, xyxy=(x0 + left, y0 + top, x1 + left, y1 + top)))
        return rgb, marks

    def _squares(self, left: int, top: int, side: int) -> Iterator[tuple[int, int, int]]:
        if self._rng.random() < _WHOLE_CHANCE[side]:
            yield left, top, side
            return
        half = side // 2
        for right, down in ((0, 0), (half, 0), (0, half), (half, half)):
            yield from self._squares(left + right, top + down, half)

    def _scenery(self, side_px: int) -> NDArray[np.uint8] | None:
        rng = self._rng
        if self._backgrounds and rng.random() < _NEW_SCENERY_CHANCE:
            photo = self._backgrounds[rng.integers(len(self._backgrounds))].draw()
            patch = cut(choose_aim(photo, side_px, rng), side_px, rng)
            if not patch.marks:
                self._scenery_by_side[side_px] = patch.rgb
        return self._scenery_by_side.get(side_px)
