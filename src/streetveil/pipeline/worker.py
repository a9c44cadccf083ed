"""What a worker does with a task. Whatever goes wrong, nothing unredacted stays published."""

from collections import Counter
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from streetveil.errors import UnreachableError, describe_error
from streetveil.pipeline.recording import describe_task
from streetveil.pipeline.still import StillTask
from streetveil.pipeline.stopwatch import Stopwatch
from streetveil.pipeline.tasks import Context, Outcome, SearchedStill, Task
from streetveil.workspace.records import Record

if TYPE_CHECKING:
    from streetveil.pipeline.video import VideoTask

CRASHED = (
    "it killed its worker twice, which usually means too little memory. "
    "Use fewer --workers, or a machine with more."
)


def doer(context: Context, task: Task, is_video: bool, clock: Stopwatch) -> "StillTask | VideoTask":
    """What does a task. FFmpeg and the tracker take a while to load, so stills do without them."""
    if not is_video:
        return StillTask(context, task, clock)
    from streetveil.pipeline.video import VideoTask  # noqa: PLC0415

    return VideoTask(context, task, clock)


def run_task(context: Context, task: Task) -> Outcome | SearchedStill:
    """Do a task. Only an unreachable store raises; any other error is the file's failure."""
    clock = Stopwatch()
    try:
        with clock("other"):
            medium = task.source.medium()
            if medium is None and context.work.record(task.source.name) is None:
                return Outcome(task.source, "skipped")
            result = doer(context, task, medium == "video", clock).run()
    except UnreachableError:
        raise
    except Exception as error:
        return fail_task(context, task, describe_error(error))
    seconds = Counter(clock.seconds) + Counter(task.searched.cost.seconds if task.searched else {})
    if isinstance(result, Outcome) and result.record:
        boxes: dict[str, object] = {
            "candidates": [],
            "regions": [],
            "spared": [],
            "noise_seeds": {},
            "settings": {},
        }
        result = replace(result, record=result.record.model_copy(update=boxes))
    return replace(result, cost=replace(result.cost, seconds=dict(seconds)))


def fail_task(context: Context, task: Task, cause: str = CRASHED) -> Outcome:
    """Withdraw a file's older output, and record why it has none."""
    source = task.source
    record = Record(**describe_task(context, task, source.run), status="failed", cause=cause)
    try:
        (context.out / source.name).remove()
    except OSError as error:
        warning = (
            f" Its older output could not be withdrawn ({error.strerror}): delete that by hand."
        )
        record = record.model_copy(update={"cause": cause + warning})
    # On a full disk the summary alone tells of it, and `verify` finds the output missing.
    with suppress(OSError):
        context.work.save_record(record)
    return Outcome(source, "failed", record)
