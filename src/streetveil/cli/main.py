"""The command's entry point, and the one place where errors become messages and exit statuses."""

import gc
import logging
import signal
import sys
from importlib import import_module
from importlib.metadata import version
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from streetveil.cli.console import print_error
from streetveil.errors import UsageError, describe_error
from streetveil.logs import LOG
from streetveil.startup import loading

_PANELS = {
    "Everyday": ("app", "blur", "review", "verify", "report"),
    "Publish and keep": ("appeals", "serve", "export", "store", "home"),
    "Measure": ("detect", "evaluate", "calibrate", "compare", "plan", "audit", "plot"),
    "Learn and improve": ("demo", "train", "dataset"),
}
# These commands are in listeners.py. Every other command has a module of its own name.
_LISTENERS = ("app", "serve", "review", "appeals")
_TERMS = (
    "The code and the model open (--model open) are under Apache-2.0, for commercial use too.\n"
    "The models standard (the default), fast and large are for non-commercial use only."
)


def _show_version(wanted: bool) -> None:
    if wanted:
        typer.echo(f"streetveil {version('streetveil')}\n{_TERMS}")
        raise typer.Exit


class _Command(TyperCommand):
    """A command that also takes the options of `_declare_common_options`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        common = typer.Typer(add_completion=False)
        common.command()(_declare_common_options)
        self.params += typer.main.get_command(common).params


def _show_log(wanted: bool) -> None:
    if wanted:
        LOG.addHandler(logging.StreamHandler())


_VERBOSE = typer.Option(
    "--verbose", "-v", callback=_show_log, expose_value=False, help="Print the log as it grows."
)


def _declare_common_options(_: Annotated[bool, _VERBOSE] = False) -> None: ...


def _declare_version_option(
    _: Annotated[
        bool,
        typer.Option("--version", callback=_show_version, help="Show the version and the terms."),
    ] = False,
) -> None:
    """Find faces and licence plates in photos, panoramas and video, and destroy them.

    To do it all in your browser, run: streetveil app
    """


def build_app(wanted: str | None = None) -> typer.Typer:
    """Build the app. If `wanted` names a command, load only that: loading all takes seconds."""
    app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)
    app.callback()(_declare_version_option)
    panels = {name: panel for panel, names in _PANELS.items() for name in names}
    for name in [wanted] if wanted in panels else panels:
        module = import_module(f"streetveil.cli.{'listeners' if name in _LISTENERS else name}")
        if name not in _LISTENERS and hasattr(module, "app"):
            for command in module.app.registered_commands:
                command.cls = _Command
            app.add_typer(module.app, name=name, rich_help_panel=panels[name])
        else:
            app.command(cls=_Command, rich_help_panel=panels[name])(getattr(module, name))
    return app


def main() -> None:
    """Run the command. Exit with 1 if an input or the launch criteria fail, 2 for wrong usage."""
    # Handle a scheduler's SIGTERM like Ctrl-C, so that the same clean-up runs.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    LOG.setLevel(logging.INFO)
    try:
        with loading():
            app = build_app(sys.argv[1] if sys.argv[1:] else None)
        app(prog_name="streetveil")
    except Exception as error:
        print_error(describe_error(error))
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        # Otherwise Python would search every object for cycles once more, only to exit.
        gc.freeze()
