"""Finding a job's input files, and refusing a layout that would lose or leak any of them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

from streetveil.errors import InputError, UsageError
from streetveil.files.coco import normalise_file_name
from streetveil.files.storage import LocalPath, Location, StoragePath, parse_location
from streetveil.media.formats import HEAD_BYTES, Medium, identify_medium
from streetveil.workspace.records import run_name


@dataclass(frozen=True, slots=True)
class Source:
    """An input file. `name` is its path below its input folder, and so below the output folder."""

    name: str
    root: StoragePath

    @property
    def place(self) -> StoragePath:
        """Where it is."""
        return self.root / self.name

    @property
    def run(self) -> str:
        """The capture run of a still."""
        return run_name(self.name, str(self.place))

    def medium(self) -> Medium | None:
        """What its first bytes say that it is; None if it is no picture or video."""
        return identify_medium(self.name, self.place.read(HEAD_BYTES))

    def may_be_media(self) -> bool:
        """False only for a file that a job would skip."""
        try:
            return self.medium() is not None
        except (InputError, OSError):
            return True


def parse_inputs(inputs: Location | Sequence[Location]) -> list[StoragePath]:
    """The places of one input or several."""
    locations = [inputs] if isinstance(inputs, str | os.PathLike) else inputs
    if not locations:
        raise UsageError("no input was given. Name at least one file or folder.")
    return [parse_location(location) for location in locations]


def find_sources(inputs: Sequence[StoragePath], ours: Sequence[StoragePath] = ()) -> list[Source]:
    """Every file among and below `inputs`, except those below `ours`, folder by folder.

    Raises:
        UsageError: An input is missing, or two would share an output name.
    """
    sources: dict[str, list[Source]] = {}
    for place in dict.fromkeys(inputs):
        if place.is_folder():
            found = [Source(name, place) for name in place.walk()]
            inner = tuple(f"{one.real()}/" for one in ours)
            found = [one for one in found if not _is_ours(one, inner)]
        elif place.stamp() is not None:
            folder, _, name = str(place).replace(os.sep, "/").rpartition("/")
            found = [Source(name, parse_location(folder or "/"))]
        else:
            raise UsageError(f"{place}: there is no such file or folder. Check the path.")
        for source in found:
            sources.setdefault(normalise_file_name(source.name).casefold(), []).append(source)
    return sorted((one for alike in sources.values() for one in _distinct(alike)), key=_by_folder)


def _is_ours(source: Source, real_folders: tuple[str, ...]) -> bool:
    """Whether a file's folder is one that we write to. A link to a file in there stays an input."""
    folder = source.root / source.name.rpartition("/")[0]
    return bool(real_folders) and f"{folder.real()}/".startswith(real_folders)


def _by_folder(source: Source) -> tuple[str, str, str]:
    folder, _, name = source.name.rpartition("/")
    return str(source.root), folder, name


def _distinct(alike: list[Source]) -> list[Source]:
    """Check files whose names differ at most in case. Only within one input can they coexist."""
    unique = list(dict.fromkeys(alike))
    if len({one.root for one in unique}) > 1:
        media = [one for one in unique if one.may_be_media()]
        for other in media:
            if other.root != media[0].root:
                raise UsageError(
                    f"{media[0].place} and {other.place} would both be written as {other.name}. "
                    "Give the folder above them, or run them into separate output folders."
                )
    return unique


def check_layout(
    inputs: Sequence[StoragePath], out: StoragePath, work: StoragePath, work_is_new: bool
) -> None:
    """Refuse folders that would mix originals, published files and private records."""
    if out.holds(work) or work.holds(out):
        raise UsageError(
            f"{work} and {out} overlap, and records are private. Choose another --work."
        )
    if isinstance(out, LocalPath) and out.stamp() is not None and not out.is_folder():
        raise UsageError(f"{out}: this is a file. Give a folder to write to.")
    for place in inputs:
        if out.holds(place):
            raise UsageError(
                f"{out} holds the input {place}, which would be overwritten or published as it is. "
                "Choose another output folder."
            )
        if work.holds(place):
            raise UsageError(f"{work} holds the input {place}. Choose another --work.")
        if place.holds(out) and work_is_new and next(out.walk(), None) is not None:
            raise UsageError(
                f"{out} lies in the input {place} and has files that would be overwritten. "
                "Choose an empty output folder."
            )


def require_private(path: Location | None, out: Location) -> None:
    """Refuse to write a report among the published files."""
    if path and parse_location(out).holds(parse_location(path)):
        raise UsageError(f"{path} lies in the published folder. Choose a private one.")


def check_targets(sources: Sequence[Source], out: StoragePath) -> None:
    """Refuse outputs that, through links, are the inputs themselves."""
    originals = {source.place.real() for source in sources}
    for source in sources:
        if (out / source.name).real() in originals:
            raise UsageError(
                f"{out / source.name} is linked to an input, which would be overwritten. "
                "Choose another output folder."
            )
