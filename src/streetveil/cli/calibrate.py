"""`streetveil calibrate`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import echo, print_error
from streetveil.cli.reporting import show_report
from streetveil.errors import UsageError
from streetveil.files.storage import parse_location
from streetveil.reports.calibration import build_calibration_report
from streetveil.reports.measuring import calibrate_files
from streetveil.settings import read_settings


def calibrate(
    files: Annotated[
        list[str],
        typer.Argument(
            metavar="[LABELS] DETECTIONS", help="COCO files. DETECTIONS may be a work folder."
        ),
    ],
    out: Annotated[
        Path | None,
        options.result_file("The config file to write, for `blur --config`.", "--out", "-o"),
    ] = None,
    config: options.Config = None,
    budget: Annotated[
        float | None,
        typer.Option(help="The share of a picture that may be blurred. By default, 0.005."),
    ] = None,
    streets: Annotated[
        str | None, typer.Option(help="Detections of typical imagery, on which to measure area.")
    ] = None,
    only: options.Class = None,
    json: options.Json = None,
    html: options.Html = None,
) -> None:
    """Derive the thresholds from your costs and your budget for blurred area."""
    if len(files) > 2:
        raise UsageError("give labels and detections, or detections alone.")
    labels = files[0] if len(files) == 2 else None
    settings = read_settings(config, area_budget=budget)
    result = calibrate_files(
        labels, files[-1], settings=settings, streets=streets, only=options.parse_class(only)
    )
    area_source = streets or files[-1]
    facts = {"Labels": labels or "none", "Candidates": files[-1], "Area measured on": area_source}
    show_report(build_calibration_report(result, facts), result.report, json, html)
    if not result.ok:
        cause = "no threshold fits the budget, so no config was written"
        print_error(f"{area_source}: {cause}. Raise --budget.")
        raise typer.Exit(1)
    if out:
        calibrated = settings.with_thresholds(result.chosen.thresholds)
        parse_location(out).write(calibrated.to_toml().encode())
        echo(f"Use it with: streetveil blur --config {out}")
