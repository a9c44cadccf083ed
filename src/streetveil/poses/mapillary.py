"""Poses from mapillary_image_description.json, as `mapillary_tools process` writes it."""

from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field

from streetveil.errors import InputError
from streetveil.files.documents import Lenient, validate
from streetveil.poses.fixes import Fix, FixIndex, Photo, RunFixes
from streetveil.poses.tagged import CONSUMER_GPS


def _parse_capture_time(text: object) -> float:
    time = datetime.strptime(str(text), "%Y_%m_%d_%H_%M_%S_%f")
    return time.replace(tzinfo=UTC).timestamp()


_Time = Annotated[float | None, BeforeValidator(_parse_capture_time)]


class _Heading(Lenient):
    true_deg: Annotated[float | None, Field(alias="TrueHeading")] = None


class _Description(Lenient):
    """A file that the tool could not place, or a video, has no position."""

    filename: str
    latitude: Annotated[float | None, Field(alias="MAPLatitude", ge=-90, le=90)] = None
    longitude: Annotated[float | None, Field(alias="MAPLongitude", ge=-180, le=180)] = None
    time_s: Annotated[_Time, Field(alias="MAPCaptureTime")] = None
    heading: Annotated[_Heading | None, Field(alias="MAPCompassHeading")] = None


def is_image_description(raw: Any) -> bool:
    """Whether some parsed JSON is such a file."""
    return isinstance(raw, list) and any(
        isinstance(entry, dict) and "filename" in entry for entry in raw
    )


class DescribedPoses:
    """The photos of one such file."""

    def __init__(self, path: Path, raw: Any) -> None:
        named = []
        for entry in validate(list[_Description], raw, path):
            if entry.longitude is not None and entry.latitude is not None:
                lon_lat = entry.longitude, entry.latitude
                heading_deg = entry.heading.true_deg if entry.heading else None
                named.append((entry.filename, Fix(entry.time_s, (0, 0, 0), lon_lat, heading_deg)))
        if not named:
            raise InputError(
                f"{path}: no photo in it has a position. Run mapillary_tools process again."
            )
        self._index = FixIndex(path.parent, named)

    def locate(self, photos: Sequence[Photo]) -> RunFixes:
        """Find the pose of each photo of one run."""
        return RunFixes([self._index.find(photo) for photo in photos], CONSUMER_GPS)
