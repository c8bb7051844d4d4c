"""Squared distances. Coordinates are subtracted in float64 before they are squared."""

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.jit import jit


def squares_between(left: Floats, right: Floats, dtype: type = np.float64) -> Floats:
    """The matrix of squared distances between two (D, n) sets of points."""
    out: Floats = np.empty((left.shape[1], right.shape[1]), dtype)
    _fill_squares(np.ascontiguousarray(left.T), np.ascontiguousarray(right), out)
    return out


@jit
def _fill_squares(rows: Floats, columns: Floats, out: Floats) -> None:
    dimensions, count = columns.shape
    sums = np.empty(count)
    largest = np.finfo(out.dtype).max * 1e-15  # leaves room to divide by a squared width
    for i in range(len(rows)):
        sums[:] = 0.0
        for axis in range(0, dimensions - 3, 4):  # four axes for each pass over the sums
            p, q, r, s = rows[i, axis], rows[i, axis + 1], rows[i, axis + 2], rows[i, axis + 3]
            w, x, y, z = columns[axis], columns[axis + 1], columns[axis + 2], columns[axis + 3]
            for j in range(count):
                sums[j] += (w[j] - p) ** 2 + (x[j] - q) ** 2 + (y[j] - r) ** 2 + (z[j] - s) ** 2
        for axis in range(dimensions - dimensions % 4, dimensions):
            p, w = rows[i, axis], columns[axis]
            for j in range(count):
                sums[j] += (w[j] - p) ** 2
        row = out[i]
        for j in range(count):
            row[j] = min(sums[j], largest)


@jit
def paired_squares(points: Floats, first: Indices, second: Indices, out: Floats) -> Floats:
    out[:] = 0.0
    for axis in range(len(points)):
        for pair in range(len(first)):
            out[pair] += (points[axis, first[pair]] - points[axis, second[pair]]) ** 2
    return out
