"""The band round a panorama's horizon, where objects are far away and therefore small."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from streetveil.geometry.sphere import Sphere

# The band reaches down to where a face 1.8 m below the camera is 20 px wide, and a little further
# either way for sloping streets.
_FACE_M, _DROP_M, _PLAIN_PX = 0.16, 1.8, 20
_SLOPE_RAD, _MAX_DIP_RAD = math.radians(3), math.radians(15)
# So many zeniths are tried, which lie about 3° apart.
_ZENITHS = 4000
# Some band passes through any two objects, so they say nothing of a tilt.
_MIN_SCORE_SUM = 2.0
_MAX_OBJECTS = 256

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Band:
    """The band of a panorama whose zenith lies along the ray `up`."""

    sphere: Sphere
    up: Floats

    def mark_grid(self, xs: Floats, ys: Floats) -> NDArray[np.bool_]:
        """Which points of a grid on the picture lie in the band, by row and column."""
        sphere = self.sphere
        level = sphere.rays_from_pixels(np.column_stack([xs, np.full_like(xs, sphere.row_at(0))]))
        downs = sphere.rays_from_pixels(np.column_stack([np.zeros_like(ys), ys]))[:, 1:2]
        return self._holds(np.sqrt(1 - downs**2) * (level @ self.up) + downs * self.up[1])

    def fit_to_outliers(self, centres_xy: Floats, score: Floats) -> "Band | None":
        """Find another band that holds more of some small objects, as when a tilt has no tag.

        Return None if those outside this band are few, or do not lie along any other.
        """
        best = np.argsort(-score, kind="stable")[:_MAX_OBJECTS]
        rays, score = self.sphere.rays_from_pixels(centres_xy[best]), score[best]
        is_inside, zeniths = self._holds(rays @ self.up), _spread_rays(_ZENITHS)
        holds = self._holds(zeniths @ rays.T)
        sums = holds @ score
        # Many zeniths may do equally well, and the middle one leaves room on both sides.
        good = np.flatnonzero(sums >= 0.98 * sums.max())
        at = good[(zeniths[good] @ zeniths[good].sum(0)).argmax()]
        gained, lost = score[holds[at] & ~is_inside].sum(), score[is_inside & ~holds[at]].sum()
        return Band(self.sphere, zeniths[at]) if gained - lost > _MIN_SCORE_SUM else None

    def _holds(self, heights: Floats) -> NDArray[np.bool_]:
        """Which unit rays lie in the band, given how far each one goes up."""
        range_m = _FACE_M * self.sphere.full_wh[0] / math.tau / _PLAIN_PX
        dip_rad = min(math.atan(_DROP_M / range_m) + _SLOPE_RAD, _MAX_DIP_RAD)
        return np.asarray((heights <= math.sin(_SLOPE_RAD)) & (heights >= -math.sin(dip_rad)))


@cache
def _spread_rays(count: int) -> Floats:
    """Spread unit rays evenly over the sphere, along a spiral that turns by the golden angle."""
    downs, turns = np.linspace(-1, 1, count), np.arange(count) * math.pi * (3 - math.sqrt(5))
    level = np.sqrt(1 - downs**2)
    return np.column_stack([level * np.sin(turns), downs, level * np.cos(turns)])
