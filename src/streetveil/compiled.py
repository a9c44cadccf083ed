"""How hot loops are compiled. Some parse untrusted bytes, so all of them check their bounds."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

F = TypeVar("F", bound=Callable[..., Any])


def compiled(function: F) -> F:
    """Compile to machine code, cached on disk. An index out of bounds raises `IndexError`."""
    return cast("F", numba.njit(cache=True, nogil=True, boundscheck=True)(function))


def inlined(function: F) -> F:
    """Compile a helper into each of its `compiled` callers, with bounds checks."""
    return cast("F", numba.njit(inline="always", boundscheck=True)(function))
