"""The process that does one task of the app, so that it can be stopped at any moment.

It reads an `Order` from its input, and writes a `Message` a line. It ends when the app does.
"""

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from streetveil.errors import describe_error
from streetveil.pipeline.delivery import Delivery
from streetveil.pipeline.engines.frame_counts import FrameCount, watch_frames
from streetveil.pipeline.engines.machines import Machines, Progress
from streetveil.pipeline.job import blur_files
from streetveil.review.queue import Queue
from streetveil.web.app.jobs.finish import check_job, sign_job
from streetveil.web.app.jobs.job import Job
from streetveil.web.app.jobs.tasks import Message, Order
from streetveil.web.app.jobs.trial import run_trial

_REPORT_EVERY_S = 0.4


def _run_job(job: Job, progress: Progress) -> None:
    settings = job.choices.to_settings(job.touched, job.survey, job.folder / "mask.png")
    blur_files(
        job.source,
        job.out,
        settings=settings,
        machines=Machines(),
        model=job.model,
        progress=progress,
    )
    # This stores the summaries of a long queue, from which the page Check opens quickly.
    Queue(Delivery.open(job.out)).read()


class _Reporter:
    def __init__(self, read_counts: Callable[[], list[FrameCount]]) -> None:
        self._read_counts, self._counts = read_counts, (0, 0)
        self._ended = threading.Event()
        self._thread = threading.Thread(target=self._repeat, daemon=True)
        self._thread.start()

    def note(self, done: int, total: int) -> None:
        self._counts = done, total

    def end(self, **result: Any) -> None:
        self._ended.set()
        self._thread.join()
        self._send(**result)

    def _repeat(self) -> None:
        while not self._ended.wait(_REPORT_EVERY_S):
            self._send(clips=self._read_counts())

    def _send(self, **more: Any) -> None:
        message = Message(done=self._counts[0], total=self._counts[1], **more)
        # The app may have been killed.
        with suppress(OSError):
            os.write(sys.stdout.fileno(), message.to_bytes() + b"\n")


def _stop_with_app() -> None:
    os.read(sys.stdin.fileno(), 1)
    os.kill(os.getpid(), signal.SIGTERM)


def _interrupt_once(*_: object) -> None:
    """A second signal must not cut the clean-up short."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    raise KeyboardInterrupt


def main() -> None:
    """Carry out the order."""
    order = Order.from_bytes(sys.stdin.buffer.readline())
    with watch_frames() as read_counts:
        reporter = _Reporter(read_counts)
        try:
            for number in (signal.SIGINT, signal.SIGTERM):
                signal.signal(number, _interrupt_once)
            threading.Thread(target=_stop_with_app, daemon=True).start()
            if order.signer:
                sign_job(order.job, order.signer)
            else:
                tasks = {"trial": run_trial, "run": _run_job, "check": check_job}
                tasks[order.kind](order.job, reporter.note)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)
        except KeyboardInterrupt:
            reporter.end(end="stopped")
        except Exception as error:
            reporter.end(end="failed", error=describe_error(error))
        else:
            reporter.end(end="done")


if __name__ == "__main__":
    main()
