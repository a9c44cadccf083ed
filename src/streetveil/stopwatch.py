"""Measuring a worker's processor time by stage."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TypeVar

T = TypeVar("T")


class Stopwatch:
    """CPU seconds by stage. Time in an inner stage is not counted for the outer one too."""

    def __init__(self) -> None:
        self.seconds: dict[str, float] = defaultdict(float)
        self._stages: list[str] = []
        self._since = 0.0

    @contextmanager
    def __call__(self, stage: str) -> Iterator[None]:
        """Add the block's time to a stage."""
        self._add_elapsed()
        self._stages.append(stage)
        try:
            yield
        finally:
            self._add_elapsed()
            self._stages.pop()

    def time_each(self, stage: str, items: Iterator[T]) -> Iterator[T]:
        """Add to a stage the time that it takes to get each item. No item may be None."""
        while True:
            with self(stage):
                item = next(items, None)
            if item is None:
                return
            yield item

    def _add_elapsed(self) -> None:
        now = time.process_time()
        if self._stages:
            self.seconds[self._stages[-1]] += now - self._since
        self._since = now
