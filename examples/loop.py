"""From "it misses ours" to a better model, with nothing but the commands. All is simulated.

python -m examples.loop FOLDER [RUNS [TILES [CROPS]]]

The labels that a person would draw are copied from the withheld truth.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

from benchmarks.common import COMMAND, print_table
from examples.slanted_fleet import FRAMES, write_fleet


def streetveil(line, *files, may_fail=False):
    print(f"\n$ streetveil {line}{' …' * bool(files)}", flush=True)
    output = subprocess.DEVNULL if may_fail else None
    done = subprocess.run([COMMAND, *line.split(), *files], stdout=output, check=False)
    if done.returncode > may_fail:
        sys.exit("That step failed.")


def read(path):
    return json.loads(Path(path).read_text())


def clips(part):
    return [f"clips/{image['file_name']}" for image in read(f"split/{part}.json")["images"]]


def evaluated(labels, found, name, options=""):
    """Of its long report, only a verdict of failure is shown."""
    streetveil(f"evaluate {labels} {found} --json {name}.json {options}", may_fail=True)
    return read(f"{name}.json")["classes"][0]


def label_from_truth():
    """Every tile here is a whole frame, so its boxes are those of that frame."""
    truth, tiles = read("truth.json"), read("tiles/proposals.json")
    names = {image["id"]: image["file_name"] for image in truth["images"]}
    labels = [
        {"image_id": tile["id"], "category_id": 1, "bbox": one["bbox"], "iscrowd": one["iscrowd"]}
        for tile in tiles["images"]
        for one in truth["annotations"]
        if (names[one["image_id"]], one["frame"])
        == (tile["attributes"]["picture"], tile["attributes"]["picture_frame"])
    ]
    Path("labelled.json").write_text(json.dumps(tiles | {"annotations": labels}))


def main(runs=160, tiles=150, crops=10_000):
    write_fleet(Path("clips"), Path("truth.json"), runs)
    streetveil("dataset split truth.json -o split")
    streetveil("dataset check split")

    streetveil("blur -o blurred", *clips("train"))
    streetveil("detect -o val-found.json", *clips("val"))
    evaluated("split/val.json", "val-found.json", "weak")
    streetveil(f"dataset mine blurred --tiles {tiles} --evaluation weak.json --seed 0")
    streetveil("dataset cost blurred")
    streetveil("dataset tiles blurred -o tiles")
    label_from_truth()
    streetveil("dataset import blurred labelled.json --source drawn")
    streetveil("dataset export blurred -o set")

    streetveil(f"train set/labels.json -o tuned --weak-cells weak.json --crops {crops}")

    streetveil("detect -o shipped-found.json", *clips("test"))
    streetveil("detect -o tuned-found.json --model tuned", *clips("test"))
    streetveil("compare shipped-found.json tuned-found.json --labels split/test.json")
    held_out = [
        (part, model, evaluated(f"split/{part}.json", f"{model}-found.json", f"{part}-{model}"))
        for part in ("test-city", "test-period")
        for model in ("shipped", "tuned")
    ]
    print()
    print_table(
        ["Held out", "Model", "Faces", "Misses per 1,000", "False boxes a frame"],
        [
            [part, model, one["missed"]["objects"], f"{1000 * one['missed']['rate']:.0f}",
             f"{one['false_boxes_per_picture']:.2f}"]
            for part, model, one in held_out
        ],
    )  # fmt: skip

    streetveil("detect set/images -o set-found.json")
    mined = evaluated("set/labels.json", "set-found.json", "mined")["missed"]["events"]
    every = evaluated("split/train.json", "blurred.work", "every", "--before-association")
    print(
        f"\nTrue misses a tile: {mined / len(read('set/labels.json')['images']):.2f} mined,"
        f" {every['missed']['events'] / (FRAMES * len(clips('train'))):.2f} at random."
    )


if __name__ == "__main__":
    Path(sys.argv[1]).mkdir(parents=True)
    os.chdir(sys.argv[1])
    main(*map(int, sys.argv[2:]))
