"""Detection and redaction of pictures that are NumPy arrays."""

import secrets
import warnings
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.decide.threshold import Canvas, apply_thresholds
from streetveil.detect.detector import Detector
from streetveil.detect.model import load_model, model_path
from streetveil.errors import UsageError
from streetveil.files.storage import Location
from streetveil.media.raster import Raster
from streetveil.media.tags.gpano import find_sphere
from streetveil.media.tags.xmp import Xmp
from streetveil.redact.paint import MEANS_WARNING, make_brush, plan_fills
from streetveil.regions import Region
from streetveil.settings import Settings
from streetveil.workspace.folder import KEY_BYTES


@dataclass(frozen=True, eq=False)
class Redacted:
    """A redacted copy of an array, and what was hidden in it."""

    pixels: NDArray[Any]
    regions: tuple[Region, ...]


def detect_array(
    pixels: NDArray[Any], *, settings: Settings | None = None, model: Location | None = None
) -> Candidates:
    """Find all candidates in an upright picture, highest score first.

    Args:
        pixels: Height x width, or height x width x 1 to 4: grey or RGB, with any alpha last, as
            `uint8` or `uint16`.
        settings: By default, `Settings()`.
        model: `fast`, `standard`, `large` or a model's folder. By default, `standard`.
    """
    raster, settings = _to_raster(pixels), settings or Settings()
    sphere = find_sphere(raster.size_wh, Xmp(), settings.projection)
    return _get_detector(model, settings).searcher.search(raster.rgb(), sphere)


def blur_array(
    pixels: NDArray[Any],
    *,
    settings: Settings | None = None,
    model: Location | None = None,
    candidates: Candidates | None = None,
    key: bytes | None = None,
) -> Redacted:
    """Redact a copy of an upright picture.

    Args:
        pixels: See `detect_array`.
        settings: See `detect_array`.
        model: See `detect_array`.
        candidates: Boxes to use in place of running the network.
        key: 32 bytes or more that seed the noise. By default, a random key for each call.
    """
    raster, settings = _to_raster(pixels.copy()), settings or Settings()
    if key is not None and len(key) < KEY_BYTES:
        raise UsageError(f"a key needs {KEY_BYTES} bytes or more.")
    if settings.style == "means":
        warnings.warn(MEANS_WARNING, stacklevel=2)
    if candidates is None:
        candidates = detect_array(pixels, settings=settings, model=model)
    sphere = find_sphere(raster.size_wh, Xmp(), settings.projection)
    canvas = Canvas("", raster.size_wh, bool(sphere and sphere.wraps), sphere)
    thresholds = _get_detector(model, settings).thresholds
    regions = apply_thresholds(canvas, candidates, thresholds, settings.dilation)
    brush = make_brush(settings.style, key or secrets.token_bytes(KEY_BYTES), regions)
    raster.fill(plan_fills(raster, regions, brush, canvas.wraps))
    return Redacted(raster.samples.reshape(pixels.shape), tuple(regions))


def _to_raster(pixels: NDArray[Any]) -> Raster:
    channels_fit = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if pixels.dtype not in (np.uint8, np.uint16) or not channels_fit or not pixels.size:
        raise UsageError(
            f"an array of {pixels.dtype} in the shape {pixels.shape} is not a picture. "
            "Give height x width x 3 values of uint8."
        )
    return Raster.of(pixels)


def _get_detector(model: Location | None, settings: Settings) -> Detector:
    return _load_detector(model_path(model or None).absolute(), settings.model_dump_json())


@lru_cache(maxsize=4)
def _load_detector(model: Path, settings_json: str) -> Detector:
    return Detector(load_model(model), Settings.model_validate_json(settings_json))
