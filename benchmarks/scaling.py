"""How a whole job's time grows with its files, its pose rows, and the regions of a picture.

python -m benchmarks.scaling [FILES]

The files are 64 x 48 px, with given detections, so that the bookkeeping is what is measured. Every
run has the same file names, as cameras give them.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np
import simplejpeg

from benchmarks.common import COMMAND, measured, print_table
from streetveil.files.coco import list_categories, make_annotation

RUN_FILES, REGIONS = 20, 500


def blur(root, names, size_wh, xyxy, *more):
    pixels = np.random.default_rng(0).integers(100, 140, (*size_wh[::-1], 3), np.uint8)
    data, size = simplejpeg.encode_jpeg(pixels), {"width": size_wh[0], "height": size_wh[1]}
    for name in names:
        (root / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (root / "in" / name).write_bytes(data)
    found = {
        "images": [{"id": at, "file_name": name, **size} for at, name in enumerate(names)],
        "categories": list_categories(),
        "annotations": [make_annotation(0, 0, box) for box in xyxy],
    }
    (root / "found.json").write_text(json.dumps(found))
    options = ("--detections", root / "found.json", "--workers", 1, *more)
    return measured(COMMAND, "blur", root / "in", "-o", root / "out", *options, cores=[0])


def blur_posed_files(root, count):
    names = [f"run{at // RUN_FILES}/{at % RUN_FILES}.jpg" for at in range(count)]
    rows = (f"card/{name},{at},0,{at},0,0,50\n" for at, name in enumerate(names))
    root.mkdir()
    (root / "poses.csv").write_text(
        ("file,time_s,east_m,north_m,up_m,heading_deg,focal_px\n") + "".join(rows)
    )
    return blur(root, names, (64, 48), [], "--poses", root / "poses.csv")


def blur_crowd(root, count):
    corners = np.random.default_rng(0).uniform(0, (3960, 2960), (count, 2))
    return blur(root, ["a.jpg"], (4000, 3000), np.hstack([corners, corners + (24, 30)]))


def print_growth(root, files=300):
    rows = []
    for noun, job, count in (
        ("posed files", blur_posed_files, files),
        ("regions", blur_crowd, REGIONS),
    ):
        few, many = (job(root / f"{noun}{times}", times * count) for times in (1, 10))
        figures = f"{few.cpu_s:.1f}, {many.cpu_s:.1f}", f"{few.peak_mb:.0f}, {many.peak_mb:.0f}"
        rows.append(
            [f"{count:,} and {10 * count:,} {noun}", *figures, f"{many.cpu_s / few.cpu_s:.1f}"]
        )
    print_table(["A whole job", "CPU s", "Peak MB", "Times as long"], rows)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        print_growth(Path(scratch), *map(int, sys.argv[1:]))
