"""What the work folder holds about each file. docs/formats.md describes every field."""

import json
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import PurePosixPath
from typing import Any, Literal, TypeVar

from pydantic import BaseModel, ConfigDict

from streetveil.candidates import Candidates, Outline, StreamInfo
from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.decide.threshold import Canvas
from streetveil.detect.looks import ViewCounts
from streetveil.files.documents import require_version
from streetveil.files.one_file import OneFileFolder
from streetveil.files.storage import Location, StoragePath, parse_location
from streetveil.fixed_areas import FixedAreas
from streetveil.geometry.poses import Viewpoint
from streetveil.geometry.sphere import Sphere
from streetveil.kinds import MAIN_KINDS, ClassThresholds, Kind
from streetveil.regions import Flag, Region
from streetveil.settings import Style

FORMAT_VERSION = 1
D = TypeVar("D", bound="Document")

CandidateRow = tuple[float, float, float, float, float, int]


class FrozenModel(BaseModel):
    """A frozen piece of a stored document."""

    model_config = ConfigDict(frozen=True)


class Document(FrozenModel):
    """A versioned document of the work folder."""

    format_version: int = FORMAT_VERSION

    def to_bytes(self) -> bytes:
        """Encode it as ASCII JSON, whose escapes can hold file names that are not Unicode."""
        return json.dumps(self.model_dump(), separators=(",", ":")).encode()

    @classmethod
    def from_bytes(cls: type[D], data: bytes, source: object) -> D | None:
        """Parse a document. A damaged one gives None, since every document can be made again."""
        with suppress(ValueError, RecursionError):
            raw = json.loads(data)
            if isinstance(raw, dict) and "format_version" in raw:
                require_version(raw, FORMAT_VERSION, source)
                return cls.model_validate(raw)
        return None


class FileInfo(FrozenModel):
    """A file's checksum, and the `StoragePath.stamp` that it had when that was taken."""

    location: str
    sha256: str
    bytes: int
    stamp: str


class ModelName(FrozenModel):
    """Which model or models searched a file, and the terms of their use."""

    name: str
    sha256: str
    terms: str = ""


class SearchResult(Document):
    """The detector's output for one file's content. A video's candidates are stored separately."""

    size_wh: tuple[int, int]
    sphere: Sphere | None
    orientation: int = 1
    focal_px: float | None = None
    candidates: list[CandidateRow] = []
    outlines: dict[int, Outline] = {}
    frames: int | None = None
    effort: ViewCounts = ViewCounts()
    streams: tuple[StreamInfo, ...] = ()
    circles: int = 0
    has_track: bool = False

    def canvas(self, name: str) -> Canvas:
        """The picture's name and geometry, for the `decide` stage."""
        return Canvas(name, self.size_wh, bool(self.sphere and self.sphere.wraps), self.sphere)

    def of_kinds(self, kinds: Iterable[Kind]) -> "SearchResult":
        """Keep only the candidates of some classes."""
        found = self.found.of_kinds(kinds)
        return self.model_copy(
            update={"candidates": found.rows(), "outlines": dict(found.outlines)}
        )

    @property
    def found(self) -> Candidates:
        """The candidates as arrays."""
        return Candidates.from_rows(self.candidates, self.outlines)


class Placement(FrozenModel):
    """Where a picture was taken, in its run's coordinate system."""

    sequence: str
    time_s: float
    east_m: float
    north_m: float
    heading_deg: float
    viewpoint: Viewpoint | None = None


class Hide(FrozenModel):
    """A place that a person hid, as it was applied to a file.

    Attributes:
        origin: `store`, `edits:` and the path of an edits file, a `HiddenPlace.origin`, or `other`.
        size_wh: The size of the picture that it was first applied to.
    """

    edit: Edit
    origin: str
    size_wh: tuple[int, int]

    def scale_to(self, size_wh: tuple[int, int]) -> Edit:
        """Return its edit for a copy of the picture, which may have another size."""
        is_scaled = self.edit.size or size_wh == self.size_wh
        return self.edit if is_scaled else self.edit.model_copy(update={"size": self.size_wh})


class ContentHides(Document):
    """The hides of an original, stored by its content so that they follow it to any name."""

    hides: tuple[Hide, ...]


class StoredAreas(Document):
    """The masks and nadir of a job, kept so that its files can be checked and made again."""

    areas: FixedAreas


class RunFolder(FrozenModel):
    """Where a capture run's originals last were, and the sub-folder of its outputs."""

    location: str
    prefix: str


class History(Document):
    """What the jobs of a work folder have met: runs by id, standing requests, and edits."""

    runs: dict[str, RunFolder] = {}
    hidden_places: tuple[HiddenPlace, ...] = ()
    #: The identities of the edits from files that have named an input.
    applied_edits: tuple[str, ...] = ()


class Record(Document):
    """What was done with one input file."""

    name: str
    run: str
    status: Literal["published", "failed"]
    cause: str | None = None
    input: FileInfo | None = None
    output: FileInfo | None = None
    format: str | None = None
    size_wh: tuple[int, int] = (0, 0)
    wraps: bool = False
    model: ModelName | None = None
    settings: dict[str, Any] = {}
    thresholds: ClassThresholds = (0, 0)
    candidates: list[CandidateRow] = []
    regions: list[Region] = []
    spared: list[Region] = []
    edits: tuple[Edit, ...] = ()
    noise_seeds: dict[str, str] = {}
    rendering: str = ""
    counts: dict[str, int] = {}
    blurred_share: float = 0.0
    added_share: dict[str, float] = {}
    over_budget: bool = False
    removed: list[str] = []
    notes: list[str] = []
    bits: int | None = None
    searches: int = 0
    empty_searches: int = 0
    flags: list[Flag] = []
    placement: Placement | None = None
    object_places_m: dict[str, tuple[float, float]] = {}
    frames: int | None = None
    candidates_key: str | None = None
    run_id: str | None = None
    run_revision: int = 0
    # Records of release 0.1.0 have neither `hides` nor `standing`.
    hides: tuple[Hide, ...] | None = None
    standing: tuple[str, ...] | None = None
    was_posed: bool = False
    outputs: tuple[str, ...] = ()
    replacements: int = 0
    sphere: Sphere | None = None
    #: The `FixedAreas.digest` of its masks and nadir.
    areas: str | None = None
    #: Only for a video with several. Its `size_wh` then holds each of them, at its top left.
    streams: tuple[StreamInfo, ...] = ()
    #: By name, the checksum of each file that was written beside the output.
    sidecars: dict[str, str] = {}

    @property
    def canvas(self) -> Canvas:
        """The picture that its regions lie on."""
        return Canvas(self.name, self.size_wh, self.wraps, self.sphere)

    @property
    def all_streams(self) -> tuple[StreamInfo, ...]:
        """Its picture streams, however many it has. A still counts as one, of one frame."""
        # Records of release 0.1.0 have no sphere.
        sphere = self.sphere or (Sphere(self.size_wh) if self.wraps else None)
        return self.streams or (
            StreamInfo(size_wh=self.size_wh, sphere=sphere, frames=self.frames or 1),
        )

    @property
    def sha256(self) -> str:
        """The checksum of its input."""
        return self.input.sha256 if self.input else ""

    @property
    def folder(self) -> str:
        """The id of its folder's run. Edits for that run also apply to a video in the folder."""
        return self.run_id or run_name(self.name, self.input.location if self.input else self.name)

    @property
    def automatic_share(self) -> float:
        """The share of the picture that is hidden without any person's edit."""
        return self.blurred_share - self.added_share.get("manual", 0)

    @property
    def spared_count(self) -> int:
        """How many finds an edit or a keep mask left sharp. On video, a track counts once."""
        # Records of release 0.1.0 have no such count.
        return self.counts.get("spared", len(self.spared))

    @property
    def has_had_pose(self) -> bool:
        """Whether any job had a pose for it. Release 0.1.0 shows that only by `placement`."""
        return self.was_posed or self.placement is not None

    @property
    def locations(self) -> tuple[str, ...]:
        """Every path that it has been published to."""
        return tuple(
            dict.fromkeys((*self.outputs, *([self.output.location] if self.output else ())))
        )

    @property
    def model_label(self) -> str:
        """Where its candidates came from, for people to read."""
        return f"{self.model.name} {self.model.sha256[:12]}" if self.model else "given detections"

    @property
    def kinds(self) -> tuple[Kind, ...]:
        """The classes that were to be hidden."""
        names = self.settings.get("hide")
        return tuple(kind for kind in Kind if kind.plural in names) if names else MAIN_KINDS

    @property
    def style(self) -> Style:
        """The style that it was painted in."""
        style: Style = self.settings["style"]
        return style


class JobInfo(Document):
    """Where the latest job of a work folder wrote, and which key it used."""

    out: str
    key_file: str | None = None
    edits_file: str | None = None
    inputs: tuple[str, ...] = ()
    is_one_file: bool = False

    def open_output(self, moved_to: Location | None = None) -> StoragePath:
        """The output folder, where the job wrote it or where it has moved to."""
        path = parse_location(moved_to or self.out)
        return OneFileFolder.around(path) if self.is_one_file and not path.is_folder() else path


def run_name(name: str, location: str) -> str:
    """An input's folder, by a name that does not depend on the machine."""
    return name.rpartition("/")[0] or PurePosixPath(location.replace(os.sep, "/")).parent.name
