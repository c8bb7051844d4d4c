"""Any number of events as charges on a lattice, which any wide enough Gaussian sees alike.

Each event is shared among the nodes around it by Lagrange interpolation. The few that lie outside
the lattice stay as they are.
"""

import math
from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.jit import jit

_ORDER = 6
# The kernel is then reproduced to about 1e-5 at the finest width, and far better at the others.
_CELLS_PER_WIDTH = {1: 16.0, 2: 5.0, 3: 3.0}
_MOST_NODES = 1_500_000
_MOST_OUTSIDE = 1_000_000


@dataclass(frozen=True)
class Lattice:
    origin: Floats
    cell: float
    shape: tuple[int, ...]

    @classmethod
    def around(cls, glance: Floats, width: float, events: int) -> Lattice | None:
        """For (D, n) points that stand for this many events; None if it would be too large."""
        cell = width / _CELLS_PER_WIDTH[len(glance)]
        for tail in (0.0, 1e-4, 1e-3, 1e-2):
            low, high = np.quantile(glance, [tail, 1 - tail], axis=1)
            nodes = (high - low) / cell + 2 * _ORDER
            if 2 * len(glance) * tail * events <= _MOST_OUTSIDE and nodes.prod() <= _MOST_NODES:
                return cls(low - _ORDER * cell, cell, tuple(nodes.astype(int).tolist()))
        return None

    @property
    def nodes(self) -> Floats:
        steps = np.indices(self.shape).reshape(len(self.shape), -1)
        return np.asarray(self.origin[:, None] + self.cell * steps)

    def empty(self, columns: int) -> Floats:
        return np.zeros((math.prod(self.shape), columns))

    def deposit(self, points: Floats, charges: Floats, out: Floats) -> Array:
        """Add (n, columns) charges to `out`; returns which events lie outside."""
        return _deposit(
            np.ascontiguousarray(points),
            np.ascontiguousarray(charges),
            self.origin,
            self.cell,
            np.array(self.shape),
            out,
        )


@jit
def _deposit(
    points: Floats, charges: Floats, origin: Floats, cell: float, shape: Indices, out: Floats
) -> Array:
    dimensions, size = points.shape
    skipped, columns, flat = 3 - dimensions, charges.shape[1], out.reshape(-1)
    is_outside, weights = np.zeros(size, np.bool_), np.ones((3, _ORDER))
    firsts, counts, sides = np.zeros(3, np.int64), np.ones(3, np.int64), np.ones(3, np.int64)
    for axis in range(dimensions):
        counts[skipped + axis], sides[skipped + axis] = _ORDER, shape[axis]
    for i in range(size):
        for axis in range(dimensions):
            place = (points[axis, i] - origin[axis]) / cell
            if not 2 <= place < shape[axis] - 3:
                is_outside[i] = True
                break
            t, row = place - int(place), weights[skipped + axis]
            firsts[skipped + axis] = int(place) - 2
            left, middle, right = (t + 2) * (t + 1), t * (t - 1), (t - 2) * (t - 3)
            row[0], row[1] = -(t + 1) * middle * right / 120, (t + 2) * middle * right / 24
            row[2], row[3] = -left * (t - 1) * right / 12, left * t * right / 12
            row[4], row[5] = -left * middle * (t - 3) / 24, left * middle * (t - 2) / 120
        for column in range(0 if is_outside[i] else columns):
            for a in range(counts[0]):
                for b in range(counts[1]):
                    share = charges[i, column] * weights[0, a] * weights[1, b]
                    first = ((firsts[0] + a) * sides[1] + firsts[1] + b) * sides[2] + firsts[2]
                    for c in range(_ORDER):
                        flat[np.uint64((first + c) * columns + column)] += share * weights[2, c]
    return is_outside
