"""DETR, which finds whole people and vehicles. It comes from a model hub, or from a folder."""

import hashlib
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import scipy
from numpy.typing import NDArray
from pydantic import BaseModel

from streetveil.detect.foreign import detector
from streetveil.detect.foreign.detector import Findings, ForeignModel, ForeignNetwork
from streetveil.detect.runtime import Device, open_session, require_numbers
from streetveil.detect.views import Tiling
from streetveil.errors import InputError, StreetveilError, needs_extra
from streetveil.files.documents import read_json, validate
from streetveil.kinds import Kind
from streetveil.logs import LOG

CONFIG, WEIGHTS = "config.json", "model.safetensors"
REPOSITORY, _REVISION = "facebook/detr-resnet-50", "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b"
BODY_KINDS = (Kind.PERSON, Kind.VEHICLE)
_PURPOSE = "hiding people or vehicles"
# It was trained on pictures of up to 1333 px. At the larger sizes, it takes several views.
_VIEW_PX, _MIN_PX, _MAX_PHOTO_PX, _MAX_PANORAMA_PX = 1344, 1024, 2304, 2880
_STRIDE_PX = 32
# Each query favours some places and sizes, so a crowd runs short of them long before all are taken.
_FULL_SHARE = 0.5


class _Config(BaseModel):
    model_type: str
    id2label: dict[int, str]
    encoder_attention_heads: int
    d_model: int
    dilation: bool = False

    @property
    def numbers(self) -> dict[Kind, list[int]]:
        return detector.group_classes(sorted(self.id2label.items()), BODY_KINDS)


@dataclass(frozen=True, eq=False)
class DetrModel(ForeignModel):
    """A DETR with a ResNet-50 or -101. `folder` is None for the default one, from the hub."""

    folder: Path | None
    config: _Config

    def load(self, device: Device, threads: int) -> ForeignNetwork:
        """Build its graph from its weights. Each machine of a cluster fetches its own."""
        with needs_extra("bodies", _PURPOSE):
            from streetveil.detect.foreign.detr_graph import build_graph  # noqa: PLC0415 (an extra)
        weights = (self.folder or _download()) / WEIGHTS
        try:
            graph = build_graph(weights, self.config.encoder_attention_heads)
            return _Detr(open_session(graph, device, threads), self.config)
        except StreetveilError:
            raise
        except Exception as error:  # The libraries' errors have no narrower base class.
            raise InputError(
                f"{weights}: damaged, or not laid out like {REPOSITORY}. Fetch it again."
            ) from error


def read_detr_model(folder: Path | None) -> DetrModel:
    """Read a model from a folder or, without one, fetch the default."""
    found = folder or _download()
    config = validate(_Config, read_json(found / CONFIG), found / CONFIG)
    is_plain_detr = config.model_type == "detr" and not config.dilation
    if not (is_plain_detr and config.numbers and (found / WEIGHTS).is_file()):
        raise InputError(
            f"{found}: not a DETR for people or vehicles. Give a copy of {REPOSITORY}."
        )
    with (found / WEIGHTS).open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    name, terms = (folder.name, "Not stated.") if folder else (REPOSITORY, "Apache-2.0.")
    thresholds = {kind: kind.info.threshold for kind in config.numbers}
    return DetrModel(name, checksum, terms, thresholds, folder and folder.absolute(), config)


def _download() -> Path:
    """Find the default model in the hub's cache. Only if it is not there is the hub asked."""
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    with needs_extra("bodies", _PURPOSE):
        from huggingface_hub import hf_hub_download  # noqa: PLC0415 (an extra)

    def fetch(**options: Any) -> Path:
        for name in (CONFIG, WEIGHTS):
            path = hf_hub_download(REPOSITORY, name, revision=_REVISION, **options)
        return Path(path).parent

    with suppress(OSError):
        return fetch(local_files_only=True)
    LOG.info("Downloading %s, 167 MB", REPOSITORY)
    try:
        return fetch()
    except Exception as error:  # The hub's and its HTTP client's errors share no base class.
        raise InputError(
            f"{REPOSITORY} could not be downloaded ({type(error).__name__}). Check the network, or"
            f" give a folder with its {CONFIG} and {WEIGHTS} as --model."
        ) from error


class _Detr(ForeignNetwork):
    # Whoever carries the camera surrounds its pole, and in a polar view would take half the sphere.
    tiling = Tiling(_VIEW_PX, 384, _MAX_PANORAMA_PX // 2, _VIEW_PX, polar=False)

    def __init__(self, session: Any, config: _Config) -> None:
        self._session, self._numbers, self._width = session, config.numbers, config.d_model

    def choose_scale(self, size_wh: tuple[int, int], is_panorama: bool, is_frame: bool) -> float:
        """Bodies are large, so a large picture is shrunk, and a frame to a single view."""
        most_px = _MAX_PANORAMA_PX if is_panorama else _MAX_PHOTO_PX
        if max(size_wh) <= 1.25 * _VIEW_PX or (is_frame and not is_panorama):
            most_px = _VIEW_PX
        return min(max(*size_wh, _MIN_PX), most_px) / max(size_wh)

    def detect(self, rgb: NDArray[np.uint8], floor: float) -> Findings:
        """Run one view, whose sides are multiples of the network's stride."""
        height, width = rgb.shape[:2]
        positions = _encode_positions(height // _STRIDE_PX, width // _STRIDE_PX, self._width)
        logits, centre_wh = self._session.run(None, {"rgb": rgb[None], "positions": positions})
        require_numbers([logits, centre_wh])
        shares = scipy.special.softmax(logits, axis=1)
        scores = {kind: shares[:, own].sum(1) for kind, own in self._numbers.items()}
        xyxy = detector.corners_from_centres(centre_wh) * ([width, height] * 2)
        # The last class is "no object". A query that any other class takes is lost to ours.
        is_taken = shares[:, -1] < 0.5
        # In small views it fills its queries with phantoms, so only a whole one is ever split.
        is_full = max(height, width) >= _MIN_PX and bool(is_taken.mean() >= _FULL_SHARE)
        return Findings(detector.collect_boxes(xyxy, scores, floor), is_full)


def _encode_positions(rows: int, columns: int, width: int) -> NDArray[np.float32]:
    """DETR's code for each cell's place: sines and cosines of its row, and then of its column."""
    periods = 10_000 ** (np.arange(width // 4) / (width // 4))
    halves = []
    for index, count in zip(np.indices((rows, columns)), (rows, columns), strict=True):
        angles = (index.reshape(-1, 1) + 1) / count * 2 * np.pi / periods
        halves.append(np.stack([np.sin(angles), np.cos(angles)], -1).reshape(rows * columns, -1))
    return np.hstack(halves).astype(np.float32)
