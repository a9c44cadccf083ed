"""Exporting tiles to CVAT or Label Studio, importing their labels, and exporting training sets."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from streetveil.decide.edits import xywh_from_xyxy
from streetveil.errors import InputError, NotFoundError
from streetveil.files.coco import list_categories, make_annotation
from streetveil.files.documents import validate
from streetveil.files.storage import parse_location
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Rect
from streetveil.kinds import Kind
from streetveil.labelling import studio
from streetveil.labelling.dropped import read_kept_entries
from streetveil.labelling.misses import Effect, store_labels
from streetveil.labelling.recall import measure_labelling_recall
from streetveil.media.decoding import cut_out
from streetveil.pipeline.delivery import Delivery
from streetveil.workspace import rounds
from streetveil.workspace.rounds import Entry, Round
from streetveil.workspace.tiles import Label, LabelSource, Tile, label_corners

LABELS, PROPOSALS, TASKS = "labels.json", "proposals.json", "label-studio.json"
# A smaller time counts from the start of a drive, not from 1970.
_MIN_EPOCH_S = 1e9
_FILE_NAME = re.compile(r"tile-(\d{1,15})(-blind)?\.png$", re.IGNORECASE)
_TOOL_ATTRIBUTES = ("occluded", "rotation", "track_id", "keyframe", "source", "is_crowd")


@dataclass(frozen=True)
class Crop:
    """A window of an original, to be written as a picture of its own, and the labels on it."""

    file_name: str
    name: str
    frame: int
    window: Rect
    labels: Sequence[Label]
    sha256: str | None = None
    attributes: dict[str, Any] = field(default_factory=dict)

    @property
    def size_wh(self) -> tuple[int, int]:
        """The size of its picture."""
        return self.window[2] - self.window[0], self.window[3] - self.window[1]


def write_set(
    delivery: Delivery, folder: Path, name: str, crops: Sequence[Crop], info: dict[str, Any]
) -> dict[str, Any]:
    """Write unredacted crops and their COCO file to a private folder, and return the document."""
    delivery.private_folder(folder)
    images, annotations = list[dict[str, Any]](), list[dict[str, Any]]()
    picture_key = attrgetter("name", "frame")
    for (file, frame), group in groupby(sorted(crops, key=picture_key), picture_key):
        record = delivery.record(file)
        original = delivery.original(record)
        rgb = delivery.decode(record, original, frame)
        for crop in group:
            if record.input and crop.sha256 not in (None, record.input.sha256):
                raise InputError(f"{file}: it has changed since its tile was drawn. Draw again.")
            _, png = cv2.imencode(".png", cut_out(rgb, crop.window)[..., ::-1])
            parse_location(folder / "images" / crop.file_name).write(png.tobytes())
            (width, height), corner = crop.size_wh, "{},{}".format(*crop.window)
            origin = {"run": record.run, "picture": file, "picture_frame": frame, "corner": corner}
            if record.placement and record.placement.time_s > _MIN_EPOCH_S:
                origin["time"] = record.placement.time_s
            images.append({
                "id": len(images) + 1, "file_name": crop.file_name, "width": width,
                "height": height, "attributes": origin | crop.attributes,
            })  # fmt: skip
            annotations += _make_annotations(len(images), crop, record.canvas.wrap_px)
    numbered = [{"id": at} | annotation for at, annotation in enumerate(annotations, 1)]
    categories = list_categories()
    document = {"info": info, "images": images, "categories": categories, "annotations": numbered}
    parse_location(folder / name).write(json.dumps(document).encode())
    return document


def _make_annotations(image_id: int, crop: Crop, wrap_px: int | None) -> Iterator[dict[str, Any]]:
    window = np.array(crop.window, np.float64)
    moved = boxes.wrap_near(label_corners(crop.labels), window, wrap_px) - np.tile(window[:2], 2)
    confined = boxes.confine(moved, crop.size_wh, False)
    for label, xyxy in zip(crop.labels, confined, strict=True):
        if boxes.sizes(xyxy).min() >= 1:
            attributes = label.attributes | {"source": label.source}
            more = {"iscrowd": int(label.ignored), "attributes": attributes}
            yield make_annotation(image_id, label.kind, xyxy.tolist()) | more


def _make_crop(entry: Entry, labels: Sequence[Label], blind: bool = False) -> Crop:
    tile = entry.tile
    attributes = {} if blind else {"sampling_probability": tile.probability, "drawn_for": tile.why}
    file_name = f"tile-{entry.id}{'-blind' * blind}.png"
    return Crop(file_name, tile.name, tile.frame or 0, tile.window, labels, tile.sha256, attributes)


def proposed_labels(tile: Tile, sure: bool = True) -> list[Label]:
    """The proposals that a labeller starts from or, if `sure` is false, the weaker ones."""
    return [
        Label(label=Kind(box.kind).label, bbox=xywh_from_xyxy(box.xyxy), source="model-labelled")
        for box in tile.proposals
        if box.is_sure == sure
    ]


def export_tiles(delivery: Delivery, round_: Round, folder: Path) -> int:
    """Write a round's unlabelled tiles, with proposals except on blind tiles."""
    crops = []
    for entry in read_kept_entries(delivery, round_.id):
        if entry.blind_too and entry.blind is None:
            crops.append(_make_crop(entry, [], blind=True))
        if entry.assisted is None:
            crops.append(_make_crop(entry, proposed_labels(entry.tile)))
    document = write_set(delivery, folder, PROPOSALS, crops, {"labelled_by": "a model"})
    parse_location(folder / TASKS).write(json.dumps(list(studio.make_tasks(document))).encode())
    parse_location(folder / "label-studio.xml").write(studio.INTERFACE.encode())
    return len(crops)


def import_labels(
    delivery: Delivery, path: Path, source: LabelSource, reviewer: str
) -> tuple[int, Effect]:
    """Store the labels of a file whose pictures `export_tiles` wrote, and count those pictures.

    A box on a blind tile cannot have been assisted, so it counts as drawn.
    """
    coco, store = studio.read_labelled_tiles(path), delivery.store
    if coco.other_classes:
        raise InputError(f"{path}: it has the class {coco.other_classes[0]}. Use face and plate.")
    entries = (rounds.read_entries(store, round_.id) for round_ in rounds.read_rounds(store))
    known = {entry.id: entry.tile for entry in chain.from_iterable(entries)}
    labelled = []
    for image, rows in zip(coco.images, coco.rows_by_image, strict=False):
        match = _FILE_NAME.search(image.name)
        tile = match and known.get(int(match[1]))
        if not match or not tile:
            raise NotFoundError(f"{path}: {image.name} is no tile of this work folder. Remove it.")
        x0, y0, x1, y1 = tile.window
        if all(image.size_wh) and image.size_wh != (x1 - x0, y1 - y0):
            raise InputError(f"{path}: {image.name} has been resized. Label it at its own size.")
        labels = [
            {
                "label": Kind(coco.kind[row]).label,
                "bbox": xywh_from_xyxy(coco.xyxy[row] + (x0, y0, x0, y0)),
                "source": "drawn" if match[2] and source == "assisted" else source,
                "ignored": bool(coco.ignored[row]),
                "attributes": _filter_attributes(coco.attributes[row]),
            }
            for row in rows
        ]
        valid_labels = validate(list[Label], labels, path, image.name)
        labelled.append((int(match[1]), bool(match[2]), valid_labels))
    return len(labelled), store_labels(delivery, labelled, reviewer)


def _filter_attributes(attributes: Mapping[str, Any]) -> dict[str, str | bool]:
    return {
        name: value if isinstance(value, bool) else str(value)
        for name, value in attributes.items()
        if name not in _TOOL_ATTRIBUTES and value not in (None, "")
    }


def export_labels(delivery: Delivery, round_: Round | None, folder: Path) -> int:
    """Write the labelled tiles of a round, or else of all rounds that were mined for training."""
    store = delivery.store
    mined = [stored for stored in rounds.read_rounds(store) if stored.purpose == "training"]
    round_ids = [round_.id] if round_ else [stored.id for stored in mined]
    entries = [entry for number in round_ids for entry in read_kept_entries(delivery, number)]
    crops = [_make_crop(entry, entry.assisted) for entry in entries if entry.assisted is not None]
    if not crops:
        raise InputError(
            f"{delivery.work}: no tile of its present files is labelled yet. Use"
            " `streetveil review`, or `streetveil dataset import`."
        )
    sources = sorted({label.source for crop in crops for label in crop.labels})
    info = {
        "labelled_by": f"the operator's own labels: {', '.join(sources)}",
        "labelling_recall": measure_labelling_recall(entries).recall,
    }
    write_set(delivery, folder, LABELS, crops, info)
    return len(crops)
