"""What passes between a job and its workers."""

from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from streetveil.decide.edits import Edit
from streetveil.detect.ensemble import Ensemble
from streetveil.detect.looks import ViewCounts
from streetveil.detect.supplied import SuppliedCandidates
from streetveil.files.checksums import hash_values
from streetveil.fixed_areas import FixedAreas
from streetveil.kinds import Kind
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.numbered import FramePlace
from streetveil.pipeline.publish import Destination
from streetveil.settings import Settings
from streetveil.workspace.ledger import LedgerIndex
from streetveil.workspace.records import ModelName, Record, SearchResult, Status
from streetveil.workspace.rows import FileRows

#: Ends the cause of a failure that has left a good output alone.
STAYS = " Its earlier output stays."


@dataclass(frozen=True)
class Overrides:
    """What the user allows a job to do, though it may publish a place that a person hid.

    Attributes:
        overwrite: Replace outputs of another work folder, or of other originals with the same name.
        forget_hides: End the hides of earlier edits files, and accept cropped or turned originals.
        allow_unplaced: Publish files without a pose, though there are standing requests.
    """

    overwrite: bool = False
    forget_hides: bool = False
    allow_unplaced: bool = False


@dataclass(frozen=True)
class Task:
    """The work to do on one input file.

    A worker hands a task back, with its `draft` record, if it needs what only the job has: the
    regions that neighbouring photos add, or rows of the ledger. It then gets the task again.

    Attributes:
        edits: The lines of the job's edits file that name this file or its run.
        awaits_neighbours: It has a pose, and association has yet to decide its regions.
        frame: Where it stands in a series of numbered pictures that is tracked.
        is_single: It was named alone, so the pictures around it may not be in the job.
    """

    source: Source
    run_id: str
    given: SuppliedCandidates | None = None
    edits: tuple[Edit, ...] = ()
    awaits_neighbours: bool = False
    draft: Record | None = None
    rows: FileRows | None = None
    frame: FramePlace | None = None
    is_single: bool = False

    def hand_back(self, draft: Record, previous: Record | None) -> "Task":
        """Make the task that asks for rows no older than those of the `previous` record."""
        read_s = previous.decided_s if previous else 0.0
        return replace(self, draft=draft.model_copy(update={"decided_s": read_s}), rows=None)


@dataclass(frozen=True)
class Context:
    """What all tasks of a job share.

    Attributes:
        trial_detector: A model that takes `trial_share` of the capture runs.
        keeps_boxes: A file keeps the boxes that an earlier job was given for it.
        keeps_poses: A file without a pose keeps what its neighbours added in an earlier job.
    """

    settings: Settings
    areas: FixedAreas
    detector: Ensemble
    destination: Destination
    key: bytes = field(repr=False)
    index: LedgerIndex
    overrides: Overrides
    trial_detector: Ensemble | None
    trial_share: float
    keeps_boxes: bool
    keeps_poses: bool

    def choose_detector(self, run: str) -> Ensemble:
        """Choose a capture run's model. Raising the trial's share only adds runs to it."""
        draw = int(hash_values("rollout", run)[:8], 16) / 2**32
        trial = self.trial_detector
        return trial if trial and draw < self.trial_share else self.detector

    def start_record(self, task: Task, run: str, status: Status) -> Record:
        """Make a record with what the job asks for: the model and the settings."""
        detector = self.choose_detector(run)
        model = ModelName(name=detector.name, sha256=detector.checksum, terms=detector.terms)
        thresholds = detector.thresholds
        if task.given:
            # Scores mean something only on the scale of the model that gave them.
            recorded = task.given.thresholds.complete(thresholds)
            thresholds = self.settings.resolve_thresholds(recorded)
        return Record(
            name=task.source.name,
            run=run,
            run_id=task.run_id,
            status=status,
            shot=task.source.shot,
            model=None if task.given else model,
            settings=self.settings.model_dump(mode="json", exclude={"costs"}),
            thresholds=thresholds,
            areas=self.areas.digest,
        )

    def reuses_boxes(self, earlier: Record) -> bool:
        """Whether a file keeps the boxes that a detections file gave it, in place of a search."""
        has_kinds = set(self.settings.kinds) <= set(earlier.kinds)
        # A record has a format once its file has been written, and no boxes before.
        was_given = earlier.model is None and earlier.format is not None
        return self.keeps_boxes and was_given and has_kinds

    def keep_boxes(self, draft: Record, earlier: Record) -> Record:
        """Mark a draft's boxes as given, and keep the thresholds that came with them."""
        chosen = Settings(**earlier.settings).resolve_thresholds((0.0,) * len(Kind))
        # A threshold that the user chose then is kept only if it is chosen again.
        rows = zip(chosen, draft.thresholds, earlier.thresholds, strict=False)
        kept = tuple(new if was_chosen else old for was_chosen, new, old in rows)
        thresholds = self.settings.resolve_thresholds(kept)
        return draft.model_copy(update={"model": None, "thresholds": thresholds})

    def find_rows(self, task: Task, draft: Record) -> FileRows | None:
        """Return a file's rows, or None if the task must go back to the job first."""
        if task.rows or task.awaits_neighbours or task.edits or self.index.concerns(draft):
            return task.rows
        return self.index.requests


@dataclass(frozen=True)
class Cost:
    """The CPU seconds by stage, the views and the pixels that some work took."""

    seconds: dict[str, float] = field(default_factory=dict)
    views: ViewCounts = field(default_factory=ViewCounts)
    searched_px: int = 0


@dataclass(frozen=True)
class Outcome:
    """How a task ended. One that is `waiting` is handed back, and `searched` has only a cost.

    Attributes:
        record: It lacks its boxes, and is None if the file is no picture or video.
        result: For a still that awaits its neighbours, what its search found.
        thumbnail: For a numbered picture, a small copy that shows how the camera has moved.
    """

    task: Task
    status: Literal[
        "published", "unchanged", "skipped", "left out", "failed", "refused", "waiting", "searched"
    ]
    record: Record | None = None
    cost: Cost = field(default_factory=Cost)
    result: SearchResult | None = None
    thumbnail: NDArray[np.uint8] | None = field(default=None, compare=False)
