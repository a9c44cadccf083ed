"""The second look: doubtful and large hits are searched again, in close-ups.

Enlarged, a tiny object is scored by the network's deeper levels, and a false alarm seldom scores
high twice. The hits that matter most are also shown to a larger network and to the verifier.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect.close_ups import (
    CloseUp,
    Pyramid,
    cut_close_up,
    search_close_ups,
    turn_close_up,
)
from streetveil.detect.hits import Hits
from streetveil.detect.merge import Rows, group_alike
from streetveil.detect.model import LOWEST_SCORE
from streetveil.detect.networks import ViewDetector
from streetveil.detect.odds import expit, logit
from streetveil.detect.scope import WHOLE_PHOTO, SearchScope
from streetveil.detect.sizes import weigh_by_size
from streetveil.geometry import boxes
from streetveil.geometry.sphere import wrap_width
from streetveil.kinds import ClassThresholds, Kind

MIN_RESCORE_SCORES = [kind.info.min_rescore for kind in Kind]
# Above this, a second look would hardly ever change what is hidden.
_SURE_SCORE = 0.99
# A hit of this size is rescored whatever its score, since a false one spoils the picture.
_LARGE_PX = 96
# From this size a false box spoils a sign, and a missed object can be recognised.
_COSTLY_PX = 32
# A hit that even this verdict would leave below its threshold is not worth a costly close-up.
_CONFIRMING_LOGIT = 2.0
# Such a close-up takes a tenth as long as the search does for a megapixel.
_CLOSE_UPS_PER_MEGAPIXEL = 1.0
# A flat photo is quickly searched, so it gets more close-ups than its megapixels would allow.
_MIN_CLOSE_UPS_PHOTO, _MIN_CLOSE_UPS = 128, 4
_ROWS_AT_ONCE = 256
_SAME_OBJECT_IOU = 0.4
#: From this score, a hit is hidden at any size.
CONFIRMED_SCORE = 0.8
# The verifier judges hits from these sizes, by `Kind`. It cannot tell a tiny face from a head.
_MIN_VERIFIED_PX = (16, 10)
# Its share of the final log odds, by `Kind`, for hits of these two sizes and beyond.
_VERIFIER_SIZES_PX, _VERIFIER_SHARES = (10, 32), ((0.2, 0.4), (0.3, 0.5))
# For plates between these sizes, the larger network adds nothing to the verifier.
_VERIFIER_ALONE_PX = (16, 48)
# It is sure of itself even when it is wrong, so it cannot overrule a sure detector.
_MAX_VERIFIER_LOGIT = 6.0
# It would seldom change what becomes of a hit outside these scores, unless that is large and sure.
_VERIFIED_SCORES = (0.012, 0.92)

#: From upright close-ups and their classes to the logit that each shows a real object.
Classifier = Callable[[Sequence[CloseUp], NDArray[np.int64]], NDArray[np.float64]]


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
    wanted &= (score < _SURE_SCORE) | (size_px >= _LARGE_PX)
    rows = np.flatnonzero(wanted & (leader == np.arange(len(hits))))
    hits = _rescore_groups(hits, pyramid, rows, leader, network)
    if large_network:
        needy = rows[_need_large_network(hits.found[rows])] if verifier else rows
        needy = needy[_choose_by_need(hits.found[needy], pyramid, thresholds, scope)]
        hits = _rescore_groups(hits, pyramid, needy, leader, large_network)
    if verifier:
        needy = rows[_are_worth_verifying(hits.found[rows])]
        needy = needy[_choose_by_need(hits.found[needy], pyramid, thresholds, scope)]
        hits = _verify_groups(hits, pyramid, needy, leader, verifier)
    return hits


def _need_large_network(found: Candidates) -> NDArray[np.bool_]:
    """Which hits the larger network judges, if there is a verifier too."""
    size_px, (smallest_px, largest_px) = np.sqrt(boxes.areas(found.xyxy)), _VERIFIER_ALONE_PX
    is_tiny = (size_px < smallest_px) & (found.score >= _VERIFIED_SCORES[0])
    return np.asarray((found.kind != Kind.PLATE) | is_tiny | (size_px >= largest_px))


def _are_worth_verifying(found: Candidates) -> NDArray[np.bool_]:
    size_px = np.sqrt(boxes.areas(found.xyxy))
    lowest, highest = _VERIFIED_SCORES
    is_doubtful = (found.score >= lowest) & ((found.score < highest) | (size_px >= _LARGE_PX))
    return np.asarray(is_doubtful & (size_px >= np.array(_MIN_VERIFIED_PX)[found.kind]))


def _choose_by_need(
    found: Candidates, pyramid: Pyramid, thresholds: ClassThresholds, scope: SearchScope
) -> Rows:
    """Choose the hits for a costly close-up: all large ones, and small ones within a budget."""
    threshold, log_odds = np.array(thresholds)[found.kind], _log_odds(found.score)
    size_px = np.sqrt(boxes.areas(found.xyxy)).clip(1)
    best = np.maximum(log_odds, (log_odds + _CONFIRMING_LOGIT) / 2)
    if scope.expected is not None:
        # Between a clip's full searches, a small and weak hit is left to the tracker.
        best = np.where(size_px >= _COSTLY_PX, best, log_odds)
    confirmed = replace(found, score=expit(best))
    may_pass = weigh_by_size(confirmed, pyramid.sphere, 0) >= threshold
    # Round a pole, loose outlines share a sure hit's group, and would all gain from confirming it.
    may_pass[[row for row in found.outlines if found.score[row] >= _SURE_SCORE]] = False
    # An object of a clip is confirmed at its full searches, and not again on every frame between.
    overlaps = boxes.iou(found.xyxy[:, None], np.reshape(scope.confirmed, (-1, 4)))
    may_pass &= ~(overlaps >= _SAME_OBJECT_IOU).any(1) | (found.score < CONFIRMED_SCORE)
    is_costly = may_pass & (size_px >= _COSTLY_PX)
    # A hit is the more urgent the larger it is, and the nearer its score is to the threshold.
    urgency = np.log2(size_px) - np.abs(log_odds - _log_odds(threshold))
    order = np.lexsort((-urgency, ~is_costly))
    megapixels = pyramid.size_wh[0] * pyramid.size_wh[1] / 1e6
    least = _MIN_CLOSE_UPS if pyramid.sphere or scope.is_frame else _MIN_CLOSE_UPS_PHOTO
    budget = max(int(megapixels * _CLOSE_UPS_PER_MEGAPIXEL), least, int(is_costly.sum()))
    return order[may_pass[order]][:budget]


def _log_odds(score: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(logit(score.clip(LOWEST_SCORE, 1 - LOWEST_SCORE)))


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
    score = expit((_log_odds(found.score) + _log_odds(new_score)) / 2)
    # The lower a close-up's score, the less its box is weighted.
    trust = new_score / (new_score + found.score)
    xyxy = found.xyxy + np.nan_to_num(trust.clip(max=0.5)[:, None] * (new_xyxy - found.xyxy))
    score = np.where(np.isnan(score), found.score, score)
    return replace(hits, found=replace(found, xyxy=xyxy, score=score))


def _verify_groups(
    hits: Hits, pyramid: Pyramid, rows: Rows, leader: Rows, verifier: Classifier
) -> Hits:
    """Classify the close-ups of some group leaders, and move their groups' scores towards that."""
    found, verdict, share = hits.found, np.zeros(len(hits)), np.zeros(len(hits))
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        batch = rows[start : start + _ROWS_AT_ONCE]
        upright = [turn_close_up(cut_close_up(pyramid, hits, at), hits.turns[at]) for at in batch]
        verdict[batch] = verifier(upright, found.kind[batch])
        for row, close_up in zip(batch, upright, strict=True):
            width, height = boxes.sizes(close_up.xyxy)
            # The verifier knows only upright plates, and a tall one may lie on its side.
            if found.kind[row] == Kind.PLATE and height > width:
                turned = [turn_close_up(close_up, turns) for turns in (1, 3)]
                verdict[row] = max(verdict[row], *verifier(turned, found.kind[[row, row]]))
    for row in rows:
        log_size = np.log(boxes.areas(found.xyxy[row])) / 2
        shares = _VERIFIER_SHARES[found.kind[row]]
        share[row] = np.interp(log_size, np.log(_VERIFIER_SIZES_PX), shares)
    verdict, share = verdict[leader].clip(-_MAX_VERIFIER_LOGIT, _MAX_VERIFIER_LOGIT), share[leader]
    score = expit((1 - share) * _log_odds(found.score) + share * verdict)
    return hits.with_scores(np.where(share > 0, score, found.score))


def _picture_offsets(close_ups: list[CloseUp], new_xyxy: boxes.Boxes) -> boxes.Boxes:
    """How far each side moved, in the picture's pixels. A pinhole view gives only a score."""
    zooms = np.array([close_up.zoom or np.nan for close_up in close_ups])
    return np.asarray((new_xyxy - [close_up.xyxy for close_up in close_ups]) / zooms[:, None])
