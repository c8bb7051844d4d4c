"""Running one job's parts on a user's executor, with results in a fixed order."""

import pickle
import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from fivesigma.core.errors import InputError
from fivesigma.core.threads import one_thread, workers

# A `concurrent.futures` executor or a Dask client.
ExecutorLike = Any

# Parts in flight. Enough for a farm, and few enough that finished ones are soon saved.
_WINDOW = 1024
_KEPT_JOBS = 2

_current: ContextVar[ExecutorLike] = ContextVar("executor", default=None)
_jobs: dict[str, Callable[[Any], Any]] = {}  # on a worker
_jobs_lock = threading.Lock()


@contextmanager
def running_on(executor: ExecutorLike, limit_threads: bool = True) -> Iterator[None]:
    """For the body of a public call. None keeps the executor of a call further out."""
    if executor is not None and not (isinstance(executor, Executor) or _is_dask(executor)):
        raise InputError(
            f"executor={executor!r} must be a concurrent.futures executor or a Dask client."
        )
    token = _current.set(_current.get() if executor is None else executor)
    try:
        with workers() if limit_threads else nullcontext():
            yield
    finally:
        _current.reset(token)


def has_executor() -> bool:
    return _current.get() is not None


def spread[Item, Output](job: Callable[[Item], Output], items: Sequence[Item]) -> Iterator[Output]:
    """`map`. A single item runs here, where it may spread its own work."""
    executor = _current.get()
    if executor is None or len(items) <= 1:
        yield from map(job, items)
    elif isinstance(executor, ThreadPoolExecutor):
        yield from _in_order(lambda item: executor.submit(_alone, job, item), items)
    elif _is_dask(executor):
        yield from _on_dask(executor, _pickled(job), items)
    else:
        yield from _on_processes(executor, _pickled(job), items)


def _is_dask(executor: ExecutorLike) -> bool:
    return hasattr(executor, "scheduler_info") and hasattr(executor, "submit")


def _pickled(job: Callable[[Any], Any]) -> bytes:
    import cloudpickle  # it takes lambdas and closures, which pickle does not

    try:
        return bytes(cloudpickle.dumps(job))
    except (TypeError, AttributeError, pickle.PicklingError) as error:
        raise InputError(
            f"a function of yours cannot be sent to the workers ({error}); let it open files and "
            "make locks itself, or use a ThreadPoolExecutor."
        ) from None


def _in_order[Item](submit: Callable[[Item], Any], items: Sequence[Item]) -> Iterator[Any]:
    running: deque[Any] = deque()
    try:
        for item in items:
            running.append(submit(item))
            if len(running) >= _WINDOW:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        for future in running:
            future.cancel()


def _alone[Item, Output](job: Callable[[Item], Output], item: Item) -> Output:
    """A forked worker has a copy of the executor, on which nothing that it submits would run."""
    token = _current.set(None)
    try:
        with one_thread():
            return job(item)
    finally:
        _current.reset(token)


def _run(key: str, payload: bytes | None, item: Any) -> tuple[bool, Any]:
    """On a worker: whether it had the job, and the output."""
    with _jobs_lock:
        if key not in _jobs and payload is not None:
            _jobs[key] = pickle.loads(payload)
            for stale in list(_jobs)[:-_KEPT_JOBS]:
                del _jobs[stale]
        job = _jobs.get(key)
    return job is not None, None if job is None else _alone(job, item)


def _on_dask(client: ExecutorLike, payload: bytes, items: Sequence[Any]) -> Iterator[Any]:
    # The result of a task, unlike scattered data, is made again if its worker dies.
    key = uuid.uuid4().hex
    shared = client.submit(bytes, payload, key=f"fivesigma-data-{key}")
    for _, output in _in_order(lambda i: client.submit(_run, key, shared, i, pure=False), items):
        yield output


def _on_processes(executor: Executor, payload: bytes, items: Sequence[Any]) -> Iterator[Any]:
    """No worker can be addressed, so the data goes only with parts that a worker sent back."""
    key = uuid.uuid4().hex
    ahead = 2 * (getattr(executor, "_max_workers", None) or 8)
    pending = deque(items)
    running: deque[tuple[Any, Any]] = deque()
    try:
        while pending or running:
            while pending and len(running) < ahead:
                item = pending.popleft()
                is_first = len(items) - len(pending) <= ahead // 2
                running.append(
                    (item, executor.submit(_run, key, payload if is_first else None, item))
                )
            item, future = running.popleft()
            is_done, output = future.result()
            yield output if is_done else executor.submit(_run, key, payload, item).result()[1]
    finally:
        for _, future in running:
            future.cancel()
