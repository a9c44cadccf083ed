"""Hard negatives: places where the network saw an object that is not there, shown to it again."""

from collections import deque
from dataclasses import dataclass, replace

import numpy as np

from streetveil.train.patches import Patch, Place, log_uniform

_CAPACITY = 4000
_REMEMBERED_CANVASES = 64
_KEPT_SIDE_PX = 200  # At the scale of the patch.
_MAX_KEPT_SIDE_PX = 448  # At the scale of the photo, which bounds memory.


@dataclass(frozen=True)
class Mistake:
    """A false alarm at a point of the training picture with this serial number."""

    canvas: int
    xy: tuple[float, float]


@dataclass(frozen=True, eq=False)
class Origin:
    """Where a patch lies on its training picture, and where it came from."""

    corner_xy: tuple[int, int]
    patch: Patch
    place: Place


class Replay:
    """Traces mistakes back to their photos, and keeps the surroundings of the latest ones."""

    def __init__(self) -> None:
        self._origins: dict[int, list[Origin]] = {}
        self._places: deque[Place] = deque(maxlen=_CAPACITY)

    def remember(self, canvas: int, origins: list[Origin]) -> None:
        """Note how a training picture was made, for as long as a verdict on it may come."""
        self._origins[canvas] = origins
        self._origins.pop(canvas - _REMEMBERED_CANVASES, None)

    def add(self, mistake: Mistake) -> None:
        """Keep the place of a mistake."""
        for origin in self._origins.get(mistake.canvas, ()):
            in_patch = np.subtract(mistake.xy, origin.corner_xy)
            if in_patch.min() >= 0 and in_patch.max() < len(origin.patch.rgb):
                matrix = origin.patch.patch_from_photo
                x, y = np.linalg.solve(matrix[:, :2], in_patch - matrix[:, 2])
                height, width = origin.place.photo.rgb.shape[:2]
                if 0 <= x < width and 0 <= y < height:
                    self._places.append(_surroundings(replace(origin.place, centre_xy=(x, y))))

    def draw(self, rng: np.random.Generator) -> Place | None:
        """One of the kept places, a little nearer or farther; None until there are enough."""
        if len(self._places) < _CAPACITY // 20:
            return None
        place = self._places[rng.integers(len(self._places))]
        return replace(place, scale=place.scale * log_uniform(rng, 0.87, 1.15))


def _surroundings(place: Place) -> Place:
    photo = place.photo
    side = min(round(_KEPT_SIDE_PX / place.scale), _MAX_KEPT_SIDE_PX)
    left, top = (max(round(centre - side / 2), 0) for centre in place.centre_xy)
    rgb = photo.rgb[top : top + side, left : left + side].copy()
    kept = replace(photo, rgb=rgb, xyxy=photo.xyxy - (left, top, left, top))
    return Place(kept, (place.centre_xy[0] - left, place.centre_xy[1] - top), place.scale)
