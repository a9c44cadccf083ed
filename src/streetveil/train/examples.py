"""The verifier's examples: close-ups of real objects, and of the boxes that a detector mistakes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain, islice

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.close_ups import SIDE_PX, CloseUp, Pyramid, cut_crop
from streetveil.detect.grid import GREY, TRAINED_KINDS
from streetveil.detect.search import Searcher
from streetveil.evaluate.matching import FOUND_IOU
from streetveil.geometry import boxes
from streetveil.kinds import Kind
from streetveil.train.augmentations import augment
from streetveil.train.corpus import Photo, TrainingSet
from streetveil.train.painting import paint_on_vehicle, recolour_area
from streetveil.train.patches import Aim, Patch
from streetveil.train.targets import POSITIVE, Mark

_MIN_SIZE_PX = 8
# One crowd or one hedge teaches little more than a few of its boxes do.
_MAX_OBJECTS_PER_PHOTO, _MAX_FALSE_PER_PHOTO = 3, 6
# A box that overlaps a label by more, or lies this much in an ignore region, may be real.
_MAX_FALSE_IOU, _MAX_IGNORED_SHARE = 0.1, 0.3
# A detector's box strays from the label by about this share of its size.
_BOX_SPREAD = 0.07
_VARIED_CHANCE, _RECOLOURED_CHANCE, _MOVED_CHANCE, _CUT_OFF_CHANCE = 0.45, 0.35, 0.2, 0.1
_PAINTED_CHANCE = 0.15
_TILT_DEG, _SHEAR = 14, 0.15
_SURROUNDINGS_KEPT = 64


@dataclass(frozen=True, eq=False)
class Example:
    """A close-up, and whether its box holds an object of its class.

    Attributes:
        is_assumed: It counts as false only since nobody labelled it.
        size_px: The square root of the box's area in its photo.
        photo: Its photo's index in its set.
    """

    close_up: CloseUp
    kind: Kind
    is_real: bool
    is_assumed: bool
    size_px: float
    photo: int


def draw_examples(
    dataset: TrainingSet, searcher: Searcher, count: int, rng: np.random.Generator
) -> Iterator[Example]:
    """Yield a set's mined and checked boxes, and up to `count` examples from its other photos.

    Some are yielded a second time, varied. Real and false ones are varied alike.
    """
    found = (
        example
        for index in rng.permutation(len(dataset.coco.images)).tolist()
        for example in _search_photo(dataset.load(index), index, searcher, rng)
    )
    surroundings: list[NDArray[np.uint8]] = []
    for example in chain(_cut_mined(dataset), islice(found, count)):
        yield example
        if rng.random() < _VARIED_CHANCE:
            yield _vary(example, surroundings, rng)
        if not example.is_real:
            surroundings = [*surroundings[1 - _SURROUNDINGS_KEPT :], example.close_up.pixels]


def _cut_mined(dataset: TrainingSet) -> Iterator[Example]:
    for index in dataset.photos_with_mined:
        photo = dataset.load(index)
        pyramid = Pyramid.of(photo.rgb, None)
        for box in photo.mined:
            xyxy = np.array(box.xyxy)
            if box.verdict != "expected" and (size_px := _size_px(xyxy)) >= _MIN_SIZE_PX:
                close_up, is_real = cut_crop(pyramid, xyxy), box.verdict == "label"
                is_assumed = not is_real and box not in dataset.checked
                yield Example(close_up, box.object_kind, is_real, is_assumed, size_px, index)


def _search_photo(
    photo: Photo, index: int, searcher: Searcher, rng: np.random.Generator
) -> Iterator[Example]:
    pyramid = Pyramid.of(photo.rgb, None)
    for row in rng.permutation(photo.targets)[:_MAX_OBJECTS_PER_PHOTO]:
        label = photo.xyxy[row]
        xyxy = label + np.tile(boxes.sizes(label), 2) * rng.normal(0, _BOX_SPREAD, 4)
        kind = Kind(int(photo.kind[row]))
        yield Example(cut_crop(pyramid, xyxy), kind, True, False, _size_px(xyxy), index)
        if kind == Kind.PLATE and rng.random() < _PAINTED_CHANCE:
            yield from _paint_plate(photo, label, index, rng)
    if photo.unsure >= set(TRAINED_KINDS):
        return
    found = searcher.search(photo.rgb, None)
    false = [row for row in range(len(found)) if _is_false(found.xyxy[row], found.kind[row], photo)]
    for row in false[:_MAX_FALSE_PER_PHOTO]:
        xyxy, kind = found.xyxy[row], Kind(found.kind[row])
        yield Example(cut_crop(pyramid, xyxy), kind, False, True, _size_px(xyxy), index)


def _paint_plate(
    photo: Photo, beside_xyxy: boxes.Boxes, index: int, rng: np.random.Generator
) -> Iterator[Example]:
    """Put a second plate in an odd place on a vehicle, if one fits."""
    x, y = boxes.centres(beside_xyxy).tolist()
    painted = paint_on_vehicle(Aim(photo, (x, y), 1.0), None, rng).photo
    for xyxy in painted.xyxy[len(photo.xyxy) :]:
        close_up = cut_crop(Pyramid.of(painted.rgb, None), xyxy)
        yield Example(close_up, Kind.PLATE, True, False, _size_px(xyxy), index)


def _is_false(xyxy: boxes.Boxes, kind: int, photo: Photo) -> bool:
    if kind in photo.unsure or _size_px(xyxy) < _MIN_SIZE_PX:
        return False
    labels, is_ignored = photo.xyxy[photo.kind == kind], photo.ignored[photo.kind == kind]
    ignored_share = boxes.shared_areas(xyxy, labels[is_ignored]).sum() / boxes.areas(xyxy)
    checked = np.array([box.xyxy for box in photo.mined]).reshape(-1, 4)
    is_checked = (boxes.iou(xyxy, checked) >= FOUND_IOU).any()
    is_clear = (boxes.iou(xyxy, labels) < _MAX_FALSE_IOU).all()
    return bool(is_clear and ignored_share < _MAX_IGNORED_SHARE and not is_checked)


def _size_px(xyxy: boxes.Boxes) -> float:
    return float(np.sqrt(boxes.areas(xyxy)))


def _vary(
    example: Example, surroundings: list[NDArray[np.uint8]], rng: np.random.Generator
) -> Example:
    """Recolour, move, tilt, cut off and damage an example, each by chance."""
    pixels, xyxy = example.close_up.pixels.copy(), example.close_up.xyxy
    x0, y0, x1, y1 = xyxy.round().astype(int).clip(0, SIDE_PX).tolist()
    if example.kind == Kind.PLATE and rng.random() < _RECOLOURED_CHANCE and x1 > x0 and y1 > y0:
        recolour_area(pixels[y0:y1, x0:x1], rng)
    # A plate on a roof and a face on a poster count too, so surroundings must not decide alone.
    if surroundings and rng.random() < _MOVED_CHANCE:
        own, pixels = pixels, surroundings[rng.integers(len(surroundings))].copy()
        x0, y0, x1, y1 = boxes.dilate(xyxy).round().astype(int).clip(0, SIDE_PX).tolist()
        pixels[y0:y1, x0:x1] = own[y0:y1, x0:x1]
    pixels, xyxy = _tilt(pixels, xyxy, rng)
    if rng.random() < _CUT_OFF_CHANCE:
        side = rng.integers(4)
        edge = max(round(xyxy[side] + 0.2 * (SIDE_PX / 2 - xyxy[side])), 0)
        rows = pixels if side % 2 else pixels.swapaxes(0, 1)
        rows[slice(edge) if side < 2 else slice(edge, None)] = GREY
    patch = Patch(pixels, [Mark(tuple(xyxy.tolist()), example.kind, POSITIVE)])
    return replace(example, close_up=CloseUp(augment(patch, lambda _: None, 1.5, rng), xyxy, None))


def _tilt(
    pixels: NDArray[np.uint8], xyxy: boxes.Boxes, rng: np.random.Generator
) -> tuple[NDArray[np.uint8], boxes.Boxes]:
    """Turn, shear, narrow and perhaps mirror a close-up about its centre."""
    turn = cv2.getRotationMatrix2D((0, 0), rng.normal(0, _TILT_DEG), 1)[:, :2]
    across = rng.uniform(0.65, 1.1) * rng.choice([-1, 1])
    linear = turn @ np.array([[across, 0], [rng.normal(0, _SHEAR), 1]])
    matrix = np.column_stack([linear, SIDE_PX / 2 * (1 - linear.sum(1))])
    tilted = cv2.warpAffine(pixels, matrix, (SIDE_PX,) * 2, borderMode=cv2.BORDER_REFLECT)
    half_wh = np.linalg.norm(linear * boxes.sizes(xyxy) / 2, axis=1)
    return np.asarray(tilted, np.uint8), SIDE_PX / 2 + np.concatenate([-half_wh, half_wh])
