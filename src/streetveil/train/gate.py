"""Choosing a new model's gate: the highest threshold that loses next to nothing."""

from collections.abc import Iterable
from typing import Literal

import cv2
import numpy as np
from numpy.typing import NDArray

from streetveil.detect.gate import MAX_LOGIT, MAX_POINTING_PX, MIN_LOGIT
from streetveil.detect.grid import TRAINED_KINDS
from streetveil.detect.model import GateSetting
from streetveil.detect.networks import ViewDetector
from streetveil.detect.odds import expit, logit
from streetveil.evaluate.matching import FOUND_IOU
from streetveil.geometry import boxes
from streetveil.kinds import Kind
from streetveil.train.targets import POSITIVE, Mark

# The band round a panorama's horizon holds the tiny objects. The gate must pass those that could be
# recognised, which are at least this wide.
_MIN_WIDTHS_PX = {Kind.FACE: 20, Kind.PLATE: 28}
# Some training objects are damaged past recognition, so this share of them is not required.
_LOST_SHARE = 0.005
_MIN_OBJECTS = 100


def choose_gate(
    network: ViewDetector,
    pictures: Iterable[tuple[NDArray[np.uint8], list[Mark]]],
    thresholds: tuple[float, ...],
    shrink: Literal[1, 2, 4],
) -> GateSetting | None:
    """Choose a gate on marked pictures; None if they hold too few objects, or none is safe."""
    least, logits = float(expit(MIN_LOGIT)), []
    for rgb, marks in pictures:
        small = cv2.resize(rgb, None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        found = network([rgb], thresholds)[0]
        weak = network([np.asarray(small, np.uint8)], [least] * len(TRAINED_KINDS))[0]
        for mark in (mark for mark in marks if _needs_a_window(mark, shrink)):
            xyxy = np.array(mark.xyxy)
            if (boxes.iou(xyxy, found.xyxy[found.kind == mark.kind]) >= FOUND_IOU).any():
                touches = boxes.shared_areas(xyxy / shrink, weak.xyxy) > 0
                logits.append(float(logit(weak.score[touches].max(initial=least))))
    if len(logits) < _MIN_OBJECTS:
        return None
    threshold = round(min(sorted(logits)[int(len(logits) * _LOST_SHARE)], MAX_LOGIT), 1)
    return GateSetting(shrink=shrink, threshold=threshold) if threshold > MIN_LOGIT else None


def _needs_a_window(mark: Mark, shrink: int) -> bool:
    """Whether a mark is an object that could be recognised, but not found in the reduced search."""
    width_px, height_px = boxes.sizes(np.array(mark.xyxy)).tolist()
    is_small: bool = max(width_px, height_px) <= MAX_POINTING_PX * shrink
    return mark.state == POSITIVE and is_small and width_px >= _MIN_WIDTHS_PX[mark.kind]
