"""A fit's data and model, above their pulls."""

import numpy as np
from matplotlib.axes import Axes

from fivesigma.core.arrays import Floats
from fivesigma.core.chi_square import deviance_roots
from fivesigma.core.errors import InputError, whole_number
from fivesigma.fitting.costs import Binned, ModelCost, Unbinned
from fivesigma.fitting.domains import Integers
from fivesigma.fitting.least_squares import LeastSquares
from fivesigma.fitting.model import Model
from fivesigma.fitting.result import Fit
from fivesigma.fitting.rounding import RoundedRates
from fivesigma.plot.style import COLOUR_A, COLOUR_B, DATA, axes_or_new, plain_legend, pull_panel

_PROJECTED_EVENTS = 400_000
_CURVE_STEPS = 8


def plot_fit(fit: Fit, *, bins: int | None = None, axis: int = 0, ax: Axes | None = None) -> Axes:
    """The pulls are an inset below `ax`: its `child_axes[0]`."""
    ax, cost = axes_or_new(ax), fit.problem.cost
    if not fit.valid:
        ax.set_title("FAILED FIT", color=COLOUR_A, fontweight="bold")
    if isinstance(cost, LeastSquares):
        _points(ax, cost, fit.theta, whole_number("axis", axis, 0, cost.points.x.shape[1] - 1))
    else:
        assert isinstance(cost, ModelCost)
        _events(
            ax,
            cost,
            fit.theta,
            bins,
            whole_number("axis", axis, 0, cost.model.domain.dimensions - 1),
        )
    plain_legend(ax)
    return ax


def _points(ax: Axes, cost: LeastSquares, theta: Floats, axis: int) -> None:
    points, x = cost.points, cost.points.x[:, axis]
    ax.errorbar(x, cost.y, points.errors, label="data", **DATA)
    smooth = np.linspace(x.min(), x.max(), 400)[:, None] if points.x.shape[1] == 1 else points.x
    style = "-" if points.x.shape[1] == 1 else "_"
    ax.plot(smooth[:, axis], cost.curve.raw(smooth, theta), style, color=COLOUR_B, label="fit")
    pulls = (cost.y - cost.curve.raw(points.x, theta)) / points.errors
    panel = pull_panel(ax, None, pulls, "x")
    panel.plot(x, pulls, "o", ms=3, color="black")


def _events(ax: Axes, cost: ModelCost, theta: Floats, bins: int | None, axis: int) -> None:
    edges, counts, variances = _histogram(cost, bins, axis)
    errors = np.sqrt(variances)
    ax.errorbar((edges[1:] + edges[:-1]) / 2, counts, errors, label="data", **DATA)
    model = cost.model_at(theta)
    is_curve = model.domain.dimensions == 1 and not isinstance(model.domain, Integers)
    steps = _CURVE_STEPS if is_curve else 1
    fine = np.interp(np.arange((len(edges) - 1) * steps + 1) / steps, np.arange(len(edges)), edges)
    total = theta[model.yield_indices].sum() if model.yields else cost.size / cost.scale
    try:
        parts = total * _component_shares(model, fine, axis)
    except InputError:  # a failed fit may have no model to draw
        parts = np.zeros((1, len(fine) - 1))
    centres = (fine[1:] + fine[:-1]) / 2
    ax.plot(centres, steps * parts.sum(axis=0), color=COLOUR_B, lw=1.6, label="fit")
    for k, name in enumerate(model.yields if len(parts) > 1 else ()):
        ax.plot(centres, steps * parts[k], "--", color=f"C{k + 1}", lw=1.1, label=name)
    expected = parts.sum(axis=0).reshape(-1, steps).sum(axis=1).clip(1e-300)
    if cost.is_weighted:
        pulls = (counts - expected) / np.sqrt(np.maximum(variances, expected / cost.scale))
    else:
        pulls = deviance_roots(counts, expected)
    ax.set_ylabel("events")
    ax.set_xlim(edges[0], edges[-1])
    ax.set_ylim(bottom=min(0.0, counts.min()))
    pull_panel(ax, edges, pulls, (model.domain.names or ("x",) * (axis + 1))[axis])


def _histogram(cost: ModelCost, bins: int | None, axis: int) -> tuple[Floats, Floats, Floats]:
    if isinstance(cost, Binned):
        data = cost.data
        shape = [len(each) - 1 for each in data.edges]
        others = tuple(k for k in range(len(shape)) if k != axis)
        squares = data.sums if data.variances is None else data.variances
        return (
            data.edges[axis],
            data.sums.reshape(shape).sum(others),
            squares.reshape(shape).sum(others),
        )
    assert isinstance(cost, Unbinned)
    x, limits = cost.rates.points[:, axis], cost.model.domain.limits[axis]
    span = np.where(
        np.isfinite(limits), limits, np.quantile(x, [0.001, 0.999]) if len(x) else [0, 1]
    )
    count = (
        int(np.clip(2 * cost.size**0.4, 10, 100))
        if bins is None
        else whole_number("bins", bins, 1, 10_000)
    )
    edges = np.linspace(span[0], span[1], count + 1)
    if isinstance(cost.model.domain, Integers):
        edges = _whole_steps(edges, np.rint(span[0] + 0.25) - 0.5, 1.0, limits)
    elif isinstance(cost.rates, RoundedRates) and (grid := cost.rates.grids[axis]):
        low, high = grid.cells(grid.rounded(np.append(span[0], np.median(x))))
        edges = _whole_steps(edges, low[0], high[1] - low[1], limits)
    weights = np.ones(len(x)) if cost.counts is None else cost.counts
    return (
        edges,
        np.histogram(x, edges, weights=weights)[0],
        np.histogram(x, edges, weights=weights**2)[0],
    )


def _whole_steps(edges: Floats, first: float, step: float, limits: Floats) -> Floats:
    """Bins that split a step would show a comb that is no misfit."""
    width = step * max(1, round((edges[1] - edges[0]) / step))
    count = max(1, int(np.ceil((edges[-1] - first) / width - 1e-6)))
    return np.unique((first + width * np.arange(count + 1)).clip(*limits))


def _component_shares(model: Model, edges: Floats, axis: int) -> Floats:
    rows, rng = [], np.random.default_rng(0)
    for k, share in enumerate(model.shares):
        theta = model.theta.copy()
        theta[model.yield_indices] = np.arange(len(model.yields)) == k
        alone = model.nearby(theta)
        if model.domain.dimensions == 1:
            rows.append(share * np.diff(alone.cdf(edges)))
        else:
            rows.append(
                share
                * np.histogram(alone.draw(_PROJECTED_EVENTS, rng)[:, axis], edges)[0]
                / _PROJECTED_EVENTS
            )
    return np.array(rows)
