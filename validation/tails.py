"""Are far-tail estimates right, and are their stated errors honest?"""

from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from validation import models
from validation.harness import UNLIKELY, Table, generator, parallel

Gaussian = fs.kernels.Gaussian
PLAIN_DRAWS = 10_000_000
SEEDS = 24
HEADER = ("method", "true p", "mean estimate ÷ true p", "stated error", "scatter")
# Sizes, dimensions, kernel.
CASES = (
    ((500, 500), 2, Gaussian(0.7)),
    ((300, 300), 5, Gaussian(1.5)),
    ((200, 800), 2, Gaussian(0.7)),
    ((500, 500), 2, Gaussian(0.04)),
    ((25, 500), 2, Gaussian(0.3)),
    ((15, 15), 2, fs.kernels.Distance()),
    ((200, 200), 2, None),
    ((200, 200), 5, None),
    ((30, 300), 2, None),
)
# Sizes, and the counts at the first of two points.
TWO_POINTS = (
    ((1000, 1000), (130, 62)),
    ((1000, 1000), (176, 62)),
    ((100, 2000), (19, 90)),
    ((40, 600), (20, 27)),
    ((60, 60), (44, 16)),
    ((60, 60), (52, 9)),
)


def shifted_to(pvalue, sizes, dimensions, kernel, name, method):
    """Samples that differ by the shift at which the test gives about this p-value."""
    a, b = np.split(generator(name).normal(size=(sum(sizes), dimensions)), [sizes[0]])
    low, high = 0.0, 3.0
    for _ in range(12):
        shift = (low + high) / 2
        result = fs.energy_test(a + shift, b, kernel=kernel, method=method, rng=0)
        low, high = (shift, high) if result.pvalue > pvalue else (low, shift)
    return a + shift, b


def _estimate(a, b, kernel, seed):
    result = fs.energy_test(a, b, kernel=kernel, rng=seed)
    return result.pvalue, result.pvalue_error, result.method


def _plain(a, b, kernel, seed):
    draws = PLAIN_DRAWS // 2
    return (
        fs.energy_test(a, b, kernel=kernel, method=fs.Permutation(draws), rng=seed).pvalue
        - 1 / draws
    )


def _compare(table, cells, a, b, kernel, truth, truth_error):
    pvalues, errors, methods = zip(
        *parallel(partial(_estimate, a, b, kernel), range(SEEDS)), strict=True
    )
    mean, scatter = np.mean(pvalues), np.std(pvalues, ddof=1)
    stated = np.sqrt(np.mean(np.square(errors)))
    error = np.hypot(truth_error, scatter / SEEDS**0.5)
    low, high = np.sqrt(stats.chi2(SEEDS - 1).ppf([UNLIKELY / 2, 1 - UNLIKELY / 2]) / (SEEDS - 1))
    ok = abs(mean - truth) <= stats.t(SEEDS - 1).isf(UNLIKELY / 2) * error
    table.row(
        *cells,
        "/".join(sorted(set(methods))),
        f"{truth:.3g}",
        f"{mean / truth:.2f} ± {error / truth:.2f}",
        f"{stated / mean:.1%}",
        f"{scatter / mean:.1%}",
        ok=ok and low <= scatter / stated <= high,
    )


def run(_):
    against_permutations()
    against_hypergeometric()


def against_permutations():
    table = Table(f"Against 1e7 plain permutations ({SEEDS} seeds)", "events", "kernel", *HEADER)
    for sizes, dimensions, kernel in CASES:
        cells = (f"{sizes[0]} + {sizes[1]}, {dimensions}-D", kernel or "default scan")
        a, b = shifted_to(1e-5, sizes, dimensions, kernel, str(cells), fs.Tilted(0.3))
        truth = np.mean(parallel(partial(_plain, a, b, kernel), [SEEDS, SEEDS + 1]))
        _compare(table, cells, a, b, kernel, truth, np.sqrt(truth / PLAIN_DRAWS))


def against_hypergeometric():
    table = Table(f"Against hypergeometric tails ({SEEDS} seeds)", "events", "true σ", *HEADER)
    for sizes, counts in TWO_POINTS:
        a, b = ((np.arange(n) < k).astype(float) for n, k in zip(sizes, counts, strict=True))
        truth = models.hypergeometric_tail(*counts, *sizes)
        cells = (f"{sizes[0]:,} + {sizes[1]:,}", f"{fs.sigma(truth):.1f}")
        _compare(table, cells, a, b, Gaussian(1.0), truth, 0.0)
