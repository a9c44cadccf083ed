"""How hot loops are compiled. Some walk untrusted bytes, so all of them check their bounds."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Machine code, cached on disk, in which an index out of bounds raises `IndexError`."""
    return cast("F", numba.njit(cache=True, nogil=True, boundscheck=True)(function))


def inlined(function: F) -> F:
    """A helper that becomes part of its `compiled` caller, bounds checks included."""
    return cast("F", numba.njit(inline="always", boundscheck=True)(function))
