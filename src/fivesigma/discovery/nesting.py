"""Is one fit's model a special case of another's? This is tried out, never taken on trust."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.fitting.costs import ModelCost, Unbinned
from fivesigma.fitting.result import Fit
from fivesigma.fitting.starts import without_effect

# Two integration rules may differ by this much in −2 ln L, for each root event.
_SAME = 1e-3


@dataclass(frozen=True)
class Nesting:
    """The null hypothesis among the alternative's parameters."""

    theta: Floats
    is_tested: Array  # fixed by the null hypothesis
    is_lost: Array  # without effect under it, such as the position of an absent peak


def find_nesting(null: Fit, alternative: Fit) -> Nesting | None:
    names, problem = alternative.problem.names, alternative.problem
    shared = _shared(null, alternative)
    if shared is None or not all(problem.is_free[shared[k]] for k in _fitted(null)):
        return None
    is_kept = np.isin(np.arange(len(names)), [shared[k] for k in _fitted(null)])
    theta = alternative.theta
    for k, index in shared.items():
        theta[index] = null.theta[k] if problem.is_free[index] else theta[index]
    offset = 0.0
    if (total := _implied_yield(null, alternative)) is not None:
        cost = problem.cost
        assert isinstance(cost, ModelCost)
        theta[total], is_kept[total] = cost.size / cost.scale, True
        offset = 2 * cost.size * (1 - np.log(theta[total])) if isinstance(cost, Unbinned) else 0.0
    is_new = problem.is_free & ~is_kept & ~np.isin(np.arange(len(names)), list(shared.values()))
    with np.errstate(all="ignore"):
        for candidate in _candidates(theta, is_new, alternative):
            if _matches(null, alternative, shared, candidate, offset):
                is_lost = without_effect(problem, candidate)
                return Nesting(candidate, problem.is_free & ~is_kept & ~is_lost, is_lost)
    return None


def _fitted(fit: Fit) -> list[int]:
    return [k for k, is_free in enumerate(fit.problem.is_free) if is_free]


def _shared(null: Fit, alternative: Fit) -> dict[int, int] | None:
    """Where the null's parameters are in the alternative: by name, and yields by their shape."""
    names = alternative.problem.names
    shared = {k: names.index(name) for k, name in enumerate(null.problem.names) if name in names}
    first, second = null.problem.cost, alternative.problem.cost
    if isinstance(first, ModelCost) and isinstance(second, ModelCost) and second.model.yields:
        for k, shape in zip(first.model.yield_indices, first.model.shapes, strict=False):
            if k not in shared and shape in second.model.shapes:
                shared[int(k)] = int(second.model.yield_indices[second.model.shapes.index(shape)])
    return shared if set(_fitted(null)) <= set(shared) else None


def _implied_yield(null: Fit, alternative: Fit) -> int | None:
    """Of a null model without yields, if it is one of the alternative's components."""
    first, second = null.problem.cost, alternative.problem.cost
    if not (isinstance(first, ModelCost) and isinstance(second, ModelCost)):
        return None
    if (
        first.model.yields
        or not second.model.yields
        or first.model.shapes[0] not in second.model.shapes
    ):
        return None
    index = int(second.model.yield_indices[second.model.shapes.index(first.model.shapes[0])])
    return index if alternative.problem.is_free[index] else None


def _candidates(theta: Floats, is_new: Array, alternative: Fit) -> Iterator[Floats]:
    """Parameters that the null lacks are usually absent at zero, or at a limit."""
    cost, (low, high) = alternative.problem.cost, alternative.problem.limits.T
    yields = cost.model.yield_indices if isinstance(cost, ModelCost) else np.zeros(0, np.intp)
    options = [np.where(is_new & np.isin(np.arange(len(theta)), yields), 0.0, theta)]
    for index in np.flatnonzero(is_new):
        options += [
            np.where(np.arange(len(theta)) == index, x, theta)
            for x in (0.0, 1.0, low[index], high[index])
        ]
    options.append(np.where(is_new, 0.0, theta))
    return (x for x in options if np.all(np.isfinite(x) & (x >= low) & (x <= high)))


def _matches(
    null: Fit, alternative: Fit, shared: dict[int, int], theta: Floats, offset: float
) -> bool:
    """The two costs agree at the null's minimum, and a standard deviation from it."""
    problem = null.problem
    tolerance = _SAME * (1 + problem.cost.size**0.5)
    moved = (null.theta + 1e3 * problem.steps).clip(*problem.limits.T)
    cost = alternative.problem.cost.refined(theta) or alternative.problem.cost
    for values in (null.theta, moved):
        embedded = theta.copy()
        for k in _fitted(null):
            embedded[shared[k]] = values[k]
        if not abs(cost(embedded) - offset - problem.cost(values)) < tolerance:
            return False
    return True
