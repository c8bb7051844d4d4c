"""What the commands that test share: their workers, and how they report."""

import shlex
import signal
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from fivesigma.core.errors import InputError, positive_number, whole_number
from fivesigma.core.spreading import ExecutorLike

SIGNIFICANT = 1
_MAX_WORKERS = 1024
_CONNECTION_SECONDS = 10


@contextmanager
def executor_for(options: Namespace) -> Iterator[ExecutorLike]:
    """It also checks the threshold, before any work is done."""
    threshold = getattr(options, "fail_above", None)
    if threshold is not None and positive_number("--fail-above", threshold) > 9:
        raise InputError("--fail-above takes up to 9, since larger significances are only bounds.")
    if options.workers is not None and options.scheduler is not None:
        raise InputError("give --workers or --scheduler, not both.")
    if options.workers is not None:
        with _processes(whole_number("--workers", options.workers, 1, _MAX_WORKERS)) as pool:
            yield pool
    elif options.scheduler is not None:
        with _client(options.scheduler) as client:
            yield client
    else:
        yield None


@contextmanager
def _processes(count: int) -> Iterator[ExecutorLike]:
    """Ctrl-C is left to this process, which then does not wait for the tasks that are running."""
    from concurrent.futures import ProcessPoolExecutor
    from multiprocessing import active_children, get_context

    others, deaf = set(active_children()), (signal.SIGINT, signal.SIG_IGN)
    with ProcessPoolExecutor(count, get_context("spawn"), signal.signal, deaf) as pool:
        try:
            yield pool
        except KeyboardInterrupt:
            for worker in set(active_children()) - others:
                worker.terminate()
            raise


def _client(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask; run pip install distributed.") from None
    try:
        return Client(address, timeout=_CONNECTION_SECONDS)
    except (OSError, ValueError) as error:
        raise InputError(
            f"no Dask scheduler answers at {address} ({error}); check the address."
        ) from None


def command_line(options: Namespace, seed: int | None) -> str:
    """That repeats this run."""
    seeded = ["--seed", str(seed)] if options.seed is None and seed is not None else []
    return shlex.join(["fivesigma", *options.arguments, *seeded])


def printed[Outcome: Any](
    result: Outcome, options: Namespace, notes: Sequence[str] = ()
) -> Outcome:
    settings = {"command": command_line(options, result.seed), **result.settings}
    result = replace(result, notes=(*notes, *result.notes), settings=settings)
    print(result.to_json(draws=False) if options.json else result, flush=True)
    return result


def status(result: Any, options: Namespace) -> int:
    if options.fail_above is None:
        return 0
    if result.sigma > options.fail_above:
        return SIGNIFICANT
    if result.is_bound:
        raise InputError(
            f"p is only a bound, which cannot decide --fail-above {options.fail_above:g}; take "
            "more draws or --method tilted, or lower the threshold."
        )
    return 0
