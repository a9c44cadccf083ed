"""Labelled sets, and a rolling pool of their decoded photos."""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatch
from pathlib import Path

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.grid import TRAINED_KINDS
from streetveil.errors import InputError, UsageError
from streetveil.evaluate.weak_cells import WeakCell
from streetveil.files.coco import Coco, parse_coco
from streetveil.files.documents import read_json
from streetveil.geometry import boxes
from streetveil.kinds import MIN_WIDTH_PX, Kind
from streetveil.train.mined_boxes import MinedBox
from streetveil.train.recipe import SetChoice
from streetveil.train.sampling import weigh_objects

# Decoding costs as much as cutting ten patches, so each decoded photo is drawn several times.
_DRAWS_PER_DECODE = 6
_FLAGS_BY_SHRINK = {
    1: cv2.IMREAD_COLOR,
    2: cv2.IMREAD_REDUCED_COLOR_2,
    4: cv2.IMREAD_REDUCED_COLOR_4,
}
_MIN_SHRUNK_SIDE_PX = 900
_MIN_SHRUNK_OBJECT_PX = 48
# The share of a set's draws that goes to its photos with mined boxes, without and with labels.
_MINED_SHARE, _MINED_SHARE_WITH_LABELS = 0.75, 0.35
# A few mined boxes get a smaller share, or the network would learn them by heart.
_WEIGHT_FOR_FULL_SHARE = 100
_WEIGHED_SIZES_PX = (8, 128)
_LABEL_WEIGHT = 3
_SAME_BOX_IOU = 0.3
_AIMED_AT = ("false", "expected", "label")


def weigh_mined(box: MinedBox) -> float:
    """How much a mined box matters: about 1 for a sure one of 32 px, and more for a real object."""
    size_px = np.sqrt(boxes.areas(np.array(box.xyxy))).clip(*_WEIGHED_SIZES_PX)
    return math.sqrt(box.score * size_px / 32) * (_LABEL_WEIGHT if box.verdict == "label" else 1)


def _are_targets(xyxy: boxes.Boxes, ignored: NDArray[np.bool_]) -> NDArray[np.bool_]:
    return np.asarray((boxes.sizes(xyxy) >= (MIN_WIDTH_PX, 1)).all(1) & ~ignored)


@dataclass(frozen=True, eq=False)
class Photo:
    """A decoded photo and its N boxes. `unsure` holds the classes that are not fully labelled."""

    rgb: NDArray[np.uint8]
    xyxy: NDArray[np.float64]
    kind: NDArray[np.int64]
    ignored: NDArray[np.bool_]
    weights: NDArray[np.float64]  # How many times more often than usual each box is drawn.
    unsure: frozenset[Kind]
    mined: Sequence[MinedBox] = ()  # The mined boxes that are worth centring a patch on.

    @property
    def targets(self) -> NDArray[np.intp]:
        """The rows of the objects that are worth centring a patch on."""
        return np.flatnonzero(_are_targets(self.xyxy, self.ignored))

    def add_box(self, xyxy: boxes.Boxes, kind: Kind, is_ignored: bool) -> "Photo":
        """The same photo with one more box."""
        return replace(
            self,
            xyxy=np.vstack([self.xyxy, xyxy]),
            kind=np.append(self.kind, kind),
            ignored=np.append(self.ignored, is_ignored),
            weights=np.append(self.weights, 1.0),
        )


class TrainingSet:
    """A COCO set with its photos. One without any object is background for both classes."""

    def __init__(self, choice: SetChoice, weak: Sequence[WeakCell] = ()) -> None:
        self.choice, path = choice, choice.labels
        self.coco = _read_labels(choice)
        if self.coco.info.get("use") == "test":
            raise UsageError(f"{path}: this is a test set. Train on another one.")
        if not self.coco.images:
            raise InputError(f"{path}: lists no images. Leave it out.")
        if not np.isin(self.coco.kind, TRAINED_KINDS).all():
            raise InputError(f"{path}: only faces and plates train. Remove other boxes.")
        self.folder = find_photo_folder(choice, self.coco)
        # A set is often called `labels.json`, in a folder that says what it is.
        self.name = path.resolve().parent.name if path.stem == "labels" else path.stem
        self._weights = weigh_objects(self.coco, weak)
        if (self.coco.frame >= 0).any():
            raise InputError(
                f"{path}: it labels video. Cut stills from it with `streetveil dataset mine`."
            )
        #: It is a background or an unlabelled set.
        self.has_no_targets = bool(self.coco.ignored.all())
        self.is_background = self.has_no_targets and not choice.unlabelled
        complete = choice.complete and not self.coco.info.get("never_for_evaluation")
        complete = complete and not choice.unlabelled
        labelled = self.coco.kinds if complete else frozenset()
        self._unsure = frozenset() if self.is_background else frozenset(TRAINED_KINDS) - labelled
        self._mined: dict[int, list[MinedBox]] = defaultdict(list)
        #: The mined boxes whose verdicts someone has checked.
        self.checked = frozenset[MinedBox]()
        self._searched = np.zeros(len(self.coco.images), np.bool_)

    def add_mined(self, mined: Iterable[MinedBox], searched: Sequence[int] = ()) -> None:
        """Take this set's mined boxes. A box that it knows already keeps its first verdict."""
        self._searched[list(searched)] = True
        for box in mined:
            index = self.coco.index_by_name.get(box.photo)
            if box.set == self.name and index is not None:
                self._searched[index] = True
                known = [old for old in self._mined[index] if old.kind == box.kind]
                xyxy = np.array([old.xyxy for old in known]).reshape(-1, 4)
                if not (boxes.iou(xyxy, np.array(box.xyxy)) >= _SAME_BOX_IOU).any():
                    self._mined[index].append(box)

    @property
    def photos_with_mined(self) -> list[int]:
        """The indices of the photos that have mined or checked boxes."""
        return sorted(index for index, mined in self._mined.items() if mined)

    def _mined_in(self, index: int, *verdicts: str) -> list[MinedBox]:
        return [box for box in self._mined.get(index, ()) if box.verdict in verdicts]

    def oversample(self, factors: NDArray[np.float64]) -> None:
        """Multiply the sampling weight of each of the set's boxes by its factor."""
        self._weights *= factors

    def chances(self) -> NDArray[np.float64]:
        """Each photo's chance of being drawn. It grows with its objects or mined boxes."""
        coco = self.coco
        targets = _are_targets(coco.xyxy, coco.ignored)
        counts, sums = (
            np.bincount(coco.image[targets], weight, len(coco.images)).clip(1)
            for weight in (None, self._weights[targets])
        )
        weights = np.sqrt(counts.clip(1, 100)) * sums / counts
        may_hide_objects = self.is_background and len(self.choice.free_of) < len(TRAINED_KINDS)
        if may_hide_objects and self._searched.any():
            # A photo that no round has searched may still hide a real object.
            weights *= self._searched
        by_photo = np.array(
            [sum(map(weigh_mined, self._mined_in(at, *_AIMED_AT))) for at in range(len(weights))]
        )
        share = _MINED_SHARE if self.has_no_targets else _MINED_SHARE_WITH_LABELS
        mined = share * by_photo / max(by_photo.sum(), _WEIGHT_FOR_FULL_SHARE)
        return np.asarray(mined + (1 - mined.sum()) * weights / weights.sum())

    def load(self, index: int) -> Photo:
        """Decode one photo upright, shrunk as far as its size and its narrowest box allow."""
        image, rows = self.coco.images[index], self.coco.rows_by_image[index]
        xyxy = self.coco.xyxy[rows]
        narrowest_px = (xyxy[:, 2] - xyxy[:, 0]).min() if len(rows) else 0
        spare = min(max(image.size_wh) / _MIN_SHRUNK_SIDE_PX, narrowest_px / _MIN_SHRUNK_OBJECT_PX)
        spare = 1 if self._mined.get(index) else spare
        shrink = max(factor for factor in _FLAGS_BY_SHRINK if factor <= max(spare, 1))
        kind, ignored, weights = self.coco.kind[rows], self.coco.ignored[rows], self._weights[rows]
        is_known = any(fnmatch(image.name, pattern) for pattern in self.choice.no_other_class)
        unsure = self._unsure & self.coco.kinds if is_known else self._unsure
        rgb, mined = self.upright(index, shrink), self._mined_in(index, *_AIMED_AT)
        photo = Photo(rgb, xyxy / shrink, kind, ignored, weights, unsure, mined)
        for box in self._mined_in(index, "real"):
            photo = photo.add_box(boxes.dilate(np.array(box.xyxy)), box.object_kind, True)
        for box in self._mined_in(index, "label"):
            photo = photo.add_box(np.array(box.xyxy), box.object_kind, False)
        return photo

    def upright(self, index: int, shrink: int = 1) -> NDArray[np.uint8]:
        """Decode one photo's pixels, turned upright. JPEGs decode faster when they are shrunk."""
        image = self.coco.images[index]
        path = self.folder / image.name
        flags = _FLAGS_BY_SHRINK[shrink]
        bgr = cv2.imdecode(np.fromfile(path, np.uint8), flags) if path.stat().st_size else None
        if bgr is None:
            raise InputError(f"{path}: not a readable picture. Replace it or remove its labels.")
        full_wh = np.multiply(bgr.shape[1::-1], shrink)
        if all(image.size_wh) and np.abs(full_wh - image.size_wh).max() >= shrink:
            raise InputError(
                f"{path}: upright, it is not {image.size_wh[0]} x {image.size_wh[1]} as "
                f"{self.coco.source} says. Label the upright picture at its own size."
            )
        return np.asarray(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), np.uint8)


def _read_labels(choice: SetChoice) -> Coco:
    """Read a set's labels, without the photos that the recipe leaves out."""
    raw, source = read_json(choice.labels), str(choice.labels)
    coco = parse_coco(raw, source)
    left_out = {
        str(entry["id"])
        for entry, image in zip(raw["images"], coco.images, strict=True)
        if any(fnmatch(image.name, pattern) for pattern in choice.leave_out)
    }
    if not left_out:
        return coco
    images = [entry for entry in raw["images"] if str(entry["id"]) not in left_out]
    kept = [box for box in raw["annotations"] if str(box.get("image_id")) not in left_out]
    return parse_coco(raw | {"images": images, "annotations": kept}, source)


def find_photo_folder(choice: SetChoice, coco: Coco) -> Path:
    """Find the folder that holds every photo of a set: the one named, or one beside its labels."""
    labels = choice.labels
    folders = [path for path in (choice.images, labels.parent / "images", labels.parent) if path]
    folder = next((path for path in folders if (path / coco.images[0].name).is_file()), folders[0])
    for image in coco.images:
        if not (folder / image.name).is_file():
            raise InputError(
                f"{labels}: its photo {image.name} is missing. "
                f"Put the photos in {folder}, or name their folder with --images."
            )
    return folder


class PhotoPool:
    """Draws photos of one set from a buffer that it slowly renews."""

    def __init__(self, source: TrainingSet, budget_bytes: float, rng: np.random.Generator) -> None:
        self._source, self._budget_bytes, self._rng = source, budget_bytes, rng
        self._cumulative = np.cumsum(source.chances())
        self._held: list[tuple[int, Photo]] = []
        self._held_bytes = 0

    def draw(self) -> Photo:
        """Draw a random photo, usually one that is already decoded."""
        rng = self._rng
        filling = self._held_bytes < self._budget_bytes and len(self._held) < len(self._cumulative)
        if filling or rng.random() < 1 / _DRAWS_PER_DECODE:
            index = int(np.searchsorted(self._cumulative, rng.random() * self._cumulative[-1]))
            photo = next((photo for at, photo in self._held if at == index), None)
            photo = photo or self._source.load(index)
            self._held.append((index, photo))
            self._held_bytes += photo.rgb.nbytes
            if not filling:
                self._held_bytes -= self._held.pop(0)[1].rgb.nbytes
            return photo
        return self._held[rng.integers(len(self._held))][1]
