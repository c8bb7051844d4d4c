"""Short-range kernels summed directly, over neighbours found in a list of cells."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.jit import jit
from fivesigma.core.threads import threaded_each

# The kernel is tabulated in d²/reach², indexed by the leading bits of that float. Steps are
# then a fixed fraction of d², which follows a logarithm down to any distance.
_STEP_BITS = 10
_OCTAVES = 100
_SHIFT = 52 - _STEP_BITS
_FIRST_INDEX = (1023 - _OCTAVES) << _STEP_BITS
_TASK_COST = 2e7


def tabulate(profile: Callable[[Floats], Floats], reach: float) -> Floats:
    """The table that `Neighbours` interpolates. It is zero from `reach` on."""
    indices = _FIRST_INDEX + np.arange((_OCTAVES << _STEP_BITS) + 2)
    table = profile((indices << _SHIFT).view(np.float64) * reach**2)
    table[-2:] = 0.0
    return table


class Neighbours:
    """The potential at `targets` of the other `sources` within `reach`."""

    def __init__(self, points: Floats, targets: Indices, sources: Indices, reach: float) -> None:
        self._points, self._reach = points, reach
        self._unsorted = targets, sources
        coordinates = _padded(points[:, sources], reach)
        origin = coordinates.min(axis=1, keepdims=True)
        extent = np.ptp(coordinates, axis=1)
        side = 0.5
        while np.prod(extent / side + 1) > 4 * len(sources) + 64:
            side *= 1.26
        self._span = 2 if side < 1 else 1
        self._shape = (extent / side).astype(np.int64) + 1

        def cells_of(positions: Floats) -> Indices:
            cells = ((positions - origin) / side).astype(np.int64)
            return np.asarray(np.ravel_multi_index(tuple(cells), tuple(self._shape), mode="clip"))

        self._source_cells = cells_of(coordinates)
        self._target_cells = cells_of(_padded(points[:, targets], reach))
        counts = np.bincount(self._source_cells, minlength=int(self._shape.prod()))
        self._starts = np.concatenate([[0], np.cumsum(counts)])
        stride = max(1, len(targets) // 2000)
        glance = self._target_cells[::stride].copy()
        candidates = stride * _count(glance, self._starts, self._shape, self._span)
        self.cost = 0.6 * candidates + 20 * len(targets)

    @cached_property
    def _sorted(self) -> tuple[Indices, Indices, Indices, Floats, Floats]:
        target_order = np.argsort(self._target_cells)
        targets = self._unsorted[0][target_order]
        sources = self._unsorted[1][np.argsort(self._source_cells)]
        at_targets, at_sources = (
            _padded(self._points[:, rows], self._reach) for rows in (targets, sources)
        )
        return targets, sources, self._target_cells[target_order], at_targets, at_sources

    @property
    def targets(self) -> Indices:
        return self._sorted[0]

    def potential(self, vectors: Floats, table: Floats) -> Floats:
        targets, sources, cells, at_targets, at_sources = self._sorted
        charges = np.ascontiguousarray(vectors[sources].T)
        out = np.zeros((len(targets), vectors.shape[1]), vectors.dtype)
        grid = (self._starts, self._shape, self._span)

        def fill(part: slice) -> None:
            here = np.ascontiguousarray(at_targets[:, part])
            _sum(
                targets[part],
                here,
                cells[part],
                sources,
                at_sources,
                charges,
                table,
                *grid,
                out[part],
            )

        step = int(_TASK_COST * len(targets) / self.cost) + 1
        threaded_each(fill, slices(len(targets), step))
        return out


def _padded(points: Floats, reach: float) -> Floats:
    """As three coordinates, in units of the reach."""
    padded = np.zeros((3, points.shape[1]))
    padded[3 - len(points) :] = points / reach
    return padded


@jit
def _runs(cell: int, starts: Indices, shape: Indices, span: int, runs: Indices) -> int:
    """List the runs of sorted sources in the cells around this one; return how many."""
    x, y, z = cell // (shape[1] * shape[2]), cell // shape[2] % shape[1], cell % shape[2]
    count = 0
    for a in range(max(0, x - span), min(shape[0], x + span + 1)):
        for b in range(max(0, y - span), min(shape[1], y + span + 1)):
            row = (a * shape[1] + b) * shape[2]
            runs[count, 0] = starts[row + max(0, z - span)]
            runs[count, 1] = starts[row + min(shape[2], z + span + 1)]
            count += 1
    return count


@jit
def _count(cells: Indices, starts: Indices, shape: Indices, span: int) -> int:
    runs = np.empty((25, 2), np.int64)
    total = 0
    for cell in cells:
        for run in range(_runs(cell, starts, shape, span, runs)):
            total += runs[run, 1] - runs[run, 0]
    return total


@jit
def _sum(
    targets: Indices,
    at_targets: Floats,
    cells: Indices,
    sources: Indices,
    at_sources: Floats,
    charges: Floats,
    table: Floats,
    starts: Indices,
    shape: Indices,
    span: int,
    out: Floats,
) -> None:
    runs = np.empty((25, 2), np.int64)
    first = 0
    while first < len(targets):
        last = first + 1
        while last < len(targets) and cells[last] == cells[first]:
            last += 1
        # Targets in one cell share their candidates: copy those together, for long loops.
        count = _runs(cells[first], starts, shape, span, runs)
        size = (runs[:count, 1] - runs[:count, 0]).sum()
        rows = np.empty(size, np.int64)
        filled = 0
        for run in range(count):
            for j in range(runs[run, 0], runs[run, 1]):
                rows[filled] = j
                filled += 1
        x, y, z, ids = at_sources[0][rows], at_sources[1][rows], at_sources[2][rows], sources[rows]
        near = np.empty((len(charges), size), charges.dtype)
        for v in range(len(charges)):
            for j in range(size):
                near[v, j] = charges[v, np.uint64(rows[j])]
        squares, values = np.empty(size), np.empty(size, charges.dtype)
        bits = squares.view(np.int64)
        for i in range(first, last):
            p, q, r, own = at_targets[0, i], at_targets[1, i], at_targets[2, i], targets[i]
            for j in range(size):
                square = (x[j] - p) ** 2 + (y[j] - q) ** 2 + (z[j] - r) ** 2
                squares[j] = 1.0 if ids[j] == own else min(max(square, 2.0**-_OCTAVES), 1.0)
            for j in range(size):
                index = np.uint64((bits[j] >> _SHIFT) - _FIRST_INDEX)
                fraction = (bits[j] & ((1 << _SHIFT) - 1)) * 2.0**-_SHIFT
                values[j] = table[index] + fraction * (table[index + np.uint64(1)] - table[index])
            for v in range(len(charges)):
                total = out[i, v]
                for j in range(size):
                    total += values[j] * near[v, j]
                out[i, v] = total
        first = last
