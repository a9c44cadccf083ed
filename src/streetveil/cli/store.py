"""`streetveil store`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import echo, plural
from streetveil.review.backups import back_up_work, restore_work

app = typer.Typer(help="Back up and restore edits, appeals and labels.", no_args_is_help=True)


@app.command()
def backup(
    work: options.WorkArgument,
    out: Annotated[Path, options.result_file("A new, private file.", "--out", "-o")],
) -> None:
    """Copy the review store. The servers may keep running."""
    back_up_work(work, out)
    echo(f"Wrote {out}. It holds the appellants' messages and addresses: keep it private.")


@app.command()
def restore(
    work: options.WorkArgument,
    file: Annotated[Path, typer.Argument(metavar="BACKUP", help="What `store backup` wrote.")],
    overwrite: Annotated[
        bool, typer.Option("--overwrite", help="Even if the store has later decisions.")
    ] = False,
) -> None:
    """Put a backup in the review store's place. The servers may keep running."""
    count = restore_work(work, file, overwrite)
    echo(f"Restored {file}. `streetveil review` or `blur` will update {plural(count, 'file')}.")
