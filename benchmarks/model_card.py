"""Measure the shipped model on the tuning sets, and write the figures into its card and its page.

With --choose, first set its thresholds: the most recall within the limits on signs and false area.
"""

import json
import re
import sys
import tempfile
from contextlib import redirect_stdout
from io import StringIO
from itertools import product
from pathlib import Path

import numpy as np

from benchmarks.common import DATA, labelled_photos, print_table
from streetveil import Kind, Settings, detect_array, detect_files, evaluate_files
from streetveil.detect.model import CARD, SHIPPED, ClassScores, load_model
from streetveil.evaluate import coverage, matching, slices
from streetveil.evaluate.classes import Judgement
from streetveil.evaluate.pairing import pair_files, predictions_of
from streetveil.files.coco import CATEGORIES, annotation, parse_coco, read_coco
from streetveil.geometry import boxes
from streetveil.train.hardships import darkened

PAGE = Path(__file__).parents[1] / "docs/model-card.md"
MAX_SPOILED_SIGNS, SPOILING_SHARE = 0.05, 0.1
# A little under 0.4% and 2%, since merging shifts with the thresholds that are chosen.
MAX_STREET_SHARE, MAX_STRAY_SHARE = 0.0038, 0.019
# Below this, little would be left under the threshold for association and tracking to take up.
CHOICES = np.geomspace(0.1, 0.8, 22).round(3).tolist()
DARK_STOPS, FULL_WELL_ELECTRONS = 3, 4000
ATTRIBUTES = ("blur", "lighting", "occlusion", "pose", "skin_tone")


def detections(folder):
    inputs = {name: DATA / name / "images" for name in ("faces", "plates", "signs")}
    for name, source in (
        inputs | {"streets": sorted((DATA / "panoramas").glob("amsterdam*"))}
    ).items():
        detect_files(source, folder / f"{name}.json")
    return {name: read_coco(folder / f"{name}.json") for name in (*inputs, "streets")}


def judged(labels, found, cutoffs):
    labelled, (scene,) = pair_files(labels or found, [found], None, judged=labels is not None)
    return Judgement.of(labelled, predictions_of(found, scene, cutoffs, boxes.DEFAULT_DILATION))


def tuning_labels(name):
    return read_coco(DATA / name / "labels.json")


def covered_share(name, found, cutoffs):
    judgement = judged(tuning_labels(name), found[name], cutoffs)
    return 1 - judgement.exposed[judgement.labelled.truth.counted].mean()


def rects_by_file(found, cutoffs):
    kept = found.score >= np.array(cutoffs)[found.kind]
    return {
        image.name: boxes.dilated(found.xyxy[rows[kept[rows]]])
        for image, rows in zip(found.images, found.rows_by_image, strict=True)
    }


def area_inside(rects, xyxy):
    inside = rects.clip(np.tile(xyxy[:2], 2), np.tile(xyxy[2:], 2)).round().astype(int)
    return boxes.union_area([tuple(rect) for rect in inside.tolist()])


def spoiled_signs(found, cutoffs):
    signs, rects = (
        json.loads((DATA / "signs/labels.json").read_text()),
        rects_by_file(found["signs"], cutoffs),
    )
    names = {image["id"]: image["file_name"] for image in signs["images"]}
    listed = [(names[one["image_id"]], *one["bbox"]) for one in signs["annotations"]]
    return [
        area_inside(rects[name], np.array([x, y, x + w, y + h])) > SPOILING_SHARE * w * h
        for name, x, y, w, h in listed
    ]


def stray_share(found, cutoffs):
    """The share of the plate photos that is redacted outside any plate, real faces included."""
    labels, rects, stray_px = tuning_labels("plates"), rects_by_file(found["plates"], cutoffs), 0
    for image, rows in zip(labels.images, labels.rows_by_image, strict=True):
        whole, plates = np.array([0, 0, *image.size_wh]), boxes.dilated(labels.xyxy[rows])
        stray_px += area_inside(np.vstack([rects[image.name], plates]), whole) - area_inside(
            plates, whole
        )
    return stray_px / sum(np.prod(image.size_wh) for image in labels.images)


def street_share(found, cutoffs):
    labelled, (scene,) = pair_files(found["streets"], [found["streets"]], None, judged=False)
    every = predictions_of(found["streets"], scene, cutoffs, boxes.DEFAULT_DILATION)
    return coverage.added_shares(labelled.scenes, every[every.kept]).sum() / len(labelled.scenes)


def chosen_thresholds(found):
    gains = [
        {one: covered_share(name, found, (one, one)) for one in CHOICES}
        for name in ("faces", "plates")
    ]
    for pair in sorted(
        product(CHOICES, CHOICES),
        key=lambda pair: (-gains[0][pair[0]] - gains[1][pair[1]], -sum(pair)),
    ):
        if (
            street_share(found, pair) <= MAX_STREET_SHARE
            and np.mean(spoiled_signs(found, pair)) <= MAX_SPOILED_SIGNS
            and stray_share(found, pair) <= MAX_STRAY_SHARE
        ):
            return ClassScores(face=pair[0], plate=pair[1])
    sys.exit("No thresholds keep within the limits.")


def company_axis(labels, counted):
    """By how many objects its photo has."""
    company = np.bincount(labels.image, counted)[labels.image]
    return slices.Axis(
        "in photos with", ("1-3", "4-30", "over 30"), np.searchsorted((3, 30), company)
    )


def recall_rows(name, kind, ours):
    """Recall at one false box a megapixel by slice, for us and for each peer."""
    labels, peers = tuning_labels(name), sorted((DATA / name / "peers").glob("*.json"))
    hits = {}
    for detector, found in {
        "Streetveil": ours,
        **{path.stem: read_coco(path) for path in peers},
    }.items():
        judgement = judged(labels, found, (0, 0))
        own, counted = judgement.predictions, judgement.labelled.truth.counted
        least = matching.threshold_at_rate(
            own.score[judgement.matches.stray & (own.kind == kind)],
            judgement.labelled.scenes.areas_px.sum() / 1e6,
        )
        hits[detector] = judgement.matches.of_labels(own.score) > least
    axes = [
        slices.size_axis(labels.xyxy),
        company_axis(labels, counted),
        *(slices.attribute_axis(labels, one) for one in ATTRIBUTES),
    ]
    groups = [
        ({"class": "all"}, np.flatnonzero(counted)),
        *(one for axis in axes for one in slices.groups([axis], np.flatnonzero(counted))),
    ]
    rows = [
        [slices.cell_name(key), len(at), *(f"{hit[at].mean():.3f}" for hit in hits.values())]
        for key, at in groups
        if len(at) and slices.UNKNOWN not in key.values()
    ]
    return [name.capitalize(), "Objects", *hits], rows


def dark_recalls():
    labels, rng, listed = tuning_labels("faces"), np.random.default_rng(0), {True: [], False: []}
    for at, (_, rgb, _) in enumerate(labelled_photos("faces")):
        dark = darkened(rgb, DARK_STOPS, FULL_WELL_ELECTRONS, rng)
        for toned, boxes_ in listed.items():
            found = detect_array(dark, settings=Settings(tone_mapping=toned))
            boxes_ += [
                annotation(at, kind, xyxy) | {"score": score} for *xyxy, score, kind in found.rows()
            ]
    images = [
        {"id": at, "file_name": one.name, "width": one.size_wh[0], "height": one.size_wh[1]}
        for at, one in enumerate(labels.images)
    ]
    files = (
        parse_coco({"images": images, "categories": CATEGORIES, "annotations": one}, "dark")
        for one in listed.values()
    )
    return [judged(labels, one, (0, 0)).yardstick(Kind.FACE)["all"] for one in files]


def measure(folder, found, card):
    """Print the page's figures, and return those that the card holds."""
    cutoffs, signs = card.thresholds.pair, spoiled_signs(found, card.thresholds.pair)
    gates = {
        name: evaluate_files(DATA / name / "labels.json", folder / f"{name}.json")
        for name in ("faces", "plates")
    }
    figures = {
        "faces covered": covered_share("faces", found, cutoffs),
        "plates covered": covered_share("plates", found, cutoffs),
        "pixels of the plate photos changed away from any plate": stray_share(found, cutoffs),
        f"road signs with over a tenth changed, of {len(signs)}": np.mean(signs),
        "area of six Amsterdam panoramas changed": street_share(found, cutoffs),
    }
    print(
        f"The model has had {card.crops:,} training crops. Its thresholds are {cutoffs[0]} for"
        f" faces and {cutoffs[1]} for plates.\n"
    )
    print_table(
        ["At the defaults", ""],
        [[name[0].upper() + name[1:], f"{value:.2%}"] for name, value in figures.items()],
    )
    print("Recall at one false box a megapixel:\n")
    for name, kind in (("faces", Kind.FACE), ("plates", Kind.PLATE)):
        print_table(*recall_rows(name, kind, found[name]))
    toned, plain = dark_recalls()
    print(
        f"Simulated darkness ({DARK_STOPS} stops less light, with sensor noise): face recall is"
        f" {toned:.3f} with tone mapping and {plain:.3f} without.\n"
    )
    print("The launch gate, at its default limit:\n")
    for name, result in gates.items():
        print(
            f"- **{name.capitalize()}: {'passes' if result.ok else 'fails'}.**"
            f" {' '.join(result.failures[:1])}"
        )
    recalls = {
        f"{name}, {one.name}": {
            "objects": one.missed.objects,
            "recall": round(one.recall_at_1_false_per_megapixel["all"], 4),
        }
        for name, result in gates.items()
        for one in result.classes
    }
    return {
        "recall_at_1_false_per_megapixel": recalls,
        "at_the_thresholds": {name: round(float(value), 4) for name, value in figures.items()},
    }


def main():
    with tempfile.TemporaryDirectory() as scratch:
        folder, card = Path(scratch), load_model().card
        found = detections(folder)
        if "--choose" in sys.argv:
            card = card.model_copy(update={"thresholds": chosen_thresholds(found)})
            (SHIPPED / CARD).write_bytes(card.to_bytes())
            # The thresholds also say which duplicates a merged box must hold.
            found = detections(folder)
        with redirect_stdout(StringIO()) as text:
            measured = measure(folder, found, card)
    (SHIPPED / CARD).write_bytes(
        card.model_copy(update={"measured": card.measured | measured}).to_bytes()
    )
    between = r"(?s)(?<=<!-- measured -->\n).*(?=<!-- end of measured -->)"
    PAGE.write_text(re.sub(between, lambda _: text.getvalue(), PAGE.read_text()))
    print(text.getvalue())


if __name__ == "__main__":
    main()
