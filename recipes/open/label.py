"""Run YuNet on the sources, and rewrite the tables in labels/. A rebuild does not need this.

python -m recipes.open.label CORPUS CLONES [SOURCE...]
"""

import argparse
from pathlib import Path

import cv2
import numpy as np

from recipes.open import fairface
from recipes.open.finds import write_finds
from recipes.open.sources import Photo, gather, read_sources
from recipes.open.yunet import COLUMNS, SCORE, Yunet
from streetveil.geometry import boxes

_SEARCH_FLOOR, _MAX_FINDS_PER_PHOTO = 0.25, 150
_MAX_SEARCHED_PIXELS, _MAX_PIXELS_AT_OWN_SIZE = 3.6e6, 1.2e6
# YuNet learned on faces of up to about 300 px, so a small copy is searched as well.
_SMALL_COPY_PX = 256
_CROP_FACE_XYXY = np.array([20.0, 0.0, 204.0, 215.0])
# Every crop has a face, so a low score marks a hard one. Below this, its box cannot be trusted.
_MIN_DONOR_SCORE = 0.4


def label_photo(yunet: Yunet, photo: Photo, zoom: float) -> np.ndarray:
    """Give one find for each of the publisher's boxes, in their order, and then any others."""
    bgr, pixels = photo.decode(), np.prod(photo.size_wh)
    zoom = min(
        zoom, np.sqrt((_MAX_SEARCHED_PIXELS if zoom > 1 else _MAX_PIXELS_AT_OWN_SIZE) / pixels)
    )
    found = [yunet.search(bgr, zoom, _SEARCH_FLOOR)[:_MAX_FINDS_PER_PHOTO]]
    if not len(photo.drawn):
        found.append(yunet.search(bgr, _SMALL_COPY_PX / max(photo.size_wh), 0.6))
    finds = [yunet.look_closely(bgr, xyxy) for xyxy in photo.drawn]
    known = list(photo.drawn)
    for first in np.vstack(found):
        others = np.reshape(known, (-1, 4))
        smaller_px = np.minimum(boxes.areas(others), boxes.areas(first[:4]))
        if (boxes.shared_areas(others, first[:4]) > 0.5 * smaller_px).any():
            continue
        find = yunet.look_closely(bgr, first[:4])
        find[SCORE] = (2 * find[SCORE] + first[SCORE]) / 3
        finds.append(find)
        known.append(first[:4])
    return np.reshape(finds, (-1, COLUMNS))


def label_fairface(yunet: Yunet, clones: Path) -> dict[str, np.ndarray]:
    names = fairface.choose(clones)
    finds = (
        yunet.look_closely(fairface.decode(jpeg), _CROP_FACE_XYXY)
        for jpeg in fairface.read_jpegs(names, clones)
    )
    pairs = zip(names, finds, strict=True)
    return {name: find[None] for name, find in pairs if find[SCORE] >= _MIN_DONOR_SCORE}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("clones", type=Path, help="A folder of clones named OWNER+NAME.")
    parser.add_argument("names", nargs="*", help="Tables of sources.toml, or fairface.")
    options, sources = parser.parse_args(), read_sources()
    cv2.setNumThreads(0)
    yunet = Yunet(options.clones)
    for name in options.names or [*sources, "fairface"]:
        if name == "fairface":
            by_photo = label_fairface(yunet, options.clones)
        else:
            photos, zoom = gather(sources[name], options.corpus, options.clones), sources[name].zoom
            by_photo = {photo.path.name: label_photo(yunet, photo, zoom) for photo in photos}
        write_finds(name, by_photo)
        print(f"{name}: {sum(map(len, by_photo.values()))} finds in {len(by_photo)} photos")


if __name__ == "__main__":
    main()
