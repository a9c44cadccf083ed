"""Detection and redaction of single pictures in memory."""

import os
import secrets
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from streetveil.candidates import Candidates
from streetveil.decide.threshold import Canvas, apply_thresholds
from streetveil.detect.ensemble import Ensemble, ModelChoice, list_choices, load_ensemble
from streetveil.detect.model import model_path
from streetveil.errors import InputError, UsageError, wrap_os_errors
from streetveil.files.storage import Location, parse_location
from streetveil.fixed_areas import FixedAreas
from streetveil.geometry.sphere import Geometry
from streetveil.media.area_files import load_areas
from streetveil.media.fisheye import count_circles
from streetveil.media.formats import open_still, read_still
from streetveil.media.raster import Raster
from streetveil.media.still import Coding
from streetveil.media.tags.gpano import find_geometry
from streetveil.media.tags.xmp import Xmp
from streetveil.pipeline.picture import paint_picture
from streetveil.redact.paint import MEANS_WARNING, Brush, make_brush
from streetveil.regions import Paint, Region
from streetveil.settings import Settings
from streetveil.workspace.folder import KEY_BYTES

Pixels = NDArray[Any] | Image.Image | Location


@dataclass(frozen=True, eq=False)
class Redacted:
    """A redacted copy of a picture, in BGR if it was, and its regions but for a mask or nadir."""

    pixels: NDArray[Any]
    regions: tuple[Region, ...]
    bgr: bool = False

    def to_image(self) -> Image.Image:
        """Convert it to a PIL image, without tags."""
        pixels = _swap_red_and_blue(self.pixels) if self.bgr else self.pixels
        is_plain = pixels.ndim == 2 or (pixels.dtype == np.uint8 and pixels.shape[2] > 1)
        return Image.fromarray(pixels if is_plain else Raster.of(pixels).rgb())


@wrap_os_errors
def detect_array(
    pixels: Pixels,
    *,
    settings: Settings | None = None,
    model: ModelChoice = None,
    bgr: bool = False,
) -> Candidates:
    """Find all candidates in a picture, highest score first.

    Args:
        pixels: A PIL image or a file's path, which is turned upright by its tags. Or an upright
            array of `uint8` or `uint16`: height x width, or height x width x 1 to 4, in grey or
            RGB with any alpha last.
        settings: By default, `Settings()`.
        model: `fast`, `standard`, `large`, `open` or a model's path, or a list of them.
        bgr: The array has blue first, as OpenCV reads it.
    """
    settings = settings or Settings()
    raster, geometry = read_picture(pixels, bgr, settings)
    return get_ensemble(model, settings).search(raster.rgb(), geometry).of_kinds(settings.kinds)


@wrap_os_errors
def blur_array(
    pixels: Pixels,
    *,
    settings: Settings | None = None,
    model: ModelChoice = None,
    candidates: Candidates | Sequence[Sequence[float]] | NDArray[Any] | None = None,
    key: bytes | None = None,
    bgr: bool = False,
) -> Redacted:
    """Redact a copy of a picture.

    Args:
        pixels: See `detect_array`.
        settings: See `detect_array`.
        model: See `detect_array`.
        candidates: What to use in place of running the network. Plain boxes, each as x0, y0, x1
            and y1 in pixels, are all hidden.
        key: 32 bytes or more that seed the noise of `mosaic`. By default, a random key.
        bgr: See `detect_array`. The result is BGR too.
    """
    settings = settings or Settings()
    (raster, geometry), (areas, key) = (
        read_picture(pixels, bgr, settings),
        prepare_painting(settings, key),
    )
    sphere = geometry.sphere
    canvas = Canvas("", raster.size_wh, bool(sphere and sphere.wraps), sphere)
    if candidates is None or isinstance(candidates, Candidates):
        ensemble = get_ensemble(model, settings)
        found = ensemble.search(raster.rgb(), geometry) if candidates is None else candidates
        regions = choose_regions(canvas, found, ensemble, areas)
    else:
        regions = _make_regions(canvas, candidates, settings.dilation)
    brush = make_brush(settings.style, key, regions).with_areas(areas, canvas.size_wh, sphere)
    return paint_copy(raster, regions, brush, canvas.wraps, bgr, is_plane(pixels, raster))


def prepare_painting(settings: Settings, key: bytes | None) -> tuple[FixedAreas, bytes]:
    """Read the masks, check the key or make one, and warn of weak settings."""
    areas = load_areas(settings)
    if key is not None and len(key) < KEY_BYTES:
        raise UsageError(f"a key needs {KEY_BYTES} bytes or more.")
    for warning in (*[MEANS_WARNING] * (settings.style == "means"), *areas.list_warnings()):
        warnings.warn(warning, stacklevel=3)
    return areas, key or secrets.token_bytes(KEY_BYTES)


def is_plane(pixels: Pixels, raster: Raster) -> bool:
    """Whether a picture's redacted copy is to have no axis for channels."""
    return pixels.ndim == 2 if isinstance(pixels, np.ndarray) else raster.samples.shape[2] == 1


def paint_copy(
    raster: Raster, regions: Sequence[Region], brush: Brush, wraps: bool, bgr: bool, is_2d: bool
) -> Redacted:
    """Paint and check a copy of a picture, and return it in the form in which it came."""
    copy = replace(raster, samples=raster.samples.copy())

    def fill(fills: list[Paint]) -> tuple[Raster, float]:
        copy.fill(fills)
        return copy, Coding().error_levels

    paint_picture(lambda: raster, regions, brush, wraps, fill)
    result = _swap_red_and_blue(copy.samples) if bgr else copy.samples
    return Redacted(result[..., 0] if is_2d else result, tuple(regions), bgr)


def choose_regions(
    canvas: Canvas, found: Candidates, detector: Ensemble, areas: FixedAreas
) -> list[Region]:
    """Decide the regions of a picture that has no neighbours and no edits."""
    wanted, dilation = found.of_kinds(detector.settings.kinds), detector.settings.dilation
    automatic = apply_thresholds(canvas, wanted, detector.thresholds, dilation)
    return areas.split_spared(canvas.size_wh, canvas.wraps, automatic)[0]


def _make_regions(
    canvas: Canvas, rows: Sequence[Sequence[float]] | NDArray[Any], dilation: float
) -> list[Region]:
    regions = []
    for row in rows:
        xyxy = np.array(row, np.float64)
        is_box = xyxy.shape == (4,) and np.isfinite(xyxy).all() and (xyxy[2:] > xyxy[:2]).all()
        region = (
            canvas.region(xyxy, dilation, "other", "manual", str(xyxy))
            if is_box and xyxy.max() > 1
            else None
        )
        if region is None:
            raise UsageError(
                f"{row} is no box on the picture. Give each as x0, y0, x1, y1 in pixels."
            )
        regions.append(region)
    return regions


def read_picture(pixels: Pixels, bgr: bool, settings: Settings) -> tuple[Raster, Geometry]:
    """Read a picture in any form that `detect_array` takes. An array is not copied."""
    if bgr and not isinstance(pixels, np.ndarray):
        raise UsageError("bgr=True is for OpenCV's arrays. Leave it out for a path or a PIL image.")
    xmp = Xmp()
    if isinstance(pixels, str | os.PathLike):
        try:
            still = open_still(read_still(parse_location(pixels)))
            raster, xmp = still.decode().upright(still.tags.orientation), still.tags.xmp
        except InputError as error:
            raise InputError(f"{pixels}: {error}") from error
        raster = Raster.of(raster.rgb()) if raster.colours == "cmyk" else raster
    else:
        raster = _wrap_array(
            _convert_image(pixels) if isinstance(pixels, Image.Image) else pixels, bgr
        )
    return raster, find_geometry(
        raster.size_wh, xmp, settings.projection, count_circles(raster.rgb())
    )


def _convert_image(image: Image.Image) -> NDArray[Any]:
    upright = ImageOps.exif_transpose(image)
    if upright.mode not in ("L", "LA", "RGB", "RGBA", "I;16"):
        upright = upright.convert("RGBA" if upright.has_transparency_data else "RGB")
    return np.asarray(upright)


def _wrap_array(pixels: NDArray[Any], bgr: bool) -> Raster:
    if not isinstance(pixels, np.ndarray):
        raise UsageError(
            f"{type(pixels).__name__} is not a picture. Give an array, a PIL image or a path."
        )
    channels_fit = pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)
    if pixels.dtype not in (np.uint8, np.uint16) or not channels_fit or not pixels.size:
        raise UsageError(
            f"an array of {pixels.dtype} in the shape {pixels.shape} is not a picture. "
            "Give height x width x 3 values of uint8."
        )
    return Raster.of(_swap_red_and_blue(pixels) if bgr else pixels)


def _swap_red_and_blue(pixels: NDArray[Any]) -> NDArray[Any]:
    has_colour = pixels.ndim == 3 and pixels.shape[2] >= 3
    return (
        np.ascontiguousarray(pixels[..., [2, 1, 0, 3][: pixels.shape[2]]]) if has_colour else pixels
    )


def get_ensemble(model: ModelChoice, settings: Settings) -> Ensemble:
    """Load some models, or take them from an earlier call."""
    paths = tuple(model_path(path).absolute() for path in list_choices(model))
    ensemble = _load_ensemble(paths, settings.model_dump_json(exclude_unset=True))
    for warning in ensemble.list_warnings():
        warnings.warn(warning, stacklevel=3)
    return ensemble


@lru_cache(maxsize=4)
def _load_ensemble(paths: tuple[Path, ...], settings_json: str) -> Ensemble:
    return load_ensemble(paths, Settings.model_validate_json(settings_json))
