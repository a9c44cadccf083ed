"""ONNX files of other makers: YuNet, known by its outputs, and YOLO, which needs a card."""

import hashlib
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray
from pydantic import Field

from streetveil.candidates import Candidates
from streetveil.detect.foreign import detector
from streetveil.detect.foreign.detector import ForeignModel, ForeignNetwork, corners_from_centres
from streetveil.detect.model import MAX_FILE_BYTES, Score
from streetveil.detect.runtime import Device, open_session
from streetveil.detect.views import TILE_PX, Tiling
from streetveil.errors import InputError, StreetveilError
from streetveil.files.documents import Strict, read_json, read_limited, require_version, validate
from streetveil.geometry.boxes import Boxes
from streetveil.kinds import AnyClassName, Kind

CARD_VERSION = 1
_YUNET_STRIDES_PX = (8, 16, 32)
_YUNET_OUTPUTS = [
    f"{part}_{stride}" for stride in _YUNET_STRIDES_PX for part in ("cls", "obj", "bbox")
]
_YUNET_THRESHOLD, _YOLO_THRESHOLD = 0.5, 0.25
_YOLO_PX, _PADDING_LEVEL = 640, 114
_SEE_DOCS = "See docs/models.md."

Layout = Literal["yolov8", "yolov5", "end-to-end"]


class YoloCard(Strict):
    """What a YOLO export finds. `classes` has names in order, or by their number."""

    format_version: int = CARD_VERSION
    classes: list[str | None] | dict[Annotated[int, Field(ge=0)], str]
    layout: Layout | None = None
    thresholds: dict[AnyClassName, Score] = Field(default_factory=dict)
    licence: str = "Not stated."

    @property
    def numbers(self) -> dict[Kind, list[int]]:
        """The model's class numbers for each of our classes."""
        pairs = enumerate(self.classes) if isinstance(self.classes, list) else self.classes.items()
        return detector.group_classes(pairs)


@dataclass(frozen=True, eq=False)
class OnnxModel(ForeignModel):
    """An ONNX file's contents, and its card unless it is YuNet."""

    path: Path
    graph: bytes
    card: YoloCard | None

    def load(self, device: Device, threads: int) -> ForeignNetwork:
        """Load its network, and try it on a blank picture."""
        try:
            session = open_session(self.graph, device, threads)
            network = _Yolo(session, self.card) if self.card else _Yunet(session)
            network.detect(np.zeros((64, 64, 3), np.uint8), 0.5)
        except InputError as error:
            raise InputError(f"{self.path}: {error} {_SEE_DOCS}") from error
        except StreetveilError:
            raise
        except Exception as error:  # ONNX Runtime's errors have no narrower base class.
            raise InputError(
                f"{self.path}: not a detector that Streetveil can run. {_SEE_DOCS}"
            ) from error
        return network


def read_onnx_model(path: Path) -> OnnxModel:
    """Read a model from its ONNX file or its card, which differ only in their suffix."""
    card_path, card = path.with_suffix(".json"), None
    if path.suffix.lower() == ".json":
        path, card_path = path.with_suffix(".onnx"), path
    graph = read_limited(path, MAX_FILE_BYTES)
    thresholds, terms = {Kind.FACE: _YUNET_THRESHOLD}, "YuNet: MIT licence."
    if card_path.is_file():
        card = validate(YoloCard, read_json(card_path), card_path)
        require_version(card.model_dump(), CARD_VERSION, card_path)
        thresholds = {
            kind: card.thresholds.get(kind.label, _YOLO_THRESHOLD) for kind in card.numbers
        }
        terms = card.licence
        if not thresholds:
            known = ", ".join(kind.label for kind in Kind)
            raise InputError(f"{card_path}: it has none of the classes {known}. {_SEE_DOCS}")
    elif not all(name.encode() in graph for name in _YUNET_OUTPUTS):
        raise InputError(
            f"{path}: it is neither a Streetveil model nor YuNet. For a YOLO export, write its"
            f' classes into {card_path.name} beside it, such as {{"classes": ["face", "plate"]}}.'
        )
    described = card.model_dump_json(include={"classes", "layout"}) if card else ""
    checksum = hashlib.sha256(graph + described.encode()).hexdigest()
    return OnnxModel(path.stem, checksum, terms, thresholds, path, graph, card)


class _OnnxNetwork(ForeignNetwork):
    """A network that takes one picture as planes, of a fixed size or of any."""

    def __init__(self, session: Any, usual_px: int) -> None:
        self._session, (self._input,) = session, session.get_inputs()
        height, width = self._input.shape[2:]
        is_fixed = isinstance(width, int) and isinstance(height, int)
        self._fixed_wh = (width, height) if is_fixed else None
        side_px = max(min(self._fixed_wh or [usual_px]), 128)
        self.tiling = Tiling(side_px, side_px // 4, side_px, side_px)

    def detect(self, rgb: NDArray[np.uint8], floor: float) -> Candidates:
        """Pad the view to the network's size, or if it is larger, shrink it first."""
        view_wh = rgb.shape[1], rgb.shape[0]
        width, height = self._fixed_wh or view_wh
        scale = min(width / view_wh[0], height / view_wh[1], 1)
        small = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        small = small[:height, :width]
        planes = np.full((1, 3, height, width), _PADDING_LEVEL, np.float32)
        planes[0, :, : small.shape[0], : small.shape[1]] = small.transpose(2, 0, 1)
        xyxy, scores = self._decode(planes)
        return detector.collect_boxes(xyxy / scale, scores, floor)

    def _run(self, planes: NDArray[np.float32], outputs: list[str]) -> list[NDArray[np.float32]]:
        typed = planes.astype(np.float16 if "float16" in self._input.type else np.float32)
        results = self._session.run(outputs, {self._input.name: typed})
        return [np.asarray(result[0], np.float32) for result in results]

    @abstractmethod
    def _decode(self, planes: NDArray[np.float32]) -> tuple[Boxes, Mapping[Kind, NDArray[Any]]]:
        """Run RGB planes of 0 to 255. Return N boxes, and their N scores for each class."""


class _Yunet(_OnnxNetwork):
    def __init__(self, session: Any) -> None:
        super().__init__(session, TILE_PX)

    def _decode(self, planes: NDArray[np.float32]) -> tuple[Boxes, Mapping[Kind, NDArray[Any]]]:
        outputs, centre_wh, scores = iter(self._run(planes[:, ::-1], _YUNET_OUTPUTS)), [], []
        for stride_px, face, objectness, box in zip(_YUNET_STRIDES_PX, *[outputs] * 3, strict=True):
            rows, columns = np.divmod(np.arange(len(box)), planes.shape[3] // stride_px)
            centres = box[:, :2] + np.column_stack([columns, rows])
            centre_wh.append(np.hstack([centres, np.exp(box[:, 2:])]) * stride_px)
            scores.append(np.sqrt(face.clip(0, 1) * objectness.clip(0, 1))[:, 0])
        return corners_from_centres(np.vstack(centre_wh)), {Kind.FACE: np.concatenate(scores)}


class _Yolo(_OnnxNetwork):
    def __init__(self, session: Any, card: YoloCard) -> None:
        super().__init__(session, _YOLO_PX)
        self._card, self._output = card, session.get_outputs()[0].name

    def _decode(self, planes: NDArray[np.float32]) -> tuple[Boxes, Mapping[Kind, NDArray[Any]]]:
        (table,), layout = self._run(planes / np.float32(255), [self._output]), self._card.layout
        numbers, is_by_column = self._card.numbers, table.shape[0] < table.shape[1]
        if layout is None and not is_by_column:
            raise InputError('its output has a row for each box, so its card needs a "layout".')
        table = table.T if is_by_column and layout != "end-to-end" else table
        if layout == "end-to-end":
            xyxy, score, number = table[:, :4].astype(np.float64), table[:, 4], table[:, 5]
            scores = {kind: score * np.isin(number, own) for kind, own in numbers.items()}
        else:
            xyxy = corners_from_centres(table)
            by_class = table[:, 5:] * table[:, 4:5] if layout == "yolov5" else table[:, 4:]
            if max(map(max, numbers.values())) >= by_class.shape[1]:
                raise InputError(f"it has {by_class.shape[1]} classes, and its card names more.")
            scores = {kind: by_class[:, own].max(1) for kind, own in numbers.items()}
        if any(own.min(initial=0) < -0.01 or own.max(initial=0) > 1.01 for own in scores.values()):
            raise InputError('its scores are not from 0 to 1. Check the "layout" in its card.')
        # Some exports give boxes as shares of the picture.
        is_shares = np.abs(table[:, :4]).max(initial=0) <= 2
        return xyxy * (np.tile(planes.shape[:1:-1], 2) if is_shares else 1), scores
