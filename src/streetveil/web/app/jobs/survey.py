"""What a folder holds, from the headers of a sample of its files, and what a job on it needs."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby, islice, pairwise
from pathlib import Path, PurePosixPath
from typing import Literal, TypeVar, get_args

import simplejpeg
from PIL.ExifTags import Base

from streetveil.errors import InputError, UsageError
from streetveil.files.storage import LocalPath, StoragePath, size_from_stamp
from streetveil.fixed_areas import Mask
from streetveil.geometry.sphere import Sphere
from streetveil.media.clip_track import read_track
from streetveil.media.formats import open_still, read_head_tags, read_still
from streetveil.media.orientation import upright_size
from streetveil.media.tags import Tags
from streetveil.media.tags.gpano import find_geometry
from streetveil.media.tags.position import read_capture_tags
from streetveil.media.video.reader import open_clip, read_tags
from streetveil.pipeline.inputs import Source
from streetveil.poses.geodesy import offset_m
from streetveil.workspace.records import FrozenModel

T = TypeVar("T")
Sort = Literal["photo", "panorama", "clip", "unreadable", "other"]
LonLat = tuple[float, float]

MAX_FILES = 200_000
_SAMPLES, _HEAD_BYTES = 4, 1 << 18
# For each kind of name, at most so many files are opened, and only a few if they are costly.
_MAX_PROBES, _MAX_COSTLY_PROBES = 120, 12
# A clip's track is spread over the whole file, and a card is slow to read.
_MAX_TRACK_BYTES, _TRACK_POINTS = 200e6, 40
_MAX_STEP_M = 3000
# CPU seconds for one megapixel, and how that grows. These fit the times in docs/speed.md.
_PHOTO_S, _PANORAMA_S, _FRAME_S, _SIZE_EXPONENT, _START_S = 0.5, 0.36, 0.18, 0.7, 5.0
_BODIES_S, _CORE_YIELD = 3.0, 0.8
# A photo keeps its size. A clip is encoded again, and may grow.
_PHOTO_GROWTH, _CLIP_GROWTH, _RECORD_BYTES = 1.05, 1.4, 30_000


class Sample(FrozenModel):
    """A file to try settings on. `sphere` is set for a panorama, which may also be a clip."""

    name: str
    size_wh: tuple[int, int]
    sphere: Sphere | None
    is_clip: bool


class Survey(FrozenModel):
    """What a folder holds.

    Attributes:
        counts: Its files by sort. Unless it `is_exact`, they are scaled up from a sample.
        placed: How many of its pictures and clips have a position.
        routes_m: Stretches of its route, in metres east and north of the first position.
        has_one_shape: All pictures that were opened have the same shape, so one mask fits them.
        frames: Its photos and video frames together.
    """

    counts: dict[Sort, int]
    is_exact: bool
    cameras: list[str]
    placed: int
    routes_m: list[list[tuple[float, float]]]
    samples: list[Sample]
    has_one_shape: bool
    frames: int
    cpu_s: float
    needed_bytes: int

    @property
    def files(self) -> int:
        """The number of pictures and clips."""
        return self.counts["photo"] + self.counts["panorama"] + self.counts["clip"]

    @property
    def route_m(self) -> float:
        """The length of the route. It cuts corners where only a sample was read."""
        return sum(math.dist(*step) for route in self.routes_m for step in pairwise(route))

    def estimate_s(self, cores: int, finds_bodies: bool) -> float:
        """Roughly how long the job will take."""
        cpu_s = self.cpu_s + finds_bodies * _BODIES_S * self.frames
        return _START_S + cpu_s / max(_CORE_YIELD * cores, 1)


@dataclass(frozen=True)
class _Probe:
    sort: Sort
    sample: Sample | None = None
    camera: str = ""
    is_placed: bool = False
    track: Sequence[LonLat] = field(default_factory=list)
    frames: int = 0


def survey_folder(folder: Path) -> Survey:
    """Look through a folder and its sub-folders. Raise `UsageError` if it is no use."""
    root = LocalPath(folder)
    if not root.is_folder():
        raise UsageError(f"{folder}: there is no such folder. If it is on a card, plug that in.")
    if len(names := sorted(islice(root.walk(), MAX_FILES + 1))) > MAX_FILES:
        raise UsageError(f"{folder} has over {MAX_FILES:,} files. Choose a folder inside it.")
    alike = defaultdict[tuple[str, bool], list[str]](list)
    for path in map(PurePosixPath, names):
        alike[path.suffix.lower(), path.name.startswith(".")].append(str(path))
    counts, totals = defaultdict[Sort, float](float), defaultdict[str, float](float)
    probes, cameras = list[_Probe](), Counter[str]()
    for (suffix, _), group in alike.items():
        picked = _spread(group, _MAX_PROBES if suffix in (".jpg", ".jpeg") else _MAX_COSTLY_PROBES)
        totals["unopened"] += len(group) - len(picked)
        for name in picked:
            probes.append(probe := _probe(Source(name, root)))
            counts[probe.sort] += (weight := len(group) / len(picked))
            cameras[probe.camera] += 1
            for key, amount in _measure(probe, root / name).items():
                totals[key] += weight * amount
    media = sorted((one for one in probes if one.sample), key=lambda one: _sample_of(one).name)
    if not media:
        raise UsageError(
            f"{folder} holds no photo or video that can be blurred. Choose another folder."
            + " Raw photos must first be developed to JPEG." * bool(counts["unreadable"])
        )
    samples = [_sample_of(probe) for probe in media]
    shape = Mask(size_wh=samples[0].size_wh, rects=())
    return Survey(
        counts={sort: round(counts[sort]) for sort in get_args(Sort)},
        is_exact=not totals["unopened"],
        cameras=_list_cameras(cameras),
        placed=round(totals["placed"]),
        routes_m=list(_trace_routes(media)),
        samples=_pick_samples(samples),
        has_one_shape=all(shape.fits(sample.size_wh) for sample in samples),
        frames=round(totals["frames"]),
        cpu_s=totals["cpu_s"],
        needed_bytes=round(totals["bytes"]),
    )


def _sample_of(probe: _Probe) -> Sample:
    assert probe.sample is not None
    return probe.sample


def _spread(items: Sequence[T], count: int) -> list[T]:
    """Take at most so many items, evenly from the first to the last."""
    places = {round(at * (len(items) - 1) / max(count - 1, 1)) for at in range(count)}
    return [items[at] for at in sorted(places)] if items else []


def _pick_samples(samples: Sequence[Sample]) -> list[Sample]:
    """Take a few files, with one at least of each kind. Panoramas come first, and clips last."""
    kinds = defaultdict[tuple[bool, bool], list[Sample]](list)
    for sample in samples:
        kinds[sample.is_clip, not sample.sphere].append(sample)
    each = max(_SAMPLES // len(kinds), 1)
    return [sample for kind in sorted(kinds) for sample in _spread(kinds[kind], each)]


def _measure(probe: _Probe, path: StoragePath) -> dict[str, float]:
    if not (sample := probe.sample):
        return {}
    still_s = _PANORAMA_S if sample.sphere else _PHOTO_S
    each_s, growth = (_FRAME_S, _CLIP_GROWTH) if sample.is_clip else (still_s, _PHOTO_GROWTH)
    return {
        "placed": probe.is_placed,
        "frames": probe.frames,
        "cpu_s": probe.frames * each_s * (math.prod(sample.size_wh) / 1e6) ** _SIZE_EXPONENT,
        "bytes": growth * size_from_stamp(path.stamp()) + _RECORD_BYTES,
    }


def _probe(source: Source) -> _Probe:
    try:
        if (medium := source.medium()) is None:
            return _Probe("other")
        if medium == "recording":
            return _Probe("clip")
        return _probe_clip(source) if medium == "video" else _probe_still(source)
    except (InputError, OSError, UsageError):
        return _Probe("unreadable")


def _read_header(path: StoragePath) -> tuple[tuple[int, int], Tags]:
    head = path.read(_HEAD_BYTES)
    with suppress(ValueError, InputError):
        if tags := read_head_tags(head):
            height, width = simplejpeg.decode_jpeg_header(head)[:2]
            return upright_size((width, height), tags.orientation), tags
    still = open_still(read_still(path))
    return still.size_wh, still.tags


def _probe_still(source: Source) -> _Probe:
    size_wh, tags = _read_header(source.path)
    sphere, place = find_geometry(size_wh, tags.xmp, "auto").sphere, read_capture_tags(tags).lon_lat
    camera = _name_camera(*(tags.exif.text(tags.exif.main, tag) for tag in (Base.Make, Base.Model)))
    sample = Sample(name=source.name, size_wh=size_wh, sphere=sphere, is_clip=False)
    track = [place] if place else []
    return _Probe("panorama" if sphere else "photo", sample, camera, bool(place), track, 1)


def _probe_clip(source: Source) -> _Probe:
    with open_clip(source.path) as clip:
        form, frames = clip.frame_format, max(clip.expected_frames, 1) * len(clip.pictures)
        listed = read_tags(clip.container).items()
        tags = {key.lower().rpartition(".")[2]: value for key, value in listed}
        maker = tags.get("make") or "GoPro" * ("gpmf" in clip.telemetry_kinds.values())
        is_placed, track = bool(clip.telemetry), []
    if size_from_stamp(source.path.stamp()) <= _MAX_TRACK_BYTES:
        points = _spread(read_track(source.path).points, _TRACK_POINTS)
        is_placed, track = bool(points), [(one.longitude, one.latitude) for one in points]
    sphere = form.geometry("auto").sphere
    sample = Sample(name=source.name, size_wh=form.size_wh, sphere=sphere, is_clip=True)
    return _Probe(
        "clip", sample, _name_camera(maker, tags.get("model", "")), is_placed, track, frames
    )


def _name_camera(maker: str, model: str) -> str:
    words = model.split()
    is_named = words and words[0].casefold() in maker.casefold()
    return " ".join(words if is_named else [*maker.split(), *words])[:80]


def _list_cameras(counts: Counter[str]) -> list[str]:
    """List the names, the commonest first. A clip may give only the maker of a known camera."""
    names = [name for name, _ in counts.most_common() if name]
    return [name for name in names if not any(other.startswith(f"{name} ") for other in names)]


def _trace_routes(probes: Sequence[_Probe]) -> Iterator[list[tuple[float, float]]]:
    """Yield a stretch for each clip and each folder of photos. A long jump starts another."""

    def name_run(probe: _Probe) -> str:
        sample = _sample_of(probe)
        return sample.name if sample.is_clip else sample.name.rpartition("/")[0]

    placed = [probe for probe in probes if probe.track]
    for _, run in groupby(placed, name_run):
        route: list[tuple[float, float]] = []
        for place in (place for probe in run for place in probe.track):
            east_m, north_m = offset_m(placed[0].track[0], place)
            if route and math.dist(route[-1], (east_m, north_m)) > _MAX_STEP_M:
                yield route
                route = []
            route.append((round(east_m, 1), round(north_m, 1)))
        yield route
