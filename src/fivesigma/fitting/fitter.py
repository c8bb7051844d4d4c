"""`fit`."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Literal

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.binning import BinsLike
from fivesigma.core.errors import InputError, finite_number
from fivesigma.core.histograms import is_binned
from fivesigma.core.pairing import check_weights
from fivesigma.core.repeats import with_many_repeats_grouped
from fivesigma.core.sample import Sample, annotated
from fivesigma.fitting.combs import comb_notes, find_combs, on_grids, on_integers, uncombed
from fivesigma.fitting.costs import Binned, Cost, ModelCost, Unbinned
from fivesigma.fitting.data import Counts, Points, as_counts, binned
from fivesigma.fitting.domains import Box, Integers
from fivesigma.fitting.foreign import check_nothing_dropped, check_start
from fivesigma.fitting.least_squares import LeastSquares
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.model import Model, as_model
from fivesigma.fitting.parameters import Ranges, check_known, checked_limits
from fivesigma.fitting.rates import BinRates, EventRates
from fivesigma.fitting.result import Fit, FitWarning, is_minuit
from fivesigma.fitting.rounding import (
    Grids,
    RoundedRates,
    coarse_grids,
    on_steps,
    rounding_notes,
    with_cut_edges,
)
from fivesigma.fitting.shapes import as_shape
from fivesigma.fitting.solving import solved
from fivesigma.fitting.sum import Sum
from fivesigma.fitting.weak import with_clear_peak

CostName = Literal["unbinned", "extended", "poisson", "chi2"]
_Solver = Callable[[Cost, Floats], Fit]
Fixed = Mapping[str, float] | Sequence[str] | str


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
    """Fit a model's parameters. A failed fit warns, and is refused by later calls.

    Args:
        model: A `Model`, a `Sum`, or a scipy.stats distribution. For `Points`, a function
            `f(x, **params)`.
        data: Events, which may have weights and groups; a histogram; or `Points`.
        cost: "unbinned" or "extended" maximum likelihood; the default is extended if the model
            has yields. For bins "poisson" or "chi2", which both minimise the likelihood's χ².
        bins: To bin events first: a number of equal bins or the edges, for each variable.
        start: Starting values, in place of the model's. A Minuit object brings its limits and
            fixed parameters too, and is refused if its cost has constraints.
        limits: (low, high) for some parameters, with None for no limit.
        fixed: The names of parameters to hold, or a dict of values to hold them at.

    With weights or groups, the covariance is the sandwich of Langenbruch, EPJ C 82 (2022) 393.
    Events that were stored to a step are fitted by the density's integral over their steps.

    >>> from fivesigma import Model
    >>> model = Model(lambda t, tau: np.exp(-t / tau), domain=[(0, 5)], params={"tau": 1.0})
    >>> result = fit(model, model.at(tau=0.5).generate(10_000, rng=1))
    >>> result.valid, round(result.values["tau"], 1), round(result.errors["tau"], 3)
    (True, 0.5, 0.005)
    """
    held, minuit = [fixed] if isinstance(fixed, str) else list(fixed), None
    if is_minuit(start):
        check_start(minuit := start)
        limits = {**dict(zip(start.parameters, start.limits, strict=True)), **(limits or {})}
        held += [name for name in start.parameters if start.fixed[name]]
        start = start.values.to_dict()
    given = {**(start or {}), **(fixed if isinstance(fixed, Mapping) else {})}
    given = {name: finite_number(name, value) for name, value in given.items()}
    if isinstance(data, Points):
        if cost not in (None, "chi2") or bins is not None or isinstance(model, Model):
            raise InputError("points are fitted by χ², with a plain function f(x, **params).")
        curve, values = as_shape(model, Box([(0, 1)]), given if start else None, False, None)
        check_known(given, curve.names)
        solve = _solver(values | given, limits or {}, held)
        result = solve(LeastSquares(curve, data), np.array(list((values | given).values())))
    else:
        model, observed = _prepared(_with_parameters(model, data, given), data, cost, bins)
        constants = {
            name: x
            for shape in model.shapes
            for name, x in shape.constants
            if name not in model.names
        }
        held = [name for name in held if name not in constants]
        given = {name: x for name, x in given.items() if constants.get(name) != x}
        check_known(given, model.names)
        values = _starting_values(model, observed, given)
        solve = _solver(values, {**model.limits, **(limits or {})}, held)
        moved = model if values == model.params else model.nearby(np.array(list(values.values())))
        if isinstance(observed, Counts):
            result = _of_histogram(moved, observed, solve)
        elif observed is None:
            result = solve(cost_of(moved, None), moved.theta)
        else:
            observed = with_many_repeats_grouped(annotated(observed, notes=()))
            result = _of_events(moved, observed, bins, solve)
            result = replace(result, notes=(*result.notes, *observed.notes))
    if minuit is not None:
        check_nothing_dropped(minuit, result)
    if not result.valid:
        warnings.warn(f"The fit failed: {'; '.join(result.problems)}.", FitWarning, stacklevel=2)
    return result


def _solver(values: dict[str, float], ranges: Ranges, held: list[str]) -> _Solver:
    check_known(held, names := tuple(values))
    checked = checked_limits(ranges, values)
    limits = np.array([checked.get(name, (-np.inf, np.inf)) for name in names]).reshape(-1, 2)
    is_free = np.array([name not in held for name in names], bool)
    return lambda cost, start: with_clear_peak(solved(Problem(cost, names, limits, is_free), start))


def _of_events(model: Model, sample: Sample, bins: BinsLike | None, solve: _Solver) -> Fit:
    """Where a cut fell among rounded values is judged with a fitted model, so it may refit."""
    grids, counts = coarse_grids(sample, model.domain), None
    if bins is not None:
        stepped = on_steps(sample.values, grids).clip(*model.domain.limits.T)
        counts = binned(annotated(sample, with_missing=stepped), bins, model.domain)
    if not any(grids):
        if counts is not None:
            return solve(binned_cost(model, on_integers(counts, model, True)), model.theta)
        return solve(_unbinned_cost(model, sample, grids), model.theta)
    used = model = model if counts is None else _narrowed(model, counts)
    for _ in range(3):
        limits = used.domain.limits
        if counts is None:
            result = solve(_unbinned_cost(used, sample, grids), used.theta)
        else:
            result = solve(binned_cost(used, on_grids(counts, grids, limits)), used.theta)
        notes = rounding_notes(sample.names, grids, model.domain, used.domain)
        used = with_cut_edges(model.nearby(result.theta), sample, grids)
        if np.array_equal(used.domain.limits, limits):
            break
    return replace(result, notes=(*result.notes, *notes))


def _of_histogram(model: Model, counts: Counts, solve: _Solver) -> Fit:
    """Its true edges are judged with a fitted model too."""
    result = solve(binned_cost(model, counts), model.theta)
    if not result.valid:
        return result
    cost, fitted = (
        result.problem.cost,
        model.nearby(result.theta) if isinstance(model.domain, Integers) else result.model,
    )
    assert isinstance(cost, Binned)
    combs = [comb for comb in find_combs(cost, result.theta, result.problem) if comb.is_sure]
    fitted, counts = uncombed(fitted, on_integers(counts, fitted), combs)
    if all(map(np.array_equal, counts.edges, cost.data.edges, strict=True)) and not combs:
        return result
    result = solve(binned_cost(fitted, counts), result.theta)
    return replace(result, notes=(*result.notes, *comb_notes(combs)))


def _with_parameters(model: Any, data: Any, given: dict[str, float]) -> Model:
    """A distribution that is not frozen takes its start from `given`, or from scipy's own fit."""
    if hasattr(model, "freeze") and hasattr(model, "fit"):
        model = model(*model.fit(some_events(data)))
    elif hasattr(model, "freeze") and model.shapes:
        means = {"mu": float(some_events(data).mean())} if model.name == "poisson" else {}
        return Model(model, params=means | given)
    elif isinstance(model, type) and hasattr(model, "ccdf"):
        if not given:
            raise InputError(f"give {model.__name__} starting values, as in Normal(mu=0, sigma=1).")
        model = model(**given)
    found = as_model(model, lambda: some_events(data))
    if found.shapes[0].is_composite and not found.names:
        raise InputError(
            "this distribution's parameters have no names, so nothing would be fitted; write its "
            "density as a function, or its components as an fs.Sum."
        )
    return found


def _prepared(
    model: Model, data: Any, cost: CostName | None, bins: BinsLike | None
) -> tuple[Model, Sample | Counts | None]:
    """None stands for no events at all, which a model with yields can be fitted to."""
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
        return model, as_counts(data, model.domain.names)
    if model.yields and bins is None and isinstance(data, list | np.ndarray) and not len(data):
        return model, None
    sample = model.domain.select(data if isinstance(data, Sample) else Sample(data))
    check_weights(sample, "the data")
    return model, sample


def some_events(data: Any) -> Floats:
    if not is_binned(data):
        return Sample(data).values[:2000, 0]
    counts = as_counts(data)
    if len(counts.edges) > 1 or not (counts.sums.clip(0).any() and np.isfinite(counts.span).all()):
        raise InputError("no start can be guessed from this histogram; freeze the distribution.")
    cumulative = np.append(0, np.cumsum(counts.sums.clip(0)))
    levels = np.arange(0.5, 500) / 500 * cumulative[-1]
    return np.asarray(np.interp(levels, cumulative, counts.edges[0]))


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


def cost_of(model: Model, observed: Sample | Counts | None) -> ModelCost:
    if observed is None:
        return Unbinned(EventRates(model, np.zeros((0, model.domain.dimensions))))
    if isinstance(observed, Counts):
        return binned_cost(model, observed)
    return _unbinned_cost(model, observed, coarse_grids(observed, model.domain))


def _unbinned_cost(model: Model, observed: Sample, grids: Grids) -> Unbinned:
    weights = observed.weights
    weights = None if weights is None or np.all(weights == 1) else weights
    groups = None if observed.groups is None else np.unique(observed.groups, return_inverse=True)[1]
    if groups is not None and groups.max() == len(groups) - 1:
        groups = None
    points = np.ascontiguousarray(observed.values)
    rates = RoundedRates(model, points, grids) if any(grids) else EventRates(model, points)
    return Unbinned(rates, weights, groups)


def binned_cost(model: Model, counts: Counts) -> Binned:
    """The model is cut down to the histogram's range, to which its yields then refer."""
    if len(counts.edges) != model.domain.dimensions:
        raise InputError(
            f"the histogram has {len(counts.edges)} axes, and the model {model.domain.dimensions}."
        )
    if not (model.yields or counts.sums.sum() > 0):
        raise InputError("the histogram is empty; fill it first.")
    counts = on_integers(counts, model)
    narrowed = _narrowed(model, counts)
    low, high = narrowed.domain.limits.T
    is_outside = ((counts.bounds[..., 1] <= low) | (counts.bounds[..., 0] >= high)).any(axis=1)
    if counts.sums[is_outside].any():
        raise InputError(
            f"the histogram spans {counts.span.tolist()}, with entries outside {model.domain!r}; "
            "slice it, or widen the domain."
        )
    events = (
        counts.sums.sum()
        if counts.variances is None
        else counts.sums.sum() ** 2 / counts.variances.sum()
    )
    return Binned(BinRates(narrowed, counts.bounds, events), counts)


def _narrowed(model: Model, counts: Counts) -> Model:
    domain = model.domain.within(counts.span)
    is_same = np.allclose(domain.limits, model.domain.limits, rtol=1e-12, atol=0)
    return model if is_same else model.within(domain)
