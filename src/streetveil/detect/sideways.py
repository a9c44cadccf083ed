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
# Scores are clipped to this range. False hits score below it, at any rotation by chance.
_MIN_SCORE, _MAX_SCORE = 0.8, 0.998
_MIN_LEAD_LOGITS = 0.5


def find_turns(hits: Hits, pyramid: Pyramid, network: ViewDetector) -> int:
    """Find the anticlockwise quarter turns at which a picture's best hits score highest."""
    # Near a pole an object may lie any way up, so the hits of polar views have no vote.
    hits = hits[~np.isin(np.arange(len(hits)), list(hits.found.outlines))]
    hits = hits[np.argsort(-hits.found.score, kind="stable")]
    leader = group_alike(hits.found, wrap_width(pyramid.size_wh, pyramid.sphere))
    rows = np.unique(leader)[:_VOTERS]
    close_ups = [cut_close_up(pyramid, hits, row, _SIDE_PX) for row in rows.tolist()]
    kind, turns = np.tile(hits.found.kind[rows], 4), np.repeat(np.arange(4), len(rows))
    score = search_close_ups(network, close_ups * 4, kind, turns).score.reshape(4, -1)
    # Each hit has as much say as the first look believes in it.
    votes = logit(score.clip(_MIN_SCORE, _MAX_SCORE)) @ hits.found.score[rows]
    return int(votes.argmax()) if votes.max() - votes[0] >= _MIN_LEAD_LOGITS else 0
