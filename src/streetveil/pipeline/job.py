"""The main job: redact some inputs into an output folder."""

import os
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

from streetveil.errors import UsageError, wrap_os_errors
from streetveil.files.locks import output_lock
from streetveil.files.storage import LocalPath, Location, StoragePath, parse_location
from streetveil.logs import LOG
from streetveil.pipeline.edit_files import EditIndex, EditsFile, export_edits, read_edits
from streetveil.pipeline.engines.local import run_steps
from streetveil.pipeline.engines.pool import Pool
from streetveil.pipeline.engines.ray_session import connect_ray
from streetveil.pipeline.inputs import (
    Source,
    check_layout,
    check_targets,
    find_sources,
    parse_inputs,
)
from streetveil.pipeline.leftovers import find_leftovers, handle_leftovers
from streetveil.pipeline.machines import Machines, Progress
from streetveil.pipeline.run_ids import identify_runs
from streetveil.pipeline.runs import Planner, Step
from streetveil.pipeline.summary import Summary, Tally
from streetveil.pipeline.tasks import Context, Outcome, Overrides, Task
from streetveil.pipeline.user_files import Detections
from streetveil.poses.sources import open_poses
from streetveil.redact.paint import MEANS_WARNING
from streetveil.settings import Settings
from streetveil.workspace.decisions import find_hidden_places, remember_pending_hides
from streetveil.workspace.folder import WorkFolder, read_key_file
from streetveil.workspace.records import History, JobInfo


@dataclass(frozen=True)
class Rollout:
    """A candidate model, and the share of capture runs that use it."""

    model: Location
    share: float = 0.05

    def __post_init__(self) -> None:
        if not 0 <= self.share <= 1:
            raise UsageError("--candidate-share is a share of the runs, from 0 to 1, such as 0.05.")


@wrap_os_errors
def blur_files(
    inputs: Location | Sequence[Location],
    out: Location,
    *,
    settings: Settings | None = None,
    work: Location | None = None,
    model: Location | None = None,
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
    started_s, tally = time.monotonic(), Tally()
    settings, machines, target = settings or Settings(), machines or Machines(), parse_location(out)
    input_paths, folder = parse_inputs(inputs), WorkFolder.beside(target, work)
    check_layout(input_paths, target, folder.root, work_is_new=folder.job_info() is None)
    sources = find_sources(input_paths, ours=(target, folder.root))
    check_targets(sources, target)
    _refuse_swapped(input_paths, target)
    detector = machines.detector(model, settings, len(sources))
    candidate = machines.detector(rollout.model, settings, len(sources)) if rollout else None
    given = Detections(Path(detections)) if detections else None
    supplied = [read_edits(Path(edits))] if edits else []
    key = read_key_file(Path(key_file)) if key_file else None
    history, overrides = folder.history(), overrides or Overrides()
    remember_pending_hides(folder)
    supplied += _read_sibling_edits(folder, sources, tally.warn)
    index, known_runs = EditIndex(supplied), dict(history.runs)
    runs = identify_runs(folder, sources, known_runs)
    used = (edit for file in sources for edit in index.look_up(file, runs[file.run_key].id))
    index.require_inputs(used, set(history.applied_edits), edits)
    earlier_places = () if overrides.forget_hides else history.hidden_places
    places = (*earlier_places, *(place for file in supplied for place in file.hidden_places))
    hidden_places = tuple(find_hidden_places(folder, places))
    applied = sorted({*history.applied_edits, *(edit.identity for edit in index.named)})
    history = History(runs=known_runs, hidden_places=hidden_places, applied_edits=tuple(applied))

    def make_task(source: Source) -> Task:
        run, found = runs[source.run_key], given.look_up(source) if given else None
        return Task(
            source, found, index.look_up(source, run.id), run_id=run.id, is_known_run=run.is_known
        )

    wanted = settings.association.enabled or hidden_places
    pose_source = open_poses(Path(poses) if poses else None, settings.poses) if wanted else None
    planner = Planner(settings, make_task, tally.warn, pose_source, poses, bool(hidden_places))
    steps = planner.plan_steps(sources)
    for warning in (
        *[MEANS_WARNING] * (settings.style == "means"),
        *(given.warnings if given else ()),
        *_compare_with_last_job(folder.job_info(), sources, target, edits),
    ):
        tally.warn(warning)

    with folder.lock_for_job(), output_lock(target), folder.keep_log():
        LOG.info("Redacting %d files into %s", len(sources), target)
        key_path, edits_path = (
            str(Path(path).absolute()) if path else None for path in (key_file, edits)
        )
        folder.save_job_info(JobInfo(out=str(target), key_file=key_path, edits_file=edits_path))
        folder.save_history(history)
        share = rollout.share if rollout else 0.0
        context = Context(
            settings, detector, target, folder, key or folder.key(), candidate, share,
            hidden_places, edits_path, index.by_content, overrides, index.named,
        )  # fmt: skip
        with closing(_run_engine(context, steps, len(sources), machines, tally)) as done:
            for count, outcome in enumerate(done, 1):
                tally.add(outcome)
                if progress:
                    progress(count, len(sources))
        leftovers = find_leftovers(target, folder, input_paths, sources, history)
        for warning in handle_leftovers(target, folder, leftovers, prune):
            tally.warn(warning)
        summary = tally.summary(time.monotonic() - started_s, machines.cores)
        # On a full disk the report is lost, but the summary must still list the failed files.
        with suppress(OSError):
            folder.save_report(summary.report)
    return summary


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


def _read_sibling_edits(
    work: WorkFolder, sources: Sequence[Source], warn: Callable[[str], None]
) -> Iterator[EditsFile]:
    """Read what people hid in neighbouring work folders that had the same input folders."""
    folders = {
        str(root / prefix).replace(os.sep, "/").rstrip("/")
        for root, prefix in {source.run_key for source in sources}
    }
    for sibling in work.list_siblings():
        if any(run.location in folders for run in sibling.history().runs.values()):
            exported = export_edits(sibling, only_stored_hides=True)
            if exported.edits or exported.hidden_places:
                warn(f"{sibling} has hides for the same originals, which this job applies too.")
                yield exported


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
