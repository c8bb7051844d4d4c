"""Spreading small tasks over the cores, with results in a fixed order."""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

from fivesigma.core.progress import progress

_this_thread = threading.local()


def thread_count() -> int:
    """The cores that this process may use, or OMP_NUM_THREADS, which batch systems set."""
    asked = os.environ.get("OMP_NUM_THREADS", "")
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


@cache
def _libraries() -> Any:
    return ThreadpoolController()


@lru_cache(1)
def _openmp(modules: int) -> Any:
    """Finding the libraries is slow, so it is repeated only when more modules have been loaded."""
    return ThreadpoolController().select(user_api="openmp")


class _SerialBlas:
    """Holds BLAS to one thread while any caller is inside: its idle threads spin against ours."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0

    def __enter__(self) -> None:
        with self._lock:
            if not self._callers:
                self._limit = _libraries().limit(limits=1, user_api="blas")
            self._callers += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._callers -= 1
            if not self._callers:
                self._limit.restore_original_limits()


_serial_blas = _SerialBlas()


def _forget_threads() -> None:
    """A forked child has its parent's pool, but none of the threads that would run its tasks."""
    _this_thread.pool = None
    _serial_blas.reset()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forget_threads)


def _mark_as_worker(abandoned: threading.Event) -> None:
    _this_thread.abandoned = abandoned


@contextmanager
def one_thread() -> Iterator[None]:
    """For a task on someone else's worker, beside which others run.

    That holds OpenMP too, whose GNU runtime hangs if it spreads out after a fork.
    """
    before = getattr(_this_thread, "abandoned", None)
    _this_thread.abandoned = threading.Event()
    try:
        with foreign_threads():
            yield
    finally:
        _this_thread.abandoned = before


@contextmanager
def foreign_threads() -> Iterator[None]:
    """For another library's OpenMP, which must not spread out on a worker, nor its BLAS at all."""
    is_worker = getattr(_this_thread, "abandoned", None) is not None
    with _serial_blas, _openmp(len(sys.modules)).limit(limits=1 if is_worker else None):
        yield


@contextmanager
def workers() -> Iterator[ThreadPoolExecutor]:
    """One pool for all the maps inside. No thread outlives the call, so forking stays safe."""
    if getattr(_this_thread, "pool", None):
        yield _this_thread.pool
        return
    with _serial_blas:
        abandoned = threading.Event()
        pool = ThreadPoolExecutor(thread_count(), "fivesigma", _mark_as_worker, (abandoned,))
        _this_thread.pool = pool
        try:
            yield pool
        finally:
            _this_thread.pool = None
            abandoned.set()
            pool.shutdown(cancel_futures=True)


def threaded_map[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item], label: str = "Summing pairs"
) -> Iterator[Output]:
    """`map` on all cores. Ctrl-C waits for the innermost running tasks, so keep those short."""
    if abandoned := getattr(_this_thread, "abandoned", None):  # a map inside a task is serial
        for item in items:
            if abandoned.is_set():
                raise CancelledError
            yield function(item)
        return
    if len(items) <= 1:
        yield from map(function, items)
        return
    with progress(label, len(items)) as advance:
        for output in _in_order(function, items):
            advance(1)
            yield output


def threaded_each[Item](
    function: Callable[[Item], None], items: Sequence[Item], label: str = "Summing pairs"
) -> None:
    """`threaded_map` for tasks that each fill their own part of an array."""
    deque(threaded_map(function, items, label), maxlen=0)


def _in_order[Item, Output](
    function: Callable[[Item], Output], items: Sequence[Item]
) -> Iterator[Output]:
    count = thread_count()
    if count == 1:
        yield from map(function, items)
        return
    with workers() as pool:
        running: deque[Future[Output]] = deque()
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > 2 * count:  # bounds the memory held by finished tasks
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
