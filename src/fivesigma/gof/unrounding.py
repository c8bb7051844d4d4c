"""Rounded events, put back where the model says that they may have been."""

from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.rounding import Grid
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import Seed
from fivesigma.fitting.costs import Binned
from fivesigma.fitting.fitter import cost_of
from fivesigma.fitting.model import Model
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.fitting.solving import solved

_MOST_MOVES = 40
_BISECTIONS = 10
# Rounding biases a fit, and so the first attempt too.
_ATTEMPTS = 2
# With fewer events than this at the outermost value, half a step at the edge does not matter.
_EDGE_EVENTS = 10


def unrounded(
    sample: Sample, model: Model, fit: Fit | None, seed: Seed
) -> tuple[Sample, Model, Fit | None, tuple[str, ...]]:
    """If the model is right, the events then follow it exactly. The fit is repeated on them."""
    grids = [Grid.of(column) for column in sample.values.T]
    if not any(grids):
        return sample, model, fit, ()
    names = ", ".join(name for name, grid in zip(sample.names, grids, strict=True) if grid)
    notes = [
        f"Taken as rounded to the nearest step, and spread within it as the model says: {names}."
    ]
    limits = np.array([*map(_whole_steps, grids, model.domain.limits)])
    if is_narrowed := not np.array_equal(limits, model.domain.limits):
        model = model.within(model.domain.within(limits))
        is_kept = ((sample.values > limits[:, 0]) & (sample.values < limits[:, 1])).all(axis=1)
        sample = sample.select(sample.names, np.asarray(is_kept))
        notes.append(f"Only whole steps were tested, in {model.domain!r}.")
    pairs = zip(grids, sample.values.T, strict=True)
    low, high = np.stack([(x, x) if grid is None else grid.cells(x) for grid, x in pairs], axis=-1)
    rng, spread = seed.generator("unrounding"), _by_quantiles if len(grids) == 1 else _by_moves
    is_refitted = fit is not None and (is_narrowed or not isinstance(fit.problem.cost, Binned))
    for _ in range(_ATTEMPTS if is_refitted else 1):
        points = spread(sample.values, low, high, model, rng)
        moved = Sample(points, columns=sample.columns, weights=sample.weights, groups=sample.groups)
        if fit is not None and is_refitted:
            fit = checked_fit(solved(replace(fit.problem, cost=cost_of(model, moved)), fit.theta))
            model = fit.model
    return moved, model, fit, tuple(notes)


def _whole_steps(grid: Grid | None, limits: Floats) -> Floats:
    """A step that an edge divides holds all its events if they were cut after rounding, or none."""
    if grid is None:
        return limits
    narrowed = limits.copy()
    for end, inwards in ((0, 1), (-1, -1)):
        value, count, beside = grid.values[end], grid.counts[end], grid.counts[end + inwards]
        outer, inner = (side[0] for side in grid.cells(np.array([value]))[::inwards])
        step, room = abs(inner - outer), (outer - limits[end]) * inwards
        is_excess = count > 3 * beside + 5 * count**0.5  # which the test should see
        if count >= _EDGE_EVENTS and not is_excess and 0.01 * step < abs(room) < step:
            narrowed[end] = outer if room > 0 else inner
    return narrowed


def _by_quantiles(
    centres: Floats, low: Floats, high: Floats, model: Model, rng: np.random.Generator
) -> Floats:
    low, high = (ends[:, 0].clip(*model.domain.limits[0]) for ends in (low, high))
    below = model.cdf(low)
    levels = below + (model.cdf(high) - below) * rng.random(len(centres))
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        is_below = model.cdf(middle) < levels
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
