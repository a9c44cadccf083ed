"""Detecting that a picture is sideways or upside down, as with a wrong orientation tag.

The network finds clear objects at any rotation, but scores upright ones higher. So a few tiny
close-ups, turned all four ways, tell whether a second search is worth its cost.
"""

import numpy as np

from streetveil.detect.close_ups import Pyramid, cut_close_up, search_close_ups
from streetveil.detect.hits import Hits
from streetveil.detect.merge import group_alike
from streetveil.detect.networks import ViewDetector
from streetveil.detect.odds import logit
from streetveil.geometry.sphere import wrap_width

_VOTERS = 6
_SIDE_PX = 64
# Scores are clipped to this range. Lower ones do not indicate which way is up.
_MIN_SCORE, _MAX_SCORE = 0.2, 0.998
_MIN_LEAD_LOGITS = 1.0


def find_turns(hits: Hits, pyramid: Pyramid, network: ViewDetector) -> int:
    """Find the anticlockwise quarter turns at which a picture's best hits score highest."""
    hits = hits[np.argsort(-hits.found.score, kind="stable")]
    leader = group_alike(hits.found, wrap_width(pyramid.size_wh, pyramid.sphere))
    rows = np.unique(leader)[:_VOTERS]
    close_ups = [cut_close_up(pyramid, hits, row, _SIDE_PX) for row in rows.tolist()]
    kind, turns = np.tile(hits.found.kind[rows], 4), np.repeat(np.arange(4), len(rows))
    score = search_close_ups(network, close_ups * 4, kind, turns).score.reshape(4, -1)
    votes = logit(score.clip(_MIN_SCORE, _MAX_SCORE)).sum(1)
    return int(votes.argmax()) if votes.max() - votes[0] >= _MIN_LEAD_LOGITS else 0
