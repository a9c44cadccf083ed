"""The second look: doubtful and large hits are searched again, in close-ups.

A tiny object gets the deeper levels' judgement, and a false alarm seldom survives both looks. The
hits that matter most are also shown to a larger network, as many as a budget allows.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, logit

from streetveil.detect.close_ups import CloseUp, Pyramid, cut_close_up, search_close_ups
from streetveil.detect.hits import Hits
from streetveil.detect.merge import group_alike
from streetveil.detect.model import LOWEST_SCORE
from streetveil.detect.networks import ViewDetector
from streetveil.geometry import boxes
from streetveil.geometry.sphere import wrap_width
from streetveil.kinds import ClassThresholds, Kind

LEAST_SCORES = [kind.info.min_rescore for kind in Kind]
# Above this, a second look would hardly ever change what is hidden.
_SURE_SCORE = 0.99
# A hit of this size is looked at however sure it is, since a false one spoils the picture.
_LARGE_PX = 96
# The larger network takes a tenth as long for a close-up as the search does for a megapixel.
_CLOSE_UPS_PER_MEGAPIXEL = 1.0
# A flat photo is quickly searched, so it can afford more than its share.
_MIN_CLOSE_UPS_PHOTO, _MIN_CLOSE_UPS = 128, 4
_ROWS_AT_ONCE = 256


def rescore_hits(
    hits: Hits,
    pyramid: Pyramid,
    network: ViewDetector,
    larger: ViewDetector | None,
    thresholds: ClassThresholds,
    is_frame: bool = False,
) -> Hits:
    """Move the scores and boxes of hits, given surest first, towards what close-ups show."""
    # Overlapping views report an object several times. One close-up serves them all.
    leader = group_alike(hits.found, wrap_width(pyramid.size_wh, pyramid.sphere))
    score, size_px = hits.found.score, np.sqrt(boxes.areas(hits.found.xyxy))
    is_large = size_px >= _LARGE_PX
    wanted = (score >= np.array(LEAST_SCORES)[hits.found.kind]) & ((score < _SURE_SCORE) | is_large)
    rows = np.flatnonzero(wanted & (leader == np.arange(len(hits))))
    hits = _look_again(hits, pyramid, rows, leader, network)
    if larger is None:
        return hits
    found = hits.found[rows]
    apart = np.abs(_log_odds(found.score) - _log_odds(np.array(thresholds))[found.kind])
    # Each doubling in size makes a mistake as likely to matter as one logit less of distance.
    urgency = np.log2(size_px[rows].clip(1)) - apart
    rows = rows[np.argsort(-urgency, kind="stable")[: _budget(pyramid, is_frame)]]
    return _look_again(hits, pyramid, rows, leader, larger)


def _budget(pyramid: Pyramid, is_frame: bool) -> int:
    megapixels = pyramid.size_wh[0] * pyramid.size_wh[1] / 1e6
    least = _MIN_CLOSE_UPS if pyramid.sphere or is_frame else _MIN_CLOSE_UPS_PHOTO
    return max(int(megapixels * _CLOSE_UPS_PER_MEGAPIXEL), least)


def _log_odds(score: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(logit(score.clip(LOWEST_SCORE, 1 - LOWEST_SCORE)))


def _look_again(
    hits: Hits,
    pyramid: Pyramid,
    rows: NDArray[np.intp],
    leader: NDArray[np.intp],
    network: ViewDetector,
) -> Hits:
    """Search the close-ups of some leading hits, and move their groups halfway to the result."""
    found = hits.found
    seen_score, seen_xyxy = np.full(len(hits), np.nan), np.full((len(hits), 4), np.nan)
    for start in range(0, len(rows), _ROWS_AT_ONCE):
        some = rows[start : start + _ROWS_AT_ONCE]
        close_ups = [cut_close_up(pyramid, hits, row) for row in some.tolist()]
        seen = search_close_ups(network, close_ups, found.kind[some], hits.turns[some])
        seen_score[some] = seen.score
        seen_xyxy[some] = found.xyxy[some] + _picture_offsets(close_ups, seen.xyxy)
    seen_score, seen_xyxy = seen_score[leader], seen_xyxy[leader]
    # An outline is more exact than any box that a close-up could give it.
    seen_xyxy[list(found.outlines)] = np.nan
    seen_xyxy = boxes.wrap_near(seen_xyxy, found.xyxy, wrap_width(pyramid.size_wh, pyramid.sphere))
    score = expit((_log_odds(found.score) + _log_odds(seen_score)) / 2)
    # A close-up that hardly sees the object says little of its box.
    trust = seen_score / (seen_score + found.score)
    xyxy = found.xyxy + np.nan_to_num(trust.clip(max=0.5)[:, None] * (seen_xyxy - found.xyxy))
    score = np.where(np.isnan(score), found.score, score)
    return replace(hits, found=replace(found, xyxy=xyxy, score=score))


def _picture_offsets(close_ups: list[CloseUp], seen_xyxy: boxes.Boxes) -> boxes.Boxes:
    """How far each side moved, in the picture's pixels. A pinhole view gives only a score."""
    zooms = np.array([close_up.zoom or np.nan for close_up in close_ups])
    return np.asarray((seen_xyxy - [close_up.xyxy for close_up in close_ups]) / zooms[:, None])
