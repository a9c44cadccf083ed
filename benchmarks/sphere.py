"""What the quicker search of large pictures costs in recall, on simulated panoramas.

python -m benchmarks.sphere [PANORAMAS]

Objects of the tuning sets are laid all over enlarged street panoramas, each at the size that it
would have there. Each panorama is searched as usual, and again as a small picture would be.
"""

import math
import sys
from itertools import cycle, islice
from unittest.mock import patch

import cv2
import numpy as np

from benchmarks.common import DATA, labelled_photos, print_table, read_rgb
from benchmarks.panorama import SIZE_WH
from streetveil import Settings
from streetveil.decide.threshold import Canvas, apply_thresholds
from streetveil.detect import views
from streetveil.detect.detector import Detector
from streetveil.detect.model import load_model
from streetveil.geometry import boxes
from streetveil.geometry.outlines import look_at
from streetveil.geometry.sphere import Sphere, sample_outlines

SPHERE, FOCAL_PX = Sphere(SIZE_WH), SIZE_WH[0] / math.tau
CAMERA_M, RANGES_M, TRIES = 3.0, (3, 40), 2000
#: By set: an object's width, and its height above the ground.
OBJECTS_M = {"faces": (0.16, 1.5), "plates": (0.5, 0.5)}
CONTEXT = 3
ZONES = {"Over 44° up": (44, 90), "Between": (-44, 44), "Over 44° down": (-90, -44)}


def list_crops(rng):
    """Squares round objects, each with its object's box in it and its set."""
    crops = []
    for name in OBJECTS_M:
        for _, rgb, xyxy in labelled_photos(name):
            for box in xyxy[boxes.sizes(xyxy)[:, 0] >= 24][:4]:
                side, centre = round(CONTEXT * boxes.sizes(box).max()), boxes.centres(box)
                zoom = min(384 / side, 1)
                square = cv2.getRectSubPix(rgb, (side, side), tuple(centre))
                square = cv2.resize(square, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA)
                crops.append((square, (box - np.tile(centre, 2)) / side, name))
    return [crops[at] for at in rng.permutation(len(crops))]


def lay_out(rgb, crops, rng):
    """Paint crops that do not touch. Return points over each object, and its elevation."""
    taken, truth = [], []
    for at, (square, box, name) in enumerate(islice(crops, TRIES)):
        # Those far below are large, and would find no room later.
        dip, bearing = (
            math.asin(rng.uniform(0.7 if at < TRIES / 10 else -1, 1)),
            rng.uniform(-math.pi, math.pi),
        )
        width_m, height_m = OBJECTS_M[name]
        range_m = math.exp(rng.uniform(*np.log(RANGES_M)))
        range_m = min(range_m, (CAMERA_M - height_m) / math.sin(dip)) if dip > 0 else range_m
        side_rad = width_m / range_m / (box[2] - box[0])
        level = np.array([math.sin(bearing), 0, math.cos(bearing)])
        ahead = level * math.cos(dip) + (0, math.sin(dip), 0)
        if any(ahead @ other > math.cos(0.7 * (side_rad + own)) for other, own in taken):
            continue
        axes = look_at(ahead, np.cross((0, 1, 0), level))
        paint(rgb, square, axes, side_rad)
        grid = np.stack(np.meshgrid(*np.linspace(box[:2], box[2:], 12)[1:-1].T), -1).reshape(-1, 2)
        taken.append((ahead, side_rad))
        truth.append((SPHERE.pixels_from_rays(grid * side_rad @ axes[:2] + ahead), -dip))
    return truth


def paint(rgb, square, axes, side_rad):
    side_px = max(round(side_rad * FOCAL_PX), 1)
    if side_px < len(square):
        square = cv2.resize(square, (side_px, side_px), interpolation=cv2.INTER_AREA)
    rim = sample_outlines(np.array([[-0.5, -0.5, 0.5, 0.5]])) * side_rad @ axes[:2] + axes[2]
    x0, y0, x1, y1 = SPHERE.boxes_around(rim)[0].astype(int)
    xs, ys = np.arange(x0, x1) % SIZE_WH[0], np.arange(y0, y1)
    seen = SPHERE.rays_from_pixels(np.stack(np.meshgrid(xs + 0.5, ys + 0.5), -1)) @ axes.T
    shares = seen[..., :2] / seen[..., 2:].clip(1e-3) / side_rad
    points = ((shares + 0.5) * len(square) - 0.5).astype(np.float32)
    sampled = cv2.remap(square, points, None, cv2.INTER_LINEAR, None, cv2.BORDER_REPLICATE)
    inside = (np.abs(shares) < 0.5).all(-1, keepdims=True)
    rgb[y0:y1, xs] = np.where(inside, sampled, rgb[y0:y1, xs])


def are_covered(detector, rgb, truth):
    """Which objects have at least nine tenths of their points hidden."""
    found, hidden = detector.searcher.search(rgb, SPHERE), np.zeros(SIZE_WH[::-1], np.bool_)
    canvas = Canvas("panorama", SIZE_WH, True, SPHERE)
    for region in apply_thresholds(canvas, found, detector.thresholds, boxes.DEFAULT_DILATION):
        for x0, y0, x1, y1 in region.pieces(SIZE_WH, True):
            hidden[y0:y1, x0:x1] = True
    cells = (xy.astype(int).clip(0, np.subtract(SIZE_WH, 1)) for xy, _ in truth)
    return [hidden[xy[:, 1], xy[:, 0]].mean() >= 0.9 for xy in cells]


def main(count=6):
    cv2.setNumThreads(0)
    rng, detector, rows = np.random.default_rng(0), Detector(load_model(), Settings()), []
    crops = cycle(list_crops(rng))
    for path in islice(cycle(sorted((DATA / "panoramas").glob("amsterdam*"))), int(count)):
        rgb = cv2.resize(read_rgb(path), SIZE_WH, interpolation=cv2.INTER_CUBIC)
        truth = lay_out(rgb, crops, rng)
        with patch.object(views, "LARGE_PIXELS", math.inf):
            thorough = are_covered(detector, rgb, truth)
        elevations = (math.degrees(elevation) for _, elevation in truth)
        rows += zip(elevations, thorough, are_covered(detector, rgb, truth), strict=True)
    (elevation, thorough, quick), table = np.array(rows).T, []
    for name, (low, high) in (ZONES | {"All": (-90, 90)}).items():
        own = (low <= elevation) & (elevation <= high)
        change = 100 * (quick - thorough)[own]
        margin = 1.96 * change.std() / math.sqrt(len(change))
        shares = (f"{covered[own].mean():.1%}" for covered in (thorough, quick))
        table.append([name, own.sum(), *shares, f"{change.mean():+.1f} ± {margin:.1f}"])
    print_table(["Covered", "Objects", "As a small picture", "As a large one", "Change"], table)


if __name__ == "__main__":
    main(*sys.argv[1:])
