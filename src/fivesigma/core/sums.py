"""Column sums of single-precision arrays, accumulated in double precision."""

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.jit import jit


def column_dots(left: Floats, right: Floats) -> Floats:
    """The dot product of each column of `left` with the same column of `right`."""
    dtype = np.result_type(left, right)
    return _column_dots(np.ascontiguousarray(left, dtype), np.ascontiguousarray(right, dtype))


def weighted_squares(weights: Floats, vectors: Floats) -> Floats:
    """Σ_i weights_i v_i², for each column v."""
    return _weighted_squares(np.ascontiguousarray(weights, float), np.ascontiguousarray(vectors))


@jit
def _column_dots(left: Floats, right: Floats) -> Floats:
    totals = np.zeros(left.shape[1])
    for i in range(len(left)):
        for j in range(len(totals)):
            totals[j] += np.float64(left[i, j]) * right[i, j]
    return totals


@jit
def _weighted_squares(weights: Floats, vectors: Floats) -> Floats:
    totals = np.zeros(vectors.shape[1])
    for i in range(len(vectors)):
        weight = weights[i]
        for j in range(len(totals)):
            totals[j] += weight * np.float64(vectors[i, j]) ** 2
    return totals
