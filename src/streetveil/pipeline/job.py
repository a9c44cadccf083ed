"""The main job: redact some inputs into an output folder."""

import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from streetveil.detect.ensemble import ModelChoice
from streetveil.detect.supplied import Detections
from streetveil.errors import InputError, UsageError, wrap_os_errors
from streetveil.files.locks import output_lock
from streetveil.files.one_file import OneFileFolder
from streetveil.files.storage import LocalPath, Location, StoragePath, parse_location
from streetveil.kinds import Kind
from streetveil.logs import LOG
from streetveil.media.area_files import load_areas
from streetveil.pipeline.earlier_decisions import read_decisions
from streetveil.pipeline.engines.local import run_steps
from streetveil.pipeline.engines.machines import Machines, Progress
from streetveil.pipeline.engines.pool import Pool
from streetveil.pipeline.engines.ray_session import connect_ray
from streetveil.pipeline.inputs import (
    Source,
    check_layout,
    check_targets,
    find_sources,
    name_sources,
    parse_inputs,
    parse_output,
)
from streetveil.pipeline.leftovers import find_leftovers, handle_leftovers
from streetveil.pipeline.runs import Planner, Step
from streetveil.pipeline.summary import Summary, Tally
from streetveil.pipeline.tasks import NO_OVERRIDES, Context, Outcome, Overrides, Task
from streetveil.poses.sources import open_poses
from streetveil.redact.paint import MEANS_WARNING
from streetveil.settings import Settings
from streetveil.workspace.folder import WorkFolder, read_key_file
from streetveil.workspace.records import JobInfo


@dataclass(frozen=True)
class Rollout:
    """A candidate model, and the share of capture runs that use it."""

    model: Location
    share: float = 0.05

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise UsageError("--candidate-share is a share of the runs, from 0 to 1, such as 0.05.")


@dataclass(frozen=True)
class JobFiles:
    """The files and folders that a job may be given, apart from its inputs and output."""

    work: Location | None = None
    model: ModelChoice = None
    detections: Location | None = None
    poses: Location | None = None
    edits: Location | None = None
    key_file: Location | None = None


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
) -> Summary:
    """Redact photos and videos, as `streetveil blur` does. Each argument is that command's option.

    A file that fails is listed in the summary, and the others are still done.

    Raises:
        StreetveilError: The job could not start, or a remote store went away.
    """
    return run_job(
        inputs, out, settings or Settings(), machines or Machines(),
        JobFiles(work, model, detections, poses, edits, key_file), rollout, progress,
        overrides or Overrides(), prune,
    )  # fmt: skip


@wrap_os_errors
def run_job(
    inputs: Location | Sequence[Location],
    out: Location,
    settings: Settings,
    machines: Machines,
    files: JobFiles,
    rollout: Rollout | None = None,
    progress: Progress | None = None,
    overrides: Overrides = NO_OVERRIDES,
    prune: bool = False,
    choose: Callable[[list[Source]], list[Source]] | None = None,
) -> Summary:
    """Do the work of `blur_files`: on all inputs, or on those that `choose` picks."""
    started_s, tally, input_paths = time.monotonic(), Tally(), parse_inputs(inputs)
    target = parse_output(out, input_paths)
    folder = WorkFolder.beside(target, files.work)
    check_layout(input_paths, target, folder.root, work_is_new=folder.job_info() is None)
    sources = name_sources(find_sources(input_paths, ours=(target, folder.root)), target)
    check_targets(sources, target)
    _refuse_swapped(input_paths, target)
    _refuse_work_in_delivery(folder)
    chosen, areas = choose(sources) if choose else sources, load_areas(settings)
    given = (
        Detections(Path(files.detections), settings.kinds, [s.own_name for s in sources])
        if files.detections
        else None
    )
    # Given detections need no model, but they have its thresholds.
    searching = settings.model_copy(update={"hide": Settings().hide}) if given else settings
    detector = machines.detector(files.model, searching, len(chosen))
    candidate = machines.detector(rollout.model, searching, len(chosen)) if rollout else None
    key = read_key_file(Path(files.key_file)) if files.key_file else None
    decided = read_decisions(folder, sources, files.edits, overrides, tally.warn)
    index, runs, hidden_places = decided.index, decided.runs, decided.history.hidden_places

    def make_task(source: Source) -> Task:
        run, found = runs[source.run_key], given.look_up(source.own_name) if given else None
        return Task(
            source, found, index.look_up(source, run.id), run_id=run.id, is_known_run=run.is_known
        )

    wanted = settings.association.enabled or hidden_places
    pose_source = (
        open_poses(Path(files.poses) if files.poses else None, settings.poses) if wanted else None
    )
    planner = Planner(
        settings, make_task, tally.warn, pose_source, files.poses, bool(hidden_places)
    )
    steps = planner.plan_steps(chosen)
    for warning in (
        *[MEANS_WARNING] * (settings.style == "means"),
        *areas.list_warnings(),
        *_list_unused_thresholds(settings),
        *(given.warnings if given else detector.list_warnings()),
        *_compare_with_last_job(folder.job_info(), sources, target, files.edits),
    ):
        tally.warn(warning)

    with folder.lock_for_job(), output_lock(target), folder.keep_log():
        if folder.history() != decided.earlier:
            raise UsageError(f"{folder}: another job has just used it. Run the command again.")
        LOG.info("Redacting %d files into %s", len(chosen), target)
        key_path, edits_path = (
            str(Path(path).absolute()) if path else None for path in (files.key_file, files.edits)
        )
        info = JobInfo(
            out=str(target), key_file=key_path, edits_file=edits_path,
            inputs=() if choose else tuple(map(str, input_paths)),
            is_one_file=isinstance(target, OneFileFolder),
        )  # fmt: skip
        folder.save_job_info(info)
        folder.save_history(decided.history)
        folder.save_areas(areas)
        share = rollout.share if rollout else 0.0
        context = Context(
            settings, detector, target, folder, key or folder.key(), candidate, share,
            hidden_places, edits_path, index.by_content, overrides, index.named, areas,
        )  # fmt: skip
        with closing(_run_engine(context, steps, len(chosen), machines, tally)) as done:
            for count, outcome in enumerate(done, 1):
                tally.add(outcome)
                if progress:
                    progress(count, len(chosen))
        leftovers = find_leftovers(target, folder, input_paths, sources, decided.history)
        for warning in handle_leftovers(target, folder, leftovers, prune):
            tally.warn(warning)
        summary = tally.summary(time.monotonic() - started_s, machines.cores)
        # On a full disk the report is lost, but the summary must still list the failed files.
        with suppress(OSError):
            folder.save_report(summary.report)
    return summary


def _list_unused_thresholds(settings: Settings) -> Iterator[str]:
    for kind in Kind:
        if kind not in settings.kinds and getattr(settings.thresholds, kind.label) is not None:
            yield f"{kind.plural} have a threshold, but stay sharp. Add them to --hide."


def _refuse_swapped(inputs: Sequence[StoragePath], out: StoragePath) -> None:
    """Refuse an earlier job's input and output swapped, which would overwrite its originals."""
    for path in inputs:
        if isinstance(path, LocalPath):
            record = next(WorkFolder.beside(path, None).records(), None)
            if not record or not record.input:
                continue
            if (out / record.name).canonical() == parse_location(record.input.location).canonical():
                raise UsageError(
                    f"{out} holds the originals of {path}, which would be overwritten. "
                    "Give the originals as the input, and another output folder."
                )


def _refuse_work_in_delivery(work: WorkFolder) -> None:
    """Refuse to make a work folder among the published files of another job."""
    if isinstance(work.root, LocalPath) and work.job_info() is None:
        for parent in work.path.resolve().parents[:-1]:
            info = None
            with suppress(OSError, InputError):
                info = WorkFolder.beside(parse_location(parent), None).job_info()
            if info and parse_location(info.out).contains(work.root):
                raise UsageError(
                    f"{work} is private, and would lie among the redacted files in {parent}."
                    " Give another --work."
                )


def _compare_with_last_job(
    last: JobInfo | None, sources: Sequence[Source], out: StoragePath, edits: Location | None
) -> Iterator[str]:
    """Warn of an edits file that is no longer given, or of other files in a first job's output."""
    if last and last.edits_file and not edits:
        yield (
            f"the last job here had --edits {last.edits_file}. What that hid stays hidden, and what"
            " it left sharp is hidden again. See --forget-hides."
        )
    if last is None and (others := set(out.walk()) - {source.name for source in sources}):
        warning = "{} already holds files that this job does not redact, such as {}. Run `verify`."
        yield warning.format(out, min(others))


def _run_engine(
    context: Context, steps: Iterator[Step], count: int, machines: Machines, tally: Tally
) -> Generator[Outcome, None, None]:
    context.work.remove_partials(context.out)
    try:
        if machines.engine == "ray":
            with connect_ray(machines.address, machines.cores):
                from streetveil.pipeline.engines.ray import run_on_ray  # noqa: PLC0415 (an extra)

                yield from run_on_ray(context, steps, count, tally)
        else:
            with closing(Pool(context, machines.cores)) as pool:
                yield from run_steps(context, pool, steps, tally.warn)
    finally:
        # A worker that was killed, by us or by the system, leaves its partial file behind.
        context.work.remove_partials(context.out, context.work.root)
