"""Finding an alternative's best fit without help, as each toy must."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import FitError, InputError
from fivesigma.discovery.nesting import Nesting
from fivesigma.fitting.minimising import Minimum, Problem
from fivesigma.fitting.result import Fit
from fivesigma.fitting.starts import lowest_minimum, spread_starts

# A search that stays this far above a known minimum has missed it.
_MISSED = 0.5


def nested_statistic(
    alternative: Fit, nesting: Nesting, held: Minimum, is_flat: bool
) -> tuple[Callable[[Problem], float], float, Floats]:
    """q for any data, q for these, and where it looks. So no starting value biases p.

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
            return statistic, value, starts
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
    return max(held.value - lowest_minimum(loose, list(tried)).value, 0.0)
