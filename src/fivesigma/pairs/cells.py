"""Merging events that share a small cell, in up to three dimensions."""

from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.jit import jit

MAX_CELLS = 400_000
_CHUNK = 1 << 20


@dataclass(frozen=True)
class Cells:
    centroids: Floats  # (D, cells), weighted by mass
    variance: Floats  # about the centroid, summed over the axes
    mass: Floats
    count: Floats  # effective: mass² over the sum of squared masses
    measure: Floats
    index: Indices | None  # each event's cell


def cell_side(width: float, spread: float, dimensions: int) -> float:
    """Small enough that moving events to centroids shifts a Gaussian's eigenvalues by under 1%."""
    return min(width / (2 if dimensions < 3 else 1.5), spread / (100, 20, 9)[dimensions - 1])


def merged(
    points: Floats, side: float, amplitudes: Floats, measure: Floats, keep_index: bool = False
) -> Cells | None:
    """The occupied cells, or None if there are too many. An event's mass is amplitude²."""
    dimensions, size = points.shape
    limit = min(MAX_CELLS, size)
    # An open hash table, because outliers can make the bounding box endless.
    slots = np.zeros((1 << (2 * limit).bit_length(), 2), np.int64)
    sums = np.zeros((limit, 4 + 2 * dimensions))
    index = np.empty(size if keep_index else min(size, _CHUNK), np.int32)
    used = 0
    for part in slices(size, _CHUNK):
        here, sizes, shares = (
            np.ascontiguousarray(array[..., part]) for array in (points, amplitudes, measure)
        )
        cells = index[part] if keep_index else index
        used = _accumulate(here, sizes, shares, side, slots, sums, cells, used)
        if used < 0:
            return None
    mass, mass_squares, cell_measure, squares = sums[:used, :4].T
    divisor = np.where(mass > 0, mass, 1.0)
    shifts = sums[:used, 4 : 4 + dimensions].T / divisor
    return Cells(
        centroids=np.ascontiguousarray(sums[:used, 4 + dimensions :].T + shifts),
        variance=np.maximum(squares / divisor - (shifts**2).sum(axis=0), 0.0),
        mass=mass.copy(),
        count=np.maximum(mass**2 / np.where(mass_squares > 0, mass_squares, 1.0), 1.0),
        measure=cell_measure.copy(),
        index=index if keep_index else None,
    )


@jit
def _accumulate(
    points: Floats,
    amplitudes: Floats,
    measure: Floats,
    side: float,
    slots: Indices,
    sums: Floats,
    index: Indices,
    used: int,
) -> int:
    dimensions = len(points)
    for i in range(points.shape[1]):
        key = np.uint64(0)
        for axis in range(dimensions):
            step = np.int64(min(max(np.floor(points[axis, i] / side), -4e18), 4e18))
            key = (key ^ np.uint64(step)) * np.uint64(0x9E3779B97F4A7C15) + np.uint64(1)
            key ^= key >> np.uint64(29)
        slot = np.int64(key >> np.uint64(1)) & (len(slots) - 1)
        while slots[slot, 1] and slots[slot, 0] != np.int64(key):
            slot = (slot + 1) & (len(slots) - 1)
        if not slots[slot, 1]:
            if used == len(sums):
                return -1
            for axis in range(dimensions):  # moments are taken about the cell's first event
                sums[used, 4 + dimensions + axis] = points[axis, i]
            used += 1
            slots[slot, 0], slots[slot, 1] = np.int64(key), used
        cell = index[i] = slots[slot, 1] - 1
        mass = amplitudes[i] ** 2
        sums[cell, 0] += mass
        sums[cell, 1] += mass * mass
        sums[cell, 2] += measure[i]
        for axis in range(dimensions):
            shift = points[axis, i] - sums[cell, 4 + dimensions + axis]
            sums[cell, 3] += mass * shift * shift
            sums[cell, 4 + axis] += mass * shift
    return used
