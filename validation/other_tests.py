"""Are the other tests, and the verdict of `compare`, calibrated: plain, weighted and with ties?"""

from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from validation.harness import UNLIKELY, Table, toys


def _events(kind, dimensions, rng):
    a, b = (rng.normal(size=(n, dimensions)) for n in (300, 200))
    if kind == "25% negative weights":
        return a, fs.Sample(b, weights=np.where(rng.random(len(b)) < 0.25, -1.0, 1.0))
    if kind == "reweighted by 1σ":
        return a, fs.Sample(b + np.eye(dimensions)[0], weights=np.exp(-b[:, 0]))
    if kind == "every event twice":
        ids = np.arange(300) // 2
        return fs.Sample(a[ids], groups=ids), b
    return (np.round(3 * a), np.round(3 * b)) if kind == "heavy ties" else (a, b)


def _mean_gap(x, y):
    return abs(x.mean() - y.mean())


KINDS = ("plain", "25% negative weights", "reweighted by 1σ", "every event twice", "heavy ties")
# The test, its dimensions, and whether it may be cautious, as a statistic with few values is.
TESTS = {
    "Kolmogorov–Smirnov": (fs.ks_test, 1, True),
    "Cramér–von Mises": (fs.cvm_test, 1, False),
    "Anderson–Darling": (fs.ad_test, 1, False),
    "Watson": (partial(fs.watson_test, period=25), 1, False),
    "χ², 10 bins": (fs.chi2_test, 2, False),
    "χ², 150 sparse bins": (partial(fs.chi2_test, bins=150), 2, True),
    "largest pull": (fs.largest_pull_test, 2, True),
    "kNN": (fs.knn_test, 2, False),
}


def _pvalue(test, dimensions, kind, rng):
    return test(*_events(kind, dimensions, rng), rng=rng).pvalue


def _histograms(kind, rng):
    import hist

    filled = []
    for sample in map(fs.Sample, _events(kind, 1, rng)):
        empty = hist.Hist.new.Reg(12, -3, 3).Weight()
        filled.append(empty.fill(sample.values[:, 0], weight=sample.weights))
    return fs.chi2_test(*filled, rng=rng).pvalue


def _own_statistic(kind, rng):
    return fs.permutation_test(
        *_events(kind, 1, rng), _mean_gap, method=fs.Permutation(99), rng=rng
    ).pvalue


def _cell(pvalues, is_cautious):
    alternative = "greater" if is_cautious else "two-sided"
    counts = {level: int((pvalues <= level).sum()) for level in (0.05, 0.01)}
    tests = (stats.binomtest(k, len(pvalues), level, alternative) for level, k in counts.items())
    text = " / ".join(f"{100 * k / len(pvalues):.1f}" for k in counts.values())
    return text, all(test.pvalue >= UNLIKELY for test in tests)


def run(count):
    count //= 2
    table = Table(
        f"Per cent of true nulls rejected at 5% / 1%, 300 + 200 events ({count:,} toys)",
        "test",
        *KINDS,
    )

    def row(name, function, is_cautious, kinds=KINDS, count=count):
        cells = [
            _cell(toys(f"{name} {kind}", partial(function, kind), count), is_cautious)
            if kind in kinds
            else ("", True)
            for kind in KINDS
        ]
        table.row(name, *(text for text, _ in cells), ok=all(ok for _, ok in cells))

    for name, (test, dimensions, is_cautious) in TESTS.items():
        row(name, partial(_pvalue, test, dimensions), is_cautious)
    row("χ² of histograms", _histograms, False, KINDS[:3])
    row("`permutation_test`", _own_statistic, False, (KINDS[0], *KINDS[3:]))
    row(
        f"`compare`, 3 variables ({count // 2} toys)",
        partial(_pvalue, fs.compare, 3),
        True,
        count=count // 2,
    )
