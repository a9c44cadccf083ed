"""What a job is asked to do, and all that it reads and checks before it writes anything."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from streetveil.decide.edits import Edit
from streetveil.detect.ensemble import ModelChoice, list_choices
from streetveil.detect.model import model_path
from streetveil.detect.supplied import Detections
from streetveil.errors import InputError, UsageError
from streetveil.files.locks import OUTPUT_LEASE
from streetveil.files.one_file import OneFileFolder
from streetveil.files.storage import Location
from streetveil.kinds import Kind
from streetveil.pipeline import inputs as layout
from streetveil.pipeline.clip_stills.changes import start_cut
from streetveil.pipeline.clip_stills.cuts import (
    Cut,
    check_given,
    list_cut_clips,
    plan_cuts,
    replace_clips,
)
from streetveil.pipeline.engines.machines import Machines
from streetveil.pipeline.engines.steps import Planner
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.publish import Destination
from streetveil.pipeline.runs import identify_runs
from streetveil.pipeline.selection import check_patterns
from streetveil.pipeline.summary import Tally
from streetveil.pipeline.tasks import Context, Overrides, Task
from streetveil.poses.fixes import PoseSource
from streetveil.poses.sources import open_poses
from streetveil.poses.tagged import TrackPoses
from streetveil.redact.paint import MEANS_WARNING
from streetveil.settings import Settings
from streetveil.workspace.choices import JobChoices, resolve_choices
from streetveil.workspace.edits_file import GivenEdits
from streetveil.workspace.folder import WorkFolder, read_key_file
from streetveil.workspace.job_info import JobInfo
from streetveil.workspace.ledger import Ledger
from streetveil.workspace.migrate import open_work_folder, upgrade_neighbours


@dataclass(frozen=True)
class Rollout:
    """A candidate model, and the share of capture runs that use it."""

    model: Location
    share: float = 0.05

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise UsageError("--candidate-share is a share of the runs, from 0 to 1, such as 0.05.")


@dataclass(frozen=True)
class Sample:
    """How to `pick` the inputs of a preview, and the real `delivery`, whose settings it takes."""

    pick: Callable[[list[Source]], list[Source]]
    delivery: WorkFolder | None


@dataclass(frozen=True)
class Request:
    """All that a job is given. Each field is an option of `streetveil blur`.

    Attributes:
        sample: It is a preview of this sample.
    """

    inputs: Location | Sequence[Location]
    out: Location
    settings: Settings
    machines: Machines
    work: Location | None = None
    model: ModelChoice = None
    detections: Location | None = None
    poses: Location | None = None
    edits: Location | None = None
    key_file: Location | None = None
    rollout: Rollout | None = None
    overrides: Overrides = Overrides()  # noqa: RUF009 (it is frozen)
    prune: bool = False
    reset: bool = False
    sample: Sample | None = None

    @property
    def files(self) -> dict[str, list[str]]:
        """The files that it names and that a delivery remembers, by option."""
        models = [
            str(
                Path(one).absolute() if model_path(one) == Path(one) and Path(one).exists() else one
            )
            for one in list_choices(self.model)
        ]
        paths = {"--poses": self.poses, "--key-file": self.key_file}
        files = {option: [str(Path(path).absolute())] for option, path in paths.items() if path}
        return files | ({"--model": models} if models else {})


class PreparedJob:
    """A job whose inputs, settings, models, poses and edits have been read and found usable."""

    def __init__(self, request: Request) -> None:
        self.request, self.tally = request, Tally()
        self.inputs = layout.parse_inputs(request.inputs)
        self._input_set = set(self.inputs)
        self.out = layout.parse_output(request.out, self.inputs)
        self.work = open_work_folder(self.out, request.work, for_job=True)
        listed = layout.list_job_sources(self.inputs, self.out, self.work)
        self.sources = request.sample.pick(listed) if request.sample else listed
        upgrade_neighbours(self.work, self.inputs)
        self.earlier = _read_job_info(self.work, request.reset)
        self.run_ids, self.runs = identify_runs(self.work, self.inputs, listed, self.earlier.runs)
        self.choices = self._resolve_choices(listed)
        settings, files = self.choices.settings, self.choices.files

        self.cuts: list[Cut] = []
        poses = self._plan_stills()
        stills = [source for source in self.sources if source.shot]
        check_patterns(settings, _add_excluded(listed, stills, settings), self.choices.taken)

        self.detections = None
        if request.detections:
            names = [source.own_name for source in listed]
            self.detections = Detections(Path(request.detections), settings, names)
            self.cuts = [check_given(cut, self.detections) for cut in self.cuts]
            # Given detections need no model, but have its thresholds unless they record their own.
            settings = settings.model_copy(update={"hide": Settings().hide})
        load = partial(request.machines.detector, settings=settings, files=len(self.sources))
        with self.choices.explain_errors("--model"):
            self.detector = load(files.get("--model"))
        self.trial_detector = load(request.rollout.model) if request.rollout else None
        with self.choices.explain_errors("--key-file"):
            self.key = (
                read_key_file(Path(files["--key-file"][0])) if "--key-file" in files else None
            )
        with self.choices.explain_errors("--poses"):
            # Each clip says for itself whether a track is of use to it.
            is_for_clips = (
                settings.stills_every_m and self.cuts and isinstance(poses[1], TrackPoses)
            )
            photos = [source for source in self.sources if not source.shot]
            is_given = bool(request.poses) and not is_for_clips
            self.planner = Planner.open(settings, *poses, photos, self.tally.warn, is_given)

        self.edits = GivenEdits(Path(request.edits) if request.edits else None)
        self.edits.require_known(
            {edit for source in (*listed, *stills) for edit in self._look_up_edits(source)},
            lambda name: name in self.earlier.runs or self.has_record(name),
        )
        for warning in self._list_warnings():
            self.tally.warn(warning)

    def _resolve_choices(self, sources: Sequence[Source]) -> JobChoices:
        request, work, info, run_ids = self.request, self.work, self.earlier, self.run_ids
        if request.sample:
            work = request.sample.delivery or work
            info = _read_job_info(work, request.reset) if request.sample.delivery else JobInfo()
            run_ids = identify_runs(work, self.inputs, sources, info.runs)[0]
        info = JobInfo() if request.reset else info
        return resolve_choices(work, info, run_ids.values(), request.settings, request.files)

    def _plan_stills(self) -> tuple[Path | None, PoseSource]:
        """Put stills in the place of clips, and return the poses that were read for that."""
        settings, files = self.choices.settings, self.choices.files
        with self.choices.explain_errors("--poses"):
            path = Path(files["--poses"][0]) if "--poses" in files else None
            poses = path, open_poses(path, settings.poses)
        clips, cores = list_cut_clips(self.sources, settings), self.request.machines.cores
        if clips and isinstance(self.out, OneFileFolder):
            raise UsageError(f"{self.out} is one file, but a clip has many stills. Give a folder.")
        if clips and settings.strip_metadata:
            self.tally.warn("--strip-metadata leaves the stills without a position or a time.")
        if settings.stills_every_m and not (clips or "stills_every_m" in self.choices.taken):
            self.tally.warn("--stills-every has no effect, since the job has no clip.")
        self.cuts = plan_cuts(self.sources, clips, settings, self.work, poses, cores)
        self.sources = replace_clips(self.sources, self.cuts)
        for cut in self.cuts:
            self.run_ids |= {one.run_key: self.run_ids[cut.clip.run_key] for one in cut.sources}
        return poses

    def start_cuts(self, context: Context, ledger: Ledger) -> None:
        """Check and store the clips' plans. The stills of a clip that fails leave the job."""
        self.cuts = [
            start_cut(context, ledger, self.edits, cut, self.run_ids[cut.clip.run_key], self.tally)
            for cut in self.cuts
        ]
        failed = {cut.clip.path for cut in self.cuts if cut.cause}
        self.sources = [one for one in self.sources if one.root / one.own_name not in failed]

    def has_record(self, name: str) -> bool:
        """Whether a name from the edits file is that of an earlier job's input."""
        return ".." not in name.split("/") and self.work.records.get(name) is not None

    def _look_up_edits(self, source: Source) -> tuple[Edit, ...]:
        if not self.edits.by_name:
            return ()
        # A clip is also a capture run of its own.
        runs = (source.run, source.name, self.run_ids[source.run_key])
        return self.edits.look_up((source.name, source.own_name), runs)

    def _list_warnings(self) -> Iterator[str]:
        settings = self.choices.settings
        yield from [MEANS_WARNING] * (settings.style == "means")
        yield from self.choices.areas.list_warnings()
        for kind in Kind:
            if kind not in settings.kinds and getattr(settings.thresholds, kind.label) is not None:
                yield f"{kind.plural} have a threshold, but stay sharp. Add them to --hide."
        yield from self.detections.warnings if self.detections else self.detector.list_warnings()
        for other in self.earlier.open_outputs(str(self.out))[1:]:
            if not other.is_folder():
                yield f"{other} is not there, so no new hide reaches it until a job finds it again."
        ours = {OUTPUT_LEASE, *(source.name for source in self.sources)}
        if not self.earlier.outputs and (others := set(self.out.walk()) - ours):
            yield (
                f"{self.out} already holds files that this job does not redact, such as"
                f" {min(others)}. Run `verify`."
            )

    def save_info(self) -> JobInfo:
        """Store what the delivery is to remember of this job."""
        if _read_job_info(self.work, self.request.reset).runs != self.earlier.runs:
            raise UsageError(f"{self.work}: another job has just used it. Run the command again.")
        choices = self.choices.remember(self.work)
        own = {
            run: self.runs[run].model_copy(update={"choices": choices})
            for run in self.run_ids.values()
        }
        info = JobInfo(
            outputs=tuple(map(str, self.earlier.open_outputs(str(self.out)))),
            is_one_file=isinstance(self.out, OneFileFolder),
            is_preview=bool(self.request.sample),
            inputs=() if self.request.sample else tuple(map(str, self.inputs)),
            choices=choices,
            runs=self.runs | own,
            checked=self.earlier.checked,
        )
        self.work.save_areas(self.choices.areas)
        self.work.save_job_info(info)
        return info

    def list_zones(self) -> dict[str, Sequence[Edit]]:
        """By run of this job, the lines of the edits file that name it."""
        sources = (*self.sources, *(cut.clip for cut in self.cuts))
        names = {self.run_ids[source.run_key]: source for source in sources}
        return {run: self.edits.look_up((), (run, source.run)) for run, source in names.items()}

    def make_context(self, ledger: Ledger, info: JobInfo) -> Context:
        """Gather what the workers need."""
        request, settings = self.request, self.choices.settings
        if not (request.sample or (ledger.shares and ledger.home)):
            self.tally.warn(
                "the data folder cannot be written, so this delivery's hides do not reach others."
                " Set STREETVEIL_HOME to a folder that can."
            )
        return Context(
            settings=settings,
            areas=self.choices.areas,
            detector=self.detector,
            destination=Destination(self.work, self.out, tuple(info.open_outputs()[1:])),
            key=self.key or self.work.key(),
            index=ledger.index(self.edits.by_content),
            overrides=request.overrides,
            trial_detector=self.trial_detector,
            trial_share=request.rollout.share if request.rollout else 0.0,
            keeps_boxes=not (request.reset or request.model or request.rollout),
            keeps_poses=settings.association.enabled and not request.reset,
        )

    def make_task(self, source: Source) -> Task:
        """Make the task for an input."""
        given = self.detections.look_up(source.own_name) if self.detections else None
        if given and (shot := source.shot):
            # The file lists the whole clip, and each of its stills needs three frames at most.
            near = np.isin(given.frames, [shot.frame, *(frame for frame, _ in shot.neighbours)])
            given = replace(given, found=given.found[near], frames=given.frames[near])
        run_id, edits = self.run_ids[source.run_key], self._look_up_edits(source)
        return Task(source, run_id, given, edits, is_single=source.root not in self._input_set)


def _add_excluded(listed: list[Source], stills: list[Source], settings: Settings) -> list[Source]:
    """Add the stills that `--exclude` names, so that its patterns count as matched."""
    named = (still for still in stills if still.is_excluded_still(settings.exclude))
    return [*listed, *(Source(still.name, still.root) for still in named)]


def _read_job_info(work: WorkFolder, reset: bool) -> JobInfo:
    """Read what a delivery remembers. Only a job that starts from the defaults can do without."""
    try:
        return work.job_info() if work.exists else JobInfo()
    except InputError:
        if reset and JobInfo.load(work.root / "job.json") is None:
            return JobInfo()
        raise
