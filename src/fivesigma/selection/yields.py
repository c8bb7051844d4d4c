"""Sums of event weights, with their errors."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.binning import BinsLike
from fivesigma.core.errors import whole_number
from fivesigma.core.nuisance import shifts_of
from fivesigma.core.sample import Sample
from fivesigma.intervals.profile import ONE_SIGMA, sigmas
from fivesigma.selection.efficiency import binned_along
from fivesigma.selection.estimate import BinnedEstimate, Estimate


def weighted_yield(weights: ArrayLike, *, cl: float = ONE_SIGMA) -> Estimate:
    """The sum of these weights, with its error: from their squares, and any shapes that floated.

    >>> weighted_yield([1.0] * 100)
    100 (90 to 110)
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

    def summed(values: Floats) -> Floats:
        return np.array([np.bincount(cells, each, count + 1)[:count] for each in values.T], float).T

    totals, variances = summed(np.column_stack([weights, weights**2])).T
    variances = variances + sum(each.mapped(summed).added_variances() for each in shifts_of(given))
    half = sigmas(cl) * np.sqrt(variances.clip(0))
    # With no event at all, a bin may still expect this much.
    unseen = -np.log((1 - cl) / 2) * (weights @ weights) / max(np.abs(weights).sum(), 1e-300)
    return np.array([totals, totals - half, totals + np.hypot(half, unseen)])
