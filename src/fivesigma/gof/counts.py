"""Pearson's χ² of counts, less the part that the fitted parameters could take up.

That is the statistic of Dzhaparidze and Nikulin. It is χ²-distributed, with a degree of freedom
less for each parameter, whether the fit was binned or not.
"""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.chi_square import deviance_roots, log_prob
from fivesigma.core.errors import InputError
from fivesigma.core.seeds import Seed
from fivesigma.fitting.rates import BinRates
from fivesigma.fitting.result import Fit
from fivesigma.null.spectral import allowed_error, beyond_draws, within_bound
from fivesigma.null.statistic import Tail

TITLE = "χ² test"
_FEWEST_EXPECTED = 5
_FULL_WEIGHTED_BIN = 10
# Counts to draw: at first, and if few draws reach the data.
_DRAWN_COUNTS = 40_000, 20_000_000


class Table:
    """Counts against a model's shares, and the directions in which the fit moves those."""

    def __init__(
        self,
        counts: Floats,
        shares: Floats,
        slopes: Floats,
        variances: Floats | None = None,
        total: float | None = None,
    ) -> None:
        """With the `total` expected, that is tested too."""
        self._used, self._tests_total = shares > 1e-290, total is not None
        if lost := np.flatnonzero(~self._used & (counts != 0)).tolist():
            raise InputError(
                f"bin {lost[0]} holds {counts[lost[0]]:g} events where the model has none."
            )
        self.counts, self._is_weighted = counts[self._used], variances is not None
        self.expected = shares[self._used] * (counts.sum() if total is None else total)
        self.errors = np.sqrt(self.expected)
        if variances is not None:
            if np.any(self.counts.clip(0) ** 2 <= _FULL_WEIGHTED_BIN * variances[self._used]):
                raise InputError(
                    f"a weighted histogram needs {_FULL_WEIGHTED_BIN} effective events in each "
                    "bin; rebin it, or give the events."
                )
            self.errors *= np.sqrt(variances[self._used] / self.counts)
        directions = (
            np.column_stack([self.expected * (total is None), slopes[self._used] * counts.sum()])
            / self.errors[:, None]
        )
        vectors, sizes, _ = np.linalg.svd(directions, full_matrices=False)
        self._basis = vectors[:, sizes > 1e-4]
        self.ndf = len(self.counts) - self._basis.shape[1]
        if self.ndf < 1:
            raise InputError(f"{len(self.counts)} bins leave no degree of freedom; use more bins.")
        self.statistic = float(self._squares((self.counts - self.expected) / self.errors))

    def _squares(self, residuals: Floats) -> Floats:
        return np.asarray(((residuals - residuals @ self._basis @ self._basis.T) ** 2).sum(axis=-1))

    @property
    def pulls(self) -> Floats:
        pulls = np.full(len(self._used), np.nan)
        pulls[self._used] = (self.counts - self.expected) / self.errors
        return pulls

    def needs_refits(self, fit: Fit | None) -> bool:
        """A limit bends the fit."""
        return fit is not None and bool(fit.at_limit)

    def tail(self, is_asymptotic: bool, seed: Seed) -> Tail:
        log_pvalue = log_prob(self.statistic, self.ndf)
        effective = (self.expected / self.errors) ** 2
        # The first Edgeworth terms for Poisson counts, at the observed value or at 3σ.
        excess = max(self.statistic, special.chdtri(self.ndf, 0.00135)) / self.ndf - 1
        error = float((1 / effective).sum()) * (excess**2 / 8 + 5 * excess**3 / 24)
        is_right = error <= allowed_error(log_pvalue) and effective.min() >= _FEWEST_EXPECTED
        if is_asymptotic or is_right or (self._is_weighted and log_pvalue > math.log(1e-3)):
            tail = Tail.from_log(
                log_pvalue, min(error, 1.0) * min(1, log_pvalue / -6.6) ** 2, "asymptotic"
            )
            note = "The bins hold too few events for this; leave method=None."
            return (
                replace(tail, notes=(note,) * (not is_right))
                if is_asymptotic
                else within_bound(tail)
            )
        if self._is_weighted:
            return within_bound(
                Tail.from_log(min(self.log_bound(), math.log(1e-3)), 0, "asymptotic", 0, True)
            )
        return beyond_draws(self._sampled(seed), self.log_bound)

    def _sampled(self, seed: Seed) -> Tail:
        """The statistic is blind to the parameters, so its draws need no fits."""
        rng, size = seed.generator("counts"), len(self.counts)
        total, shares = round(self.counts.sum()), self.expected / self.expected.sum()
        count = reached = 0
        for wanted in np.clip(np.array(_DRAWN_COUNTS) // size, 1999, 99_999).tolist():
            for part in slices(wanted, (1 << 20) // size + 1, count) if reached < 100 else ():
                shape = (part.stop - part.start, size)
                if self._tests_total:
                    counts = rng.poisson(self.expected, shape)
                else:
                    counts = rng.multinomial(total, shares, shape[0])
                squares = self._squares((counts - self.expected) / self.errors)
                count = part.stop
                reached = reached + int((squares >= self.statistic * (1 - 1e-9)).sum())
        return Tail.from_counts(reached, count)

    def log_bound(self) -> float:
        """From the signed roots of the deviance, whose tails are Gaussian at any count."""
        units = self.errors**2 / self.expected
        counts, expected = self.counts / units, self.expected / units
        roots = deviance_roots(counts, expected)
        inflation = 1 + min(0.2, 1 / (3 * expected.min())) + 0.2 * self._is_weighted
        return log_prob(float(self._squares(roots)) / inflation, self.ndf) + math.log(2)


def share_slopes(rates: BinRates, fit: Fit | None) -> Floats:
    if fit is None:
        return np.zeros((len(rates.bounds), 0))
    return fit.problem.independent_slopes(rates.shares, fit.theta)


def plain_chi2(counts: Floats, shares: Floats) -> Floats:
    expected = np.maximum(shares * (counts.sum() / shares.sum()), 1e-200)
    return np.array([((counts - expected) ** 2 / expected).sum()])
