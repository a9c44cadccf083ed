"""The first look: running a network on the views of a picture, at each of its sizes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates, join_candidates
from streetveil.detect import gate as gating
from streetveil.detect import views
from streetveil.detect.close_ups import Pyramid
from streetveil.detect.collage import lay_out
from streetveil.detect.hits import Hits, join_hits, make_hits, turn_back
from streetveil.detect.looks import Look, ViewCounts, cut_looks
from streetveil.detect.merge import vote_boxes
from streetveil.detect.networks import ViewDetector
from streetveil.detect.scope import SearchScope
from streetveil.geometry import boxes

# Of the largest size that the pass before showed whole, a shrunken pass keeps objects from this
# share up. Anything smaller would only add large false boxes, such as the sun for a face.
_MIN_SHRUNKEN_SHARE = 0.9 / views.SHRINK


@dataclass(frozen=True, eq=False)
class FirstLook:
    """One search of one picture, with each view given `turns` anticlockwise quarter turns.

    Attributes:
        min_scores: By `Kind`, the lowest score of a hit.
        gate: With one, the pyramid's second level must be at its reduced size.
        batch: How many views go through the network at once.
    """

    network: ViewDetector
    pyramid: Pyramid
    scope: SearchScope
    min_scores: Sequence[float]
    gate: gating.Gate | None
    tone_mapping: bool
    batch: int
    view_counts: ViewCounts
    turns: int = 0

    def search(self) -> Hits:
        """Search every pass."""
        parts = list(self._search_gated(self.gate) if self.gate else self._search_pass(0, 0))
        for level in range(2 if self.gate else 1, len(self.pyramid.levels)):
            parts += self._search_pass(level, _MIN_SHRUNKEN_SHARE * self._overlap_px)
        return join_hits(parts)

    @property
    def _overlap_px(self) -> int:
        """How far views overlap. In the picture's own pixels, it is the same with a gate."""
        return views.OVERLAP_PX // (self.gate.shrink if self.gate else 1)

    def _search_pass(self, level: int, min_side_px: float) -> Iterator[Hits]:
        for look, cells in self._search_views(level, self.min_scores):
            found = vote_boxes(cells)
            found = found[boxes.sizes(found.xyxy).max(1) >= min_side_px]
            yield make_hits(look, found, self.pyramid.shrinks[level], self.turns)

    def _search_gated(self, gate: gating.Gate) -> Iterator[Hits]:
        """Search the picture at its reduced size, and then the windows that this asks for."""
        pointers, small, hit_scores = [], [], np.array(self.min_scores)
        for look, cells in self._search_views(1, hit_scores.clip(max=gate.min_score).tolist()):
            pointers.append((look.view, gate.find_pointers(cells)))
            found = vote_boxes(cells[cells.score >= hit_scores[cells.kind]])
            hits = make_hits(look, found, gate.shrink, self.turns)
            sides_px = boxes.sizes(found.xyxy).max(1)
            small.append(hits.found[sides_px <= gating.MAX_POINTING_PX])
            yield hits[sides_px >= gating.MIN_COUNTED_PX]
        windows = gating.plan_windows(
            pointers, join_candidates(small), self.pyramid, self.scope, self.tone_mapping
        )
        for collage in lay_out(windows):
            pixels = collage.pixels(self.pyramid.levels[0])
            found = vote_boxes(self._detect([pixels], self.min_scores)[0])
            for window, rows, xyxy in collage.split(found.xyxy):
                look = Look(window.view, pixels, window.is_brightened)
                hits = make_hits(look, replace(found[rows], xyxy=xyxy), 1, self.turns)
                yield replace(hits, audited=np.full(len(hits), window.is_audit))
        planned, plain = self._plan_views(0), [one for one in windows if not one.is_brightened]
        share = views.count_pixels(one.view for one in plain) / max(views.count_pixels(planned), 1)
        skipped = round(len(planned) * max(1 - share, 0))
        self.view_counts.add(ViewCounts(len(planned), skipped, sum(one.is_audit for one in plain)))

    def _plan_views(self, level: int) -> list[views.View]:
        height, width = self.pyramid.levels[level].shape[:2]
        tiling = replace(views.choose_tiling((width, height)), overlap_px=self._overlap_px)
        planned = views.plan_views((width, height), self.pyramid.sphere_at(level), tiling)
        # The smallest passes are whole: they cost little, and only they find large objects.
        if level > bool(self.gate):
            return planned
        shrink = self.pyramid.shrinks[level]
        return [part for view in planned if (part := self.scope.trim(view, shrink))]

    def _search_views(
        self, level: int, min_scores: Sequence[float]
    ) -> Iterator[tuple[Look, Candidates]]:
        planned, rgb = self._plan_views(level), self.pyramid.levels[level]
        self.view_counts.views += len(planned)
        looks = (look for view in planned for look in cut_looks(view, rgb, self.tone_mapping))
        for _, alike in groupby(looks, lambda look: look.pixels.shape):
            while batch := list(islice(alike, self.batch)):
                cells = self._detect([look.pixels for look in batch], min_scores)
                yield from zip(batch, cells, strict=True)

    def _detect(
        self, pictures: Sequence[NDArray[np.uint8]], min_scores: Sequence[float]
    ) -> list[Candidates]:
        turned = [np.ascontiguousarray(np.rot90(pixels, self.turns)) for pixels in pictures]
        height, width = turned[0].shape[:2]
        return [
            replace(cells, xyxy=turn_back(cells.xyxy, self.turns, (width, height)))
            for cells in self.network(turned, min_scores)
        ]
