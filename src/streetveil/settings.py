"""Everything that a config file can set. docs/config.md describes each key."""

import os
import re
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import tomli_w
from pydantic import (
    AfterValidator,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    create_model,
)

from streetveil.errors import InputError, UsageError
from streetveil.files.documents import Strict, describe_invalid_field, read_toml
from streetveil.geometry.boxes import DEFAULT_DILATION
from streetveil.kinds import MAIN_KINDS, ClassThresholds, Kind, parse_kind

Style = Literal["soft", "mosaic", "solid", "means"]
Projection = Literal["auto", "flat", "panorama", "stereo", "fisheye"]

PoseColumn = Literal[
    "file", "time_s", "east_m", "north_m", "up_m", "longitude", "latitude", "heading_deg",
    "pitch_deg", "roll_deg", "focal_px", "cx_px", "cy_px", "depth",
]  # fmt: skip

POSE_COLUMNS: tuple[str, ...] = get_args(PoseColumn)
MAX_THRESHOLD = 0.99


def _check_threshold(threshold: float) -> float:
    if threshold > MAX_THRESHOLD:
        raise ValueError(f"a threshold above {MAX_THRESHOLD} could hide nothing")
    return threshold


def _check_ratings(ratings: tuple[tuple[float, float], ...]) -> tuple[tuple[float, float], ...]:
    if len({share for share, _ in ratings}) < 2:
        raise ValueError("ratings need at least two different areas")
    return ratings


def _parse_classes(value: object) -> object:
    """Turn "Plates, face" or a list of such names into the classes' plurals, in their order."""
    texts = [value] if isinstance(value, str | Kind) else value
    if not isinstance(texts, list | tuple | set | frozenset):
        return value
    names = [
        name
        for text in texts
        for name in re.split("[,;+]", str(getattr(text, "label", text)))
        if name.strip()
    ]
    kinds = {name.strip(): parse_kind(name) for name in names}
    if unknown := [repr(name) for name, kind in kinds.items() if kind is None] or ["nothing"] * (
        not kinds
    ):
        known = ", ".join(kind.plural for kind in Kind)
        raise ValueError(f"cannot hide {unknown[0]}. Give some of {known}, with commas between")
    return tuple(kind.plural for kind in Kind if kind in kinds.values())


def _parse_class_map(value: object) -> object:
    """Turn "head=face, sign=drop", or a list of such pairs, into a table, and check its classes."""
    if isinstance(value, str | list):
        pairs = re.split("[,;]", value if isinstance(value, str) else ",".join(map(str, value)))
        value = {pair.partition("=")[0]: pair.partition("=")[2] for pair in pairs if pair.strip()}
    if not isinstance(value, dict):
        return value
    table = {str(name).strip(): str(target).strip().lower() for name, target in value.items()}
    for name, target in table.items():
        if target != "drop" and parse_kind(target) is None:
            raise ValueError(f"give {name}=face, {name}=plate or {name}=drop")
    return table


def _parse_names(value: object) -> object:
    """Turn "a, b", or a list of such texts, into the sorted names."""
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        return value
    return tuple(sorted({name.strip() for text in texts for name in text.split(",")} - {""}))


def _parse_patterns(value: object) -> object:
    """Turn one glob, or a list of them, into a sorted tuple."""
    texts = [value] if isinstance(value, str) else value
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        return value
    if not all(text.strip("./ ") for text in texts):
        raise ValueError("a pattern is empty. Give one such as '*.txt'")
    return tuple(sorted(set(texts)))


def _path_to_text(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


FilePath = Annotated[str | None, BeforeValidator(_path_to_text)]
Patterns = Annotated[tuple[str, ...], BeforeValidator(_parse_patterns)]
Threshold = Annotated[float, Field(ge=0), AfterValidator(_check_threshold)]
Share = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]
NotNegative = Annotated[float, Field(ge=0)]


def _make_class_model(suffix: str, field: Callable[[Kind], tuple[object, object]]) -> Any:
    """Make a base model with a key for each object class. `field` gives its type and default."""
    fields: dict[str, Any] = {kind.label + suffix: field(kind) for kind in Kind}
    return create_model("ByClass", __base__=Strict, **fields)


class Thresholds(_make_class_model("", lambda _: (Threshold | None, None))):  # type: ignore[misc]
    """The score from which a candidate is redacted. An omitted class uses the model's default."""

    def complete(self, defaults: ClassThresholds) -> ClassThresholds:
        """Return each class's threshold, or else that in `defaults`."""
        return Settings(thresholds=self).resolve_thresholds(defaults)


class Association(_make_class_model("_size_m", lambda kind: (Positive, kind.info.size_m))):  # type: ignore[misc]
    """How objects are matched between neighbouring views of a capture run."""

    enabled: bool = True
    seed_score: Share = 0.5
    window_frames: Annotated[int, Field(ge=1, le=20)] = 3
    window_s: Positive = 15.0
    walking_m_s: NotNegative = 1.4
    driving_m_s: NotNegative = 14.0
    depth_noise_m: NotNegative = 0.25
    fallback: bool = True


class Poses(Strict):
    """How to read poses, and how accurate they are. Omitted values depend on the pose source."""

    columns: dict[PoseColumn, str | Annotated[int, Field(ge=1)]] = Field(default_factory=dict)
    crs: str | None = None
    metres_per_unit: Positive | None = None
    heading_offset_deg: Annotated[float, Field(ge=-360, le=360)] = 0.0
    clock_offset_s: Annotated[float, Field(ge=-1e9, le=1e9)] = 0.0
    position_error_m: NotNegative | None = None
    angle_error_deg: Annotated[float, Field(ge=0, le=90)] | None = None
    camera: Literal["pinhole", "fisheye"] = "pinhole"
    field_of_view_deg: Annotated[float, Field(gt=1, le=270)] | None = None


class Video(Strict):
    """Tracking, and how clips are written."""

    codec: Literal["same", "h264", "hevc", "vp9"] = "same"
    #: The encoder's CRF. Without it, the best is taken that keeps a clip near its original's size.
    quality: Annotated[int, Field(ge=0, le=51)] | None = None
    audio: bool = True
    detect_every: Annotated[int, Field(ge=1, le=30)] = 1
    #: The frames between are searched only round objects and round what is new in them.
    full_search_every: Annotated[int, Field(ge=1, le=12)] = 4
    bridge_s: Annotated[float, Field(ge=0, le=5)] = 0.5
    first_s: Positive | None = None
    reach_frames: Annotated[int, Field(ge=0, le=30)] = 2


class Costs(Strict):
    """What a miss and a needless blur cost, in dollars, for `calibrate`."""

    recognisable: Share = 0.62
    complaint_chance: Share = 0.013
    complaint_cost: NotNegative = 1000.0
    spoils_chance: Share = 0.004
    noticed_chance: Share = 0.02
    spoiled_cost: NotNegative = 11.0
    unusable_cost: NotNegative = 0.15
    objects_per_picture: Positive = 3.2
    #: Pairs of a blurred share of the picture and the chance that it is then unusable.
    ratings: Annotated[
        tuple[tuple[Annotated[float, Field(gt=0, le=1)], Annotated[float, Field(gt=0, le=1)]], ...],
        AfterValidator(_check_ratings),
    ] = ((0.001, 0.001), (0.005, 0.004), (0.01, 0.012), (0.02, 0.045), (0.05, 0.19), (0.1, 0.48))


class Settings(Strict):
    """What to hide and how. Inputs, outputs and the number of workers are not settings."""

    # The key `copy` needs another name here, since every model has a method called that.
    model_config = ConfigDict(serialize_by_alias=True)

    hide: Annotated[tuple[str, ...], BeforeValidator(_parse_classes)] = tuple(
        kind.plural for kind in MAIN_KINDS
    )
    threshold: Threshold | None = None
    thresholds: Thresholds = Thresholds()
    dilation: Annotated[float, Field(ge=0, le=2)] = DEFAULT_DILATION
    style: Style = "soft"
    nadir_deg: Annotated[float, Field(gt=0, le=80)] | None = None
    nadir_logo: FilePath = None
    mask: FilePath = None
    keep_mask: FilePath = None
    #: For a detections file: what each of its own classes is, or `drop` to leave that sharp.
    class_map: Annotated[dict[str, str], BeforeValidator(_parse_class_map)] = {}  # noqa: RUF012
    projection: Projection = "auto"
    strip_metadata: bool = False
    #: Tags to keep as they are, although they are not on the allow-list or hold a serial number.
    keep_tags: Annotated[tuple[str, ...], BeforeValidator(_parse_names)] = ()
    copy_as_is: Patterns = Field((), alias="copy")
    copy_unredacted: Patterns = ()
    exclude: Patterns = ()
    #: Pictures to take for photos, whatever they look like.
    redact: Patterns = ()
    #: With it, each series of numbered pictures is tracked as a clip.
    frame_rate: Annotated[float, Field(gt=0, le=1000)] | None = None
    #: With it, each clip becomes stills that are so far apart. Zero keeps clips as clips.
    stills_every_m: Annotated[float, Field(ge=0, le=10_000)] = 0.0
    area_budget: Annotated[float, Field(gt=0, le=1)] = 0.005
    gate: bool = True
    tone_mapping: bool = True
    association: Association = Association()
    poses: Poses = Poses()
    video: Video = Video()
    costs: Costs = Costs()

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """The classes to hide."""
        return tuple(kind for kind in Kind if kind.plural in self.hide)

    @property
    def patterns(self) -> dict[str, tuple[str, ...]]:
        """The patterns for a dataset's files, by their key."""
        others = {key: getattr(self, key) for key in ("copy_unredacted", "exclude", "redact")}
        return {"copy": self.copy_as_is, **others}

    def exceeds_budget(self, automatic_share: float) -> bool:
        """Whether to flag a picture. The budget is not meant for whole bodies and vehicles."""
        return automatic_share > self.area_budget and set(self.kinds) <= set(MAIN_KINDS)

    def resolve_thresholds(self, defaults: ClassThresholds) -> ClassThresholds:
        """Return each class's threshold: its own, else the common one, else that in `defaults`."""
        # A record from before a class was added has no default for it.
        padded = (*defaults, *(kind.info.threshold for kind in list(Kind)[len(defaults) :]))
        choices = ((getattr(self.thresholds, k.label), self.threshold, padded[k]) for k in Kind)
        return tuple(next(value for value in row if value is not None) for row in choices)

    def with_thresholds(self, thresholds: Mapping[str, float]) -> "Settings":
        """Return a copy with a threshold for each class."""
        return self.model_copy(update={"threshold": None, "thresholds": Thresholds(**thresholds)})

    def to_toml(self) -> str:
        """Return a config file's text, with the values that differ from the defaults."""
        return tomli_w.dumps(self.model_dump(mode="json", exclude_defaults=True))


def read_settings(path: Path | str | None = None, **changes: Any) -> Settings:
    """Read a config file, or take the defaults, and then apply `changes`.

    A value of None is ignored, and a dictionary updates the keys of that section. Paths in the file
    are relative to it.

    Raises:
        UsageError: The file cannot be read, or a key or value is wrong.
    """
    try:
        values = read_toml(Path(path)) if path else {}
        if "model" in values:
            raise UsageError(f"{path}: a config cannot name a model. Give --model instead.")
        Settings.model_validate(values)
    except InputError as error:
        raise UsageError(str(error)) from error
    except ValidationError as error:
        raise UsageError(f"{path}: {describe_invalid_field(error)}") from error
    for key in ("nadir_logo", "mask", "keep_mask"):
        if path and values.get(key):
            values[key] = str(Path(path).parent / values[key])
    if changes.get("threshold") is not None:
        values.pop("thresholds", None)
    for key, change in changes.items():
        if isinstance(change, dict):
            values[key] = values.get(key, {}) | {k: v for k, v in change.items() if v is not None}
        elif change is not None:
            values[key] = change
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        raise UsageError(describe_invalid_field(error)) from error


def flatten_settings(values: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the sections of a config into dotted keys, such as `video.quality`."""
    flat: dict[str, Any] = {}
    for name, value in values.items():
        if isinstance(value, dict) and name != "class_map":
            flat |= {f"{name}.{key}": inner for key, inner in value.items()}
        else:
            flat[name] = value
    return flat
