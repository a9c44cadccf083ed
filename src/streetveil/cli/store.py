"""`streetveil store`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import echo, plural
from streetveil.pipeline.delivery import Delivery, find_work_folder
from streetveil.pipeline.outdated import find_outdated
from streetveil.workspace.backup import back_up_store, restore_store

app = typer.Typer(help="Back up and restore edits, appeals and labels.", no_args_is_help=True)


@app.command()
def backup(
    work: options.WorkArgument,
    out: Annotated[Path, options.result_file("A new, private file.", "--out", "-o")],
) -> None:
    """Copy the review store. The servers may keep running."""
    delivery = Delivery.open(work)
    delivery.require_private(out)
    back_up_store(delivery.store, out)
    echo(f"Wrote {out}. It holds the appellants' messages and addresses: keep it private.")


@app.command()
def restore(
    work: options.WorkArgument,
    file: Annotated[Path, typer.Argument(metavar="BACKUP", help="What `store backup` wrote.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Even if the store has later appeals or labels.")
    ] = False,
) -> None:
    """Put a backup in the review store's place, and keep all later hides. Servers may go on."""
    restore_store(find_work_folder(work), file, overwrite)
    count = len(find_outdated(Delivery.open(work)))
    echo(f"Restored {file}. `streetveil review` or `blur` will update {plural(count, 'file')}.")
