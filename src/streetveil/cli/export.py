"""`streetveil export`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import echo
from streetveil.errors import UsageError
from streetveil.pipeline.delivery import Delivery
from streetveil.reports.region_export import REGION_FORMATS, export_regions
from streetveil.review.exports import EXPORTS


def export(
    work: options.WorkArgument,
    out: Annotated[Path, typer.Option("--out", "-o", help="A private folder for the files.")],
    regions: Annotated[
        list[str] | None,
        typer.Option(
            metavar="FORMAT", help="Write the hidden regions instead: coco, csv or masks."
        ),
    ] = None,
) -> None:
    """Write reviewers' edits, their log and the appeals, or else the hidden regions."""
    formats = [name.strip().lower() for name in options.split_names(regions) or ()]
    if set(formats) - set(REGION_FORMATS):
        raise UsageError(f"--regions takes coco, csv or masks, and not {','.join(formats)}.")
    delivery = Delivery.open(work)
    folder = delivery.private_folder(out)
    for format_ in formats:
        echo(f"Wrote {export_regions(delivery, folder, format_)}.")
    if not formats:
        for name, write in EXPORTS.items():
            (folder / name).write(write(delivery))
        echo(f"Wrote {', '.join(EXPORTS)} to {out}.")
