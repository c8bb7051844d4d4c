"""The one compilation policy."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import numba
from numba.core.caching import FunctionCache

# Sums may be reordered, so that they vectorise; infinities and NaN keep their meaning.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}


class _OptionalCache(FunctionCache):  # type: ignore[misc]
    """numba's own lets a full disk, or a file that is damaged or another user's, end the call."""

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        try:
            return super().load_overload(sig, target_context)
        except Exception:  # a damaged pickle can raise anything
            with suppress(OSError):
                self.flush()
            return None

    def save_overload(self, sig: Any, data: Any) -> None:
        try:
            super().save_overload(sig, data)
        except Exception:
            # The index is written first, and may now point to the code of an older release.
            with suppress(OSError):
                self.flush()


def jit[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, and keep the code on disk if that can be done.

    Threads come from `core.threads`, not numba, whose own pools are unsafe
    either after a fork or when called from two threads.
    """
    compiled: Any = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError, OSError):  # nowhere to write a cache
        compiled._cache = _OptionalCache(function)
    return cast(Function, compiled)
