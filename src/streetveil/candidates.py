"""Candidates: every box that the detector thinks possible, however weakly."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Candidates:
    """N boxes on one picture.

    Attributes:
        xyxy: N x 4 corners, in pixels of the upright picture. On a full panorama, a box may run
            past the right edge.
        score: N confidences from 0 to 1.
        kind: N values of `Kind`.
    """

    xyxy: NDArray[np.float64]
    score: NDArray[np.float64]
    kind: NDArray[np.int64]

    def __post_init__(self) -> None:
        count = len(self.score)
        if self.xyxy.shape != (count, 4) or self.kind.shape != (count,):
            raise ValueError("Candidates need N x 4 corners, N scores and N kinds.")
        if not (np.isfinite(self.xyxy).all() and np.isfinite(self.score).all()):
            raise ValueError("Candidates need finite corners and scores.")

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Candidates":
        return Candidates(self.xyxy[rows], self.score[rows], self.kind[rows])

    @classmethod
    def from_rows(cls, rows: Iterable[Iterable[float]]) -> "Candidates":
        """From rows of x0, y0, x1, y1, score and kind."""
        table = np.array(list(rows), np.float64).reshape(-1, 6)
        return cls(table[:, :4], table[:, 4], table[:, 5].astype(np.int64))

    def rows(self) -> list[tuple[float, float, float, float, float, int]]:
        """The inverse of `from_rows`."""
        columns = (*self.xyxy.T.tolist(), self.score.tolist(), self.kind.tolist())
        return list(zip(*columns, strict=True))


def joined(parts: Iterable[Candidates]) -> Candidates:
    """All the boxes of several sets."""
    whole = [Candidates.from_rows([]), *parts]
    return Candidates(
        np.concatenate([part.xyxy for part in whole]),
        np.concatenate([part.score for part in whole]),
        np.concatenate([part.kind for part in whole]),
    )
