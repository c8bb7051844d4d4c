"""A density on a rule that resolves it: its integral, its distribution function, its events."""

from functools import cache, cached_property

import numpy as np
from numpy.polynomial import legendre

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.fitting.quadrature import Density, Rule, on_unit_cube

_HEADROOM = 1.15
# Every cell is tried now and then, also one whose nodes saw nothing.
_FLOOR = 0.02
_REHEARSED = 1 << 17
_MAX_BATCH = 1 << 20
_MAX_RESTARTS = 200
_NEGLIGIBLE = 1e-12


@cache
def _integrator(order: int) -> Floats:
    """From values at a cell's nodes to the series of their antiderivative."""
    to_series = np.linalg.inv(legendre.legvander(legendre.leggauss(order)[0], order - 1))
    return np.asarray(legendre.legint(to_series, lbnd=-1) / 2)


class Integral:
    def __init__(self, density: Density, rule: Rule) -> None:
        self.density, self.rule = density, rule
        self.values = density(rule.points)
        self.total = float(rule.weights @ self.values)

    @cached_property
    def _table(self) -> Floats:
        return self.rule.table(self.values)

    @cached_property
    def _antiderivatives(self) -> Floats:
        """In each cell, from its start, as a Legendre series."""
        return np.asarray(
            _integrator(self._table.shape[1]) @ self._table.T * (self.rule.volumes / self.total)
        )

    def tail(self, points: Floats, is_upper: bool) -> Floats:
        rule, series = self.rule, self._antiderivatives
        unit, masses = rule.chart.to_unit(points), series.sum(axis=0)
        cells = rule.locate(unit)
        within = 2 * (unit[:, 0] - rule.lower[cells, 0]) / rule.volumes[cells] - 1
        own = legendre.legval(within, series[:, cells], tensor=False)
        if is_upper:
            return np.asarray(np.cumsum(masses[::-1])[::-1][cells] - own).clip(0, 1)
        return np.asarray(np.append(0, np.cumsum(masses))[cells] + own).clip(0, 1)

    @cached_property
    def _ceilings(self) -> Floats:
        highest, lowest = self._table.max(axis=1), self._table.min(axis=1)
        margin = (highest - lowest) * 0.15 * self.rule.chart.dimensions
        return np.asarray(_HEADROOM * highest + margin + _FLOOR * self.total)

    def rehearse(self) -> None:
        """Find where the ceilings are too low, which small samples would seldom notice."""
        if "_rehearsed" not in vars(self):
            self._rehearsed = self._ceilings.copy()
            for attempt in range(8):
                if (
                    self._try(_REHEARSED, self._rehearsed, np.random.default_rng(attempt))
                    is not None
                ):
                    break

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        """By rejection. A ceiling that proves too low is raised, and all starts over."""
        ceilings = vars(self).get("_rehearsed", self._ceilings).copy()
        batches: list[Floats] = [np.zeros((0, self.rule.chart.dimensions))]
        found = restarts = 0
        while found < count:
            tries = (count - found) * (ceilings @ self.rule.volumes) / self.total
            batch = self._try(int(min(1.1 * tries + 30, _MAX_BATCH)), ceilings, rng)
            if batch is not None:
                batches.append(batch)
                found += len(batch)
            elif (restarts := restarts + 1) > _MAX_RESTARTS:
                raise InputError(
                    "the density has peaks too sharp or too high to generate from; narrow the "
                    "domain, or give the Model a generate function."
                )
            else:
                batches, found = batches[:1], 0
        return np.concatenate(batches)[:count]

    def _try(self, count: int, ceilings: Floats, rng: np.random.Generator) -> Floats | None:
        rule = self.rule
        cumulative = np.cumsum(ceilings * rule.volumes)
        cells = np.searchsorted(cumulative, rng.random(count) * cumulative[-1])
        lower = rule.lower[cells]
        unit = lower + (rule.upper[cells] - lower) * rng.random(lower.shape)
        heights = on_unit_cube(rule.chart, self.density, unit)
        # Beside a pole no ceiling is high enough, but the rule has left next to no events there.
        is_over = (heights > ceilings[cells]) & (rule.volumes[cells] > _NEGLIGIBLE)
        if is_over.any():
            np.maximum.at(ceilings, cells[is_over], 1.5 * heights[is_over])
            return None
        return rule.chart.from_unit(unit[rng.random(count) * ceilings[cells] < heights])[0]
