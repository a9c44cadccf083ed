"""Labels and detections brought onto the same scenes. A mismatch is an error, never a zero."""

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
    """An attribute by its name in any case and spacing; None if it is absent or empty."""
    if name not in attributes:
        name = next(
            (key for key in attributes if strip_separators(key) == strip_separators(name)), name
        )
    return None if attributes.get(name) == "" else attributes.get(name)


def read_detections(path: Path, labels: Coco | None = None) -> Coco:
    """A COCO file, or the bare list of results that most detectors write for some labels."""
    raw = read_json(path)
    if isinstance(raw, list) and labels:
        listed = read_json(Path(labels.source))
        # The labels may leave out a class that the detector has.
        ids = {str(one.get("category_id")) for one in raw if isinstance(one, dict)}
        others = ids - {str(one["id"]) for one in listed["categories"]}
        categories = [*listed["categories"], *({"id": one, "name": one} for one in others)]
        raw = {"images": listed["images"], "categories": categories, "annotations": raw}
    return parse_coco(raw, str(path))


def is_appeal(attributes: Mapping[str, Any] | None) -> bool:
    """Whether some attributes mark an appeal, or another confirmed miss."""
    if not attributes:
        return False
    source = str(get_attribute(attributes, "source")).strip().casefold()
    return source == "appeal" or bool(attributes.get("never_for_evaluation"))


def refuse_appeals(labels: Coco) -> None:
    """Appeals are what the detector missed, so any rate measured on them is wrong."""
    every = (*labels.attributes, *(image.attributes for image in labels.images), labels.info)
    if any(map(is_appeal, every)):
        raise InputError(
            f"{labels.source}: it holds appeals or other confirmed misses, which are for training "
            "only. Evaluate on a set without them, such as `streetveil dataset split` writes."
        )


def select_kinds(
    labels: Coco, detected: frozenset[Kind], source: object, only: Kind | None
) -> tuple[Kind, ...]:
    """The classes that the labels have targets of, all of which the detections must know."""
    targets = ~labels.ignored & (boxes.sizes(labels.xyxy)[:, 0] >= MIN_WIDTH_PX)
    kinds = tuple(
        kind for kind in Kind if only in (None, kind) and (labels.kind[targets] == kind).any()
    )
    if not kinds:
        others = (
            f" Its classes are {', '.join(labels.other_classes[:5])}."
            if labels.other_classes
            else ""
        )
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
    """For each labelled image, its place among `others`: by name, or else by a unique ending."""
    exact = {image.name: at for at, image in enumerate(others)}
    by_leaf: dict[str, list[int]] = defaultdict(list)
    for place, image in enumerate(others):
        by_leaf[_leaf(image.name)].append(place)
    places = []
    for image in labels.images:
        at = exact.get(image.name)
        if at is None:
            name = unquote(image.name.replace("?d=", "/").partition("?")[0])
            alike = [
                one for one in by_leaf.get(_leaf(name), ()) if _end_alike(name, others[one].name)
            ]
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
        places.append(at)
    if len(set(places)) < len(places):
        raise InputError(
            f"{source}: two images of {labels.source} fit one name in it. Give both the same names."
        )
    return places


def _leaf(name: str) -> str:
    """A file's own name, without what Label Studio takes out of an upload's."""
    return re.sub(r"[^-\w.]", "", name.rpartition("/")[2].casefold().replace(" ", "_"))


def _end_alike(one: str, other: str) -> bool:
    """Whether two names agree in all the folders that both have."""
    folders = (name.casefold().split("/")[-2::-1] for name in (one, other))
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
        guess_sphere(size) is not None and get_attribute(one.attributes, "projection") != "flat"
        for size, one in zip(sizes_wh, labels.images, strict=True)
    ]
    time_s = np.full(len(image), np.nan)
    for at, times in times_s.items():
        time_s[first[at] : first[at] + len(times)] = times
    scenes = Scenes(
        image,
        frame,
        np.array(sizes_wh, np.int64).reshape(-1, 2)[image].clip(1),
        np.array(wraps, np.bool_)[image],
        time_s,
    )
    counted = (
        ~labels.ignored
        & (boxes.sizes(labels.xyxy)[:, 0] >= MIN_WIDTH_PX - 1e-6)
        & np.isin(labels.kind, kinds)
    )
    truth = Truth(
        first[labels.image] + labels.frame.clip(0),
        labels.kind,
        labels.xyxy,
        labels.ignored,
        counted,
    )
    image_weight = np.array([_weight(labels, one.attributes) for one in labels.images])
    weight = image_weight[labels.image] * [_weight(labels, one) for one in labels.attributes]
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
    labels: Coco, detections: Sequence[Coco], only: Kind | None, judged: bool
) -> tuple[LabelledScenes, list[Ints]]:
    """The labels on their scenes, and for each detections file the scene of each box, or -1.

    Unless they are to be `judged`, the labels only say which images there are.
    """
    sizes_wh, kinds = [one.size_wh for one in labels.images], tuple(Kind)
    frames, images = np.ones(len(labels.images), np.int64), []
    for coco in detections:
        kinds = select_kinds(labels, coco.kinds, coco.source, only) if judged else kinds
        places = pair_images(labels, coco.images, coco.source)
        sizes_wh = [
            max(size, coco.images[at].size_wh) for size, at in zip(sizes_wh, places, strict=True)
        ]
        image_of = np.full(len(coco.images), -1)
        image_of[places] = np.arange(len(places))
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
    """A detections file's boxes on their scenes. One without a score counts as certain."""
    score = np.nan_to_num(coco.score, nan=1.0)
    kept = score >= np.array(thresholds)[coco.kind]
    return Predictions(scene, coco.kind, coco.xyxy, score, kept, boxes.dilate(coco.xyxy, dilation))[
        scene >= 0
    ]
