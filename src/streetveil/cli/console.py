"""Printing for commands. Control codes are escaped, and text is never parsed as markup."""

import re
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import timedelta

from rich import box
from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    ProgressColumn,
    Task,
    TimeRemainingColumn,
)
from rich.table import Table
from rich.text import Text

from streetveil.pipeline.engines.frame_counts import FrameCount, watch_frames

_FIRST_LINE_S, _LINE_EVERY_S = 5.0, 60.0
_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def _escape(text: str) -> str:
    return _CONTROL.sub(lambda match: ascii(match[0])[1:-1], text)


def echo(text: str = "") -> None:
    """Print a line of results."""
    print(_escape(text), flush=True)  # noqa: T201


def print_error(text: str, prefix: str = "error") -> None:
    """Print an error or a warning to standard error, on one line."""
    print(f"{prefix}: {_escape(text)}", file=sys.stderr)  # noqa: T201


def show_table(
    headings: Sequence[str], rows: Sequence[Sequence[str]], title: str | None = None
) -> None:
    """Print a table whose first column is text and whose others are figures."""
    title_text = title and Text(_escape(title))
    table = Table(box=box.SIMPLE_HEAD, title=title_text, title_justify="left", pad_edge=False)
    for at, heading in enumerate(headings):
        table.add_column(Text(_escape(heading)), justify="right" if at else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(_escape(cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 160).print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[int, int], None]]:
    """Show progress: as a bar on a terminal, and as a line now and then if output is redirected."""
    columns = (label, BarColumn(), MofNCompleteColumn(), TimeRemainingColumn())
    console, stop, is_hidden = Console(stderr=True), threading.Event(), not sys.stderr.isatty()
    with (
        watch_frames() as read_counts,
        Progress(
            *columns, _ClipColumn(read_counts), console=console, transient=True,
            redirect_stdout=False, disable=is_hidden,
        ) as bar,
    ):  # fmt: skip
        task = bar.add_task(label, total=None)
        watched = (bar.tasks[0], read_counts, stop)
        if not sys.stdout.isatty():
            threading.Thread(target=_print_progress, args=watched, daemon=True).start()
        try:
            yield lambda done, total: bar.update(task, completed=done, total=total)
        finally:
            stop.set()


class _ClipColumn(ProgressColumn):
    def __init__(self, read_counts: Callable[[], list[FrameCount]]) -> None:
        super().__init__()
        self._read_counts = read_counts

    def render(self, task: Task) -> Text:
        return Text(_escape(_describe_clips(self._read_counts())))


def _describe_clips(counts: Sequence[FrameCount]) -> str:
    """Describe the clip that has the longest to go, if any is under way."""
    if not counts:
        return ""
    count = max(counts, key=lambda one: one.left_s or 0)
    if count.left_s is None:
        return f"{count.name}: {plural(count.done, 'frame')} {count.step}"
    frames, left = f"{count.done:,} of {count.total:,}", timedelta(seconds=round(count.left_s))
    return f"{count.name}: {frames} frames {count.step}, about {left} left in this step"


def _print_progress(
    task: Task, read_counts: Callable[[], list[FrameCount]], stop: threading.Event
) -> None:
    # The reader of a pipe may have gone, which is no reason to disturb the job.
    with suppress(BrokenPipeError):
        wait_s = _FIRST_LINE_S
        while not stop.wait(wait_s):
            wait_s = min(2 * wait_s, _LINE_EVERY_S)
            done, elapsed_s, files = task.completed, task.elapsed or 0, ""
            if done and task.total:
                left = timedelta(seconds=round(elapsed_s * (task.total - done) / done))
                files = f"{done:,.0f} of {task.total:,.0f} files, about {left} left"
            state = "; ".join(filter(None, [files, _describe_clips(read_counts())]))
            waiting = f"no file is done yet, after {timedelta(seconds=round(elapsed_s))}"
            echo(f"{task.description}: {state or waiting}.")


def plural(count: int, noun: str) -> str:
    """A count with its noun: 1 face, 2 faces."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
