"""What association gains: in a simulated street, on the real drive, and how it scales.

python -m benchmarks.association [street] [turning] [seeds] [drive] [detector] [scale]
"""

import csv
import math
import sys
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from benchmarks.common import DATA, print_table
from streetveil import Candidates, blur_files, read_settings
from streetveil.decide.association import associate
from streetveil.decide.matching import PosedView
from streetveil.decide.threshold import Canvas, apply_thresholds
from streetveil.evaluate.coverage import covers
from streetveil.geometry import boxes
from streetveil.geometry.cameras import Lens
from streetveil.geometry.poses import PoseError
from streetveil.geometry.sphere import Sphere
from streetveil.media.tags.position import CaptureTags
from streetveil.poses.fixes import Fix, Photo, RunFixes
from streetveil.poses.sequences import build_sequences
from streetveil.poses.sources import open_poses

SIZE_WH, STEP_M, STEP_S, CUTOFFS = (13312, 6656), 8.0, 0.72, (0.4, 0.4)
# Position in metres, heading and tilt in degrees, and whether there is depth.
RIGS = {
    "survey, with depth": (0.03, 0.1, 0.1, True),
    "survey, no depth": (0.03, 0.1, 0.1, False),
    "phone": (2.0, 4.0, 1.5, False),
}
JUNK_PER_FRAME = 60


def panorama_box(offset, size_m, turn_deg=(0, 0)):
    level, per_rad = math.hypot(*offset[:2]), SIZE_WH[0] / math.tau
    x = SIZE_WH[0] / 2 + (math.atan2(*offset[:2]) - math.radians(turn_deg[0])) * per_rad
    y = SIZE_WH[1] / 2 - (math.atan2(offset[2], level) - math.radians(turn_deg[1])) * per_rad
    half = np.array([size_m / level, 1.25 * size_m / np.linalg.norm(offset)]) * per_rad / 2
    return np.array([x - half[0], y - half[1], x + half[0], y + half[1]])


def simulated_street(frames, with_depth, rng, turning=False):
    """For each frame: its candidates, its depth, and each face in view with its box and score.

    People come in groups, and seven in ten walk. A face shows while it is 8 px wide or, if
    `turning`, only within 80 degrees of where it looks. Its score has a part that is the person's
    own, so misses are correlated, and under 0.02 it leaves no candidate.
    """
    groups = [
        (
            rng.choice([-1, 1]) * rng.uniform(3, 11),
            rng.uniform(0, STEP_M * frames),
            rng.choice([0, math.pi]) + rng.normal(0, 0.5),
            rng.random() < 0.7,
        )
        for _ in range(frames)
    ]
    people = [
        (
            np.array(
                [east + rng.normal(0, 0.7), north + rng.normal(0, 0.7), rng.normal(-0.85, 0.12)]
            ),
            heading,
            walks * rng.normal(1.3, 0.15),
            rng.normal(0.16, 0.015),
            rng.normal(0, 1.6),
        )
        for east, north, heading, walks in groups
        for _ in range(rng.integers(1, 4))
    ]
    for at in range(frames):
        rows, truth, ranges = [], [], np.full((416, 832), 60, np.float32)
        for person, (place, heading, speed, size_m, ease) in enumerate(people):
            if abs(place[1] - STEP_M * at) > 60:
                continue
            facing = np.array([math.sin(heading), math.cos(heading), 0])
            offset = (
                place + facing * speed * STEP_S * (at - place[1] / STEP_M) - (0, STEP_M * at, 0)
            )
            range_m = np.linalg.norm(offset)
            if not 2 < range_m < size_m * SIZE_WH[0] / math.tau / 8:
                continue
            xyxy = panorama_box(offset, size_m)
            x0, y0, x1, y1 = (xyxy / 16).astype(int)
            patch = ranges[y0 : y1 + 1, x0 : x1 + 1]
            patch[:] = np.minimum(patch, range_m + rng.normal(0, 0.25))
            if not turning or -offset @ facing > range_m * math.cos(math.radians(80)):
                score = 1 / (
                    1
                    + math.exp(
                        -(
                            ease
                            + rng.normal(0, 1.6)
                            + 2.2
                            + 1.5 * math.log2((xyxy[2] - xyxy[0]) / 20)
                        )
                    )
                )
                truth.append((person, xyxy, score))
                rows += [(*(xyxy + rng.normal(0, 0.04, 4) * (xyxy[2] - xyxy[0])), score, 0)] * (
                    score >= 0.02
                )
        for _ in range(JUNK_PER_FRAME):
            x, y, width = (
                rng.uniform(0, SIZE_WH[0]),
                rng.normal(3350, 350),
                min(8 * 2 ** rng.exponential(1), 128),
            )
            rows.append(
                (x, y, x + width, y + 1.25 * width, min(0.02 * 2 ** rng.exponential(1), 0.39), 0)
            )
        yield Candidates.from_rows(rows), ranges if with_depth else None, truth


def street_views(scenes, rig, rng, settings):
    """Views with noisy poses, whose errors are estimated as they are for a user's CSV."""
    position_m, heading_deg, tilt_deg, with_depth = rig
    fixes = [
        Fix(
            STEP_S * at,
            tuple(rng.normal((0, STEP_M * at, 0), (position_m, position_m, position_m / 4))),
            None,
            *rng.normal(0, (heading_deg, tilt_deg, tilt_deg)),
        )
        for at in range(len(scenes))
    ]
    least = PoseError(0.03, 0.02, 0.1, 0.1) if with_depth else PoseError(0.2, 0.05, 0.7, 0.4)
    for station, (found, ranges, _) in zip(
        build_sequences(RunFixes(fixes, least), settings)[0], scenes, strict=True
    ):
        yield PosedView(
            Canvas(str(station.photo), SIZE_WH, True),
            station.time_s,
            station.pose,
            station.error,
            Sphere(SIZE_WH),
            found,
            CUTOFFS,
            ranges,
        )


def is_covered(regions, xyxy):
    rects = boxes.wrap_near(
        np.array([one.rect for one in regions], float).reshape(-1, 4), xyxy, SIZE_WH[0]
    )
    return covers(rects, np.tile(xyxy, (len(rects), 1))).any()


def street(seed_scores=(0.5,), turning=False):
    rows = []
    for name, rig in RIGS.items():
        scenes = list(simulated_street(400, rig[3], np.random.default_rng(1), turning))
        confident = {person for _, _, truth in scenes for person, _, score in truth if score >= 0.5}
        for seed_score in seed_scores:
            settings = read_settings(association={"seed_score": seed_score})
            views = list(street_views(scenes, rig, np.random.default_rng(2), settings))
            misses, areas, searches = np.zeros(2), np.zeros(2), np.zeros(2)
            for view, decision, (_, _, truth) in zip(
                views, associate(views, settings), scenes, strict=True
            ):
                searches += (decision.empty_searches, decision.searches)
                for at, regions in enumerate(
                    (apply_thresholds(view.canvas, view.found, CUTOFFS, 0.15), decision.regions)
                ):
                    misses[at] += sum(
                        not is_covered(regions, xyxy)
                        for person, xyxy, _ in truth
                        if person in confident
                    )
                    areas[at] += view.canvas.share(regions)
            shown = sum(person in confident for _, _, truth in scenes for person, _, _ in truth)
            rows.append(
                [
                    name,
                    seed_score,
                    shown,
                    *misses.astype(int),
                    f"{areas[1] / areas[0] - 1:+.1%}",
                    f"{searches[0] / searches[1]:.0%}",
                ]
            )
    print_table(
        [
            "Poses",
            "Seed score",
            "Faces in view",
            "Exposed before",
            "After",
            "Area",
            "Fallback rate",
        ],
        rows,
    )


def drive_views(settings, with_depth):
    folder = DATA / "drive"
    paths = sorted((folder / "images").iterdir())
    located = open_poses(folder / "poses.csv", settings.poses).locate(
        [Photo(one.name, str(one.resolve()), CaptureTags) for one in paths]
    )
    with (folder / "vehicles.csv").open() as file:
        vehicles = list(csv.DictReader(file))
    for station in build_sequences(located, settings)[0]:
        name, (focal, *centre) = paths[station.photo].name, station.fix.pinhole_px
        rows = [
            (*(float(row[key]) for key in ("x0", "y0", "x1", "y1")), 0.9, 1)
            for row in vehicles
            if row["file"].endswith(name)
        ]
        lens, ranges = (
            Lens((1242, 375), (focal, focal), tuple(centre)),
            np.load(station.fix.depth) if with_depth else None,
        )
        yield PosedView(
            Canvas(name, lens.size_wh, False),
            station.time_s,
            station.pose,
            station.error,
            lens,
            Candidates.from_rows(rows),
            CUTOFFS,
            ranges,
        )


def drive():
    """Each frame's vehicles are made weak in turn, among as many decoys of their sizes."""
    rows = []
    for with_depth, offset in ((True, 0), (False, 0), (True, 180), (False, 180)):
        settings = read_settings(
            association={"plate_size_m": 2.0}, poses={"heading_offset_deg": offset}
        )
        views, rng, counts = (
            list(drive_views(settings, with_depth)),
            np.random.default_rng(0),
            np.zeros(3, int),
        )
        for at, view in enumerate(views):
            size = boxes.sizes(view.found.xyxy)
            low = rng.random(size.shape) * (view.canvas.size_wh - size)
            xyxy = np.vstack([view.found.xyxy, np.hstack([low, low + size])])
            weak = replace(
                view, found=Candidates(xyxy, np.full(len(xyxy), 0.06), np.ones(len(xyxy), int))
            )
            window = [*views[max(at - 3, 0) : at], weak, *views[at + 1 : at + 4]]
            regions = list(associate(window, settings))[min(at, 3)].regions
            taken = [
                any(
                    np.allclose(one.box, box, atol=1) for one in regions if one.reason == "promoted"
                )
                for box in xyxy
            ]
            counts += (len(size), sum(taken[: len(size)]), sum(taken[len(size) :]))
        decisions = list(associate(views, settings))
        rate = sum(one.empty_searches for one in decisions) / sum(one.searches for one in decisions)
        name = ("with depth" if with_depth else "no depth") + (
            ", heading turned by 180°" if offset else ""
        )
        rows.append(
            [
                name,
                counts[0],
                f"{counts[1] / counts[0]:.1%}",
                f"{counts[2] / counts[0]:.1%}",
                f"{rate:.0%}",
            ]
        )
    print_table(
        ["Drive", "Vehicle boxes", "Promoted", "Decoys promoted", "Fallback rate, none weakened"],
        rows,
    )


def detector():
    runs = {
        "drive": ("drive/images", "drive/poses.csv"),
        "berlin": ("opensfm/berlin/images", "opensfm/berlin/reconstruction.json"),
        "lund": ("opensfm/lund", None),
    }
    rows = []
    for name, (images, poses) in runs.items():
        with tempfile.TemporaryDirectory() as folder:
            report = blur_files(
                DATA / images, Path(folder) / "out", poses=poses and DATA / poses
            ).report
        added = sum(report["added_share"].values())
        counts = [report["regions"][reason] for reason in ("detected", "promoted", "reprojected")]
        rows.append(
            [
                name,
                *counts,
                report["flagged_places"],
                f"{added / (report['blurred_share'] - added or 1):+.0%}",
                f"{report['fallback_rate'] or 0:.0%}",
            ]
        )
    print_table(
        ["Run", "Detected", "Promoted", "Fallbacks", "Flagged", "Area", "Fallback rate"], rows
    )


def scale():
    """A short street, driven again and again."""
    settings, rng, rows = read_settings(), np.random.default_rng(0), []
    views = list(
        street_views(
            list(simulated_street(200, False, rng)), RIGS["survey, no depth"], rng, settings
        )
    )
    views = [replace(one, found=one.found[np.arange(min(len(one.found), 12))]) for one in views]
    for frames in (10_000, 100_000):
        endless = (replace(views[at % len(views)], time_s=STEP_S * at) for at in range(frames))
        started = time.process_time()
        for at, _ in enumerate(associate(endless, settings)):
            # Tracing is slow, so it watches the last stretch alone.
            if at == frames - 500:
                seconds = (time.process_time() - started) * frames / at
                tracemalloc.start()
        rows.append(
            [
                f"{frames:,}",
                f"{seconds:.0f}",
                f"{tracemalloc.get_traced_memory()[1] / 1e6:.2f}",
                f"{psutil.Process().memory_info().rss / 1e6:.0f}",
            ]
        )
        tracemalloc.stop()
    print_table(["Frames", "CPU s", "Window's peak, MB", "Process at the end, MB"], rows)


if __name__ == "__main__":
    for part in sys.argv[1:] or ["street", "turning", "drive", "detector", "scale"]:
        {
            "street": street,
            "turning": lambda: street(turning=True),
            "seeds": lambda: street((0.4, 0.5, 0.7, 0.9)),
            "drive": drive,
            "detector": detector,
            "scale": scale,
        }[part]()
