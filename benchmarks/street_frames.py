"""Fetch the frames of the street tuning set, and those that are kept for a last look.

python -m benchmarks.street_frames FOLDER [--clones CLONES]

It writes FOLDER/frames and FOLDER/last-look. The photos belong to their publishers, whom the
labels' `info` names with their licences, so keep FOLDER out of the project.
"""

import argparse
import json
import subprocess
import sys
from io import BytesIO
from pathlib import Path

from PIL import Image

LABELS = Path(__file__).parent / "labels/streets.json"
LISTS = {"frames": LABELS, "last-look": LABELS.with_name("last-look.json")}
JPEG_QUALITY = 95


def run_git(*arguments: object, remedy: str) -> bytes:
    result = subprocess.run(["git", *map(str, arguments)], capture_output=True, check=False)
    if result.returncode:
        sys.exit(f"{result.stderr.decode(errors='replace').strip()}\n{remedy}")
    return result.stdout


def find_or_clone(repository: str, clones: Path) -> Path:
    """Return a repository's git directory. A new clone fetches only the photos that are read."""
    folder = clones / repository.replace("/", "+")
    for pattern in ("HEAD", "*/HEAD", "*/*/HEAD"):
        for head in folder.glob(pattern):
            if (head.parent / "objects").is_dir():
                return head.parent
    url = f"https://github.com/{repository}"
    remedy = f"{url} could not be cloned. Check the network, or put a clone of it in {folder}."
    run_git("clone", "--bare", "--filter=blob:none", url, folder, remedy=remedy)
    return folder


def restore_shape(data: bytes, size_wh: tuple[int, int]) -> bytes:
    """Undo the stretching of a copy that was made square. Other photos keep their exact bytes."""
    with Image.open(BytesIO(data)) as photo:
        if photo.size == size_wh:
            return data
        restored = BytesIO()
        resized = photo.resize(size_wh, Image.Resampling.LANCZOS)
        resized.save(restored, "JPEG", quality=JPEG_QUALITY)
    return restored.getvalue()


def write_frames(listing: Path, clones: Path, folder: Path) -> None:
    images = json.loads(listing.read_bytes())["images"]
    for image in images:
        git_dir = find_or_clone(image["repository"], clones)
        remedy = f"{git_dir} lacks {image['file_name']}. Put a full clone in its place."
        # A blob's name is its hash, so these are the very bytes that were labelled.
        data = run_git(f"--git-dir={git_dir}", "cat-file", "blob", image["blob"], remedy=remedy)
        path = folder / image["file_name"]
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(restore_shape(data, (image["width"], image["height"])))
    print(f"{folder}: {len(images)} frames")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--clones", type=Path, help="Clones named OWNER+NAME (FOLDER/clones).")
    options = parser.parse_args()
    for name, listing in LISTS.items():
        write_frames(listing, options.clones or options.folder / "clones", options.folder / name)
