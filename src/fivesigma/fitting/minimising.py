"""Finding a cost's minimum: with Minuit, or quickly from a point that is known to be close."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import FitError
from fivesigma.fitting.costs import WORST, Cost

_REFINEMENTS = 6
_ITERATIONS = 60
_STEP_TRIES = 24
# The expected distance to the minimum at which to stop, in units of the cost.
_CLOSE_ENOUGH = 2e-6
_STEP = 1e-4  # of the differences, in standard deviations


@dataclass(frozen=True)
class Minimum:
    theta: Floats
    value: float
    cost: Cost  # with the integration rules that it needed
    minuit: Any = None
    units: Floats | float = 1.0  # of Minuit's parameters

    @property
    def covariance(self) -> Floats:
        if self.minuit is None or self.minuit.covariance is None:
            return np.zeros((len(self.theta),) * 2)
        return np.asarray(np.array(self.minuit.covariance) * np.outer(self.units, self.units))


@dataclass(frozen=True)
class Problem:
    cost: Cost
    names: tuple[str, ...]
    limits: Floats  # (parameters, 2)
    is_free: Array
    curvature: Floats | None = None  # about the inverse of the covariance, for all parameters

    def fixing(self, indices: Any) -> "Problem":
        is_free = self.is_free.copy()
        is_free[indices] = False
        return replace(self, is_free=is_free)

    def on(self, data: Any) -> "Problem":
        return replace(self, cost=self.cost.on(data))

    @property
    def steps(self) -> Floats:
        """For numerical scores; zero for a fixed parameter."""
        assert self.curvature is not None
        return np.asarray(1e-3 * self.is_free / np.sqrt(self.curvature.diagonal()))

    def by_minuit(self, start: Floats) -> Minimum:
        """Valid or not."""
        return self._settled(start, thoroughly=True)

    def minimum(self, start: Floats) -> Minimum:
        """For toys and scans. Raises FitError."""
        found = self._settled(start, thoroughly=False)
        if found.minuit is not None and not found.minuit.valid:
            raise FitError("the minimiser did not converge")
        with np.errstate(all="ignore"):
            if fault := found.cost.fault(found.theta):
                raise FitError(fault)
        return found

    def _settled(self, start: Floats, thoroughly: bool) -> Minimum:
        cost, origin = self.cost, start
        with np.errstate(all="ignore"):
            for _ in range(_REFINEMENTS):
                found = None if thoroughly else self._by_newton(cost, start)
                found = found or self._by_minuit(cost, start, thoroughly)
                if (finer := cost.refined(found.theta)) is None:
                    return found
                cost = finer  # a coarse rule can lure a fit to a false minimum
                start = found.theta if cost(found.theta) <= cost(origin) else origin
        raise FitError(
            "the fit keeps moving to peaks too narrow to integrate; give the widths lower limits."
        )

    def _by_minuit(self, cost: Cost, start: Floats, thoroughly: bool) -> Minimum:
        from iminuit import Minuit

        if not self.is_free.any():
            return Minimum(start, cost(start), cost)
        errors = self._first_steps(cost, start)
        # On a limit, Minuit's own variable has no slope to follow.
        margin = self.is_free * np.minimum(0.1 * errors, np.diff(self.limits)[:, 0] / 10)
        inside = np.clip(start, self.limits[:, 0] + margin, self.limits[:, 1] - margin)
        # Minuit's smallest steps are absolute, too large for a lifetime in seconds.
        units = np.exp2(np.log2(errors).round() + 4)
        minuit = Minuit(lambda scaled: cost(units * scaled), inside / units, name=self.names)
        minuit.errordef, minuit.errors, minuit.tol = 1.0, errors / units, 0.05
        for index in np.flatnonzero(np.isfinite(self.limits).any(axis=1)):
            minuit.limits[int(index)] = self.limits[index] / units[index]
        if not self.is_free.all():
            minuit.fixed = ~self.is_free
        minuit.migrad()
        if thoroughly:
            minuit.hesse()
        if not np.isfinite(theta := units * np.array(minuit.values)).all():
            raise FitError("the fit ran off to infinity; try other starting values, or limits.")
        return Minimum(theta, float(minuit.fval), cost, minuit, units)

    def _first_steps(self, cost: Cost, start: Floats) -> Floats:
        if self.curvature is not None:
            return np.asarray(1 / np.sqrt(self.curvature.diagonal()))
        steps = np.where(start != 0, 0.01 * np.abs(start), 0.1)
        steps = np.minimum(steps, np.diff(self.limits)[:, 0] / 10)
        for index in np.flatnonzero(self.is_free & (start == 0)):  # zero tells nothing of the units
            value, axis = cost(start), np.arange(len(start)) == index
            for size in steps[index] * 0.05 ** np.arange(_STEP_TRIES if value < WORST else 0):
                moved = ((start + sign * size * axis).clip(*self.limits.T) for sign in (1, -1))
                steps[index] = size
                if max(abs(cost(theta) - value) for theta in moved) < 10 + 0.02 * cost.size:
                    break
        return steps

    def _by_newton(self, cost: Cost, start: Floats) -> Minimum | None:
        """BFGS from the known curvature, with parameters that press on a limit held there."""
        free = np.flatnonzero(self.is_free)
        if self.curvature is None or not len(free):
            return None
        hessian = 2 * self.curvature[np.ix_(free, free)]
        units = np.sqrt(2 / hessian.diagonal())
        hessian = hessian * np.outer(units, units)
        low, high = self.limits[free].T
        theta, value = start.copy(), cost(start)
        moved: Floats = np.zeros(0)
        earlier = moved
        for _ in range(_ITERATIONS if value < WORST else 0):
            gradient = _gradient(cost, theta, value, free, units, high, hessian.diagonal())
            if len(moved) and (gained := moved @ (change := gradient - earlier)) > 1e-12:
                pushed = hessian @ moved
                hessian = (
                    hessian
                    + np.outer(change, change / gained)
                    - np.outer(pushed, pushed / (moved @ pushed))
                )
            here = theta[free]
            is_loose = ~(((here <= low) & (gradient > 0)) | ((here >= high) & (gradient < 0)))
            step = np.zeros(len(free))
            try:
                step[is_loose] = -np.linalg.solve(
                    hessian[is_loose][:, is_loose], gradient[is_loose]
                )
            except np.linalg.LinAlgError:
                return None
            if (
                abs(gradient @ step) < 2 * _CLOSE_ENOUGH
                and np.abs(gradient[is_loose]).max(initial=0) < 0.01
            ):
                return Minimum(theta, value, cost)
            for length in 0.3 ** np.arange(8):
                theta[free] = (here + length * step * units).clip(low, high)
                if (lower := cost(theta)) < value:
                    break
            else:
                return None
            value, moved, earlier = lower, (theta[free] - here) / units, gradient
        return None


def _gradient(
    cost: Cost, theta: Floats, value: float, free: Array, units: Floats, high: Floats, bends: Floats
) -> Floats:
    """By one-sided differences, less what the known curvature adds to those."""
    gradient = np.empty(len(free))
    for slot, index in enumerate(free.tolist()):
        here = theta[index]
        step = _STEP if here + _STEP * units[slot] <= high[slot] else -_STEP
        theta[index] = here + step * units[slot]
        gradient[slot] = (cost(theta) - value) / step - step * bends[slot] / 2
        theta[index] = here
    return gradient
