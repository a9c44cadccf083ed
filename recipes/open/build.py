"""Write the sets `open-*` into the corpus, from the committed labels. It runs no network.

python -m recipes.open.build CORPUS CLONES
"""

import argparse
import json
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import cv2
import numpy as np

from recipes.open import fairface, scenes
from recipes.open.coco_sets import Picture, summarise, write_set
from recipes.open.crowds import Crowds
from recipes.open.sources import describe, read_sources
from recipes.open.verdicts import Labelled, label_source

_MODEL_LABELLED = "YuNet, partly checked by a vision model (model-labelled)"
# How many scenes each source lends. The rim of a mask would show round a pasted face.
_SWAPPED_SCENES = {
    "hardhats": 2400,
    "shops": 750,
    "cars": 350,
    "dhaka": 200,
    "kathmandu": 20,
}
_PORTRAIT_SCENES, _PORTRAIT_SOURCES = 3000, ("shops", "dhaka", "cars")
_FACELESS_SOURCES = ("shops", "dhaka", "kathmandu")
_CROWD_SCENES = 2500
_SEED = 0

BySource = Mapping[str, Sequence[Labelled]]


def as_picture(one: Labelled) -> Picture:
    photo = one.photo
    return Picture(photo, one.faces[:, :4], one.doubts, photo.plates, photo.ignored_plates)


def select_empty(labelled: BySource, names: Iterable[str]) -> list[Labelled]:
    """Select the photos with neither a face nor a doubt."""
    photos = (one for name in names for one in labelled[name])
    return [one for one in photos if not (len(one.faces) or len(one.doubts))]


def make_swapped_scenes(labelled: BySource, donors: scenes.Donors, rng) -> Iterator[Picture]:
    for name, count in _SWAPPED_SCENES.items():
        hosts = [one for one in labelled[name] if scenes.are_hosts(one.faces).any()]
        for one in np.resize(rng.permutation(hosts), count):
            yield scenes.make_swapped(one, donors, rng)


def merge_infos(infos: Sequence[dict]) -> dict:
    return {
        "repositories": [name for info in infos for name in info["repositories"]],
        "licence": "; ".join(dict.fromkeys(info["licence"] for info in infos)),
        "labelled_by": _MODEL_LABELLED,
    }


def write_shopfronts(corpus: Path) -> None:
    """Copy the shop fronts' labels without the regions in which plates are ignored.

    Those cover every photo, and so hide all its signs. The few real plates are checked boxes.
    """
    coco = json.loads((corpus / "background-shopfronts/labels.json").read_bytes())
    faces = {one["id"] for one in coco["categories"] if one["name"] == "face"}
    coco["annotations"] = [box for box in coco["annotations"] if box["category_id"] in faces]
    (corpus / "open-shopfronts").mkdir(exist_ok=True)
    (corpus / "open-shopfronts/labels.json").write_text(json.dumps(coco))


def build(corpus: Path, clones: Path) -> None:
    def write(name: str, pictures: Iterable[Picture], info: dict, knows_plates=True) -> None:
        coco = write_set(corpus / f"open-{name}", pictures, info, knows_plates)
        print(f"open-{name}: {summarise(coco)}")

    write_shopfronts(corpus)
    labelled, infos = {}, {}
    for name, source in read_sources().items():
        labelled[name], infos[name] = label_source(source, corpus, clones), describe(source, corpus)
        credit = f"{_MODEL_LABELLED}; the publisher's boxes: {infos[name]['labelled_by']}"
        pictures, info = map(as_picture, labelled[name]), infos[name] | {"labelled_by": credit}
        write(name, pictures, info, knows_plates=bool(source.corpus_set))

    # Only sets without objects are mined for false boxes, so these photos are a set of their own.
    info = merge_infos([infos[name] for name in _FACELESS_SOURCES])
    write("faceless", map(as_picture, select_empty(labelled, _FACELESS_SOURCES)), info)

    rng, empty = np.random.default_rng(_SEED), select_empty(labelled, _PORTRAIT_SOURCES)
    donors = scenes.Donors(clones, empty, rng)
    donor_info = {"repositories": [fairface.REPOSITORY], "licence": fairface.LICENCE}
    info = merge_infos([donor_info, *(infos[name] for name in _SWAPPED_SCENES)])
    write("swapped", make_swapped_scenes(labelled, donors, rng), info)
    info = merge_infos([donor_info, *(infos[name] for name in _PORTRAIT_SOURCES)])
    backdrops = rng.choice(empty, _PORTRAIT_SCENES)
    write("portraits", (scenes.make_portraits(one, donors, rng) for one in backdrops), info)
    crowds = Crowds([one for photos in labelled.values() for one in photos], donors, rng)
    info = merge_infos([donor_info, *infos.values()])
    write("crowds", map(crowds.make, rng.choice(empty, _CROWD_SCENES)), info)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpus", type=Path)
    parser.add_argument("clones", type=Path, help="A folder of clones named OWNER+NAME.")
    options = parser.parse_args()
    cv2.setNumThreads(0)
    build(options.corpus, options.clones)
