"""Tests of rounded values and of counts: no false discovery, and no misfit hidden."""

from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from validation.fit_models import falling
from validation.harness import Table, covers, toys

EVENTS = 50_000


def _tail(tau=5.0):
    return fs.Model(falling, [(20, 45)], {"tau": tau})


def _cut_after(rng, step, is_strict=True, count=EVENTS):
    m = np.round((15 + rng.exponential(5, 3 * count)) / step) * step
    return m[((m > 20) if is_strict else (m >= 20)) & (m <= 45)]


def _normal(rng, digits, bins):
    return np.histogram(rng.normal(size=EVENTS).round(digits), bins, (-3, 3))


def _dented(rng, share):
    counts, edges = np.histogram(_tail().generate(EVENTS, rng=rng), 50, (20, 45))
    counts[0] = rng.binomial(counts[0], share)
    return counts, edges


def _lifetimes(rng, count):
    return np.round(2 * rng.exponential(size=count)) / 2


# Each is (data, model, whether it is fitted, test).
RIGHT = {
    "5,000 lifetimes to 0.5, fitted, AD": (
        partial(_lifetimes, count=5000),
        stats.expon(scale=1.3),
        True,
        "ad",
    ),
    "10,000 to 1, cut at ≥ 20, fitted, χ²": (
        partial(_cut_after, step=1, is_strict=False, count=10_000),
        _tail(6),
        True,
        "chi2",
    ),
    "5,000 to 1, cut at > 20, fixed, AD": (
        partial(_cut_after, step=1, count=5000),
        _tail(),
        False,
        "ad",
    ),
    "histogram, to 0.1, cut at > 20, fitted": (
        lambda rng: np.histogram(_cut_after(rng, 0.1), 50, (20, 45)),
        _tail(6),
        True,
        None,
    ),
    "histogram, to 0.1, bins of 0.2, fixed": (
        partial(_normal, digits=1, bins=30),
        stats.norm(0, 1),
        False,
        None,
    ),
    "histogram, to 0.01, bins of 0.125, fitted": (
        partial(_normal, digits=2, bins=48),
        stats.norm(0, 1),
        True,
        None,
    ),
    "histogram, not rounded, fitted": (
        partial(_normal, digits=15, bins=30),
        stats.norm(0, 1),
        True,
        None,
    ),
    "2,000 Poisson counts, fitted, χ²": (
        lambda rng: rng.poisson(3, 2000),
        stats.poisson(2),
        True,
        "chi2",
    ),
    "2,000 Poisson counts, fitted, AD": (
        lambda rng: rng.poisson(3, 2000),
        stats.poisson(2),
        True,
        "ad",
    ),
}
WRONG = {
    "to 1, cut at > 20; lifetime 5% off": (partial(_cut_after, step=1), _tail(5.25), False, "ad"),
    "histogram, to 0.1; width 5% off": (
        partial(_normal, digits=1, bins=30),
        stats.norm(0, 1.05),
        False,
        None,
    ),
    "histogram, not rounded; shifted by 0.1": (
        partial(_normal, digits=15, bins=30),
        stats.norm(0.1, 1),
        False,
        None,
    ),
    "histogram, not rounded; 30% of the first bin lost": (
        partial(_dented, share=0.7),
        _tail(),
        True,
        None,
    ),
    "binomial counts as Poisson": (
        lambda rng: rng.binomial(10, 0.3, 5000),
        stats.poisson(2),
        True,
        "chi2",
    ),
}


def _pvalue(case, rng):
    """NaN if it is refused."""
    make, model, is_fitted, test = (RIGHT | WRONG)[case]
    data = make(rng)
    try:
        return fs.gof_test(
            data, fs.fit(model, data) if is_fitted else model, test=test, rng=rng
        ).pvalue
    except fs.InputError:
        return np.nan


def run(count):
    count //= 2
    table = Table(f"The right model ({count:,} toys)", "data", "refused", "at 5%", "at 1%")
    for case in RIGHT:
        pvalues = toys(f"rounded {case}", partial(_pvalue, case), count)
        table.rates(case, np.isnan(pvalues).sum(), pvalues=np.nan_to_num(pvalues))
    count //= 5
    table = Table(f"A wrong model ({count:,} toys)", "data", "refused", "over 3σ")
    for case in WRONG:
        pvalues = toys(f"rounded {case}", partial(_pvalue, case), count)
        found, refused = (pvalues < 0.00135).sum(), np.isnan(pvalues).sum()
        table.row(case, refused, f"{found / count:.1%}", ok=covers(found + refused, count, 0.99))
