"""The only code that puts a file into an output folder, or takes one out."""

import hashlib
import shutil
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from streetveil.decide.edits import Edit
from streetveil.errors import InputError
from streetveil.files.storage import LocalPath, StoragePath, parse_location
from streetveil.logs import LOG
from streetveil.pipeline.recording import hash_file
from streetveil.workspace.decisions import NO_RENEWAL, Renewal, carry_hides, find_decisions
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.records import Hide, Record

_WRITTEN_FIELDS = {"format", "removed", "notes", "bits", "sidecars"}
_KEPT_FIELDS = {"size_wh", "wraps", "frames", "run_revision", "standing", "replacements"}
_MAX_STRETCH = 0.02
#: The cause in a record that was saved just before its file first got its name.
INTERRUPTED = "its job was stopped. Run the command again."


@dataclass(frozen=True)
class Redaction:
    """What is to be hidden in one file, ready to be written.

    Attributes:
        rendering: A hash of all that the output depends on. If it is empty, the file is written
            now, and again by the next job.
        fields: The fields of the record that describe the regions.
        write: Writes the redacted file to a path, checks it, and returns further fields. Their
            `sidecars`, if any, are the contents of files to put beside it, by name.
    """

    rendering: str
    fields: dict[str, Any]
    write: Callable[[Path], dict[str, Any]]


#: Decides the regions, given a draft record and its edits. The context ends after publication.
PlanRedaction = Callable[[Record, list[Edit]], AbstractContextManager[Redaction]]


def publish(
    out: StoragePath,
    work: WorkFolder,
    draft: Record,
    plan: PlanRedaction,
    renewal: Renewal = NO_RENEWAL,
) -> tuple[Record, bool]:
    """Apply the edits, write and check the output unless it is up to date, and save the record.

    The caller holds `work.lock_output`.

    Returns:
        The record, and whether the output was written.
    """
    assert draft.input is not None
    target, previous = out / draft.name, work.record(draft.name)
    decisions = find_decisions(work, draft, renewal)
    if previous and previous.input and not renewal.forgets:
        _require_same_shape(previous, draft, decisions.hides)
    work.save_content_hides(draft.input, decisions.hides)
    work.index_by_content(draft)
    outputs = tuple(dict.fromkeys((*(previous.locations if previous else ()), str(target))))
    with plan(draft, decisions.edits) as redaction:
        fields = reused = _reuse_output(out, target, previous, redaction.rendering)
        if fields is None:
            with target.stage() as path:
                fields, output = redaction.write(path), hash_file(LocalPath(path))
                if not previous or outputs != previous.locations:
                    # If the job is killed now, the next one must know this file to be ours.
                    claim = previous or Record(
                        name=draft.name, run=draft.run, status="failed", cause=INTERRUPTED
                    )
                    work.save_record(claim.model_copy(update={"outputs": outputs}))
            if "sidecars" in fields:
                fields |= _write_sidecars(out, work, draft, fields)
            final = {"location": str(target), "stamp": target.stamp() or ""}
            fields["output"] = output.model_copy(update=final)
    fields |= redaction.fields | decisions.fields
    if previous and previous.input:
        fields["replacements"] = previous.replacements + (previous.sha256 != draft.sha256)
    record = draft.model_copy(
        update=fields | {"rendering": redaction.rendering, "outputs": outputs}
    )
    if draft.output:
        _update_copies(target, record, draft.output.sha256)
    if record != previous:
        work.save_record(record)
    # A reviewer may have saved while a long clip was written, and not seen this file to mark it.
    if reused is None and find_decisions(work, record).edits != decisions.edits:
        return publish(out, work, record, plan)[0], True
    return record, reused is None


def withdraw(out: StoragePath, work: WorkFolder, failed: Record) -> Record:
    """Remove a failed file's older output, and save a record that says why and keeps its hides."""
    with suppress(OSError, InputError):
        if previous := work.record(failed.name):
            for name in previous.sidecars:
                (out / name).remove()
            kept = previous.model_dump(include=_KEPT_FIELDS) | {"outputs": previous.locations}
            kept |= {"input": previous.input, "hides": carry_hides(work, previous)}
            kept |= {"run_id": previous.folder, "was_posed": previous.has_had_pose}
            failed = failed.model_copy(update=kept | {"edits": ()})
    try:
        (out / failed.name).remove()
    except OSError as error:
        warning = f"Its older output could not be withdrawn ({error.strerror}): delete it by hand."
        failed = failed.model_copy(update={"cause": f"{failed.cause} {warning}"})
    # On a full disk the record is lost. The summary has the cause, and `verify` reports the file.
    with suppress(OSError):
        work.save_record(failed)
    return failed


def withdraw_copies(out: StoragePath, record: Record) -> None:
    """Remove a file from `out` and every other output folder. Raise `OSError` if one stays."""
    for path in (out / record.name, *map(parse_location, record.locations)):
        path.remove()


def _require_same_shape(previous: Record, draft: Record, hides: Sequence[Hide]) -> None:
    """Refuse a replaced original onto which the hidden places cannot simply be scaled."""
    (old_width, old_height), (width, height) = previous.size_wh, draft.size_wh
    is_cropped = abs(old_width * height / (old_height * width) - 1) > _MAX_STRETCH
    is_cut = previous.frames != draft.frames
    if any((is_cropped and hide.edit.file) or (is_cut and hide.edit.keyframes) for hide in hides):
        raise InputError(
            "a person hid a place on it, and this original has another shape or length, so that"
            " place cannot be found. Put the earlier original back. Or run with --forget-hides,"
            " and hide the place again in `streetveil review`."
        )


def _update_copies(target: StoragePath, record: Record, old_sha256: str) -> None:
    """After an edit, update the same file in other output folders, or remove it if it differs."""
    assert record.output is not None
    for copy in map(parse_location, record.outputs):
        if copy.stamp() is None or copy.canonical() == target.canonical():
            continue
        if (sha256 := hash_file(copy).sha256) == record.output.sha256:
            continue
        if sha256 == old_sha256:
            with target.open() as source, copy.stage() as path, path.open("wb") as file:
                shutil.copyfileobj(source, file)
        else:
            LOG.warning(
                "%s was made with other settings, and is withdrawn. Run its job again.", copy
            )
            copy.remove()


def _write_sidecars(
    out: StoragePath, work: WorkFolder, draft: Record, fields: dict[str, Any]
) -> dict[str, Any]:
    """Replace a file's sidecars, and return its record's fields for them. Others' files stay."""
    earlier, notes, sha256s = (work.record(draft.name) or draft).sidecars, [*fields["notes"]], {}
    for name in earlier.keys() - fields["sidecars"].keys():
        (out / name).remove()
    for name, data in fields["sidecars"].items():
        if name not in earlier and (out / name).stamp() and (out / name).read() != data:
            notes.append("its track is not written as GPX, since another file has that name")
        else:
            (out / name).write(data)
            sha256s[name] = hashlib.sha256(data).hexdigest()
    return {"sidecars": sha256s, "notes": notes}


def _reuse_output(
    out: StoragePath, target: StoragePath, previous: Record | None, rendering: str
) -> dict[str, Any] | None:
    """Return the record's fields for an up-to-date output, or None if it must be written."""
    if not (rendering and previous and previous.output and previous.rendering == rendering):
        return None
    output = hash_file(target, previous.output) if target.stamp() else None
    if output is None or output.sha256 != previous.output.sha256:
        return None
    if not all((out / name).stamp() for name in previous.sidecars):
        return None
    return previous.model_dump(include=_WRITTEN_FIELDS) | {"output": output}
