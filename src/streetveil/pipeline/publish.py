"""The only code that puts a file into an output folder, or takes one out."""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streetveil.decide.edits import Edit
from streetveil.files.storage import LocalPath, StoragePath
from streetveil.pipeline.recording import hash_file
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import Record

_WRITTEN_FIELDS = {"format", "removed", "notes", "bits"}


@dataclass(frozen=True)
class Redaction:
    """What is to be hidden in one file, ready to be written.

    Attributes:
        rendering: A hash of all that the output depends on. If it is empty, the file is written
            now, and again by the next job.
        fields: The fields of the record that describe the regions.
        write: Writes the redacted file to a path, checks it, and returns further fields.
    """

    rendering: str
    fields: dict[str, Any]
    write: Callable[[Path], dict[str, Any]]


#: Decides the regions, given a draft record and its edits. The context ends after publication.
PlanRedaction = Callable[[Record, list[Edit]], AbstractContextManager[Redaction]]


def publish(
    out: StoragePath, work: WorkFolder, draft: Record, plan: PlanRedaction
) -> tuple[Record, bool]:
    """Apply the edits, write and check the output unless it is up to date, and save the record.

    The caller holds `work.lock_output`, so that no edit arrives between these steps.

    Returns:
        The record, and whether the output was written.
    """
    target, previous = out / draft.name, work.record(draft.name)
    edits, supplied = work.applicable_edits(draft)
    with plan(draft, edits) as redaction:
        fields = reused = _reuse_output(target, previous, redaction.rendering)
        if fields is None:
            with target.stage() as path:
                fields, output = redaction.write(path), hash_file(LocalPath(path))
            final = {"location": str(target), "stamp": target.stamp() or ""}
            fields["output"] = output.model_copy(update=final)
    fields |= redaction.fields | {"edits": supplied, "rendering": redaction.rendering}
    record = draft.model_copy(update=fields)
    if record != previous:
        work.save_record(record)
    return record, reused is None


def withdraw(out: StoragePath, work: WorkFolder, failed: Record) -> Record:
    """Remove a failed file's older output, and save the record that says why."""
    try:
        (out / failed.name).remove()
    except OSError as error:
        warning = f"Its older output could not be withdrawn ({error.strerror}): delete it by hand."
        failed = failed.model_copy(update={"cause": f"{failed.cause} {warning}"})
    # On a full disk the record is lost. The summary has the cause, and `verify` reports the file.
    with suppress(OSError):
        work.save_record(failed)
    return failed


def _reuse_output(
    target: StoragePath, previous: Record | None, rendering: str
) -> dict[str, Any] | None:
    """Return the record's fields for an up-to-date output, or None if it must be written."""
    if not (rendering and previous and previous.output and previous.rendering == rendering):
        return None
    output = hash_file(target, previous.output) if target.stamp() else None
    if output is None or output.sha256 != previous.output.sha256:
        return None
    return previous.model_dump(include=_WRITTEN_FIELDS) | {"output": output}
