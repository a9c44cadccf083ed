"""Made-up scenes: FairFace's faces on the heads of real people, and as large portraits."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from recipes.open import fairface
from recipes.open.coco_sets import Picture
from recipes.open.finds import read_finds
from recipes.open.pasting import Donor, draw_sunglasses, paste_on_head, paste_whole, pose
from recipes.open.verdicts import Labelled
from recipes.open.yunet import SCORE, mirror, resize, transform
from streetveil.geometry import boxes
from streetveil.train.patches import log_uniform

SIDE_PX = 448
_MIN_HOST_PX, _MIN_HOST_SCORE, _MAX_NOSE_OFFSET = 13, 0.8, 0.27
_MAX_ZOOM, _MAX_FACE_PX = 3.0, 220
_TRIED_DONORS, _DECOY_CROPS = 12, 400
_SWAP_CHANCE, _HEAD_DECOY_CHANCE = 0.85, 0.08
# A smaller head gives its face away by its surroundings alone, so it gets no decoy.
_MIN_HEAD_DECOY_PX = 24
_PORTRAIT_DECOY_CHANCE = 0.3
_HARD_DONOR_CHANCE, _SUNGLASSES_CHANCE = 0.5, 0.1


class Donors:
    """Draws faces from FairFace, and decoys from photos without a face."""

    def __init__(self, clones: Path, empty: Sequence[Labelled], rng) -> None:
        finds = read_finds("fairface")
        self._jpegs = list(fairface.read_jpegs(list(finds), clones))
        self._finds, self._rng = np.vstack(list(finds.values())), rng
        self._poses = pose(np.stack([self._finds, mirror(self._finds, fairface.SIDE_PX)]))
        # The hard faces are mostly profiles, or dark, or half hidden.
        self._hard = np.flatnonzero(~are_hosts(self._finds))
        self._clear = np.flatnonzero(self._finds[:, SCORE] >= _MIN_HOST_SCORE)
        self._decoys = [self._cut_decoy(one) for one in rng.choice(empty, _DECOY_CROPS)]

    def _cut_decoy(self, empty: Labelled) -> np.ndarray:
        bgr = empty.photo.decode()
        side_px = min(self._rng.integers(80, 300), *bgr.shape[:2])
        y, x = self._rng.integers(np.subtract(bgr.shape[:2], side_px - 1))
        return resize(bgr[y : y + side_px, x : x + side_px], (fairface.SIDE_PX,) * 2)

    def face(self, host: np.ndarray | None = None) -> Donor:
        """Draw the one of a few faces that is turned most like the host, or else any face."""
        rng = self._rng
        if host is None:
            is_hard = rng.random() < _HARD_DONOR_CHANCE
            row, is_mirrored = rng.choice(self._hard if is_hard else self._clear), rng.integers(2)
        else:
            rows = rng.choice(self._clear, _TRIED_DONORS)
            gaps = np.abs(self._poses[:, rows] - pose(host)).sum(-1)
            is_mirrored, at = np.unravel_index(gaps.argmin(), gaps.shape)
            row = rows[at]
        donor = Donor(fairface.decode(self._jpegs[row]), self._finds[row])
        if self._finds[row, SCORE] >= _MIN_HOST_SCORE and rng.random() < _SUNGLASSES_CHANCE:
            draw_sunglasses(donor, rng)
        return donor.mirrored() if is_mirrored else donor

    def decoy(self) -> Donor:
        """Draw a crop that holds no face."""
        rng = self._rng
        find = self._finds[rng.choice(self._clear)]
        return Donor(self._decoys[rng.integers(len(self._decoys))], find)


def are_hosts(faces: np.ndarray) -> np.ndarray:
    """Which faces can be pasted over. A profile cannot, since its outline would show twice."""
    is_clear = (faces[:, SCORE] >= _MIN_HOST_SCORE) & (faces[:, 2] - faces[:, 0] >= _MIN_HOST_PX)
    return is_clear & (np.abs(pose(faces)[:, 2] - 0.5) <= _MAX_NOSE_OFFSET)


def cut_scene(labelled: Labelled, centre_xy, zoom: float):
    """Cut a zoomed part of a photo. Return it with the finds of the faces that it shows whole."""
    photo = labelled.photo
    cut_px = min(round(SIDE_PX / zoom), max(photo.size_wh))
    zoom, cut_wh = round(cut_px * zoom) / cut_px, np.minimum(cut_px, photo.size_wh)
    x, y = np.clip(centre_xy - cut_wh / 2, 0, photo.size_wh - cut_wh).astype(int)
    size_wh = np.round(cut_wh * zoom)
    bgr = resize(photo.decode()[y : y + cut_wh[1], x : x + cut_wh[0]], size_wh)
    faces = transform(labelled.faces, zoom, (-x * zoom, -y * zoom))
    is_whole = (faces[:, :2] >= 0).all(1) & (faces[:, 2:4] <= size_wh).all(1)
    doubts, plates = (
        (xyxy - (x, y, x, y)) * zoom
        for xyxy in (labelled.doubts, np.vstack([photo.plates, photo.ignored_plates]))
    )
    doubts = np.vstack([doubts, faces[~is_whole, :4]])
    return Picture(bgr, faces[is_whole, :4], doubts, np.zeros((0, 4)), plates), faces[is_whole]


def cut_backdrop(empty: Labelled, rng) -> Picture:
    """Cut any part of a photo that has no faces, at about its own scale."""
    size_wh = np.array(empty.photo.size_wh)
    zoom = max(SIDE_PX / size_wh.min(), log_uniform(rng, 0.7, 1.5))
    picture, _ = cut_scene(empty, rng.random(2) * size_wh, zoom)
    return picture


def make_swapped(labelled: Labelled, donors: Donors, rng) -> Picture:
    """Give new faces to the people round one host, and paste a decoy or two beside them."""
    aim = rng.choice(labelled.faces[are_hosts(labelled.faces)])
    zoom = log_uniform(rng, 1, _MAX_ZOOM) if rng.random() < 0.5 else 1.0
    zoom = min(zoom, _MAX_FACE_PX / (aim[2] - aim[0]))
    picture, faces = cut_scene(labelled, boxes.centres(aim[:4]), zoom)
    is_kept = np.ones(len(faces), bool)
    for row in np.flatnonzero(are_hosts(faces)):
        host, chance = faces[row], rng.random()
        if chance < _HEAD_DECOY_CHANCE and host[2] - host[0] >= _MIN_HEAD_DECOY_PX * zoom:
            paste_on_head(picture.pixels, host, donors.decoy(), rng)
            is_kept[row] = False
        elif chance < _SWAP_CHANCE:
            paste_on_head(picture.pixels, host, donors.face(host), rng)
    for _ in range(2):
        _paste_decoy_in_free_place(picture, transform(aim, zoom), donors, rng)
    return replace(picture, faces=picture.faces[is_kept])


def _paste_decoy_in_free_place(picture: Picture, like: np.ndarray, donors: Donors, rng) -> None:
    room_wh = picture.pixels.shape[1::-1] - boxes.sizes(like[:4])
    place = transform(like, 1, rng.random(2) * room_wh - like[:2])
    taken = np.vstack([picture.faces, picture.doubts])
    if room_wh.min() > 0 and not boxes.shared_areas(taken, boxes.dilate(place[:4], 0.5)).any():
        paste_on_head(picture.pixels, place, donors.decoy(), rng)


def make_portraits(empty: Labelled, donors: Donors, rng) -> Picture:
    """Lay large crops over a scene without faces, at most one in each cell of a grid."""
    picture = cut_backdrop(empty, rng)
    cells, faces = rng.choice([1, 2, 3], p=[0.25, 0.5, 0.25]), []
    cell_px = min(picture.pixels.shape[:2]) // cells
    for cell_xy in np.ndindex(cells, cells):
        side_px = int(cell_px * rng.uniform(0.45, 1))
        corner_xy = np.multiply(cell_xy, cell_px) + rng.integers(cell_px - side_px + 1, size=2)
        is_decoy = rng.random() < _PORTRAIT_DECOY_CHANCE
        donor = donors.decoy() if is_decoy else donors.face()
        xyxy = paste_whole(picture.pixels, corner_xy, side_px, donor, rng)
        faces += [] if is_decoy else [xyxy]
    return replace(picture, faces=np.reshape(faces, (-1, 4)))
