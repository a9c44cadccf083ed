"""`streetveil export`."""

from pathlib import Path
from typing import Annotated, cast, get_args

import typer

from streetveil.cli import options
from streetveil.cli.console import echo
from streetveil.errors import UsageError
from streetveil.pipeline.delivery import Delivery
from streetveil.reports.region_export import RegionFormat, export_regions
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
    if set(formats) - set(get_args(RegionFormat)):
        raise UsageError(f"--regions takes coco, csv or masks, and not {','.join(formats)}.")
    delivery = Delivery.open(work)
    folder = delivery.private_folder(out)
    for format_ in formats:
        echo(f"Wrote {export_regions(delivery, folder, cast('RegionFormat', format_))}.")
    if not formats:
        for name, write in EXPORTS.items():
            (folder / name).write(write(delivery))
        echo(f"Wrote {', '.join(EXPORTS)} to {out}.")
