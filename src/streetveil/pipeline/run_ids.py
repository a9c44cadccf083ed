"""Knowing a capture run by its files' content, whatever its folder is called now."""

import os
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import count, groupby

from streetveil.files.storage import StoragePath, parse_location, size_from_stamp
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.recording import hash_file
from streetveil.workspace.decisions import STORE
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import RunFolder

#: An input folder, and the sub-folder of it that holds one run.
RunKey = tuple[StoragePath, str]


@dataclass(frozen=True)
class RunIdentity:
    """The id under which a run's edits are stored, and whether a known original gave it."""

    id: str
    is_known: bool


def identify_runs(
    work: WorkFolder, sources: Sequence[Source], known: dict[str, RunFolder]
) -> dict[RunKey, RunIdentity]:
    """Give each folder of `sources` an id, and enter it in `known`."""
    prefixes, sizes = {run.prefix for run in known.values()}, work.list_hidden_sizes()
    ids_by_folder, identities = {run: run_id for run_id, run in known.items()}, {}
    for (root, prefix), group in groupby(sources, lambda source: source.run_key):
        files = list(group)
        folder = RunFolder(
            location=str(files[0].path).replace(os.sep, "/").rpartition("/")[0], prefix=prefix
        )
        by_content = _find_by_record(work, files) if prefix in prefixes else None
        by_content = by_content or (
            _find_by_zone(work, files, sizes) if sizes and folder not in ids_by_folder else None
        )
        names = (files[0].run + f" ({number})" * (number > 1) for number in count(1))
        run_id = by_content or ids_by_folder.get(folder) or next(n for n in names if n not in known)
        if by_content and by_content in known:
            _follow_move(known, known[by_content], folder)
        known[run_id], identities[root, prefix] = folder, RunIdentity(run_id, bool(by_content))
    return identities


def _find_by_record(work: WorkFolder, files: Sequence[Source]) -> str | None:
    """Find the run of a file that has the name and the content of an earlier original."""
    for file in files:
        with suppress(OSError):
            record = work.record(file.name)
            known = record.input if record else None
            has_size = known and size_from_stamp(file.path.stamp()) == known.bytes
            if record and has_size and hash_file(file.path, known).sha256 == record.sha256:
                return record.folder
    return None


def _find_by_zone(work: WorkFolder, files: Sequence[Source], sizes: set[int]) -> str | None:
    """Find the run whose zone was hidden on one of these originals, under any name."""
    for file in files:
        with suppress(OSError):
            if size_from_stamp(file.path.stamp()) not in sizes:
                continue
            for hide in work.content_hides(hash_file(file.path)):
                if hide.origin == STORE and hide.edit.run is not None:
                    return hide.edit.run
    return None


def _follow_move(known: dict[str, RunFolder], old: RunFolder, new: RunFolder) -> None:
    """If a run's whole input folder was renamed, its other runs have moved with it."""
    old_root, new_root = (run.location.removesuffix(run.prefix).rstrip("/") for run in (old, new))
    if (
        old_root != new_root
        and old.prefix == new.prefix
        and not parse_location(old_root).is_folder()
    ):
        for run_id, run in known.items():
            if f"{run.location}/".startswith(f"{old_root}/"):
                location = new_root + run.location.removeprefix(old_root)
                known[run_id] = RunFolder(location=location, prefix=run.prefix)
