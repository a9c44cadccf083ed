"""Decoding frames in a thread, ahead of their use."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import av


@contextmanager
def prefetch(frames: Iterator[av.VideoFrame]) -> Iterator[Iterator[av.VideoFrame]]:
    """Keep one frame ahead. The thread has stopped after the block, so its clip may be closed."""

    def follow() -> Iterator[av.VideoFrame]:
        coming = pool.submit(next, frames, None)
        while (frame := coming.result()) is not None:
            coming = pool.submit(next, frames, None)
            yield frame

    with ThreadPoolExecutor(1) as pool:
        yield follow()
