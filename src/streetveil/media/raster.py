"""Decoded pixels, with the file's bit depth and channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Rect
from streetveil.media.orientation import upright_from_stored
from streetveil.media.patches import RGB_CORNERS, convert_patch
from streetveil.regions import Fill, Paint

Colours = Literal["grey", "rgb", "cmyk"]
LUMA = np.array([0.299, 0.587, 0.114])
_CHANNELS = {"grey": 1, "rgb": 3, "cmyk": 4}
_STRIP_ROWS = 256
_DEPTHS = (8, 10, 12, 14)
# A saturated patch has one level, however large it is. Even the smallest face has more levels.
_STRAY_LEVELS = 16
# A drawing also has few levels, but they cover more than this share of the picture.
_STRAY_SHARE = 0.25


def ycc_from_rgb(rgb: NDArray[np.float64]) -> NDArray[np.float64]:
    """Convert N x 3 colours to JPEG's brightness and colour differences, all from 0 to 255."""
    luma = rgb @ LUMA
    cb, cr = (rgb[:, 2] - luma) / 1.772 + 128, (rgb[:, 0] - luma) / 1.402 + 128
    return np.column_stack([luma, cb, cr])


def rgb_from_ycc(ycc: NDArray[np.float64]) -> NDArray[np.float64]:
    """Invert `ycc_from_rgb`."""
    red, blue = ycc[:, 0] + (ycc[:, 2] - 128) * 1.402, ycc[:, 0] + (ycc[:, 1] - 128) * 1.772
    return np.column_stack([red, (ycc[:, 0] - LUMA[0] * red - LUMA[2] * blue) / LUMA[1], blue])


@dataclass(frozen=True, eq=False)
class Raster:
    """Height x width x channels of 8 or 16 bits, with any alpha last. In CMYK, 0 is no ink.

    `bits` is how many of the low bits the colours use, if not all. Colours from 0 to 255, read or
    filled, are scaled to that range. Alpha always uses the whole range.
    """

    samples: NDArray[Any]
    colours: Colours
    bits: int | None = None

    @classmethod
    def of(cls, samples: NDArray[Any]) -> "Raster":
        """Wrap grey or RGB samples, with or without alpha, and measure their bit depth."""
        samples = samples[..., None] if samples.ndim == 2 else samples
        return cls(samples, "grey" if samples.shape[2] < 3 else "rgb").measure_depth()

    def measure_depth(self) -> "Raster":
        """Return it with `bits` measured, except in CMYK, where low levels mean a pale picture."""
        colours = self.samples[..., : _CHANNELS[self.colours]]
        return self if self.colours == "cmyk" else self.with_bits(_count_bits_in_use(colours))

    def with_bits(self, bits: int | None) -> "Raster":
        """Return the same samples with `bits` set. None means that all bits are used."""
        return replace(self, bits=bits)

    @property
    def size_wh(self) -> tuple[int, int]:
        """Width and height."""
        return self.samples.shape[1], self.samples.shape[0]

    @property
    def has_alpha(self) -> bool:
        """Whether a channel follows the colours."""
        return bool(self.samples.shape[2] > _CHANNELS[self.colours])

    @property
    def white(self) -> int:
        """The highest level that a sample can hold."""
        return int(np.iinfo(self.samples.dtype).max)

    def upright(self, orientation: int) -> "Raster":
        """Turn it upright by an EXIF orientation, without copying."""
        return replace(self, samples=upright_from_stored(self.samples, orientation))

    def crop(self, rect: Rect) -> "Raster":
        """Crop it, without copying."""
        x0, y0, x1, y1 = rect
        return replace(self, samples=self.samples[y0:y1, x0:x1])

    def rgb(self) -> NDArray[np.uint8]:
        """Convert to contiguous 8-bit RGB. Alpha is ignored, since anyone can remove it."""
        if self.samples.dtype == np.uint8 and self.samples.shape[2] == 3:
            return np.ascontiguousarray(self.samples)
        rgb = np.empty((*self.samples.shape[:2], 3), np.uint8)
        for top in range(0, len(rgb), _STRIP_ROWS):
            strip = self.samples[top : top + _STRIP_ROWS, :, : _CHANNELS[self.colours]]
            if self.white > 255:
                strip = np.minimum(strip >> (self.bits or 16) - 8, 255)
            if self.colours == "cmyk":
                light = 255 - strip.astype(np.uint16)
                strip = light[..., :3] * light[..., 3:] // 255
            rgb[top : top + _STRIP_ROWS] = strip
        return rgb

    def mean(self, rect: Rect) -> NDArray[np.float64]:
        """Red, green and blue from 0 to 255, then opacity from 0 to 1, over a rectangle."""
        part = self.crop(rect)
        opacity = part.samples[..., -1].mean() / self.white if self.has_alpha else 1.0
        return np.array([*cv2.mean(part.rgb())[:3], opacity])

    def sample(self, xs: NDArray[np.int64], ys: NDArray[np.int64]) -> NDArray[np.float32]:
        """The same four values for each pixel in some columns and rows: rows x columns x 4."""
        part = replace(self, samples=self.samples[ys[:, None], xs])
        rgba = np.ones((len(ys), len(xs), 4), np.float32)
        rgba[..., :3] = part.rgb()
        if self.has_alpha:
            rgba[..., 3] = part.samples[..., -1] / self.white
        return rgba

    def fill(self, fills: Sequence[Paint]) -> None:
        """Paint fills and patches, in place and in order."""
        colours, corners = self.samples[..., : _CHANNELS[self.colours]], self._convert(RGB_CORNERS)
        flat = np.array([fill.rgb for fill in fills if isinstance(fill, Fill)]).reshape(-1, 3)
        levels = iter(self._convert(flat).round())
        for fill in fills:
            x0, y0, x1, y1 = fill.rect
            if isinstance(fill, Fill):
                colours[y0:y1, x0:x1] = next(levels)
            else:
                for channel, own in enumerate(corners.T):
                    convert_patch(fill, own).blend_into(colours[..., channel], self.white)
            if self.has_alpha:
                replaced = ... if isinstance(fill, Fill) else fill.cover == 255
                self.samples[y0:y1, x0:x1, -1][replaced] = round(fill.opacity * self.white)

    def _convert(self, rgb: NDArray[np.float64]) -> NDArray[np.float64]:
        """Convert N x 3 colours to the levels of its colour channels."""
        light = rgb / 255
        shares = {
            "grey": light @ LUMA[:, None],
            "rgb": light,
            "cmyk": np.column_stack([1 - light, np.zeros(len(rgb))]),
        }[self.colours]
        return np.asarray(shares * ((1 << self.bits) - 1 if self.bits else self.white))


def _count_bits_in_use(colours: NDArray[Any]) -> int | None:
    """Find the lowest common bit depth that holds a picture, ignoring hot and saturated pixels.

    `colours` is height x width x channels, without alpha. Return None if it needs all its bits.
    A percentile would not work: it would mistake one lit face in a night scene for hot pixels.
    """
    if colours.dtype != np.uint16 or min(colours.shape[:2]) < 3:
        return None
    counts = np.zeros(1 << 16, np.int64)
    for top in range(0, len(colours) - 2, _STRIP_ROWS):
        strip = colours[top : top + _STRIP_ROWS + 2]
        brightest = np.maximum.reduce(list(np.moveaxis(strip, 2, 0)))
        # The median drops single pixels, rows and columns, except along the border.
        filtered = cv2.medianBlur(brightest, 3)[1:-1, 1:-1]
        counts += np.bincount(filtered.ravel(), minlength=len(counts))
        if np.count_nonzero(counts[1 << _DEPTHS[-1] :]) > _STRAY_LEVELS:
            return None
    for bits in _DEPTHS:
        above = counts[1 << bits :]
        if np.count_nonzero(above) <= _STRAY_LEVELS and above.sum() <= _STRAY_SHARE * counts.sum():
            return bits
    return None
