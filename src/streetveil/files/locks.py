"""Locks that are released when their process ends, even if it crashes or is killed."""

import hashlib
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

import filelock
import psutil

from streetveil.errors import UnreachableError, UsageError
from streetveil.files.one_file import OneFileFolder
from streetveil.files.storage import LocalPath, StoragePath, parse_location

#: The lock in an output folder. It is a lease, since hosts that share a folder share no other lock.
OUTPUT_LEASE = ".streetveil-lock.part"
_LEASE_S, _WRITING_S = 120, 1
# A lease in an output folder is public, so it does not give the machine's name.
_HOST = hashlib.sha256(socket.gethostname().encode()).hexdigest()[:16]


def short_lock(path: Path) -> AbstractContextManager[object]:
    """Wait for a lock on this machine."""
    return filelock.FileLock(path, mode=0o600)


@contextmanager
def job_lock(folder: StoragePath) -> Iterator[Callable[[], None]]:
    """Lock a work folder as `output_lock` locks an output."""
    lock = folder / "lock"
    remedy = "Wait for that, or choose another --work."
    busy = UsageError(f"{folder}: another job is using it. {remedy}")
    if isinstance(lock, LocalPath):
        try:
            held = filelock.FileLock(lock.path, mode=0o600).acquire(blocking=False)
        except filelock.Timeout:
            raise busy from None
        with held:
            yield lambda: None
    else:
        with _hold_lease(lock, busy) as require_held:
            yield require_held


def output_lock(folder: StoragePath) -> AbstractContextManager[Callable[[], None]]:
    """Lock an output folder, or fail at once if a job with any work folder has locked it.

    The block gets a function that raises an error if the lock has been lost.
    """
    if isinstance(folder, OneFileFolder):
        return nullcontext(lambda: None)
    busy = UsageError(f"{folder}: another job is writing to it. Wait for that to end.")
    return _hold_lease(folder / OUTPUT_LEASE, busy)


@contextmanager
def _hold_lease(lock: StoragePath, busy: UsageError) -> Iterator[Callable[[], None]]:
    """Keep renewing a lease file that expires soon. A job that sleeps for longer can lose it."""
    ours, released, lost = _take_lease(lock, busy), threading.Event(), threading.Event()

    def renew() -> None:
        nonlocal ours
        while not released.wait(_LEASE_S / 4) and not lost.is_set():
            with suppress(OSError, UnreachableError):
                if _read_lease(lock) not in (ours, None):
                    lost.set()
                else:
                    lock.write(renewed := _encode_lease())
                    ours = renewed

    def require_held() -> None:
        if lost.is_set():
            raise busy

    renewer = threading.Thread(target=renew, daemon=True)
    renewer.start()
    try:
        yield require_held
    except UnreachableError:
        lost.set()
        raise
    finally:
        released.set()
        renewer.join()
        if not lost.is_set():
            lock.remove()


def _take_lease(lock: StoragePath, busy: UsageError) -> bytes:
    """Write a lease, unless another job holds it, and return what was written."""
    with suppress(FileExistsError):
        lock.create(ours := _encode_lease())
        return ours
    theirs = _read_lease(lock)
    try:
        host, process, expires_s = json.loads(theirs or b"")
        if expires_s > time.time() and (host != _HOST or psutil.pid_exists(process)):
            raise busy
    except (ValueError, TypeError):
        time.sleep(_WRITING_S)
    # Several jobs may find it expired. Only the one that gets a second lease may replace it.
    second = parse_location(f"{lock}.part")
    _take_lease(second, busy)
    try:
        if _read_lease(lock) != theirs:
            raise busy
        lock.remove()
        lock.create(ours := _encode_lease())
    except FileExistsError:
        raise busy from None
    finally:
        second.remove()
    return ours


def _encode_lease() -> bytes:
    return json.dumps([_HOST, os.getpid(), time.time() + _LEASE_S]).encode()


def _read_lease(lock: StoragePath) -> bytes | None:
    with suppress(FileNotFoundError):
        return lock.read()
    return None
