"""Ending a worker process that has stopped making progress, even inside a C library."""

import faulthandler
import math
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache

from streetveil.errors import UsageError

_DEFAULT_STALL_S = 300.0
_BYTES_PER_STALL = 20e6
_RESTART_SHARE = 0.01

_limit_s, _started_s = 0.0, -math.inf


@contextmanager
def watch_progress() -> Iterator[None]:
    """End this process if it goes too long in the block without calling `note_progress`."""
    global _limit_s, _started_s  # noqa: PLW0603
    _limit_s, _started_s = stall_limit_s(), -math.inf
    note_progress()
    try:
        yield
    finally:
        _limit_s = 0.0
        faulthandler.cancel_dump_traceback_later()


def stall_limit_s() -> float:
    """Read the limit for a small file. Each 20 MB of a larger one add as much again."""
    text = os.environ.get("STREETVEIL_STALL_S", "")
    with suppress(ValueError):
        if 0 < (limit_s := float(text or _DEFAULT_STALL_S)) < 1e6:
            return limit_s
    raise UsageError(f"STREETVEIL_STALL_S is {text!r}. Give a number of seconds above 0.")


def note_progress(file_bytes: int = 0) -> None:
    """In a watched process, start the wait again, and lengthen it for a file of this size."""
    global _limit_s, _started_s  # noqa: PLW0603
    # Each start makes a thread, and holds up all others meanwhile.
    if _limit_s and (file_bytes or time.monotonic() - _started_s > _RESTART_SHARE * _limit_s):
        _limit_s = max(_limit_s, stall_limit_s() * (1 + file_bytes / _BYTES_PER_STALL))
        _started_s = time.monotonic()
        faulthandler.dump_traceback_later(_limit_s, file=_open_null(), exit=True)


@cache
def _open_null() -> int:
    return os.open(os.devnull, os.O_WRONLY)
