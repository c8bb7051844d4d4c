"""`fit`."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.binning import BinsLike
from fivesigma.core.errors import InputError, finite_number
from fivesigma.core.histograms import is_binned
from fivesigma.core.pairing import check_weights
from fivesigma.core.sample import Sample
from fivesigma.fitting.costs import Binned, Cost, LeastSquares, ModelCost, Unbinned
from fivesigma.fitting.data import Counts, Points, as_counts, binned
from fivesigma.fitting.domains import Box
from fivesigma.fitting.minimising import Problem
from fivesigma.fitting.model import Model, as_model
from fivesigma.fitting.parameters import Ranges, check_known, checked_limits
from fivesigma.fitting.rates import BinRates, EventRates
from fivesigma.fitting.result import Fit, FitWarning, check_minuit, is_minuit
from fivesigma.fitting.shapes import as_shape
from fivesigma.fitting.solving import solved
from fivesigma.fitting.sum import Sum

CostName = Literal["unbinned", "extended", "poisson", "chi2"]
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
        objective = cost_of(moved, observed)
    held = [fixed] if isinstance(fixed, str) else list(fixed)
    check_known(held, tuple(values))
    checked = checked_limits(ranges, values)
    problem = Problem(
        objective,
        tuple(values),
        np.array([checked.get(name, (-np.inf, np.inf)) for name in values]).reshape(-1, 2),
        np.array([name not in held for name in values], bool),
    )
    result = solved(problem, np.array(list(values.values()), float))
    if not result.valid:
        warnings.warn(f"The fit failed: {'; '.join(result.problems)}.", FitWarning, stacklevel=2)
    return result


def _prepared(
    model: Any, data: Any, cost: CostName | None, bins: BinsLike | None
) -> tuple[Model, Sample | Counts | None]:
    """None stands for no events at all, which a model with yields can be fitted to."""
    if hasattr(model, "freeze") and hasattr(model, "fit"):
        model = model(*model.fit(_some_events(data)))  # scipy's own fit gives a start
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


def _some_events(data: Any) -> Floats:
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
    weights = observed.weights
    weights = None if weights is None or np.all(weights == 1) else weights
    groups = None if observed.groups is None else np.unique(observed.groups, return_inverse=True)[1]
    if groups is not None and groups.max() == len(groups) - 1:
        groups = None
    return Unbinned(EventRates(model, np.ascontiguousarray(observed.values), None), weights, groups)


def binned_cost(model: Model, counts: Counts) -> Binned:
    """The model is cut down to the histogram's range, to which its yields then refer."""
    if len(counts.edges) != model.domain.dimensions:
        raise InputError(
            f"the histogram has {len(counts.edges)} axes, and the model {model.domain.dimensions}."
        )
    if not (model.yields or counts.sums.sum() > 0):
        raise InputError("the histogram is empty; fill it first.")
    narrowed = model.domain.within(counts.span)
    low, high = narrowed.limits.T
    is_outside = ((counts.bounds[..., 1] <= low) | (counts.bounds[..., 0] >= high)).any(axis=1)
    if counts.sums[is_outside].any():
        raise InputError(
            f"the histogram spans {counts.span.tolist()}, with entries outside {model.domain!r}; "
            "slice it, or widen the domain."
        )
    if not np.allclose(narrowed.limits, model.domain.limits, rtol=1e-12, atol=0):
        model = model.within(narrowed)
    events = (
        counts.sums.sum()
        if counts.variances is None
        else counts.sums.sum() ** 2 / counts.variances.sum()
    )
    return Binned(BinRates(model, counts.bounds, events), counts)
