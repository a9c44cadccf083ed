"""A logo under a panorama: a flat disc, as it looks from above with the front at its top."""

import base64
import math
from functools import lru_cache

import cv2
import numpy as np

from streetveil.geometry.boxes import Rect
from streetveil.geometry.sphere import Sphere
from streetveil.regions import Patch

_STRIP_PX = 1024
_MAX_SQUARE_RATIO = 1.1


@lru_cache(maxsize=2)
def project_logo(logo: str, nadir_deg: float, cap: Rect, sphere: Sphere) -> tuple[Patch, ...]:
    """Project a logo, a PNG in base 64, onto the rows of a cap.

    A square logo fills the disc, and loses its corners. Any other is shown whole.
    """
    decoded = cv2.imdecode(np.frombuffer(base64.b64decode(logo), np.uint8), cv2.IMREAD_UNCHANGED)
    bgra = np.asarray(decoded, np.uint8)
    height, width = bgra.shape[:2]
    is_square = max(width, height) <= _MAX_SQUARE_RATIO * min(width, height)
    radius_px = (min(width, height) if is_square else math.hypot(width, height)) / 2
    # Sampling aliases if the logo has more detail than the cap can show.
    scale = min(max(math.radians(nadir_deg) / math.pi * sphere.full_wh[1], 8) / radius_px, 1)
    width, height = max(round(width * scale), 1), max(round(height * scale), 1)
    small = cv2.resize(bgra, (width, height), interpolation=cv2.INTER_AREA)
    focal_px = radius_px * scale / math.tan(math.radians(nadir_deg))
    border = cv2.BORDER_REPLICATE if is_square else cv2.BORDER_CONSTANT
    patches = []
    for left in range(cap[0], cap[2], _STRIP_PX):
        right = min(left + _STRIP_PX, cap[2])
        xy = np.meshgrid(np.arange(left, right) + 0.5, np.arange(cap[1], cap[3]) + 0.5)
        east, down, ahead = np.moveaxis(sphere.rays_from_pixels(np.stack(xy, -1)), -1, 0)
        xs = ((width - 1) / 2 + focal_px * east / down).astype(np.float32)
        ys = ((height - 1) / 2 - focal_px * ahead / down).astype(np.float32)
        seen = np.asarray(cv2.remap(small, xs, ys, cv2.INTER_LINEAR, None, border), np.uint8)
        rgb, cover = seen[..., 2::-1].copy(), seen[..., 3].copy()
        patches.append(Patch((left, cap[1], right, cap[3]), rgb, cover))
    return tuple(patches)
