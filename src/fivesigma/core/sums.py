"""Column sums of single-precision arrays, accumulated in double precision."""

from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.conversion import on_host
from fivesigma.core.jit import jit
from fivesigma.core.residence import namespace

# Values that a GPU holds in double precision at a time.
_WIDENED = 1 << 25


def column_dots(left: Floats, right: Floats) -> Floats:
    """The dot product of each column of `left` with the same column of `right`."""
    if not isinstance(left, np.ndarray):
        return _on_device(np.ones(left.shape[0]), left, right)
    dtype = np.result_type(left, right)
    return _column_dots(np.ascontiguousarray(left, dtype), np.ascontiguousarray(right, dtype))


def weighted_squares(weights: Floats, vectors: Floats) -> Floats:
    """Σ_i weights_i v_i², for each column v."""
    if not isinstance(vectors, np.ndarray):
        return _on_device(weights, vectors, vectors)
    return _weighted_squares(np.ascontiguousarray(weights, float), np.ascontiguousarray(vectors))


def _on_device(weights: Floats, left: Any, right: Any) -> Floats:
    xp = namespace(left)
    there = xp.asarray(np.array(weights, float), device=left.device)
    terms = (
        there[rows] @ (xp.astype(left[rows, :], xp.float64) * right[rows, :])
        for rows in slices(len(weights), _WIDENED // left.shape[1] + 1)
    )
    return np.asarray(on_host(sum(terms)))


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
