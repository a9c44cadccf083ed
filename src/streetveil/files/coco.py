"""COCO JSON, the format of labels and detections, read into columns."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Annotated, Any, NotRequired

import numpy as np
from numpy.typing import NDArray
from pydantic import Field
from typing_extensions import TypedDict

from streetveil.errors import InputError
from streetveil.files.documents import read_json, validate
from streetveil.kinds import MAIN_KINDS, Kind, parse_kind

_NO_ATTRIBUTES: Mapping[str, Any] = {}
_CVAT_FRAME = re.compile(r"(?i)(?:^|/)frame_(\d{6,9})(?:\.png|\.jpe?g)?$")

_Id = int | str
_Pixel = Annotated[float, Field(ge=-1e7, le=1e7)]
_Length = Annotated[float, Field(ge=0, le=1e7)]
_Count = Annotated[int, Field(ge=0, le=2**31 - 1)]


class _Image(TypedDict):
    id: _Id
    file_name: str
    # Label Studio leaves the size of a picture without labels empty.
    width: Annotated[int, Field(ge=0, le=1e7)] | None
    height: Annotated[int, Field(ge=0, le=1e7)] | None
    attributes: NotRequired[dict[str, Any] | None]


class _Category(TypedDict):
    id: _Id
    name: str


class _Annotation(TypedDict):
    image_id: _Id
    category_id: _Id
    bbox: tuple[_Pixel, _Pixel, _Length, _Length]
    score: NotRequired[Annotated[float, Field(ge=0, le=1)] | None]
    confidence: NotRequired[Any]
    iscrowd: NotRequired[bool | None]
    frame: NotRequired[_Count | None]
    track_id: NotRequired[_Id | None]
    attributes: NotRequired[dict[str, Any] | None]


class _Document(TypedDict):
    images: list[_Image]
    categories: list[_Category]
    annotations: list[_Annotation]


@dataclass(frozen=True)
class CocoImage:
    """One picture or video. `name` is relative to the input folder, with forward slashes."""

    name: str
    size_wh: tuple[int, int]
    attributes: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class Coco:
    """A COCO file. The arrays have one row for each box of a face or plate.

    Attributes:
        kinds: The classes that the file labels. Objects of any other class may be unlabelled.
        other_classes: Names of classes that have boxes but are neither face nor plate.
        image: Index into `images`.
        score: NaN where the box has none.
        ignored: Regions that count neither for nor against a detector (`iscrowd`).
        frame: -1 where the box has none.
        track: Dense index of the box's `track_id`, -1 where it has none.
    """

    source: str
    info: Mapping[str, Any]
    images: tuple[CocoImage, ...]
    kinds: frozenset[Kind]
    other_classes: tuple[str, ...]
    image: NDArray[np.int64]
    kind: NDArray[np.int64]
    xyxy: NDArray[np.float64]
    score: NDArray[np.float64]
    ignored: NDArray[np.bool_]
    frame: NDArray[np.int64]
    track: NDArray[np.int64]
    attributes: tuple[Mapping[str, Any], ...]

    @cached_property
    def rows_by_image(self) -> list[NDArray[np.intp]]:
        """For each image, the rows of its boxes, in the file's order."""
        order = np.argsort(self.image, kind="stable")
        return np.split(order, np.searchsorted(self.image[order], range(1, len(self.images))))

    @cached_property
    def index_by_name(self) -> dict[str, int]:
        """The index of each image in `images`."""
        return {image.name: index for index, image in enumerate(self.images)}


def list_categories(kinds: Iterable[Kind] = MAIN_KINDS) -> list[dict[str, Any]]:
    """Make the COCO categories of some classes."""
    return [{"id": kind + 1, "name": kind.label} for kind in kinds]


def make_annotation(image_id: int, kind: int, xyxy: Sequence[float]) -> dict[str, Any]:
    """Make the COCO annotation of a box, without its `id`."""
    x0, y0, x1, y1 = (float(edge) for edge in xyxy)
    bbox = [round(value, 2) for value in (x0, y0, x1 - x0, y1 - y0)]
    ids = {"image_id": image_id, "category_id": int(kind) + 1}
    area = round(bbox[2] * bbox[3], 2)
    return ids | {"bbox": bbox, "area": area, "iscrowd": 0, "segmentation": []}


def normalise_file_name(file_name: str) -> str:
    """Normalise a relative path to NFC with forward slashes, whichever system wrote it."""
    return unicodedata.normalize("NFC", file_name.replace("\\", "/")).removeprefix("./")


@lru_cache(maxsize=1024)
def strip_separators(name: str) -> str:
    """Case-fold a name, and remove its spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]", "", name.casefold())


def normalise_value(value: object) -> str:
    """Convert an attribute's value to case-folded text, in which 1.0 becomes 1."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    return unicodedata.normalize("NFKC", str(value)).strip().casefold()


def read_coco(path: Path, wanted: Collection[Kind] = MAIN_KINDS) -> Coco:
    """Read labels or detections. Boxes of classes that are not `wanted` are left out.

    Raises:
        InputError: The file is not COCO, or contradicts itself.
    """
    return parse_coco(read_json(path), str(path), wanted)


def parse_coco(raw: Any, source: str, wanted: Collection[Kind] = MAIN_KINDS) -> Coco:
    """Check a parsed COCO document and turn it into columns."""
    if not isinstance(raw, dict):
        raise InputError(
            f"{source}: not a COCO document. "
            'Give an object with "images", "categories" and "annotations".'
        )
    if isinstance(annotations := raw.get("annotations"), list):
        raw = raw | {"annotations": [box for box in annotations if not _is_placeholder(box)]}
    document = validate(_Document, raw, source)
    info = raw["info"] if isinstance(raw.get("info"), dict) else {}
    del raw, annotations  # A million boxes take half a gigabyte in each form.
    images = tuple(
        CocoImage(
            normalise_file_name(image["file_name"]),
            (image["width"] or 0, image["height"] or 0),
            image.get("attributes") or {},
        )
        for image in document["images"]
    )
    _require_distinct(source, "file_name", [image.name for image in images])
    _require_distinct(source, "image id", [str(image["id"]) for image in document["images"]])
    _require_distinct(source, "category id", [str(entry["id"]) for entry in document["categories"]])
    index_by_id = {str(image["id"]): index for index, image in enumerate(document["images"])}
    names = {str(entry["id"]): entry["name"] for entry in document["categories"]}
    parsed = {key: parse_kind(name, wanted) for key, name in names.items()}
    kinds = {key: kind for key, kind in parsed.items() if kind is not None}

    boxes, others = [], set()
    for number, box in enumerate(document["annotations"]):
        category = str(box["category_id"])
        if str(box["image_id"]) not in index_by_id or category not in names:
            raise InputError(
                f"{source}: annotations.{number} names an image or category that the file "
                "does not list. Export the file again, whole."
            )
        if category in kinds:
            boxes.append(box)
        else:
            others.add(names[category])

    xywh = np.array([_read_bbox(box) for box in boxes], np.float64).reshape(-1, 4)
    frames = (box.get("frame") for box in boxes)
    tracks: dict[str, int] = {}
    return Coco(
        source=source,
        info=info,
        images=images,
        kinds=frozenset(kinds.values()),
        other_classes=tuple(sorted(others)),
        image=np.array([index_by_id[str(box["image_id"])] for box in boxes], np.int64),
        kind=np.array([kinds[str(box["category_id"])] for box in boxes], np.int64),
        # Rounding removes the floating-point error of x + width and y + height.
        xyxy=np.hstack([xywh[:, :2], xywh[:, :2] + xywh[:, 2:]]).round(8),
        score=np.array([_read_score(box) for box in boxes], np.float64),
        ignored=np.array([_is_crowd(box) for box in boxes], np.bool_),
        frame=np.array([-1 if frame is None else frame for frame in frames], np.int64),
        track=np.array([_assign_track_index(box, tracks) for box in boxes], np.int64),
        attributes=tuple(box.get("attributes") or _NO_ATTRIBUTES for box in boxes),
    )


def _is_placeholder(box: Any) -> bool:
    """Whether this is the empty annotation that Label Studio may give an unlabelled picture."""
    return isinstance(box, dict) and box.get("category_id") is None and box.get("bbox") == []


def _read_bbox(box: _Annotation) -> tuple[float, float, float, float]:
    """CVAT gives a turned box as it was before turning. Return the upright box around it."""
    rotation = (box.get("attributes") or _NO_ATTRIBUTES).get("rotation")
    if not isinstance(rotation, int | float) or not 0 < abs(rotation) <= 3600:
        return box["bbox"]
    (x, y, width, height), angle = box["bbox"], math.radians(rotation)
    cos, sin = abs(math.cos(angle)), abs(math.sin(angle))
    across, down = width * cos + height * sin, width * sin + height * cos
    return x + (width - across) / 2, y + (height - down) / 2, across, down


def _is_crowd(box: _Annotation) -> bool:
    flag = (box.get("attributes") or _NO_ATTRIBUTES).get("is_crowd")
    return bool(box.get("iscrowd")) or str(flag).casefold() in ("true", "1")


def join_video_frames(coco: Coco, names: Collection[str]) -> Coco:
    """CVAT lists each frame of a video as a picture. Join them, if `names` has just that video."""
    matches = [_CVAT_FRAME.search(image.name) for image in coco.images]
    if len(names) != 1 or not matches or not all(matches) or any(map(_CVAT_FRAME.search, names)):
        return coco
    frames = np.array([int(match[1]) for match in matches if match], np.int64)
    video = replace(coco.images[0], name=next(iter(names)))
    return replace(coco, images=(video,), image=0 * coco.image, frame=frames[coco.image])


def _read_score(box: _Annotation) -> float | None:
    if (score := box.get("score")) is not None:
        return score
    # CVAT writes the score among the attributes, and some detectors call it `confidence`.
    score = (box.get("attributes") or _NO_ATTRIBUTES).get("score", box.get("confidence"))
    return score if isinstance(score, int | float) and 0 <= score <= 1 else None


def _assign_track_index(box: _Annotation, tracks: dict[str, int]) -> int:
    # CVAT writes the track among the attributes.
    track_id = box.get("track_id", (box.get("attributes") or _NO_ATTRIBUTES).get("track_id"))
    return -1 if track_id is None else tracks.setdefault(str(track_id), len(tracks))


def _require_distinct(source: str, what: str, values: list[str]) -> None:
    for value, count in Counter(values).most_common(1):
        if count > 1:
            raise InputError(f"{source}: {what} {value!r} occurs {count} times. Keep one.")
