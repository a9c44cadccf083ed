"""`streetveil export`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import echo
from streetveil.review.delivery import Delivery
from streetveil.review.exports import EXPORTS


def export(
    work: options.WorkArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="A private folder for the files.")],
) -> None:
    """Write edits and standing requests for `blur --edits`, the reviewers' log, and the appeals."""
    delivery = Delivery.open(work)
    folder = delivery.private_folder(out)
    for name, write in EXPORTS.items():
        (folder / name).write(write(delivery.work))
    echo(f"Wrote {', '.join(EXPORTS)} to {out}.")
