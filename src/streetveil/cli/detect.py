"""`streetveil detect`."""

from typing import Annotated

import typer

from streetveil.cli import options
from streetveil.cli.console import echo, plural, print_error, progress_bar
from streetveil.pipeline.detection import detect_files
from streetveil.pipeline.engines.machines import Machines
from streetveil.settings import read_settings


def detect(
    inputs: options.Inputs,
    out: Annotated[str, options.result_file("The COCO file to write.", "--out", "-o")],
    threshold: Annotated[
        float | None,
        typer.Option(help="Keep candidates down to this score, if it is below the model's floor."),
    ] = None,
    hide: options.Hide = None,
    model: options.Model = None,
    workers: options.Workers = None,
    config: options.Config = None,
    projection: options.ProjectionOption = None,
    gate: options.Gate = None,
    device: options.DeviceOption = "cpu",
    detect_every: options.DetectEvery = None,
) -> None:
    """Write every box that the detector sees, however weak, as COCO JSON."""
    video = {"detect_every": detect_every}
    settings = read_settings(
        config, hide=hide, threshold=threshold, projection=projection, gate=gate, video=video
    )
    machines = Machines(workers, device)
    with progress_bar("Searching") as progress:
        summary = detect_files(
            inputs, out, settings=settings, model=model, machines=machines, progress=progress
        )
    for failure in summary.failures:
        print_error(f"{failure.location}: {failure.cause}")
    candidates, files = plural(summary.candidates, "candidate"), plural(summary.files, "file")
    echo(f"Wrote {candidates} of {files} to {out}; {len(summary.failures):,} failed.")
    raise typer.Exit(1 if summary.failures else 0)
