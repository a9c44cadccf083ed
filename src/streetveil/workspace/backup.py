"""Copying the review store while servers use it, and putting a copy back."""

import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from streetveil.errors import InputError, UsageError
from streetveil.files.storage import LocalPath
from streetveil.workspace.store import Store

# These only ever grow, so a store with a row that a backup lacks has later decisions.
_HISTORY = " UNION ".join(f"SELECT time_s FROM {name}" for name in ("log", "appeals", "labellings"))


def back_up_store(store: Store, backup: Path) -> None:
    """Write a consistent copy of a store, which only its owner can read."""
    if backup.exists():
        raise UsageError(f"{backup} exists, and may be an older backup. Choose another name.")
    with LocalPath(backup).stage() as path:
        path.touch(mode=0o600)
        with store.connect() as source, Store(path).connect() as target:
            source.backup(target)


def restore_store(path: Path, backup: Path, overwrite: bool) -> None:
    """Replace the store at `path` with a backup. Running servers see it at their next request.

    Unless told to `overwrite`, refuse a store that has decisions which the backup lacks.
    """
    with tempfile.TemporaryDirectory(prefix="streetveil-") as folder:
        restored = _open_backup(Path(shutil.copyfile(backup, Path(folder) / "copy")), backup)
        try:
            later = _read_history(Store.open(path)) - _read_history(restored)
        except InputError:
            path.replace(path.with_name(f"damaged-{time.time_ns()}.sqlite"))
            later = set()
        if later and not overwrite:
            raise UsageError(
                f"{path} has {len(later):,} later entries, which {backup} lacks. Back it up too,"
                " and then give --overwrite."
            )
        with restored.connect() as source, Store.open(path).connect() as target:
            source.backup(target)


def _open_backup(copy: Path, backup: Path) -> Store:
    with suppress(InputError), Store(copy).connect() as database:
        database.execute(_HISTORY).fetchall()  # Any other database lacks these tables.
        if database.execute("PRAGMA integrity_check").fetchone()[0] == "ok":
            return Store.open(copy)
    raise InputError(f"{backup}: not a whole review store of this release. Use another backup.")


def _read_history(store: Store) -> set[float]:
    with store.connect() as database:
        return {time_s for (time_s,) in database.execute(_HISTORY)}
