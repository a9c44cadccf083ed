"""Reading where, when and with which lens a picture was taken from its tags."""

import math
import re
from dataclasses import dataclass
from datetime import UTC, datetime

from PIL.ExifTags import GPS, Base

from streetveil.media.tags import Tags
from streetveil.media.tags.exif import Exif
from streetveil.media.tags.ifd import ASCII

_FULL_FRAME_DIAGONAL_MM = 43.27


@dataclass(frozen=True)
class CaptureTags:
    """A field is None if no tag is usable. Times are seconds since 1970, in UTC if known."""

    lon_lat: tuple[float, float] | None = None
    camera_time_s: float | None = None
    gps_time_s: float | None = None
    heading_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None


def read_capture_tags(tags: Tags) -> CaptureTags:
    """Read EXIF and GPano."""
    exif = tags.exif
    lon = _read_degrees(tags, GPS.GPSLongitude, GPS.GPSLongitudeRef, "W")
    lat = _read_degrees(tags, GPS.GPSLatitude, GPS.GPSLatitudeRef, "S")
    in_range = lon is not None and lat is not None and abs(lon) <= 180 and abs(lat) <= 90
    axes = ("Heading", "Pitch", "Roll")
    angles = [_parse_finite(tags.xmp.text(f"GPano:Pose{axis}Degrees")) for axis in axes]
    directions = [exif.numbers(exif.gps, tag) for tag in (GPS.GPSImgDirection, GPS.GPSTrack)]
    compass = [_parse_finite(numbers[0]) for numbers in directions if numbers]
    headings = [heading for heading in (angles[0], *compass) if heading is not None]
    return CaptureTags(
        # Cameras without a fix write zeros.
        (lon or 0.0, lat or 0.0) if in_range and (lon or lat) else None,
        _camera_time_s(exif),
        _gps_time_s(exif),
        # Zero is what a camera without a compass writes, so any other value is better.
        next((heading for heading in headings if heading), headings[0] if headings else None),
        *angles[1:],
    )


def focal_px(exif: Exif, size_wh: tuple[int, int]) -> float | None:
    """The focal length in pixels, from its 35 mm equivalent."""
    values = exif.numbers(exif.photo, Base.FocalLengthIn35mmFilm)
    if not values or not 5 <= values[0] <= 2000:
        return None
    return values[0] / _FULL_FRAME_DIAGONAL_MM * math.hypot(*size_wh)


def _parse_finite(value: str | float) -> float | None:
    try:
        number = float(value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _sexagesimal(parts: list[float]) -> float | None:
    """Add up degrees or hours, minutes and seconds. Cameras write an unused part as 0/0."""
    used = parts[:1] + [0 if math.isnan(part) else part for part in parts[1:3]]
    size = sum(abs(part) / 60**at for at, part in enumerate(used))
    total = _parse_finite(size) if parts else None
    return total and math.copysign(total, min(used))


def _read_degrees(tags: Tags, tag: GPS, side_tag: int, negative: str) -> float | None:
    """Read a coordinate from EXIF, where it may be text, or else from XMP."""
    exif, entry = tags.exif, tags.exif.gps.get(tag)
    text, parts = "", exif.numbers(exif.gps, tag)
    if entry is None or entry.type == ASCII:
        text = exif.text(exif.gps, tag) or tags.xmp.text(f"exif:{tag.name}")
        parts = [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", text)]
    value, sides = _sexagesimal(parts), (exif.text(exif.gps, side_tag)[:1], text[-1:])
    return -abs(value) if value and negative in map(str.upper, sides) else value


def _parse_time(text: str) -> float | None:
    try:
        time = datetime.fromisoformat(text[:10].replace(":", "-") + text[10:])
        return time.replace(tzinfo=time.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _camera_time_s(exif: Exif) -> float | None:
    text = exif.text(exif.photo, Base.DateTimeOriginal) or exif.text(exif.main, Base.DateTime)
    zoned = _parse_time(text + exif.text(exif.photo, Base.OffsetTimeOriginal))
    whole = _parse_time(text) if zoned is None else zoned
    fraction = _parse_finite(f"0.{exif.text(exif.photo, Base.SubsecTimeOriginal)}")
    return None if whole is None else whole + (fraction or 0) % 1


def _gps_time_s(exif: Exif) -> float | None:
    day = _parse_time(exif.text(exif.gps, GPS.GPSDateStamp))
    hours = _sexagesimal(exif.numbers(exif.gps, GPS.GPSTimeStamp))
    return None if day is None or hours is None else day + hours * 3600
