"""Searching for a minimum over a range of starts, as each toy must do without help."""

import contextlib
import math

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import FitError
from fivesigma.fitting.costs import WORST, Cost
from fivesigma.fitting.minimising import Minimum, Problem
from fivesigma.fitting.quadrature import even_points
from fivesigma.fitting.result import Fit

_MOST_STARTS = 1024


def spread_starts(fit: Fit, is_searched: Array, ranges: Floats) -> Floats:
    """Over the ranges: evenly, or in ratios for a scale."""
    if not is_searched.any():
        return np.zeros((0, len(is_searched)))
    low, high = ranges[is_searched].T
    errors = np.nan_to_num(np.sqrt(fit.covariance.diagonal())[is_searched])
    counts = np.where(errors > 0, (high - low) / (2 * errors + 1e-300), 0).clip(8, _MOST_STARTS)
    count = 1 << math.ceil(math.log2(np.clip(counts.prod(), 64, _MOST_STARTS)))
    unit, is_scale = even_points(len(low), count), (low > 0) & (high > 10 * low)
    starts = np.tile(fit.theta, (count, 1))
    with np.errstate(all="ignore"):
        starts[:, is_searched] = np.where(
            is_scale, low * (high / low) ** unit, low + (high - low) * unit
        )
    return starts


def resolving(cost: Cost, starts: Floats) -> Cost:
    """With integration rules that serve all of these, so that no toy has to make its own."""
    with np.errstate(all="ignore"):
        for start in starts:
            cost = cost.refined(start) or cost
    return cost


def lowest_minimum(problem: Problem, starts: list[Floats], polished: int = 3) -> Minimum:
    """Of the minima reached from the most promising starts."""
    with np.errstate(all="ignore"):
        order = np.argsort([problem.cost(start) for start in starts])
    found = []
    for index in order[:polished]:
        with contextlib.suppress(FitError):
            found.append(problem.minimum(starts[index]))
    if not found:
        raise FitError("the fit did not converge from any start")
    return min(found, key=lambda each: each.value)


def without_effect(problem: Problem, theta: Floats) -> Array:
    """Which free parameters do nothing at these values, such as the position of an absent peak."""
    with np.errstate(all="ignore"):
        value = problem.cost(theta)
        is_lost = problem.is_free & (value < WORST)
        for index in np.flatnonzero(is_lost):
            for sign in (1, -1):
                moved = theta.copy()
                moved[index] = np.clip(
                    theta[index] + sign * 1e3 * problem.steps[index], *problem.limits[index]
                )
                is_lost[index] &= abs(problem.cost(moved) - value) < 1e-9 * (1 + abs(value)) ** 0.5
    return np.asarray(is_lost)
