"""Searching a whole picture: every view of every pass, merged into one set of candidates."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect.close_ups import Pyramid
from streetveil.detect.crowds import boost_in_crowds
from streetveil.detect.first_look import FirstLook
from streetveil.detect.gate import CAUTIOUS_GATE, Gate, is_worth_gating
from streetveil.detect.hits import Hits, join_hits
from streetveil.detect.looks import ViewCounts
from streetveil.detect.merge import merge_duplicates
from streetveil.detect.networks import ViewDetector
from streetveil.detect.scope import WHOLE_PHOTO, SearchScope
from streetveil.detect.second_look import MIN_RESCORE_SCORES, rescore_hits
from streetveil.detect.sideways import find_turns
from streetveil.detect.sizes import confirm_sphere, has_possible_size, weigh_by_size
from streetveil.detect.verification import Classifier
from streetveil.detect.views import SHRINK
from streetveil.geometry import boxes
from streetveil.geometry.sphere import Sphere, wrap_width
from streetveil.kinds import ClassThresholds

_MAX_UNCONFIRMED_PX = 64
# The faintest hits get their close-ups at a clip's full searches, and not on the frames between.
_MIN_SCORE_BETWEEN = 0.006


@dataclass(frozen=True)
class Searcher:
    """A network and how to use it.

    Attributes:
        floor: The lowest score that is kept as a candidate.
        confident: By `Kind`, the score from which merging must keep all of a duplicate's pixels.
        gate: With one, a large panorama is searched at full size only where someone can be.
        batch: How many views go through the network at once.
        crowds: Whether a face's score is raised by confident faces near it.
        large_network: A network that rescores the large and the most doubtful hits.
        size_penalty: The logits that a large hit loses for each doubling of its size.
        verifier: A classifier that rescores the large and the most doubtful hits.
        frame_gate: The gate for the frames between a clip's full searches.
    """

    network: ViewDetector
    floor: float
    confident: ClassThresholds
    tone_mapping: bool = True
    gate: Gate | None = None
    batch: int = 1
    crowds: bool = True
    large_network: ViewDetector | None = None
    size_penalty: float = 0.0
    verifier: Classifier | None = None
    frame_gate: Gate = CAUTIOUS_GATE

    def search(
        self,
        rgb: NDArray[np.uint8],
        sphere: Sphere | None,
        view_counts: ViewCounts | None = None,
        scope: SearchScope = WHOLE_PHOTO,
    ) -> Candidates:
        """Find all candidates of an upright height x width x 3 picture, highest score first."""
        view_counts, confirmed = view_counts or ViewCounts(), confirm_sphere(rgb, sphere)
        gate = self._choose_gate(rgb.shape[1::-1], confirmed, scope)
        # A gated panorama is known to be one, so its poles are not searched in plain tiles too.
        sphere = confirmed if gate else sphere
        pyramid = Pyramid.of(rgb, sphere, first_shrink=gate.shrink if gate else SHRINK)
        lowest = 0 if scope.expected is None else _MIN_SCORE_BETWEEN
        least = [min(max(score, lowest), self.floor) for score in MIN_RESCORE_SCORES]
        first_look = FirstLook(
            self.network, pyramid, scope, least, gate, self.tone_mapping, self.batch, view_counts
        )
        hits = first_look.search()
        hits = hits[has_possible_size(hits.found, sphere)]
        if turns := find_turns(hits, pyramid, self.network):
            turned = replace(first_look, turns=turns).search()
            hits = join_hits([hits, turned[has_possible_size(turned.found, sphere)]])
        hits = hits[np.argsort(-hits.found.score, kind="stable")]
        rescored = rescore_hits(
            hits, pyramid, self.network, self.large_network, self.confident, scope, self.verifier
        )
        # A small hit that only the first look found is kept, for neighbouring pictures to confirm.
        kept = np.minimum(hits.found.score, self.floor)
        score = weigh_by_size(rescored.found, confirmed, self.size_penalty)
        is_small = boxes.areas(hits.found.xyxy) <= _MAX_UNCONFIRMED_PX**2
        hits = rescored.with_scores(np.maximum(score, kept * is_small))
        return self._reduce_hits(hits, pyramid, view_counts)

    def _choose_gate(
        self, size_wh: tuple[int, int], sphere: Sphere | None, scope: SearchScope
    ) -> Gate | None:
        if scope.expected is not None:
            return self.frame_gate
        return self.gate if is_worth_gating(size_wh, sphere) else None

    def _reduce_hits(self, hits: Hits, pyramid: Pyramid, view_counts: ViewCounts) -> Candidates:
        """Reduce hits to one candidate for each object, and count the gate's misses."""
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


def clip_and_round(found: Candidates, pyramid: Pyramid) -> Candidates:
    """Clip boxes to the picture and round them as they are stored, so that reruns agree."""
    wraps = bool(pyramid.sphere and pyramid.sphere.wraps)
    xyxy = boxes.confine(found.xyxy.round(1), pyramid.size_wh, wraps).round(1)
    return replace(found, xyxy=xyxy, score=found.score.round(4))
