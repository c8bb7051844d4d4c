"""Sums of event weights, with their errors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.binning import BinsLike
from fivesigma.core.errors import fraction, whole_number
from fivesigma.core.nuisance import shifts_of
from fivesigma.core.sample import Sample
from fivesigma.intervals.profile import ONE_SIGMA
from fivesigma.intervals.weighted import reach_inwards, reach_outwards
from fivesigma.selection.efficiency import binned_along
from fivesigma.selection.estimate import BinnedEstimate, Estimate


def weighted_yield(weights: ArrayLike, *, cl: float = ONE_SIGMA) -> Estimate:
    """The sum of these weights, with an interval that allows for heavy ones and floated shapes.

    For equal weights it is the exact Poisson interval.

    >>> weighted_yield([1.0] * 100)
    100 (90 to 111)
    """
    count = np.size(weights)
    return Estimate(*_sums(weights, np.zeros(count, np.intp), 1, cl)[:, 0])


def weighted_histogram(
    x: ArrayLike, weights: ArrayLike, bins: BinsLike = 20, *, cl: float = ONE_SIGMA
) -> BinnedEstimate:
    """`weighted_yield` in bins of `x`: a number of equal bins, or their edges.

    >>> weighted_histogram([1, 2, 3], [1.0, -0.5, 2.0], bins=[0, 2.5, 5]).values
    array([0.5, 2. ])
    """
    chosen = (
        np.histogram_bin_edges(Sample(x).values, whole_number("bins", bins, 1, 10**6))
        if np.isscalar(bins)
        else bins
    )
    edges, cells, notes = binned_along(x, chosen, np.size(weights))
    values, lower, upper = _sums(weights, cells, len(edges) - 1, cl)
    return BinnedEstimate(
        name="yield",
        edges=edges,
        values=values,
        lower=lower,
        upper=upper,
        notes=notes,
    )


def _sums(given: Any, cells: Indices, count: int, cl: float) -> Floats:
    """Rows of the sums, and the ends of their intervals."""
    weights = Sample({"weights": given}).values[:, 0]
    scale, cl = np.abs(weights).max() or 1.0, fraction("cl", cl)
    weights, sizes = weights / scale, np.abs(weights) / scale

    def summed(values: Floats) -> Floats:
        return np.array([np.bincount(cells, each, count + 1)[:count] for each in values.T], float).T

    def largest(values: Floats) -> Floats:
        found = np.zeros(count + 1)
        np.maximum.at(found, cells, values)
        return found[:count]

    totals, squares, masses, events = summed(np.array([weights, sizes**2, sizes, sizes > 0]).T).T
    added = sum(each.mapped(summed).added_variances() for each in shifts_of(given))
    variances, typical = (squares + added / scale / scale).clip(0), squares / masses.clip(1e-300)
    ends = []
    for side in (-1, 1):
        # A bin may lack the usual weight of all bins by chance, unless its events are too many.
        own = (side * weights).clip(0)
        usual = own @ own / max(own.sum(), 1e-300)
        lighter = np.sum((own < usual) & (sizes > 0)) / max(np.sum(sizes > 0), 1)
        heaviest = np.fmax(largest(own), usual * (lighter**events > (1 - cl) / 2))
        reach = np.where(
            heaviest > 0,
            reach_outwards(
                variances, heaviest, np.fmax(typical, heaviest * (heaviest <= usual)), cl
            ),
            reach_inwards(variances, typical, cl),
        )
        ends.append(totals + side * reach)
    return np.asarray(scale * np.array([totals, *ends]))
