"""The second look: doubtful and large hits are searched again, in close-ups.

Enlarged, a tiny object is scored by the network's deeper levels, and a false alarm seldom scores
high twice. The hits that matter most are also shown to a larger network and to the verifier.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streetveil.detect.budget import LARGE_PX, SURE_SCORE, choose_by_need
from streetveil.detect.close_ups import (
    CloseUp,
    Pyramid,
    cut_close_up,
    search_close_ups,
)
from streetveil.detect.hits import Hits
from streetveil.detect.merge import Rows, group_alike
from streetveil.detect.networks import ViewDetector
from streetveil.detect.odds import expit, score_logit
from streetveil.detect.scope import WHOLE_PHOTO, SearchScope
from streetveil.detect.verification import (
    Classifier,
    are_worth_verifying,
    need_large_network,
    verify_groups,
)
from streetveil.geometry import boxes
from streetveil.geometry.sphere import wrap_width
from streetveil.kinds import ClassThresholds, Kind

MIN_RESCORE_SCORES = [kind.info.min_rescore for kind in Kind]
_ROWS_AT_ONCE = 256


def rescore_hits(
    hits: Hits,
    pyramid: Pyramid,
    network: ViewDetector,
    large_network: ViewDetector | None,
    thresholds: ClassThresholds,
    scope: SearchScope = WHOLE_PHOTO,
    verifier: Classifier | None = None,
) -> Hits:
    """Move the scores and boxes of hits, given highest score first, towards what close-ups show."""
    # Overlapping views report an object several times. One close-up serves them all.
    leader = group_alike(hits.found, wrap_width(pyramid.size_wh, pyramid.sphere))
    score, size_px = hits.found.score, np.sqrt(boxes.areas(hits.found.xyxy))
    wanted = score >= np.array(MIN_RESCORE_SCORES)[hits.found.kind]
    wanted &= (score < SURE_SCORE) | (size_px >= LARGE_PX)
    rows = np.flatnonzero(wanted & (leader == np.arange(len(hits))))
    hits = _rescore_groups(hits, pyramid, rows, leader, network)
    if large_network:
        needy = rows[need_large_network(hits.found[rows])] if verifier else rows
        needy = needy[choose_by_need(hits.found[needy], pyramid, thresholds, scope)]
        hits = _rescore_groups(hits, pyramid, needy, leader, large_network)
    if verifier:
        needy = rows[are_worth_verifying(hits.found[rows])]
        needy = needy[choose_by_need(hits.found[needy], pyramid, thresholds, scope)]
        hits = verify_groups(hits, pyramid, needy, leader, verifier)
    return hits


def _look_again(
    hits: Hits, pyramid: Pyramid, rows: Rows, network: ViewDetector
) -> tuple[NDArray[np.float64], boxes.Boxes]:
    """The scores and boxes that the close-ups of some hits show. Other rows are NaN."""
    found = hits.found
    score, xyxy = np.full(len(hits), np.nan), np.full((len(hits), 4), np.nan)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        close_ups = [cut_close_up(pyramid, hits, row) for row in batch.tolist()]
        results = search_close_ups(network, close_ups, found.kind[batch], hits.turns[batch])
        score[batch] = results.score
        xyxy[batch] = found.xyxy[batch] + _picture_offsets(close_ups, results.xyxy)
    return score, xyxy


def _rescore_groups(
    hits: Hits, pyramid: Pyramid, rows: Rows, leader: Rows, network: ViewDetector
) -> Hits:
    """Search the close-ups of some group leaders, and move their groups halfway to the result."""
    found = hits.found
    new_score, new_xyxy = _look_again(hits, pyramid, rows, network)
    new_score, new_xyxy = new_score[leader], new_xyxy[leader]
    # An outline is more exact than any box that a close-up could give it.
    new_xyxy[list(found.outlines)] = np.nan
    new_xyxy = boxes.wrap_near(new_xyxy, found.xyxy, wrap_width(pyramid.size_wh, pyramid.sphere))
    score = expit((score_logit(found.score) + score_logit(new_score)) / 2)
    # The lower a close-up's score, the less its box is weighted.
    trust = new_score / (new_score + found.score)
    xyxy = found.xyxy + np.nan_to_num(trust.clip(max=0.5)[:, None] * (new_xyxy - found.xyxy))
    score = np.where(np.isnan(score), found.score, score)
    return replace(hits, found=replace(found, xyxy=xyxy, score=score))


def _picture_offsets(close_ups: list[CloseUp], new_xyxy: boxes.Boxes) -> boxes.Boxes:
    """How far each side moved, in the picture's pixels. A pinhole view gives only a score."""
    zooms = np.array([close_up.zoom or np.nan for close_up in close_ups])
    return np.asarray((new_xyxy - [close_up.xyxy for close_up in close_ups]) / zooms[:, None])
