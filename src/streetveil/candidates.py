"""Candidates: all the boxes that the detector returns, including those with low scores."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.sphere import Sphere

#: The corners of a convex shape on a panorama's sphere, in pixels. Its sides are great circles.
Outline = tuple[tuple[float, float], ...]


@dataclass(frozen=True, eq=False)
class Candidates:
    """N boxes on one picture.

    Attributes:
        xyxy: N x 4 corners, in pixels of the upright picture. On a full panorama, a box may run
            past the right edge.
        score: N confidences from 0 to 1.
        kind: N values of `Kind`.
        outlines: By row, the true shape of an object near a pole, which fills little of its box.
    """

    xyxy: NDArray[np.float64]
    score: NDArray[np.float64]
    kind: NDArray[np.int64]
    outlines: Mapping[int, Outline] = field(default_factory=dict)

    def __post_init__(self) -> None:
        count = len(self.score)
        if self.xyxy.shape != (count, 4) or self.kind.shape != (count,):
            raise ValueError("Candidates need N x 4 corners, N scores and N kinds.")
        if not (np.isfinite(self.xyxy).all() and np.isfinite(self.score).all()):
            raise ValueError("Candidates need finite corners and scores.")

    def __len__(self) -> int:
        return len(self.score)

    def __getitem__(self, rows: NDArray[np.bool_] | NDArray[np.intp]) -> "Candidates":
        picked = np.arange(len(self))[rows].tolist() if self.outlines else []
        outlines = {at: self.outlines[row] for at, row in enumerate(picked) if row in self.outlines}
        return Candidates(self.xyxy[rows], self.score[rows], self.kind[rows], outlines)

    def of_kinds(self, kinds: Iterable[int]) -> "Candidates":
        """Keep only the boxes of some classes."""
        return self[np.isin(self.kind, list(kinds))]

    @classmethod
    def from_rows(
        cls, rows: Iterable[Iterable[float]], outlines: Mapping[int, Outline] | None = None
    ) -> "Candidates":
        """Build candidates from rows of x0, y0, x1, y1, score and kind."""
        table = np.array(list(rows), np.float64).reshape(-1, 6)
        return cls(table[:, :4], table[:, 4], table[:, 5].astype(np.int64), outlines or {})

    def rows(self) -> list[tuple[float, float, float, float, float, int]]:
        """Return the rows that `from_rows` takes. Outlines are left out."""
        columns = (*self.xyxy.T.tolist(), self.score.tolist(), self.kind.tolist())
        return list(zip(*columns, strict=True))


def join_candidates(parts: Iterable[Candidates]) -> Candidates:
    """Concatenate several sets of candidates."""
    sets = [Candidates.from_rows([]), *parts]
    starts = accumulate(map(len, sets), initial=0)
    return Candidates(
        np.concatenate([part.xyxy for part in sets]),
        np.concatenate([part.score for part in sets]),
        np.concatenate([part.kind for part in sets]),
        {
            start + row: outline
            for start, part in zip(starts, sets, strict=False)
            for row, outline in part.outlines.items()
        },
    )


@dataclass(frozen=True)
class StreamInfo:
    """One picture stream of a video. Its frames are numbered on from those of the stream before."""

    size_wh: tuple[int, int]
    sphere: Sphere | None
    frames: int

    @property
    def wraps(self) -> bool:
        """Whether it is a full panorama."""
        return bool(self.sphere and self.sphere.wraps)
