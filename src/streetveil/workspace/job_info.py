"""What a delivery remembers between jobs: its folders, its capture runs and its settings.

Paths are stored relative to the work folder, so that a delivery can be copied or moved.
"""

import os
import posixpath
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, ClassVar, Self

from streetveil.errors import UsageError
from streetveil.files.one_file import OneFileFolder
from streetveil.files.storage import Location, StoragePath, parse_location
from streetveil.workspace.records import Document, FrozenModel, Record

#: Settings by dotted key, and files by option. Only what differs from the defaults is among them.
Choices = dict[str, Any]
#: Each of these is a list of paths, or of the names of shipped models.
FILE_OPTIONS = ("--model", "--poses", "--key-file")

_LANDMARKS = 16
_ROOT = re.compile(r"([a-z][a-z0-9+]+://[^/]*|[A-Za-z]:|)(.*)", re.DOTALL)


class RunInfo(FrozenModel):
    """A capture run.

    Attributes:
        folder: Where its originals last were.
        prefix: The sub-folder of its outputs.
        landmarks: The names of a few of its files, by which it is known again after a move.
        is_whole: Its `choices` were for all of its files, and not for a few that were named.
    """

    folder: str
    prefix: str
    landmarks: tuple[str, ...] = ()
    is_whole: bool = False
    choices: Choices = {}  # noqa: RUF012 (pydantic copies it)


class JobInfo(Document):
    """The contents of `job.json`.

    Attributes:
        location: Where the work folder was when this was saved.
        outputs: Every folder that it has published to, the latest first.
        checked: The `Ledger.position` at which no output was last found to be outdated.
    """

    FORMAT: ClassVar[int] = 2

    format_version: int = FORMAT
    location: str = ""
    outputs: tuple[str, ...] = ()
    is_one_file: bool = False
    is_preview: bool = False
    inputs: tuple[str, ...] = ()
    choices: Choices = {}  # noqa: RUF012
    runs: dict[str, RunInfo] = {}  # noqa: RUF012
    checked: tuple[str, ...] = ()

    @property
    def key_file(self) -> str | None:
        """The user's own key, if a job was given one."""
        return next(iter(self.choices.get("--key-file", ())), None)

    def open_outputs(self, first: Location | None = None) -> list[StoragePath]:
        """List its output folders: the one that is named, or else the latest, and the others."""
        paths = [parse_location(path) for path in (*[first] * bool(first), *self.outputs) if path]
        if not paths:
            raise UsageError(
                f"this is a copy of the work folder {self.location}, whose output it must not"
                " change. Name its own output with --published."
            )
        unique = {path.canonical(): path for path in reversed(paths)}
        return [
            OneFileFolder.around(path) if self.is_one_file and not path.is_folder() else path
            for path in paths
            if unique[path.canonical()] is path
        ]

    def locate_original(self, record: Record) -> str:
        """Say where a file's original is: in its run's folder, or else where it last was."""
        assert record.input is not None
        if run := self.runs.get(record.run_id):
            name = record.input.location.replace(os.sep, "/").rpartition("/")[2]
            if (path := parse_location(run.folder) / name).stamp():
                return str(path)
        return record.input.location

    def to_relative(self, work: str) -> Self:
        """Make its paths relative to the work folder, to be saved there."""
        info = self._map_paths(lambda path: relative_path(parse_location(path).canonical(), work))
        return info.model_copy(update={"location": work})

    def to_absolute(self, work: str) -> Self:
        """Find its paths from where the work folder is now. What has not come along stays put."""

        def follow(path: str) -> str:
            old, new = _join(self.location, path), _join(work, path)
            if f"{old}.work" == self.location and work.endswith(".work"):
                new = work.removesuffix(".work")
            return new if new == old or _exists(new) else old

        info = self._map_paths(follow)
        if work == self.location or not _exists(f"{self.location}/job.json"):
            return info
        # This is a copy, so the outputs that were not copied along belong to the first.
        theirs = {_join(self.location, path) for path in self.outputs}
        outputs = tuple(path for path in info.outputs if path not in theirs)
        return info.model_copy(update={"outputs": outputs})

    def _map_paths(self, change: Callable[[str], str]) -> Self:
        def map_files(choices: Choices) -> Choices:
            return choices | {
                option: [change(path) if _is_path(path) else path for path in choices[option]]
                for option in FILE_OPTIONS
                if option in choices
            }

        runs = {
            run_id: run.model_copy(
                update={"folder": change(run.folder), "choices": map_files(run.choices)}
            )
            for run_id, run in self.runs.items()
        }
        paths = {name: tuple(map(change, getattr(self, name))) for name in ("outputs", "inputs")}
        return self.model_copy(update={**paths, "runs": runs, "choices": map_files(self.choices)})


def pick_landmarks(names: Sequence[str]) -> tuple[str, ...]:
    """Pick a few names, spread over a run's files."""
    return tuple(names[:: len(names) // _LANDMARKS + 1])


def relative_path(path: str, folder: str) -> str:
    """Give a path or URL from a folder, unless it is on another drive or server."""
    (root, own), (folder_root, start) = _split_root(path), _split_root(folder)
    return f"./{posixpath.relpath(own or '/', start or '/')}" if root == folder_root else path


def _is_path(choice: str) -> bool:
    """Whether a choice is a path, and not the name of a model."""
    return choice.startswith("./") or Path(choice).is_absolute()


def _join(folder: str, path: str) -> str:
    root, start = _split_root(folder)
    return root + posixpath.normpath(f"{start}/{path}") if path.startswith("./") else path


def _split_root(path: str) -> tuple[str, str]:
    match = _ROOT.fullmatch(path)
    assert match is not None
    return match[1], match[2]


def _exists(path: str) -> bool:
    return parse_location(path).is_folder() or parse_location(path).stamp() is not None
