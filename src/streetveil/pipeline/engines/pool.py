"""Worker processes on this machine, one for each core, each of which may die alone."""

import os
import queue
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import suppress
from typing import Any, Generic, TypeVar

import loky

from streetveil.logs import call_with_log, forward_log

C = TypeVar("C")
T = TypeVar("T")
R = TypeVar("R")

#: A worker is one core, so no library in it may start threads of its own.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"), "1"
)
# Results wait for a slow file before them; with this many waiting, so does new work.
_MAX_WAITING = 256
_ATTEMPTS = 2

_context: Any = None


def available_cores() -> int:
    """The cores that this process may use, within any limit that its container sets."""
    return int(loky.cpu_count())


class Pool(Generic[C]):
    """Runs `function(context, task)` in processes. The context is sent to each only once."""

    def __init__(self, context: C, workers: int) -> None:
        self._context, self._workers = context, workers
        self._threads = ThreadPoolExecutor(workers)
        self._idle: queue.LifoQueue[Any] = queue.LifoQueue()
        self._started: list[Any] = []
        self._closed = False

    def close(self) -> None:
        """Stop the processes at once, whatever they are doing."""
        self._closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._started:
            process.shutdown(kill_workers=True)
        self._threads.shutdown()
        # One may have been started in the instant before the pool closed.
        for process in self._started:
            process.shutdown(kill_workers=True)

    def map(
        self,
        function: Callable[[C, T], R],
        tasks: Iterable[T | None],
        on_crash: Callable[[C, T], R],
    ) -> Iterator[R | None]:
        """Results in the order of their tasks, with bounded work in flight. None passes through."""
        pending: deque[Future[R] | None] = deque()
        running: set[Future[R]] = set()
        for task in tasks:
            future = (
                None if task is None else self._threads.submit(self.call, function, task, on_crash)
            )
            pending.append(future)
            running |= {future} if future else set()
            if len(running) > self._workers:
                running = wait(running, return_when=FIRST_COMPLETED).not_done
            while pending and (not pending[0] or pending[0].done() or len(pending) > _MAX_WAITING):
                first = pending.popleft()
                yield first.result() if first else None
        yield from (future.result() if future else None for future in pending)

    def call(self, function: Callable[[C, T], R], task: T, on_crash: Callable[[C, T], R]) -> R:
        """Run one task. It gets a second try, since its worker may be killed from outside."""
        for _ in range(_ATTEMPTS):
            if self._closed:
                raise InterruptedError
            process = self._process()
            with suppress(loky.BrokenProcessPool):
                future = process.submit(_call, function, task)
                if not isinstance(future.exception(), loky.BrokenProcessPool):
                    self._idle.put(process)
                result: R = forward_log(*future.result())
                return result
        if self._closed:
            raise InterruptedError
        return on_crash(self._context, task)

    def _process(self) -> Any:
        # An executor of its own for each process, or one death would break them all.
        with suppress(queue.Empty):
            return self._idle.get_nowait()
        arguments = (self._context, os.getpid())
        process = loky.ProcessPoolExecutor(
            1, initializer=_start, initargs=arguments, env=ONE_THREAD
        )
        self._started.append(process)
        return process


def _start(context: object, parent: int) -> None:
    global _context  # noqa: PLW0603
    _context = context
    # Ctrl-C reaches the whole process group, and the job alone decides what it means.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_die_with, args=(parent,), daemon=True).start()


def _die_with(parent: int) -> None:
    """An orphan would go on writing into folders that the next job believes to be its own."""
    while os.getppid() == parent:
        time.sleep(0.05)
    os._exit(1)


def _call(function: Callable[[Any, T], R], task: T) -> tuple[R, str]:
    return call_with_log(function, _context, task)
