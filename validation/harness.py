"""Running toys on all cores, and judging and printing what they give."""

import os
import zlib
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial
from multiprocessing import get_context

import numpy as np
from scipy import stats
from threadpoolctl import threadpool_limits

# A row fails if chance would give it less often than this: about 3σ, as there are many rows.
UNLIKELY = 0.002


def _use_one_thread():
    os.environ["OMP_NUM_THREADS"] = "1"
    threadpool_limits(1)


@cache
def _pool():
    workers = int(os.environ.get("OMP_NUM_THREADS", 0)) or None
    return ProcessPoolExecutor(workers, get_context("spawn"), initializer=_use_one_thread)


def parallel(function, items):
    return list(_pool().map(function, items, chunksize=max(1, min(200, len(items) // 16))))


def generator(name, index=0):
    """Seeds come from the study's name, so none is ever picked."""
    return np.random.default_rng([zlib.crc32(name.encode()), index])


def _one_toy(function, name, index):
    return function(generator(name, index))


def toys(name, function, count):
    """function(rng) for `count` independent generators."""
    return np.array(parallel(partial(_one_toy, function, name), range(count)))


def is_binomial(successes, trials, rate):
    return stats.binomtest(int(successes), trials, rate).pvalue >= UNLIKELY


def covers(successes, trials, rate):
    """At least this often."""
    return stats.binom.cdf(successes, trials, rate) >= UNLIKELY


class Table:
    """Markdown, printed as it goes."""

    failures = 0

    def __init__(self, title, *header):
        print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)

    def row(self, *cells, ok=True):
        Table.failures += not ok
        print(f"| {' | '.join(map(str, cells))} |{'' if ok else ' FAILED'}", flush=True)

    def rates(self, *cells, pvalues, levels=(0.05, 0.01)):
        counts = [(pvalues <= level).sum() for level in levels]
        ok = all(is_binomial(k, len(pvalues), x) for k, x in zip(counts, levels, strict=True))
        self.row(*cells, *(f"{100 * k / len(pvalues):.2f}%" for k in counts), ok=ok)
