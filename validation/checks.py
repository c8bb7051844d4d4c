"""Do bootstrap intervals cover, and does `check_uniform` name Barlow's shapes?"""

from functools import partial

import numpy as np

import fivesigma as fs
from validation.harness import Table, is_binomial, toys

LEVEL = 0.9
SIZE = 300
# The shift and width of the pulls, and the share of background among them.
SHAPES = {
    "right": ("flat", 0.0, 1.0, 0.0),
    "prediction wrong by 0.7σ": ("low", 0.7, 1.0, 0.0),
    "errors 20% too small": ("low", 0.0, 1.25, 0.0),
    "errors 25% too large": ("high", 0.0, 0.8, 0.0),
    "5% background": ("spike", 0.0, 1.0, 0.05),
    "wrong by 2σ, errors inflated to match": ("masked", 2 / 5**0.5, 1 / 5**0.5, 0.0),
}


def barlow_pvalues(shift, width, background, count, rng):
    pulls = np.where(rng.random(count) < background, 6.0, rng.normal(shift, width, count))
    return fs.prob(pulls**2, 1)


def _covers(kind, rng):
    x = rng.exponential(size=SIZE)
    if kind == "weighted":
        sample = fs.Sample(x, weights=rng.uniform(0.2, 2, SIZE))
    else:
        sample = (
            fs.Sample(np.tile(x, 2), groups=np.tile(np.arange(SIZE), 2)) if kind == "grouped" else x
        )
    result = fs.bootstrap(
        sample, np.average if kind == "weighted" else np.mean, n=399, cl=LEVEL, rng=rng
    )
    return [interval.lower < 1 < interval.upper for interval in (result.percentile, result.bca)]


def _ratio_covers(paired, rng):
    x, y = rng.exponential(size=(2, SIZE))
    pair = (x, (x + y) / 2) if paired else (x, y[: SIZE // 2])
    result = fs.bootstrap(
        pair, lambda a, b: a.mean() / b.mean(), paired=paired, n=399, cl=LEVEL, rng=rng
    )
    return [interval.lower < 1 < interval.upper for interval in (result.percentile, result.bca)]


def _uniform(count, draws, rng):
    pvalues = (
        rng.random(count) if draws is None else rng.integers(1, draws + 2, count) / (draws + 1)
    )
    return fs.check_uniform(pvalues).pvalue


def _diagnosis(shape, rng):
    return fs.check_uniform(barlow_pvalues(*shape, 2000, rng)).diagnosis


def _correlated(rng):
    covariance = 0.7 ** np.abs(np.subtract.outer(np.arange(6), np.arange(6)))
    return fs.covariance_chi2(
        rng.multivariate_normal(np.zeros(6), covariance), 0, covariance
    ).pvalue


def run(count):
    title = f"Coverage at {LEVEL:.0%}, mean of {SIZE} exponentials ({count // 2:,} toys)"
    table = Table(title, "events", "percentile", "BCa")
    kinds = {kind: partial(_covers, kind) for kind in ("plain", "weighted", "grouped")}
    kinds["ratio to a second sample"] = partial(_ratio_covers, False)
    kinds["ratio to a paired sample"] = partial(_ratio_covers, True)
    for kind, toy in kinds.items():
        covered = toys(f"bootstrap {kind}", toy, count // 2).sum(axis=0)
        ok = all(is_binomial(k, count // 2, LEVEL) for k in covered)
        table.row(kind, *(f"{k / (count // 2):.1%}" for k in covered), ok=ok)
    table = Table(f"True nulls rejected ({count:,} toys)", "check", "at 5%", "at 1%")
    for size, draws in ((50, None), (2000, None), (2000, 199)):
        name = f"`check_uniform`, {size:,} p-values" + (f" from {draws} draws" if draws else "")
        table.rates(name, pvalues=toys(name, partial(_uniform, size, draws), count))
    table.rates("`covariance_chi2`", pvalues=toys("covariance", _correlated, count))
    table = Table(f"Diagnosis of 2,000 p-values ({count // 10} toys)", "fault", "wanted", "given")
    for name, (wanted, *shape) in SHAPES.items():
        right = np.mean(toys(name, partial(_diagnosis, shape), count // 10) == wanted)
        table.row(name, wanted, f"{right:.0%}", ok=right >= 0.9)
