"""A picture to try Streetveil on, made from a public-domain portrait and drawn shapes."""

from importlib import resources
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw, ImageFont

from streetveil.errors import needs_extra

SIZE_WH = (1200, 700)
#: Where `draw_demo_picture` has its face, its plate and its road sign.
FACE_XYXY, PLATE_XYXY, SIGN_XYXY = (219, 143, 313, 251), (795, 498, 955, 534), (598, 70, 698, 170)


def portrait() -> NDArray[np.uint8]:
    """NASA's public-domain portrait of the astronaut Eileen Collins, which scikit-image ships."""
    with (
        needs_extra("demo", "the demo"),
        (resources.files("skimage") / "data" / "astronaut.png").open("rb") as file,
    ):
        return np.array(Image.open(file).convert("RGB"))


def draw_demo_picture() -> Image.Image:
    """Draw a poster of the portrait, a car with a plate, and a road sign that must stay sharp."""
    scene = Image.new("RGB", SIZE_WH, (176, 200, 222))
    draw = ImageDraw.Draw(scene)
    draw.rectangle((0, 430, *SIZE_WH), fill=(104, 104, 108))
    draw.rectangle((28, 66, 564, 602), fill=(60, 56, 54))
    scene.paste(Image.fromarray(portrait()), (40, 78))
    draw.rectangle((644, 160, 652, 440), fill=(140, 140, 144))
    draw.ellipse(SIGN_XYXY, fill="white", outline=(200, 24, 30), width=12)
    draw.text((648, 120), "30", "black", ImageFont.load_default(44), "mm", stroke_width=1)
    _draw_car(draw)
    return scene


def _draw_car(draw: ImageDraw.ImageDraw) -> None:
    paint, black = (36, 62, 112), (22, 22, 24)
    draw.ellipse((620, 610, 1130, 670), fill=(58, 58, 60))
    for left in (665, 1020):
        draw.rounded_rectangle((left, 560, left + 65, 650), 14, fill=black)
    draw.polygon([(745, 280), (1005, 280), (1070, 410), (680, 410)], fill=paint)
    draw.polygon([(760, 296), (990, 296), (1036, 392), (714, 392)], fill=(34, 42, 50))
    draw.rounded_rectangle((645, 400, 1105, 600), 40, fill=paint)
    draw.rounded_rectangle((650, 556, 1100, 606), 20, fill=(34, 34, 38))
    for left in (658, 992):
        draw.rounded_rectangle((left, 436, left + 100, 478), 12, fill=(186, 28, 28))
    x0, y0, x1, y1 = PLATE_XYXY
    draw.rounded_rectangle((x0 - 3, y0 - 3, x1 + 3, y1 + 3), 5, fill=black)
    draw.rounded_rectangle(PLATE_XYXY, 3, fill=(236, 236, 230))
    draw.rectangle((x0, y0, x0 + 13, y1), fill=(20, 60, 170))
    font = ImageFont.load_default(26)
    draw.text((x0 + 87, y0 + 18), "SV 26 DEM", black, font, "mm", stroke_width=0.6)


def write_demo(folder: Path) -> Path:
    """Write the picture into a folder, and return its path."""
    picture, path = draw_demo_picture(), folder / "street.jpg"
    folder.mkdir(parents=True, exist_ok=True)
    picture.save(path, quality=92)
    return path
