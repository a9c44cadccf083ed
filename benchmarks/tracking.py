"""What tracking gains, on simulated clips made by moving over real labelled photos.

python -m benchmarks.tracking [PHOTOS_PER_CLASS [DRAWS [FIRST_SEED]]]

A window pans and shakes over each photo. Poles cross in front, and stretches of frames are smeared.
Each draw moves in another way over the same photos.
"""

import sys
from itertools import islice

import cv2
import numpy as np

from benchmarks.common import labelled_photos, print_table
from streetveil import read_settings
from streetveil.candidates import Candidates
from streetveil.decide.threshold import Canvas, apply_thresholds
from streetveil.decide.tracking import FrameCandidates, track_objects
from streetveil.detect.ensemble import load_ensemble
from streetveil.detect.frame_search import search_frames
from streetveil.detect.looks import ViewCounts
from streetveil.evaluate.coverage import covers
from streetveil.geometry.sphere import Geometry

WIDTH, HEIGHT, FRAMES, FPS = 640, 448, 60, 25
CANVAS = Canvas("clip", (WIDTH, HEIGHT), False)
# An object counts on a frame while this much of it is in view and not behind a pole.
SHOWN_SHARE = 0.5
SHORT_GAP_S = 0.5
# The tracker was tuned on the seeds below this one.
FIRST_SEED = 10


def clip_of(rgb, xyxy, rng):
    """Each frame, with each object's box and whether it shows."""
    room = np.subtract(rgb.shape[1::-1], (WIDTH, HEIGHT))
    aim = (xyxy[0, :2] - (WIDTH / 2, HEIGHT / 2)).clip(0, room)
    path = np.linspace(*(aim + rng.uniform(-200, 200, (2, 2))).clip(0, room), FRAMES)
    pole_x, pole_step, pole_px = (
        rng.uniform(0, WIDTH),
        rng.choice([-1, 1]) * rng.uniform(10, 20),
        rng.integers(25, 60),
    )
    smears = {
        start + step: length
        for start, length in zip(
            rng.integers(4, FRAMES - 8, 3), rng.integers(9, 25, 3), strict=True
        )
        for step in range(rng.integers(2, 6))
    }
    for at, corner in enumerate((path + rng.normal(0, 1.5, path.shape)).clip(0, room).astype(int)):
        frame = rgb[corner[1] : corner[1] + HEIGHT, corner[0] : corner[0] + WIDTH].copy()
        left = int(pole_x + pole_step * at) % WIDTH
        frame[:, left : left + pole_px] = (70, 72, 76)
        frame = cv2.blur(frame, (smears.get(at, 1), 1))
        frame = cv2.add(frame, 2 * rng.standard_normal(frame.shape, np.float32), dtype=cv2.CV_8U)
        whole = xyxy - np.tile(corner, 2)
        inside = whole.clip(0, (WIDTH, HEIGHT) * 2)
        behind = (np.minimum(inside[:, 2], left + pole_px) - np.maximum(inside[:, 0], left)).clip(0)
        area = (inside[:, 2] - inside[:, 0] - behind) * (inside[:, 3] - inside[:, 1])
        # What a pole hides of an object's side needs no covering.
        for side, edge in ((0, left + pole_px), (2, left)):
            inside[(left <= inside[:, side]) & (inside[:, side] <= left + pole_px), side] = edge
        yield frame, inside, area >= SHOWN_SHARE * (whole[:, 2:] - whole[:, :2]).prod(1)


def covered_objects(regions, xyxy):
    rects = np.array([region.rect for region in regions], float).reshape(-1, 4)
    pairs = np.tile(rects, (len(xyxy), 1)), xyxy.repeat(len(rects), 0)
    return covers(*pairs).reshape(len(xyxy), len(rects)).any(1)


def search_clip(detector, frames):
    pictures = ((at / FPS, frame) for at, frame in enumerate(frames))
    return list(search_frames(pictures, detector, Geometry(), (), ViewCounts()))


def searched_clips(detectors, count, seed):
    """For each clip: what each detector finds, and the truth."""
    rng = np.random.default_rng(seed)
    for name in ("faces", "plates"):
        photos = (
            (rgb, xyxy)
            for _, rgb, xyxy in labelled_photos(name)
            if 0 < len(xyxy) <= 40
            and min(rgb.shape[0] - HEIGHT, rgb.shape[1] - WIDTH) > 0
            and (xyxy[:, 2] - xyxy[:, 0]).max() < WIDTH / 2.5
        )
        for rgb, xyxy in islice(photos, count):
            frames, *truth = zip(*clip_of(rgb, xyxy, rng), strict=True)
            yield [search_clip(one, frames) for one in detectors], [*zip(*truth, strict=True)]


def gap_lengths(covered):
    """For frames x objects: the length of the gap between two covered frames that each lies in."""
    at = np.arange(len(covered))[:, None]
    last = np.maximum.accumulate(np.where(covered, at, -np.inf))
    following = np.minimum.accumulate(np.where(covered, at, np.inf)[::-1])[::-1]
    return np.nan_to_num(following - last - 1, posinf=0).clip(0)


def judged(clips, thresholds, every):
    """Object-frames: shown, exposed, and so in gaps and short gaps. Then the area.

    Without `every`, it is before tracking.
    """
    totals, none = np.zeros(5), Candidates.from_rows([])
    for moments, truth in clips:
        plain = [apply_thresholds(CANVAS, one.found, thresholds, 0.15) for one in moments]
        thinned = [
            one
            if at % (every or 1) == 0
            else FrameCandidates(one.time_s, none, one.shift_xy, one.cut)
            for at, one in enumerate(moments)
        ]
        frames = (
            list(
                track_objects(
                    CANVAS, thinned, thresholds, read_settings(video={"detect_every": every})
                )
            )
            if every
            else plain
        )
        shown = np.array([one for _, one in truth])
        before, after = (
            np.array(
                [
                    covered_objects(regions, xyxy)
                    for regions, (xyxy, _) in zip(side, truth, strict=True)
                ]
            )
            & shown
            for side in (plain, frames)
        )
        gap_frames = gap_lengths(before)
        short = (gap_frames > 0) & (gap_frames <= SHORT_GAP_S * FPS)
        exposed = shown & ~after
        counts = (shown, exposed, exposed & (gap_frames > 0), exposed & short)
        totals += (*(one.sum() for one in counts), sum(map(CANVAS.share, frames)))
    return totals


def main(count=20, draws=5, first_seed=FIRST_SEED):
    cv2.setNumThreads(0)
    detectors = [
        load_ensemble(None, read_settings(video=video)) for video in ({"full_search_every": 1}, {})
    ]
    # By row: which of the two searches it takes, and `detect_every`.
    rows = {
        "The detector alone, on all of every frame": (0, None),
        "Tracking, with `full_search_every = 1`": (0, 1),
        "Tracking, by default": (1, 1),
    }
    rows |= {f"`--detect-every {every}`": (0, every) for every in (2, 3, 5)}
    thresholds, totals = detectors[0].thresholds, []
    for seed in range(int(first_seed), int(first_seed) + int(draws)):
        for found, truth in searched_clips(detectors, int(count), seed):
            totals.append(
                [judged([(found[at], truth)], thresholds, every) for at, every in rows.values()]
            )
    summed = np.sum(totals, axis=0)
    print(f"By default, {gain(summed[0], summed[2])}\n")
    print_table(
        [
            f"{len(totals)} clips, with objects on {summed[0, 0]:,.0f} frames",
            *("Exposed", "… in gaps", "… in gaps of up to 0.5 s", "Area"),
        ],
        [
            [name, *(f"{one:,.0f}" for one in row[1:4]), f"{row[4] / summed[0, 4] - 1:+.0%}"]
            for name, row in zip(rows, summed, strict=True)
        ],
    )


def gain(plain, tracks):
    removed, added = 1 - tracks[2] / plain[2], tracks[4] / plain[4] - 1
    return (
        f"tracking removes {removed:.1%} of the frames exposed in gaps, for {added:.1%} more area"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
