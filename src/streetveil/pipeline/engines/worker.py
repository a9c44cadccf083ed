"""What a worker does with a task. Whatever goes wrong, nothing unredacted stays published."""

from collections import Counter
from contextlib import ExitStack, suppress
from dataclasses import replace

from streetveil.errors import ClashError, UnreachableError, describe_error
from streetveil.pipeline.clashes import refuse_clash
from streetveil.pipeline.publish import withdraw
from streetveil.pipeline.recording import describe_task
from streetveil.pipeline.still import process_still
from streetveil.pipeline.tasks import Context, Outcome, SearchedStill, Task
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.records import Record

# The job's totals need none of these, so the worker does not send them back.
_BULKY_FIELDS: dict[str, object] = {
    "candidates": [],
    "regions": [],
    "spared": [],
    "noise_seeds": {},
    "settings": {},
}
CRASHED = (
    "it killed its worker twice, or made it hang. That usually means too little memory: use fewer"
    " --workers, or a machine with more. On a very slow machine, raise STREETVEIL_STALL_S."
)


def run_task(context: Context, task: Task) -> Outcome | SearchedStill:
    """Do a task. Only an unreachable store raises; any other error is the file's failure."""
    clock = Stopwatch()
    try:
        with clock("other"):
            if not (task.searched or context.overrides.overwrite):
                refuse_clash(context, task)
            medium = task.source.medium()
            if medium is None and context.work.record(task.source.name) is None:
                return Outcome(task.source, "skipped")
            if medium == "video":
                # FFmpeg and the tracker are slow to load, and stills do without them.
                from streetveil.pipeline.video import process_video  # noqa: PLC0415

                result: Outcome | SearchedStill = process_video(context, task, clock)
            else:
                result = process_still(context, task, clock)
    except UnreachableError:
        raise
    except ClashError as error:
        return Outcome(task.source, "failed", _describe_failure(context, task, str(error)))
    except Exception as error:
        return fail_task(context, task, describe_error(error))
    seconds = Counter(clock.seconds) + Counter(task.searched.cost.seconds if task.searched else {})
    if isinstance(result, Outcome) and result.record:
        result = replace(result, record=result.record.model_copy(update=_BULKY_FIELDS))
    return replace(result, cost=replace(result.cost, seconds=dict(seconds)))


def fail_task(context: Context, task: Task, cause: str = CRASHED) -> Outcome:
    """Withdraw a file's older output, and record why it has none."""
    with ExitStack() as stack:
        # On a full disk there may be no lock, and the output must still go.
        with suppress(OSError):
            stack.enter_context(context.work.lock_output(task.source.name))
        failed = withdraw(context.out, context.work, _describe_failure(context, task, cause))
    return Outcome(task.source, "failed", failed)


def _describe_failure(context: Context, task: Task, cause: str) -> Record:
    return Record(**describe_task(context, task, task.source.run), status="failed", cause=cause)
