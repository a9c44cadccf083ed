"""ONNX files of other makers: YuNet, known by its outputs, and exports in the style of YOLO."""

import hashlib
from abc import abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.foreign import detector, yolo_card
from streetveil.detect.foreign.detector import (
    Findings,
    ForeignModel,
    ForeignNetwork,
    corners_from_centres,
)
from streetveil.detect.foreign.yolo_card import Export, YoloCard
from streetveil.detect.foreign.yolo_output import choose_reader
from streetveil.detect.model import MAX_FILE_BYTES
from streetveil.detect.runtime import Device, open_session, read_properties, require_numbers
from streetveil.detect.views import TILE_PX, Tiling
from streetveil.errors import InputError, StreetveilError
from streetveil.files.documents import read_limited
from streetveil.geometry.boxes import Boxes
from streetveil.kinds import Kind

_YUNET_STRIDES_PX = (8, 16, 32)
_YUNET_OUTPUTS = [
    f"{part}_{stride}" for stride in _YUNET_STRIDES_PX for part in ("cls", "obj", "bbox")
]
_YUNET_THRESHOLD, _YOLO_THRESHOLD = 0.5, 0.25
_PADDING_LEVEL, _WHITE = 114, np.float32(255)
# A list of boxes is full if this share of the rows that it has room for are confident.
_FULL_SHARE = 0.9

Planes = NDArray[np.float32]
Scores = Mapping[Kind, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class YunetModel(ForeignModel):
    """YuNet's ONNX file and its contents."""

    path: Path
    graph: bytes

    def load(self, device: Device, threads: int) -> ForeignNetwork:
        """Load its network, and try it on a blank picture."""
        with _blame(self.path):
            network = _Yunet(open_session(self.graph, device, threads), TILE_PX)
            network.detect(np.zeros((64, 64, 3), np.uint8), 0.5)
        return network


@dataclass(frozen=True, eq=False)
class YoloModel(ForeignModel):
    """An export's file and its contents, with what it and its card say about it."""

    path: Path
    graph: bytes
    export: Export
    card: YoloCard
    numbers: Mapping[Kind, list[int]]

    def load(self, device: Device, threads: int) -> ForeignNetwork:
        """Load its network, and find the layout of its output from a trial."""
        with _blame(self.path):
            return _Yolo(open_session(self.graph, device, threads), self)


@contextmanager
def _blame(path: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{path}: {error} See docs/models.md.") from error
    except StreetveilError:
        raise
    except Exception as error:  # ONNX Runtime's errors have no narrower base class.
        raise InputError(
            f"{path}: not a detector that Streetveil can run. See docs/models.md."
        ) from error


def read_onnx_model(path: Path) -> ForeignModel:
    """Read a model from its ONNX file or its card, which differ only in their suffix."""
    card_path = path.with_suffix(".json")
    if path.suffix.lower() == ".json":
        path, card_path = path.with_suffix(".onnx"), path
    graph, has_card = read_limited(path, MAX_FILE_BYTES), card_path.is_file()
    if not has_card and all(name.encode() in graph for name in _YUNET_OUTPUTS):
        checksum, thresholds = hashlib.sha256(graph).hexdigest(), {Kind.FACE: _YUNET_THRESHOLD}
        return YunetModel(path.stem, checksum, "MIT licence.", thresholds, path, graph)
    card = yolo_card.read_card(card_path) if has_card else YoloCard()
    with _blame(path):
        export = yolo_card.read_export(read_properties(graph))
        numbers = yolo_card.number_classes(export, card, card_path.name)
    thresholds = {kind: card.thresholds.get(kind.label, _YOLO_THRESHOLD) for kind in numbers}
    described = card.model_dump_json(include={"classes", "layout"})
    checksum = hashlib.sha256(graph + described.encode()).hexdigest()
    terms = card.licence or export.license
    return YoloModel(path.stem, checksum, terms, thresholds, path, graph, export, card, numbers)


class _OnnxNetwork(ForeignNetwork):
    """A network that takes pictures as planes, of a fixed size or of any."""

    def __init__(self, session: Any, usual_px: int, free_hw: tuple[int, int] | None = None) -> None:
        """A network that takes any size is given `free_hw` or, without that, each view's own."""
        self._session, (self._input,) = session, session.get_inputs()
        batch, _, height, width = self._input.shape
        self._batch = batch if isinstance(batch, int) else 1
        is_fixed = isinstance(width, int) and isinstance(height, int)
        self._fixed_hw = (height, width) if is_fixed else free_hw
        side_px = max(min(self._fixed_hw or [usual_px]), 128)
        self.tiling = Tiling(side_px, side_px // 4, side_px, side_px)

    def detect(self, rgb: NDArray[np.uint8], floor: float) -> Findings:
        """Run one view."""
        planes, scale = self._make_planes(rgb)
        xyxy, scores, is_full = self._decode(planes)
        return Findings(detector.collect_boxes(xyxy / scale, scores, floor), is_full)

    def _make_planes(self, rgb: NDArray[np.uint8]) -> tuple[Planes, float]:
        """Pad a view to the network's size, or if it is larger, shrink it first by some scale."""
        height, width = self._fixed_hw or rgb.shape[:2]
        scale = min(width / rgb.shape[1], height / rgb.shape[0], 1)
        small = cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        small = small[:height, :width]
        planes = np.full((self._batch, 3, height, width), _PADDING_LEVEL, np.float32)
        planes[:, :, : small.shape[0], : small.shape[1]] = small.transpose(2, 0, 1)
        return planes, scale

    def _run(self, planes: Planes, outputs: list[str]) -> list[NDArray[np.float32]]:
        typed = planes.astype(np.float16 if "float16" in self._input.type else np.float32)
        results = self._session.run(outputs, {self._input.name: typed})
        require_numbers(results)
        return [np.asarray(result[0], np.float32) for result in results]

    @abstractmethod
    def _decode(self, planes: Planes) -> tuple[Boxes, Scores, bool]:
        """Run RGB planes of 0 to 255. Return boxes, their scores, and whether the view is full."""


class _Yunet(_OnnxNetwork):
    def _decode(self, planes: Planes) -> tuple[Boxes, Scores, bool]:
        outputs, centre_wh, scores = iter(self._run(planes[:, ::-1], _YUNET_OUTPUTS)), [], []
        for stride_px, face, objectness, box in zip(_YUNET_STRIDES_PX, *[outputs] * 3, strict=True):
            rows, columns = np.divmod(np.arange(len(box)), planes.shape[3] // stride_px)
            centres = box[:, :2] + np.column_stack([columns, rows])
            centre_wh.append(np.hstack([centres, np.exp(box[:, 2:])]) * stride_px)
            scores.append(np.sqrt(face.clip(0, 1) * objectness.clip(0, 1))[:, 0])
        xyxy = corners_from_centres(np.vstack(centre_wh))
        return xyxy, {Kind.FACE: np.concatenate(scores)}, False


class _Yolo(_OnnxNetwork):
    def __init__(self, session: Any, model: YoloModel) -> None:
        # Always one size: a smaller picture may have fewer cells than the graph picks boxes.
        super().__init__(session, min(model.export.imgsz), model.export.imgsz)
        first, *others = session.get_outputs()
        self._model, self._output = model, [first.name]
        noise = np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8)
        planes, _ = self._make_planes(noise)
        table, *masks = self._run(planes / _WHITE, self._output + [one.name for one in others[:1]])
        # A segmenter's second output has a plane for each number that it adds to a row.
        mask_count = sum(len(mask) for mask in masks if mask.ndim == 3)
        has_fixed_rows = len(first.shape) == 3 and isinstance(first.shape[1], int)
        size_wh = planes.shape[3], planes.shape[2]
        self._reader = choose_reader(
            table, size_wh, model.export, model.card, mask_count, has_fixed_rows
        )
        self._reader.read(table, model.numbers)

    def _decode(self, planes: Planes) -> tuple[Boxes, Scores, bool]:
        (table,), model = self._run(planes / _WHITE, self._output), self._model
        with _blame(model.path):
            xyxy, scores, best = self._reader.read(table, model.numbers)
        # A row that any class takes is lost to ours.
        taken = int((best >= min(model.thresholds.values())).sum())
        return xyxy, scores, taken >= _FULL_SHARE * self._reader.max_boxes
