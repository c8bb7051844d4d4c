"""Is the largest pull against a prediction calibrated, and does it find one bad bin?"""

from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from validation.harness import Table, toys

MEANS = {
    "5 full bins": np.geomspace(2000, 500, 5),
    "30 bins of 300 to 0.01": np.geomspace(300, 0.01, 30),
}


def _null(name, compare, rng):
    return fs.pull_test(rng.poisson(MEANS[name]), MEANS[name], compare=compare, rng=rng).pvalue


def _fitted(rng):
    x = rng.normal(size=300)
    options = {"test": "largest_pull", "bins": 8, "method": fs.Toys(19), "rng": rng}
    return fs.gof_test(x, fs.fit(stats.norm, x), **options).pvalue


def _one_bad_bin(rng):
    means = np.full(1000, 100.0)
    counts = rng.poisson(means + 60 * (np.arange(1000) == 0))
    return [
        test(counts, means, compare="rate", rng=rng).pvalue
        for test in (fs.pull_test, fs.pearson_test)
    ]


def run(count):
    table = Table(
        f"`pull_test`, true nulls rejected ({count:,} toys)", "bins", "compare", "at 5%", "at 1%"
    )
    for name in MEANS:
        for compare in ("rate", "shape"):
            table.rates(
                name, compare, pvalues=toys(name + compare, partial(_null, name, compare), count)
            )
    table = Table(f"`gof_test`'s largest pull, of a fit ({count // 5} toys)", "model", "at 5%")
    table.rates("Gaussian", pvalues=toys("fitted pull", _fitted, count // 5), levels=(0.05,))
    table = Table(
        f"One of 1,000 bins 60% high ({count // 10} toys)", "`pull_test` at 1%", "`pearson_test`"
    )
    found = (toys("one bad bin", _one_bad_bin, count // 10) <= 0.01).mean(axis=0)
    table.row(*(f"{x:.0%}" for x in found), ok=found[0] > 0.7)
