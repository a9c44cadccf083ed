"""Recall and cover of a detections file on a labelled set, as the model card counts them."""

import json

import numpy as np
from PIL import Image

from benchmarks.common import read_rgb
from streetveil.evaluate import matching, slices
from streetveil.evaluate.classes import MatchResult
from streetveil.evaluate.pairing import make_predictions, pair_files
from streetveil.geometry import boxes

ATTRIBUTES = (
    *("blur", "lighting", "occlusion", "pose", "skin_tone"),
    *("plate_colour", "plate_lines", "vehicle"),
)


def judge(labels, found, thresholds=(0, 0)):
    labelled, (scene,) = pair_files(labels, [found], None, has_labels=True)
    return MatchResult.of(
        labelled, make_predictions(found, scene, thresholds, boxes.DEFAULT_DILATION)
    )


def targets(labels, found, kind):
    """The rows of the labels that count."""
    return np.flatnonzero(judge(labels, found).labelled.truth.counted & (labels.kind == kind))


def are_covered(labels, found, thresholds):
    return ~judge(labels, found, thresholds).exposed


def are_found(labels, found, kind):
    """Which labels are matched at one false box a megapixel."""
    judgement = judge(labels, found)
    own, megapixels = judgement.predictions, judgement.labelled.scenes.areas_px.sum() / 1e6
    false_scores = own.score[judgement.matches.stray & (own.kind == kind)]
    return judgement.matches.values_by_label(own.score) > matching.threshold_at_rate(
        false_scores, megapixels
    )


def slices_of(labels, rows):
    """By name, the rows of all objects and of each slice."""
    company = np.bincount(labels.image[rows], minlength=len(labels.images))[labels.image]
    axes = [
        slices.size_axis(labels.xyxy),
        slices.Axis(
            "in photos with", ("1-3", "4-30", "over 30"), np.searchsorted((3, 30), company)
        ),
        *(slices.attribute_axis(labels, name) for name in ATTRIBUTES),
    ]
    groups = (group for axis in axes for group in slices.group_rows([axis], rows))
    known = [(key, at) for key, at in groups if len(at) and slices.UNKNOWN not in key.values()]
    return {"all": rows} | {slices.cell_name(key): at for key, at in known}


def write_turned(source, folder):
    """Copy a set with no tags, its photos turned by 90° and by 270° in turn."""
    labels, turned = json.loads((source / "labels.json").read_text()), {}
    (folder / "images").mkdir(parents=True)
    for at, image in enumerate(labels["images"]):
        turns, width, height = 1 + at % 2 * 2, image["width"], image["height"]
        rgb = np.rot90(read_rgb(source / "images" / image["file_name"]), turns)
        Image.fromarray(rgb).save(folder / "images" / image["file_name"], quality=95)
        turned[image["id"]] = turns, width, height
        image |= {"width": height, "height": width}
    for label in labels["annotations"]:
        (turns, width, height), (x, y, w, h) = turned[label["image_id"]], label["bbox"]
        label["bbox"] = [y, width - x - w, h, w] if turns == 1 else [height - y - h, x, h, w]
    (folder / "labels.json").write_text(json.dumps(labels))
    return folder
