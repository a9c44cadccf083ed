"""What the content filter loses and what it saves.

python -m benchmarks.content_filter [MODEL]

Each object of the tuning sets is judged in its own photo, and then pasted alone into a view of a
street panorama, which is simulated. It is lost if the detector covers it without the filter and not
with it. The audit of skipped views, which would win a few back, is left out.
"""

import sys
from pathlib import Path

import cv2
import numpy as np

from benchmarks.common import DATA, labelled_photos, print_table, read_rgb
from streetveil import Settings
from streetveil.decide.threshold import passes_threshold
from streetveil.detect.detector import Detector
from streetveil.detect.model import load_model
from streetveil.detect.views import plan_views
from streetveil.evaluate.coverage import covers
from streetveil.evaluate.rates import upper_bound
from streetveil.evaluate.slices import SIZE_BANDS, size_axis
from streetveil.geometry import boxes
from streetveil.geometry.sphere import guess_sphere

# Anything longer is also seen in a shrunken pass, which is never filtered.
MAX_PASTED_PX = 256


def street_views(size_wh):
    for path in sorted((DATA / "panoramas").glob("amsterdam*")):
        rgb = cv2.resize(read_rgb(path), size_wh, interpolation=cv2.INTER_CUBIC)
        sphere = guess_sphere(size_wh)
        yield from (view.pixels(rgb) for view in plan_views(size_wh, sphere))


def is_covered(detector, rgb, xyxy):
    found = detector.searcher.search(rgb, None)
    rects = boxes.dilate(found.xyxy[passes_threshold(found, detector.thresholds)])
    return covers(rects, np.tile(xyxy, (len(rects), 1))).any()


def pasted(rgb, xyxy, street, rng):
    """The object and half its size around it, fading into the street."""
    margin = boxes.sizes(xyxy) / 2
    x0, y0, x1, y1 = np.r_[xyxy[:2] - margin, xyxy[2:] + margin].clip(0).astype(int)
    patch, view = rgb[y0:y1, x0:x1], street.copy()
    height, width = patch.shape[:2]
    left, top = rng.integers(view.shape[1] - width), rng.integers(view.shape[0] - height)
    rows, columns = (
        (5 * (1 - np.abs(np.linspace(-1, 1, n))) / 2).clip(0, 1) for n in (height, width)
    )
    alpha, under = np.outer(rows, columns)[..., None], view[top : top + height, left : left + width]
    under[:] = alpha * patch + (1 - alpha) * under
    return view, xyxy + (left - x0, top - y0) * 2


def lost_in_place(unfiltered, gate, rgb, xyxy):
    """An object is safe if a view that the filter keeps holds it whole."""
    safe = np.zeros(len(xyxy), bool)
    for view in plan_views(rgb.shape[1::-1], None):
        pixels = view.pixels(rgb)
        if not gate.rules_out(pixels):
            whole = view.picture_boxes(np.array([[0.0, 0, *pixels.shape[1::-1]]]))
            safe |= boxes.shared_areas(xyxy, whole) >= 0.9 * boxes.areas(xyxy)
    safe |= boxes.sizes(xyxy).max(1) > MAX_PASTED_PX
    return [not ok and is_covered(unfiltered, rgb, one) for ok, one in zip(safe, xyxy, strict=True)]


def main(model=None):
    model, rng = load_model(model and Path(model)), np.random.default_rng(0)
    gate, unfiltered = (
        Detector(model, Settings(gate=True)).searcher.gate,
        Detector(model, Settings()),
    )
    skipped = [gate.rules_out(view) for view in street_views((13312, 6656))]
    print(f"Shrink {gate.shrink}: it skips {np.mean(skipped):.1%} of {len(skipped)} views\n")
    # In a view that the filter would keep anyway, nothing could be lost.
    empty = [
        view
        for view, is_skipped in zip(street_views((13312, 6656)), skipped, strict=True)
        if is_skipped and min(view.shape[:2]) > 2 * MAX_PASTED_PX + 2
    ]
    rows = []
    for name in ("faces", "plates"):
        for _, rgb, xyxy in labelled_photos(name):
            in_place = lost_in_place(unfiltered, gate, rgb, xyxy)
            for one, band, lost in zip(xyxy, size_axis(xyxy).codes, in_place, strict=True):
                alone = False
                if boxes.sizes(one).max() <= MAX_PASTED_PX:
                    view, box = pasted(rgb, one, empty[rng.integers(len(empty))], rng)
                    alone = gate.rules_out(view) and is_covered(unfiltered, view, box)
                rows.append((band, lost, alone))
    table = np.array(rows)
    groups = {name: table[table[:, 0] == at] for at, name in enumerate(SIZE_BANDS)} | {"all": table}
    print_table(
        ["Width", "Objects", "Lost in place", "Lost alone", "Recall alone, 95% lower bound"],
        [
            [
                name,
                len(part),
                *part[:, 1:].sum(0),
                f"{1 - upper_bound(part[:, 2].sum(), len(part)):.4f}",
            ]
            for name, part in groups.items()
        ],
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
