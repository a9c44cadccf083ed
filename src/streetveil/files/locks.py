"""Locks that are released when their process ends, even if it crashes or is killed."""

import json
import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from streetveil.errors import UnreachableError, UsageError
from streetveil.files.storage import LocalPath, RemotePath, StoragePath

_LEASE_S = 120


def short_lock(path: Path) -> AbstractContextManager[object]:
    """Wait for a lock on this machine."""
    return filelock.FileLock(path, mode=0o600)


@contextmanager
def job_lock(folder: StoragePath) -> Iterator[None]:
    """Lock a work folder, or fail at once if another job has locked it."""
    lock = folder / "lock"
    remedy = "Wait for that, or choose another --work."
    busy = UsageError(f"{folder}: another job is using it. {remedy}")
    if isinstance(lock, LocalPath):
        try:
            held = filelock.FileLock(lock.path, mode=0o600).acquire(blocking=False)
        except filelock.Timeout:
            raise busy from None
        with held:
            yield
    elif isinstance(lock, RemotePath):
        with _hold_lease(lock, busy):
            yield


@contextmanager
def _hold_lease(lock: RemotePath, busy: UsageError) -> Iterator[None]:
    """Keep renewing a lease file that expires soon, because an object store has no locks."""

    def encode_lease() -> bytes:
        return json.dumps([socket.gethostname(), os.getpid(), time.time() + _LEASE_S]).encode()

    def renew() -> None:
        while not released.wait(_LEASE_S / 4):
            with suppress(OSError, UnreachableError):
                lock.write(encode_lease())

    with suppress(FileNotFoundError):
        host, process, expires_s = json.loads(lock.read())
        if expires_s > time.time() and (host != socket.gethostname() or psutil.pid_exists(process)):
            raise busy
        lock.remove()
    try:
        lock.create(encode_lease())
    except FileExistsError:
        raise busy from None
    released, renewer = threading.Event(), threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield
    except UnreachableError:
        released.set()
        raise
    finally:
        reachable = not released.is_set()
        released.set()
        renewer.join()
        if reachable:
            lock.remove()
