"""What searching in windows changes on real clips, against searching all of every frame.

python -m benchmarks.windows

The clips have no labels. So each search's boxes are checked against all that the other one hides.
"""

from itertools import islice

import av
import cv2
import numpy as np

from benchmarks.common import DATA, print_table
from benchmarks.tracking import covered_objects, search_clip
from streetveil import read_settings
from streetveil.decide.threshold import Canvas, passes_threshold
from streetveil.decide.tracking import track_objects
from streetveil.detect.ensemble import load_ensemble

FRAMES, SURE_SCORE = 60, 0.5


def compare(canvas, searched, other, thresholds):
    """Rows of a score and whether the other search hides it, for each box that one would hide."""
    hidden = track_objects(canvas, other, thresholds, read_settings())
    for frame, regions in zip(searched, hidden, strict=True):
        found = frame.found[passes_threshold(frame.found, thresholds)]
        yield from zip(found.score, covered_objects(regions, found.xyxy), strict=True)


def main():
    cv2.setNumThreads(0)
    detectors = [
        load_ensemble(None, read_settings(video=video)) for video in ({"full_search_every": 1}, {})
    ]
    rows, thresholds = {"Whole frames": [], "Windows": []}, detectors[0].thresholds
    for path in sorted((DATA / "video").iterdir()):
        with av.open(path) as clip:
            frames = [
                one.to_ndarray(format="rgb24") for one in islice(clip.decode(video=0), FRAMES)
            ]
        canvas = Canvas(path.name, frames[0].shape[1::-1], False)
        whole, windows = (search_clip(detector, frames) for detector in detectors)
        rows["Whole frames"] += compare(canvas, whole, windows, thresholds)
        rows["Windows"] += compare(canvas, windows, whole, thresholds)
    table = []
    for name, pairs in rows.items():
        score, is_hidden = np.array(pairs).T
        parts = (is_hidden[score >= SURE_SCORE], is_hidden[score < SURE_SCORE])
        table.append([name, *(f"{(part == 0).sum()} of {len(part):,}" for part in parts)])
    print_table(
        ["Found in", f"Scores from {SURE_SCORE} that the other leaves", "Lower scores"], table
    )


if __name__ == "__main__":
    main()
