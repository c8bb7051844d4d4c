"""Whether a fit's likelihood ratio may be taken as χ²: are there enough events where it counts?"""

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.fitting.costs import Binned, ModelCost, Unbinned
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.rates import EventRates
from fivesigma.fitting.result import Fit

_SINGULAR = 1e-7


def asymptotic_error(problem: Problem, theta: Floats, is_tested: Array, sigma: float) -> float:
    """In log p at this significance, from the skewness and kurtosis of the tested scores.

    It is infinite where the parameters cannot all be told apart at `theta`.
    """
    cost = problem.cost
    if not isinstance(cost, ModelCost):
        return 0.0
    if cost.model.yields and not theta[cost.model.yield_indices].sum() > 0:
        return np.inf
    with np.errstate(all="ignore"):
        scores, expected = _expected_scores(problem, cost, theta)
    information = (scores.T * expected) @ scores
    errors = np.sqrt(information.diagonal())
    if not np.all((errors > 0) & np.isfinite(errors)):
        return np.inf
    correlations = information / np.outer(errors, errors)
    if np.linalg.eigvalsh(correlations)[0] < _SINGULAR:
        return np.inf
    efficient = scores / errors @ np.linalg.inv(correlations)[:, is_tested[problem.is_free]]
    efficient /= np.sqrt(expected @ efficient**2)
    skewness, kurtosis = np.abs(expected @ efficient**3).max(), (expected @ efficient**4).max()
    return float(
        sigma * skewness / 6 + sigma**2 * (kurtosis + 2 * len(errors) / expected.sum()) / 8
    )


def expected_covariance(problem: Problem, theta: Floats) -> Floats:
    """From the Fisher information: on a limit, Minuit's errors shrink to nothing."""
    cost, free = problem.cost, np.ix_(problem.is_free, problem.is_free)
    covariance = np.zeros((len(theta),) * 2)
    yields = cost.model.yield_indices if isinstance(cost, ModelCost) else np.zeros(0, np.intp)
    with np.errstate(all="ignore"):
        if not isinstance(cost, ModelCost):
            scores = cost.slopes(theta, problem.steps, problem.limits)
            information = scores.T @ scores
        elif len(yields) and not theta[yields].sum() > 0:
            information = 1e30 * np.eye(problem.is_free.sum())
        else:
            scores, expected = _expected_scores(problem, cost, theta)
            information = (scores.T * expected) @ scores
        units = np.outer(*[np.sqrt(information.diagonal()).clip(1e-150)] * 2)
        covariance[free] = np.linalg.inv(information / units + 1e-12 * np.eye(len(units))) / units
    # However clean the region, a yield is known no better than to one event.
    for index in yields[problem.is_free[yields]]:
        covariance[index, index] = max(covariance[index, index], cost.scale**-2)
    return covariance


def _expected_scores(problem: Problem, cost: ModelCost, theta: Floats) -> tuple[Floats, Floats]:
    """At each bin or node, with the events expected there."""
    if isinstance(cost, Binned):
        expected = cost.scale * cost.expected(theta)
    else:
        model = cost.model_at(theta)
        rules = [model.integral(k).rule for k in range(len(model.shapes))]
        points = np.vstack([rule.points for rule in rules])
        parts = np.array([model.component(k, points) for k in range(len(rules))])
        # Each component's rule answers for the part of space where that component is largest.
        own = np.concatenate(
            [rule.weights * model.component(k, rule.points) for k, rule in enumerate(rules)]
        )
        total = cost.scale * theta[model.yield_indices].sum() if model.yields else cost.size
        expected = total * (model.shares @ parts) * own / np.maximum(parts.sum(axis=0), 1e-300)
        cost = Unbinned(EventRates(model, points))
    is_seen = expected > 1e-30
    return cost.slopes(theta, problem.steps, problem.limits)[is_seen], expected[is_seen]


def weight_factor(fit: Fit, is_tested: Array) -> float:
    """By how much weights inflate the likelihood ratio; the most, for several parameters."""
    problem = fit.problem
    if not problem.cost.is_weighted:
        return 1.0
    assert problem.curvature is not None
    tested = np.ix_(is_tested, is_tested)
    naive = np.linalg.inv(problem.curvature)[tested]
    return float(np.linalg.eigvals(np.linalg.solve(naive, fit.covariance[tested])).real.max())
