"""What the gate loses, against a search of everything at full size with the same weights.

python -m benchmarks.gate STREETS [MODEL]

STREETS is where `benchmarks.street_frames` wrote the street tuning set. A job searches such flat
photos whole. Here they are searched as a frame between a clip's full searches is, with no track to
follow. On the simulated panoramas, a face of 20 px counts as identifiable, and a plate of 40 px.

An object that scores near its threshold comes and goes with the place of the network's grid. To
show how many do, each picture is also searched whole after it has been moved by a few pixels.
"""

import math
import sys
from collections import defaultdict
from dataclasses import replace
from itertools import cycle
from pathlib import Path

import cv2
import numpy as np

from benchmarks import simulated_panoramas as simulated
from benchmarks.common import print_table, read_rgb
from benchmarks.street_frames import LABELS
from streetveil import Settings
from streetveil.decide.threshold import Canvas, apply_thresholds
from streetveil.detect.detector import Detector
from streetveil.detect.model import load_model
from streetveil.detect.scope import SearchScope
from streetveil.files.coco import read_coco
from streetveil.geometry import boxes

IDENTIFIABLE_PX = {"faces": 20, "plates": 40}
ROLLS_DEG = {"level": 0, "tilted by 30°": 30, "upside down": 180}
PANORAMAS, OBJECTS, MOVE_PX = 2, 100, 6


def hide(detector, rgb, sphere, scope, move_px=0):
    """The mask of what a job hides. It is told nothing of a camera's tilt."""
    found = detector.searcher.search(np.roll(rgb, move_px, 1), sphere, scope=scope)
    size_wh = rgb.shape[1::-1]
    canvas, hidden = Canvas("", size_wh, bool(sphere), sphere), np.zeros(rgb.shape[:2], np.bool_)
    for region in apply_thresholds(canvas, found, detector.thresholds, boxes.DEFAULT_DILATION):
        for x0, y0, x1, y1 in region.pieces(size_wh, bool(sphere)):
            hidden[y0:y1, x0:x1] = True
    return np.roll(hidden, -move_px, 1)


def judge(detectors, rgb, sphere, points, allowed_xyxy):
    """For the whole, the gated and the moved search: what is nine tenths hidden, and false area."""
    (whole, gated), scope = detectors, SearchScope(is_frame=sphere is None)
    between = scope if sphere else replace(scope, expected=())
    cells = [xy.astype(int).clip(0, np.subtract(rgb.shape[1::-1], 1)) for xy in points]
    covered, false_shares = [], []
    for detector, own, move_px in ((whole, scope, 0), (gated, between, 0), (whole, scope, MOVE_PX)):
        hidden = hide(detector, rgb, sphere, own, move_px)
        covered.append([hidden[xy[:, 1], xy[:, 0]].mean() >= 0.9 for xy in cells])
        for x0, y0, x1, y1 in boxes.dilate(allowed_xyxy, 1.0).astype(int).clip(0):
            hidden[y0:y1, x0:x1] = False
        false_shares.append(np.count_nonzero(hidden) / hidden.size)
    return np.array(covered, np.bool_).reshape(3, -1).T, false_shares


def judge_streets(detectors, folder):
    """Yield, for each frame, its title, its objects' verdicts, which are identifiable, and area."""
    coco = read_coco(LABELS)
    widths = boxes.sizes(coco.xyxy)[:, 0]
    for image, rows in zip(coco.images, coco.rows_by_image, strict=True):
        targets = rows[~coco.ignored[rows] & (widths[rows] >= 8)]
        points = [
            np.stack(np.meshgrid(*np.linspace(box[:2], box[2:], 12)[1:-1].T), -1).reshape(-1, 2)
            for box in coco.xyxy[targets]
        ]
        rgb = read_rgb(folder / image.name)
        covered, shares = judge(detectors, rgb, None, points, coco.xyxy[rows])
        stated = [str(coco.attributes[row].get("identifiable")).lower() for row in targets]
        yield (
            "Street tuning set, by weak scores alone",
            covered,
            [one == "true" for one in stated],
            shares,
        )


def judge_panoramas(detectors):
    """Yield the same for each panorama."""
    rng, backgrounds = np.random.default_rng(0), cycle(simulated.list_backgrounds())
    crops = cycle(simulated.list_crops(rng))
    for name, roll_deg in ROLLS_DEG.items():
        for _ in range(PANORAMAS):
            rgb, placed = simulated.make_panorama(
                next(backgrounds), crops, OBJECTS, rng, math.radians(roll_deg)
            )
            points = [one.xy for one in placed]
            # The photos round the objects hold further faces and plates.
            round_them = np.array([[*xy.min(0), *xy.max(0)] for xy in points])
            round_them = boxes.dilate(round_them, simulated.CONTEXT / 2)
            covered, shares = judge(detectors, rgb, simulated.SPHERE, points, round_them)
            identifiable = [one.width_px >= IDENTIFIABLE_PX[one.name] for one in placed]
            yield f"Simulated panoramas, {name}", covered, identifiable, shares


def count_changes(before, after):
    return f"{(before & ~after).sum()}, {(after & ~before).sum()}"


def print_losses(judged):
    objects, false_shares, table = defaultdict(list), defaultdict(list), []
    for title, covered, identifiable, shares in judged:
        objects[title] += np.column_stack([covered, identifiable]).tolist()
        false_shares[title].append(shares)
    for title, rows in objects.items():
        whole, gated, moved, identifiable = np.array(rows, np.bool_).T
        changes = [
            count_changes(whole[kept], other[kept])
            for other in (gated, moved)
            for kept in (slice(None), identifiable)
        ]
        areas = ", ".join(f"{share:.3%}" for share in np.mean(false_shares[title], 0))
        table.append([title, len(rows), (~whole).sum(), *changes, areas])
    headings = ["Gated: lost, gained", "… identifiable", "Moved: lost, gained", "… identifiable"]
    print_table(["", "Objects", "Missed", *headings, "False area: whole, gated, moved"], table)


def main(streets, model=None):
    cv2.setNumThreads(0)
    detectors = [Detector(load_model(model), Settings(gate=is_on)) for is_on in (False, True)]
    print_losses([*judge_panoramas(detectors), *judge_streets(detectors, Path(streets) / "frames")])


if __name__ == "__main__":
    main(*sys.argv[1:])
