"""Where the objects of a clip's fully searched frames can be in the frames between them."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import numpy as np

from streetveil.candidates import Candidates
from streetveil.detect.budget import CONFIRMED_SCORE
from streetveil.detect.gate import MAX_POINTING_PX
from streetveil.detect.scope import SearchScope
from streetveil.geometry import boxes
from streetveil.geometry.boxes import Boxes, Rect

# How far an object may move in a frame, besides moving with the scene.
_DRIFT_PX, _DRIFT_SIZES = 4, 0.15
# A larger object is found in the search at half size, which always runs.
_MAX_OBJECT_PX = 2 * MAX_POINTING_PX


@dataclass(frozen=True, eq=False)
class Sighting:
    """What was found in a frame, and how far the scene had moved by then since the clip began."""

    number: int
    offset_xy: tuple[float, float]
    found: Candidates
    is_full_search: bool


def expect_objects(
    scope: SearchScope, number: int, offset_xy: tuple[float, float], others: Collection[Sighting]
) -> SearchScope:
    """Add to a frame's scope what other frames have shown."""
    expected, confirmed = [], []
    for seen in others:
        xyxy = seen.found.xyxy
        moved = xyxy + np.tile(np.subtract(offset_xy, seen.offset_xy), 2)
        margin = (_DRIFT_PX + _DRIFT_SIZES * np.sqrt(boxes.areas(xyxy)))[:, None]
        margin *= abs(number - seen.number)
        # An object may move with the scene, or with the camera.
        low, high = np.minimum(xyxy, moved)[:, :2], np.maximum(xyxy, moved)[:, 2:]
        is_small = boxes.sizes(xyxy).max(1) <= _MAX_OBJECT_PX
        expected.append(np.hstack([low - margin, high + margin])[is_small])
        is_sure = (seen.found.score >= CONFIRMED_SCORE) & seen.is_full_search
        confirmed += [xyxy[is_sure], moved[is_sure]]
    return replace(scope, expected=_list_rects(expected), confirmed=_list_rects(confirmed))


def _list_rects(parts: Iterable[Boxes]) -> tuple[Rect, ...]:
    rows = (row for xyxy in parts for row in xyxy.round().astype(int).tolist())
    return tuple((x0, y0, x1, y1) for x0, y0, x1, y1 in rows)
