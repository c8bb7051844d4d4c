"""The one compilation policy."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}


def jit(function: Function) -> Function:
    """Compile on first use, and keep the code on disk.

    Threads come from `core.threads`, not numba, whose own pools are unsafe
    either after a fork or when called from two threads.
    """
    try:
        return cast(Function, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # nowhere to write a cache
        return cast(Function, numba.njit(**_OPTIONS)(function))
