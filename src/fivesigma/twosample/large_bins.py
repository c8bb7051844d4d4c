"""Binned tests of histograms with too many entries to resample as events."""

import math

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.chi_square import deviance_roots, log_prob
from fivesigma.core.histograms import Histogram
from fivesigma.null.spectral import within_bound
from fivesigma.null.statistic import Tail
from fivesigma.twosample.pulls import log_any, predicted_variances, pull_errors

# Effective entries that each sample must expect in a bin for its pull to be Gaussian to 10σ.
_GAUSSIAN_ENTRIES = 1000


def gaussian_bins(
    a: Histogram, b: Histogram, is_largest: bool, rng: np.random.Generator
) -> tuple[float, Tail, Floats]:
    """χ² or the largest pull, its tail, and the pulls, which are NaN where a bin is empty."""
    filled = a.squares + b.squares > 0
    shares = [each.sums[filled] / each.sums.sum() for each in (a, b)]
    variances = [each.squares[filled] / each.sums.sum() ** 2 for each in (a, b)]
    difference, variance = _gaussian_differences(shares, variances, rng)
    pooled = np.average(shares, axis=0, weights=[1 / each.sum() for each in variances])
    pulls, count = np.full(filled.shape, np.nan), int(filled.sum())
    pulls[filled] = difference / pull_errors(variance, pooled)
    if is_largest:
        statistic = float(np.nanmax(np.abs(pulls)))
        log_each = np.array([math.log(2) + special.log_ndtr(-statistic)])
        log_pvalue = log_any(log_each, np.array([count if count > 2 else 1]))
    else:  # the best common normalisation takes exactly one degree of freedom
        taken = pooled * (difference * pooled / variance).sum() / (pooled**2 / variance).sum()
        statistic = float(((difference - taken) ** 2 / variance).sum())
        log_pvalue = log_prob(statistic, max(1, count - 1))
    return statistic, within_bound(Tail.from_log(log_pvalue, 0.0, "asymptotic")), pulls


def _gaussian_differences(
    shares: list[Floats], variances: list[Floats], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each bin's difference and its variance. A sparse bin's is made Gaussian, at the same p."""
    from scipy.stats import binom

    difference, variance = shares[0] - shares[1], variances[0] + variances[1]
    # Where negative weights all but cancel, a content is no count, and its own error stands.
    is_count = np.all(
        [(s >= 0) & (2 * s * s >= v) for s, v in zip(shares, variances, strict=True)], 0
    )
    sides = [(s[is_count], v[is_count]) for s, v in zip(shares, variances, strict=True)]
    variance[is_count] = predicted_variances(sides)
    sizes = [np.where(v > 0, v / np.where(s > 0, s, 1), v.sum() / s.sum()) for s, v in sides]
    first, second = (np.rint(s / size) for (s, _), size in zip(sides, sizes, strict=True))
    total, chance = first + second, sizes[1] / (sizes[0] + sizes[1])
    is_sparse = total * np.minimum(chance, 1 - chance) < _GAUSSIAN_ENTRIES
    first, total, chance = first[is_sparse], total[is_sparse], chance[is_sparse]
    null, level = binom(total, chance), rng.random(len(total))
    below = null.cdf(first - 1) + level * null.pmf(first)
    above = null.sf(first) + (1 - level) * null.pmf(first)
    scores = np.where(below < above, special.ndtri(below), -special.ndtri(above))
    far = deviance_roots(first, total * chance) - deviance_roots(
        total - first, total * (1 - chance)
    )
    rows = np.flatnonzero(is_count)[is_sparse]
    difference[rows] = np.where(np.isfinite(scores), scores, far / 2**0.5) * np.sqrt(variance[rows])
    return difference, variance
