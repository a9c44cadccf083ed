"""Label Studio's files: the tasks and the labelling interface for it, and its export."""

from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import unquote

import numpy as np
from pydantic import BaseModel, Field

from streetveil.errors import InputError
from streetveil.files.coco import Coco, parse_coco
from streetveil.files.documents import Lenient, read_json, validate
from streetveil.kinds import MAIN_KINDS, Kind

_STUDIO_BOX_KEYS = ("x", "y", "width", "height")
INTERFACE = f"""<View>
  <Image name="image" value="$image" zoom="true" zoomControl="true"/>
  <RectangleLabels name="label" toName="image" canRotate="false">
    {"".join(f'<Label value="{kind.label}"/>' for kind in MAIN_KINDS)}
  </RectangleLabels>
</View>
"""


class _Rectangle(Lenient):
    x: float
    y: float
    width: float
    height: float
    rotation: float = 0
    rectanglelabels: Annotated[list[str], Field(min_length=1)]


class _Result(BaseModel):
    original_width: int
    original_height: int
    value: _Rectangle


class _Annotation(BaseModel):
    result: list[_Result] = []
    was_cancelled: bool = False


class _TaskData(BaseModel):
    image: str


class _Task(BaseModel):
    data: _TaskData
    annotations: list[_Annotation] = []


def make_tasks(document: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """Make a task for each picture of a COCO document, with its boxes as predictions."""
    by_image = groupby(document["annotations"], lambda annotation: annotation["image_id"])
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
                "value": dict(zip(_STUDIO_BOX_KEYS, box["bbox"] * percents, strict=True))
                | {"rotation": 0, "rectanglelabels": [Kind(box["category_id"] - 1).label]},
            }
            for box in found.get(image["id"], ())
        ]
        yield {
            "data": {"image": f"/data/local-files/?d=images/{image['file_name']}"},
            "predictions": [{"result": results}] if results else [],
        }


def read_labelled_tiles(path: Path) -> Coco:
    """Read COCO, or Label Studio's own JSON. Of that, only finished tasks count."""
    raw = read_json(path)
    if isinstance(raw, list):
        raw = _convert_tasks(validate(list[_Task], raw, path))
        if not raw["images"]:
            raise InputError(
                f"{path}: no task in it is finished. Submit some, and export them as JSON."
            )
    coco = parse_coco(raw, str(path))
    has_empty_tiles = len(np.unique(coco.image)) < len(coco.images)
    if has_empty_tiles and coco.info.get("contributor") == "Label Studio":
        raise InputError(
            f"{path}: Label Studio's COCO cannot tell a tile without objects from one that nobody"
            " opened. Export the project in the format JSON instead."
        )
    return coco


def _convert_tasks(tasks: list[_Task]) -> dict[str, Any]:
    images, annotations = list[dict[str, Any]](), list[dict[str, Any]]()
    for task in tasks:
        for finished in [one for one in task.annotations if not one.was_cancelled][-1:]:
            number, size = len(images), dict[str, int | None](width=None, height=None)
            for result in finished.result:
                size = {"width": result.original_width, "height": result.original_height}
                name, bbox = result.value.rectanglelabels[0], _find_bbox(result)
                annotations.append({"image_id": number, "category_id": name, "bbox": bbox})
            images.append({"id": number, "file_name": unquote(task.data.image), **size})
    names = {box["category_id"] for box in annotations}
    categories = [{"id": name, "name": name} for name in names]
    return {"images": images, "categories": categories, "annotations": annotations}


def _find_bbox(result: _Result) -> list[float]:
    """A rectangle is in percent of the picture, and turned about its first corner."""
    box, pixels = result.value, np.array([result.original_width, result.original_height]) / 100
    cos, sin = np.cos(np.radians(box.rotation)), np.sin(np.radians(box.rotation))
    sides = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * (box.width, box.height) * pixels
    corners = (box.x, box.y) * pixels + sides @ [[cos, sin], [-sin, cos]]
    bbox: list[float] = np.concatenate([corners.min(0), np.ptp(corners, axis=0)]).round(6).tolist()
    return bbox
