"""The likelihood-ratio test of two fits."""

import contextlib
import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import FitError, InputError
from fivesigma.core.result import Result
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.discovery.formulas import wilks_log_tail, wilks_name
from fivesigma.discovery.nesting import Nesting, find_nesting
from fivesigma.fitting.costs import MinuitCost
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.quadrature import even_points
from fivesigma.fitting.regularity import asymptotic_error, weight_factor
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.null.methods import Asymptotic, Toys, check_method
from fivesigma.null.spectral import allowed_error, beyond_draws, within_bound
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import ToyRun

_TITLE = "Likelihood-ratio test"
_MOST_STARTS = 1024
_POLISHED_STARTS = 3
# With a larger error than this in log p, Wilks' value gives not even a bound.
_USELESS = 6.0


def likelihood_ratio_test(
    null: Any,
    alternative: Any,
    *,
    method: Toys | Asymptotic | None = None,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Does the `alternative` fit the data better than chance allows? Both are fits of those data.

    The statistic is q = −2Δ ln L. Wilks' theorem is used if the null only fixes parameters of the
    alternative, the rest stay measured, and the events are enough; with one on its limit, the χ²
    mixture. All else takes toys, made at the null's best fit. A parameter that means nothing under
    the null, such as a peak's position, is searched over its limits in the data and in each toy.

    >>> from scipy import stats
    >>> from fivesigma import fit
    >>> x = stats.norm(0.1).rvs(2000, random_state=0)
    >>> model = stats.norm(loc=0, scale=1)
    >>> result = likelihood_ratio_test(fit(model, x, fixed="loc"), fit(model, x))
    >>> result.method, result.ndf
    ('asymptotic', 1)
    """
    check_method(method, (Toys, Asymptotic))
    first, second, seed = checked_fit(null), checked_fit(alternative), Seed.of(rng)
    if not first.problem.cost.has_data_of(second.problem.cost):
        raise InputError("the two fits must be of the same data, with the same bins and cost.")
    nesting = find_nesting(first, second)
    with running_on(executor):
        if nesting is not None:
            return _nested(first, second, nesting, method, seed)
        if find_nesting(second, first) is not None:
            raise InputError("the second fit is a special case of the first; give the null first.")
        return _separate(first, second, method, seed)


def _nested(
    null: Fit, alternative: Fit, nesting: Nesting, method: Toys | Asymptotic | None, seed: Seed
) -> Result:
    problem, theta, is_tested = alternative.problem, nesting.theta, nesting.is_tested
    if not (ndf := int(is_tested.sum())):
        raise InputError("the null hypothesis fixes nothing that the alternative fits.")
    held = problem.fixing(is_tested | nesting.is_lost).minimum(theta)
    if held.value < alternative.minimum - 0.05:
        raise FitError(
            "the alternative fits worse than the null, so it missed its minimum; start it from "
            "the null's values."
        )
    observed = max(held.value - alternative.minimum, 0.0) / weight_factor(alternative, is_tested)
    on_limit = int((problem.limits[is_tested] == theta[is_tested, None]).any(axis=1).sum())
    log_pvalue = wilks_log_tail(observed, ndf, on_limit == 1)
    error, reason = math.inf, _irregularity(null, alternative, nesting, on_limit)
    if reason is None:
        sigma = float(np.clip((-2 * log_pvalue) ** 0.5, 3, 10))
        error = asymptotic_error(replace(problem, cost=held.cost), theta, is_tested, sigma)
        reason = (
            "the events are too few"
            if math.isfinite(error)
            else "the parameters cannot be told apart"
        )
    may_throw = not (problem.cost.is_weighted or isinstance(problem.cost, MinuitCost))
    if isinstance(method, Asymptotic) or (method is None and not may_throw):
        if not error < _USELESS:
            raise InputError(
                f"Wilks' theorem does not hold here, as {reason}. Toys do: they need method=None, "
                "and fs.fit on events without weights."
            )
        is_right = error <= allowed_error(log_pvalue)
    elif not (is_right := method is None and error <= allowed_error(log_pvalue)):
        statistic = _nested_statistic(alternative, nesting)
        value = statistic(replace(problem, cost=held.cost))
        throw = held.cost.thrower(held.theta)
        run = ToyRun(lambda rng: statistic(problem.on(throw(rng))), seed)
        notes = (f"Toys were used, as {reason}.",) * (method is None)
        bound = log_pvalue + error + math.log(2) if error < _USELESS and method is None else 0.0
        return _of_toys(run, value, method, seed, notes, bound)
    tail = Tail.from_log(log_pvalue, error * min(1.0, -log_pvalue / 4.5), "asymptotic")
    if not is_right and method is None and log_pvalue < math.log(0.01):
        tail = Tail.from_log(log_pvalue + error, 0.0, "asymptotic", is_bound=True)
    notes = ("The events are too few for Wilks' theorem to be precise.",) * (not is_right)
    tail = tail if method else within_bound(tail)
    return tail.result(_TITLE, observed, wilks_name(on_limit == 1), ndf=ndf, notes=notes)


def _irregularity(null: Fit, alternative: Fit, nesting: Nesting, on_limit: int) -> str | None:
    if nesting.is_lost.any():
        lost = ", ".join(np.array(alternative.problem.names)[nesting.is_lost])
        return f"the null hypothesis leaves {lost} without meaning"
    if on_limit > 1 or null.at_limit:
        return "more than one parameter, or one that is not tested, is on a limit"
    gaps = np.abs(alternative.problem.limits - nesting.theta[:, None]).min(axis=1)
    is_near = (gaps > 0) & (gaps < 2 * np.sqrt(alternative.covariance.diagonal()))
    return "a tested parameter is near a limit" if (is_near & nesting.is_tested).any() else None


def _nested_statistic(alternative: Fit, nesting: Nesting) -> Callable[[Problem], float]:
    """The same search serves the data and the toys, so no choice of starting values biases p."""
    is_lost, is_tested, limits = nesting.is_lost, nesting.is_tested, alternative.problem.limits
    if not np.isfinite(limits[is_lost]).all():
        lost = ", ".join(np.array(alternative.problem.names)[is_lost])
        raise InputError(
            f"the null hypothesis leaves {lost} without meaning, so p depends on where you looked; "
            "give the alternative's fit finite limits for them, or use fs.bump_hunt."
        )
    starts = _starts(alternative, is_lost)
    shift = 2e3 * alternative.problem.steps * is_tested

    def statistic(problem: Problem) -> float:
        held = problem.fixing(is_tested | is_lost).minimum(nesting.theta)
        shifted = [(held.theta + sign * shift).clip(*limits.T) for sign in (1, -1)]
        bases = [each for each in shifted if np.any(each != held.theta)]
        tried = [np.where(is_lost, start, base) for base in bases for start in starts]
        best = (
            _lowest(replace(problem, cost=held.cost), tried)
            if is_lost.any()
            else replace(problem, cost=held.cost).minimum(held.theta).value
        )
        return max(held.value - best, 0.0)

    return statistic


def _starts(fit: Fit, is_searched: Array) -> Floats:
    """Spread over the limits: evenly, or in ratios for a scale."""
    if not is_searched.any():
        return np.zeros((0, len(is_searched)))
    low, high = fit.problem.limits[is_searched].T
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


def _lowest(problem: Problem, starts: list[Floats]) -> float:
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


def _separate(null: Fit, alternative: Fit, method: Toys | Asymptotic | None, seed: Seed) -> Result:
    first, second = null.problem, alternative.problem
    if isinstance(method, Asymptotic) or first.cost.title != second.cost.title:
        raise InputError(
            "these models are not nested, so they need toys (method=None), and one cost: both "
            "extended, or neither."
        )
    is_searched = second.is_free & np.isfinite(second.limits).all(axis=1)
    starts, throw = list(_starts(alternative, is_searched)), first.cost.thrower(null.theta)

    def statistic(held: Problem, free: Problem) -> float:
        best = free.minimum(alternative.theta).value
        return held.minimum(null.theta).value - min(best, _lowest(free, starts) if starts else best)

    run = ToyRun(lambda rng: statistic(first.on(data := throw(rng)), second.on(data)), seed)
    notes = ("Toys were used, as the models are not nested.",)
    return _of_toys(run, statistic(first, second), method, seed, notes, 0.0)


def _of_toys(
    run: ToyRun,
    observed: float,
    method: Toys | None,
    seed: Seed,
    notes: tuple[str, ...],
    log_bound: float,
) -> Result:
    tail = beyond_draws(run.tail(np.array([observed]), method), lambda: log_bound)
    return tail.result(
        _TITLE,
        observed,
        "refitted toys",
        n_failed=run.n_failed,
        seed=seed.value,
        notes=(*notes, *tail.notes),
        null_distribution=run.values[:, 0],
    )
