"""The main job: redact some inputs into an output folder."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from streetveil.decide.edits import Edit
from streetveil.detect.ensemble import ModelChoice, list_choices
from streetveil.detect.model import model_path
from streetveil.detect.supplied import Detections
from streetveil.errors import InputError, UsageError, WithdrawnError, wrap_os_errors
from streetveil.files.locks import OUTPUT_LEASE, output_lock
from streetveil.files.one_file import OneFileFolder
from streetveil.files.storage import Location
from streetveil.kinds import Kind
from streetveil.logs import LOG
from streetveil.pipeline import inputs as layout
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.engines.local import run_steps
from streetveil.pipeline.engines.machines import Machines, Progress
from streetveil.pipeline.engines.pool import Pool
from streetveil.pipeline.engines.ray_session import connect_ray
from streetveil.pipeline.engines.worker import fail_task
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.outdated import find_outdated, update_file
from streetveil.pipeline.publish import Destination
from streetveil.pipeline.runs import Planner, Step, handle_leftovers, identify_runs
from streetveil.pipeline.summary import Summary, Tally
from streetveil.pipeline.tasks import Context, Outcome, Overrides, Task
from streetveil.redact.paint import MEANS_WARNING
from streetveil.settings import Settings
from streetveil.workspace.choices import JobChoices, resolve_choices
from streetveil.workspace.edits_file import EditsMerger, GivenEdits
from streetveil.workspace.folder import WorkFolder, read_key_file
from streetveil.workspace.job_info import JobInfo
from streetveil.workspace.ledger import Ledger, Position, hold_ledger
from streetveil.workspace.migrate import open_work_folder

#: Runs some steps, of which there are so many, and yields their outcomes.
_Engine = Callable[[Iterable[Step], int], Iterator[Outcome]]
# The tasks that wait for their rows get them in one transaction, and this bounds their memory.
_MAX_WAITING = 128


@dataclass(frozen=True)
class Rollout:
    """A candidate model, and the share of capture runs that use it."""

    model: Location
    share: float = 0.05

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise UsageError("--candidate-share is a share of the runs, from 0 to 1, such as 0.05.")


@dataclass(frozen=True)
class Request:
    """All that a job is given. Each field is an option of `streetveil blur`.

    Attributes:
        sample: For a preview, picks the inputs to redact, with the choices of another delivery.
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
    sample: tuple[Callable[[list[Source]], list[Source]], WorkFolder | None] | None = None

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


def blur_files(
    inputs: Location | Sequence[Location],
    out: Location,
    *,
    settings: Settings | None = None,
    work: Location | None = None,
    model: ModelChoice = None,
    detections: Location | None = None,
    poses: Location | None = None,
    edits: Location | None = None,
    key_file: Location | None = None,
    machines: Machines | None = None,
    rollout: Rollout | None = None,
    progress: Progress | None = None,
    overrides: Overrides | None = None,
    prune: bool = False,
    reset: bool = False,
) -> Summary:
    """Redact photos and videos, as `streetveil blur` does. Each argument is that command's option.

    The fields that are not set in `settings` are those of the delivery's earlier jobs, unless
    `reset` is true. A file that fails is listed in the summary, and the others are still done.

    Raises:
        StreetveilError: The job could not start, or a remote store went away.
    """
    request = Request(
        inputs, out, settings or Settings(), machines or Machines(), work, model, detections, poses,
        edits, key_file, rollout, overrides or Overrides(), prune, reset,
    )  # fmt: skip
    return run_job(request, progress)


@wrap_os_errors
def run_job(request: Request, progress: Progress | None = None) -> Summary:
    """Do the work of `blur_files`."""
    started_s, job = time.monotonic(), _Job(request)
    work, machines, tally = job.work, request.machines, job.tally
    with (
        work.lock_for_job(),
        output_lock(job.out) as require_lock,
        work.keep_log(),
        hold_ledger(work, shares=not request.sample) as ledger,
    ):
        LOG.info("Redacting %d files into %s", len(job.sources), job.out)
        info = job.save_info()
        edits = EditsMerger(job.edits, work, ledger, request.overrides.forget_hides)
        edits.merge_shared(job.list_zones())
        started_at, context = ledger.position(), job.make_context(ledger, info)
        steps = job.planner.plan_steps(job.sources, job.make_task, context.index.requests)
        with _open_engine(context, machines, tally) as engine:
            outcomes = engine(steps, len(job.sources))
            for outcome in _supply_rows(
                engine, outcomes, partial(job.add_rows, context, ledger, edits)
            ):
                require_lock()
                tally.add(outcome)
                ledger.add(outcome.record.projected_rows if outcome.record else ())
                if progress and outcome.status != "searched":
                    progress(tally.done, len(job.sources))
        if not request.sample:
            leftovers = context.destination, job.inputs, job.sources, info, tally.failed
            tally.warn(handle_leftovers(*leftovers, request.prune))
        job.update_others(Delivery(work, ledger), edits, info, started_at)
        summary = tally.summary(time.monotonic() - started_s, machines.cores, job.choices)
        # On a full disk the report is lost, but the summary must still list the failed files.
        with suppress(OSError):
            work.save_report(summary.report)
    return summary


class _Job:
    """All that a job reads and checks before it writes anything."""

    def __init__(self, request: Request) -> None:
        self.request, self.tally = request, Tally()
        self.inputs = layout.parse_inputs(request.inputs)
        self.out = layout.parse_output(request.out, self.inputs)
        self.work = open_work_folder(self.out, request.work, for_job=True)
        listed = layout.list_job_sources(self.inputs, self.out, self.work)
        self.sources = request.sample[0](listed) if request.sample else listed
        self.earlier = _read_job_info(self.work, request.reset)
        self.run_ids, self.runs = identify_runs(self.work, listed, self.earlier.runs)
        self.choices = self._resolve_choices(listed)
        settings, files = self.choices.settings, self.choices.files

        self.detections = None
        if request.detections:
            names = [source.own_name for source in listed]
            self.detections = Detections(Path(request.detections), settings, names)
            # Given detections need no model, but they have its thresholds.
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
            poses = Path(files["--poses"][0]) if "--poses" in files else None
            self.planner = Planner.open(
                settings, poses, self.sources, self.tally.warn, bool(request.poses)
            )

        self.edits = GivenEdits(Path(request.edits) if request.edits else None)
        self.edits.require_known(
            {edit for source in listed for edit in self._look_up_edits(source)},
            lambda name: name in self.earlier.runs or self._is_published(name),
        )
        for warning in self._list_warnings():
            self.tally.warn(warning)

    def _resolve_choices(self, sources: Sequence[Source]) -> JobChoices:
        work, info, run_ids = self.work, self.earlier, self.run_ids
        if self.request.sample and (delivery := self.request.sample[1]):
            work, info = delivery, _read_job_info(delivery, self.request.reset)
            run_ids = identify_runs(work, sources, info.runs)[0]
        elif self.request.sample:
            info = JobInfo()
        info = JobInfo() if self.request.reset else info
        return resolve_choices(
            work, info, run_ids.values(), self.request.settings, self.request.files
        )

    def _is_published(self, name: str) -> bool:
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
        """By run, the lines of the edits file that name it."""
        names = {self.run_ids[source.run_key]: source for source in self.sources}
        return {run: self.edits.look_up((), (run, source.run)) for run, source in names.items()}

    def make_context(self, ledger: Ledger, info: JobInfo) -> Context:
        """Gather what the workers need."""
        request, settings = self.request, self.choices.settings
        if not (ledger.shares or request.sample) or (ledger.home is None and not request.sample):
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
        return Task(source, self.run_ids[source.run_key], given, self._look_up_edits(source))

    def add_rows(
        self, context: Context, ledger: Ledger, edits: EditsMerger, waiting: Sequence[Task]
    ) -> tuple[list[Task], list[Outcome]]:
        """Merge some files' edits into the ledger, and give their tasks the rows. Some may fail."""
        ready, failed = [], []
        for task in waiting:
            assert task.draft is not None
            try:
                self.edits.require_effect(task.edits, task.draft)
                ready.append((task, task.draft))
            except InputError as error:
                failed.append(replace(fail_task(context, task, str(error)), status="refused"))
        edits.merge_files([(draft, task.edits) for task, draft in ready], adds_only=False)
        rows = ledger.read_for([draft for _, draft in ready])
        return [replace(task, rows=own) for (task, _), own in zip(ready, rows, strict=True)], failed

    def update_others(
        self, delivery: Delivery, edits: EditsMerger, info: JobInfo, started_at: Position
    ) -> None:
        """Update the outputs that this job has not written, or that rows have overtaken since."""
        tally, records = self.tally, self.work.records
        done = {source.name for source in self.sources} - tally.failed.keys()
        # The edits file may have hides for files that failed, or that are not among the inputs.
        named = {
            name for _, name in self.edits.by_name if name not in done and self._is_published(name)
        }
        others = records if self.edits.by_content else map(records.get, named | tally.failed.keys())
        for record in others:
            if (
                record
                and record.output
                and record.name not in done
                and record.name not in tally.refused
            ):
                lines = self.edits.look_up([record.name], [record.name])
                edits.merge_files([(record, lines)], adds_only=True)
        position, is_settled = delivery.ledger.position(), True
        names = find_outdated(delivery, info.checked, done) + find_outdated(delivery, started_at)
        for name in dict.fromkeys(names):
            try:
                if trouble := update_file(delivery, name):
                    tally.warn(trouble if name in trouble else f"{name}: {trouble}")
                    is_settled = False
                tally.updated += name not in done and not trouble
            except WithdrawnError as error:
                tally.add_withdrawn(name, str(self.out / name), str(error))
        tally.add_ended(edits.counts[True], edits.counts[False])
        if is_settled and position != info.checked:
            with suppress(OSError):
                self.work.save_job_info(info.model_copy(update={"checked": position}))


def _read_job_info(work: WorkFolder, reset: bool) -> JobInfo:
    """Read what a delivery remembers. Only a job that starts from the defaults can do without."""
    try:
        return work.job_info() if work.exists else JobInfo()
    except InputError:
        if reset and JobInfo.load(work.root / "job.json") is None:
            return JobInfo()
        raise


def _supply_rows(
    engine: _Engine,
    outcomes: Iterable[Outcome],
    add_rows: Callable[[Sequence[Task]], tuple[list[Task], list[Outcome]]],
) -> Iterator[Outcome]:
    """Pass outcomes on. The tasks that come back for their rows get them, and are run again."""

    def run_again(waiting: Sequence[Task]) -> Iterator[Outcome]:
        tasks, failed = add_rows(waiting)
        yield from failed
        yield from _supply_rows(engine, engine(map(Step, tasks), len(tasks)), add_rows)

    waiting = []
    for outcome in outcomes:
        if outcome.status == "waiting":
            waiting.append(outcome.task)
            outcome = replace(outcome, status="searched")  # noqa: PLW2901
        yield outcome
        if len(waiting) == _MAX_WAITING:
            yield from run_again(waiting)
            waiting = []
    if waiting:
        yield from run_again(waiting)


@contextmanager
def _open_engine(context: Context, machines: Machines, tally: Tally) -> Iterator[_Engine]:
    work, out = context.destination.work, context.destination.out
    work.remove_partials(out)
    try:
        if machines.engine == "ray":
            with connect_ray(machines.address, machines.cores):
                from streetveil.pipeline.engines.ray import RayEngine  # noqa: PLC0415 (an extra)

                yield RayEngine(context, tally.warn).run
        else:
            with closing(Pool(context, machines.cores)) as pool:
                yield lambda steps, _: run_steps(context, pool, steps, tally.warn)
    finally:
        # A worker that was killed, by us or by the system, leaves its partial file behind.
        work.remove_partials(out, work.root)
