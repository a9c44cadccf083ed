"""`streetveil plot`."""

from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.reporting import show_report
from streetveil.files.storage import parse_location
from streetveil.reports.run_plot import plot_runs
from streetveil.workspace.folder import WorkFolder


def plot(
    work: Annotated[str, typer.Argument(metavar="WORK", help="A work folder.")],
    out: options.HtmlOut,
    run: Annotated[str | None, typer.Option(help="One capture run, by its folder's name.")] = None,
) -> None:
    """Show capture runs from above, with the objects that were linked across views."""
    show_report(plot_runs(WorkFolder(parse_location(work)), run), {}, None, out)
