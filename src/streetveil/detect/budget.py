"""The budget of costly close-ups, which go to the larger network and to the verifier."""

from dataclasses import replace

import numpy as np

from streetveil.candidates import Candidates
from streetveil.detect.close_ups import Pyramid
from streetveil.detect.merge import Rows
from streetveil.detect.odds import expit, score_logit
from streetveil.detect.scope import SearchScope
from streetveil.detect.sizes import weigh_by_size
from streetveil.geometry import boxes
from streetveil.kinds import ClassThresholds

#: Above this, a second look would hardly ever change what is hidden.
SURE_SCORE = 0.99
#: A hit of this size is rescored whatever its score, since a false one spoils the picture.
LARGE_PX = 96
# From this size a false box spoils a sign, and a missed object can be recognised.
_COSTLY_PX = 32
# A hit that even this verdict would leave below its threshold is not worth a costly close-up.
_CONFIRMING_LOGIT = 2.0
# Such a close-up takes a tenth as long as the search does for a megapixel.
_CLOSE_UPS_PER_MEGAPIXEL = 1.0
# A flat photo is quickly searched, so it gets more close-ups than its megapixels would allow.
_MIN_CLOSE_UPS_PHOTO, _MIN_CLOSE_UPS = 128, 4
_SAME_OBJECT_IOU = 0.4
#: From this score, a hit is hidden at any size.
CONFIRMED_SCORE = 0.8


def choose_by_need(
    found: Candidates, pyramid: Pyramid, thresholds: ClassThresholds, scope: SearchScope
) -> Rows:
    """Choose the hits for a costly close-up: all large ones, and small ones within a budget."""
    threshold, log_odds = np.array(thresholds)[found.kind], score_logit(found.score)
    size_px = np.sqrt(boxes.areas(found.xyxy)).clip(1)
    best = np.maximum(log_odds, (log_odds + _CONFIRMING_LOGIT) / 2)
    if scope.expected is not None:
        # Between a clip's full searches, a small and weak hit is left to the tracker.
        best = np.where(size_px >= _COSTLY_PX, best, log_odds)
    confirmed = replace(found, score=expit(best))
    may_pass = weigh_by_size(confirmed, pyramid.sphere, 0) >= threshold
    # Round a pole, loose outlines share a sure hit's group, and would all gain from confirming it.
    may_pass[[row for row in found.outlines if found.score[row] >= SURE_SCORE]] = False
    # An object of a clip is confirmed at its full searches, and not again on every frame between.
    overlaps = boxes.iou(found.xyxy[:, None], np.reshape(scope.confirmed, (-1, 4)))
    may_pass &= ~(overlaps >= _SAME_OBJECT_IOU).any(1) | (found.score < CONFIRMED_SCORE)
    is_costly = may_pass & (size_px >= _COSTLY_PX)
    # A hit is the more urgent the larger it is, and the nearer its score is to the threshold.
    urgency = np.log2(size_px) - np.abs(log_odds - score_logit(threshold))
    order = np.lexsort((-urgency, ~is_costly))
    megapixels = pyramid.size_wh[0] * pyramid.size_wh[1] / 1e6
    least = _MIN_CLOSE_UPS if pyramid.sphere or scope.is_frame else _MIN_CLOSE_UPS_PHOTO
    budget = max(int(megapixels * _CLOSE_UPS_PER_MEGAPIXEL), least, int(is_costly.sum()))
    return order[may_pass[order]][:budget]
