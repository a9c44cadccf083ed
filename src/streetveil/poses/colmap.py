"""A COLMAP model: `cameras`, `images` and `points3D`, as text or binary."""

import struct
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy

from streetveil.errors import InputError
from streetveil.files.documents import read_limited
from streetveil.geometry.cameras import Camera, Lens, LensShape
from streetveil.geometry.sphere import Sphere
from streetveil.poses.reconstructions import Reconstruction, Shot

# Camera models in order of their binary ids, with a letter for each parameter: `f` is a focal
# length, `c` the principal point, `k` and `d` radial factors and divisors, `x` and `y` decentring
# along those axes, `X` and `Y` the prism, `s` a term of the projection, and `_` is not used.
_MODELS = {
    "SIMPLE_PINHOLE": "fcc",
    "PINHOLE": "ffcc",
    "SIMPLE_RADIAL": "fcck",
    "RADIAL": "fcckk",
    "OPENCV": "ffcckkyx",
    "OPENCV_FISHEYE": "ffcckkkk",
    "FULL_OPENCV": "ffcckkyxkddd",
    "FOV": "ffccs",
    "SIMPLE_RADIAL_FISHEYE": "fcck",
    "RADIAL_FISHEYE": "fcckk",
    "THIN_PRISM_FISHEYE": "ffcckkyxkkXY",
    "RAD_TAN_THIN_PRISM_FISHEYE": "ffcckkkkkkxyXXYY",
    "SIMPLE_DIVISION": "fccs",
    "DIVISION": "ffccs",
    "SIMPLE_FISHEYE": "fcc",
    "FISHEYE": "ffcc",
    "EUCM": "ffccss",
    "EQUIRECTANGULAR": "__",
}
_SHAPES: dict[str, LensShape] = {
    "FOV": "fov",
    "SIMPLE_DIVISION": "division",
    "DIVISION": "division",
    "EUCM": "eucm",
}
_FILE_STEMS = ("cameras", "images", "points3D")
_MAX_FILE_BYTES = 4 << 30


def find_models(path: Path) -> list[Path]:
    """Find the models that a path means: itself, or those in a project's `sparse` folder."""
    if not path.is_dir():
        return [path]
    for pattern in ("", "sparse/", "sparse/*/", "*/"):
        files = [*path.glob(f"{pattern}images.txt"), *path.glob(f"{pattern}images.bin")]
        if folders := sorted({file.parent for file in files}):
            return folders
    raise InputError(
        f"{path}: it holds no COLMAP model. Give the folder with images.txt or images.bin."
    )


def read_colmap(path: Path) -> Reconstruction:
    """Read a model from its folder, or from any file in it."""
    folder = path if path.is_dir() else path.parent
    binary_only = path.is_dir() and not (folder / "images.txt").exists()
    binary = path.suffix.lower() == ".bin" or binary_only
    suffix = ".bin" if binary else ".txt"
    cameras, images, points = (folder / (stem + suffix) for stem in _FILE_STEMS)
    lenses = dict((_read_binary_cameras if binary else _read_text_cameras)(cameras))
    shots = list((_read_binary_shots if binary else _read_text_shots)(images, lenses))
    read_points = _read_binary_points if binary else _read_text_points
    cloud = list(read_points(points)) if points.exists() else []
    return Reconstruction(shots, np.array(cloud).reshape(-1, 3), georeferenced=False)


@contextmanager
def _wrap_parse_errors(source: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, struct.error, OverflowError) as error:
        message = f"{source}: not as COLMAP writes it ({error}). Export the model again."
        raise InputError(message) from error


def _make_lens(model: str, width: int, height: int, values: Sequence[float]) -> Camera:
    name = model.upper()
    if name not in _MODELS:
        raise ValueError(f"camera model {model[:40]} is not supported")
    terms = defaultdict(list)
    for role, value in zip(_MODELS[name], values, strict=True):
        terms[role].append(value)
    if not np.isfinite(values).all() or min(width, height, *terms["f"]) <= 0:
        raise ValueError("a camera's size or focal length is wrong")
    if name == "EQUIRECTANGULAR":
        return Sphere((width, height))
    x, y, prism_x, prism_y = ([*terms[role], 0.0, 0.0] for role in "xyXY")
    return Lens(
        (width, height), (terms["f"][0], terms["f"][-1]), (terms["c"][0], terms["c"][1]),
        tuple(terms["k"]), "FISHEYE" in name, tuple(terms["d"]), _SHAPES.get(name),
        tuple(terms["s"]), (x[0], y[0]), ((prism_x[0], prism_y[0]), (prism_x[1], prism_y[1])),
        shifts_last=name.startswith("RAD_TAN"),
    )  # fmt: skip


def _make_shot(name: str, values: Sequence[float], lens: Camera) -> Shot:
    if not np.isfinite(values).all():
        raise ValueError("a pose is not finite")
    rotation = scipy.spatial.transform.Rotation.from_quat(values[:4], scalar_first=True)
    return Shot(name, rotation, np.array(values[4:]), lens)


def _read_lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Yield the location and the words of each line that is neither empty nor a comment."""
    with _wrap_parse_errors(path):
        lines = read_limited(path, _MAX_FILE_BYTES).decode("utf-8-sig").splitlines()
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield f"{path}, line {number}", line.split(maxsplit=20)


def _read_text_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    for source, words in _read_lines(path):
        with _wrap_parse_errors(source):
            id_, model, width, height = int(words[0]), words[1], int(words[2]), int(words[3])
            yield id_, _make_lens(model, width, height, [*map(float, words[4:])])


def _read_text_shots(path: Path, lenses: dict[int, Camera]) -> Iterator[Shot]:
    after_shot = False
    for source, words in _read_lines(path):
        # A line of keypoints follows each image, but may be empty, and editors drop empty lines.
        has_name = any(word[-1].isalpha() for word in words[:20])
        if after_shot and not has_name and len(words) % 3 == 0:
            after_shot = False
            continue
        with _wrap_parse_errors(source):
            name = " ".join([words[9], *words[10:]])
            yield _make_shot(name, [*map(float, words[1:8])], lenses[int(words[8])])
        after_shot = True


def _read_text_points(path: Path) -> Iterator[list[float]]:
    for source, words in _read_lines(path):
        with _wrap_parse_errors(source):
            yield [float(words[1]), float(words[2]), float(words[3])]


class _Cursor:
    def __init__(self, path: Path) -> None:
        self._data, self._at = read_limited(path, _MAX_FILE_BYTES), 0

    def take(self, codes: str) -> tuple:  # type: ignore[type-arg]
        values = struct.unpack_from("<" + codes, self._data, self._at)
        self._at += struct.calcsize("<" + codes)
        return values

    def take_text(self) -> str:
        start, self._at = self._at, self._data.index(b"\0", self._at) + 1
        return self._data[start : self._at - 1].decode()

    def skip_list(self, item_bytes: int) -> None:
        self.take(f"{self.take('Q')[0] * item_bytes}x")


def _read_binary_cameras(path: Path) -> Iterator[tuple[int, Camera]]:
    cursor = _Cursor(path)
    with _wrap_parse_errors(path):
        for _ in range(cursor.take("Q")[0]):
            id_, model_id, width, height = cursor.take("IIQQ")
            model = list(_MODELS)[model_id]
            yield id_, _make_lens(model, width, height, cursor.take(f"{len(_MODELS[model])}d"))


def _read_binary_shots(path: Path, lenses: dict[int, Camera]) -> Iterator[Shot]:
    cursor = _Cursor(path)
    with _wrap_parse_errors(path):
        for _ in range(cursor.take("Q")[0]):
            _, *values, camera = cursor.take("I7dI")
            yield _make_shot(cursor.take_text(), values, lenses[camera])
            cursor.skip_list(24)


def _read_binary_points(path: Path) -> Iterator[list[float]]:
    cursor = _Cursor(path)
    with _wrap_parse_errors(path):
        for _ in range(cursor.take("Q")[0]):
            yield list(cursor.take("8x3d11x"))
            cursor.skip_list(8)
