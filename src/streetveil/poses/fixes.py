"""Fixes (the pose of one picture, as read from a source), and matching them to photos."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from streetveil.files.coco import normalise_file_name
from streetveil.geometry.cameras import Camera
from streetveil.geometry.poses import PoseError
from streetveil.media.tags.position import CaptureTags

_MAX_PARTS = 32


@dataclass(frozen=True, eq=False, slots=True)
class Fix:
    """One picture's pose, with the values that its source provides.

    Attributes:
        position_m: East, north and up. With `lon_lat`, only up is used.
        lens: A calibrated camera, for the pixels as they are stored.
        pinhole_px: Instead of `lens`, the focal length and principal point of the upright picture.
        depth: A file of ranges, or N x 3 points of the world.
        frame: Poses can be compared only within one frame, such as one reconstruction.
    """

    time_s: float | None
    position_m: tuple[float, float, float] = (0.0, 0.0, 0.0)
    lon_lat: tuple[float, float] | None = None
    heading_deg: float | None = None
    pitch_deg: float = 0.0
    roll_deg: float = 0.0
    lens: Camera | None = None
    pinhole_px: tuple[float, float | None, float | None] | None = None
    depth: Path | NDArray[np.float64] | None = None
    frame: int = 0


@dataclass(frozen=True)
class Photo:
    """A still of a run: its name, its canonical path or URL, and a function that reads its tags."""

    name: str
    location: str
    tags: Callable[[], CaptureTags]


@dataclass(frozen=True)
class RunFixes:
    """A fix or None for each photo of a run, the minimum error to assume, and any warnings."""

    fixes: Sequence[Fix | None]
    error: PoseError
    warnings: tuple[str, ...] = ()


class PoseSource(Protocol):
    """A pose file, or the photos' own tags."""

    def locate(self, photos: Sequence[Photo]) -> RunFixes:
        """Find the pose of each photo of one run."""


class FixIndex:
    """Fixes by the file that they name: by exact path, or else by the longest unique suffix."""

    def __init__(self, folder: Path, named: Iterable[tuple[str, Fix]]) -> None:
        self._exact: dict[str, Fix] = {}
        # A suffix that several names share has None.
        self._by_suffix: dict[tuple[str, ...], Fix | None] = {}
        for name, fix in named:
            path = normalise_file_name(name)
            if os.path.isfile(folder / path):  # noqa: PTH113 (a name that is too long is no file)
                self._exact[Path(os.path.realpath(folder / path)).as_posix()] = fix
            parts = PurePosixPath(path.casefold()).parts or ("",)
            for suffix in (parts[at:] for at in range(len(parts))[-_MAX_PARTS:]):
                self._by_suffix[suffix] = None if suffix in self._by_suffix else fix
        self._exact_ids = {id(fix) for fix in self._exact.values()}

    def find(self, photo: Photo) -> Fix | None:
        """Find a photo's fix. Survey files may name pictures without their extension."""
        if photo.location in self._exact:
            return self._exact[photo.location]
        path = PurePosixPath(normalise_file_name(photo.location).casefold())
        parts = (*path.parts[:-1], path.name if (path.name,) in self._by_suffix else path.stem)
        suffixes = (parts[at:] for at in range(len(parts)))
        longest = next((suffix for suffix in suffixes if suffix in self._by_suffix), ())
        fix = self._by_suffix.get(longest)
        # Different runs often use the same file names. So a fix that names an existing file matches
        # another photo only if their folders have the same name too, as in a copy of the run.
        return fix if len(longest) > 1 or id(fix) not in self._exact_ids else None


def spread_equal_times(times_s: Sequence[float | None]) -> list[float | None]:
    """Spread equal times evenly over the following second, in the given order (by file name)."""
    indices_by_time: dict[float, list[int]] = {}
    for at, time_s in enumerate(times_s):
        if time_s is not None:
            indices_by_time.setdefault(time_s, []).append(at)
    spread = list(times_s)
    for time_s, tied in indices_by_time.items():
        for rank, at in enumerate(tied):
            spread[at] = time_s + rank / len(tied)
    return spread
