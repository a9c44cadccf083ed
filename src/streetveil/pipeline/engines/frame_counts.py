"""How far the workers on this machine are through their clips. Each keeps a small file on it."""

import json
import math
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import astuple, dataclass
from functools import partial
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")

#: The name of the temporary folder for the counts, while someone is watching them.
WATCHED: ContextVar[str | None] = ContextVar("watched", default=None)
_WRITE_EVERY_S = 0.5


@dataclass(frozen=True)
class FrameCount:
    """How many frames of a clip have been through a `step`. `total` is 0 if it is not known."""

    name: str
    step: str
    done: int
    total: int
    elapsed_s: float

    @property
    def left_s(self) -> float | None:
        """About how long the rest of this step will take."""
        is_known = self.done <= self.total
        return self.elapsed_s * (self.total - self.done) / self.done if is_known else None


@contextmanager
def watch_frames() -> Iterator[Callable[[], list[FrameCount]]]:
    """Have the pools of a block count frames. Yields a function that reads the present counts."""
    folder = f"streetveil-{secrets.token_hex(8)}"
    token = WATCHED.set(folder)
    try:
        yield partial(_read_counts, folder)
    finally:
        WATCHED.reset(token)
        with suppress(OSError):
            shutil.rmtree(Path(tempfile.gettempdir(), folder))


def _read_counts(folder: str) -> list[FrameCount]:
    counts = []
    with suppress(OSError):
        for path in Path(tempfile.gettempdir(), folder).glob("*.json"):
            counts.append(FrameCount(*json.loads(path.read_text())))
    return counts


@contextmanager
def report_frames(folder: str | None) -> Iterator[None]:
    """In a worker, keep the counts of a block in the folder that its job watches."""
    WATCHED.set(folder)
    try:
        yield
    finally:
        if folder:
            with suppress(OSError):
                _find_own_file(folder).unlink()


def count_frames(frames: Iterable[T], name: str, step: str, total: int) -> Iterator[T]:
    """Pass on a clip's frames, and note now and then how many there have been."""
    folder, started_s, written_s = WATCHED.get(), time.monotonic(), -math.inf
    for done, frame in enumerate(frames, 1):
        if folder and (now_s := time.monotonic()) - written_s > _WRITE_EVERY_S:
            count, written_s = FrameCount(name, step, done, total, now_s - started_s), now_s
            # A full disk for temporary files is no reason to fail the clip.
            with suppress(OSError):
                path = _find_own_file(folder)
                path.parent.mkdir(mode=0o700, exist_ok=True)
                path.with_suffix(".part").write_text(json.dumps(astuple(count)))
                path.with_suffix(".part").replace(path)
        yield frame


def _find_own_file(folder: str) -> Path:
    return Path(tempfile.gettempdir(), folder, f"{os.getpid()}.json")
