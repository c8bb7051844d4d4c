"""Is a weighted far tail right? A few heavy events must never fake 5σ."""

from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from validation import models
from validation.harness import UNLIKELY, Table, parallel, toys

# Events in each sample, the region's true share, and its share in the simulation.
TWO_POINTS = (
    (1000, 0.05, 0.02),
    (1000, 0.2, 0.02),
    (1000, 0.05, 0.2),
    (1000, 0.3, 0.25),
    (300, 0.3, 0.1),
    (500, 0.1, 0.02),
)
TOY_CASES = {
    "25% negative weights, 200 against 100": partial(models.negative_weights, n_a=200, n_b=100),
    "reweighted, shifted by 2σ, 200 each": partial(models.reweighted, shift=2.0, n=200),
    "a stripe undersampled 5 times, 200 each": partial(models.heavy_stripe, n=200),
}
LEVELS = (1e-2, 1e-3, 1e-4)


def _rejections_given_b(case, level, count_b):
    """P(reject | this count in the simulation), and the part of it that is marked as a bound."""
    n, fraction, simulated = case
    in_a = stats.binom(n, fraction)
    balanced = min(round(count_b * fraction / simulated), n)

    def result(count_a):
        samples = models.two_points(count_a, count_b, *case)
        quick = fs.energy_test(*samples, method=fs.Asymptotic(), rng=count_a)
        is_close = abs(quick.sigma - 5) < 1
        return fs.energy_test(*samples, rng=count_a) if is_close else quick

    total = np.zeros(2)
    for far, tail in ((in_a.ppf(1e-13), in_a.cdf), (in_a.isf(1e-13), lambda k: in_a.sf(k - 1))):
        is_upper = tail != in_a.cdf
        near, far = balanced, int(far)
        if (far <= near if is_upper else far >= near) or (found := result(far)).pvalue > level:
            continue
        while abs(far - near) > 1:  # p falls steadily away from balance
            middle = (far + near) // 2
            if (tried := result(middle)).pvalue <= level:
                far, found = middle, tried
            else:
                near = middle
        total += tail(far) * np.array([1, found.is_bound])
    return total * stats.binom.pmf(count_b, n, simulated)


def at_two_points():
    level = fs.pvalue(5)
    table = Table(
        "Events at two points, all outcomes enumerated",
        "events",
        "true share",
        "simulated share",
        "rate of 5σ ÷ 2.9e-7",
        "marked as bounds",
        "chance of no simulated event",
    )
    for case in TWO_POINTS:
        in_b = stats.binom(case[0], case[2])
        # With no simulated event in the region, nothing in the input tells of its weight.
        counts = range(max(1, int(in_b.ppf(1e-9))), int(in_b.isf(1e-9)) + 1)
        rate, bounds = np.sum(parallel(partial(_rejections_given_b, case, level), counts), axis=0)
        marked = bounds / rate if rate else 1.0
        ok = rate <= 2 * level and (rate >= level / 2 or marked > 0.5)
        table.row(*case, f"{rate / level:.2g}", f"{marked:.0%}", f"{in_b.pmf(0):.1g}", ok=ok)


def _pvalue(model, rng):
    a, b = model(rng)
    options = {"kernel": fs.kernels.Gaussian(0.7), "rng": int(rng.integers(2**32))}
    try:
        result = fs.energy_test(a, b, method=fs.Multiplier(39), **options)
    except fs.InputError:  # too few effective events: refused, so not rejected
        return 1.0, False
    if result.pvalue <= 3 / 40:  # the others are far from every level
        result = fs.energy_test(a, b, **options)
    return result.pvalue, result.is_bound


def run(count):
    at_two_points()
    in_toys(30 * count)


def in_toys(count):
    header = [f"rate ÷ {level:g}" for level in LEVELS]
    table = Table(f"Weighted tails ({count:,} toys)", "true null", *header, "marked as bounds")
    for name, model in TOY_CASES.items():
        pvalues, is_bound = toys(name, partial(_pvalue, model), count).T
        hits = np.array([(pvalues <= level).sum() for level in LEVELS])
        expected = count * np.array(LEVELS)
        marked = is_bound[pvalues <= LEVELS[1]].mean() if hits[1] else 1.0
        too_many = stats.poisson.sf(hits - 1, 2 * expected).min() < UNLIKELY
        too_few = stats.poisson.cdf(hits, expected / 2).min() < UNLIKELY
        cells = [
            f"{k / e:.2f} ± {max(k, 1) ** 0.5 / e:.2f}" for k, e in zip(hits, expected, strict=True)
        ]
        table.row(name, *cells, f"{marked:.0%}", ok=not too_many and (marked > 0.5 or not too_few))
