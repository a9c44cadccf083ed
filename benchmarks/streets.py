"""The headline: what `blur` leaves exposed and hides needlessly on the street tuning set.

python -m benchmarks.streets FOLDER [--model MODEL] [--keep DIR] [OTHER OPTIONS OF BLUR]

FOLDER is where `benchmarks.street_frames` wrote the frames.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path

from benchmarks.common import COMMAND, print_table
from benchmarks.street_frames import LABELS
from streetveil import Evaluation, evaluate_files

HEADINGS = (
    "Identifiable exposed",
    "Per 1,000 (95% interval)",
    "All exposed",
    "False area, mean",
    "False area, worst",
    "Signs spoilt",
)


def blur_streets(folder: Path, scratch: Path, options: Sequence[str] = ()) -> Path:
    """Run the job as a user would, and return its work folder."""
    if not (folder / "frames").is_dir():
        sys.exit(f"{folder}: it has no frames. Run `python -m benchmarks.street_frames {folder}`.")
    work = scratch / "work"
    command = [COMMAND, "blur", folder / "frames", "-o", scratch / "out", "--work", work, *options]
    if status := subprocess.run(command, stdout=subprocess.DEVNULL, check=False).returncode:
        sys.exit(f"{folder}: `streetveil blur` exited with {status}, for the cause given above.")
    return work


def write_parts(scratch: Path) -> dict[str, Path]:
    """Write the labels of each city, and of each lighting, to a file of their own."""
    labels, parts = json.loads(LABELS.read_bytes()), {}
    for attribute in ("city", "lighting"):
        for value in sorted({image["attributes"][attribute] for image in labels["images"]}):
            images = [one for one in labels["images"] if one["attributes"][attribute] == value]
            ids = {image["id"] for image in images}
            boxes = [box for box in labels["annotations"] if box["image_id"] in ids]
            # `evaluate` refuses labels without a single face or plate.
            if any("identifiable" in box["attributes"] for box in boxes):
                path = parts[value.capitalize()] = scratch / f"{value}.json"
                path.write_text(json.dumps(labels | {"images": images, "annotations": boxes}))
    return parts


def format_figures(result: Evaluation) -> list[str]:
    """Give the cells that belong under `HEADINGS`."""
    headline = result.headline
    exposed, signs = headline.identifiable_exposed, headline.signs_spoilt
    interval = f"({1000 * exposed.low:.0f} to {1000 * exposed.high:.0f})"
    return [
        f"{exposed.events} of {exposed.objects}",
        "–" if exposed.rate is None else f"{1000 * exposed.rate:.0f} {interval}",
        f"{result.exposed.events} of {result.exposed.objects}",
        f"{headline.false_share:.3%}",
        f"{headline.worst_false_share:.2%}",
        f"{signs.events} of {signs.objects} ({signs.rate or 0:.1%})",
    ]


def main(folder: Path, scratch: Path, options: Sequence[str]) -> None:
    work = blur_streets(folder, scratch, options)
    parts = {"All": LABELS} | write_parts(scratch)
    results = {name: evaluate_files(labels, work) for name, labels in parts.items()}
    rows = [[name, result.pictures, *format_figures(result)] for name, result in results.items()]
    print_table(["Streets", "Frames", *HEADINGS], rows)
    print(f"The worst frame is {results['All'].headline.worst_picture}.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--keep", type=Path, help="Keep the output and the work folder here.")
    own, blur_options = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as temporary:
        main(own.folder, own.keep or Path(temporary), blur_options)
