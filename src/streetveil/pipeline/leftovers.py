"""Published files whose originals have been deleted or renamed."""

from collections.abc import Iterator, Sequence

from streetveil.errors import InputError
from streetveil.files.storage import StoragePath, parse_location
from streetveil.pipeline.inputs import Source
from streetveil.pipeline.publish import withdraw
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import History, Record

#: The cause in the record of a file that `--prune` removed.
PRUNED = "its original is gone."
_MAX_NAMED = 20


def find_leftovers(
    out: StoragePath,
    work: WorkFolder,
    inputs: Sequence[StoragePath],
    sources: Sequence[Source],
    history: History,
) -> list[Record]:
    """Find the outputs of these input folders that no longer have an original."""
    folders = [path for path in inputs if path.is_folder()]
    runs = {
        run_id
        for run_id, run in history.runs.items()
        if any(folder.contains(parse_location(run.location or "/")) for folder in folders)
    }
    others = sorted(set(out.walk()) - {source.name for source in sources}) if runs else []
    return [
        record
        for record in map(work.record, others)
        if record and record.folder in runs and _is_orphan(record)
    ]


def _is_orphan(record: Record) -> bool:
    return not record.input or parse_location(record.input.location).stamp() is None


def prune_output(out: StoragePath, work: WorkFolder, record: Record) -> None:
    """Withdraw a file, so that it no longer counts as part of the delivery."""
    with work.lock_output(record.name):
        failed = Record(name=record.name, run=record.run, status="failed", cause=PRUNED)
        if (cause := withdraw(out, work, failed).cause) != PRUNED:
            raise InputError(f"{out / record.name}: {cause}")


def handle_leftovers(
    out: StoragePath, work: WorkFolder, leftovers: Sequence[Record], prune: bool
) -> Iterator[str]:
    """Withdraw leftovers if told to `prune`, and yield a message that names them."""
    for record in leftovers if prune else ():
        prune_output(out, work, record)
    if leftovers:
        names = ", ".join(record.name for record in leftovers[:_MAX_NAMED])
        more = len(leftovers) - _MAX_NAMED
        names += f" and {more:,} more, which `verify` lists" * (more > 0 and not prune)
        outcome = f"{len(leftovers):,} removed" if prune else "Remove them with --prune"
        yield f"{out} had files whose originals are gone: {names}. {outcome}."
