"""Faces come in company: a doubtful one among sure ones of its size is more often real."""

from dataclasses import replace

import numpy as np

from streetveil.candidates import Candidates
from streetveil.geometry import boxes
from streetveil.geometry.neighbours import overlapping
from streetveil.kinds import Kind

_SURE_SCORE = 0.5
# Two faces are neighbours within this many of their own sizes, and this ratio of sizes.
_REACH, _MAX_SIZE_RATIO = 8, 2


def heartened(found: Candidates, wrap_px: int | None) -> Candidates:
    """Each face's odds, times the cube root of one more than its sure neighbours.

    No score falls, so a face that stands alone is hidden exactly as it would be without this.
    """
    faces = np.flatnonzero(found.kind == Kind.FACE)
    size_px, centres = np.sqrt(boxes.areas(found.xyxy[faces])), boxes.centres(found.xyxy[faces])
    half_px = size_px[:, None] * _REACH / 2
    pairs = np.stack(overlapping(np.hstack([centres - half_px, centres + half_px]), wrap_px))
    first, second = faces[pairs[:, size_px[pairs].max(0) < _MAX_SIZE_RATIO * size_px[pairs].min(0)]]
    sure = found.score >= _SURE_SCORE
    helped = np.concatenate([first[sure[second]], second[sure[first]]])
    towards = found.score * np.cbrt(1 + np.bincount(helped, minlength=len(found)))
    return replace(found, score=towards / (towards + 1 - found.score))
