"""`fit`."""

import itertools
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.binning import BinsLike
from fivesigma.core.errors import InputError, finite_number
from fivesigma.core.nuisance import nuisances_of
from fivesigma.core.pairing import check_weights
from fivesigma.core.sample import Sample
from fivesigma.fitting.costs import Binned, Cost, LeastSquares, ModelCost, Unbinned
from fivesigma.fitting.data import Counts, Points, as_counts, binned, is_binned
from fivesigma.fitting.domains import Box
from fivesigma.fitting.minimising import Minimum, Problem
from fivesigma.fitting.model import Model, Sum, as_model
from fivesigma.fitting.parameters import Ranges, check_known, checked_limits
from fivesigma.fitting.rates import BinRates, EventRates
from fivesigma.fitting.regularity import expected_covariance
from fivesigma.fitting.result import Fit, FitWarning, check_minuit, curvature_of, fit_of, is_minuit
from fivesigma.fitting.shapes import as_shape

CostName = Literal["unbinned", "extended", "poisson", "chi2"]
Fixed = Mapping[str, float] | Sequence[str] | str

# With correlations this close to 1, the scores are checked for being this close to dependent.
_SUSPECT, _DEGENERATE = 2e-3, 1e-5
# A parameter is on its limit if the cost there is within this of the minimum.
_PRESSED = 2e-4


def fit(
    model: Any,
    data: Any,
    *,
    cost: CostName | None = None,
    bins: BinsLike | None = None,
    start: Any = None,
    limits: Ranges | None = None,
    fixed: Fixed = (),
) -> Fit:
    """Fit a model's parameters, with Minuit. A failed fit warns, and is refused by later calls.

    Args:
        model: A `Model`, a `Sum`, or a scipy.stats distribution. For `Points`, a function
            `f(x, **params)`.
        data: Events, which may have weights and groups; a histogram; or `Points`.
        cost: "unbinned" or "extended" maximum likelihood, or for bins "poisson" or "chi2". The
            default is a likelihood, which is extended if the model has yields.
        bins: To bin events first: a number of equal bins or the edges, for each variable.
        start: Starting values, in place of the model's. A Minuit object brings its limits and
            fixed parameters too.
        limits: (low, high) for some parameters, with None for no limit.
        fixed: The names of parameters to hold, or a dict of values to hold them at.

    With weights or groups, the covariance is the sandwich of Langenbruch, EPJ C 82 (2022) 393.

    >>> from fivesigma import Model
    >>> model = Model(lambda t, tau: np.exp(-t / tau), domain=[(0, 5)], params={"tau": 1.0})
    >>> result = fit(model, model.at(tau=0.5).generate(10_000, rng=1))
    >>> result.valid, round(result.values["tau"], 1), round(result.errors["tau"], 3)
    (True, 0.5, 0.005)
    """
    if is_minuit(start):
        check_minuit(start)
        limits = {**dict(zip(start.parameters, start.limits, strict=True)), **(limits or {})}
        fixed = fixed or [name for name in start.parameters if start.fixed[name]]
        start = start.values.to_dict()
    given = {**(start or {}), **(fixed if isinstance(fixed, Mapping) else {})}
    given = {name: finite_number(name, value) for name, value in given.items()}
    notes: tuple[str, ...] = ()
    if isinstance(data, Points):
        if cost not in (None, "chi2") or bins is not None or isinstance(model, Model):
            raise InputError("points are fitted by χ², with a plain function f(x, **params).")
        curve, values = as_shape(model, Box([(0, 1)]), given if start else None, False, None)
        check_known(given, curve.names)
        values, ranges = values | given, dict(limits or {})
        objective: Cost = LeastSquares(curve, data)
    else:
        model, observed = _prepared(model, data, cost, bins)
        check_known(given, model.names)
        values = _starting_values(model, observed, given)
        ranges = {**model.limits, **(limits or {})}
        checked_limits(ranges, values)
        moved = model if values == model.params else model.nearby(np.array(list(values.values())))
        objective = _cost(moved, observed, cost == "chi2")
        if isinstance(observed, Sample) and nuisances_of(observed.weights):
            notes = ("The errors leave out the uncertainty of the shapes that gave the weights.",)
    held = [fixed] if isinstance(fixed, str) else list(fixed)
    check_known(held, tuple(values))
    checked = checked_limits(ranges, values)
    problem = Problem(
        objective,
        tuple(values),
        np.array([checked.get(name, (-np.inf, np.inf)) for name in values]).reshape(-1, 2),
        np.array([name not in held for name in values], bool),
    )
    result = solved(problem, np.array(list(values.values()), float), notes)
    if not result.valid:
        warnings.warn(f"The fit failed: {'; '.join(result.problems)}.", FitWarning, stacklevel=2)
    return result


def _prepared(
    model: Any, data: Any, cost: CostName | None, bins: BinsLike | None
) -> tuple[Model, Sample | Counts | None]:
    """None stands for no events at all, which a model with yields can be fitted to."""
    if hasattr(model, "freeze") and hasattr(model, "fit") and not is_binned(data):
        model = model(*model.fit(Sample(data).values[:2000, 0]))  # scipy's own fit gives a start
    model = as_model(model)
    allowed = (
        ("poisson", "chi2") if bins is not None or is_binned(data) else ("unbinned", "extended")
    )
    if cost not in (None, *allowed):
        raise InputError(
            f"cost={cost!r} does not suit these data; use {allowed[0]!r} or {allowed[1]!r}. "
            "Events are binned if you give bins."
        )
    if cost == "unbinned" and model.yields:
        raise InputError("a model with yields takes cost='extended'; or write it with fractions.")
    if cost == "extended" and not model.yields:
        model = Sum({"n": model})
    if is_binned(data):
        if bins is not None:
            raise InputError("a histogram brings its own bins; leave out bins.")
        return model, as_counts(data)
    if model.yields and bins is None and isinstance(data, list | np.ndarray) and not len(data):
        return model, None
    sample = model.domain.select(data if isinstance(data, Sample) else Sample(data))
    check_weights(sample, "the data")
    return model, sample if bins is None else binned(sample, bins, model.domain)


def _starting_values(
    model: Model, observed: Sample | Counts | None, given: dict[str, float]
) -> dict[str, float]:
    values = model.params
    if model.yields and not model.theta[model.yield_indices].any():
        total = 0.0 if observed is None else _total(observed)
        values |= dict.fromkeys(model.yields, (total or 1.0) / len(model.yields))
        values |= {n: float(np.clip(values[n], *model.limits[n])) for n in model.yields}
    return values | given


def _total(observed: Sample | Counts) -> float:
    if isinstance(observed, Counts):
        return float(observed.sums.sum())
    return len(observed) if observed.weights is None else float(observed.weights.sum())


def _cost(model: Model, observed: Sample | Counts | None, is_chi2: bool) -> ModelCost:
    if observed is None:
        return Unbinned(EventRates(model, np.zeros((0, model.domain.dimensions))))
    if isinstance(observed, Counts):
        return binned_cost(model, observed, is_chi2)
    weights = observed.weights
    weights = None if weights is None or np.all(weights == 1) else np.asarray(weights)
    groups = None if observed.groups is None else np.unique(observed.groups, return_inverse=True)[1]
    if groups is not None and groups.max() == len(groups) - 1:
        groups = None
    return Unbinned(EventRates(model, np.ascontiguousarray(observed.values), None), weights, groups)


def binned_cost(model: Model, counts: Counts, is_chi2: bool = False) -> Binned:
    """The model is cut down to the histogram's range, to which its yields then refer."""
    if len(counts.edges) != model.domain.dimensions:
        raise InputError(
            f"the histogram has {len(counts.edges)} axes, and the model {model.domain.dimensions}."
        )
    if not (model.yields or counts.sums.sum() > 0):
        raise InputError("the histogram is empty; fill it first.")
    narrowed = model.domain.within(counts.span)
    if not np.allclose(narrowed.limits, model.domain.limits, rtol=1e-12, atol=0):
        model = model.within(narrowed)
    events = (
        counts.sums.sum()
        if counts.variances is None
        else counts.sums.sum() ** 2 / counts.variances.sum()
    )
    return Binned(BinRates(model, counts.bounds, events), counts, is_chi2)


def solved(problem: Problem, start: Floats, notes: tuple[str, ...] = ()) -> Fit:
    problem = problem.fixing(_idle(problem, start, ~problem.is_free & (start == 0)))
    found = _onto_limits(problem, problem.by_minuit(start))
    is_pressed = problem.is_free & (found.theta[:, None] == problem.limits).any(axis=1)
    idle = _idle(problem, found.theta, is_pressed & (found.theta == 0)) & problem.is_free
    if idle.any():
        notes += (
            "A yield is zero, so these are not measured: "
            f"{', '.join(np.array(problem.names)[idle])}.",
        )
    if is_pressed.any():  # the others' convergence is judged with these out of the way
        found = replace(problem, cost=found.cost).fixing(is_pressed | idle).by_minuit(found.theta)
    minuit, size, cost = found.minuit, len(start), found.cost
    has_matrix = minuit is not None and minuit.covariance is not None
    covariance = np.array(minuit.covariance) if has_matrix else np.zeros((size, size))
    measured = replace(problem, cost=cost, curvature=curvature_of(covariance, found.theta)).fixing(
        idle
    )
    problems = _problems(measured.fixing(is_pressed), found, covariance)
    if is_pressed.any() and not problems:
        covariance = expected_covariance(measured, found.theta)
        measured = replace(measured, curvature=curvature_of(covariance, found.theta))
        inwards = np.where(found.theta == problem.limits[:, 0], 1, -1) * 200 * measured.steps
        with np.errstate(all="ignore"):
            nudged = (found.theta + inwards * np.eye(size)[is_pressed]).clip(*problem.limits.T)
            if min(map(cost, nudged)) < found.value - 0.02:
                problems = ("the minimiser stuck at a limit; try other starting values",)
    if isinstance(cost, ModelCost) and cost.is_weighted and not problems:
        free = np.ix_(measured.is_free, measured.is_free)
        variance = cost.score_variance(cost.slopes(found.theta, measured.steps, problem.limits))
        covariance[free] = covariance[free] @ variance @ covariance[free]
    covariance[idle, idle] = np.nan
    problem = replace(measured, is_free=problem.is_free)
    return fit_of(problem, found.theta, found.value, covariance, start, problems, notes)


def _onto_limits(problem: Problem, found: Minimum) -> Minimum:
    """Minuit only creeps towards a limit, so a parameter that presses on one is put there."""
    if found.minuit is None or not (
        found.minuit.fmin.has_parameters_at_limit or not found.minuit.valid
    ):
        return found
    theta, value, errors = found.theta, found.value, np.array(found.minuit.errors)
    for index, side in itertools.product(np.flatnonzero(problem.is_free), (0, 1)):
        moved = theta.copy()
        moved[index] = problem.limits[index, side]
        if abs(moved[index] - theta[index]) < errors[index]:
            with np.errstate(all="ignore"):
                pressed = found.cost(moved)
            # One that has no effect, such as an absent peak's position, stays where it is.
            if pressed <= value + _PRESSED and (pressed != value or moved[index] == theta[index]):
                theta, value = moved, pressed
    return replace(found, theta=theta, value=value)


def _idle(problem: Problem, theta: Floats, is_zero: Array) -> Array:
    """The parameters that belong only to components without events."""
    is_idle, cost = np.zeros(len(theta), bool), problem.cost
    if isinstance(cost, ModelCost) and cost.model.yields:
        owners = list(zip(cost.model.yield_indices, cost.model.indices, strict=True))
        for index, own in sorted(owners, key=lambda owner: not is_zero[owner[0]]):
            is_idle[own] = is_zero[index]
    return is_idle


def _problems(problem: Problem, found: Minimum, covariance: Floats) -> tuple[str, ...]:
    with np.errstate(all="ignore"):
        if fault := found.cost.fault(found.theta):
            return (fault,)
    if found.minuit is None:
        return ()
    if not found.minuit.valid:
        return ("the minimiser did not converge; try other starting values, or limits",)
    if found.minuit.accurate and _is_measured(problem, found, covariance):
        return ()
    return (
        "the data do not determine every parameter; fix any that only scales the density, or "
        "that another one can make up for",
    )


def _is_measured(problem: Problem, found: Minimum, covariance: Floats) -> bool:
    """Rounding alone can give Minuit a curvature, so it is tried out."""
    errors, cost = np.sqrt(covariance.diagonal().clip(0))[problem.is_free], found.cost
    if not np.all((errors > 0) & np.isfinite(errors)):
        return False
    correlations = covariance[np.ix_(problem.is_free, problem.is_free)] / np.outer(errors, errors)
    with np.errstate(all="ignore"):
        for step in np.diag(100 * problem.steps)[problem.is_free]:
            moved = ((found.theta + sign * step).clip(*problem.limits.T) for sign in (1, -1))
            if all(abs(cost(theta) - found.value) < 1e-4 for theta in moved):
                return False
    if np.linalg.eigvalsh(correlations)[0] > _SUSPECT:
        return True
    scores = cost.slopes(found.theta, problem.steps, problem.limits)
    sizes = np.linalg.svd(scores / np.linalg.norm(scores, axis=0).clip(1e-300), compute_uv=False)
    return len(sizes) == len(errors) and bool(sizes[-1] > _DEGENERATE)
