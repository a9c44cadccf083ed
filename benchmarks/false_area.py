"""How much of real panoramas `blur` changes, and how many road signs it spoils.

python -m benchmarks.false_area [MODEL]

The area is that of the pixels that differ in the published files, so it includes the rest of each
JPEG block that a region touches, and any real face or plate.
"""

import json
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.common import DATA, print_table, read_rgb
from streetveil import blur_files

SPOILING_SHARE = 0.1


def changed_masks(source, model):
    with tempfile.TemporaryDirectory() as scratch:
        out = Path(scratch) / "out"
        if not blur_files(source, out, model=model).ok:
            sys.exit(f"{source}: a file failed.")
        for path in sorted(out.iterdir()):
            yield path.name, (read_rgb(path) != read_rgb(source / path.name)).any(2)


def changed_shares(name, model):
    return {file: mask.mean() for file, mask in changed_masks(DATA / name, model)}


def spoilt_signs(model):
    """For each sign, whether over a tenth of it has changed."""
    labels = json.loads((DATA / "signs/labels.json").read_text())
    masks = dict(changed_masks(DATA / "signs/images", model))
    names = {image["id"]: image["file_name"] for image in labels["images"]}
    signs = ((names[one["image_id"]], *map(round, one["bbox"])) for one in labels["annotations"])
    return [masks[name][y : y + h, x : x + w].mean() > SPOILING_SHARE for name, x, y, w, h in signs]


def figures(model=None):
    signs = spoilt_signs(model)
    measured = {f"Road signs spoilt, of {len(signs)}": np.mean(signs)}
    for name, noun in (("panoramas", "street"), ("trails", "trail")):
        shares = list(changed_shares(name, model).values())
        for statistic, of in (("median", np.median), ("mean", np.mean), ("worst", max)):
            measured[f"Area changed in {len(shares)} {noun} panoramas, {statistic}"] = of(shares)
    return measured


if __name__ == "__main__":
    print_table(["", "Share"], [[key, f"{one:.2%}"] for key, one in figures(*sys.argv[1:]).items()])
