"""Smooth kernels on a mesh: spread with quintic B-splines, convolve, interpolate back.

This is a non-uniform FFT for real vectors. The vectors are the innermost axis, so a batch
of labellings is spread with the same vector instructions as one.
"""

import math
from functools import reduce

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices, slices
from fivesigma.core.jit import jit
from fivesigma.core.threads import threaded_each, threaded_map
from fivesigma.pairs.bands import Band
from fivesigma.pairs.convolution import convolution

ORDER = 6
_CHUNK = 1 << 15
# Extents below this, in cells, are of the size of rounding errors.
_FLAT = 1e-9

Selection = Indices | None  # None selects every event, without an index array


class Mesh:
    """The potential at `targets` of all `sources`, for a band that the cells resolve.

    Making one is cheap, so that a planner can ask what it would cost.
    """

    def __init__(
        self,
        points: Floats,
        targets: Selection,
        sources: Selection,
        box: tuple[Floats, Floats],
        cell: float,
        band: Band,
    ) -> None:
        self.points, self.targets, self.sources = points, targets, sources
        self.band, self._cell = band, cell
        lengths = (box[1] - box[0]) / cell
        # Missing and flat axes come first, so that the innermost loop is a long one.
        axes = np.flatnonzero(lengths > _FLAT).tolist()
        missing = 3 - len(axes)
        self._axes = np.array([-1] * missing + axes)
        self._origin = np.array([0.0] * missing + [box[0][axis] for axis in axes])
        self._shape = (1,) * missing + tuple(int(lengths[axis]) + ORDER + 1 for axis in axes)
        self._convolved = convolution(
            self._shape, band.reach / cell, lambda steps: band(steps * cell**2), band.is_gaussian
        )
        self.cells = self._convolved.cells
        self.cost = self._convolved.cost + (2 + 0.1 * ORDER ** len(axes)) * self._count(sources)

    def potential(self, vectors: Floats) -> Floats:
        """At the targets, each one's own contribution included."""
        field = self._convolved(self._spread(vectors, self.sources))
        out = np.zeros((self._count(self.targets), vectors.shape[1]), vectors.dtype)

        def gather(part: slice) -> None:
            _gather(*self._placement(self.targets, part), field, out[part])

        threaded_each(gather, slices(len(out), _CHUNK))
        return out

    def fields(self, vectors: Floats) -> tuple[Floats, Floats]:
        """The targets' charges and the sources' potential on the nodes, one column a vector."""
        charges = self._spread(vectors, self.sources)
        field = self._convolved(charges)
        if self.targets is not self.sources:
            charges = self._spread(vectors, self.targets)
        return charges.reshape(-1, vectors.shape[1]), field.reshape(-1, vectors.shape[1])

    def own_terms(self, events: Selection) -> Floats:
        """What the mesh makes of each event's pair with itself."""
        stencil = self._convolved.stencil(ORDER)
        out = np.empty(self._count(events))

        def fill(part: slice) -> None:
            _own_terms(*self._placement(events, part), stencil, out[part])

        threaded_each(fill, slices(len(out), _CHUNK))
        return out

    def _count(self, events: Selection) -> int:
        return self.points.shape[1] if events is None else len(events)

    def _placement(self, events: Selection, part: slice) -> tuple[Floats, Indices, Array]:
        """Positions in cells, shape (3, n); the events' rows; and the nodes used on each axis."""
        rows = np.arange(part.start, part.stop) if events is None else events[part]
        positions = _positions(self.points, rows, self._axes, self._origin, 1 / self._cell)
        return positions, rows, np.where(self._axes < 0, 1, ORDER)

    def _spread(self, vectors: Floats, events: Selection) -> Floats:
        def spread(share: slice) -> Floats:
            charges = np.zeros((*self._shape, vectors.shape[1]), vectors.dtype)
            for part in slices(share.stop, _CHUNK, share.start):
                _spread(*self._placement(events, part), vectors, charges)
            return charges

        # Each share has a mesh of its own, which pays only if it holds more events than nodes.
        shares = slices(self._count(events), max(_CHUNK, 2 * math.prod(self._shape)))
        return reduce(np.add, threaded_map(spread, shares))


@jit
def _positions(points: Floats, rows: Indices, axes: Indices, origin: Floats, unit: float) -> Floats:
    positions = np.zeros((3, len(rows)))
    for slot in range(3):
        if axes[slot] >= 0:
            for i in range(len(rows)):
                positions[slot, i] = (points[axes[slot], rows[i]] - origin[slot]) * unit
    return positions


@jit
def _splines(position: float) -> tuple[float, float, float, float, float, float]:
    """The six quintic B-spline weights of the nodes from floor(position) on."""
    t = position - np.floor(position)
    s = 1 - t
    return (
        s**5 / 120,
        (1 + s * (5 + s * (10 + s * (10 + s * (5 - 5 * s))))) / 120,
        (66 + t * t * (-60 + t * t * (30 - 10 * t))) / 120,
        (66 + s * s * (-60 + s * s * (30 - 10 * s))) / 120,
        (1 + t * (5 + t * (10 + t * (10 + t * (5 - 5 * t))))) / 120,
        t**5 / 120,
    )


@jit
def _fill_weights(positions: Floats, event: int, orders: Array, weights: Floats) -> None:
    for axis in range(3):
        if orders[axis] > 1:
            splines = _splines(positions[axis, event])
            for node in range(ORDER):
                weights[axis, node] = splines[node]


@jit
def _spread(positions: Floats, rows: Indices, orders: Array, vectors: Floats, mesh: Floats) -> None:
    width = vectors.shape[1]
    run = np.uint64(orders[2] * width)
    flat = mesh.reshape(-1)
    weights = np.ones((3, ORDER), mesh.dtype)
    line = np.empty(run, mesh.dtype)  # the event's charges along the innermost axis
    for i in range(len(rows)):
        _fill_weights(positions, i, orders, weights)
        for c in range(orders[2]):
            for v in range(width):
                line[np.uint64(c * width + v)] = weights[2, c] * vectors[np.uint64(rows[i]), v]
        x, y, z = int(positions[0, i]), int(positions[1, i]), int(positions[2, i])
        for a in range(orders[0]):
            for b in range(orders[1]):
                weight = weights[0, a] * weights[1, b]
                # Unsigned indices spare numba's check for negative ones, which stops vectorising.
                first = np.uint64((((x + a) * mesh.shape[1] + y + b) * mesh.shape[2] + z) * width)
                for k in range(run):
                    flat[first + k] += weight * line[k]


@jit
def _gather(positions: Floats, rows: Indices, orders: Array, mesh: Floats, out: Floats) -> None:
    width = out.shape[1]
    run = np.uint64(orders[2] * width)
    flat = mesh.reshape(-1)
    weights = np.ones((3, ORDER), mesh.dtype)
    line = np.empty(run, mesh.dtype)
    for i in range(len(rows)):
        _fill_weights(positions, i, orders, weights)
        line[:] = 0
        x, y, z = int(positions[0, i]), int(positions[1, i]), int(positions[2, i])
        for a in range(orders[0]):
            for b in range(orders[1]):
                weight = weights[0, a] * weights[1, b]
                first = np.uint64((((x + a) * mesh.shape[1] + y + b) * mesh.shape[2] + z) * width)
                for k in range(run):
                    line[k] += weight * flat[first + k]
        for c in range(orders[2]):
            for v in range(width):
                out[i, v] += weights[2, c] * line[np.uint64(c * width + v)]


@jit
def _own_terms(
    positions: Floats, rows: Indices, orders: Array, stencil: Floats, out: Floats
) -> None:
    weights = np.ones((3, ORDER))
    overlaps = np.empty((3, ORDER))  # of the weights with themselves, at each lag of either sign
    for i in range(len(rows)):
        _fill_weights(positions, i, orders, weights)
        for axis in range(3):
            for lag in range(orders[axis]):
                total = 0.0
                for node in range(orders[axis] - lag):
                    total += weights[axis, node] * weights[axis, node + lag]
                overlaps[axis, lag] = 2 * total if lag else total
        total = 0.0
        for a in range(orders[0]):
            for b in range(orders[1]):
                for c in range(orders[2]):
                    total += overlaps[0, a] * overlaps[1, b] * overlaps[2, c] * stencil[a, b, c]
        out[i] = total
