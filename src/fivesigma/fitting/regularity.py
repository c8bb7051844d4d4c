"""Whether a fit's likelihood ratio may be taken as χ²: are there enough events where it counts?"""

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.trend import fitted_log_weights
from fivesigma.fitting.costs import Binned, ModelCost, Unbinned
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.rates import EventRates
from fivesigma.fitting.result import Fit

_SINGULAR = 1e-7


def asymptotic_error(
    problem: Problem, theta: Floats, is_tested: Array, sigma: float, two_sided: bool = False
) -> float:
    """In log p at this significance, from the skewness and kurtosis of the tested scores.

    It is infinite where the parameters cannot all be told apart at `theta`.
    """
    if not isinstance(problem.cost, ModelCost):
        return 0.0
    if (found := _efficient_scores(problem, theta, is_tested)) is None:
        return np.inf
    scores, expected, sizes = found
    plain = expected @ scores**3
    kurtosis = (expected @ scores**4).max() + 2 * problem.is_free.sum() / expected.sum()
    error = sigma * np.abs(plain).max() / 6 * (not two_sided) + sigma**2 * kurtosis / 8
    # The likelihood ratio undoes the skewness of its own scores, but not that of their weights.
    variances = expected * sizes @ scores**2
    weighted = expected * sizes**2 @ scores**3 / variances**1.5
    return float(error + sigma**3 * np.abs(weighted - plain * variances**0.5).max() / 6)


def _efficient_scores(
    problem: Problem, theta: Floats, is_tested: Array
) -> tuple[Floats, Floats, Floats] | None:
    """At each bin or node: the tested scores, less what the others explain and with variance 1;
    the events expected; and the size of their weights.
    """
    cost = problem.cost
    assert isinstance(cost, ModelCost)
    if cost.model.yields and not theta[cost.model.yield_indices].sum() > 0:
        return None
    with np.errstate(all="ignore"):
        scores, expected, points = _expected_scores(problem, cost, theta)
    information = (scores.T * expected) @ scores
    errors = np.sqrt(information.diagonal())
    if not np.all((errors > 0) & np.isfinite(errors)):
        return None
    correlations = information / np.outer(errors, errors)
    if np.linalg.eigvalsh(correlations)[0] < _SINGULAR:
        return None
    efficient = scores / errors @ np.linalg.inv(correlations)[:, is_tested[problem.is_free]]
    return efficient / np.sqrt(expected @ efficient**2), expected, _weight_sizes(cost, points)


def _weight_sizes(cost: ModelCost, points: Floats) -> Floats:
    """Σw²/Σw around these points, over that of all events, from a smooth trend.

    It reaches into tails whose heavy events happen to be missing.
    """
    if not cost.is_weighted or cost.counts is None:
        return np.ones(len(points))
    sizes: Floats
    if isinstance(cost, Binned):
        assert cost.data.variances is not None
        is_filled = cost.counts > 0
        seen, sums = _centres(cost)[is_filled], cost.counts[is_filled]
        sizes = cost.data.variances[is_filled] / sums
    else:
        assert isinstance(cost, Unbinned)
        seen, sums, sizes = cost.rates.points, cost.counts, cost.counts
    logs = fitted_log_weights(np.vstack([seen, points]).T, slice(len(seen)), sizes)
    if logs is None:
        return np.ones(len(points))
    trend = np.exp(logs)
    return np.asarray(trend[len(seen) :] / np.average(trend[: len(seen)], weights=np.abs(sums)))


def _centres(cost: Binned) -> Floats:
    return np.asarray(np.nan_to_num(cost.rates.bounds, posinf=0.0, neginf=0.0).mean(axis=2))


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
            scores, expected, _ = _expected_scores(problem, cost, theta)
            information = (scores.T * expected) @ scores
        units = np.outer(*[np.sqrt(information.diagonal()).clip(1e-150)] * 2)
        covariance[free] = np.linalg.inv(information / units + 1e-12 * np.eye(len(units))) / units
    # However clean the region, a yield is known no better than to one event.
    for index in yields[problem.is_free[yields]]:
        covariance[index, index] = max(covariance[index, index], cost.scale**-2)
    return covariance


def _expected_scores(
    problem: Problem, cost: ModelCost, theta: Floats
) -> tuple[Floats, Floats, Floats]:
    """At each bin or node, with the events expected there, and its position."""
    if isinstance(cost, Binned):
        expected, points = cost.scale * cost.expected(theta), _centres(cost)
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
    scores = cost.slopes(theta, problem.steps, problem.limits)
    return scores[is_seen], expected[is_seen], points[is_seen]


def weight_factor(fit: Fit, is_tested: Array, theta: Floats) -> float:
    """By how much weights inflate the likelihood ratio at `theta`; for several, the most.

    It is what the events show or, if more, what `theta` predicts for them.
    """
    problem = fit.problem
    if not problem.cost.is_weighted:
        return 1.0
    assert problem.curvature is not None
    tested = np.ix_(is_tested, is_tested)
    naive = np.linalg.inv(problem.curvature)[tested]
    seen = float(np.linalg.eigvals(np.linalg.solve(naive, fit.covariance[tested])).real.max())
    if (found := _efficient_scores(problem, theta, is_tested)) is None or np.ptp(found[2]) == 0:
        return seen
    scores, expected, sizes = found
    return max(seen, float((expected * sizes @ scores**2).max()))
