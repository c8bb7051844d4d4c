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
from fivesigma.discovery.importance import is_gross, signals, staged_tail, tilted_ratio_tail
from fivesigma.discovery.nesting import Nesting, find_nesting
from fivesigma.discovery.searching import nested_statistic
from fivesigma.discovery.spectra import TIE
from fivesigma.fitting.costs import MinuitCost
from fivesigma.fitting.minimising import Minimum, Problem
from fivesigma.fitting.regularity import asymptotic_error, weight_factor
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.fitting.starts import lowest_minimum, resolving, spread_starts
from fivesigma.null.methods import Asymptotic, Tilted, Toys, check_method
from fivesigma.null.spectral import allowed_error, within_bound
from fivesigma.null.statistic import Tail
from fivesigma.null.toys import ToyRun, ranked_tail

_Method = Toys | Asymptotic | Tilted | None

_TITLE = "Likelihood-ratio test"
_SAME_MINIMUM = 0.05
_TOO_FEW = "the events are too few"
# With a larger error than this in log p, Wilks' value gives not even a bound.
_USELESS = 6.0


def likelihood_ratio_test(
    null: Any,
    alternative: Any,
    *,
    method: Toys | Asymptotic | Tilted | None = None,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Does the `alternative` fit the data better than chance allows? Both are fits of those data.

    The statistic is q = −2Δ ln L. Wilks' theorem is used if the null only fixes parameters of the
    alternative, the rest stay measured, and the events are enough; with one on its limit, the χ²
    mixture. All else takes toys, made at the null's best fit. A parameter that means nothing under
    the null, such as a peak's position, is searched over its limits in the data and in each toy.
    If few toys reach the data, importance sampling goes on to 10σ, as in `bump_hunt`.

    >>> from scipy import stats
    >>> from fivesigma import fit
    >>> x = stats.norm(0.1).rvs(2000, random_state=0)
    >>> model = stats.norm(loc=0, scale=1)
    >>> result = likelihood_ratio_test(fit(model, x, fixed="loc"), fit(model, x))
    >>> result.method, result.ndf
    ('asymptotic', 1)
    """
    check_method(method, (Toys, Asymptotic, Tilted))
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


def _nested(null: Fit, alternative: Fit, nesting: Nesting, method: _Method, seed: Seed) -> Result:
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
    if isinstance(method, Toys | Tilted) or (method is None and may_throw and not is_right):
        notes = (f"Toys were used, as {reason}.",) * (method is None)
        is_flat = reason != _TOO_FEW and not on_limit
        return _nested_toys(alternative, nesting, held, is_flat, method, seed, notes)
    if not error < _USELESS:
        raise InputError(
            f"Wilks' theorem does not hold here, as {reason}. Toys do: they need method=None, "
            "and fs.fit on events without weights."
        )
    tail = _of_wilks(log_pvalue, error, is_right, is_forced=method is not None)
    return tail.result(_TITLE, observed, wilks_name(on_limit == 1), ndf=ndf)


def _nested_toys(
    alternative: Fit,
    nesting: Nesting,
    held: Minimum,
    is_flat: bool,
    method: Toys | Tilted | None,
    seed: Seed,
    notes: tuple[str, ...],
) -> Result:
    statistic, q, starts = nested_statistic(alternative, nesting, held, is_flat)
    problem = replace(alternative.problem, cost=resolving(held.cost, starts))
    throw, failed = held.cost.thrower(held.theta), list[int]()
    run = ToyRun(lambda rng: statistic(problem.on(throw(rng))), seed)

    def counted(total: int) -> Tail:
        return ranked_tail(np.array([q]), run.extend(total), np.ones(1))

    def tilted(rel_error: float) -> Tail:
        thetas = signals(problem, nesting, held.theta, starts, q)
        if not len(thetas):
            return run.tail(np.array([q]), None)
        tail, count = tilted_ratio_tail(
            problem, held.theta, thetas, lambda toy: statistic(toy) >= q - TIE, rel_error, seed
        )
        failed.append(count)
        return tail

    if isinstance(method, Toys):
        tail = run.tail(np.array([q]), method)
    else:
        is_past = is_gross(q, int(nesting.is_tested.sum()), max(len(starts), 1))
        tail = staged_tail(counted, tilted, is_past, method)
        tail = replace(tail, notes=run.notes)
    return _of_toys(run, q, tail, seed, notes, sum(failed))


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
        return "several tested parameters are on limits, or another is at or near one"
    gaps = np.abs(alternative.problem.limits - nesting.theta[:, None]).min(axis=1)
    is_near = (gaps > 0) & (gaps < 2 * np.sqrt(alternative.covariance.diagonal()))
    return "a tested parameter is near a limit" if (is_near & nesting.is_tested).any() else None


def _separate(null: Fit, alternative: Fit, method: _Method, seed: Seed) -> Result:
    first, second = null.problem, alternative.problem
    if isinstance(method, Asymptotic | Tilted) or first.cost.title != second.cost.title:
        raise InputError(
            "these models are not nested, so they need plain toys (method=None), and one cost: "
            "both extended, or neither."
        )
    is_searched = second.is_free & np.isfinite(second.limits).all(axis=1)
    starts = list(spread_starts(alternative, is_searched, second.limits))
    throw = first.cost.thrower(null.theta)

    def statistic(held: Problem, free: Problem) -> float:
        best = free.minimum(alternative.theta).value
        return held.minimum(null.theta).value - min(
            best, lowest_minimum(free, starts).value if starts else best
        )

    run = ToyRun(lambda rng: statistic(first.on(data := throw(rng)), second.on(data)), seed)
    notes = ("Toys were used, as the models are not nested.",)
    observed = statistic(first, second)
    return _of_toys(run, observed, run.tail(np.array([observed]), method), seed, notes)


def _of_toys(
    run: ToyRun, observed: float, tail: Tail, seed: Seed, notes: tuple[str, ...], failed: int = 0
) -> Result:
    return tail.result(
        _TITLE,
        observed,
        "refitted toys",
        n_failed=run.n_failed + failed,
        seed=seed.value,
        notes=(*notes, *tail.notes),
        null_distribution=run.values[:, 0],
    )
