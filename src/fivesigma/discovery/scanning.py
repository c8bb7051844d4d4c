"""The likelihood ratio of every peak in one spectrum.

Near its own fit the background is linear in its parameters, which makes each peak's fit a small
concave problem. Where the answer matters, it is fitted again with the true background.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.jit import jit
from fivesigma.core.threads import threaded_map
from fivesigma.fitting.costs import WORST, Cost, ModelCost
from fivesigma.fitting.minimising import Minimum, Problem

_VALUES_PER_TASK = 1 << 19
_NEWTON_STEPS = 80


class Spectrum:
    """`shapes(cells)` gives those peaks at the cost's events or bins, shape (cells, rows)."""

    def __init__(
        self, problem: Problem, start: Floats, shapes: Callable[[Indices], Floats], cells: Indices
    ) -> None:
        self.null = problem.minimum(start)
        assert isinstance(self.null.cost, ModelCost)
        self._problem, self._cost, self._shapes, self.cells = problem, self.null.cost, shapes, cells
        cost, theta = self._cost, self.null.theta
        is_loose = problem.is_free & np.all(theta[:, None] != problem.limits, axis=1)
        steps = problem.steps * is_loose
        with np.errstate(all="ignore"):
            rates = np.fmax(cost.rates(theta)[0], 1e-200)
        units = 1e3 * steps[is_loose]
        slopes = np.ascontiguousarray((cost.slopes(theta, steps, problem.limits) * units).T)
        totals = np.isin(np.flatnonzero(is_loose), cost.model.yield_indices) * units
        counts = np.ones(len(rates)) if cost.counts is None else cost.counts

        def scan(part: slice) -> Floats:
            return _scan(shapes(cells[part]), rates, counts, slopes, totals)

        parts = slices(len(cells), _VALUES_PER_TASK // (len(rates) + 1) + 1)
        self.q, self.yields, bends = np.concatenate(list(threaded_map(scan, parts, "Scanning"))).T
        # How far √q may move on refitting: the background's change says how linear it was.
        is_linear = bends < 0.5
        self.margins = np.where(is_linear, (0.03 + bends * np.sqrt(self.q)) * (self.q > 0), np.inf)
        self.q[~is_linear] = self.q[~is_linear].clip(0, 1)  # it may have run away
        self.minima: dict[int, Minimum] = {}

    def refit(self, slot: int) -> Minimum:
        if slot not in self.minima:
            problem, theta = self._problem, self.null.theta
            assert problem.curvature is not None
            signal = min(self.yields[slot], self._cost.size) + 1e-3
            curvature = np.diag(
                np.append(
                    np.zeros(len(theta)), max(self.q[slot], 0.1) / signal**2 + 0.1 / (signal + 1)
                )
            )
            curvature[:-1, :-1] = problem.curvature
            with_peak = replace(
                problem,
                cost=_WithPeak(self._cost, self._shapes(self.cells[slot : slot + 1])[0], theta),
                names=(*problem.names, "the peak's yield"),
                limits=np.vstack([problem.limits, [0, np.inf]]),
                is_free=np.append(problem.is_free, True),
                curvature=curvature,
            )
            found = self.minima[slot] = with_peak.minimum(np.append(theta, signal))
            self.q[slot] = max(-found.value, 0.0)
            self.yields[slot] = found.theta[-1]
            self.margins[slot] = 0
        return self.minima[slot]

    def highest(self, near: float | None = None) -> int:
        """The best peak, refitted; but not where it is clearly above or below `near`."""
        while True:
            roots = np.sqrt(self.q)
            lowest, highest = roots - self.margins, roots + self.margins
            slot = int(highest.argmax())
            is_clear = near is not None and not lowest.max() < near**0.5 <= highest[slot]
            if is_clear or not self.margins[slot]:
                return int(self.q.argmax())
            self.refit(slot)


class _WithPeak(Cost):
    """Less its value for the background's own fit. The last parameter is the peak's yield."""

    title = "background and a peak"

    def __init__(self, background: ModelCost, peak: Floats, null: Floats) -> None:
        self._background, self._peak, self.size = background, peak, background.size
        with np.errstate(all="ignore"):
            rates, self._total = background.rates(null)
        self._null = np.fmax(rates, 1e-200)

    def __call__(self, theta: Floats) -> float:
        (rates, total), counts = self._background.rates(theta[:-1]), self._background.counts
        ratios = np.fmax((rates + theta[-1] * self._peak) / self._null, 1e-300)
        if counts is None:
            value = total - self._total + theta[-1] - np.log(ratios).sum()
        else:  # bin by bin, so that rounding cancels however large the counts
            value = (self._null * (ratios - 1) - counts * np.log(ratios)).sum()
        return 2 * float(value) if abs(value) < WORST else WORST


@jit
def _scan(peaks: Floats, rates: Floats, counts: Floats, slopes: Floats, totals: Floats) -> Floats:
    """For each peak: q, its yield, and the background's relative change (rms).

    It maximises Σ counts log(1 + a·design) − a·sums by Newton's method.
    """
    last, size = slopes.shape
    out, design, sums = np.zeros((len(peaks), 3)), np.empty((last + 1, size)), np.ones(last + 1)
    for k in range(last):
        sums[k] = totals[k]
        for i in range(size):
            design[k, i] = slopes[k, i]
    levels, first, second, change = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    system = np.empty((last + 1, last + 2))
    for cell in range(len(peaks)):
        slope = -1.0
        for i in range(size):
            design[last, i], levels[i] = peaks[cell, i] / rates[i], 1.0
            slope += counts[i] * design[last, i]
        if slope <= 1e-9:
            continue
        amounts = np.zeros(last + 1)
        for _ in range(_NEWTON_STEPS):
            for i in range(size):
                inverse = 1 / levels[i]
                first[i], second[i] = counts[i] * inverse, counts[i] * inverse * inverse
            gain = _newton_step(design, first, second, sums, system)
            change[:] = 0.0
            for k in range(last + 1):
                row, step = design[k], system[k, last + 1]
                for i in range(size):
                    change[i] += step * row[i]
            length, is_safe = 1.0, False
            while not is_safe and length > 1e-12:  # no event's rate may fall by more than 80%
                falls = 0
                for i in range(size):
                    falls += (length * change[i] < -0.8 * levels[i]) & (counts[i] > 0)
                is_safe = falls == 0
                length *= 1.0 if is_safe else 0.5
            for i in range(size):
                levels[i] += length * change[i]
                levels[i] = levels[i] if counts[i] > 0 else 1.0
            for k in range(last + 1):
                amounts[k] += length * system[k, last + 1]
            if not gain > 1e-3:
                break
        value = squares = events = 0.0
        for i in range(size):
            value += counts[i] * math.log(levels[i])
            squares += counts[i] * (levels[i] - 1 - amounts[last] * design[last, i]) ** 2
            events += counts[i]
        for k in range(last + 1):
            value -= amounts[k] * sums[k]
        if not abs(value) < 1e12:  # unbounded: only the true background can tell
            out[cell, 0], out[cell, 1], out[cell, 2] = 1.0, 1.0, 1.0
        elif amounts[last] > 0:
            out[cell, 0], out[cell, 1] = max(2 * value, 0.0), amounts[last]
            out[cell, 2] = math.sqrt(squares / events)
    return out


@jit
def _newton_step(
    design: Floats, first: Floats, second: Floats, sums: Floats, system: Floats
) -> float:
    """Leaves the step in the last column of `system`, and returns the gain that it promises."""
    count, size = design.shape
    for k in range(count):
        row, total = design[k], 0.0
        for i in range(size):
            total += first[i] * row[i]
        system[k, count] = total - sums[k]
        for m in range(k + 1):
            other, total = design[m], 0.0
            for i in range(size):
                total += second[i] * row[i] * other[i]
            system[k, m] = system[m, k] = total
        system[k, k] = system[k, k] * (1 + 1e-9) + 1e-9 * (k < count - 1)
    gain = 0.0
    for k in range(count):  # Gauss–Jordan: the matrix is positive definite
        gain += system[k, count] ** 2 / system[k, k]
        for m in range(count):
            if m != k:
                factor = system[m, k] / system[k, k]
                for column in range(k, count + 1):
                    system[m, column] -= factor * system[k, column]
    for k in range(count):
        system[k, count] /= system[k, k]
    return gain
