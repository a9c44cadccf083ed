"""A point of a track, and a track as GPX."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime

import gpxpy.gpx

_MAX_UTC_S = 4e9


@dataclass(frozen=True, slots=True)
class TrackPoint:
    """A GPS fix. `time_s` is on its clip's clock, and `utc_s` counts from 1970."""

    time_s: float
    longitude: float
    latitude: float
    altitude_m: float | None = None
    utc_s: float | None = None

    @property
    def is_valid(self) -> bool:
        """Whether it is on Earth, at a possible time. Receivers without a fix write zeros."""
        on_earth = abs(self.longitude) <= 180 and abs(self.latitude) <= 90
        is_finite = math.isfinite(self.time_s) and math.isfinite(self.altitude_m or 0)
        has_fix = bool(self.longitude or self.latitude)
        return on_earth and is_finite and has_fix and 0 <= (self.utc_s or 0) < _MAX_UTC_S


def degrees_from_minutes(value: float, side: str) -> float:
    """Convert degrees and minutes, written as DDMM.mmm, to signed degrees."""
    degrees, minutes = divmod(abs(value), 100)
    return (degrees + minutes / 60) * (-1 if side.upper() in ("S", "W") else 1)


def encode_gpx(points: Iterable[TrackPoint], start_utc_s: float) -> bytes:
    """Write a track. A point without a time of its own is timed from `start_utc_s`."""
    segment, track, gpx = gpxpy.gpx.GPXTrackSegment(), gpxpy.gpx.GPXTrack(), gpxpy.gpx.GPX()
    for point in points:
        utc_s = point.utc_s or min(max(start_utc_s + point.time_s, 0), _MAX_UTC_S)
        place = round(point.latitude, 8), round(point.longitude, 8), point.altitude_m
        time = datetime.fromtimestamp(round(utc_s, 3), UTC)
        segment.points.append(gpxpy.gpx.GPXTrackPoint(*place, time))
    gpx.creator = "Streetveil"
    track.segments.append(segment)
    gpx.tracks.append(track)
    return gpx.to_xml().encode()
