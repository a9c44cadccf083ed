"""Blending a close crop into a scene. Faces and decoys go through the very same steps."""

from dataclasses import dataclass

import cv2
import numpy as np

from recipes.open.yunet import mirror, resize
from streetveil.geometry import boxes

# A face may be this much brighter than the one that it replaces, or it would glow in the shade.
_MAX_BRIGHTENING = 1.2
_MAX_ROLL_RAD = 0.5
_SKIN_TINT_SPREAD, _SKIN_LEVEL_SPREAD = 0.07, 0.6


@dataclass(frozen=True, eq=False)
class Donor:
    """A square crop, and the find of its face. A decoy has a find too, but no face."""

    bgr: np.ndarray
    find: np.ndarray

    def mirrored(self) -> "Donor":
        """The same crop, seen in a mirror."""
        return Donor(cv2.flip(self.bgr, 1), mirror(self.find, self.bgr.shape[1]))


def pose(finds: np.ndarray) -> np.ndarray:
    """Where the landmarks lie across their boxes, which tells how far a head is turned."""
    return (finds[..., 5::2] - finds[..., :1]) / (finds[..., 2:3] - finds[..., :1])


def _roll_rad(find: np.ndarray) -> float:
    points = find[5:].reshape(5, 2)
    right, down = points[3:].mean(0) - points[:2].mean(0)
    return float(np.arctan2(right, down))


def draw_sunglasses(donor: Donor, rng) -> None:
    """Paint dark glasses over a donor's eyes."""
    eyes_xy, width_px = donor.find[5:9].reshape(2, 2), donor.find[2] - donor.find[0]
    lens_wh = (width_px * rng.uniform((0.32, 0.22), (0.46, 0.36))).tolist()
    colour = (rng.uniform(0, 50) + rng.uniform(0, 20, 3)).tolist()
    right, down = eyes_xy[1] - eyes_xy[0]
    tilt_deg = float(np.degrees(np.arctan2(down, right)))
    for eye_xy in eyes_xy.tolist():
        cv2.ellipse(donor.bgr, (eye_xy, lens_wh, tilt_deg), colour, -1, cv2.LINE_AA)
    bridge = (eyes_xy - (0, 0.05 * width_px)).astype(int).tolist()
    cv2.line(donor.bgr, *bridge, colour, max(round(0.04 * width_px), 1), cv2.LINE_AA)


def paste_on_head(scene: np.ndarray, host: np.ndarray, donor: Donor, rng) -> None:
    """Fill the host's box with the donor's face, so that the box stays the right label."""
    centre_xy, size_wh = boxes.centres(host[:4]), boxes.sizes(host[:4])
    # The window takes in the ears and the neck.
    x0, y0 = np.maximum(centre_xy - 1.3 * size_wh, 0).astype(int)
    x1, y1 = np.minimum(centre_xy + 1.3 * size_wh + 1, scene.shape[1::-1]).astype(int)
    window = scene[y0:y1, x0:x1].astype(np.float32) + 1
    centre_xy = centre_xy - (x0, y0)
    face, cover = _fit(donor, host, centre_xy, window.shape[1::-1])
    face = cv2.GaussianBlur(face, (0, 0), rng.uniform(0.3, 0.8)) + 1
    rows, columns = np.indices(window.shape[:2], np.float32) + 0.5
    radius = 2 * np.hypot((columns - centre_xy[0]) / size_wh[0], (rows - centre_xy[1]) / size_wh[1])
    inner = (radius < 0.7) & (cover > 0.5)
    old, new = window[inner].mean(0), face[inner].mean(0)
    tone = _choose_tone(old, new, rng)
    window *= 1 + _skin_near(window, old, radius)[..., None] * (tone / old - 1)
    # A gain for each channel would turn the highlights blue.
    face = (face - new) * (tone.mean() / new.mean()) + tone
    alpha = (((1.08 - radius) / 0.3).clip(0, 1) * cover)[..., None]
    scene[y0:y1, x0:x1] = (alpha * face + (1 - alpha) * window - 1).clip(0, 255)


def _fit(donor: Donor, host: np.ndarray, centre_xy: np.ndarray, window_wh):
    """Warp the donor's box onto the host's. Return its pixels, and where there are any."""
    scale_xy = boxes.sizes(host[:4]) / boxes.sizes(donor.find[:4])
    small_wh = np.maximum(np.round(scale_xy * donor.bgr.shape[1::-1]), 4)
    small = resize(donor.bgr, small_wh).astype(np.float32)
    roll = np.clip(_roll_rad(host) - _roll_rad(donor.find), -_MAX_ROLL_RAD, _MAX_ROLL_RAD)
    turn = np.array([[np.cos(roll), np.sin(roll)], [-np.sin(roll), np.cos(roll)]])
    from_xy = boxes.centres(donor.find[:4]) * small_wh / donor.bgr.shape[1::-1]
    # OpenCV puts a pixel's centre at a whole number.
    warp = np.column_stack([turn, centre_xy - 0.5 - turn @ (from_xy - 0.5)])
    face = cv2.warpAffine(small, warp, window_wh, borderMode=cv2.BORDER_REPLICATE)
    return face, cv2.warpAffine(_feather(*small.shape[:2], 0.1), warp, window_wh)


def _choose_tone(old_bgr: np.ndarray, new_bgr: np.ndarray, rng) -> np.ndarray:
    """Take the scene's tint, but mostly the donor's darkness: a full match would erase its skin."""
    level = min(new_bgr.mean() / old_bgr.mean(), _MAX_BRIGHTENING) ** rng.uniform(0.6, 1.1)
    tint = 0.55 * old_bgr / old_bgr.mean() + 0.45 * new_bgr / new_bgr.mean()
    return (tint * level * old_bgr.mean()).astype(np.float32)


def _skin_near(window: np.ndarray, skin_bgr: np.ndarray, radius: np.ndarray) -> np.ndarray:
    """From 0 to 1, how much each pixel round a face looks like its skin."""
    level = window @ np.full(3, 1 / 3, np.float32)
    tint = window[..., 2] - window[..., 0]
    tint_gap = (tint / level - (skin_bgr[2] - skin_bgr[0]) / skin_bgr.mean()) / 3
    level_gap = np.log(level / skin_bgr.mean())
    gap = (tint_gap / _SKIN_TINT_SPREAD) ** 2 + (level_gap / _SKIN_LEVEL_SPREAD) ** 2
    likeness = cv2.GaussianBlur((1.4 * np.exp(-gap)).clip(0, 1), (0, 0), 1)
    return likeness * ((2.1 - radius) / 0.8).clip(0, 1)


def _feather(height: int, width: int, share: float) -> np.ndarray:
    def ramp(count: int) -> np.ndarray:
        inside = np.minimum(np.arange(count), np.arange(count)[::-1]) + 0.5
        return (inside / (share * count)).clip(0, 1).astype(np.float32)

    return np.outer(ramp(height), ramp(width))


def paste_whole(scene: np.ndarray, corner_xy, side_px: int, donor: Donor, rng) -> np.ndarray:
    """Fade a whole crop into a scene, like a poster or a close passer-by. Return its face's box."""
    x, y = corner_xy
    window = scene[y : y + side_px, x : x + side_px]
    crop = resize(donor.bgr, (side_px, side_px))
    light = (np.array(cv2.mean(window)[:3]) + 20) / (np.array(cv2.mean(crop)[:3]) + 20)
    crop = cv2.transform(crop, np.diag(light ** rng.uniform(0, 0.3)))
    alpha = _feather(side_px, side_px, rng.uniform(0.03, 0.13))
    window[:] = cv2.blendLinear(crop, window.copy(), alpha, 1 - alpha)
    return (donor.find[:4] * side_px / len(donor.bgr)).clip(0, side_px) + (x, y, x, y)
