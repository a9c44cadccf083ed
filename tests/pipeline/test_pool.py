"""Worker processes that grow."""

import os
import time
from contextlib import closing

import pytest

from streetveil.pipeline.engines import pool


def run_growing_tasks(megabytes):
    """The context and the process id that each of some tasks had."""

    def grow(context, size):
        vars(os).setdefault("held", []).append(b"x" * (size << 20))
        # loky looks at a worker's memory once a second at most.
        time.sleep(1.1 * bool(size))
        return context, os.getpid()

    with closing(pool.Pool("the context", 1)) as workers:
        return list(workers.map(grow, [0, megabytes, 0], lambda *_: "crashed"))


def test_a_worker_that_has_loaded_a_model_and_a_large_picture_is_kept(monkeypatch):
    monkeypatch.delenv("LOKY_MAX_MEMORY_LEAK_SIZE")
    assert len(set(run_growing_tasks(400))) == 1


@pytest.mark.filterwarnings("ignore:A worker")
def test_a_worker_that_replaces_a_leaking_one_gets_the_context(monkeypatch):
    monkeypatch.setattr(pool, "_LEAK_BYTES", 20 << 20)
    contexts, processes = zip(*run_growing_tasks(60), strict=True)
    assert (set(contexts), len(set(processes))) == ({"the context"}, 2)
