"""Decoded pixels at their own depth, with their own channels."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.boxes import Rect
from streetveil.media.depth import bits_in_use
from streetveil.media.orientation import upright_from_stored
from streetveil.regions import Fill

Colours = Literal["grey", "rgb", "cmyk"]
LUMA = np.array([0.299, 0.587, 0.114])
_CHANNELS = {"grey": 1, "rgb": 3, "cmyk": 4}
_STRIP_ROWS = 256


def ycc_from_rgb(rgb: NDArray[np.float64]) -> NDArray[np.float64]:
    """N x 3 colours as JPEG's brightness and colour differences, all from 0 to 255."""
    luma = rgb @ LUMA
    return np.column_stack(
        [luma, (rgb[:, 2] - luma) / 1.772 + 128, (rgb[:, 0] - luma) / 1.402 + 128]
    )


def rgb_from_ycc(ycc: NDArray[np.float64]) -> NDArray[np.float64]:
    """The inverse of `ycc_from_rgb`."""
    red, blue = ycc[:, 0] + (ycc[:, 2] - 128) * 1.402, ycc[:, 0] + (ycc[:, 1] - 128) * 1.772
    return np.column_stack([red, (ycc[:, 0] - LUMA[0] * red - LUMA[2] * blue) / LUMA[1], blue])


@dataclass(frozen=True, eq=False)
class Raster:
    """Height x width x channels of 8 or 16 bits, with any alpha last. In CMYK, 0 is no ink.

    Attributes:
        bits: How many of the low bits the colours use, if not all. Colours from 0 to 255, read or
            filled, stand for that range. Alpha always has the whole range.
    """

    samples: NDArray[Any]
    colours: Colours
    bits: int | None = None

    @classmethod
    def of(cls, samples: NDArray[Any]) -> "Raster":
        """From grey or RGB samples, with or without alpha, at the depth that they use."""
        samples = samples[..., None] if samples.ndim == 2 else samples
        return cls(samples, "grey" if samples.shape[2] < 3 else "rgb").measure_depth()

    def measure_depth(self) -> "Raster":
        """The same at the depth that it uses. In CMYK, low levels only mean a pale picture."""
        colours = self.samples[..., : _CHANNELS[self.colours]]
        return self if self.colours == "cmyk" else self.at_bits(bits_in_use(colours))

    def at_bits(self, bits: int | None) -> "Raster":
        """The same samples, taken to use so many bits, or else all."""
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
        """A view of the same memory, turned as an EXIF orientation says."""
        return replace(self, samples=upright_from_stored(self.samples, orientation))

    def crop(self, rect: Rect) -> "Raster":
        """A view of the same memory."""
        x0, y0, x1, y1 = rect
        return replace(self, samples=self.samples[y0:y1, x0:x1])

    def rgb(self) -> NDArray[np.uint8]:
        """The colours as contiguous bytes, whatever alpha says: a hidden pixel can be unhidden."""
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

    def fill(self, fills: Sequence[Fill]) -> None:
        """Lay down fills, in place and in order."""
        if not fills:
            return
        rgb = np.array([fill.rgb for fill in fills]) / 255
        levels = {
            "grey": rgb @ LUMA[:, None],
            "rgb": rgb,
            "cmyk": np.column_stack([1 - rgb, np.zeros(len(rgb))]),
        }[self.colours] * ((1 << self.bits) - 1 if self.bits else self.white)
        if self.has_alpha:
            levels = np.column_stack([levels, [fill.opacity * self.white for fill in fills]])
        for fill, level in zip(fills, np.round(levels), strict=True):
            x0, y0, x1, y1 = fill.rect
            self.samples[y0:y1, x0:x1] = level
