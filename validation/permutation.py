"""Is `permutation_test` calibrated by default, and does it see a difference of either sign?"""

from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from validation.harness import Table, covers, toys

DRAWS = 199
SIZES = (40, 120)
STATISTICS = {
    "difference of means": lambda x, y: x.mean() - y.mean(),
    "its absolute value": lambda x, y: abs(x.mean() - y.mean()),
    "minus that": lambda x, y: -abs(x.mean() - y.mean()),
    "difference of sums": lambda x, y: x.sum() - y.sum(),
    "ratio of variances": lambda x, y: x.var() / y.var(),
}


def _pvalue(name, x, y, rng):
    return fs.permutation_test(x, y, STATISTICS[name], method=fs.Permutation(DRAWS), rng=rng).pvalue


def _null(name, rng):
    return _pvalue(name, *(rng.exponential(size=n) for n in SIZES), rng)


def _changed(name, change, rng):
    """With the verdict of the textbook test, which is the best for Gaussians."""
    x, y = (rng.normal(size=n) for n in SIZES)
    if "variances" in name:
        x *= np.exp(0.8 * change)
        tail = stats.f.sf(x.var(ddof=1) / y.var(ddof=1), len(x) - 1, len(y) - 1)
        best = 2 * min(tail, 1 - tail)
    else:
        x += change
        best = stats.ttest_ind(x, y).pvalue
    return _pvalue(name, x, y, rng) <= 0.05, best <= 0.05


def _far(sign, rng):
    x, y = np.arange(60) < 44, np.arange(60) < 16
    return fs.permutation_test(*(x, y)[::sign], STATISTICS["difference of means"], rng=rng).pvalue


def run(count):
    title = f"`permutation_test` by default, 40 + 120 exponentials ({count:,} toys)"
    table = Table(title, "statistic", "at 5%", "at 1%")
    for name in STATISTICS:
        table.rates(name, pvalues=toys(f"permutation {name}", partial(_null, name), count))
    few = count // 8
    title = f"Its power at 5%, and that of the t or F test, for Gaussians ({few:,} toys)"
    table = Table(title, "statistic", "a lower or narrower", "a higher or wider")
    for name in STATISTICS:
        found = [toys(f"{name} {x}", partial(_changed, name, x), few).sum(0) for x in (-0.5, 0.5)]
        ok = all(covers(own, few, 0.9 * best / few) for own, best in found)
        table.row(name, *(f"{own / few:.0%} ({best / few:.0%})" for own, best in found), ok=ok)
    exact = 2 * stats.hypergeom.sf(43, 120, 60, 60)
    table = Table(f"Its far tail, where p = {exact:.3g} (8 seeds)", "side", "mean p / exact")
    for side, sign in (("upper", 1), ("lower", -1)):
        ratios = toys(f"far {side}", partial(_far, sign), 8) / exact
        error = stats.sem(ratios)
        ok = abs(ratios.mean() - 1) < 4.8 * error  # Student's t, at the harness's level
        table.row(side, f"{ratios.mean():.2f} ± {error:.2f}", ok=ok)
