"""The package's logger, and the handlers that commands and workers attach to it."""

import io
import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TypeVar

R = TypeVar("R")

LOG = logging.getLogger("streetveil")
LOG.addHandler(logging.NullHandler())


@contextmanager
def log_to(handler: logging.Handler) -> Iterator[None]:
    """Send the log to a handler during a block, and then close the handler."""
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    LOG.addHandler(handler)
    try:
        yield
    finally:
        LOG.removeHandler(handler)
        handler.close()


def call_with_log(function: Callable[..., R], *arguments: object) -> tuple[R, str]:
    """Call a function in a worker, and return its result and its log text for `forward_log`."""
    with log_to(logging.StreamHandler(text := io.StringIO())):
        return function(*arguments), text.getvalue()


def forward_log(result: R, text: str) -> R:
    """Log in this process what a worker logged, and return the worker's result."""
    if text:
        LOG.error("In a worker:\n%s", text.rstrip())
    return result
