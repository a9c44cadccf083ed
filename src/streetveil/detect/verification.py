"""Which hits the verifier judges, and how much its verdict counts."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect.budget import LARGE_PX
from streetveil.detect.close_ups import CloseUp, Pyramid, cut_close_up, turn_close_up
from streetveil.detect.hits import Hits
from streetveil.detect.merge import Rows
from streetveil.detect.odds import expit, score_logit
from streetveil.geometry import boxes
from streetveil.kinds import Kind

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
# Below this score, a tall plate in an upright picture is mostly a sign.
_MIN_SIDEWAYS_SCORE = 0.1

#: From upright close-ups and their classes to the logit that each shows a real object.
Classifier = Callable[[Sequence[CloseUp], NDArray[np.int64]], NDArray[np.float64]]


def need_large_network(found: Candidates) -> NDArray[np.bool_]:
    """Which hits the larger network judges, if there is a verifier too."""
    size_px, (smallest_px, largest_px) = np.sqrt(boxes.areas(found.xyxy)), _VERIFIER_ALONE_PX
    is_tiny = (size_px < smallest_px) & (found.score >= _VERIFIED_SCORES[0])
    return np.asarray((found.kind != Kind.PLATE) | is_tiny | (size_px >= largest_px))


def are_worth_verifying(found: Candidates) -> NDArray[np.bool_]:
    """Which hits are doubtful or large, and not too small for the verifier."""
    size_px = np.sqrt(boxes.areas(found.xyxy))
    lowest, highest = _VERIFIED_SCORES
    is_doubtful = (found.score >= lowest) & ((found.score < highest) | (size_px >= LARGE_PX))
    return np.asarray(is_doubtful & (size_px >= np.array(_MIN_VERIFIED_PX)[found.kind]))


def verify_groups(
    hits: Hits, pyramid: Pyramid, rows: Rows, leader: Rows, verifier: Classifier
) -> Hits:
    """Classify the close-ups of some group leaders, and move their groups' scores towards that."""
    found, verdict, share = hits.found, np.zeros(len(hits)), np.zeros(len(hits))
    may_be_sideways = _find_sideways_plates(hits)
    for row in rows.tolist():
        kind, log_size = found.kind[row], np.log(boxes.areas(found.xyxy[row])) / 2
        upright = turn_close_up(cut_close_up(pyramid, hits, row), hits.turns[row])
        width, height = boxes.sizes(upright.xyxy)
        # The verifier knows only upright plates, and a tall one may lie on its side.
        turns = (0, 1, 3) if may_be_sideways[row] and height > width else (0,)
        close_ups = [turn_close_up(upright, count) for count in turns]
        verdict[row] = verifier(close_ups, np.full(len(turns), kind)).max()
        share[row] = np.interp(log_size, np.log(_VERIFIER_SIZES_PX), _VERIFIER_SHARES[kind])
    verdict, share = verdict[leader].clip(-_MAX_VERIFIER_LOGIT, _MAX_VERIFIER_LOGIT), share[leader]
    score = expit((1 - share) * score_logit(found.score) + share * verdict)
    return hits.with_scores(np.where(share > 0, score, found.score))


def _find_sideways_plates(hits: Hits) -> NDArray[np.bool_]:
    """Which hits may be plates on their side. If the best plate is tall, all plates may."""
    found, is_plate = hits.found, hits.found.kind == Kind.PLATE
    if not is_plate.any():
        return np.asarray(is_plate)
    best = np.where(is_plate, found.score, 0).argmax()
    width, height = np.roll(boxes.sizes(found.xyxy[best]), hits.turns[best])
    # Near a pole, a box says nothing of its object's shape.
    is_turned = height > width or best in found.outlines
    return np.asarray(is_plate & (is_turned | (found.score >= _MIN_SIDEWAYS_SCORE)))
