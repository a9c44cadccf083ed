"""`streetveil plot`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli.reporting import deliver
from streetveil.files.storage import place_of
from streetveil.reports.run_plot import overview
from streetveil.workspace.folder import WorkFolder


def plot(
    work: Annotated[str, typer.Argument(metavar="WORK", help="A work folder.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The HTML file to write.")],
    run: Annotated[str | None, typer.Option(help="One capture run, by its folder's name.")] = None,
) -> None:
    """Show capture runs from above, with the objects that were linked across views."""
    deliver(overview(WorkFolder(place_of(work)), run), {}, None, out)
