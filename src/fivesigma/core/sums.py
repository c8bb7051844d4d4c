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


def weighted_sums(weights: Floats, vectors: Floats) -> Floats:
    """`weights @ vectors`, on the host. BLAS adds in blocks, so single precision does there."""
    if not isinstance(vectors, np.ndarray):
        return _on_device(weights, vectors)
    return weights.astype(vectors.dtype, copy=False) @ vectors


def _on_device(weights: Floats, first: Any, *others: Any) -> Floats:
    xp, (size, count) = namespace(first), first.shape
    there = xp.asarray(np.array(weights, float), device=first.device)

    def term(rows: slice) -> Any:
        widened = xp.astype(first[rows, :], xp.float64)
        for factor in others:
            widened *= factor[rows, :]
        return there[..., rows] @ widened

    return np.asarray(on_host(sum(map(term, slices(size, _WIDENED // count + 1)))))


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
