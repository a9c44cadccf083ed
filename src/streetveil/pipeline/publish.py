"""The only code that puts a file into an output folder, or takes one out.

A good output is only ever replaced by a good one. The caller holds the lock of the file's name.
"""

import hashlib
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from streetveil.decide.edits import APPEAL_COLOUR, Edit, apply_edits
from streetveil.errors import InputError, UnreachableError
from streetveil.files.checksums import FileInfo, hash_file
from streetveil.files.storage import LocalPath, StoragePath
from streetveil.logs import LOG
from streetveil.media.formats import read_still
from streetveil.pipeline.picture import Picture, Written
from streetveil.redact.paint import Brush
from streetveil.settings import Settings
from streetveil.stopwatch import Stopwatch
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.frames import FrameRegions
from streetveil.workspace.records import INTERRUPTED, Record

#: Writes a redacted file to a path, once it has passed its check.
Write = Callable[[Path], Written]


@dataclass(frozen=True)
class Destination:
    """The output folder to write to, its work folder, and that work folder's `other` outputs."""

    work: WorkFolder
    out: StoragePath
    others: tuple[StoragePath, ...] = ()

    def list_copies(self, record: Record) -> dict[StoragePath, str]:
        """Find the files of this name that this work folder wrote, with their checksums."""
        files = (folder / record.name for folder in (self.out, *self.others))
        found = {file: hash_file(file, record.output).sha256 for file in files if file.stamp()}
        return {file: sha256 for file, sha256 in found.items() if sha256 in record.written}


def keep_if_current(to: Destination, previous: Record | None, record: Record) -> Record | None:
    """Save a file's new record, if its output already is what it should be. Else return None."""
    if not (previous and previous.output and previous.rendering == record.rendering):
        return None
    target = to.out / record.name
    if not (target.stamp() and all((to.out / name).stamp() for name in previous.sidecars)):
        return None
    if (output := hash_file(target, previous.output)).sha256 != previous.output.sha256:
        return None
    kept = {name: getattr(previous, name) for name in ("format", "removed", "notes", "bits")}
    kept |= {"sidecars": previous.sidecars, "written": previous.written}
    record = _enter_output(record.model_copy(update=kept), previous, output)
    if record.model_copy(update={"decided_s": previous.decided_s}) != previous:
        to.work.records.index(record)
        to.work.records.save(record)
    return record


def publish(
    to: Destination,
    previous: Record | None,
    record: Record,
    write: Write,
    before_saving: Callable[[], object] = lambda: None,
) -> Record:
    """Give a checked file its real name, update its other copies, and save its record."""
    target = to.out / record.name
    claim = previous or Record(name=record.name, run=record.run, status="failed", cause=INTERRUPTED)

    def claim_file(path: Path) -> FileInfo:
        # If the job is killed after the file has its name, the next one must know it to be ours.
        nonlocal claim
        info = hash_file(LocalPath(path))
        claim = claim.model_copy(update={"written": (*claim.written, info.sha256)})
        to.work.records.save(claim)
        return info

    to.work.records.index(record)
    with target.stage() as path:
        written = write(path)
        output = claim_file(path)
        notes = [*written.notes, *_update_copies(to, previous, record, path, claim_file)]
    sidecars = _write_sidecars(to.out, claim, written, notes)
    before_saving()
    ours = tuple(dict.fromkeys(claim.written)) if to.others else (output.sha256,)
    fields = vars(written) | {"notes": notes, "sidecars": sidecars, "written": ours}
    output = replace(output, location=str(target), stamp=target.stamp() or "")
    record = _enter_output(record.model_copy(update=fields), previous, output)
    to.work.records.save(record)
    return record


def withdraw(to: Destination, record: Record, cause: str) -> Record:
    """Take a file out of every output, and save a record that says why and keeps its identity."""
    for file in to.list_copies(record):
        try:
            file.remove()
        except OSError as error:
            cause += f" {file} could not be withdrawn ({error.strerror}): delete it by hand."
    for name in record.sidecars:
        (to.out / name).remove()
    emptied: dict[str, object] = {"output": None, "regions": [], "spared": [], "sidecars": {}}
    failed = record.model_copy(update=emptied | {"status": "failed", "cause": cause})
    # On a full disk the record is lost. The summary has the cause, and `verify` reports the file.
    with suppress(OSError):
        to.work.records.save(failed)
    return failed


def find_missing_regions(
    work: WorkFolder, record: Record, edits: Sequence[Edit]
) -> Iterator[FrameRegions]:
    """Yield, for each frame, the regions that the edits ask for and the published file lacks."""
    for number, frame in enumerate(work.records.regions(record)):
        present = {region.identity for region in frame.regions}
        # A region that is no longer spared counts as manual until the original is redacted again.
        spared = [
            replace(region, reason="manual", identity=f"manual#{region.identity}")
            for region in frame.spared
        ]
        wanted, _ = apply_edits(record.canvas, spared, edits, number, work.areas_of(record))
        missing = [replace(one, colour=APPEAL_COLOUR, overlaid=True) for one in wanted]
        yield replace(frame, regions=[one for one in missing if one.identity not in present])


def lacks_regions(work: WorkFolder, record: Record, edits: Sequence[Edit]) -> bool:
    """Whether a published file shows something that the edits hide."""
    return any(frame.regions for frame in find_missing_regions(work, record, edits))


def paint_over(
    work: WorkFolder, published: StoragePath, record: Record, edits: Sequence[Edit], path: Path
) -> Written:
    """Write a published file again with its missing regions, in a fixed colour."""
    missing, brush = partial(find_missing_regions, work, record, edits), Brush(record.style)
    if record.frames:
        from streetveil.pipeline.clip_writing import write_clip  # noqa: PLC0415 (slow to load)

        write_clip(published, path, missing, record, [brush] * len(record.all_streams), Stopwatch())
    else:
        picture = Picture(partial(read_still, published), Settings(**record.settings), Stopwatch())
        if picture.still.size_wh != record.size_wh:
            raise InputError("it is not the picture that its record describes.")
        picture.stored = picture.stored.with_bits(record.bits)
        path.write_bytes(picture.redact(next(missing()).regions, brush, record.wraps).data)
    return Written(record.format or "", record.removed, record.notes, record.bits, None)


def _enter_output(record: Record, previous: Record | None, output: FileInfo) -> Record:
    outputs, replacements = (previous.outputs, previous.replacements) if previous else ((), 0)
    if previous and previous.input and previous.picture not in (record.picture, record.sha256):
        replacements += 1
    outputs = tuple(dict.fromkeys((*outputs, output.location)))
    return record.model_copy(
        update={"output": output, "outputs": outputs, "replacements": replacements}
    )


def _update_copies(
    to: Destination,
    previous: Record | None,
    record: Record,
    new: Path,
    claim_file: Callable[[Path], object],
) -> Iterator[str]:
    """Carry changed edits into the other outputs. Yield a note for each copy that has to go."""
    if not (to.others and previous and previous.output):
        return
    is_same_view = previous.picture in (record.picture, record.sha256, *record.same_view)
    if previous.edits_digest == record.edits_digest or not is_same_view:
        return
    is_alike = (previous.settings, previous.sha256) == (record.settings, record.sha256)
    for copy, sha256 in to.list_copies(previous).items():
        is_twin = is_alike and sha256 == previous.output.sha256
        if copy == to.out / record.name or not (
            is_twin or lacks_regions(to.work, previous, record.edits)
        ):
            continue
        try:
            with copy.stage() as path:
                if is_twin:
                    shutil.copyfile(new, path)
                else:
                    paint_over(to.work, copy, previous, record.edits, path)
                claim_file(path)
        except UnreachableError:
            raise
        except Exception as error:
            copy.remove()
            LOG.warning("%s is withdrawn: %s", copy, error)
            yield f"{copy} could not be given a new hide, and is withdrawn. Run its job again"


def _write_sidecars(
    out: StoragePath, previous: Record, written: Written, notes: list[str]
) -> dict[str, str]:
    """Replace a file's sidecars, and return their checksums. Other people's files stay."""
    if written.sidecars is None:
        return previous.sidecars
    for name in previous.sidecars.keys() - written.sidecars.keys():
        (out / name).remove()
    sha256s = {}
    for name, data in written.sidecars.items():
        if name not in previous.sidecars and (out / name).stamp() and (out / name).read() != data:
            notes.append("its track is not written as GPX, since another file has that name")
        else:
            (out / name).write(data)
            sha256s[name] = hashlib.sha256(data).hexdigest()
    return sha256s
