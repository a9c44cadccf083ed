"""Copying the review store while servers use it, and merging a copy back."""

import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from streetveil.errors import InputError, UsageError
from streetveil.files.storage import LocalPath
from streetveil.workspace.folder import WorkFolder
from streetveil.workspace.ledger import merge_ledgers
from streetveil.workspace.migrate import upgrade, upgrade_backup
from streetveil.workspace.store import Store

# These only ever grow, so a store with a row that a backup lacks has later entries.
_HISTORY = " UNION ".join(f"SELECT time_s FROM {name}" for name in ("log", "appeals", "labellings"))


def back_up_store(store: Store, backup: Path) -> None:
    """Write a consistent copy of a store, which only its owner can read."""
    if backup.exists():
        raise UsageError(f"{backup} exists, and may be an older backup. Choose another name.")
    with LocalPath(backup).stage() as path:
        store.copy_to(Store(path))


def restore_store(work: WorkFolder, backup: Path, overwrite: bool) -> None:
    """Put a backup in the store's place. Running servers see it at their next request.

    The two ledgers are merged, so no later decision is lost. The appeals, labels and log are the
    backup's. Unless told to `overwrite`, refuse a store that has later ones.
    """
    with tempfile.TemporaryDirectory(prefix="streetveil-") as folder, work.lock("restore"):
        restored, path = (
            Store(Path(shutil.copyfile(backup, Path(folder) / "copy"))),
            work.local_store,
        )
        if (history := _read_history(restored)) is None:
            raise InputError(f"{backup}: not a whole review store. Use another backup.")
        current = _read_history(Store(path)) if path.exists() else set()
        if current is None:
            path.replace(path.with_name(f"damaged-{time.time_ns()}.sqlite"))
        elif (later := current - history) and not overwrite:
            raise UsageError(
                f"{path} has {len(later):,} later entries, which {backup} lacks. Back it up too,"
                " and then give --overwrite."
            )
        upgrade(work)
        upgrade_backup(work, restored)
        with work.lock_ledger():
            merge_ledgers(store := Store.open(path), restored)
            restored.copy_to(store)


def _read_history(store: Store) -> set[float] | None:
    """Read the times of a store's entries. Return None if it is damaged, or no review store."""
    with suppress(InputError), store.connect() as database:
        if database.execute("PRAGMA integrity_check").fetchone()[0] == "ok":
            return {time_s for (time_s,) in database.execute(_HISTORY)}
    return None
