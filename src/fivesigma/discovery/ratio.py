"""The likelihood-ratio test of two fits."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core.errors import FitError, InputError
from fivesigma.core.result import Result
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.discovery.formulas import wilks_log_tail, wilks_name
from fivesigma.discovery.nesting import Nesting, find_nesting
from fivesigma.discovery.searching import lowest_minimum, nested_statistic, spread_starts
from fivesigma.fitting.costs import MinuitCost
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.regularity import asymptotic_error, weight_factor
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.null.methods import Asymptotic, Toys, check_method
from fivesigma.null.spectral import allowed_error, beyond_draws, within_bound
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import ToyRun

_TITLE = "Likelihood-ratio test"
_SAME_MINIMUM = 0.05
_TOO_FEW = "the events are too few"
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
    if held.value < alternative.minimum - _SAME_MINIMUM:
        raise FitError(
            "the alternative fits worse than the null, so it missed its minimum; start it from "
            "the null's values."
        )
    rise = max(held.value - alternative.minimum, 0.0)
    observed = rise / weight_factor(alternative, is_tested, held.theta)
    on_limit = int((problem.limits[is_tested] == theta[is_tested, None]).any(axis=1).sum())
    log_pvalue = wilks_log_tail(observed, ndf, on_limit == 1)
    error, reason = math.inf, _irregularity(null, alternative, nesting, on_limit)
    if reason is None:
        sigma = float(np.clip((-2 * log_pvalue) ** 0.5, 3, 10))
        error = asymptotic_error(replace(problem, cost=held.cost), theta, is_tested, sigma)
        reason = _TOO_FEW if math.isfinite(error) else "the parameters cannot be told apart"
    is_right = error <= allowed_error(log_pvalue)
    may_throw = not (problem.cost.is_weighted or isinstance(problem.cost, MinuitCost))
    if isinstance(method, Toys) or (method is None and may_throw and not is_right):
        is_flat = reason != _TOO_FEW and not on_limit
        statistic, value = nested_statistic(alternative, nesting, held, is_flat)
        throw = held.cost.thrower(held.theta)
        run = ToyRun(lambda rng: statistic(problem.on(throw(rng))), seed)
        notes = (f"Toys were used, as {reason}.",) * (method is None)
        bound = log_pvalue + error + math.log(2) if error < _USELESS and method is None else 0.0
        return _of_toys(run, value, method, seed, notes, bound)
    if not error < _USELESS:
        raise InputError(
            f"Wilks' theorem does not hold here, as {reason}. Toys do: they need method=None, "
            "and fs.fit on events without weights."
        )
    tail = _of_wilks(log_pvalue, error, is_right, is_forced=method is not None)
    return tail.result(_TITLE, observed, wilks_name(on_limit == 1), ndf=ndf)


def _of_wilks(log_pvalue: float, error: float, is_right: bool, is_forced: bool) -> Tail:
    tail = Tail.from_log(log_pvalue, error * min(1.0, -log_pvalue / 4.5), "asymptotic")
    if not (is_right or is_forced) and log_pvalue < math.log(0.01):
        tail = Tail.from_log(log_pvalue + error, 0.0, "asymptotic", is_bound=True)
    note = "The events are too few, or too heavy, for Wilks' theorem to be precise."
    return replace(tail if is_forced else within_bound(tail), notes=(note,) * (not is_right))


def _irregularity(null: Fit, alternative: Fit, nesting: Nesting, on_limit: int) -> str | None:
    if nesting.is_lost.any():
        lost = ", ".join(np.array(alternative.problem.names)[nesting.is_lost])
        return f"the null hypothesis leaves {lost} without meaning"
    if on_limit > 1 or null.at_limit:
        return "more than one parameter, or one that is not tested, is on a limit"
    gaps = np.abs(alternative.problem.limits - nesting.theta[:, None]).min(axis=1)
    is_near = (gaps > 0) & (gaps < 2 * np.sqrt(alternative.covariance.diagonal()))
    return "a tested parameter is near a limit" if (is_near & nesting.is_tested).any() else None


def _separate(null: Fit, alternative: Fit, method: Toys | Asymptotic | None, seed: Seed) -> Result:
    first, second = null.problem, alternative.problem
    if isinstance(method, Asymptotic) or first.cost.title != second.cost.title:
        raise InputError(
            "these models are not nested, so they need toys (method=None), and one cost: both "
            "extended, or neither."
        )
    is_searched = second.is_free & np.isfinite(second.limits).all(axis=1)
    starts = list(spread_starts(alternative, is_searched, second.limits))
    throw = first.cost.thrower(null.theta)

    def statistic(held: Problem, free: Problem) -> float:
        best = free.minimum(alternative.theta).value
        return held.minimum(null.theta).value - min(
            best, lowest_minimum(free, starts) if starts else best
        )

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
