"""The dense and landmark engines through the array API.

They take vectors from the host or from the device, and answer in the same place.
"""

import threading
from functools import lru_cache
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.conversion import on_host
from fivesigma.core.progress import progress
from fivesigma.core.residence import beside
from fivesigma.core.sums import column_dots
from fivesigma.pairs.dense import Dense
from fivesigma.pairs.device import Device, Formula
from fivesigma.pairs.kernels import Kernel
from fivesigma.pairs.landmark import Basis, Landmark

# Within this many kernel widths of the origin, a product in double precision gives d² to 1e-10.
_NEAR = 1e3
# Axes in one compiled formula, whose arguments are limited.
_AXES = 8
# A scan's kernels are worked on by several threads, and each would hold tiles of its own.
_one_at_a_time = threading.Lock()


def _plus_squares(total: Any, *axes: Any) -> Any:
    for left, right in zip(axes[::2], axes[1::2], strict=True):
        difference = left - right
        total = total + difference * difference
    return total


@lru_cache
def _formulas(device: Device, kernel: Kernel, dtype: Any, fuse: bool) -> tuple[Formula, Formula]:
    xp = device.xp

    def values(own: Any, other: Any, squares: Any, *axes: Any) -> Any:
        plain = kernel.with_namespace(xp, _plus_squares(squares, *axes))
        centred = plain if own is None else plain - own - other
        return centred if dtype == xp.float64 else xp.astype(centred, dtype)

    return (device.fused(_plus_squares), device.fused(values)) if fuse else (_plus_squares, values)


class _Tiles:
    """K between two sets of points, each with its offsets: found in double precision."""

    def __init__(
        self,
        device: Device,
        kernel: Kernel,
        points: tuple[Floats, Floats],
        offsets: tuple[Floats, Floats] | None,
        dtype: Any,
        pairs: float,
    ) -> None:
        fuse = pairs >= device.fused_pairs
        self._xp = device.xp
        self._plus_squares, self._values = _formulas(device, kernel, dtype, fuse)
        self._left, self._right = map(device.put, points)
        self._offsets = None if offsets is None else [device.put(each) for each in offsets]
        # A kernel with a cusp would magnify the product's rounding of a zero distance.
        self._multiplies = (
            offsets is None
            and not (fuse and len(points[0]) <= _AXES)
            and all(np.abs(each).max(initial=0) < _NEAR * (kernel.width or 0) for each in points)
        )
        if self._multiplies:
            self._left = self._extended(self._left, 1.0, 1)
            self._right = self._extended(self._right, -2.0, -1)

    def _extended(self, points: Any, factor: float, order: int) -> Any:
        """So that one product gives |x|² + |y|² − 2x·y."""
        norms = self._xp.sum(points * points, axis=0, keepdims=True)
        return self._xp.concat([factor * points, *[norms, self._xp.ones_like(norms)][::order]])

    def __call__(self, rows: slice, columns: slice) -> Any:
        left, right = self._left[:, rows], self._right[:, columns]
        if self._multiplies:
            return self._values(None, None, left.T @ right)
        axes = [x for k in range(left.shape[0]) for x in (left[k, :, None], right[k, None, :])]
        *first, last = slices(len(axes), 2 * _AXES)
        squares = 0.0
        for part in first:
            squares = self._plus_squares(squares, *axes[part])
        own, other = (
            (None, None)
            if self._offsets is None
            else (self._offsets[0][rows, None], self._offsets[1][None, columns])
        )
        return self._values(own, other, squares, *axes[last])


class DeviceDense(Dense):
    device: Device

    def __init__(self, points: Floats, kernel: Kernel, spread: float, device: Device) -> None:
        super().__init__(points, kernel, spread)
        self.device, self.batch_values = device, device.batch_values
        self.vector_cost /= 300

    def apply(self, vectors: Floats) -> Floats:
        return beside(vectors, self._products(self.device.put(vectors), is_whole=True))

    def quadratic(self, vectors: Floats) -> Floats:
        there = self.device.put(vectors)
        return 2 * column_dots(there, self._products(there, is_whole=False))

    def _products(self, vectors: Any, is_whole: bool) -> Any:
        """K V, or only with the part of K above the diagonal."""
        xp, pairs = self.device.xp, self.size**2 / 2
        blocks = slices(self.size, self.device.tile_side)
        offsets = None if self.is_well_scaled else (self.offsets, self.offsets)
        with _one_at_a_time, progress("Summing pairs", pairs) as advance:
            points = (self.points, self.points)
            tiles = _Tiles(self.device, self.kernel, points, offsets, vectors.dtype, pairs)
            sums = xp.zeros_like(vectors)
            for first, rows in enumerate(blocks):
                for columns in blocks[first:]:
                    values = tiles(rows, columns)
                    values = xp.triu(values, k=1) if rows == columns else values
                    sums[rows, :] += values @ vectors[columns, :]
                    if is_whole:
                        sums[columns, :] += values.T @ vectors[rows, :]
                advance((rows.stop - rows.start) * (self.size - (rows.start + rows.stop) / 2))
        return sums


class DeviceLandmark(Landmark):
    device: Device

    def __init__(
        self,
        points: Floats,
        kernel: Kernel,
        spread: float,
        basis: Basis,
        amplitudes: Floats | None,
        device: Device,
    ) -> None:
        super().__init__(points, kernel, spread, basis, amplitudes)
        self.device, self.batch_values = device, device.batch_values
        self._blocks = slices(self.size, device.tile_side)

    def _tiles(self, rows: Indices | slice, dtype: Any) -> _Tiles:
        anchored, landmarks, points = self.basis.kernel, self.basis.landmarks, self.points[:, rows]
        offsets = None
        if anchored.anchor is not None:
            offsets = (self.offsets[rows], anchored.offsets(landmarks))
        pairs = points.shape[1] * self.rank
        return _Tiles(self.device, self.kernel, (points, landmarks), offsets, dtype, pairs)

    def _sums(self, vectors: Floats) -> Floats:
        xp, there = self.device.xp, self.device.put(vectors)
        with _one_at_a_time:
            tiles = self._tiles(slice(None), there.dtype)
            terms = (there[rows, :].T @ tiles(rows, slice(None)) for rows in self._blocks)
            return np.asarray(on_host(sum(xp.astype(term, xp.float64) for term in terms)))

    def _potentials(self, coefficients: Floats) -> Any:
        there = self.device.put(coefficients)
        with _one_at_a_time:
            tiles = self._tiles(slice(None), there.dtype)
            blocks = [tiles(rows, slice(None)) @ there for rows in self._blocks]
        return self.device.xp.concat(blocks)

    def pairs(self, first: Indices, second: Indices) -> Floats:
        xp, whitener = self.device.xp, self.device.put(self._whitener)
        with _one_at_a_time:
            sides = [first] if first is second else [first, second]
            tiles = [self._tiles(rows, xp.float32) for rows in sides]
            dots = []
            for part in slices(len(first), self.device.tile_side):
                features = [side(part, slice(None)) @ whitener for side in tiles]
                dots.append(xp.sum(features[0] * features[-1], axis=1))
            return np.asarray(on_host(xp.concat(dots)), float)

    def _lengths(self, rows: Indices) -> Floats:
        return self.pairs(rows, rows)
