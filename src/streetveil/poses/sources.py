"""Opening a pose file of any kind."""

from pathlib import Path

from streetveil.errors import InputError
from streetveil.files.documents import read_json
from streetveil.files.storage import LocalPath
from streetveil.poses.colmap import find_models, read_colmap
from streetveil.poses.fixes import PoseSource
from streetveil.poses.mapillary import DescribedPoses, is_image_description
from streetveil.poses.opensfm import read_opensfm
from streetveil.poses.reconstructions import ReconstructedPoses
from streetveil.poses.table import TablePoses
from streetveil.poses.tagged import TaggedPoses, TrackPoses, read_gpx, read_nmea
from streetveil.settings import Poses

_OPENSFM_FILE = "reconstruction.json"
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
    path = path / _OPENSFM_FILE if (path / _OPENSFM_FILE).is_file() else path
    suffix = path.suffix.lower()
    if path.is_dir() or suffix == ".bin" or path.name.lower() in _COLMAP_FILES:
        return ReconstructedPoses(path, [*map(read_colmap, find_models(path))], settings)
    if suffix == ".json":
        if is_image_description(raw := read_json(path)):
            return DescribedPoses(path, raw)
        return ReconstructedPoses(path, read_opensfm(path, raw), settings)
    if suffix == ".gpx":
        return TrackPoses(path, settings, read_gpx)
    # Loggers call NMEA .log or .txt as well.
    if suffix in (".nmea", ".nma") or (suffix != ".csv" and b"$G" in LocalPath(path).read(4096)):
        return TrackPoses(path, settings, read_nmea)
    return TablePoses(path, settings)
