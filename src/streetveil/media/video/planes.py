"""Editing a frame's YUV planes in place, so that pixels outside the fills are never converted."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any, cast

import av
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Rect
from streetveil.media.orientation import (
    stored_paint,
    stored_rect,
    upright_from_stored,
    upright_size,
)
from streetveil.media.patches import RGB_CORNERS, convert_patch
from streetveil.media.raster import rgb_from_ycc, ycc_from_rgb
from streetveil.regions import Fill, Paint

_PLANAR = re.compile(r"yuvj?(420|422|444)p(1[02]le)?")
_FULL_RANGE, _BT601 = 2, 5
RANGE_AND_MATRIX = (_FULL_RANGE, _BT601)


def planar_format(name: str) -> str:
    """Return the pixel format if `Planes` can edit it, or else the nearest one that it can."""
    if _PLANAR.fullmatch(name):
        return name
    return "yuv444p10le" if av.VideoFormat(name).components[0].bits > 8 else "yuv444p"


def is_ycc(name: str) -> bool:
    """Whether a pixel format has colour differences, and so a range and matrix of its own."""
    form = av.VideoFormat(name)
    return not form.is_rgb and not form.has_palette and len(form.components) >= 3


def as_planar(frame: av.VideoFrame, name: str) -> av.VideoFrame:
    """Convert a frame to a planar format. Grey and RGB get `RANGE_AND_MATRIX`."""
    if is_ycc(frame.format.name):
        return frame.reformat(format=name, threads=1)
    rgb = av.VideoFrame.from_ndarray(frame.to_ndarray(format="rgb24"))
    planar = rgb.reformat(format=name, dst_colorspace="ITU601", dst_color_range="JPEG", threads=1)
    planar.pts, planar.duration = frame.pts, frame.duration
    planar.time_base = frame.time_base or Fraction(1)
    return planar


class Planes:
    """A frame as an upright `Surface`.

    One matrix is enough for all colour spaces, because `fill` inverts the conversion in `mean`.
    """

    def __init__(self, frame: av.VideoFrame, orientation: int) -> None:
        bits = frame.format.components[0].bits
        dtype = np.dtype("u1" if bits == 8 else "<u2")
        self._planes: list[NDArray[Any]] = [
            np.frombuffer(cast("bytes", plane), dtype).reshape(plane.height, -1)[:, : plane.width]
            for plane in frame.planes
        ]
        self._orientation = orientation
        self.size_wh = upright_size((frame.width, frame.height), orientation)
        self._shifts = [(0, 0)] + [("444" not in frame.format.name, "420" in frame.format.name)] * 2
        full = frame.color_range == _FULL_RANGE or "yuvj" in frame.format.name
        unit = 1 << (bits - 8)
        self._gain = np.array([1.0] * 3 if full else [219 / 255, 224 / 255, 224 / 255]) * unit
        self._zero = np.array([0 if full else 16, 128, 128]) * unit - self._gain * (0, 128, 128)
        self._top = (1 << bits) - 1

    def _parts(self, rect: Rect) -> list[NDArray[Any]]:
        """Each plane's samples that a rectangle touches, rounded outward."""
        x0, y0, x1, y1 = stored_rect(rect, self.size_wh, self._orientation)
        return [
            plane[y0 >> down : y1 + down >> down, x0 >> across : x1 + across >> across]
            for plane, (across, down) in zip(self._planes, self._shifts, strict=True)
        ]

    def mean(self, rect: Rect) -> NDArray[np.float64]:
        """Red, green and blue from 0 to 255, then an opacity of 1."""
        ycc = (np.array([part.mean() for part in self._parts(rect)]) - self._zero) / self._gain
        return np.append(rgb_from_ycc(ycc[None])[0].clip(0, 255), 1.0)

    def brightness(self, rect: Rect) -> NDArray[np.uint8]:
        """An upright copy of a rectangle's brightness, from 0 to 255."""
        luma = upright_from_stored(self._parts(rect)[0], self._orientation)
        levels = (luma - np.float32(self._zero[0])) / np.float32(self._gain[0])
        return np.asarray(levels.round().clip(0, 255), np.uint8)

    def sample(self, xs: NDArray[np.int64], ys: NDArray[np.int64]) -> NDArray[np.float32]:
        """The same four values as `mean` for each pixel in some columns and rows."""
        rows, columns = (index[ys[:, None], xs] for index in self._stored_indices)
        pairs = zip(self._planes, self._shifts, strict=True)
        levels = [plane[rows >> down, columns >> across] for plane, (across, down) in pairs]
        ycc = np.stack(levels, -1)
        rgb = rgb_from_ycc((ycc.reshape(-1, 3) - self._zero) / self._gain).clip(0, 255)
        return np.column_stack([rgb, np.ones(len(rgb))]).astype(np.float32).reshape(*rows.shape, 4)

    @cached_property
    def _stored_indices(self) -> list[NDArray[np.int64]]:
        """For each upright pixel, the row and the column where it is stored. These are views."""
        height, width = self._planes[0].shape
        indices = np.broadcast_arrays(np.arange(height)[:, None], np.arange(width))
        return [upright_from_stored(index, self._orientation) for index in indices]

    def fill(self, fills: Sequence[Paint]) -> None:
        """Paint fills and patches, in place and in order. The frame must be writable."""
        flat = np.array([fill.rgb for fill in fills if isinstance(fill, Fill)]).reshape(-1, 3)
        levels = iter(self._convert(flat).round().clip(0, self._top).astype(int).tolist())
        corners = self._convert(RGB_CORNERS).T
        for fill in fills:
            stored = stored_paint(fill, self.size_wh, self._orientation)
            if isinstance(stored, Fill):
                for part, level in zip(self._parts(fill.rect), next(levels), strict=True):
                    part[:] = level
                continue
            for plane, own, (across, down) in zip(self._planes, corners, self._shifts, strict=True):
                convert_patch(stored, own, (1 << across, 1 << down)).blend_into(plane, self._top)

    def _convert(self, rgb: NDArray[np.float64]) -> NDArray[np.float64]:
        return np.asarray(ycc_from_rgb(rgb) * self._gain + self._zero)
