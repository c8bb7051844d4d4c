"""Barlow's event weights, which project the signal out of a mixed sample."""

import contextlib
import uuid
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.errors import FitError, InputError, positive_number
from fivesigma.core.nuisance import Nuisance, nuisances_of, with_nuisances
from fivesigma.core.pairing import checked_sample
from fivesigma.core.sample import Sample
from fivesigma.fitting.costs import Binned, ModelCost, Unbinned, differences
from fivesigma.fitting.model import Model
from fivesigma.fitting.rates import EventRates
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.selection.mixture import fitted_amounts
from fivesigma.selection.populations import Domain, Population, as_points, populations

Densities = Callable[[Floats], Floats]  # from (n, D) points to (components, n)

_CHUNK = 1 << 15
_FITTED_EVENTS = 500_000
_WORST_CONDITION = 1e9
_OUTSIDE_EVENTS = 20


def barlow_weights(
    x: Any,
    signal_pdf: Any,
    background_pdf: Any = None,
    ratio: float | None = None,
    *,
    domain: Domain = None,
    signal_sample: Any = None,
    background_sample: Any = None,
    component: str | None = None,
) -> Floats:
    """Weights that average 1 on signal and 0 on background, from a discriminator x.

    Give them to `Sample` to study any variable that is independent of x within each kind of event.
    Barlow, J. Comput. Phys. 72 (1987) 202; they are also known as sWeights.

    Args:
        x: The discriminator, such as a mass. Any weights that it has multiply the result.
        signal_pdf, background_pdf: As in `performance`. Or give only an `fs.fit` of a `Sum`: the
            weights then remember its floated shapes, and tests and errors allow for those.
        ratio: Of signal to background, which is fitted if left out. Any value is unbiased, and
            the true one gives the smallest errors.
        domain: The range of x, for plain functions or to cut distributions off.
        signal_sample, background_sample: Control samples, from which to take the constants. The
            weights are then right even if the densities are not.
        component: For a fit, the name of the signal's yield. The default is the first.

    >>> weights = barlow_weights([0.1, 0.9], lambda x: 2 * x, lambda x: 1.0, 1.0, domain=(0, 1))
    >>> weights.round(2)
    array([-2.88,  1.95])
    """
    sample = checked_sample(x, "x")
    if isinstance(signal_pdf, Fit):
        if any(
            each is not None
            for each in (background_pdf, ratio, domain, signal_sample, background_sample)
        ):
            raise InputError(
                "a fit brings its own densities and ratio; give only x, the fit and component."
            )
        weights, nuisances = _from_fit(sample, checked_fit(signal_pdf), component)
    elif background_pdf is None or component is not None:
        raise InputError(
            "give signal_pdf and background_pdf, or a fit of a Sum with its component."
        )
    else:
        weights, nuisances = _from_densities(
            sample, (signal_pdf, background_pdf), ratio, domain, (signal_sample, background_sample)
        )
    if sample.weights is not None:
        weights *= np.asarray(sample.weights)
    return with_nuisances(weights, (*nuisances_of(sample.weights), *nuisances))


def _weigher(
    densities: Densities, amounts: Floats, nodes: Sequence[tuple[Floats, Floats]], signal: int
) -> Callable[[Floats], Floats]:
    """The sum of densities over their mixture that averages 1 on the signal, and 0 on the rest."""
    means = np.array(
        [(each := densities(at)) / np.fmax(amounts @ each, 1e-300) @ shares for at, shares in nodes]
    )
    scales = np.sqrt(np.abs(means.diagonal()))
    if (
        not (np.isfinite(means).all() and scales.all())
        or np.linalg.cond(means / np.outer(scales, scales)) > _WORST_CONDITION
    ):
        raise InputError("the densities are too alike to separate; use a better discriminator.")
    mixing = np.array([np.linalg.solve(means, np.eye(len(means))[signal]), amounts])

    def weigh(points: Floats) -> Floats:
        weights = np.empty(len(points))
        for rows in slices(len(points), _CHUNK):  # in pieces that stay in the cache
            above, below = mixing @ densities(points[rows])
            if not below.min() > 0:
                lost = points[rows][~(below > 0)][0].tolist()
                raise InputError(
                    f"no density allows the event at {lost}; cut the events to the domain."
                )
            np.divide(above, below, out=weights[rows])
        return weights

    return weigh


def _from_densities(
    sample: Sample,
    pdfs: tuple[Any, Any],
    ratio: float | None,
    domain: Domain,
    controls: tuple[Any, Any],
) -> tuple[Floats, tuple[Nuisance, ...]]:
    given = {"signal": pdfs[0], "background": pdfs[1]}
    checked = {
        f"{name}_sample": checked_sample(own, "of control")
        for name, own in zip(given, controls, strict=True)
        if own is not None
    }
    found = dict(zip(given | checked, populations(domain, **given, **checked), strict=True))
    sources = [found[name] for name in given]
    checks = [found.get(f"{name}_sample", found[name]) for name in given]
    points = as_points(sample, sources[0].dimensions, sources[0].columns)

    def densities(at: Floats) -> Floats:
        return np.array([each.density(at) for each in sources])

    if domain is None or any(each.sample for each in checks):
        _check_range(points, checks, densities)
    if ratio is None:
        rows = slice(None, None, len(points) // _FITTED_EVENTS + 1)
        amounts = fitted_amounts(
            densities(points[rows]), None if sample.weights is None else sample.shares[rows]
        )[0]
        amounts = (amounts / amounts.sum()).clip(1e-6)
    else:
        amounts = np.array([positive_number("ratio", ratio), 1.0])
    weigh = _weigher(densities, amounts, [each.nodes for each in checks], 0)
    weights = weigh(points)
    if not any(each.sample for each in checks):
        return weights, ()
    # The mean weight of each control sample is known only to its own statistical error.
    variances = [
        float(((weigh(s.values) - mean) ** 2) @ s.shares**2) if (s := each.sample) else 0.0
        for each, mean in zip(checks, (1, 0), strict=True)
    ]
    slopes = _relative(np.column_stack([weights, 1 - weights]), weights)
    return weights, (Nuisance(uuid.uuid4().hex, slopes, np.zeros_like(slopes), np.diag(variances)),)


def _share_outside(source: Population, low: float, high: float) -> float:
    if source.model is not None:
        return float(source.model.cdf([low])[0] + source.model.sf([high])[0])
    points, shares = source.weighted_points
    return float(shares @ ((points < low) | (points > high))[:, 0])


def _check_range(points: Floats, sources: list[Population], densities: Densities) -> None:
    """Events from a window, with densities that go on beyond it, would give biased weights."""
    is_known = all(each.dimensions == 1 and (each.model or each.sample) for each in sources)
    if not is_known or len(points) < _OUTSIDE_EVENTS:
        return
    low, high = points.min(), points.max()
    outside = np.array([_share_outside(each, low, high) for each in sources])
    if outside.max() < (allowed := max(0.01, _OUTSIDE_EVENTS / len(points))):
        return
    with contextlib.suppress(FitError):
        seen = densities(points[:: len(points) // 20_000 + 1]) / (1 - outside[:, None]).clip(1e-12)
        amounts, covariance = fitted_amounts(seen, None)
        surely = (amounts - 4 * np.sqrt(covariance.diagonal())).clip(0) / amounts.sum()
        if surely @ outside > allowed:
            raise InputError(
                f"the events span only {low:.6g} to {high:.6g}, and the densities go well beyond; "
                "give the window that they were cut to, as domain=(low, high), and cut any control "
                "sample to it."
            )


def _relative(slopes: Floats, weights: Floats) -> Floats:
    return np.asarray(slopes / np.where(weights == 0, np.inf, weights)[:, None])


def _from_fit(
    sample: Sample, fit: Fit, component: str | None
) -> tuple[Floats, tuple[Nuisance, ...]]:
    model, problem = fit.model, fit.problem
    if len(model.yields) < 2 or (component or model.yields[0]) not in model.yields:
        raise InputError(
            "weights need a fit of a Sum, and component one of its yields: "
            f"{', '.join(model.yields)}."
        )
    points = np.ascontiguousarray(model.domain.select(sample).values)
    signal, amounts = model.yields.index(component or model.yields[0]), model.shares.clip(1e-6)

    def weights_at(theta: Floats) -> Floats:
        moved: Model = model.nearby(theta, len(points))
        integrals = [moved.integral(k, len(points)) for k in range(len(amounts))]
        nodes = [
            (each.rule.points, each.rule.weights * each.values / each.total) for each in integrals
        ]
        return _weigher(
            lambda at: np.array([moved.component(k, at) for k in range(len(amounts))]),
            amounts,
            nodes,
            signal,
        )(points)

    weights = weights_at(fit.theta)
    is_shape = problem.is_free & np.isfinite(fit.covariance.diagonal())
    is_shape[model.yield_indices] = False
    if not is_shape.any():  # any ratio is unbiased, so the yields' errors do not matter
        return weights, ()
    units = 1e3 * problem.steps[is_shape]
    slopes = _relative(
        differences(weights_at, fit.theta, problem.steps * is_shape, problem.limits), weights
    )
    covariance = fit.covariance[np.ix_(is_shape, is_shape)] / np.outer(units, units)
    influence = _influence(fit, points, sample)[:, is_shape] / units
    return weights, (Nuisance(fit.theta.tobytes().hex(), slopes * units, influence, covariance),)


def _influence(fit: Fit, points: Floats, sample: Sample) -> Floats:
    """How far each event moved the parameters: not at all, unless it was among those fitted."""
    problem, cost = fit.problem, fit.problem.cost
    assert isinstance(cost, ModelCost)
    assert problem.curvature is not None
    if isinstance(cost, Binned):
        scores = cost.slopes(fit.theta, problem.steps, problem.limits)[cost.data.cells(points)]
    else:
        assert isinstance(cost, Unbinned)
        scores = Unbinned(EventRates(fit.model, points)).slopes(
            fit.theta, problem.steps, problem.limits
        )
        scores *= np.isin(points[:, :1], cost.rates.points[:, 0])
    scores *= cost.scale * (1.0 if sample.weights is None else np.asarray(sample.weights)[:, None])
    return np.asarray(scores @ np.linalg.inv(problem.curvature)[problem.is_free])
