"""Searching a whole picture: every view of every pass, merged into one set of candidates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect import views
from streetveil.detect.close_ups import Pyramid
from streetveil.detect.content_filter import ContentFilter
from streetveil.detect.crowds import boost_in_crowds
from streetveil.detect.hits import Hits, join_hits, turn_back
from streetveil.detect.looks import Cutter, Look, ViewCounts
from streetveil.detect.merge import merge_duplicates, vote_boxes
from streetveil.detect.networks import ViewDetector
from streetveil.detect.scope import WHOLE_PHOTO, SearchScope
from streetveil.detect.second_look import MIN_RESCORE_SCORES, rescore_hits
from streetveil.detect.sideways import find_turns
from streetveil.detect.sizes import confirm_sphere, has_possible_size, weigh_by_size
from streetveil.detect.windows import Collage
from streetveil.geometry import boxes
from streetveil.geometry.sphere import Sphere, wrap_width
from streetveil.kinds import ClassThresholds

# Anything shorter in a shrunken pass was seen whole, and in more detail, in the pass before. Kept,
# it would only add large false boxes, such as the sun for a face.
_MIN_SHRUNKEN_PX = 0.9 * views.OVERLAP_PX / views.SHRINK
_MAX_UNCONFIRMED_PX = 64


@dataclass(frozen=True)
class Searcher:
    """A network and how to use it.

    Attributes:
        floor: The lowest score that is kept as a candidate.
        confident: By `Kind`, the score from which merging must keep all of a duplicate's pixels.
        batch: How many views go through the network at once.
        crowds: Whether a face's score is raised by confident faces near it.
        large_network: A network that rescores the large and the most doubtful hits.
        size_penalty: The logits that a large hit loses for each doubling of its size.
    """

    network: ViewDetector
    floor: float
    confident: ClassThresholds
    tone_mapping: bool = True
    gate: ContentFilter | None = None
    batch: int = 1
    crowds: bool = True
    large_network: ViewDetector | None = None
    size_penalty: float = 0.0

    def search(
        self,
        rgb: NDArray[np.uint8],
        sphere: Sphere | None,
        view_counts: ViewCounts | None = None,
        scope: SearchScope = WHOLE_PHOTO,
    ) -> Candidates:
        """Find all candidates of an upright height x width x 3 picture, highest score first."""
        view_counts, pyramid = view_counts or ViewCounts(), Pyramid.of(rgb, sphere)
        hits = self._search_views(pyramid, 0, scope, view_counts)
        if turns := find_turns(hits, pyramid, self.network):
            hits = join_hits([hits, self._search_views(pyramid, turns, scope, view_counts)])
        hits = hits[np.argsort(-hits.found.score, kind="stable")]
        rescored = rescore_hits(
            hits, pyramid, self.network, self.large_network, self.confident, scope
        )
        # A small hit that only the first look found is kept, for neighbouring pictures to confirm.
        least = np.minimum(hits.found.score, self.floor)
        score = weigh_by_size(rescored.found, confirm_sphere(rgb, sphere), self.size_penalty)
        is_small = boxes.areas(hits.found.xyxy) <= _MAX_UNCONFIRMED_PX**2
        hits = rescored.with_scores(np.maximum(score, least * is_small))
        return self._reduce_hits(hits, pyramid, view_counts)

    def _search_views(
        self, pyramid: Pyramid, turns: int, scope: SearchScope, view_counts: ViewCounts
    ) -> Hits:
        """Search every view of every pass, each rotated by `turns` quarter turns."""
        parts = []
        for level in range(len(pyramid.levels)):
            looks = self._cut_views(pyramid, level, scope, view_counts)
            for look, cells in self._detect(looks, turns):
                found = vote_boxes(cells)
                found = found[boxes.sizes(found.xyxy).max(1) >= (_MIN_SHRUNKEN_PX if level else 0)]
                parts.append(make_hits(look, found, views.SHRINK**level, turns))
        hits = join_hits(parts)
        return hits[has_possible_size(hits.found, pyramid.sphere)]

    def _reduce_hits(self, hits: Hits, pyramid: Pyramid, view_counts: ViewCounts) -> Candidates:
        """Reduce hits to one candidate for each object, and count the content filter's misses."""
        hits = replace(hits, found=clip_and_round(hits.found, pyramid))
        hits = hits[(hits.found.score >= self.floor) & (boxes.sizes(hits.found.xyxy).min(1) >= 1)]
        whole = self._merge_hits(hits, pyramid)
        if hits.audited.any():
            unaudited = self._merge_hits(hits[~hits.audited], pyramid)
            missed = self._count_confident(whole) - self._count_confident(unaudited)
            view_counts.gate_misses += max(missed, 0)
        return clip_and_round(whole, pyramid)

    def _merge_hits(self, hits: Hits, pyramid: Pyramid) -> Candidates:
        found, confident, sphere = hits.found, np.array(self.confident), pyramid.sphere
        wrap_px = wrap_width(pyramid.size_wh, sphere)
        if self.crowds:
            # Before the real merge, since a kept box must hold each duplicate that is confident.
            objects = merge_duplicates(found, hits.cut, confident, wrap_px)
            found = boost_in_crowds(found, objects, wrap_px)
        return merge_duplicates(found, hits.cut, confident, wrap_px, sphere)

    def _count_confident(self, found: Candidates) -> int:
        return int((found.score >= np.array(self.confident)[found.kind]).sum())

    def _detect(self, looks: Iterator[Look], turns: int) -> Iterator[tuple[Look, Candidates]]:
        least = [min(score, self.floor) for score in MIN_RESCORE_SCORES]
        for _, alike in groupby(looks, lambda look: look.pixels.shape):
            while batch := list(islice(alike, self.batch)):
                turned = [np.ascontiguousarray(np.rot90(look.pixels, turns)) for look in batch]
                height, width = turned[0].shape[:2]
                for look, cells in zip(batch, self.network(turned, least), strict=True):
                    yield look, replace(cells, xyxy=turn_back(cells.xyxy, turns, (width, height)))

    def _cut_views(
        self, pyramid: Pyramid, level: int, scope: SearchScope, view_counts: ViewCounts
    ) -> Iterator[Look]:
        """Cut the views of one pass, one at a time."""
        rgb = pyramid.levels[level]
        cutter, size_wh = Cutter(rgb, self.tone_mapping, view_counts), (rgb.shape[1], rgb.shape[0])
        if level == 0 and scope.windows is not None:
            if scope.windows:
                yield from cutter.cut_collage(Collage.of(scope.windows, size_wh))
            return
        tiling = views.choose_tiling(size_wh)
        planned = views.plan_views(size_wh, pyramid.sphere_at(level), tiling)
        # Shrunken passes are searched whole: they cost little, and only they find large objects.
        for view in planned if level else filter(None, map(scope.trim, planned)):
            if level or self.gate is None:
                yield from cutter.cut(view)
            elif scope.is_frame or tiling is views.LARGE_TILING:
                yield from cutter.cut_content(view, self.gate)
            else:
                # In a small photo, trimming would save less than the context that it takes away.
                yield from cutter.cut_or_skip(view, self.gate)


def make_hits(look: Look, found: Candidates, zoom: int, turns: int) -> Hits:
    """Map one view's boxes onto the whole picture."""
    view, outlines = look.view, {}
    if isinstance(view, views.PolarView):
        corners = (view.picture_corners(found.xyxy) * zoom).tolist()
        outlines = {row: tuple((x, y) for x, y in points) for row, points in enumerate(corners)}
    return Hits(
        replace(found, xyxy=view.picture_boxes(found.xyxy) * zoom, outlines=outlines),
        view.cuts(found.xyxy),
        look.find_audited(found.xyxy),
        np.full(len(found), look.is_brightened),
        np.full(len(found), turns),
    )


def clip_and_round(found: Candidates, pyramid: Pyramid) -> Candidates:
    """Clip boxes to the picture and round them as they are stored, so that reruns agree."""
    wraps = bool(pyramid.sphere and pyramid.sphere.wraps)
    xyxy = boxes.confine(found.xyxy.round(1), pyramid.size_wh, wraps).round(1)
    return replace(found, xyxy=xyxy, score=found.score.round(4))
