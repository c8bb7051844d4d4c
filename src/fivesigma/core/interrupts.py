"""Ctrl-C inside another library's code."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager


class _Interrupt(BaseException):
    """What no library thinks of catching."""


def _interrupt(*_: object) -> None:
    raise _Interrupt


@contextmanager
def interruptible() -> Iterator[None]:
    """scikit-learn's networks catch KeyboardInterrupt, and carry on with a half-trained model."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    try:
        signal.signal(signal.SIGINT, _interrupt)
        yield
    except _Interrupt:
        raise KeyboardInterrupt from None
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
