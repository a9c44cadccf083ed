"""What a picture's tags say about where, when and with which lens it was taken."""

import math
from dataclasses import dataclass
from datetime import UTC, datetime

from PIL.ExifTags import GPS, Base

from streetveil.media.tags import Tags
from streetveil.media.tags.exif import Exif

_FULL_FRAME_DIAGONAL_MM = 43.27


@dataclass(frozen=True)
class CaptureTags:
    """None wherever the tags say nothing usable. Times are seconds since 1970, in UTC if known."""

    lon_lat: tuple[float, float] | None = None
    camera_time_s: float | None = None
    gps_time_s: float | None = None
    heading_deg: float | None = None
    pitch_deg: float | None = None
    roll_deg: float | None = None


def read_capture_tags(tags: Tags) -> CaptureTags:
    """Read EXIF and GPano."""
    exif = tags.exif
    lon = _degrees(exif, GPS.GPSLongitude, GPS.GPSLongitudeRef, "W")
    lat = _degrees(exif, GPS.GPSLatitude, GPS.GPSLatitudeRef, "S")
    # Cameras without a fix write zeros.
    placed = (
        lon is not None and lat is not None and abs(lon) <= 180 and abs(lat) <= 90 and (lon or lat)
    )
    angles = [
        _finite(tags.xmp.text(f"GPano:Pose{name}Degrees")) for name in ("Heading", "Pitch", "Roll")
    ]
    compass = [
        _finite(one)
        for tag in (GPS.GPSImgDirection, GPS.GPSTrack)
        for one in exif.numbers(exif.gps, tag)[:1]
    ]
    headings = [one for one in (angles[0], *compass) if one is not None]
    return CaptureTags(
        (lon or 0.0, lat or 0.0) if placed else None,
        _camera_time_s(exif),
        _gps_time_s(exif),
        # Zero is what a camera without a compass writes, so any other value is better.
        next((one for one in headings if one), headings[0] if headings else None),
        *angles[1:],
    )


def focal_px(exif: Exif, size_wh: tuple[int, int]) -> float | None:
    """The focal length in pixels, from its 35 mm equivalent."""
    values = exif.numbers(exif.photo, Base.FocalLengthIn35mmFilm)
    if not values or not 5 <= values[0] <= 2000:
        return None
    return values[0] / _FULL_FRAME_DIAGONAL_MM * math.hypot(*size_wh)


def _finite(value: str | float) -> float | None:
    try:
        number = float(value)
    except ValueError:
        return None
    return number if math.isfinite(number) else None


def _sexagesimal(parts: list[float]) -> float | None:
    return _finite(sum(part / 60**place for place, part in enumerate(parts[:3]))) if parts else None


def _degrees(exif: Exif, tag: int, side_tag: int, negative: str) -> float | None:
    value = _sexagesimal(exif.numbers(exif.gps, tag))
    return -value if value and exif.text(exif.gps, side_tag).upper() == negative else value


def _seconds(text: str) -> float | None:
    try:
        moment = datetime.fromisoformat(text[:10].replace(":", "-") + text[10:])
        return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()
    except (ValueError, OverflowError):
        return None


def _camera_time_s(exif: Exif) -> float | None:
    text = exif.text(exif.photo, Base.DateTimeOriginal) or exif.text(exif.main, Base.DateTime)
    zoned = _seconds(text + exif.text(exif.photo, Base.OffsetTimeOriginal))
    whole = _seconds(text) if zoned is None else zoned
    fraction = _finite(f"0.{exif.text(exif.photo, Base.SubsecTimeOriginal)}")
    return None if whole is None else whole + (fraction or 0) % 1


def _gps_time_s(exif: Exif) -> float | None:
    day = _seconds(exif.text(exif.gps, GPS.GPSDateStamp))
    hours = _sexagesimal(exif.numbers(exif.gps, GPS.GPSTimeStamp))
    return None if day is None or hours is None else day + hours * 3600
