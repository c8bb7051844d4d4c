"""A peak that might not be there: its likelihood has a minimum at every fluctuation."""

import contextlib
from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import FitError
from fivesigma.fitting.costs import ModelCost
from fivesigma.fitting.minimising import Minimum, Problem
from fivesigma.fitting.result import Fit
from fivesigma.fitting.solving import solved
from fivesigma.fitting.starts import lowest_minimum, resolving, spread_starts, without_effect

# A peak has no rival among fluctuations if it is this many σ beyond the interval's own.
_UNRIVALLED = 4.0
_CLEAR = 25.0  # in −2 ln L: a local 5σ
# Errors to either side, for a parameter that has no limits and is no position.
_REACH = 32.0


class WeakPeak:
    """The parameter `amplitude` may be zero, which leaves those searched without meaning."""

    def __init__(self, fit: Fit, amplitude: int, is_lost: Array, tested: int) -> None:
        problem, theta = fit.problem, fit.theta
        limits, is_position = _positions(fit, is_lost)
        is_limited = is_lost & np.isfinite(limits).all(axis=1)
        is_searched = is_position.copy() if is_position.any() else is_limited
        is_searched[tested] |= is_lost[tested] and not is_position.any()
        around = theta[:, None] + _REACH * 1e3 * problem.steps[:, None] * [-1, 1]
        self.ranges = np.where(np.isfinite(limits), limits, around.clip(*limits.T[..., None]))
        size = max(abs(theta[amplitude]), 2 * np.sqrt(fit.covariance[amplitude, amplitude]))
        sizes = np.clip([size, -size], *limits[amplitude])
        places = spread_starts(fit, is_searched, self.ranges)
        is_amplitude = np.arange(len(theta)) == amplitude
        self._starts = np.vstack([np.where(is_amplitude, x, places) for x in sizes[sizes != 0]])
        self.is_searched, self._is_set = is_searched, is_lost | is_amplitude
        self.problem = replace(problem, limits=limits, cost=resolving(problem.cost, places))

    def minimum(self, problem: Problem, start: Floats) -> Minimum:
        """The lower of the minimum near `start`, and that at the most promising place."""
        if not (self.is_searched & problem.is_free).any():
            return problem.minimum(start)
        starts = np.where(self._is_set & problem.is_free, self._starts, start)
        found = []
        for tried in ([start], list(starts)):
            with contextlib.suppress(FitError):
                found.append(lowest_minimum(problem, tried, 1))
        return min(found, key=lambda each: each.value) if found else problem.minimum(start)


def weak_peak(fit: Fit, tested: int, sigma: float) -> WeakPeak | None:
    """If the tested parameter is a weak peak's size, or one of its shape. It is tried out."""
    problem, theta = fit.problem, fit.theta
    for amplitude in _weak_parameters(fit, sigma):
        absent = np.where(np.arange(len(theta)) == amplitude, 0.0, theta)
        is_lost = without_effect(problem.fixing(amplitude), absent)
        if is_lost[tested] or (amplitude == tested and is_lost.any()):
            peak = WeakPeak(fit, amplitude, is_lost, tested)
            if peak.is_searched.any():
                return peak
    return None


def with_clear_peak(fit: Fit) -> Fit:
    """A fit that started beside its peak may end with none. Only a clear one is moved to."""
    problem, cost = fit.problem, fit.problem.cost
    has_range = (problem.is_free & np.isfinite(problem.limits).all(axis=1)).any()
    if not (fit.valid and (has_range or (isinstance(cost, ModelCost) and cost.model.yields))):
        return fit
    fit = _round_the_circle(fit)
    for amplitude in _weak_parameters(fit, 0.0):
        if (peak := weak_peak(fit, amplitude, 0.0)) is None:
            continue
        with contextlib.suppress(FitError):
            found = peak.minimum(peak.problem, fit.theta)
            if found.value < fit.minimum - _CLEAR and (moved := solved(problem, found.theta)).valid:
                note = "A far lower minimum lay away from the starting values; this is that one."
                return replace(moved, notes=(*moved.notes, note))
    return fit


def _round_the_circle(fit: Fit) -> Fit:
    """A phase that is stuck at one limit goes on from the other, where the cost is the same."""
    problem = fit.problem
    is_limited = problem.is_free & np.isfinite(problem.limits).all(axis=1)
    for k, side in np.argwhere((fit.theta[:, None] == problem.limits) & is_limited[:, None]):
        start = np.where(np.arange(len(fit.theta)) == k, problem.limits[k, 1 - side], fit.theta)
        with np.errstate(all="ignore"), contextlib.suppress(FitError):
            is_periodic = abs(problem.cost(start) - fit.minimum) < 1
            if is_periodic and (moved := solved(problem, start)).valid:
                fit = moved if moved.minimum < fit.minimum - 0.01 else fit
    return fit


def _weak_parameters(fit: Fit, sigma: float) -> list[int]:
    limits = fit.problem.limits
    allows_zero = (limits[:, 0] <= 0) & (limits[:, 1] >= 0)
    is_weak = fit.theta**2 < (sigma + _UNRIVALLED) ** 2 * np.nan_to_num(fit.covariance.diagonal())
    return [*map(int, np.flatnonzero(fit.problem.is_free & allows_zero & is_weak))]


def _positions(fit: Fit, is_lost: Array) -> tuple[Floats, Array]:
    """Which parameters only move a component along an axis; and limits that hold those inside."""
    cost, theta, limits = fit.problem.cost, fit.theta, fit.problem.limits.copy()
    is_position = np.zeros(len(theta), bool)
    if not isinstance(cost, ModelCost):
        return limits, is_position
    model = cost.model_at(theta)
    for k, (shape, own) in enumerate(zip(model.shapes, model.indices, strict=True)):
        for index in own[is_lost[own]]:
            points, step = model.integral(k).rule.points, 1e3 * fit.problem.steps[index]
            before, moved = shape(points, theta[own]), theta[own] + step * (own == index)
            for axis, ends in zip(np.eye(points.shape[1]), model.domain.limits, strict=True):
                if np.allclose(shape(points + step * axis, moved), before, 0, 1e-6 * before.max()):
                    span = min(ends[0], theta[index]), max(ends[1], theta[index])
                    limits[index], is_position[index] = limits[index].clip(*span), True
    return limits, is_position
