"""Rounded events, put back where the model says that they may have been."""

import copy
from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.rounding import Grid
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import Seed
from fivesigma.fitting.costs import Unbinned
from fivesigma.fitting.domains import as_argument
from fivesigma.fitting.model import Model
from fivesigma.fitting.rates import EventRates
from fivesigma.fitting.result import Fit, checked_fit
from fivesigma.fitting.solving import solved

_MOST_MOVES = 40
# Rounding biases a fit, and so the first attempt too.
_ATTEMPTS = 2


def unrounded(
    sample: Sample, model: Model, fit: Fit | None, seed: Seed
) -> tuple[Sample, Fit | None, tuple[str, ...]]:
    """If the model is right, the result follows it exactly. An unbinned fit is repeated."""
    grids = [Grid.of(column) for column in sample.values.T]
    if not any(grids):
        return sample, fit, ()
    points, rng = sample.values, seed.generator("unrounding")
    pairs = zip(grids, points.T, strict=True)
    steps = np.column_stack([0 * x if grid is None else grid.steps_at(x) for grid, x in pairs])
    cost = None if fit is None else fit.problem.cost
    for _ in range(_ATTEMPTS if isinstance(cost, Unbinned) else 1):
        moved = _within_steps(points, steps, model, rng)
        if fit is not None and isinstance(cost, Unbinned):
            again = copy.copy(cost)
            again.rates = EventRates(cost.model, moved, cost.rates.rules)
            fit = checked_fit(solved(replace(fit.problem, cost=again), fit.theta))
            model = fit.model
    names = ", ".join(name for name, grid in zip(sample.names, grids, strict=True) if grid)
    note = f"Taken as rounded to the nearest step, and spread within it as the model says: {names}."
    return (
        Sample(moved, columns=sample.columns, weights=sample.weights, groups=sample.groups),
        fit,
        (note,),
    )


def _within_steps(centres: Floats, steps: Floats, model: Model, rng: np.random.Generator) -> Floats:
    """By Metropolis moves, until next to no event is left where it started."""
    points, heights = np.array(centres, order="C"), model.pdf(as_argument(centres))
    unmoved = float(len(points))
    for _ in range(_MOST_MOVES):
        tried = centres + steps * (rng.random(centres.shape) - 0.5)
        values = model.pdf(as_argument(tried))
        is_taken = rng.random(len(points)) * heights < values
        points[is_taken], heights[is_taken] = tried[is_taken], values[is_taken]
        if (unmoved := unmoved * (1 - is_taken.mean()) ** 0.4) < 0.01:
            break
    return points
