"""The command's entry point, and the one place where errors become messages and exit statuses."""

import signal
import sys
from importlib.metadata import version
from typing import Annotated

import typer

from streetveil.cli import blur, calibrate, compare, demo, detect, evaluate, plot, train, verify
from streetveil.cli.console import complain
from streetveil.errors import StreetveilError, UsageError, cause_of

app = typer.Typer(
    help="Find every face and licence plate in photos, panoramas and video, and destroy them.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    blur.blur,
    detect.detect,
    verify.verify,
    evaluate.evaluate,
    calibrate.calibrate,
    compare.compare,
    plot.plot,
    train.train,
    demo.demo,
):
    app.command()(command)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"streetveil {version('streetveil')}")
        raise typer.Exit


@app.callback()
def _options(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    """Run the command. Exit with 1 if an input or a gate failed, and with 2 for wrong usage."""
    # A scheduler's request to stop deserves the same tidy end as Ctrl-C.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        app(prog_name="streetveil")
    except (StreetveilError, OSError, MemoryError) as error:
        complain(cause_of(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
