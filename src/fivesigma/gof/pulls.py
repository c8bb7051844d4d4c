"""The largest pull of counts against a prediction: is any one bin wrong?

Pulls are signed roots of the deviance, so that sparse bins and full ones compete fairly. The
p-value comes from each bin's exact tails, whatever its count.
"""

import math
from typing import Any

import numpy as np
from scipy import special, stats

from fivesigma.core.arrays import Array, Floats, slices
from fivesigma.core.errors import InputError
from fivesigma.core.seeds import Seed
from fivesigma.null.spectral import LOG_BOUND
from fivesigma.null.statistic import Tail

TITLE = "Largest-pull test"
_DRAWN_COUNTS = 2_000_000
# Beyond this, scipy's upper Poisson tail falls short past 4.5σ, and a pull's is right to 0.2%.
_GAUSSIAN_MEAN = 1e6


class Pulls:
    """With the `total` expected the counts are Poisson; without, their sum is taken as given."""

    def __init__(self, counts: Floats, shares: Floats, total: float | None = None) -> None:
        self._used = shares > 1e-290
        if lost := np.flatnonzero(~self._used & (counts != 0)).tolist():
            raise InputError(
                f"bin {lost[0]} holds {counts[lost[0]]:g} events where the model has none."
            )
        if total is None and self._used.sum() < 2:
            raise InputError("one bin has no shape to test; use more bins.")
        self._sum = round(counts.sum()) if total is None else None
        self._shares = shares[self._used] / shares.sum()
        self._means = (self._shares * (counts.sum() if total is None else total)).clip(1e-290)
        self.pulls = np.full(len(counts), np.nan)
        self.pulls[self._used] = self._of(counts[self._used])
        self.statistic = float(np.nanmax(np.abs(self.pulls)))

    def _of(self, counts: Floats) -> Floats:
        halves = _half_deviance(counts, self._means)
        if self._sum is not None:
            halves += _half_deviance(self._sum - counts, (self._sum - self._means).clip(1e-290))
        return np.asarray(np.sign(counts - self._means) * np.sqrt(2 * halves.clip(0)))

    def _law(self, bins: Any) -> Any:
        if self._sum is None:
            return stats.poisson(self._means[bins])
        return stats.binom(self._sum, self._shares[bins])

    def _first_above(self, pull: float) -> Floats:
        """Each bin's lowest count with a larger pull, by bisection."""
        beyond = np.ceil(self._means + abs(pull) * np.sqrt(self._means) + pull**2) + 2
        low, high = np.zeros(len(beyond)), np.minimum(beyond, (self._sum or np.inf) + 1)
        for _ in range(int(high.max()).bit_length()):
            middle = np.minimum((low + high) // 2, self._sum or np.inf)
            is_above = self._of(middle) > pull
            low, high = np.where(is_above, low, middle + 1), np.where(is_above, middle, high)
        return np.asarray(high)

    def _ends(self) -> tuple[Floats, Floats, Floats]:
        """The counts at which each bin reaches the statistic, below and above, and the chances."""
        reach = min(self.statistic, 30.0) * (1 - 1e-9) - 1e-9
        low, high = self._first_above(-reach) - 1, self._first_above(reach)
        law = self._law(slice(None))
        chances = np.array([law.cdf(low), law.sf(high - 1)])
        if self._sum is None:
            gaussian = special.ndtr(-self._of(high - 0.5))
            chances[1] = np.where(self._means > _GAUSSIAN_MEAN, gaussian, chances[1])
        return low, high, chances

    def log_bound(self) -> float:
        """Bonferroni's."""
        return min(math.log(max(self._ends()[2].sum(), 1e-300)), 0.0)

    def tail(self, seed: Seed) -> Tail:
        low, high, chances = self._ends()
        if (bound := chances.sum()) < math.exp(LOG_BOUND):
            return Tail.from_log(LOG_BOUND, 0.0, "exact", is_bound=True)
        if self._sum is None:
            misses = special.log1p(-np.minimum(chances.sum(axis=0), 1))
            return Tail.from_log(math.log(-math.expm1(misses.sum())), 0.0, "exact")
        rng, size = seed.generator("pulls"), len(low)
        count = int(np.clip(_DRAWN_COUNTS // size, 199, 1999))

        def reached(part: slice) -> Array:
            draws = part.stop - part.start
            if bound < 1:
                counts = self._with_a_bin_out(draws, chances, (low, high), rng)
            else:
                counts = rng.multinomial(self._sum or 0, self._shares, draws)
            return np.asarray(((counts <= low) | (counts >= high)).sum(axis=1))

        bins = np.concatenate([reached(part) for part in slices(count, (1 << 20) // size + 1)])
        if bound >= 1:
            return Tail.from_counts(int(np.count_nonzero(bins)), count)
        # Bonferroni's bound counts an outcome once for each bin that is out in it
        # (Owen, Maximov and Chertkov, Electron. J. Statist. 13 (2019) 231).
        once = 1 / bins
        error = float(once.std() / once.mean() / math.sqrt(count))
        return Tail.from_log(math.log(bound * once.mean()), error, "tilted", count)

    def _with_a_bin_out(
        self, draws: int, chances: Floats, ends: tuple[Floats, Floats], rng: np.random.Generator
    ) -> Array:
        picked = rng.choice(chances.size, draws, p=chances.ravel() / chances.sum())
        is_high, bins = np.divmod(picked, chances.shape[1])
        law, depths = self._law(bins), chances.flat[picked] * (1 - rng.random(draws))
        below, above = (
            np.fmin(law.ppf(depths), ends[0][bins]),
            np.fmax(law.isf(depths), ends[1][bins]),
        )
        own = np.where(is_high, above, below).astype(np.int64)
        others = np.where(np.arange(len(self._shares)) == bins[:, None], 0.0, self._shares)
        counts = rng.multinomial(self._sum - own, others / others.sum(axis=1, keepdims=True))
        counts[np.arange(draws), bins] = own
        return counts


def _half_deviance(counts: Floats, means: Floats) -> Floats:
    """Written in the excess, which keeps its digits in a bin of billions."""
    excess = counts - means
    return np.asarray(special.xlog1py(counts, excess / means) - excess)
