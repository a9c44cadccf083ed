"""A COLMAP model: `cameras`, `images` and `points3D`, as text or binary."""

import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import scipy

from streetveil.errors import InputError
from streetveil.files.documents import read_limited
from streetveil.geometry.cameras import Lens
from streetveil.poses.reconstructions import Reconstruction, Shot

# In order of their binary ids: each model's parameters. `k` is radial, and `_` is not used.
_MODELS = {
    "SIMPLE_PINHOLE": "fcc",
    "PINHOLE": "ffcc",
    "SIMPLE_RADIAL": "fcck",
    "RADIAL": "fcckk",
    "OPENCV": "ffcckk__",
    "OPENCV_FISHEYE": "ffcckkkk",
    "FULL_OPENCV": "ffcckk__k___",
    "FOV": "",
    "SIMPLE_RADIAL_FISHEYE": "fcck",
    "RADIAL_FISHEYE": "fcckk",
    "THIN_PRISM_FISHEYE": "ffcckk__kk__",
}
_MAX_FILE_BYTES = 4 << 30


def read_colmap(path: Path) -> Reconstruction:
    """Read a model from its folder, or from any file in it."""
    folder = path if path.is_dir() else path.parent
    binary = path.suffix.lower() == ".bin" or (
        path.is_dir() and not (folder / "images.txt").exists()
    )
    cameras, images, points = (
        folder / f"{name}.{'bin' if binary else 'txt'}"
        for name in ("cameras", "images", "points3D")
    )
    lenses = dict((_binary_cameras if binary else _text_cameras)(cameras))
    shots = list((_binary_shots if binary else _text_shots)(images, lenses))
    cloud = list((_binary_points if binary else _text_points)(points)) if points.exists() else []
    return Reconstruction(shots, np.array(cloud).reshape(-1, 3), georeferenced=False)


@contextmanager
def _reading(place: object) -> Iterator[None]:
    try:
        yield
    except (ValueError, LookupError, struct.error, OverflowError) as error:
        raise InputError(
            f"{place}: not as COLMAP writes it ({error}). Export the model again."
        ) from error


def _lens(model: str, width: int, height: int, values: Sequence[float]) -> Lens:
    roles = _MODELS.get(model.upper())
    if not roles:
        raise ValueError(f"camera model {model[:40]} is not supported")
    focal, centre, radial = (
        [v for v, r in zip(values, roles, strict=True) if r == role] for role in "fck"
    )
    if not np.isfinite(values).all() or min(width, height, *focal) <= 0:
        raise ValueError("a camera's size or focal length is wrong")
    return Lens(
        (width, height),
        (focal[0], focal[-1]),
        (centre[0], centre[1]),
        tuple(radial),
        "FISHEYE" in model.upper(),
    )


def _shot(name: str, values: Sequence[float], lens: Lens) -> Shot:
    if not np.isfinite(values).all():
        raise ValueError("a pose is not finite")
    return Shot(
        name,
        scipy.spatial.transform.Rotation.from_quat(values[:4], scalar_first=True),
        np.array(values[4:]),
        lens,
    )


def _lines(path: Path) -> Iterator[tuple[str, list[str]]]:
    """Each line that is neither empty nor a comment: its place, and its words."""
    with _reading(path):
        lines = read_limited(path, _MAX_FILE_BYTES).decode("utf-8-sig").splitlines()
    for number, line in enumerate(lines, 1):
        if line.strip() and not line.lstrip().startswith("#"):
            yield f"{path}, line {number}", line.split(maxsplit=20)


def _text_cameras(path: Path) -> Iterator[tuple[int, Lens]]:
    for place, words in _lines(path):
        with _reading(place):
            yield (
                int(words[0]),
                _lens(words[1], int(words[2]), int(words[3]), [*map(float, words[4:])]),
            )


def _text_shots(path: Path, lenses: dict[int, Lens]) -> Iterator[Shot]:
    after_shot = False
    for place, words in _lines(path):
        # A line of keypoints follows each image, but may be empty, and editors drop empty lines.
        if (
            after_shot
            and not any(word[-1].isalpha() for word in words[:20])
            and len(words) % 3 == 0
        ):
            after_shot = False
            continue
        with _reading(place):
            yield _shot(
                " ".join([words[9], *words[10:]]), [*map(float, words[1:8])], lenses[int(words[8])]
            )
        after_shot = True


def _text_points(path: Path) -> Iterator[list[float]]:
    for place, words in _lines(path):
        with _reading(place):
            yield [float(words[1]), float(words[2]), float(words[3])]


class _Cursor:
    def __init__(self, path: Path) -> None:
        self._data, self._at = read_limited(path, _MAX_FILE_BYTES), 0

    def take(self, codes: str) -> tuple:  # type: ignore[type-arg]
        values = struct.unpack_from("<" + codes, self._data, self._at)
        self._at += struct.calcsize("<" + codes)
        return values

    def text(self) -> str:
        start, self._at = self._at, self._data.index(b"\0", self._at) + 1
        return self._data[start : self._at - 1].decode()

    def skip_list(self, item_bytes: int) -> None:
        self.take(f"{self.take('Q')[0] * item_bytes}x")


def _binary_cameras(path: Path) -> Iterator[tuple[int, Lens]]:
    cursor = _Cursor(path)
    with _reading(path):
        for _ in range(cursor.take("Q")[0]):
            id_, model_id, width, height = cursor.take("IIQQ")
            model = list(_MODELS)[model_id]
            yield id_, _lens(model, width, height, cursor.take(f"{len(_MODELS[model])}d"))


def _binary_shots(path: Path, lenses: dict[int, Lens]) -> Iterator[Shot]:
    cursor = _Cursor(path)
    with _reading(path):
        for _ in range(cursor.take("Q")[0]):
            _, *values, camera = cursor.take("I7dI")
            yield _shot(cursor.text(), values, lenses[camera])
            cursor.skip_list(24)


def _binary_points(path: Path) -> Iterator[list[float]]:
    cursor = _Cursor(path)
    with _reading(path):
        for _ in range(cursor.take("Q")[0]):
            yield list(cursor.take("8x3d11x"))
            cursor.skip_list(8)
