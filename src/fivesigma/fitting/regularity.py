"""Whether a fit's likelihood ratio may be taken as χ²: are there enough events where it counts?"""

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.trend import fitted_log_weights
from fivesigma.fitting.costs import Binned, ModelCost, Unbinned, changes_along
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.rates import EventRates
from fivesigma.fitting.result import Fit

# Scores that are closer to dependent than this are so but for the error of their differences.
_SINGULAR = 3e-6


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
        scores, expected, points = _expected_scores(problem, cost, theta, _axes(problem))
    root, independence = _inverse_root(scores * np.sqrt(expected)[:, None])
    if not (np.isfinite(scores).all() and independence > _SINGULAR):
        return None
    efficient = scores @ root @ root[is_tested[problem.is_free]].T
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
    root = expected_root(problem, theta, _axes(problem))
    return root @ root.T


def _axes(problem: Problem) -> Floats:
    return np.diag(problem.steps)[:, problem.is_free]


def expected_root(problem: Problem, theta: Floats, moves: Floats) -> Floats:
    """Of the covariance from the Fisher information, which is taken along these small moves."""
    cost, root = problem.cost, np.zeros_like(moves)
    yields = cost.model.yield_indices if isinstance(cost, ModelCost) else np.zeros(0, np.intp)
    with np.errstate(all="ignore"):
        if not isinstance(cost, ModelCost):
            root = moves @ _inverse_root(changes_along(cost.rows, theta, moves, problem.limits))[0]
        elif not len(yields) or theta[yields].sum() > 0:
            scores, expected, _ = _expected_scores(problem, cost, theta, moves)
            root = moves @ _inverse_root(scores * np.sqrt(expected)[:, None])[0]
    # However clean the region, a yield is known no better than to one event.
    missing = np.isin(np.arange(len(theta)), yields) * (cost.scale**-2 - (root**2).sum(axis=1))
    return np.hstack([root, np.diag(missing.clip(0) ** 0.5)[:, (missing > 0) & problem.is_free]])


def _inverse_root(scores: Floats) -> tuple[Floats, float]:
    """Of their outer product, which is never formed; and how far they are from dependent."""
    scores = np.vstack([np.nan_to_num(scores), np.zeros((scores.shape[1],) * 2)])
    norms = np.linalg.norm(scores, axis=0).clip(1e-100)
    _, sizes, vectors = np.linalg.svd(scores / norms, full_matrices=False)
    return vectors.T / sizes.clip(1e-10) / norms[:, None], float(sizes.min(initial=1))


def _expected_scores(
    problem: Problem, cost: ModelCost, theta: Floats, moves: Floats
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
    scores = changes_along(cost.rows, theta, moves, problem.limits)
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
