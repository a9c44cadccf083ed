"""Thresholds by size: a large false box spoils more of the picture, so it needs a higher score.

They are folded into the scores, so that one threshold for each class decides everywhere else.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.detect.close_ups import span_rad
from streetveil.detect.odds import expit, logit
from streetveil.geometry import boxes
from streetveil.geometry.outlines import mean_direction
from streetveil.geometry.sphere import Sphere, sample_outlines
from streetveil.kinds import Kind

# For each doubling in size beyond this, a hit's distance below a sure score grows by this share.
_CHEAP_PX, _SURE_SCORE, _DOUBT_PER_DOUBLING = 16, 0.8, 0.3
# A card's own penalty starts at this size, and grows for at most so many doublings.
_PENALISED_FROM_PX, _MAX_DOUBLINGS = 64, 3.0
# On a sphere, size is an angle. A face spans this much at 2 m, and 22° at arm's length.
# Each doubling beyond it costs a logit, up to a limit that a clear face still passes.
_NEAR_RAD, _MAX_ANGLE_LOGITS = math.radians(5), 4.0
# A face that spans more would be within 16 cm of the lens, and a plate within 20 cm.
_MAX_SPAN_RAD = math.radians(60)
# A small hit far below the horizon would be under the ground. It is only penalised, as the camera
# may be on a bridge or tilted. Depths are in the object's own size, of about 0.2 m.
_STEEP_RAD, _GROUND_SIZES = math.radians(25), 10
_LOGITS_PER_DOUBLED_DEPTH, _MAX_DEPTH_LOGITS = 1.5, 2.0
# As far above the horizon, faces are at windows, but what looks like a plate is mostly masonry.
_HIGH_PLATE_LOGITS = 1.5
# A panorama's outermost columns differ far less than columns this share of its width apart.
_SEAM_STEP_SHARE, _MAX_SEAM_RATIO = 0.03, 0.5


def confirm_sphere(rgb: NDArray[np.uint8], sphere: Sphere | None) -> Sphere | None:
    """Make a guessed sphere certain if the picture's left edge continues its right edge.

    In any doubt, as when both edges are blank, the picture may be flat and keeps its large faces.
    """
    if sphere is None or sphere.certain:
        return sphere
    step = int(rgb.shape[1] * _SEAM_STEP_SHARE)
    left, inner_left, inner_right, right = (
        rgb[:, column].astype(np.float32) for column in (0, step, -1 - step, -1)
    )
    # A plain border is the same on both sides of a flat photo too.
    if left.std(0).mean() <= inner_left.std(0).mean() / 2:
        return sphere
    apart = (np.abs(left - inner_left).mean() + np.abs(right - inner_right).mean()) / 2
    return replace(sphere, certain=bool(np.abs(left - right).mean() < _MAX_SEAM_RATIO * apart))


def has_possible_size(found: Candidates, sphere: Sphere | None) -> NDArray[np.bool_]:
    """Which hits are small enough to be real. The helmet under a camera, for example, is not."""
    return np.asarray(_angles_rad(found, sphere)[0] <= _MAX_SPAN_RAD)


def weigh_by_size(
    found: Candidates, sphere: Sphere | None, logits_per_doubling: float
) -> NDArray[np.float64]:
    """Lower the scores of hits that would cost much area, or that are unlikely where they are."""
    size_px, (span, dip) = np.sqrt(boxes.areas(found.xyxy)), _angles_rad(found, sphere)
    by_pixels = _doublings(size_px / _PENALISED_FROM_PX).clip(max=_MAX_DOUBLINGS)
    by_angle = _doublings(span / _NEAR_RAD).clip(max=_MAX_ANGLE_LOGITS)
    depth_sizes = np.where(dip > _STEEP_RAD, np.sin(dip) / span.clip(1e-6), 0)
    by_depth = _LOGITS_PER_DOUBLED_DEPTH * _doublings(depth_sizes / _GROUND_SIZES)
    log_odds = logit(found.score) - by_depth.clip(max=_MAX_DEPTH_LOGITS)
    on_vehicle = np.array([kind.info.on_vehicle for kind in Kind])[found.kind]
    log_odds -= _HIGH_PLATE_LOGITS * (on_vehicle & (dip < -_STEEP_RAD))
    log_odds -= np.maximum(logits_per_doubling * by_pixels, by_angle)
    doubt = (logit(_SURE_SCORE) - log_odds).clip(0)
    log_odds -= doubt * _DOUBT_PER_DOUBLING * _doublings(size_px / _CHEAP_PX)
    return np.asarray(expit(log_odds))


def _doublings(ratio: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.asarray(np.log2(ratio.clip(1)))


def _angles_rad(found: Candidates, sphere: Sphere | None) -> NDArray[np.float64]:
    """2 x N: the angle that each hit spans, and how far below the horizon it is; 0 if unknown."""
    if sphere is None:
        return np.zeros((2, len(found)))
    corners, is_known = sample_outlines(found.xyxy, 1), np.full(len(found), sphere.certain)
    for row, outline in found.outlines.items():
        corners[row], is_known[row] = outline, True
    rays = sphere.rays_from_pixels(corners)
    return np.where(is_known, [span_rad(rays), np.arcsin(mean_direction(rays)[:, 1])], 0)
