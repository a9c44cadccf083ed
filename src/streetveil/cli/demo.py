"""`streetveil demo`."""

from pathlib import Path
from typing import Annotated

import typer

from streetveil.cli.console import echo
from streetveil.cli.summary import show_summary
from streetveil.demo import write_demo
from streetveil.pipeline.job import blur_files


def demo(folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path("demo")) -> None:
    """Make a picture with a face and a plate, and redact it."""
    original = write_demo(folder / "original")
    summary = blur_files(original.parent, folder / "redacted")
    show_summary(summary, folder / "redacted")
    echo(f"Compare {original} with {folder / 'redacted' / original.name}.")
    raise typer.Exit(0 if summary.ok else 1)
