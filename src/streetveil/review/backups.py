"""Backing up a delivery's review store, and restoring it."""

from contextlib import suppress
from pathlib import Path

from streetveil.errors import InputError
from streetveil.files.storage import Location
from streetveil.pipeline.inputs import require_private
from streetveil.pipeline.overlay import find_missing_regions
from streetveil.review.delivery import find_work_folder
from streetveil.workspace.backup import back_up_store
from streetveil.workspace.decisions import find_decisions, remember_pending_hides
from streetveil.workspace.edits import mark_files_stale


def back_up_work(work: Location, backup: Path) -> None:
    """Write a copy of the store, which must not lie among the published files."""
    folder = find_work_folder(work)
    require_private(backup, folder.require_job_info().out)
    back_up_store(folder.open_store(), backup)


def restore_work(work: Location, backup: Path, overwrite: bool) -> int:
    """Restore the store, mark the files that lack one of its hides as stale, and count those."""
    folder = find_work_folder(work)
    # The store may be damaged. If it is not, hides that only it has must survive it.
    with suppress(InputError):
        remember_pending_hides(folder)
    folder.restore_store(backup, overwrite)
    names = [
        record.name
        for record in folder.records()
        if record.status == "published"
        and any(find_missing_regions(folder, record, find_decisions(folder, record).edits))
    ]
    mark_files_stale(folder.open_store(), names)
    return len(names)
