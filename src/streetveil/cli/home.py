"""`streetveil home`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli.console import echo, plural, show_table
from streetveil.errors import UsageError
from streetveil.review.erasure import erase_delivery, erase_picture
from streetveil.workspace.home import Home, data_folder

app = typer.Typer()


@app.callback(invoke_without_command=True)
def home(context: typer.Context) -> None:
    """Show the data folder, which keeps a copy of every hide, or erase from it."""
    if context.invoked_subcommand:
        return None
    echo(f"The data folder is {data_folder()}. STREETVEIL_HOME names another.")
    holdings = found.list_holdings() if (found := Home.find()) else []
    if not holdings:
        return echo("It holds nothing yet.")
    echo("It holds where people hid something, file names and reviewers' names, but no pixels.")
    headings = ["Work folder", "Id", "Pictures", "Hides", "Standing requests", "Taken back"]
    rows = [
        [one.work, one.id, *(f"{n:,}" for n in (one.pictures, one.hides, one.requests, one.undone))]
        for one in holdings
    ]
    return show_table(headings, rows)


@app.command()
def erase(
    picture: Annotated[
        Path | None, typer.Option(help="An original, or a redacted file of --delivery.")
    ] = None,
    delivery: Annotated[
        str | None, typer.Option(help="A work folder, its output, or an id from `streetveil home`.")
    ] = None,
) -> None:
    """Erase what the data folder holds about a picture or a delivery. No output changes."""
    if not (picture or delivery):
        raise UsageError("give --picture FILE or --delivery WORK.")
    count = erase_picture(picture, delivery) if picture else erase_delivery(delivery or "")
    echo(f"Erased {plural(count, 'row')} from {data_folder()}. New deliveries no longer get them.")
    echo("If a work folder still has them, its next job copies them back, so delete that too.")
