"""A street with known answers. Its projection is written out here, apart from the product's."""

import math

import numpy as np

from streetveil import Candidates
from streetveil.decide.matching import PosedView
from streetveil.decide.threshold import Canvas
from streetveil.geometry.poses import Pose, PoseError
from streetveil.geometry.sphere import Sphere

SURVEY = PoseError(0.03, 0.02, 0.1, 0.1)
STEP_M, STEP_S = 8.0, 0.72


def seen_from(north_m, point, width_px=13312, size_m=(0.16, 0.2)):
    """The corners of an object, on the panorama of a camera that faces north at a height of 0."""
    east, north, up = point[0], point[1] - north_m, point[2]
    level_m, per_rad = math.hypot(east, north), width_px / math.tau
    x = (width_px / 2 + math.atan2(east, north) * per_rad) % width_px
    y = width_px / 4 - math.atan2(up, level_m) * per_rad
    half_w, half_h = (
        size_m[0] / level_m * per_rad / 2,
        size_m[1] / math.hypot(level_m, up) * per_rad / 2,
    )
    return np.array([x - half_w, y - half_h, x + half_w, y + half_h])


def view(at, rows, depth_m=None, error=SURVEY, width_px=13312):
    size_wh = (width_px, width_px // 2)
    ranges = None if depth_m is None else np.full((4, 8), float(depth_m))
    pose = Pose((0, STEP_M * at, 0), 0)
    return PosedView(
        Canvas(f"{at}.jpg", size_wh, True),
        STEP_S * at,
        pose,
        error,
        Sphere(size_wh),
        Candidates.from_rows(rows),
        (0.4, 0.4),
        ranges,
    )


def range_from(at, point):
    return math.dist((0, STEP_M * at, 0), point)
