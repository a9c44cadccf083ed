"""Made-up crowds: heads and shoulders, cut out of photos, that half hide one another."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import cv2
import numpy as np

from recipes.open.coco_sets import Picture
from recipes.open.pasting import paste_whole
from recipes.open.scenes import SIDE_PX, Donors, cut_backdrop
from recipes.open.verdicts import Labelled
from recipes.open.yunet import cut_square, resize
from streetveil.geometry import boxes
from streetveil.train.patches import log_uniform

# A bust is a square of so many faces, with the face in its middle.
_BUST_FACES = 4.0
_MIN_SOURCE_PX, _MAX_BUST_PX, _MAX_ENLARGEMENT = 14, 192, 1.4
_FACE_HEIGHTS_PX = (15, 120)
_BACK_CHANCE, _DECOY_CHANCE, _NEW_FACE_CHANCE = 0.15, 0.1, 0.45
_STEEP_CHANCE = 0.12
# Less of a face than the first share is background, and less than the second is ignored.
_TRACE_SHARE, _CLEAR_SHARE = 0.1, 0.35


@dataclass(frozen=True, eq=False)
class Bust:
    """A square round a head, and the box of its face, or None if it shows no face."""

    bgr: np.ndarray
    face_xyxy: np.ndarray | None


def cut_busts(labelled: Labelled) -> Iterator[Bust]:
    """Cut out the people who stand alone, since a neighbour's face would come with no label."""
    bgr = labelled.photo.decode()
    # The box round a head is about half as large again as a face.
    heads = np.vstack([labelled.faces[:, :4], _shrink(labelled.backs, 0.7)])
    others = np.vstack([heads, labelled.doubts])
    for row, xyxy in enumerate(heads):
        size_px, centre_xy = boxes.sizes(xyxy).max(), boxes.centres(xyxy)
        outline = np.tile(centre_xy, 2) + np.array([-0.8, -0.8, 0.8, 1.5]) * size_px
        is_whole = (outline[:2] >= 0).all() and (outline[2:] <= labelled.photo.size_wh).all()
        is_alone = np.count_nonzero(boxes.shared_areas(others, outline)) == 1
        if size_px >= _MIN_SOURCE_PX and is_whole and is_alone:
            side_px = min(round(_BUST_FACES * size_px), _MAX_BUST_PX)
            square, scale, corner_xy = cut_square(bgr, centre_xy, _BUST_FACES * size_px, side_px)
            face_xyxy = (xyxy - np.tile(corner_xy, 2)) / scale
            yield Bust(square, face_xyxy if row < len(labelled.faces) else None)


class Crowds:
    """Lays rows of busts over scenes. Decoys get the same outline, so that it says nothing."""

    def __init__(self, labelled: Sequence[Labelled], donors: Donors, rng) -> None:
        busts = [bust for one in labelled for bust in cut_busts(one)]
        self._fronts = [bust for bust in busts if bust.face_xyxy is not None]
        self._backs = [bust for bust in busts if bust.face_xyxy is None]
        self._donors, self._rng = donors, rng

    def make(self, empty: Labelled) -> Picture:
        """Put a crowd into a photo that has no faces."""
        picture = cut_backdrop(empty, self._rng)
        owner, faces = np.full(picture.pixels.shape[:2], -1), []
        for number, (centre_xy, face_px) in enumerate(self._draw_places()):
            bust = self._draw_bust(round(_BUST_FACES * face_px))
            shown, xyxy = paste_bust(picture.pixels, centre_xy, bust, self._rng)
            owner[shown] = number
            faces += [] if xyxy is None else [(number, xyxy)]
        xyxy = np.reshape([xyxy for _, xyxy in faces], (-1, 4))
        shares = np.array([share_shown(owner == number, box) for number, box in faces])
        is_clear = shares >= _CLEAR_SHARE
        doubts = xyxy[~is_clear & (shares >= _TRACE_SHARE)]
        return replace(picture, faces=xyxy[is_clear], doubts=doubts)

    def _draw_places(self) -> Iterator[tuple[np.ndarray, float]]:
        """Yield the centres and heights of faces, from the last row to the first."""
        rng = self._rng
        face_px = log_uniform(rng, *_FACE_HEIGHTS_PX)
        step_xy = face_px * np.array([rng.uniform(0.9, 1.9), rng.uniform(0.4, 1.3)])
        counts = np.minimum([rng.integers(3, 8), rng.integers(2, 5)], SIDE_PX // step_xy + 1)
        corner_xy = rng.random(2) * (SIDE_PX - (counts - 1) * step_xy)
        for row, column in np.ndindex(int(counts[1]), int(counts[0])):
            place = np.array([column, row]) + rng.uniform(-0.4, 0.4, 2)
            yield corner_xy + place * step_xy, face_px * log_uniform(rng, 0.8, 1.2)

    def _draw_bust(self, side_px: int) -> Bust:
        rng, chance = self._rng, self._rng.random()
        if chance < _DECOY_CHANCE:
            return Bust(resize(self._donors.decoy().bgr, (side_px, side_px)), None)
        pool = self._backs if chance < _DECOY_CHANCE + _BACK_CHANCE else self._fronts
        tried = [pool[at] for at in rng.integers(len(pool), size=8)]
        bust = max(tried, key=lambda one: min(len(one.bgr) * _MAX_ENLARGEMENT, side_px))
        bgr = resize(bust.bgr, (side_px, side_px))
        if bust.face_xyxy is None:
            return Bust(bgr, None)
        if len(bust.bgr) * _MAX_ENLARGEMENT >= side_px and rng.random() > _NEW_FACE_CHANCE:
            return Bust(bgr, bust.face_xyxy * side_px / len(bust.bgr))
        # A whole crop covers the old face, so a profile can be pasted too.
        crop_px = round(1.2 * side_px / _BUST_FACES)
        corner_xy = [(side_px - crop_px) // 2] * 2
        return Bust(bgr, paste_whole(bgr, corner_xy, crop_px, self._donors.face(), rng))


def paste_bust(scene: np.ndarray, centre_xy, bust: Bust, rng):
    """Blend in a bust, tilted and perhaps mirrored. Return where it shows, and its face's box."""
    side_px, size_wh = len(bust.bgr), scene.shape[1::-1]
    tilt = rng.uniform(-0.9, 0.9) if rng.random() < _STEEP_CHANCE else rng.normal(0, 0.12)
    turn = np.array([[np.cos(tilt), -np.sin(tilt)], [np.sin(tilt), np.cos(tilt)]])
    linear = turn * (rng.choice([-1, 1]), 1)
    shift_xy = centre_xy - linear @ [side_px / 2, side_px / 2]
    # OpenCV puts a pixel's centre at a whole number.
    warp = np.column_stack([linear, shift_xy + linear @ [0.5, 0.5] - 0.5])
    lit = cv2.convertScaleAbs(bust.bgr, alpha=log_uniform(rng, 0.6, 1.2))
    alpha = cv2.warpAffine(_draw_outline(side_px, rng), warp, size_wh)
    pixels = cv2.warpAffine(lit, warp, size_wh, borderMode=cv2.BORDER_REPLICATE)
    scene[:] = cv2.blendLinear(pixels, scene, alpha, 1 - alpha)
    if bust.face_xyxy is None:
        return alpha > 0.5, None
    middle_xy = linear @ boxes.centres(bust.face_xyxy) + shift_xy
    half_wh = np.sqrt(linear**2 @ (boxes.sizes(bust.face_xyxy) / 2) ** 2)
    return alpha > 0.5, np.concatenate([middle_xy - half_wh, middle_xy + half_wh])


def _draw_outline(side_px: int, rng) -> np.ndarray:
    """A head and shoulders, from 0 outside to 1 inside."""
    ys, xs = ((np.indices((side_px, side_px)) + 0.5) / side_px - 0.5) * _BUST_FACES
    head = np.hypot(xs / rng.uniform(0.55, 0.68), (ys + 0.1) / rng.uniform(0.72, 0.85))
    shoulders = np.hypot(xs / rng.uniform(0.9, 1.4), (ys - 1.25) / 0.75)
    softness = rng.uniform(0.05, 0.2)
    return ((1 - np.minimum(head, shoulders)) / softness).clip(0, 1).astype(np.float32)


def _shrink(xyxy: np.ndarray, factor: float) -> np.ndarray:
    centres = np.tile(boxes.centres(xyxy), 2)
    return centres + factor * (xyxy - centres)


def share_shown(is_shown: np.ndarray, xyxy: np.ndarray) -> float:
    """How much of the middle of a face shows. What lies outside the picture does not."""
    x0, y0, x1, y1 = middle = np.round(_shrink(xyxy, 0.8)).astype(int)
    inside = is_shown[max(y0, 0) : max(y1, 0), max(x0, 0) : max(x1, 0)]
    return np.count_nonzero(inside) / max(boxes.areas(middle), 1)
