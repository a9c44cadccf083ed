"""Raise the score of a weak face near confident faces of its size, as it is more often real."""

from dataclasses import replace

import numpy as np

from streetveil.candidates import Candidates
from streetveil.geometry import boxes
from streetveil.geometry.neighbours import find_overlaps
from streetveil.kinds import Kind

_SURE_SCORE = 0.9
# Two faces are neighbours within this many of their own sizes, and this ratio of sizes.
_REACH, _MAX_SIZE_RATIO = 8, 2
# Boxes that overlap more are on the same face, and do not count as neighbours.
_SAME_FACE_IOU = 0.2


def boost_in_crowds(found: Candidates, objects: Candidates, wrap_px: int | None) -> Candidates:
    """Multiply each face's odds by sqrt(1 + its number of confident neighbours). No score falls.

    `objects` is `found` without its duplicates, so that no neighbour counts twice.
    """
    in_crowds = np.array([kind.info.in_crowds for kind in Kind])
    faces = np.flatnonzero(in_crowds[found.kind])
    sure = in_crowds[objects.kind] & (objects.score >= _SURE_SCORE)
    xyxy = np.vstack([found.xyxy[faces], objects.xyxy[sure]])
    size_px, centres = np.sqrt(boxes.areas(xyxy)), boxes.centres(xyxy)
    half_px = size_px[:, None] * _REACH / 2
    pairs = np.stack(find_overlaps(np.hstack([centres - half_px, centres + half_px]), wrap_px))
    own, other = pairs[:, (pairs[0] < len(faces)) & (pairs[1] >= len(faces))]
    counts = np.abs(np.log(size_px[own] / size_px[other])) < np.log(_MAX_SIZE_RATIO)
    counts &= boxes.iou(xyxy[own], xyxy[other], wrap_px) < _SAME_FACE_IOU
    boosted = found.score * np.sqrt(1 + np.bincount(faces[own[counts]], minlength=len(found)))
    return replace(found, score=boosted / (boosted + 1 - found.score))
