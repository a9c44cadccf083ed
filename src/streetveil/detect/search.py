"""Searching a whole picture: every view of every pass, merged into one set of candidates."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import groupby, islice

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect import tone
from streetveil.detect.close_ups import Pyramid
from streetveil.detect.content_filter import ContentFilter, is_audited
from streetveil.detect.crowds import boost_in_crowds
from streetveil.detect.hits import Hits, join_hits, turn_back
from streetveil.detect.merge import merge_duplicates, vote_boxes
from streetveil.detect.networks import ViewDetector
from streetveil.detect.second_look import LEAST_SCORES, rescore_hits
from streetveil.detect.sideways import find_turns
from streetveil.detect.sizes import are_possible, weigh_by_size
from streetveil.detect.views import (
    OVERLAP_PX,
    SHRINK,
    PolarView,
    View,
    count_passes,
    plan_views,
    shrink_for_next_pass,
)
from streetveil.geometry import boxes
from streetveil.geometry.sphere import Sphere, wrap_width
from streetveil.kinds import ClassThresholds

# Anything shorter in a shrunken pass was seen whole, and in more detail, in the pass before. Kept,
# it would only add large false boxes, such as the sun for a face.
_MIN_SHRUNKEN_PX = 0.9 * OVERLAP_PX / SHRINK
_MAX_UNCONFIRMED_PX = 64


@dataclass
class ViewCounts:
    """Counts of views: in all, ruled out by the gate, and ruled out but searched as an audit.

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
class _Look:
    view: View
    pixels: NDArray[np.uint8]
    is_audit: bool
    is_brightened: bool


@dataclass(frozen=True)
class Searcher:
    """A network and how to use it.

    Attributes:
        floor: The lowest score that is kept as a candidate.
        confident: By `Kind`, the score from which no duplicate's pixels may be given up.
        batch: How many views go through the network at once.
        crowds: Whether a face gains from sure faces near it.
        larger: A network that gives its opinion on the large and the most doubtful hits.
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
        """All candidates of an upright height x width x 3 picture, surest first.

        A frame of a video gets less of the larger network's time than a photo.
        """
        effort, levels = effort or ViewCounts(), [rgb]
        for _ in range(1, count_passes((rgb.shape[1], rgb.shape[0]))):
            levels.append(shrink_for_next_pass(levels[-1]))
        pyramid = Pyramid(levels, sphere)
        hits = self._first_look(pyramid, 0, effort)
        if turns := find_turns(hits, pyramid, self.network):
            hits = join_hits([hits, self._first_look(pyramid, turns, effort)])
        hits = hits[np.argsort(-hits.found.score, kind="stable")]
        rescored = rescore_hits(hits, pyramid, self.network, self.larger, self.confident, is_frame)
        # What only the first look saw stays a candidate, for neighbouring pictures to confirm.
        least = np.minimum(hits.found.score, self.floor)
        score = weigh_by_size(rescored.found, sphere, self.size_penalty)
        is_small = boxes.areas(hits.found.xyxy) <= _MAX_UNCONFIRMED_PX**2
        hits = rescored.with_scores(np.maximum(score, least * is_small))
        return self._finish(hits, pyramid, effort)

    def _first_look(self, pyramid: Pyramid, turns: int, effort: ViewCounts) -> Hits:
        """The hits of every view of every pass, each view turned by so many quarters."""
        parts = []
        for level, rgb in enumerate(pyramid.levels):
            views = plan_views((rgb.shape[1], rgb.shape[0]), pyramid.sphere_at(level))
            # Shrunken passes cost little, and are the only look at what is large.
            looks = self._looks(rgb, views, None if level else self.gate, effort)
            for look, cells in self._run(looks, turns):
                found = vote_boxes(cells)
                found = found[boxes.sizes(found.xyxy).max(1) >= (_MIN_SHRUNKEN_PX if level else 0)]
                parts.append(_hits_of(look, found, SHRINK**level, turns))
        hits = join_hits(parts)
        return hits[are_possible(hits.found, pyramid.sphere)]

    def _finish(self, hits: Hits, pyramid: Pyramid, effort: ViewCounts) -> Candidates:
        """From hits to one candidate for each object."""
        hits = replace(hits, found=_tidied(hits.found, pyramid))
        hits = hits[(hits.found.score >= self.floor) & (boxes.sizes(hits.found.xyxy).min(1) >= 1)]
        whole = self._merged(hits, pyramid)
        if hits.audited.any():
            unaided = self._merged(hits[~hits.audited], pyramid)
            effort.gate_misses += max(
                self._count_confident(whole) - self._count_confident(unaided), 0
            )
        return _tidied(whole, pyramid)

    def _merged(self, hits: Hits, pyramid: Pyramid) -> Candidates:
        found, confident, sphere = hits.found, np.array(self.confident), pyramid.sphere
        wrap_px = wrap_width(pyramid.size_wh, sphere)
        if self.crowds:
            # Before the real merge, since a kept box must hold each duplicate that is confident.
            found = boost_in_crowds(
                found, merge_duplicates(found, hits.cut, confident, wrap_px), wrap_px
            )
        return merge_duplicates(found, hits.cut, confident, wrap_px, sphere)

    def _count_confident(self, found: Candidates) -> int:
        return int((found.score >= np.array(self.confident)[found.kind]).sum())

    def _run(self, looks: Iterator[_Look], turns: int) -> Iterator[tuple[_Look, Candidates]]:
        least = [min(score, self.floor) for score in LEAST_SCORES]
        for _, alike in groupby(looks, lambda look: look.pixels.shape):
            while batch := list(islice(alike, self.batch)):
                turned = [np.ascontiguousarray(np.rot90(look.pixels, turns)) for look in batch]
                height, width = turned[0].shape[:2]
                for look, cells in zip(batch, self.network(turned, least), strict=True):
                    yield look, replace(cells, xyxy=turn_back(cells.xyxy, turns, (width, height)))

    def _looks(
        self,
        rgb: NDArray[np.uint8],
        views: list[View],
        gate: ContentFilter | None,
        effort: ViewCounts,
    ) -> Iterator[_Look]:
        """The views to search, cut one at a time. A dark one also comes brightened."""
        for view in views:
            copies = [view.pixels(rgb)]
            if self.tone_mapping and tone.is_dark(copies[0]):
                copies.append(tone.brighten(copies[0]))
            ruled_out = gate is not None and all(map(gate.rules_out, copies))
            is_audit = ruled_out and is_audited(copies[0], view)
            effort.add(ViewCounts(1, ruled_out and not is_audit, is_audit))
            if is_audit or not ruled_out:
                yield from (
                    _Look(view, pixels, is_audit, pixels is not copies[0]) for pixels in copies
                )


def _hits_of(look: _Look, found: Candidates, zoom: int, turns: int) -> Hits:
    """One view's boxes, on the whole picture."""
    view, outlines = look.view, {}
    if isinstance(view, PolarView):
        corners = (view.picture_corners(found.xyxy) * zoom).tolist()
        outlines = {row: tuple((x, y) for x, y in points) for row, points in enumerate(corners)}
    return Hits(
        replace(found, xyxy=view.picture_boxes(found.xyxy) * zoom, outlines=outlines),
        view.cuts(found.xyxy),
        np.full(len(found), look.is_audit),
        np.full(len(found), look.is_brightened),
        np.full(len(found), turns),
    )


def _tidied(found: Candidates, pyramid: Pyramid) -> Candidates:
    """On the picture, and rounded as they are stored, so that a rerun decides the same."""
    wraps = bool(pyramid.sphere and pyramid.sphere.wraps)
    xyxy = boxes.confine(found.xyxy.round(1), pyramid.size_wh, wraps).round(1)
    return replace(found, xyxy=xyxy, score=found.score.round(4))
