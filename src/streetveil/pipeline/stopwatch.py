"""Measuring a worker's processor time by stage."""

import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager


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

    def _add_elapsed(self) -> None:
        now = time.process_time()
        if self._stages:
            self.seconds[self._stages[-1]] += now - self._since
        self._since = now
