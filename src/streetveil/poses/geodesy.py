"""From longitudes and latitudes to metres."""

import math

import numpy as np
import pyproj
from numpy.typing import NDArray

_EARTH = pyproj.Geod(ellps="WGS84")


def offset_m(start: tuple[float, float], end: tuple[float, float]) -> tuple[float, float]:
    """How far east and north `end` is of `start`, each a longitude and a latitude."""
    east, north = accumulate_offsets_m(np.array([start, end]))[1].tolist()
    return east, north


def offsets_from_m(
    origin: tuple[float, float], lon_lat: NDArray[np.float64]
) -> NDArray[np.float64]:
    """N x 2 metres east and north of a point, for points near it."""
    return _measure_steps_m(np.broadcast_to(origin, lon_lat.shape), lon_lat)


def add_offset(start: tuple[float, float], east_m: float, north_m: float) -> tuple[float, float]:
    """The longitude and latitude so far east and north of `start`."""
    azimuth_deg = math.degrees(math.atan2(east_m, north_m))
    longitude, latitude, _ = _EARTH.fwd(*start, azimuth_deg, math.hypot(east_m, north_m))
    return longitude, latitude


def distance_m(start: tuple[float, float], end: tuple[float, float]) -> float:
    """The distance between two points, each a longitude and a latitude."""
    return float(_EARTH.inv(*start, *end)[2])


def accumulate_offsets_m(lon_lat: NDArray[np.float64]) -> NDArray[np.float64]:
    """N x 2 metres east and north of the first point, summed step by step to keep true north."""
    return np.vstack([[0.0, 0.0], np.cumsum(_measure_steps_m(lon_lat[:-1], lon_lat[1:]), axis=0)])


def _measure_steps_m(starts: NDArray[np.float64], ends: NDArray[np.float64]) -> NDArray[np.float64]:
    azimuth_deg, _, length_m = map(np.array, _EARTH.inv(*starts.T.tolist(), *ends.T.tolist()))
    azimuth = np.radians(azimuth_deg)
    return np.asarray(np.column_stack([np.sin(azimuth), np.cos(azimuth)]) * length_m[:, None])
