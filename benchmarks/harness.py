"""Timing two things side by side, each in a fresh process so that its peak memory is its own."""

import resource
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context

# After the first run, which fills caches: repeat until this many runs or seconds.
RUNS, SECONDS = 9, 3.0


@dataclass(frozen=True)
class Timing:
    seconds: float
    gigabytes: float = 0.0


def best_time(call):
    call()
    times = []
    while len(times) < RUNS and sum(times) < SECONDS:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def _measure(prepare, arguments, once):
    call, start = prepare(*arguments), time.perf_counter()
    seconds = (call(), time.perf_counter() - start)[1] if once else best_time(call)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return Timing(seconds, peak / (1e9 if sys.platform == "darwin" else 1e9 / 1024))


def in_a_process(function, *arguments):
    with ProcessPoolExecutor(1, mp_context=get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def timed(prepare, *arguments, once=False):
    """`prepare(*arguments)` makes the input, and returns the call to time, `once` if long."""
    return in_a_process(_measure, prepare, arguments, once)


def timed_python(*arguments):
    command = [sys.executable, *map(str, arguments)]
    return Timing(best_time(lambda: subprocess.run(command, check=True, capture_output=True)))


def header():
    print("| work | fivesigma | baseline | ratio | target | met |\n|---|---|---|---|---|---|")


def row(work, ours, baseline, *, faster=None, slower=None, gigabytes=None):
    """`faster` is the least speed-up wanted, or `slower` the most slow-down allowed."""
    ratio = ours.seconds / baseline.seconds
    shown = f"{1 / ratio:.1f}× faster" if ratio < 1 else f"{ratio:.2f}× the time"
    target = f"≥ {faster}× faster" if faster else f"≤ {slower}× the time" if slower else "none"
    met = ratio <= (1 / faster if faster else slower or ratio)
    cells = [f"{timing.seconds:.3g} s" for timing in (ours, baseline)]
    if gigabytes:
        cells = [f"{c}, {t.gigabytes:.2f} GB" for c, t in zip(cells, (ours, baseline), strict=True)]
        target, met = f"{target}, < {gigabytes} GB", met and ours.gigabytes < gigabytes
    verdict = "" if target == "none" else "yes" if met else "NO"
    print(f"| {work} | {' | '.join(cells)} | {shown} | {target} | {verdict} |", flush=True)
