"""Statistics of the bins' pulls: their sum of squares, and the largest."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.chi_square import log_prob
from fivesigma.null.labels import SignFlips
from fivesigma.null.statistic import Tail, Terms
from fivesigma.twosample.binned import BinnedForm, BinnedStatistic

# With this many bins, they are as good as independent.
_MANY_BINS = 20
# Effective events that the smaller sample is expected to have in a bin.
_FULL_BIN = 10
_RARE_GROUP = 0.1


def pull_errors(variances: Floats, measure: Floats) -> Floats:
    """Of each bin's charge once the totals are matched; infinite where it cannot vary."""
    centred = variances * (1 - 2 * measure) + measure**2 * variances.sum()
    is_free = (variances > 0) & (centred > 1e-12 * variances.sum())
    return np.sqrt(np.where(is_free, centred, np.inf))


def predicted_variances(sides: Sequence[tuple[Floats, Floats]]) -> Floats:
    """Of each bin's difference under the null, from each side's Σ|weight| and Σweight².

    The bin's effective events are shared out as the null has them, so that a sample with no
    event in a bin still has an error there. For unit weights this is Pearson's denominator.
    """
    counts, sizes = [], []
    for sums, squares in sides:
        typical = squares.sum() / sums.sum()
        sizes.append(np.where(squares > 0, squares / np.where(sums > 0, sums, 1), typical))
        counts.append(sums / sizes[-1])
    return np.asarray((counts[0] + counts[1]) * sizes[0] * sizes[1])


def bin_variances(statistic: BinnedStatistic) -> Floats:
    if not isinstance(statistic.labels, SignFlips):
        return statistic.variances
    sides = [(sign * statistic.amplitudes).clip(0) for sign in (1, -1)]
    predicted = predicted_variances([(statistic.sums(a), statistic.sums(a * a)) for a in sides])
    # That depends on which sample the events are from, which flips cannot imitate, and the bias
    # adds up over sparse bins. There the variance is shared out by the count of pooled events.
    shares = np.bincount(statistic.cells, minlength=statistic.count) / len(statistic.cells)
    needed = max(_FULL_BIN, 3 * math.sqrt(np.count_nonzero(shares)))
    # So it is where few heavy events make most of it: a bin that got none would seem too precise.
    carriers = statistic.variances.sum() ** 2 / statistic.squared_variances.sum()
    is_full = shares * min(*statistic.design.effective_sizes, carriers / 2) >= needed
    return np.where(is_full, predicted, shares * statistic.variances.sum())


class ChiSquare(BinnedForm):
    """Σ q²/variance, which for unweighted events is Pearson's χ² of the 2 × bins table."""

    def kernel(self, charges: Floats) -> Floats:
        return charges * self.kernel_diagonal()

    def kernel_diagonal(self) -> Floats:
        return self._inverse_variances

    @cached_property
    def _inverse_variances(self) -> Floats:
        return 1 / np.where(self.variances > 0, bin_variances(self), np.inf)

    @property
    def may_merge(self) -> bool:
        """A group that fills rare bins alone adds a constant to χ², which cells cannot tell."""
        return super().may_merge and (
            self.design.groups is None or float(self.own.max()) < _RARE_GROUP
        )

    @property
    def ndf(self) -> int:
        return int(np.count_nonzero(self.variances)) - 1

    def textbook_log_tail(self, value: float) -> float | None:
        return log_prob(value + self.offset, self.ndf) if self.design.is_plain else None


class LargestPull(BinnedStatistic):
    degree = 1

    @cached_property
    def _errors(self) -> Floats:
        return pull_errors(bin_variances(self), self.measure)

    def of_charges(self, charges: Floats) -> Floats:
        return np.asarray((np.abs(charges) / self._errors).max(axis=1))

    def terms(self, member: int) -> Terms:
        pulls = self.observed_charges / self._errors
        peak = np.abs(pulls).argmax()
        inside = (self.cells == peak) - self.measure[peak]
        return self.design.terms(np.sign(pulls[peak]) * inside)

    def formula(self, is_asked: bool) -> Tail | None:
        is_right = np.count_nonzero(self.variances) >= _MANY_BINS and self.labels.size > 100_000
        return self.far_formula() if is_asked or is_right else None

    def far_formula(self) -> Tail | None:
        """Each bin's exact hypergeometric tails, combined as independent."""
        if not self.design.is_plain:
            return None
        size, filled = self.labels.size, np.isfinite(self._errors)
        marked = round(self.labels.mean * size)
        totals, first, repeats = np.unique(
            np.rint(self.measure[filled] * size), return_index=True, return_counts=True
        )
        reach = (self.observed() - self.tolerance()) * self._errors[filled][first]
        logs = np.array(
            [
                log_hypergeometric_tails(
                    size, marked, int(total), excess * self.labels.deviation * size**0.5
                )
                for total, excess in zip(totals, reach, strict=True)
            ]
        )
        if not len(logs) or filled.sum() == 2:  # two bins mirror each other
            return Tail.from_log(logs.max(initial=-np.inf) if len(logs) else 0.0, 0.0, "exact")
        return Tail.from_log(log_any(logs, repeats), 1 / filled.sum() ** 2, "asymptotic")

    def log_flip_bound(self, value: float) -> float:
        """Bonferroni's, from Gaussian tails. Those of a few flips can be twice as heavy."""
        heights = (value * self._errors / self.flip_deviations(is_cumulative=False)).clip(0, 1e50)
        return float(special.logsumexp(special.log_ndtr(-heights), b=4.0))


def log_any(logs: Floats, repeats: Array) -> float:
    """The chance that any of some independent trials succeeds, from each one's."""
    if (log_sum := float(special.logsumexp(logs, b=repeats))) < -30:
        return log_sum
    return math.log(-math.expm1(repeats @ np.log1p(-np.minimum(np.exp(logs), 1 - 1e-16))))


def log_hypergeometric_tails(size: int, marked: int, total: int, excess: float) -> float:
    """log P(|count − its mean| ≥ excess), for `total` of `size` events of which some are marked."""
    mean, span = total * marked / size, 40 + 10 * math.sqrt(total)
    lowest, highest = max(0, total + marked - size), min(total, marked)
    counts = np.arange(
        max(lowest, int(mean - excess - span)), min(highest, int(mean + excess + span)) + 1
    )
    counts = counts[np.abs(counts - mean) >= excess]

    def log_choose(n: int, k: ArrayLike) -> Floats:
        return np.asarray(
            special.gammaln(n + 1)
            - special.gammaln(np.add(k, 1))
            - special.gammaln(np.subtract(n + 1, k))
        )

    logs = log_choose(marked, counts) + log_choose(size - marked, total - counts)
    return min(0.0, float(np.logaddexp.reduce(logs - log_choose(size, total), initial=-np.inf)))
