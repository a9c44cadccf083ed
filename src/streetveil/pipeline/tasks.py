"""What passes between a job and its workers."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal

from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import HiddenPlace
from streetveil.decide.threshold import Decision
from streetveil.detect.ensemble import Ensemble
from streetveil.detect.looks import ViewCounts
from streetveil.detect.supplied import SuppliedCandidates
from streetveil.files.storage import StoragePath
from streetveil.fixed_areas import NO_AREAS, FixedAreas
from streetveil.kinds import ClassThresholds
from streetveil.pipeline.inputs import Source
from streetveil.settings import Settings
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import FileInfo, Placement, Record, SearchResult


@dataclass(frozen=True)
class Overrides:
    """What the user allows a job to do, though it may publish a place that a person hid.

    Attributes:
        overwrite: Replace outputs of another work folder, or of other originals with the same name.
        forget_hides: Drop earlier jobs' hides that neither the store nor the edits file has now.
        allow_unplaced: Publish files without a pose, though there are standing requests.
    """

    overwrite: bool = False
    forget_hides: bool = False
    allow_unplaced: bool = False


@dataclass(frozen=True)
class Context:
    """What all tasks of a job share. A `candidate` model takes `candidate_share` of the runs."""

    settings: Settings
    detector: Ensemble
    out: StoragePath
    work: WorkFolder
    key: bytes = field(repr=False)
    candidate: Ensemble | None = None
    candidate_share: float = 0.0
    hidden_places: tuple[HiddenPlace, ...] = ()
    edits_file: str | None = None
    edits_by_content: Mapping[str, Sequence[Edit]] = field(default_factory=dict)
    overrides: Overrides = field(default_factory=Overrides)
    listed_edits: frozenset[Edit] = frozenset()
    areas: FixedAreas = NO_AREAS


@dataclass(frozen=True)
class Cost:
    """The CPU seconds by stage, the views and the pixels that some work took."""

    seconds: dict[str, float] = field(default_factory=dict)
    effort: ViewCounts = field(default_factory=ViewCounts)
    searched_px: int = 0


@dataclass(frozen=True)
class Task:
    """The work to do on one input file.

    A still with posed neighbours is sent twice. First it is only searched (`search_only`). Then it
    comes back with that result (`searched`) and the `decision` that association made.
    """

    source: Source
    given: SuppliedCandidates | None = None
    edits: tuple[Edit, ...] = ()
    search_only: bool = False
    searched: "SearchedStill | None" = None
    decision: Decision | None = None
    placement: Placement | None = None
    run_id: str | None = None
    #: Whether its folder holds an original that an earlier job has seen.
    is_known_run: bool = False
    #: Whether it is a video with a track of its own.
    has_track: bool = False
    #: By origin, each standing request that its pose could place, and the edits that hide it.
    placed: Mapping[str, Sequence[Edit]] = field(default_factory=dict)


@dataclass(frozen=True)
class SearchedStill:
    """A still's candidates, awaiting those of its neighbours."""

    input: FileInfo
    result: SearchResult
    thresholds: ClassThresholds
    cost: Cost


@dataclass(frozen=True)
class Outcome:
    """How a task ended. `record` lacks its boxes, and is None for a skipped file."""

    source: Source
    status: Literal["published", "unchanged", "skipped", "failed"]
    record: Record | None = None
    cost: Cost = field(default_factory=Cost)


NO_OVERRIDES = Overrides()
