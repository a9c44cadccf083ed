"""Pairing labels with detections by scene. A mismatch raises an error instead of scoring zero."""

import math
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np

from streetveil.errors import InputError
from streetveil.evaluate.scenes import Floats, Ints, Predictions, Scenes, Truth
from streetveil.files.coco import Coco, CocoImage, parse_coco, strip_separators
from streetveil.files.documents import read_json
from streetveil.geometry import boxes
from streetveil.geometry.sphere import guess_sphere
from streetveil.kinds import MIN_WIDTH_PX, ClassThresholds, Kind

MAX_SCENES = 20_000_000
PROBABILITY = "sampling_probability"
# Label Studio puts this before the name of each file that was uploaded to it.
_UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}(-|__)")


@dataclass(frozen=True, eq=False)
class LabelledScenes:
    """A label file on its scenes. `weight` is one over each label's sampling probability."""

    coco: Coco
    kinds: tuple[Kind, ...]
    scenes: Scenes
    first_scene: Ints  # Of each image.
    truth: Truth
    weight: Floats
    scene_weight: Floats


def get_attribute(attributes: Mapping[str, Any], name: str) -> Any:
    """Get an attribute by its name in any case and spacing; None if it is absent or empty."""
    if name not in attributes:
        wanted = strip_separators(name)
        name = next((key for key in attributes if strip_separators(key) == wanted), name)
    return None if attributes.get(name) == "" else attributes.get(name)


def read_detections(path: Path, labels: Coco | None = None) -> Coco:
    """Read a COCO file, or the bare list of results that most detectors write for `labels`."""
    raw = read_json(path)
    if isinstance(raw, list) and labels:
        listed = read_json(Path(labels.source))
        # The labels may leave out a class that the detector has.
        ids = {str(result.get("category_id")) for result in raw if isinstance(result, dict)}
        others = ids - {str(category["id"]) for category in listed["categories"]}
        categories = [*listed["categories"], *({"id": id_, "name": id_} for id_ in others)]
        raw = {"images": listed["images"], "categories": categories, "annotations": raw}
    return parse_coco(raw, str(path))


def is_appeal(attributes: Mapping[str, Any] | None) -> bool:
    """Whether some attributes mark an appeal, or another confirmed miss."""
    if not attributes:
        return False
    source = str(get_attribute(attributes, "source")).strip().casefold()
    return source == "appeal" or bool(attributes.get("never_for_evaluation"))


def refuse_appeals(labels: Coco) -> None:
    """Reject labels with appeals: those are known misses, so they would bias every rate."""
    every = (*labels.attributes, *(image.attributes for image in labels.images), labels.info)
    if any(map(is_appeal, every)):
        raise InputError(
            f"{labels.source}: it holds appeals or other confirmed misses, which are for training "
            "only. Evaluate on a set without them, such as `streetveil dataset split` writes."
        )


def select_kinds(
    labels: Coco, detected: frozenset[Kind], source: object, only: Kind | None
) -> tuple[Kind, ...]:
    """Select the classes that have labelled targets. Raise if the detections lack any of them."""
    targets = ~labels.ignored & (boxes.sizes(labels.xyxy)[:, 0] >= MIN_WIDTH_PX)
    kinds = tuple(
        kind for kind in Kind if only in (None, kind) and (labels.kind[targets] == kind).any()
    )
    if not kinds:
        names = labels.other_classes[:5]
        others = f" Its classes are {', '.join(names)}." if names else ""
        raise InputError(
            f"{labels.source}: it labels no {only.label if only is not None else 'face or plate'}"
            f" of {MIN_WIDTH_PX} px or more.{others} Name the classes face and plate, and give"
            " boxes in pixels."
        )
    for kind in kinds:
        if kind not in detected:
            raise InputError(
                f"{source}: it has no class named {kind.label}, which {labels.source} labels. "
                "Rename its class, or judge the other one alone with --class."
            )
    return kinds


def pair_images(labels: Coco, others: Sequence[CocoImage], source: object) -> list[int]:
    """Find each labelled image's index in `others`: by name, or else by a unique path suffix."""
    exact = {image.name: at for at, image in enumerate(others)}
    by_leaf: dict[str, list[int]] = defaultdict(list)
    for index, image in enumerate(others):
        by_leaf[_leaf(image.name)].append(index)
    indices = []
    for image in labels.images:
        at = exact.get(image.name)
        if at is None:
            name = unquote(image.name.replace("?d=", "/").partition("?")[0])
            same_leaf = by_leaf.get(_leaf(name), ())
            alike = [index for index in same_leaf if _folders_agree(name, others[index].name)]
            if not alike and _UPLOAD_PREFIX.match(_leaf(name)):
                alike = by_leaf.get(_UPLOAD_PREFIX.sub("", _leaf(name)), [])
            if len(alike) != 1:
                example = f" (it has {others[0].name})" if others else ""
                raise InputError(
                    f"{source}: it does not list {image.name}, which {labels.source}"
                    f" labels{example}. Detect on every labelled file, under the same names."
                )
            at = alike[0]
        if all(image.size_wh) and all(others[at].size_wh) and image.size_wh != others[at].size_wh:
            raise InputError(
                "{}: {} is {} x {} here, but {} x {} in {}. Both must describe the upright picture"
                " at its own size.".format(
                    source, image.name, *others[at].size_wh, *image.size_wh, labels.source
                )
            )
        indices.append(at)
    if len(set(indices)) < len(indices):
        raise InputError(
            f"{source}: two images of {labels.source} fit one name in it. Give both the same names."
        )
    return indices


def _leaf(name: str) -> str:
    """A file's base name, without the characters that Label Studio removes on upload."""
    return re.sub(r"[^-\w.]", "", name.rpartition("/")[2].casefold().replace(" ", "_"))


def _folders_agree(name: str, other: str) -> bool:
    """Whether two names agree in all the folders that both have."""
    folders = (path.casefold().split("/")[-2::-1] for path in (name, other))
    return all(first == second for first, second in zip(*folders, strict=False))


def lay_out_scenes(
    labels: Coco,
    kinds: tuple[Kind, ...],
    sizes_wh: Sequence[tuple[int, int]],
    frames: Sequence[int],
    times_s: Mapping[int, Sequence[float]],
) -> LabelledScenes:
    """Lay out the labels, given each image's size, least number of frames and known times."""
    counts = np.maximum(frames, 1)
    np.maximum.at(counts, labels.image, labels.frame + 1)
    if counts.sum() > MAX_SCENES:
        raise InputError(f"{labels.source}: over {MAX_SCENES:,} frames. Evaluate it in parts.")
    first = np.concatenate([[0], np.cumsum(counts)])
    image = np.repeat(np.arange(len(counts)), counts)
    frame = np.arange(len(image)) - first[image]
    wraps = [
        guess_sphere(size) is not None and get_attribute(entry.attributes, "projection") != "flat"
        for size, entry in zip(sizes_wh, labels.images, strict=True)
    ]
    time_s = np.full(len(image), np.nan)
    for at, times in times_s.items():
        time_s[first[at] : first[at] + len(times)] = times
    size_wh = np.array(sizes_wh, np.int64).reshape(-1, 2)[image].clip(1)
    scenes = Scenes(image, frame, size_wh, np.array(wraps, np.bool_)[image], time_s)
    wide_enough = boxes.sizes(labels.xyxy)[:, 0] >= MIN_WIDTH_PX - 1e-6
    counted = ~labels.ignored & wide_enough & np.isin(labels.kind, kinds)
    scene = first[labels.image] + labels.frame.clip(0)
    truth = Truth(scene, labels.kind, labels.xyxy, labels.ignored, counted)
    image_weight = np.array([_weight(labels, entry.attributes) for entry in labels.images])
    box_weight = [_weight(labels, attributes) for attributes in labels.attributes]
    weight = image_weight[labels.image] * box_weight
    return LabelledScenes(labels, kinds, scenes, first, truth, weight, image_weight[image])


def _weight(labels: Coco, attributes: Mapping[str, Any]) -> float:
    value = get_attribute(attributes, PROBABILITY) if attributes else None
    try:
        probability = 1.0 if value is None else float(value)
    except (TypeError, ValueError):
        probability = math.nan
    if not 1e-12 <= probability <= 1:
        raise InputError(
            f"{labels.source}: a {PROBABILITY} is {value!r}. Give a number above 0, up to 1."
        )
    return 1 / probability


def pair_files(
    labels: Coco, detections: Sequence[Coco], only: Kind | None, has_labels: bool
) -> tuple[LabelledScenes, list[Ints]]:
    """Lay out the labels, and give the scene of each box of each detections file, or -1.

    If `has_labels` is false, the labels are used only as a list of images.
    """
    sizes_wh, kinds = [entry.size_wh for entry in labels.images], tuple(Kind)
    frames, images = np.ones(len(labels.images), np.int64), []
    for coco in detections:
        kinds = select_kinds(labels, coco.kinds, coco.source, only) if has_labels else kinds
        indices = pair_images(labels, coco.images, coco.source)
        sizes_wh = [
            max(size, coco.images[at].size_wh) for size, at in zip(sizes_wh, indices, strict=True)
        ]
        image_of = np.full(len(coco.images), -1)
        image_of[indices] = np.arange(len(indices))
        images.append(image := image_of[coco.image])
        np.maximum.at(frames, image[image >= 0], coco.frame[image >= 0] + 1)
        if (
            len(coco.frame)
            and len(labels.frame)
            and (coco.frame[image >= 0] >= 0).any() > (labels.frame >= 0).any()
        ):
            raise InputError(
                f"{labels.source}: its boxes have no frame, but those of {coco.source} do. Add"
                " them."
            )
        if (image >= 0).any() and (labels.frame >= 0).any() > (coco.frame >= 0).any():
            raise InputError(
                f"{coco.source}: its boxes have no frame, but those of {labels.source} do. Add"
                " them."
            )
    labelled = lay_out_scenes(labels, kinds, sizes_wh, frames.tolist(), {})
    first = labelled.first_scene
    return labelled, [
        np.where(i >= 0, first[i] + coco.frame.clip(0), -1)
        for i, coco in zip(images, detections, strict=True)
    ]


def make_predictions(
    coco: Coco, scene: Ints, thresholds: ClassThresholds, dilation: float
) -> Predictions:
    """Turn a detections file into predictions. A box without a score gets a score of 1."""
    score = np.nan_to_num(coco.score, nan=1.0)
    kept = score >= np.array(thresholds)[coco.kind]
    rect = boxes.dilate(coco.xyxy, dilation)
    return Predictions(scene, coco.kind, coco.xyxy, score, kept, rect)[scene >= 0]
