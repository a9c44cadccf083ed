"""The three figures that matter most: identifiable objects exposed, false area, spoilt signs."""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from streetveil.errors import InputError
from streetveil.evaluate import coverage, slices
from streetveil.evaluate.pairing import LabelledScenes
from streetveil.evaluate.rates import Rate, estimate_rate
from streetveil.evaluate.scenes import Floats, Mask, Predictions, SceneBoxes, Scenes
from streetveil.files.coco import Coco, join_video_frames, parse_coco, strip_separators
from streetveil.files.documents import read_json
from streetveil.geometry import boxes
from streetveil.kinds import Kind

#: A sign is spoilt if more than this share of it is hidden needlessly.
SPOILING_SHARE = 0.1
#: The width from which a face or a plate is taken to be identifiable, if its label does not say.
IDENTIFIABLE_WIDTH_PX = {Kind.FACE: 20, Kind.PLATE: 32}
_YES, _NO = ("true", "yes", "1"), ("false", "no", "0")
_SIGN = re.compile("(road|traffic|street|shop)?signs?|shopnames?")
_LEAST_MARGIN_PX, _MOST_CROWD_MARGIN_PX = 4, 16


@dataclass(frozen=True)
class Headline:
    """What redaction leaves exposed, and what it hides needlessly.

    Attributes:
        identifiable_exposed: The identifiable objects that are not covered.
        judged_by_width: How many labels do not say whether they are identifiable.
        false_share: The mean share of a picture that is hidden away from every label.
        worst_false_share: That share in the picture where it is largest, `worst_picture`.
        signs_spoilt: The labelled signs of which over a tenth is hidden needlessly.
    """

    identifiable_exposed: Rate
    judged_by_width: int
    false_share: float
    worst_false_share: float
    worst_picture: str | None
    signs_spoilt: Rate


def is_sign(class_name: str) -> bool:
    """Whether a class holds signs or shop names, which should stay readable."""
    return bool(_SIGN.fullmatch(strip_separators(class_name)))


def measure_headline(labelled: LabelledScenes, kept: Predictions, only: Kind | None) -> Headline:
    """Measure the headline of the boxes that are redacted, for all classes or `only` one."""
    scenes, truth, weight = labelled.scenes, labelled.truth, labelled.scene_weight
    identifiable, is_unstated = _find_identifiable(labelled.coco)
    rows = truth.counted & identifiable
    exposed = ~coverage.find_covered(scenes, truth, kept)
    # A box of a class that the file does not label may well lie on a real object.
    judged = [kind for kind in labelled.coco.kinds if only in (None, kind)]
    layers = _lay_over_labels(labelled, kept[np.isin(kept.kind, judged)])
    false_shares = _sum_false_shares(scenes, layers)
    worst = int(false_shares.argmax())
    signs = _read_signs(labelled)
    spoilt = _measure_hidden_shares(scenes, signs, layers) > SPOILING_SHARE + 1e-9
    return Headline(
        identifiable_exposed=estimate_rate(exposed[rows], labelled.weight[rows]),
        judged_by_width=int((truth.counted & is_unstated).sum()),
        false_share=float(np.average(false_shares, weights=weight)),
        worst_false_share=float(false_shares[worst]),
        worst_picture=_name_scene(labelled, worst) if false_shares[worst] else None,
        signs_spoilt=estimate_rate(spoilt, weight[signs.scene]),
    )


def _find_identifiable(labels: Coco) -> tuple[Mask, Mask]:
    """Find the labels that are identifiable, and those for which only their width says so."""
    axis = slices.attribute_axis(labels, "identifiable")
    for value in axis.values:
        if value not in (*_YES, *_NO, slices.UNKNOWN):
            raise InputError(
                f"{labels.source}: an attribute identifiable is {value!r}. Give true or false."
            )
    stated = np.array(axis.values, np.str_)[axis.codes]
    least_px = np.array([IDENTIFIABLE_WIDTH_PX.get(kind, 0) for kind in Kind])[labels.kind]
    is_unstated = stated == slices.UNKNOWN
    is_wide = boxes.sizes(labels.xyxy)[:, 0] >= least_px
    return np.where(is_unstated, is_wide, np.isin(stated, _YES)), is_unstated


def _lay_over_labels(labelled: LabelledScenes, kept: Predictions) -> Predictions:
    """Join the labels, with a margin, to the boxes. Only the boxes are marked as `kept`.

    The labels score highest, so the area that a box adds to those above it is its false area.
    """
    truth = labelled.truth
    # Dilation, or a box that is a little loose, is no false area.
    most_px = np.where(truth.crowd, _MOST_CROWD_MARGIN_PX, np.inf)[:, None]
    margin_px = np.clip(boxes.sizes(truth.xyxy) / 2, _LEAST_MARGIN_PX, most_px)
    rect = np.concatenate([truth.xyxy + np.hstack([-margin_px, margin_px]), kept.rect])
    is_box = np.arange(len(rect)) >= len(truth)
    scene, kind = np.append(truth.scene, kept.scene), np.append(truth.kind, kept.kind)
    return Predictions(scene, kind, rect, np.where(is_box, 0.0, 1.0), is_box, rect)


def _sum_false_shares(scenes: Scenes, layers: Predictions) -> Floats:
    shares = coverage.added_shares(scenes, layers) * layers.kept
    return np.asarray(np.bincount(layers.scene, shares, len(scenes)), np.float64)


def _measure_hidden_shares(scenes: Scenes, signs: SceneBoxes, layers: Predictions) -> Floats:
    """Measure the false area within each sign, by treating the sign as a picture of its own."""
    if not len(signs):
        return np.zeros(0)
    xyxy = scenes.clip_boxes(signs.scene, signs.xyxy).round()
    sign, row = scenes.find_overlaps(signs, xyxy, layers, layers.rect)
    rect = scenes.align_boxes(layers.scene[row], layers.rect[row], xyxy[sign])
    inside = replace(layers[row], scene=sign, rect=rect - np.tile(xyxy[sign, :2], 2))
    as_scenes = Scenes(
        image=scenes.image[signs.scene],
        frame=scenes.frame[signs.scene],
        size_wh=boxes.sizes(xyxy).astype(np.int64).clip(1),
        wraps=np.zeros(len(signs), np.bool_),
        time_s=scenes.time_s[signs.scene],
    )
    return _sum_false_shares(as_scenes, inside)


def _read_signs(labelled: LabelledScenes) -> SceneBoxes:
    """Read the signs of a label file, which its `Coco` leaves out."""
    labels = labelled.coco
    if not any(map(is_sign, labels.other_classes)):
        return labelled.truth[np.zeros(0, np.intp)]
    signs = _parse_signs(labels.source, [image.name for image in labels.images])
    scene = labelled.first_scene[signs.image] + signs.frame.clip(0)
    # A sign on a frame after the last one that has any other box has no scene.
    is_judged = ~signs.ignored & (scene < labelled.first_scene[signs.image + 1])
    return SceneBoxes(scene, signs.kind, signs.xyxy)[is_judged]


def _parse_signs(source: str, image_names: Collection[str]) -> Coco:
    raw = read_json(Path(source))
    # The reader keeps only the classes that are hidden, so the signs borrow the name of one.
    categories = [
        category | {"name": Kind.FACE.label if is_sign(category["name"]) else "other"}
        for category in raw["categories"]
    ]
    return join_video_frames(parse_coco(raw | {"categories": categories}, source), image_names)


def _name_scene(labelled: LabelledScenes, scene: int) -> str:
    image, frame = int(labelled.scenes.image[scene]), labelled.scenes.frame[scene]
    is_video = np.diff(labelled.first_scene)[image] > 1
    return labelled.coco.images[image].name + (f", frame {frame}" if is_video else "")
