"""Opening a pose file of any kind."""

from pathlib import Path

from streetveil.errors import InputError
from streetveil.poses.colmap import read_colmap
from streetveil.poses.fixes import PoseSource
from streetveil.poses.opensfm import read_opensfm
from streetveil.poses.reconstructions import ReconstructedPoses
from streetveil.poses.table import TablePoses
from streetveil.poses.tagged import TaggedPoses, TrackPoses
from streetveil.settings import Poses

_COLMAP_FILES = ("images.txt", "cameras.txt", "points3d.txt")


def open_poses(path: Path | None, settings: Poses) -> PoseSource:
    """Open a pose file. If `path` is None, use the photos' own tags.

    Raises:
        InputError: The file cannot be read. The message names the location and the cause.
    """
    if path is None:
        return TaggedPoses()
    if not path.exists():
        raise InputError(f"{path}: there is no such pose file. Check the path.")
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".bin" or path.name.lower() in _COLMAP_FILES:
        return ReconstructedPoses(path, [read_colmap(path)], settings)
    if suffix == ".json":
        return ReconstructedPoses(path, read_opensfm(path), settings)
    return TrackPoses(path, settings) if suffix == ".gpx" else TablePoses(path, settings)
