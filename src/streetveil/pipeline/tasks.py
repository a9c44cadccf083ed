"""What passes between a job and its workers."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from streetveil.candidates import Candidates
from streetveil.decide.edits import Edit
from streetveil.decide.hidden_places import Standing
from streetveil.decide.threshold import Decision
from streetveil.detect.detector import Detector
from streetveil.detect.search import Effort
from streetveil.files.storage import Place
from streetveil.pipeline.inputs import Source
from streetveil.settings import Settings
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import FileFacts, Placement, Record, Sighting


@dataclass(frozen=True)
class Context:
    """What all tasks of a job share. A `candidate` model takes `candidate_share` of the runs."""

    settings: Settings
    detector: Detector
    out: Place
    work: WorkFolder
    key: bytes = field(repr=False)
    candidate: Detector | None = None
    candidate_share: float = 0.0
    standing: tuple[Standing, ...] = ()


@dataclass(frozen=True, eq=False)
class Given:
    """A file's candidates from `--detections`. `size_wh` is None if that file does not list it."""

    listed_in: str
    size_wh: tuple[int, int] | None
    found: Candidates
    frames: NDArray[np.int64]


@dataclass(frozen=True)
class Cost:
    """What some work took."""

    seconds: dict[str, float] = field(default_factory=dict)
    effort: Effort = field(default_factory=Effort)
    searched_px: int = 0


@dataclass(frozen=True)
class Task:
    """One file's way through the stages, or its first or second half.

    A still that has neighbours is first only searched, with `waits` set. It comes back as `Seen`,
    and is sent again with that and the `decision` that they led to.
    """

    source: Source
    given: Given | None = None
    edits: tuple[Edit, ...] = ()
    waits: bool = False
    seen: "Seen | None" = None
    decision: Decision | None = None
    placement: Placement | None = None


@dataclass(frozen=True)
class Seen:
    """A still's candidates, awaiting those of its neighbours."""

    input: FileFacts
    sighting: Sighting
    cutoffs: tuple[float, float]
    cost: Cost


@dataclass(frozen=True)
class Outcome:
    """How a task ended. `record` lacks its boxes, and is None for a file that is no medium."""

    source: Source
    status: Literal["published", "unchanged", "skipped", "failed"]
    record: Record | None = None
    cost: Cost = field(default_factory=Cost)
