"""Tiles and their labels as files: out to CVAT or Label Studio, back in, and out to training."""

import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from streetveil.errors import InputError, NotFoundError
from streetveil.files.coco import CATEGORIES, make_annotation, read_coco
from streetveil.files.documents import validate
from streetveil.files.storage import parse_location
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Rect
from streetveil.kinds import Kind
from streetveil.media.decoding import cut_out, decode_upright
from streetveil.review.delivery import Delivery
from streetveil.review.editor import xywh_from_xyxy
from streetveil.workspace import rounds
from streetveil.workspace.rounds import Entry, Round
from streetveil.workspace.tiles import Label, LabelSource, Tile, label_corners

LABELS, PROPOSALS, TASKS = "labels.json", "proposals.json", "label-studio.json"
# A smaller time counts from the start of a drive, not from 1970.
_LEAST_DATED_S = 1e9
_FILE_NAME = re.compile(r"tile-(\d{1,15})(-blind)?\.png$", re.IGNORECASE)
_TOOLS_OWN_ATTRIBUTES = ("occluded", "rotation", "track_id", "keyframe", "source")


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
    delivery: Delivery, folder: Path, name: str, cuttings: Sequence[Crop], info: dict[str, Any]
) -> dict[str, Any]:
    """Write pictures into `images`, and return their COCO file. They are originals: private."""
    delivery.private_folder(folder)
    images, annotations = list[dict[str, Any]](), list[dict[str, Any]]()
    for (file, frame), group in groupby(sorted(cuttings, key=_picture_of), _picture_of):
        record = delivery.record(file)
        rgb = decode_upright(
            delivery.original(record), frame, delivery.frame(record, frame)[1].time_s
        )
        for one in group:
            if record.input and one.sha256 not in (None, record.input.sha256):
                raise InputError(f"{file}: it has changed since its tile was drawn. Draw again.")
            _, png = cv2.imencode(".png", cut_out(rgb, one.window)[..., ::-1])
            parse_location(folder / "images" / one.file_name).write(png.tobytes())
            (width, height), corner = one.size_wh, "{},{}".format(*one.window)
            whence = {"run": record.run, "picture": file, "picture_frame": frame, "corner": corner}
            if record.placement and record.placement.time_s > _LEAST_DATED_S:
                whence["time"] = record.placement.time_s
            images.append({
                "id": len(images) + 1, "file_name": one.file_name, "width": width, "height": height,
                "attributes": whence | one.attributes,
            })  # fmt: skip
            annotations += _annotations(len(images), one, record.canvas.wrap_px)
    numbered = [{"id": at} | one for at, one in enumerate(annotations, 1)]
    document = {"info": info, "images": images, "categories": CATEGORIES, "annotations": numbered}
    parse_location(folder / name).write(json.dumps(document).encode())
    return document


def _picture_of(cutting: Crop) -> tuple[str, int]:
    return cutting.name, cutting.frame


def _annotations(image_id: int, cutting: Crop, wrap_px: int | None) -> Iterator[dict[str, Any]]:
    window = np.array(cutting.window, np.float64)
    moved = boxes.wrap_near(label_corners(cutting.labels), window, wrap_px) - np.tile(window[:2], 2)
    for label, xyxy in zip(
        cutting.labels, boxes.confine(moved, cutting.size_wh, False), strict=True
    ):
        if boxes.sizes(xyxy).min() >= 1:
            more = {
                "iscrowd": int(label.ignored),
                "attributes": label.attributes | {"source": label.source},
            }
            yield make_annotation(image_id, label.kind, xyxy.tolist()) | more


def _cutting(entry: Entry, labels: Sequence[Label], blind: bool = False) -> Crop:
    tile = entry.tile
    attributes = {"sampling_probability": tile.probability, "drawn_for": tile.why}
    return Crop(
        f"tile-{entry.id}{'-blind' * blind}.png", tile.name, tile.frame or 0, tile.window, labels,
        tile.sha256, {} if blind else attributes,
    )  # fmt: skip


def proposed_labels(tile: Tile, sure: bool = True) -> list[Label]:
    """The proposals that a labeller starts from, or else the weaker ones."""
    return [
        Label(label=Kind(one.kind).label, bbox=xywh_from_xyxy(one.xyxy), source="model-labelled")
        for one in tile.proposals
        if one.is_sure == sure
    ]


def export_tiles(delivery: Delivery, round_: Round, folder: Path) -> int:
    """Write what a round still needs labelled, with proposals except for blind tiles."""
    cuttings = []
    for entry in rounds.read_entries(delivery.store, round_.id):
        cuttings += [_cutting(entry, [], True)] * (entry.blind_too and entry.blind is None)
        cuttings += [_cutting(entry, proposed_labels(entry.tile))] * (entry.assisted is None)
    document = write_set(delivery, folder, PROPOSALS, cuttings, {"labelled_by": "a model"})
    parse_location(folder / TASKS).write(json.dumps(list(_label_studio_tasks(document))).encode())
    return len(cuttings)


def _label_studio_tasks(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    by_image = groupby(document["annotations"], lambda one: one["image_id"])
    found = {number: list(group) for number, group in by_image}
    for image in document["images"]:
        percents = 100 / np.tile([image["width"], image["height"]], 2)
        results = [
            {
                "from_name": "label",
                "to_name": "image",
                "type": "rectanglelabels",
                "original_width": image["width"],
                "original_height": image["height"],
                "value": dict(
                    zip(("x", "y", "width", "height"), one["bbox"] * percents, strict=True)
                )
                | {"rotation": 0, "rectanglelabels": [Kind(one["category_id"] - 1).label]},
            }
            for one in found.get(image["id"], ())
        ]
        yield {
            "data": {"image": f"/data/local-files/?d=images/{image['file_name']}"},
            "predictions": [{"result": results}] if results else [],
        }


def import_labels(delivery: Delivery, path: Path, source: LabelSource, reviewer: str) -> int:
    """Store the labels of a COCO file whose pictures `export_tiles` wrote. Returns their number.

    A box on a blind tile cannot have been assisted, so it counts as drawn.
    """
    coco, store = read_coco(path), delivery.store
    if coco.other_classes:
        raise InputError(f"{path}: it has the class {coco.other_classes[0]}. Use face and plate.")
    known = {
        e.id: e.tile for r in rounds.read_rounds(store) for e in rounds.read_entries(store, r.id)
    }
    jobs = []
    for image, rows in zip(coco.images, coco.rows_by_image, strict=False):
        named = _FILE_NAME.search(image.name)
        tile = named and known.get(int(named[1]))
        if not named or not tile:
            raise NotFoundError(f"{path}: {image.name} is no tile of this work folder. Remove it.")
        x0, y0, x1, y1 = tile.window
        if all(image.size_wh) and image.size_wh != (x1 - x0, y1 - y0):
            raise InputError(f"{path}: {image.name} has been resized. Label it at its own size.")
        labels = [
            {
                "label": Kind(coco.kind[row]).label,
                "bbox": xywh_from_xyxy(coco.xyxy[row] + (x0, y0, x0, y0)),
                "source": "drawn" if named[2] and source == "assisted" else source,
                "ignored": bool(coco.ignored[row]),
                "attributes": dict(_slice_values(coco.attributes[row].items())),
            }
            for row in rows
        ]
        jobs.append(
            (int(named[1]), bool(named[2]), validate(list[Label], labels, path, image.name))
        )
    rounds.add_labels(store, jobs, reviewer)
    return len(jobs)


def _slice_values(attributes: Iterable[tuple[str, Any]]) -> Iterator[tuple[str, str | bool]]:
    for name, value in attributes:
        if name not in _TOOLS_OWN_ATTRIBUTES and value not in (None, ""):
            yield name, value if isinstance(value, bool) else str(value)


def export_labels(delivery: Delivery, round_: Round | None, folder: Path) -> int:
    """Write the labelled tiles of a round, or else of all rounds that were mined for training."""
    mined = [one for one in rounds.read_rounds(delivery.store) if one.purpose == "training"]
    chosen = [round_] if round_ else mined
    entries = [entry for one in chosen for entry in rounds.read_entries(delivery.store, one.id)]
    cuttings = [_cutting(one, one.assisted) for one in entries if one.assisted is not None]
    if not cuttings:
        raise InputError(
            f"{delivery.work}: no tile is labelled yet. Use `streetveil review`, or "
            "`streetveil dataset import`."
        )
    sources = sorted({label.source for one in cuttings for label in one.labels})
    info = {
        "labelled_by": f"the operator's own labels: {', '.join(sources)}",
        "labelling_recall": rounds.labelling_recall(entries).recall,
    }
    write_set(delivery, folder, LABELS, cuttings, info)
    return len(cuttings)
