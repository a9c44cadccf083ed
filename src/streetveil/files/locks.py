"""Locks that are released when their process ends, even if it crashes or is killed."""

import hashlib
import json
import os
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

import filelock
import psutil

from streetveil.errors import UnreachableError, UsageError
from streetveil.files.storage import LocalPath, RemotePath, StoragePath

_LEASE_S = 120
_OUTPUT_LEASE = ".streetveil-lock.part"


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
def output_lock(folder: StoragePath) -> Iterator[None]:
    """Lock an output folder, or fail at once if a job with any work folder has locked it."""
    busy = UsageError(f"{folder}: another job is writing to it. Wait for that to end.")
    with ExitStack() as stack:
        if isinstance(lease := folder / _OUTPUT_LEASE, RemotePath):
            stack.enter_context(_hold_lease(lease, busy))
        elif isinstance(folder, LocalPath):
            try:
                stack.enter_context(_lock_directory(folder))
            except (BlockingIOError, filelock.Timeout):
                raise busy from None
        yield


@contextmanager
def _lock_directory(folder: LocalPath) -> Iterator[None]:
    """Lock a folder without putting a file into it, since all of it gets uploaded."""
    if sys.platform == "win32":
        name = f"streetveil-{hashlib.sha256(os.fsencode(folder.canonical().lower())).hexdigest()}"
        with filelock.FileLock(Path(tempfile.gettempdir()) / name, timeout=0):
            yield
    else:
        import fcntl  # noqa: PLC0415 (Windows has none)

        folder.path.mkdir(parents=True, exist_ok=True)
        descriptor = os.open(folder.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
        finally:
            os.close(descriptor)


@contextmanager
def _hold_lease(lock: RemotePath, busy: UsageError) -> Iterator[None]:
    """Keep renewing a lease file that expires soon, because an object store has no locks."""
    # A lease in an output folder is public, so it does not give the machine's name.
    own_host = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:16]

    def encode_lease() -> bytes:
        return json.dumps([own_host, os.getpid(), time.time() + _LEASE_S]).encode()

    def renew() -> None:
        while not released.wait(_LEASE_S / 4):
            with suppress(OSError, UnreachableError):
                lock.write(encode_lease())

    with suppress(FileNotFoundError):
        lease = lock.read()
        with suppress(ValueError, TypeError):
            host, process, expires_s = json.loads(lease)
            if expires_s > time.time() and (host != own_host or psutil.pid_exists(process)):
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
