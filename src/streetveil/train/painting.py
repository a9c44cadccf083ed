"""Synthesises what the sets lack: other plates, signs, helmets and the poles of panoramas."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from string import ascii_uppercase, digits

import cv2
import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from streetveil.geometry import boxes
from streetveil.kinds import Kind
from streetveil.train.corpus import Photo
from streetveil.train.mined_boxes import MinedBox
from streetveil.train.patches import Aim, log_uniform

_WHITE, _BLACK, _YELLOW, _RED = (240, 240, 235), (20, 20, 22), (240, 195, 30), (175, 30, 35)
_BLUE, _GREEN, _ORANGE = (25, 65, 165), (25, 115, 70), (235, 130, 30)
# Paper and ink. A pair that is listed twice is drawn twice as often.
_COLOURS = np.array(
    [(_YELLOW, _BLACK), (_RED, _WHITE), (_BLACK, _WHITE), (_WHITE, _BLACK)] * 2
    + [(_BLUE, _WHITE), (_GREEN, _WHITE), (_WHITE, _RED), (_ORANGE, _BLACK), (_BLACK, _YELLOW)],
    np.float32,
)
_LATIN = ("bcdfghklmnprstvwz", "aeiou", ascii_uppercase, digits)
_DEVANAGARI = ("कखगचजतदनपबमरलस", "ािीुेो", "बपचखगजलम", "०१२३४५६७८९")
_FONT_PX, _MIN_READABLE_PX = 32, 22


Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


@cache
def _load_fonts(folder: Path | None) -> list[tuple[Font, Sequence[str]]]:
    """Load a folder's fonts, or Pillow's, each with its consonants, vowels, capitals and digits."""
    if folder is None:
        return [(ImageFont.load_default(_FONT_PX), _LATIN)]
    return [
        (ImageFont.truetype(path, _FONT_PX), _DEVANAGARI if "Deva" in path.name else _LATIN)
        for path in sorted(folder.glob("*.ttf"))
    ]


def _choose_font(folder: Path | None, rng: Generator) -> tuple[Font, Sequence[str]]:
    fonts = _load_fonts(folder)
    return fonts[rng.integers(len(fonts))]


def _pick_letters(letters: str, low: int, high: int, rng: Generator) -> str:
    return "".join(letters[at] for at in rng.integers(len(letters), size=rng.integers(low, high)))


def _invent_word(script: Sequence[str], rng: Generator) -> str:
    word = ""
    for _ in range(rng.integers(2, 5)):
        word += _pick_letters(script[0], 1, 3, rng) + _pick_letters(script[1], 1, 2, rng)
    return word


def _invent_number(script: Sequence[str], has_two_lines: bool, rng: Generator) -> list[str]:
    letters, long = _pick_letters(script[2], 1, 4, rng), _pick_letters(script[3], 3, 6, rng)
    short = _pick_letters(script[int(rng.integers(2, 4))], 1, 3, rng)
    parts = [letters, short, long] if rng.random() < 0.6 else [letters, long, short]
    return [" ".join(parts[:2]), parts[2]] if has_two_lines else [" ".join(parts)]


def _render_text(
    lines: Sequence[str], font: Font, rng: Generator, may_have_rim: bool = True
) -> NDArray[np.float32]:
    """Render text as ink coverage from 0 to 1, on a panel with a margin and often a rim."""
    sheet = Image.new("L", (_FONT_PX * (max(map(len, lines)) + 2), 2 * _FONT_PX * len(lines) + 16))
    ImageDraw.Draw(sheet).multiline_text(
        (8, 8), "\n".join(lines), 255, font, align="center", stroke_width=int(rng.random() < 0.3)
    )
    across, down = rng.integers(5, 18), rng.integers(4, 11)
    ink = np.pad(np.asarray(sheet.crop(sheet.getbbox())), ((down, down), (across, across)))
    if may_have_rim and rng.random() < 0.6:
        cv2.rectangle(ink, (1, 1), (ink.shape[1] - 2, ink.shape[0] - 2), 255, 2)
    return np.asarray(ink / 255, np.float32)


def _fill_area(area: NDArray[np.uint8], ink: NDArray[np.float32], rng: Generator) -> None:
    """Fill an area with random paper and ink colours, at about its former brightness."""
    pair = _COLOURS[rng.integers(len(_COLOURS))] + rng.normal(0, 12, (2, 3))
    pair += (pair.mean() - pair) * rng.uniform(0, 0.4)
    light = np.clip(np.percentile(area[::2, ::2], 90) / 220, 0.35, 1.05)
    paper, pen = (pair * light).astype(np.float32)
    area[:] = (paper + (pen - paper) * ink[..., None]).clip(0, 255)


def recolour_area(area: NDArray[np.uint8], rng: Generator) -> None:
    """Give a plate's lettering and ground other colours."""
    grey = cv2.cvtColor(area, cv2.COLOR_RGB2GRAY).astype(np.float32)
    low, high = np.percentile(grey, (5, 85))
    _fill_area(area, ((high - grey) / max(high - low, 20)).clip(0, 1).astype(np.float32), rng)


def _print_text(area: NDArray[np.uint8], ink: NDArray[np.float32], rng: Generator) -> None:
    fitted = cv2.resize(ink, area.shape[1::-1], interpolation=cv2.INTER_AREA)
    _fill_area(area, np.asarray(cv2.GaussianBlur(fitted, (0, 0), rng.uniform(0.4, 1.2))), rng)


def _crop_box(rgb: NDArray[np.uint8], xyxy: NDArray[np.float64]) -> NDArray[np.uint8]:
    x0, y0, x1, y1 = xyxy.round().astype(int).clip(0)
    return rgb[y0:y1, x0:x1]


def paint_plates(aim: Aim, fonts: Path | None, rng: Generator) -> Aim:
    """Recolour a photo's plates, or cover them with made-up ones, often of two lines."""
    photo = replace(aim.photo, rgb=aim.photo.rgb.copy(), xyxy=aim.photo.xyxy.copy())
    for row in np.flatnonzero((photo.kind == Kind.PLATE) & ~photo.ignored):
        xyxy = photo.xyxy[row]
        width, height = xyxy[2:] - xyxy[:2]
        area = _crop_box(photo.rgb, xyxy)
        if min(area.shape[:2]) < 4:
            continue
        if rng.random() < 0.6:
            recolour_area(area, rng)
            continue
        if width > 2.3 * height and rng.random() < 0.3:
            xyxy[1::2] += np.array([-0.5, 0.5]) * (width / rng.uniform(1.3, 2.1) - height)
        font, script = _choose_font(fonts, rng)
        lines = _invent_number(script, width < 2.3 * (xyxy[3] - xyxy[1]), rng)
        _print_text(_crop_box(photo.rgb, xyxy), _render_text(lines, font, rng), rng)
    return replace(aim, photo=photo)


def paint_on_vehicle(aim: Aim, fonts: Path | None, rng: Generator) -> Aim:
    """Put a plate or some lettering somewhere above the plate that is aimed at, and aim at that.

    So the network learns to go by the thing and not by its place. Lettering gets no panel, since
    words on panels would teach it to miss the plates of scripts that it cannot tell from words.
    """
    photo, what = aim.photo, rng.choice(["copy", "number", "lettering"], p=(0.55, 0.3, 0.15))
    plates = photo.xyxy[photo.kind == Kind.PLATE]
    own = plates[np.abs(boxes.centres(plates) - aim.centre_xy).sum(1).argmin()]
    width, height = boxes.sizes(own)
    size = np.array([width, height if what == "copy" else width / log_uniform(rng, 1.7, 5)])
    size *= rng.uniform(0.7, 1.2)
    centre = aim.centre_xy + width * rng.uniform((-1.1, -2.4), (1.1, -0.4))
    xyxy = np.concatenate([centre - size / 2, centre + size / 2]).round()
    is_inside = (xyxy[:2] >= 0).all() and (xyxy[2:] <= photo.rgb.shape[1::-1]).all()
    is_readable = size[0] * min(aim.scale, 1) >= _MIN_READABLE_PX and height >= 4
    is_free = not boxes.shared_areas(xyxy, photo.xyxy[photo.targets]).any()
    if not (is_inside and is_readable and is_free):
        return aim
    photo, (font, script) = replace(photo, rgb=photo.rgb.copy()), _choose_font(fonts, rng)
    area = _crop_box(photo.rgb, xyxy)
    if what == "lettering":
        _letter_area(area, _render_text([_invent_word(script, rng).upper()], font, rng, False))
        corners = dict(zip(("x0", "y0", "x1", "y1"), xyxy.tolist(), strict=True))
        word = MinedBox(set="", photo="", kind="plate", score=1, verdict="false", **corners)
        photo = replace(photo, mined=[*photo.mined, word])
    else:
        if what == "copy":
            area[:] = cv2.resize(_crop_box(aim.photo.rgb, own), area.shape[1::-1])
        else:
            lines = _invent_number(script, size[0] < 2.3 * size[1], rng)
            _print_text(area, _render_text(lines, font, rng), rng)
        photo = photo.add_box(xyxy, Kind.PLATE, is_ignored=False)
    return replace(aim, photo=photo, centre_xy=tuple(centre.tolist()))


def _letter_area(area: NDArray[np.uint8], ink: NDArray[np.float32]) -> None:
    """Write on an area's own colour, in black or white."""
    fitted = cv2.resize(ink, area.shape[1::-1], interpolation=cv2.INTER_AREA)[..., None]
    area[:] = area + fitted * ((20 if area.mean() > 128 else 235) - area.astype(np.float32))


def paint_signs(rgb: NDArray[np.uint8], fonts: Path | None, rng: Generator) -> None:
    """Add signs and recoloured rectangles, so that not everything painted is a plate."""
    for _ in range(rng.integers(1, 4)):
        font, script = _choose_font(fonts, rng)
        case = str.upper if rng.random() < 0.6 else str.title
        lines = [
            " ".join(case(_invent_word(script, rng)) for _ in range(rng.integers(1, 3)))
            for _ in range(rng.choice([1, 1, 2, 3]))
        ]
        ink, width = _render_text(lines, font, rng), log_uniform(rng, 24, 0.8 * len(rgb))
        size = np.array([width, width * ink.shape[0] / ink.shape[1] * rng.uniform(1, 1.7)])
        corner = rng.random(2) * (len(rgb) - size)
        area = _crop_box(rgb, np.concatenate([corner, corner + size]))
        if min(area.shape[:2]) < 4:
            continue
        if rng.random() < 0.3:
            recolour_area(area, rng)
        else:
            _print_text(area, ink, rng)


def paint_helmet(rgb: NDArray[np.uint8], rng: Generator) -> None:
    """Add a shaded dome with vents and stripes: the helmet of whoever carries the camera."""
    side = len(rgb)
    centre, half = rng.uniform(0.25, 0.75, 2) * side, log_uniform(rng, 0.12, 0.55) * side
    half_xy = half * np.array([1, rng.uniform(1, 1.4)])
    colour = rng.uniform(10, 70) if rng.random() < 0.5 else rng.uniform(20, 240, 3)
    grain = cv2.flip(rgb, -1).astype(np.float32)
    shell = (colour + (grain - grain.mean()) * rng.uniform(0, 0.4)).astype(np.float32)
    for _ in range(rng.integers(0, 7)):
        offset, size = rng.uniform(-0.7, 0.7, 2) * half_xy, rng.uniform(0.08, 0.7, 2) * half
        paint = rng.uniform(0, 40, 1).repeat(3) if rng.random() < 0.7 else rng.uniform(0, 255, 3)
        angle_deg = rng.uniform(-40, 40)
        for sign in (1, -1):
            vent = ((centre + offset * (sign, 1)).tolist(), (size * (0.5, 1)).tolist())
            cv2.ellipse(shell, (*vent, sign * angle_deg), paint.tolist(), -1, cv2.LINE_AA)
    x, y = ((np.arange(side) - centre[:, None]) / half_xy[:, None]).astype(np.float32)
    height = np.sqrt((1 - x**2 - y[:, None] ** 2).clip(0))
    light_x, light_y = rng.normal(0, 0.4, 2).tolist()
    facing = (height + light_x * x + light_y * y[:, None]) / math.hypot(1, light_x, light_y)
    facing = facing.clip(0, 1)[..., None]
    shell = shell * (0.45 + 0.65 * facing) + rng.uniform(0, 120) * facing**24
    dome = cv2.GaussianBlur(shell.clip(0, 255).astype(np.uint8), (0, 0), rng.uniform(0.5, 2))
    weight = cv2.blur((height > 0).astype(np.float32), (3, 3))
    rgb[:] = cv2.blendLinear(dome, rgb, weight, 1 - weight)


def stretch_at_pole(photo: Photo, rng: Generator) -> Photo:
    """Stretch a photo without boxes as a panorama stretches what is below or above the camera."""
    height, width = photo.rgb.shape[:2]
    centre = rng.uniform(0.3, 0.7, 2) * (width, height)
    radius = min(width, height) * rng.uniform(0.15, 0.3)
    flags = cv2.INTER_LINEAR | cv2.WARP_FILL_OUTLIERS
    polar = cv2.warpPolar(photo.rgb, (192, 768), centre.tolist(), radius, flags)
    return replace(photo, rgb=np.asarray(cv2.rotate(polar, int(rng.choice([0, 2]))), np.uint8))
