"""Poses from Streetveil's own CSV, or from a survey rig's through a mapping of its columns."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pyproj

from streetveil.errors import UsageError
from streetveil.files.coco import normalise_file_name
from streetveil.files.tables import Row, read_table
from streetveil.files.times import TIME_REMEDY, parse_time_s
from streetveil.geometry.poses import PoseError
from streetveil.poses.fixes import Fix, FixIndex, Photo, RunFixes
from streetveil.poses.geodesy import distance_m
from streetveil.settings import POSE_COLUMNS, Poses

_REQUIRED = (("file", "time_s", "east_m", "north_m"), ("file", "time_s", "longitude", "latitude"))
# Minimum errors, which measured jitter may raise. A table with depth comes from a survey rig.
_WITH_DEPTH = PoseError(position_m=0.03, height_m=0.02, heading_deg=0.1, tilt_deg=0.1)
_WITHOUT_DEPTH = PoseError(position_m=0.2, height_m=0.05, heading_deg=0.7, tilt_deg=0.4)
_NO_VALUE = ("", "nan", "na", "n/a", "null", "none", "-")
_MAX_COORDINATE_M = 1e8
_FAR_FROM_TAGS_M = 1000


class TablePoses:
    """A CSV with a line for each picture."""

    def __init__(self, path: Path, settings: Poses) -> None:
        self._path = path
        columns = {name: name for name in POSE_COLUMNS}
        columns |= {name: str(heading) for name, heading in settings.columns.items()}
        read_lon_lat, lines = _make_lon_lat_reader(settings), dict[str, tuple[Row, Fix]]()
        required = [(*names, *settings.columns) for names in _REQUIRED]
        for row in read_table(path, columns, required):
            name = normalise_file_name(row.text("file"))
            if _lacks_position(row):
                continue
            fix = self._read_fix(row, read_lon_lat(row))
            if name in lines and lines[name][0].cells != row.cells:
                raise row.error(f"{name} has another pose on an earlier line. Keep one.")
            lines[name] = (row, fix)
        self._index = FixIndex(path.parent, ((name, fix) for name, (_, fix) in lines.items()))

    def _read_fix(self, row: Row, lon_lat: tuple[float, float] | None) -> Fix:
        east, north = (0.0, 0.0) if lon_lat else (row.number("east_m"), row.number("north_m"))
        position = (east, north, row.number("up_m", 0.0))
        if max(map(abs, position)) > _MAX_COORDINATE_M:
            raise row.error("the position is not on Earth. Give it in metres.")
        pinhole = None
        if "focal_px" in row.cells:
            x, y = (row.number(name) if name in row.cells else None for name in ("cx_px", "cy_px"))
            pinhole = (row.number("focal_px"), x, y)
            if pinhole[0] < 1:
                raise row.error("focal_px is under 1. Give it in pixels, or leave it empty.")
        heading = row.number("heading_deg") if "heading_deg" in row.cells else None
        pitch, roll = row.number("pitch_deg", 0.0), row.number("roll_deg", 0.0)
        time_s, depth = _read_time_s(row), self._check_depth_file(row)
        return Fix(time_s, position, lon_lat, heading, pitch, roll, None, pinhole, depth)

    def _check_depth_file(self, row: Row) -> Path | None:
        if "depth" not in row.cells:
            return None
        path = self._path.parent / normalise_file_name(row.cells["depth"])
        try:
            ranges = np.lib.format.open_memmap(path, mode="r")
        except (OSError, ValueError, EOFError) as error:
            cause = getattr(error, "strerror", None) or "not a .npy file"
            message = f"depth {path}: {cause}. Correct it, or leave the cell empty."
            raise row.error(message) from error
        if ranges.ndim != 2 or not ranges.size or ranges.dtype.kind not in "fiu":
            remedy = "Give rows x columns of metres."
            raise row.error(f"depth {path} is not a grid of numbers. {remedy}")
        return path

    def locate(self, photos: Sequence[Photo]) -> RunFixes:
        """Find the pose of each photo of one run."""
        fixes = [self._index.find(photo) for photo in photos]
        has_depth = any(fix and fix.depth is not None for fix in fixes)
        error = _WITH_DEPTH if has_depth else _WITHOUT_DEPTH
        for photo, fix in zip(photos, fixes, strict=True):
            if fix and fix.lon_lat:
                if _is_swapped(fix.lon_lat, photo.tags().lon_lat):
                    cause = "has longitude and latitude swapped, by the photos' own GPS"
                    return RunFixes([None] * len(photos), error, (f"{self._path} {cause}",))
                break
        known = [fix for fix in fixes if fix]
        if _look_like_degrees([fix.position_m[:2] for fix in known]):
            warning = f"{self._path} seems to give degrees as metres. Head them longitude, latitude"
            return RunFixes([None] * len(photos), error, (warning,))
        if any(fix.heading_deg is None for fix in known):
            warning = f"{self._path} lacks heading_deg, so any travel has to give the heading"
            return RunFixes(fixes, error, (warning,))
        return RunFixes(fixes, error)


def _is_swapped(lon_lat: tuple[float, float], tagged: tuple[float, float] | None) -> bool:
    if tagged is None or abs(lon_lat[0]) > 90:
        return False
    return distance_m(lon_lat[::-1], tagged) < _FAR_FROM_TAGS_M < distance_m(lon_lat, tagged)


def _lacks_position(row: Row) -> bool:
    """Whether a row is from a moment without a fix: empty, or at zero degrees."""
    metres = (row.cells.get(name, "").casefold() for name in ("east_m", "north_m"))
    degrees = (row.cells.get(name, "").casefold() for name in ("longitude", "latitude"))
    lacks_metres = all(text in _NO_VALUE for text in metres)
    return lacks_metres and all(text in _NO_VALUE or not text.strip("0.,") for text in degrees)


def _look_like_degrees(positions: Sequence[tuple[float, float]]) -> bool:
    """Whether coordinates in metres look like degrees: 1 to 180 in size, steps under 0.5 mm."""
    if len(positions) < 2 or not 1 < np.abs(positions).max() <= 180:
        return False
    return bool(0 < np.median(np.linalg.norm(np.diff(positions, axis=0), axis=1)) < 5e-4)


def _make_lon_lat_reader(settings: Poses) -> Callable[[Row], tuple[float, float] | None]:
    """Make a function that returns a row's longitude and latitude, or None for local metres."""
    crs = settings.crs
    try:
        to_degrees = crs and pyproj.Transformer.from_crs(crs, 4326, always_xy=True)
    except pyproj.exceptions.ProjError as error:
        message = f"poses.crs: {crs!r} is not known. Give a code such as EPSG:25832."
        raise UsageError(message) from error

    def read_lon_lat(row: Row) -> tuple[float, float] | None:
        if "east_m" not in row.cells and "longitude" in row.cells:
            lon, lat = row.number("longitude"), row.number("latitude")
        elif to_degrees:
            lon, lat = to_degrees.transform(row.number("east_m"), row.number("north_m"))
        else:
            return None
        if not (abs(lon) <= 360 and abs(lat) <= 90):
            remedy = "Check for swapped columns, and poses.crs."
            raise row.error(f"the position is not on Earth. {remedy}")
        return lon, lat

    return read_lon_lat


def _read_time_s(row: Row) -> float:
    """Parse a row's time: seconds, a time of day, or a date and time."""
    text = row.text("time_s")
    if ":" not in text:
        return row.number("time_s")
    try:
        return parse_time_s(text)
    except ValueError as error:
        raise row.error(f"time_s is {text[:40]!r}, {TIME_REMEDY}") from error
