"""The Kolmogorov–Smirnov statistic and its tails."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.jit import jit
from fivesigma.null.spectral import LOG_BOUND
from fivesigma.null.statistic import Tail, Terms
from fivesigma.twosample.binned import BinnedStatistic
from fivesigma.twosample.ranking import Ranking

# Steps of the exact recursion: when the limit would do as well, and when it would not.
_CHEAP_STEPS, _AFFORDABLE_STEPS = 3e6, 1e9
_LARGE_SAMPLE = 5000


class Kolmogorov(BinnedStatistic):
    degree = 1

    def __init__(self, ranking: Ranking) -> None:
        super().__init__(ranking.design, ranking.cells, ranking.count)
        self._gap = ranking.largest_gap

    def observed(self, coarse: bool = False) -> Floats:
        return np.array([self._gap]) if self.design.is_plain else super().observed()

    def of_charges(self, charges: Floats) -> Floats:
        return np.asarray(np.abs(np.cumsum(charges, axis=1)).max(axis=1) / self.effective_size**0.5)

    def of_states(self, states: Array) -> Floats:
        if not self.design.is_plain:
            return super().of_states(states)
        return _largest_gaps(states, self.cells, round(self.labels.mean * self.labels.size))

    def terms(self, member: int) -> Terms:
        running = np.cumsum(self.observed_charges)
        peak = np.abs(running).argmax()
        step = (self.cells <= peak) - self.measure[: peak + 1].sum()
        return self.design.terms(np.sign(running[peak]) * step)

    def formula(self, is_asked: bool) -> Tail | None:
        if not self.design.is_plain:
            return None
        size, limit = self.labels.size, self._limit()
        smaller = round(self.labels.mean * size)
        # Ties shorten the walk's excursions by about the root of their share.
        tied = 0.0 if self.count == size else float(self.measure @ self.measure) - 1 / size
        error = 2.4 * math.sqrt(max(tied, 0.0) * -limit.log_pvalue / 2)
        is_limit_right = smaller >= _LARGE_SAMPLE and error < 0.05
        steps = size * min(smaller, 2 * self._gap * self.effective_size + 1)
        if is_asked or (is_limit_right and steps > _CHEAP_STEPS):
            note = "With so few events, or such ties, this p is too large; leave method=None."
            return replace(limit, rel_error=error, notes=() if is_limit_right else (note,))
        if steps <= _AFFORDABLE_STEPS:
            pvalue = _exact_tail(self.cells, smaller, round(self._gap * smaller * (size - smaller)))
            pvalue = 1.0 if pvalue > 1 - 1e-10 else pvalue
            if pvalue > 1e-290:
                return Tail(pvalue, math.log(pvalue), 0.0, "exact")
        return limit if limit.log_pvalue < LOG_BOUND else None

    def far_formula(self) -> Tail | None:
        """Ties only make the statistic smaller."""
        is_large = self.design.is_plain and self.effective_size >= _LARGE_SAMPLE / 2
        return replace(self._limit(), is_bound=True) if is_large else None

    def log_flip_bound(self, value: float) -> float:
        """Flips have lighter tails than a Gaussian walk, whose crossings are counted (Durbin)."""
        deviations = self.flip_deviations(is_cumulative=True)
        heights = (value * self.effective_size**0.5 / deviations).clip(0, 1e50)
        steps = np.bincount(self.entries.cells, self.entries.charges**2, self.count)
        firsts = np.minimum(steps / deviations * heights**2 / deviations, 2.0)  # as for a pull
        return float(special.logsumexp(special.log_ndtr(-heights), b=2 * firsts + 1e-300))

    def _limit(self) -> Tail:
        root = math.sqrt(self.effective_size)
        scaled = root * self._gap
        log_pvalue = (
            math.log(special.kolmogorov(scaled)) if scaled < 5 else math.log(2) - 2 * scaled**2
        )
        return Tail.from_log(log_pvalue, 0.0, "asymptotic")


@jit
def _largest_gaps(states: Array, cells: Indices, total: int) -> Floats:
    size = len(cells)
    out = np.empty(len(states))
    for draw in range(len(states)):
        state, height, largest = states[draw], 0, 0
        for i in range(size - 1):
            height += state[i] * size - total
            largest = max(largest, abs(height) * (cells[i] != cells[i + 1]))
        out[draw] = largest / (total * (size - total))
    return out


@jit
def _exact_tail(cells: Indices, total: int, gap: int) -> float:
    """The chance that a random labelling's walk reaches `gap` at the end of some cell.

    It sums what is absorbed at the boundary, so that no small number comes from a subtraction.
    """
    size = len(cells)
    chances, following = np.zeros(total + 2), np.zeros(total + 2)  # of each count of ones so far
    chances[0], low, high, absorbed = 1.0, 0, 0, 0.0
    for step in range(size):
        left, unit = size - step, 1 / (size - step)
        following[low] = chances[low] * max(left - total + low, 0) * unit
        chances[high + 1] = 0.0
        high = min(high + 1, total)
        for k in range(np.uint64(low + 1), np.uint64(high + 1)):
            needed = total - np.int64(k)
            stays, rises = max(left - needed, 0), needed + 1
            following[k] = (chances[k] * stays + chances[k - np.uint64(1)] * rises) * unit
        chances, following = following, chances
        is_end = step == size - 1 or cells[step] != cells[step + 1]
        for is_upper in (False, True):
            while low <= high:
                edge = high if is_upper else low
                is_out = is_end and abs(edge * size - (step + 1) * total) >= gap
                if not is_out and chances[edge] > 1e-300:
                    break
                absorbed += chances[edge] if is_out else 0.0
                low, high = (low, high - 1) if is_upper else (low + 1, high)
        if low > high:
            break
    return absorbed
