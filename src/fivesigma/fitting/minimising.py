"""Finding a cost's minimum: thoroughly, or quickly from a point that is known to be close."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import FitError
from fivesigma.fitting.costs import WORST, Cost, ModelCost, Response, differences
from fivesigma.fitting.quasi_newton import by_bfgs
from fivesigma.fitting.scoring import Descent, descend

_REFINEMENTS = 8


@dataclass(frozen=True)
class Minimum:
    theta: Floats
    value: float
    cost: Cost  # with the integration rules that it needed
    is_converged: bool = True
    descent: Descent | None = None
    floored: int | None = None  # a yield that is as low as the rate allows


@dataclass(frozen=True)
class Problem:
    cost: Cost
    names: tuple[str, ...]
    limits: Floats  # (parameters, 2)
    is_free: Array
    curvature: Floats | None = None  # about the inverse of the covariance, for all parameters

    def fixing(self, indices: Any) -> Problem:
        is_free = self.is_free.copy()
        is_free[indices] = False
        return replace(self, is_free=is_free)

    def on(self, data: Any) -> Problem:
        return replace(self, cost=self.cost.on(data))

    @property
    def steps(self) -> Floats:
        """For numerical scores; zero for a fixed parameter."""
        assert self.curvature is not None
        return np.asarray(1e-3 * self.is_free / np.sqrt(self.curvature.diagonal()))

    def independent_slopes(self, function: Callable[[Floats], Floats], theta: Floats) -> Floats:
        """Along uncorrelated combinations of the free parameters, for one standard deviation."""
        assert self.curvature is not None
        steps = self.steps
        units = 1e3 * steps[self.is_free]
        curvature = self.curvature[np.ix_(self.is_free, self.is_free)] * np.outer(units, units)
        values, vectors = np.linalg.eigh(curvature)
        mixing = units[:, None] * vectors / np.sqrt(values.clip(1e-14))
        return np.asarray(differences(function, theta, steps, self.limits) @ mixing)

    def thorough_minimum(self, start: Floats) -> Minimum:
        """Converged or not, and with what its errors need."""
        return self._settled(start, thoroughly=True)

    def minimum(self, start: Floats) -> Minimum:
        """For toys and scans. Raises FitError."""
        found = self._settled(start, thoroughly=False)
        if not found.is_converged:
            raise FitError("the minimiser did not converge")
        with np.errstate(all="ignore"):
            if fault := found.cost.fault(found.theta):
                raise FitError(fault)
        return found

    def _settled(self, start: Floats, thoroughly: bool) -> Minimum:
        cost, origin = self.cost, start
        with np.errstate(all="ignore"):
            for _ in range(_REFINEMENTS):
                found = self._lowest(cost, start, thoroughly)
                if (finer := cost.refined(found.theta)) is None:
                    return found
                cost = finer  # a coarse rule can lure a fit to a false minimum
                start = found.theta if cost(found.theta) <= cost(origin) else origin
        raise FitError(
            "the fit keeps moving to peaks too narrow to integrate; give the widths lower limits."
        )

    def _lowest(self, cost: Cost, start: Floats, thoroughly: bool) -> Minimum:
        """Each way is slower than the one before, and copes with more."""
        if not self.is_free.any():
            return Minimum(start, cost(start), cost)
        if self.curvature is not None and not thoroughly:
            free = self.is_free.nonzero()[0]
            if (quick := by_bfgs(cost, start, self.limits, free, self.curvature)) is not None:
                return Minimum(*quick, cost)
        if not cost.has_terms:
            return self._by_minuit(cost, start)
        if (floor := self._on_floor(cost, start, thoroughly)) is not None:
            if floor.floored is not None:
                return floor
            start = floor.theta
        found = self._by_scoring(cost, start)
        if not found.is_converged:
            floor = self._on_floor(cost, found.theta, thoroughly)
            found = floor if floor is not None and floor.floored is not None else found
        return found if found.floored is not None else self._rescued(found, start)

    def _rescued(self, found: Minimum, start: Floats) -> Minimum:
        """If the descent failed, or left a parameter without a use, the best of other ways down."""
        for attempt in range(2):
            assert found.descent is not None
            is_adrift = found.descent.is_adrift
            # A yield of zero is reason enough for its component's parameters to do nothing.
            is_empty = ((found.theta == 0) & (self.limits[:, 0] == 0) & self.is_free).any()
            if found.is_converged and (is_empty or not is_adrift.any()):
                break
            if attempt == 0:
                again = self._by_scoring(found.cost, np.where(is_adrift, start, found.theta))
            else:  # Minuit needs no slope to start from
                again = self._by_scoring(found.cost, self._by_minuit(found.cost, start).theta)
            margin = (
                0.01 if found.is_converged == again.is_converged else 1 - 2 * again.is_converged
            )
            found = again if again.value < found.value - margin else found
        return found

    def first_steps(self, start: Floats) -> Floats:
        if self.curvature is not None:
            return self.steps
        return np.asarray(np.where(start != 0, 3e-5 * np.abs(start), 1e-4) * self.is_free)

    def _by_scoring(self, cost: Cost, start: Floats) -> Minimum:
        found = descend(cost, start, self.limits, self.first_steps(start))
        return Minimum(found.theta, found.value, cost, found.is_converged, found)

    def _on_floor(self, cost: Cost, start: Floats, thoroughly: bool) -> Minimum | None:
        """Where a negative yield has all but emptied the rate, the best point that does just that.

        If the cost falls on leaving that floor, it is a point above it to go on from.
        """
        if not isinstance(cost, ModelCost) or not cost.model.yields:
            return None
        indices = cost.model.yield_indices
        deeper = start.copy()
        deeper[indices] *= np.where(start[indices] < 0, 2, 1)
        if not (self.is_free[indices].any() and cost.rates.is_negative(deeper)):
            return None
        k = int(np.where(self.is_free[indices], start[indices], np.inf).argmin())
        floor, index = _Floor(cost, k), int(indices[k])
        found = self.fixing(index)._lowest(floor, start, thoroughly)
        theta = floor.placed(found.theta)
        if not (
            found.value < WORST and self.limits[index, 0] <= theta[index] <= self.limits[index, 1]
        ):
            return None
        above = theta.copy()
        above[index] = min(
            theta[index] + 1e-3 * max(abs(theta[index]), 1 / cost.scale), self.limits[index, 1]
        )
        if (value := cost(above)) < found.value:
            return Minimum(above, value, cost)
        return replace(found, theta=theta, cost=cost, floored=index)

    def _by_minuit(self, cost: Cost, start: Floats) -> Minimum:
        from iminuit import Minuit

        errors = np.where(start != 0, 0.01 * np.abs(start), 0.1)
        errors = errors if self.curvature is None else self.curvature.diagonal() ** -0.5
        errors = np.minimum(errors, np.diff(self.limits)[:, 0] / 10)
        # On a limit, Minuit's own variable has no slope to follow.
        margin = 0.1 * self.is_free * errors
        inside = np.clip(start, self.limits[:, 0] + margin, self.limits[:, 1] - margin)
        # Minuit's smallest steps are absolute, too large for a lifetime in seconds.
        units = np.exp2(np.log2(errors).round() + 4)
        minuit = Minuit(lambda scaled: cost(units * scaled), inside / units, name=self.names)
        minuit.errordef, minuit.errors, minuit.tol = 1.0, errors / units, 0.05
        for index in np.flatnonzero(np.isfinite(self.limits).any(axis=1)):
            minuit.limits[int(index)] = self.limits[index] / units[index]
        minuit.fixed = ~self.is_free
        level, minuit.print_level = minuit.print_level, -1  # it is global, and goes to stdout
        try:
            minuit.migrad()
        finally:
            minuit.print_level = level
        if not np.isfinite(theta := units * np.array(minuit.values)).all():
            return Minimum(start, cost(start), cost, False)
        return Minimum(theta.clip(*self.limits.T), float(minuit.fval), cost, minuit.valid)


class _Floor(Cost):
    """A cost whose k-th yield is always the lowest that keeps the rate from being negative."""

    has_terms = True

    def __init__(self, cost: ModelCost, k: int) -> None:
        self._cost, self._k, self.size = cost, k, cost.size

    def placed(self, theta: Floats) -> Floats:
        placed = theta.copy()
        placed[self._cost.model.yield_indices[self._k]] = self._cost.rates.lowest_yield(
            self._k, theta
        )
        return placed

    def __call__(self, theta: Floats) -> float:
        return self._cost(self.placed(theta))

    def terms(self, theta: Floats) -> Floats:
        return self._cost.terms(self.placed(theta))

    def response(self, terms: Floats) -> Response:
        return self._cost.response(terms)
