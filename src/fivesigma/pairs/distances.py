"""Squared distances. Coordinates are subtracted in float64 before they are squared."""

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.jit import jit

# Columns are taken in blocks that fit the level-1 cache.
_CACHED_COORDINATES = 3072


def squares_between(left: Floats, right: Floats, dtype: type = np.float64) -> Floats:
    """The matrix of squared distances between two (D, n) sets of points."""
    out: Floats = np.empty((left.shape[1], right.shape[1]), dtype)
    _fill_squares(np.ascontiguousarray(left.T), np.ascontiguousarray(right), out)
    return out


def squares_by_product(left: Floats, right: Floats) -> Floats:
    """The same as one matrix product in single precision: several times quicker in many
    dimensions, but each value is off by 1e-7 of the points' squared distance from the origin.
    """
    norms = [np.einsum("ij,ij->j", side, side) for side in (left, right)]
    first = np.vstack([left, norms[0], np.ones(len(norms[0]))], dtype=np.float32)
    second = np.vstack([-2 * right, np.ones(len(norms[1])), norms[1]], dtype=np.float32)
    return first.T @ second


@jit
def _fill_squares(rows: Floats, columns: Floats, out: Floats) -> None:
    dimensions, total = columns.shape
    padded = -(-dimensions // 4) * 4  # each pass over a row adds four axes
    largest = np.finfo(out.dtype).max * 1e-15  # leaves room to divide by a squared width
    step = max(128, _CACHED_COORDINATES // padded // 64 * 64)
    block, point, sums = np.zeros((padded, step)), np.zeros(padded), np.zeros(step)
    for first in range(0, total, step):
        count = min(step, total - first)
        for axis in range(dimensions):
            for j in range(count):
                block[axis, j] = columns[axis, np.uint64(first + j)]
        for i in range(len(rows)):
            for axis in range(dimensions):
                point[axis] = rows[i, axis]
            row = out[i, first : first + count]
            for axis in range(0, padded, 4):
                p, q, r, s = point[axis], point[axis + 1], point[axis + 2], point[axis + 3]
                w, x, y, z = block[axis], block[axis + 1], block[axis + 2], block[axis + 3]
                carried = 1.0 if axis else 0.0
                if axis + 4 < padded:
                    for j in range(count):
                        sums[j] = carried * sums[j] + _square(
                            w[j] - p, x[j] - q, y[j] - r, z[j] - s
                        )
                else:
                    for j in range(count):
                        square = sums[j] + _square(w[j] - p, x[j] - q, y[j] - r, z[j] - s)
                        row[j] = square if square < largest else largest


@jit
def _square(w: float, x: float, y: float, z: float) -> float:
    return w * w + x * x + y * y + z * z


@jit
def paired_squares(points: Floats, first: Indices, second: Indices, out: Floats) -> Floats:
    out[:] = 0.0
    for axis in range(len(points)):
        for pair in range(len(first)):
            out[pair] += (points[axis, first[pair]] - points[axis, second[pair]]) ** 2
    return out
