"""Rounded events, put back where the model says that they may have been."""

from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.rounding import Grid
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import Seed
from fivesigma.fitting.costs import Binned
from fivesigma.fitting.domains import Integers
from fivesigma.fitting.fitter import cost_of
from fivesigma.fitting.model import Model
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.fitting.rounding import likeliest, on_steps, rounding_notes, with_cut_edges
from fivesigma.fitting.solving import solved

_MOST_MOVES = 40
_BISECTIONS = 10
_CLEAR_ZEROS = 100  # which is 5σ over half as many
# To refuse a generator's edge: its events in that step, and the evidence against it, in ln L.
_EDGE_EVENTS, _SURE = 50, 8.0


def unrounded(
    sample: Sample, model: Model, fit: Fit | None, seed: Seed
) -> tuple[Sample, Model, Fit | None, tuple[str, ...]]:
    """If the model is right, the events then follow it exactly. The fit is repeated on them."""
    rng, limits = seed.generator("unrounding"), model.domain.limits
    if isinstance(model.domain, Integers):
        return (
            _moved(sample, sample.values + rng.uniform(-0.5, 0.5, (len(sample), 1))),
            model,
            fit,
            (),
        )
    if not any(grids := [Grid.of(column) for column in sample.values.T]):
        return sample, model, fit, ()
    given, model = model.domain, with_cut_edges(model, sample, grids)
    _check_zeros(sample, given.limits[:, 0], model.domain.limits[:, 0])
    notes = rounding_notes(sample.names, grids, given, model.domain)
    pairs = zip(grids, sample.values.T, strict=True)
    low, high = np.stack([(x, x) if grid is None else grid.cells(x) for grid, x in pairs], axis=-1)
    spread = _by_quantiles if len(grids) == 1 else _by_moves
    moved = _moved(sample, spread(on_steps(sample.values, grids), low, high, model, rng))
    is_same_domain = np.array_equal(limits, model.domain.limits)
    if fit is not None and not (is_same_domain and isinstance(fit.problem.cost, Binned)):
        fit = checked_fit(solved(replace(fit.problem, cost=cost_of(model, moved)), fit.theta))
        model = fit.model
    return moved, model, fit, notes


def _check_zeros(sample: Sample, given: Floats, moved: Floats) -> None:
    """Few variables go below an edge at zero, and failed events often default to it."""
    for axis in np.flatnonzero((given == 0) & (moved < 0)):
        if (zeros := np.count_nonzero(sample.values[:, axis] == 0)) > _CLEAR_ZEROS:
            raise InputError(
                f"{zeros:,} rounded events are at 0, far more than the model has in that half of a "
                "step. Unless they are a real excess, they were cut after rounding: then let the "
                f"domain start at {moved[axis]:.6g}."
            )


def check_cut_alike(grid: Grid, x: Floats, drawn: Floats) -> None:
    """A generator's events are rounded after its cuts, which is wrong if the data's were not."""
    for edge, inwards in ((drawn.min(), 1), (drawn.max(), -1)):
        outer, inner = (end[0] for end in grid.cells(grid.rounded(np.array([edge])))[::inwards])
        seen, made = ((each - inner) / (inner - outer) for each in (x, drawn))
        own, beside = (made < 0).sum(), ((made > 0) & (made < 1)).sum()
        shares = np.array([own, own * (inner - outer) / (inner - edge), 0.0])
        counts = (seen < 0).sum(), ((seen > 0) & (seen < 1)).sum()
        if own > _EDGE_EVENTS and likeliest(shares, beside, *counts, evidence=_SURE):
            raise InputError(
                f"the events are rounded, and their count at {edge:.4g} says that they were cut "
                "there after that; let generate round and then cut alike, or give a Model."
            )


def _moved(sample: Sample, points: Floats) -> Sample:
    return Sample(points, columns=sample.columns, weights=sample.weights, groups=sample.groups)


def _by_quantiles(
    centres: Floats, low: Floats, high: Floats, model: Model, rng: np.random.Generator
) -> Floats:
    low, high = (ends[:, 0].clip(*model.domain.limits[0]) for ends in (low, high))
    # Far out, the distribution function has no digits left, and the share above has.
    signs = np.where(model.cdf(low) > 0.5, -1.0, 1.0)

    def tail(x: Floats) -> Floats:
        found = np.empty(len(x))
        found[signs > 0], found[signs < 0] = model.cdf(x[signs > 0]), -model.sf(x[signs < 0])
        return found

    below = tail(low)
    levels = below + (tail(high) - below) * rng.random(len(centres))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_below = tail(middle) < levels
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return np.asarray(low + (high - low) * rng.random(len(centres)))[:, None]


def _by_moves(
    centres: Floats, low: Floats, high: Floats, model: Model, rng: np.random.Generator
) -> Floats:
    """Metropolis moves, until next to no event is left where it started."""
    points, heights = np.array(centres, order="C"), np.nan_to_num(model.pdf(centres), posinf=0.0)
    unmoved = float(len(points))
    for _ in range(_MOST_MOVES):
        tried = low + (high - low) * rng.random(centres.shape)
        values = model.pdf(tried)
        is_taken = rng.random(len(points)) * heights < values
        points[is_taken], heights[is_taken] = tried[is_taken], values[is_taken]
        if (unmoved := unmoved * (1 - is_taken.mean()) ** 0.4) < 0.01:
            break
    return points
