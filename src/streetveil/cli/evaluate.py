"""`streetveil evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import print_error
from streetveil.cli.reporting import show_report
from streetveil.evaluate.evaluation import Criteria
from streetveil.files.storage import parse_location
from streetveil.reports.crops import cut_crops
from streetveil.reports.evaluation import build_evaluation_report
from streetveil.reports.measuring import evaluate_files
from streetveil.settings import read_settings


def evaluate(
    labels: Annotated[Path, typer.Argument(metavar="LABELS", help="A COCO file.")],
    detections: Annotated[
        str, typer.Argument(metavar="DETECTIONS", help="A COCO file, or a work folder.")
    ],
    threshold: options.Threshold = None,
    config: options.Config = None,
    limit: options.Limit = Criteria.limit_per_1000,
    slices: options.Slices = None,
    only: options.Class = None,
    require_all_cells: options.AllCells = False,
    before_association: Annotated[
        bool, typer.Option("--before-association", help="Judge a work folder's detector alone.")
    ] = False,
    max_exposure: Annotated[
        float | None,
        typer.Option(help="The most seconds that an object of a video may show at a stretch."),
    ] = None,
    fps: Annotated[
        float | None, typer.Option(help="The frame rate, if the files do not give it.")
    ] = None,
    traffic: Annotated[
        Path | None, typer.Option(help="A CSV with each group's weight in the real traffic.")
    ] = None,
    crops: Annotated[
        str | None,
        typer.Option(
            metavar="IMAGES",
            help="Show the worst misses in the HTML, from this folder. That is personal data.",
        ),
    ] = None,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Measure misses by class, size and slice, and check the worst against the limit."""
    result = evaluate_files(
        labels,
        detections,
        settings=read_settings(config, threshold=threshold),
        criteria=Criteria(
            limit, options.split_names(slices), require_all_cells, max_exposure, fps, traffic
        ),
        only=options.parse_class(only),
        before_association=before_association,
    )
    wanted = [(miss.file, miss.frame, miss.xyxy, miss.file) for miss in result.worst_misses]
    pictures = cut_crops(parse_location(crops), wanted) if crops and html else ()
    show_report(build_evaluation_report(result, pictures), result.report, json, html)
    if not result.ok:
        print_error(f"the launch criteria are not met: {result.failures[0]}")
    raise typer.Exit(0 if result.ok else 1)
