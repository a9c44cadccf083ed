"""Time and memory of `evaluate` and `calibrate` on a million made-up detections."""

import json
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import COMMAND, measured, print_table
from streetveil.files.coco import list_categories

PICTURES, LABELS, DETECTIONS = 50_000, 500_000, 1_000_000


def write(path, image, kind, xywh, more):
    images = [
        {"id": at, "file_name": f"run/{at}.jpg", "width": 8000, "height": 4000}
        for at in range(PICTURES)
    ]
    rows = zip(image.tolist(), kind.tolist(), xywh.round(1).tolist(), more, strict=True)
    boxes = [
        {"id": at, "image_id": i, "category_id": k, "bbox": bbox} | rest
        for at, (i, k, bbox, rest) in enumerate(rows)
    ]
    path.write_text(
        json.dumps({"images": images, "categories": list_categories(), "annotations": boxes})
    )
    return path


def main():
    rng = np.random.default_rng(0)
    image, kind = rng.integers(PICTURES, size=DETECTIONS), rng.integers(1, 3, DETECTIONS)
    xywh = np.hstack(
        [
            rng.random((DETECTIONS, 2)) * (8000, 600) + (0, 1800),
            np.tile(8 * 2 ** rng.uniform(0, 4, (DETECTIONS, 1)), 2),
        ]
    )
    attributes = (
        {"attributes": {"lighting": ("day", "dusk", "night")[at % 3], "skin_tone": at % 5}}
        for at in range(LABELS)
    )
    scores = np.where(
        np.arange(DETECTIONS) < LABELS, rng.beta(4, 1, DETECTIONS), rng.beta(1, 8, DETECTIONS)
    ).round(4)
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        labels = write(root / "l.json", image[:LABELS], kind[:LABELS], xywh[:LABELS], attributes)
        found = write(
            root / "d.json",
            image,
            kind,
            xywh + rng.normal(0, 0.5, xywh.shape),
            ({"score": one} for one in scores.tolist()),
        )
        uses = {
            name: measured(COMMAND, name, labels, found, "--html", root / "r.html", statuses=(0, 1))
            for name in ("evaluate", "calibrate")
        }
    print_table(
        [f"{LABELS:,} labels, {DETECTIONS:,} detections", "CPU s", "Peak MB"],
        [[f"`{name}`", f"{one.cpu_s:.0f}", f"{one.peak_mb:.0f}"] for name, one in uses.items()],
    )


if __name__ == "__main__":
    main()
