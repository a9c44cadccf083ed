"""Options that several commands share."""

from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from streetveil.detect.runtime import Device
from streetveil.errors import UsageError
from streetveil.kinds import ClassName, Kind
from streetveil.media.formats import media_suffix
from streetveil.settings import Projection

HIDING, FINDING, VIDEO = "What to hide, and how", "Finding it", "Video"
_finding_option = partial(typer.Option, rich_help_panel=FINDING)


def result_file(text: str, *flags: str) -> Any:
    """Make the option for a file that a command writes, which is no picture or video."""
    return typer.Option(*flags, help=text, callback=_refuse_media_name)


def _refuse_media_name(path: Path | str | None) -> Path | str | None:
    if path and media_suffix(str(path)):
        raise UsageError(
            f"{path} is named like a picture or video, and could replace one. Give another name."
        )
    return path


Inputs = Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, folders or URLs.")]
Config = Annotated[
    Path | None, typer.Option("--config", help="A TOML file of settings. Options override it.")
]
Model = Annotated[
    list[Path] | None,
    _finding_option(
        "--model",
        help="fast, standard (the default), large, open (for commercial use), a model's folder, or"
        " an ONNX file. Repeat it to run several.",
    ),
]
Hide = Annotated[
    list[str] | None,
    typer.Option(
        "--hide",
        metavar="LIST",
        help="Some of faces, plates, people, vehicles. By default, faces,plates.",
        rich_help_panel=HIDING,
    ),
]
Workers = Annotated[
    int | None, typer.Option("--workers", min=1, help="Cores to use. By default, all.")
]
Work = Annotated[
    str | None, typer.Option("--work", help="The private work folder. By default, OUT.work.")
]
Threshold = Annotated[
    float | None,
    _finding_option(
        "--threshold",
        help="Hide what scores at least this, from 0 to 1. Lower hides more. By default, the"
        " model's own.",
    ),
]
KeyFile = Annotated[
    Path | None,
    typer.Option("--key-file", help="32 or more secret bytes that fix the noise of mosaic."),
]
DeviceOption = Annotated[Device, _finding_option("--device", help="Where the detector runs.")]
ProjectionOption = Annotated[
    Projection | None,
    _finding_option(
        "--projection",
        metavar="KIND",
        help="auto, flat, panorama, stereo or fisheye. With auto, the default, each picture's tags"
        " or shape say.",
    ),
]
Gate = Annotated[
    bool | None,
    _finding_option(
        "--gate/--no-gate",
        help="Search panoramas at full size only where someone can be. On by default.",
    ),
]
DetectEvery = Annotated[
    int | None,
    typer.Option(
        "--detect-every",
        help="Search only every Nth frame of a video. This exposes more faces.",
        rich_help_panel=VIDEO,
    ),
]
Json = Annotated[Path | None, result_file("Write the full result to this file.", "--json")]
Html = Annotated[Path | None, result_file("Write a self-contained report to this file.", "--html")]
HtmlOut = Annotated[Path, result_file("The HTML file to write.", "--out", "-o")]
Slices = Annotated[
    list[str] | None,
    typer.Option(
        "--slice",
        help="An attribute to cross with size; repeatable. By default, lighting and skin_tone.",
    ),
]
Class = Annotated[ClassName | None, typer.Option("--class", help="Judge only this class.")]
WorkArgument = Annotated[
    str, typer.Argument(metavar="WORK", help="A job's work folder, or the OUT beside it.")
]
Originals = Annotated[
    str | None, typer.Option("--originals", help="The input folder, if it has moved.")
]
Published = Annotated[
    str | None, typer.Option("--published", help="The output folder, if it has moved.")
]
Host = Annotated[str, typer.Option("--host", help="The address to listen on.")]
Port = Annotated[int, typer.Option("--port", min=0, max=65535, help="0 is any that is free.")]
RoundOption = Annotated[int | None, typer.Option("--round", help="By default, the latest.")]
Seed = Annotated[int | None, typer.Option("--seed", min=0, help="Makes the draw repeatable.")]
Limit = Annotated[
    float,
    typer.Option(
        "--limit", help="The most misses per 1,000 in any group of objects of one class and size."
    ),
]
AllCells = Annotated[
    bool, typer.Option("--require-all-cells", help="Fail a group of objects that has no labels.")
]


def class_threshold(kind: Kind) -> Any:
    """Make the option for one class's threshold."""
    return _finding_option(metavar="SCORE", help=f"The same for {kind.plural} alone.")


def split_names(values: list[str] | None) -> list[str] | None:
    """Collect the names of an option that was repeated, or given with commas."""
    return [name for value in values for name in value.split(",")] if values else None


def parse_class(label: str | None) -> Kind | None:
    """Parse the value of `--class`."""
    return Kind[label.upper()] if label else None
