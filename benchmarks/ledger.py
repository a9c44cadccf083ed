"""What the ledger costs a job, beside another version of the program.

python -m benchmarks.ledger [OTHER_SRC] [--files 5000] [--rows 100000] [--repeats 2]

OTHER_SRC is the folder `src` of another checkout. The files are 64 x 48 px, with given detections,
so that the bookkeeping is what is measured. The versions take turns, on one core, and each figure
is the least of its repeats.
"""

import argparse
import hashlib
import json
import os
import shutil
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

import numpy as np
import simplejpeg

from benchmarks.common import measured, print_table
from streetveil.decide.edits import Edit
from streetveil.files.coco import list_categories, make_annotation
from streetveil.pipeline.delivery import Delivery
from streetveil.workspace.rows import EDITOR, Row

OWN_SRC = Path(__file__).parents[1] / "src"
SIZE_WH, RUN_FILES, SMALL_JOB_FILES = (64, 48), 100, 20


def write_photos(folder, count):
    """Write different photos into `folder / "in"`, and a detections file with a face on each."""
    rng, images = np.random.default_rng(count), []
    for at in range(count):
        name = f"run{at // RUN_FILES}/{at % RUN_FILES}.jpg"
        (folder / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        pixels = rng.integers(100, 140, (*SIZE_WH[::-1], 3), np.uint8)
        (folder / "in" / name).write_bytes(simplejpeg.encode_jpeg(pixels))
        images.append({"id": at, "file_name": name, "width": SIZE_WH[0], "height": SIZE_WH[1]})
    faces = [make_annotation(at, 0, np.array([8.0, 8, 24, 24])) for at in range(count)]
    found = {"images": images, "categories": list_categories(), "annotations": faces}
    (folder / "found.json").write_text(json.dumps(found))


def add_hides(out, count):
    """Add hides to a delivery's ledger and to its data folder, each for another picture."""
    with patch.dict(os.environ, STREETVEIL_HOME=str(out.with_name("home"))):
        ledger = Delivery.open(out).ledger
        rows = [
            Row(
                delivery=ledger.delivery,
                origin=EDITOR,
                subject=hashlib.sha256(str(at).encode()).hexdigest(),
                edit=Edit(action="hide", file=f"{at}.jpg", bbox=(30, 10, 20, 20)),
                size_wh=SIZE_WH,
            )
            for at in range(count)
        ]
        ledger.add(rows)
        assert sum(holding.hides for holding in ledger.home.list_holdings()) == count


def blur(src, folder, out):
    """Run a job with the code in `src`, and with the data folder that lies beside `out`."""
    env = os.environ | {"PYTHONPATH": str(src), "STREETVEIL_HOME": str(out.with_name("home"))}
    command = (sys.executable, "-m", "streetveil", "blur", folder / "in", "-o", out, "--workers", 1)
    core = [min(os.sched_getaffinity(0))]
    return measured(*command, "--detections", folder / "found.json", cores=core, env=env)


def print_uses(uses):
    rows = [
        [
            *key,
            f"{min(use.wall_s for use in repeats):.1f}",
            f"{min(use.cpu_s for use in repeats):.1f}",
            f"{min(use.peak_mb for use in repeats):.0f}",
        ]
        for key, repeats in sorted(uses.items(), key=lambda item: item[0][0])
    ]
    print_table(["Job", "With", "Seconds", "CPU seconds", "Peak MB"], rows)


def compare_versions(root, versions, files, repeats):
    write_photos(root / "large", files)
    uses = defaultdict(list)
    for _ in range(repeats):
        for version, src in versions.items():
            for job in (f"{files:,} files", "A rerun with nothing to do"):
                uses[job, version].append(blur(src, root / "large", root / "job/out"))
            shutil.rmtree(root / "job")
    print_uses(uses)


def compare_ledgers(root, rows, repeats):
    small, uses = root / "small", defaultdict(list)
    ledgers = {"no rows": root / "empty", f"{rows:,} rows": root / "full"}
    for count, folder in zip((0, rows), ledgers.values(), strict=True):
        blur(OWN_SRC, small, folder / "out")
        add_hides(folder / "out", count)
    for at in range(repeats):
        for ledger, folder in ledgers.items():
            uses["A rerun", ledger].append(blur(OWN_SRC, small, folder / "out"))
            uses["A new output", ledger].append(blur(OWN_SRC, small, folder / f"new{at}"))
    print_uses(uses)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("other_src", nargs="?", type=Path)
    for name, default in (("--files", 5000), ("--rows", 100_000), ("--repeats", 2)):
        parser.add_argument(name, type=int, default=default)
    given = parser.parse_args()
    versions = {"this version": OWN_SRC}
    if given.other_src:
        if not (given.other_src / "streetveil").is_dir():
            parser.error(f"{given.other_src} does not hold the package streetveil")
        versions["the other"] = given.other_src.resolve()
    with tempfile.TemporaryDirectory() as temporary:
        root = Path(temporary)
        write_photos(root / "small", SMALL_JOB_FILES)
        # The first job of a checkout compiles its kernels.
        for at, src in enumerate(versions.values()):
            blur(src, root / "small", root / f"warm{at}/out")
        compare_versions(root, versions, given.files, given.repeats)
        compare_ledgers(root, given.rows, given.repeats)


if __name__ == "__main__":
    main()
