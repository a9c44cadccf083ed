"""`streetveil compare`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import echo
from streetveil.cli.reporting import show_report
from streetveil.errors import UsageError
from streetveil.files.storage import parse_location
from streetveil.pipeline.engines.machines import Machines
from streetveil.reports.comparing import compare_files
from streetveil.reports.comparison import build_comparison_report
from streetveil.reports.crops import cut_crops
from streetveil.settings import read_settings

_SIDE = "A COCO file, or a model's name or folder."


def compare(
    baseline: Annotated[str, typer.Argument(metavar="BASELINE", help=_SIDE)],
    candidate: Annotated[str, typer.Argument(metavar="CANDIDATE", help=_SIDE)],
    images: Annotated[
        str | None, typer.Option(help="The imagery, for models to run on and for crops.")
    ] = None,
    labels: Annotated[
        Path | None, typer.Option(help="A COCO file from which to measure the change in misses.")
    ] = None,
    sample: Annotated[
        Path | None, options.result_file("Write a stratified sample of disagreements to this CSV.")
    ] = None,
    sample_size: Annotated[int, typer.Option(min=1, help="About how many to draw.")] = 200,
    verdicts: Annotated[
        Path | None, typer.Option(help="The sample, with `real` or `false` filled in.")
    ] = None,
    threshold: options.Threshold = None,
    candidate_threshold: Annotated[
        float | None, typer.Option(help="The candidate's, if it differs.")
    ] = None,
    config: options.Config = None,
    slices: options.Slices = None,
    only: options.Class = None,
    crops: Annotated[
        bool, typer.Option("--crops", help="Show the sample in the HTML. That is personal data.")
    ] = False,
    workers: options.Workers = None,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Set two models or two detection files side by side. No picture is changed."""
    if crops and not (images and html):
        raise UsageError("--crops needs --images and --html.")
    if sample and sample.exists():
        raise UsageError(
            f"{sample} exists, and may hold verdicts. Choose another name, or give it as"
            " --verdicts."
        )
    if candidate_threshold is None:
        candidate_threshold = threshold
    result = compare_files(
        baseline,
        candidate,
        images=images,
        labels=labels,
        verdicts=verdicts,
        sample_size=sample_size,
        settings=read_settings(config, threshold=threshold),
        candidate_settings=read_settings(config, threshold=candidate_threshold),
        slices=options.split_names(slices),
        only=options.parse_class(only),
        machines=Machines(workers),
    )
    sampled = [box for box in result.disagreements if box.sampled]
    wanted = [(box.file, box.frame, box.xyxy, f"{box.id}: {box.label}?") for box in sampled]
    pictures = cut_crops(parse_location(images), wanted) if crops and images else ()
    show_report(build_comparison_report(result, pictures), result.report, json, html)
    if sample:
        parse_location(sample).write(result.sample_bytes())
        echo(
            f"Write `real` or `false` beside each box in {sample}, then run this again with"
            f" --verdicts {sample}."
        )
