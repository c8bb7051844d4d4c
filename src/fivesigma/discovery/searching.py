"""Finding an alternative's best fit without help, as each toy must."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import FitError, InputError
from fivesigma.discovery.nesting import Nesting
from fivesigma.fitting.minimising import Minimum, Problem
from fivesigma.fitting.quadrature import even_points
from fivesigma.fitting.result import Fit

_MOST_STARTS = 1024
_POLISHED_STARTS = 3
# A search that stays this far above a known minimum has missed it.
_MISSED = 0.5


def nested_statistic(
    alternative: Fit, nesting: Nesting, held: Minimum, is_flat: bool
) -> tuple[Callable[[Problem], float], float]:
    """q for any data, and for these. One search serves both, so no starting value biases p.

    `is_flat` warns that the likelihood may have no slope to follow at the null's values.
    """
    problem, is_lost, is_tested = alternative.problem, nesting.is_lost, nesting.is_tested
    if not np.isfinite(problem.limits[is_lost]).all():
        lost = ", ".join(np.array(problem.names)[is_lost])
        raise InputError(
            f"the null hypothesis leaves {lost} without meaning, so p depends on where you looked; "
            "give the alternative's fit finite limits for them, or use fs.bump_hunt."
        )
    reach = 2 * np.abs(alternative.theta - nesting.theta) + 4e3 * problem.steps
    around = nesting.theta[:, None] + reach[:, None] * [-1, 1]
    ranges = np.where(np.isfinite(problem.limits), problem.limits, around)
    narrow = [] if is_flat and not is_lost.any() else [is_lost]
    for is_searched in [*narrow, is_lost | is_tested]:
        starts = spread_starts(alternative, is_searched, ranges)
        statistic = partial(_searched_rise, nesting, is_searched, starts)
        value = statistic(replace(problem, cost=held.cost))
        if value > held.value - alternative.minimum - _MISSED:
            return statistic, value
    raise FitError(
        "a search of the alternative's parameters misses its fit's minimum, and toys would too; "
        "narrow their limits."
    )


def _searched_rise(nesting: Nesting, is_searched: Array, starts: Floats, problem: Problem) -> float:
    held = problem.fixing(nesting.is_tested | nesting.is_lost).minimum(nesting.theta)
    loose, shift = replace(problem, cost=held.cost), 2e3 * problem.steps * nesting.is_tested
    if not is_searched.any():
        return max(held.value - loose.minimum(held.theta).value, 0.0)
    shifted = [(held.theta + sign * shift).clip(*problem.limits.T) for sign in (1, -1)]
    bases = [each for each in shifted if np.any(each != held.theta)]
    tried = np.unique([np.where(is_searched, x, base) for base in bases for x in starts], axis=0)
    return max(held.value - lowest_minimum(loose, list(tried)), 0.0)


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


def lowest_minimum(problem: Problem, starts: list[Floats]) -> float:
    """Of the minima reached from the most promising starts."""
    with np.errstate(all="ignore"):
        order = np.argsort([problem.cost(start) for start in starts])
    values = []
    for index in order[:_POLISHED_STARTS]:
        with contextlib.suppress(FitError):
            values.append(problem.minimum(starts[index]).value)
    if not values:
        raise FitError("the alternative's fit did not converge from any start")
    return min(values)
