"""Searching a whole picture: every view of every pass, merged into one set of candidates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect import tone, views
from streetveil.detect.close_ups import Pyramid
from streetveil.detect.content_filter import ContentFilter, is_audited
from streetveil.detect.crowds import boost_in_crowds
from streetveil.detect.hits import Hits, join_hits, turn_back
from streetveil.detect.merge import merge_duplicates, vote_boxes
from streetveil.detect.networks import ViewDetector
from streetveil.detect.second_look import MIN_RESCORE_SCORES, rescore_hits
from streetveil.detect.sideways import find_turns
from streetveil.detect.sizes import has_possible_size, weigh_by_size
from streetveil.geometry import boxes
from streetveil.geometry.sphere import Sphere, wrap_width
from streetveil.kinds import ClassThresholds

# Anything shorter in a shrunken pass was seen whole, and in more detail, in the pass before. Kept,
# it would only add large false boxes, such as the sun for a face.
_MIN_SHRUNKEN_PX = 0.9 * views.OVERLAP_PX / views.SHRINK
_MAX_UNCONFIRMED_PX = 64


@dataclass
class ViewCounts:
    """Counts of views: all, skipped by the content filter, and ruled out but searched as an audit.

    `gate_misses` counts confident objects that only such an audit found.
    """

    views: int = 0
    skipped: int = 0
    audited: int = 0
    gate_misses: int = 0

    def add(self, other: "ViewCounts") -> None:
        """Count another search's views too."""
        for name, count in vars(other).items():
            setattr(self, name, getattr(self, name) + count)


@dataclass(frozen=True, eq=False)
class Look:
    """A view's pixels, as they are shown to the network."""

    view: views.View
    pixels: NDArray[np.uint8]
    is_audit: bool = False
    is_brightened: bool = False


@dataclass(frozen=True)
class Searcher:
    """A network and how to use it.

    Attributes:
        floor: The lowest score that is kept as a candidate.
        confident: By `Kind`, the score from which merging must keep all of a duplicate's pixels.
        batch: How many views go through the network at once.
        crowds: Whether a face's score is raised by confident faces near it.
        larger: A network that rescores the large and the most doubtful hits.
        size_penalty: The logits that a large hit loses for each doubling of its size.
    """

    network: ViewDetector
    floor: float
    confident: ClassThresholds
    tone_mapping: bool = True
    gate: ContentFilter | None = None
    batch: int = 1
    crowds: bool = True
    larger: ViewDetector | None = None
    size_penalty: float = 0.0

    def search(
        self,
        rgb: NDArray[np.uint8],
        sphere: Sphere | None,
        effort: ViewCounts | None = None,
        is_frame: bool = False,
    ) -> Candidates:
        """Find all candidates of an upright height x width x 3 picture, highest score first.

        A frame of a video gets less of the larger network's time than a photo.
        """
        effort, pyramid = effort or ViewCounts(), Pyramid.of(rgb, sphere)
        hits = self._search_views(pyramid, 0, effort)
        if turns := find_turns(hits, pyramid, self.network):
            hits = join_hits([hits, self._search_views(pyramid, turns, effort)])
        hits = hits[np.argsort(-hits.found.score, kind="stable")]
        rescored = rescore_hits(hits, pyramid, self.network, self.larger, self.confident, is_frame)
        # A small hit that only the first look found is kept, for neighbouring pictures to confirm.
        least = np.minimum(hits.found.score, self.floor)
        score = weigh_by_size(rescored.found, sphere, self.size_penalty)
        is_small = boxes.areas(hits.found.xyxy) <= _MAX_UNCONFIRMED_PX**2
        hits = rescored.with_scores(np.maximum(score, least * is_small))
        return self._reduce_hits(hits, pyramid, effort)

    def _search_views(self, pyramid: Pyramid, turns: int, effort: ViewCounts) -> Hits:
        """Search every view of every pass, each rotated by `turns` quarter turns."""
        parts = []
        for level, rgb in enumerate(pyramid.levels):
            planned = views.plan_views((rgb.shape[1], rgb.shape[0]), pyramid.sphere_at(level))
            # Shrunken passes are not filtered: they cost little, and only they find large objects.
            looks = self._cut_views(rgb, planned, level == 0, effort)
            for look, cells in self._detect(looks, turns):
                found = vote_boxes(cells)
                found = found[boxes.sizes(found.xyxy).max(1) >= (_MIN_SHRUNKEN_PX if level else 0)]
                parts.append(make_hits(look, found, views.SHRINK**level, turns))
        hits = join_hits(parts)
        return hits[has_possible_size(hits.found, pyramid.sphere)]

    def _reduce_hits(self, hits: Hits, pyramid: Pyramid, effort: ViewCounts) -> Candidates:
        """Reduce hits to one candidate for each object, and count the content filter's misses."""
        hits = replace(hits, found=clip_and_round(hits.found, pyramid))
        hits = hits[(hits.found.score >= self.floor) & (boxes.sizes(hits.found.xyxy).min(1) >= 1)]
        whole = self._merge_hits(hits, pyramid)
        if hits.audited.any():
            unaudited = self._merge_hits(hits[~hits.audited], pyramid)
            missed = self._count_confident(whole) - self._count_confident(unaudited)
            effort.gate_misses += max(missed, 0)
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
        self, rgb: NDArray[np.uint8], planned: list[views.View], filtered: bool, effort: ViewCounts
    ) -> Iterator[Look]:
        """Cut the views to search, one at a time, with a brightened copy of each dark one."""
        content_filter = self.gate if filtered else None
        for view in planned:
            copies = [view.pixels(rgb)]
            if self.tone_mapping and tone.is_dark(copies[0]):
                copies.append(tone.brighten(copies[0]))
            ruled_out = content_filter is not None and all(map(content_filter.rules_out, copies))
            is_audit = ruled_out and is_audited(copies[0], view)
            effort.add(ViewCounts(1, ruled_out and not is_audit, is_audit))
            if is_audit or not ruled_out:
                for pixels in copies:
                    yield Look(view, pixels, is_audit, pixels is not copies[0])


def make_hits(look: Look, found: Candidates, zoom: int, turns: int) -> Hits:
    """Map one view's boxes onto the whole picture."""
    view, outlines = look.view, {}
    if isinstance(view, views.PolarView):
        corners = (view.picture_corners(found.xyxy) * zoom).tolist()
        outlines = {row: tuple((x, y) for x, y in points) for row, points in enumerate(corners)}
    return Hits(
        replace(found, xyxy=view.picture_boxes(found.xyxy) * zoom, outlines=outlines),
        view.cuts(found.xyxy),
        np.full(len(found), look.is_audit),
        np.full(len(found), look.is_brightened),
        np.full(len(found), turns),
    )


def clip_and_round(found: Candidates, pyramid: Pyramid) -> Candidates:
    """Clip boxes to the picture and round them as they are stored, so that reruns agree."""
    wraps = bool(pyramid.sphere and pyramid.sphere.wraps)
    xyxy = boxes.confine(found.xyxy.round(1), pyramid.size_wh, wraps).round(1)
    return replace(found, xyxy=xyxy, score=found.score.round(4))
