"""The engine for many dimensions: the kernel as seen from a few hundred of the events.

Landmarks come from randomly pivoted Cholesky (Chen, Epperly, Tropp and Webber) on a pooled
subsample. The approximate kernel is a kernel too, so a test with it is valid at any rank.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import lapack, solve_triangular

from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.errors import InputError
from fivesigma.core.residence import beside
from fivesigma.core.sums import column_dots, weighted_squares
from fivesigma.core.threads import threaded_map
from fivesigma.pairs.distances import squares_between, squares_by_product
from fivesigma.pairs.engine import Engine, is_well_scaled
from fivesigma.pairs.glance import u_centred
from fivesigma.pairs.kernels import Kernel

# The root mean square error of T to stop at, in null deviations: 0.1 is then 3 of these.
TARGET_ERROR = 0.033
MAX_RANK = 1024
_CANDIDATES = 3072
_HELD_OUT = 640
_PIVOTS_PER_ROUND = 96
# Smaller pivots, relative to a typical diagonal, would amplify single-precision rounding.
_SMALLEST_PIVOT = 1e-5
_ROWS = 1024
_PATCH = 1 << 16
_CACHED_VALUES = 1 << 26
_DIAGONAL_SAMPLE = 4096
_EXACT_DIAGONALS = 512
_LARGEST_MULTIPLIED = 1e10


@dataclass(frozen=True)
class Anchored:
    """ψ(x, y) − ψ(x, o) − ψ(o, y) + ψ(o, o): positive definite for log and distance too."""

    kernel: Kernel
    anchor: Floats | None  # None where ψ is positive definite and well scaled as it is

    def between(self, left: Floats, right: Floats, dtype: type = np.float64) -> Floats:
        if self.anchor is None:
            return self.kernel.of_squared(squares_between(left, right, dtype))
        values = self.kernel.of_squared(squares_between(left, right))
        values -= self.offsets(left)[:, None]
        values -= self.offsets(right)
        return values.astype(dtype, copy=False)

    def diagonal(self, points: Floats) -> Floats:
        return self.kernel(0.0) - 2 * self.offsets(points)

    def offsets(self, points: Floats) -> Floats:
        if self.anchor is None:
            return np.zeros(points.shape[1])
        values: Floats = self.kernel.of_squared(squares_between(self.anchor, points)[0])
        return values - self.kernel(0.0) / 2


@dataclass(frozen=True)
class Basis:
    """Features φ(x) = k(x, landmarks) W, whose dot products approximate the kernel."""

    kernel: Anchored
    landmarks: Floats
    whitener: Floats
    error: float


def choose_basis(points: Floats, kernel: Kernel, spread: float, rng: np.random.Generator) -> Basis:
    size = points.shape[1]
    drawn = points[:, rng.choice(size, min(size, _CANDIDATES + _HELD_OUT), replace=False)]
    is_plain = is_well_scaled(kernel, spread)
    anchored = Anchored(kernel, None if is_plain else np.median(drawn, axis=1, keepdims=True))
    checked = min(_HELD_OUT, drawn.shape[1])
    unexplained = anchored.between(drawn[:, :checked], drawn[:, :checked])
    whole = _centred_norm(unexplained)
    residual = anchored.diagonal(drawn)
    floor = _SMALLEST_PIVOT * max(np.median(residual), 1e-3 * residual.mean())
    if size > _CANDIDATES:  # else every event is a candidate, and the check is of the fit itself
        residual[:checked] = 0
    factor = np.empty((MAX_RANK, drawn.shape[1]))
    pivots: list[int] = []
    error = 1.0 if whole > 0 else 0.0
    while len(pivots) < MAX_RANK and (error > TARGET_ERROR or not pivots):
        odds = np.where(residual > floor, residual, 0.0)
        if not odds.any():
            break
        rank = len(pivots)
        count = min(_PIVOTS_PER_ROUND, MAX_RANK - rank)
        tried = np.unique(rng.choice(len(odds), count, p=odds / odds.sum()))
        rows = anchored.between(drawn[:, tried], drawn) - factor[:rank, tried].T @ factor[:rank]
        lower, order, accepted, _ = lapack.dpstrf(rows[:, tried], tol=floor, lower=1)
        order = order[:accepted] - 1
        fresh = factor[rank : rank + accepted]
        fresh[:] = _inverse(lower[:accepted, :accepted]) @ rows[order]
        pivots += tried[order].tolist()
        residual -= column_dots(fresh, fresh)
        residual[tried] = 0
        unexplained -= fresh[:, :checked].T @ fresh[:, :checked]
        error = min(1.0, _centred_norm(unexplained) / whole) if whole > 0 else 0.0
    if not pivots and whole > 0:
        raise InputError(
            f"the landmark engine needs a kernel that falls with distance, and {kernel!r} does "
            "not; change its sign, or use engine='dense'."
        )
    whitener = _inverse(factor[: len(pivots), pivots].T).T
    return Basis(anchored, np.ascontiguousarray(drawn[:, pivots]), whitener, error)


def _row_dots(left: Floats, right: Floats) -> Floats:
    return np.asarray(np.vecdot(left, right), float)


def _inverse(lower: Floats) -> Floats:
    inverse: Floats = solve_triangular(lower, np.eye(len(lower)), lower=True, check_finite=False)
    return inverse


def _centred_norm(matrix: Floats) -> float:
    """The norm of the U-centred matrix, to which T's null deviation is proportional."""
    return float(np.linalg.norm(u_centred(matrix)))


class Landmark(Engine):
    name = "landmark"

    def __init__(
        self,
        points: Floats,
        kernel: Kernel,
        spread: float,
        basis: Basis,
        amplitudes: Floats | None = None,
        keeps_values: bool = True,
    ) -> None:
        """`amplitudes` are the sizes that the vectors' entries will have, if known."""
        super().__init__(points, kernel, spread)
        self._amplitudes, self._keeps_values = amplitudes, keeps_values
        self.basis, self.kernel_error = basis, basis.error
        self.rank = basis.landmarks.shape[1]
        self.vector_cost = 0.01 * self.size * self.rank
        self.pair_cost = 0.02 * self.rank**2
        self._blocks = slices(self.size, _ROWS)
        self._whitener = basis.whitener.astype(np.float32)
        # Only pairs near a landmark matter, so it is the landmarks that must be near the origin.
        furthest = np.linalg.norm(basis.landmarks, axis=0).max(initial=0.0)
        self._may_multiply = (
            self.is_well_scaled and len(points) >= 8 and furthest < 8 * (kernel.width or 0.0)
        )
        self._cache: dict[int, Floats] = {}

    def apply(self, vectors: Floats) -> Floats:
        coefficients = (self.basis.whitener @ self.projected(vectors)).astype(np.float32)
        potentials = beside(vectors, self._potentials(coefficients))
        potentials -= beside(vectors, self._diagonal[:, None]) * vectors
        return potentials

    def _potentials(self, coefficients: Floats) -> Floats:
        return np.vstack(
            list(threaded_map(lambda rows: self._block(rows) @ coefficients, self._blocks))
        )

    def quadratic(self, vectors: Floats) -> Floats:
        projected = self.projected(vectors)
        return column_dots(projected, projected) - weighted_squares(self._diagonal, vectors)

    def gram(self, vectors: Floats) -> Floats:
        projected = self.projected(vectors)
        total: Floats = projected.T @ projected - (vectors.T * self._diagonal) @ vectors
        return total

    @cached_property
    def offsets(self) -> Floats:
        return self.basis.kernel.offsets(self.points)

    def close_pair_values(self) -> Floats:
        return self._diagonal

    def pairs(self, first: Indices, second: Indices) -> Floats:
        both = zip(self._features(first), self._features(second), strict=True)
        return np.concatenate([_row_dots(left, right) for left, right in both])

    def _values(self, points: Floats) -> Floats:
        if self._may_multiply and np.abs(points).max() < _LARGEST_MULTIPLIED:
            return self.kernel.of_squared(squares_by_product(points, self.basis.landmarks))
        out = np.empty((points.shape[1], self.rank), np.float32)
        for part in slices(len(out), 2 * _PATCH // max(1, self.rank)):
            out[part] = self.basis.kernel.between(points[:, part], self.basis.landmarks, np.float32)
        return out

    def _block(self, rows: slice) -> Floats:
        if rows.start in self._cache:
            return self._cache[rows.start]
        values = self._values(self.points[:, rows])
        if self._keeps_values and self.size * self.rank <= _CACHED_VALUES:
            self._cache[rows.start] = values
        return values

    def _features(self, rows: Indices) -> Iterator[Floats]:
        return threaded_map(
            lambda part: self._values(self.points[:, rows[part]]) @ self._whitener,
            slices(len(rows), _ROWS // 2),
        )

    def projected(self, vectors: Floats) -> Floats:
        """ΦᵀV."""
        return (self._sums(vectors) @ self.basis.whitener).T

    def _sums(self, vectors: Floats) -> Floats:
        def partial_sum(rows: slice) -> Floats:
            return vectors[rows].astype(np.float32, copy=False).T @ self._block(rows)

        total = np.zeros((vectors.shape[1], self.rank))
        for term in threaded_map(partial_sum, self._blocks):
            total += term
        return total

    @cached_property
    def _diagonal(self) -> Floats:
        """This costs rank² an event. For many events only its mean matters, so that is sampled."""
        # Where the landmarks miss much, the null is narrow and the sample must be larger.
        count = int(_DIAGONAL_SAMPLE * max(1.0, self.kernel_error / TARGET_ERROR) ** 2)
        if self._amplitudes is None or self.size <= 4 * count:
            return self._lengths(np.arange(self.size))
        whole, masses = self.basis.kernel.diagonal(self.points), self._amplitudes**2
        # Outliers and heavy events would each shift the mean, so they are done exactly.
        largest = np.argpartition(-whole * masses, _EXACT_DIAGONALS)[:_EXACT_DIAGONALS]
        masses[largest] = 0
        marks = (np.arange(count) + 0.5) * (masses.sum() / count)
        rows = np.searchsorted(np.cumsum(masses), marks)
        diagonal: Floats = whole * (self._lengths(rows).sum() / max(whole[rows].sum(), 1e-300))
        diagonal[largest] = self._lengths(largest)
        return diagonal

    def _lengths(self, rows: Indices) -> Floats:
        return np.concatenate([_row_dots(block, block) for block in self._features(rows)])
