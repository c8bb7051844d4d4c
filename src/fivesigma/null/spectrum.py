"""The eigenvalues of a statistic's operator, and how far they can be trusted.

The operator has no diagonal, as the statistic has none. Its eigenvalues then give the exact null
variance, even where events have few neighbours.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.sums import column_dots
from fivesigma.null.labels import Labels
from fivesigma.null.mixture import ChiSquareMixture
from fivesigma.null.statistic import Operator

_DEPTH = 4


@dataclass(frozen=True)
class Distortion:
    """Estimated errors in log p from treating the labels as Gaussian."""

    heavier: float  # terms that can make the true tail heavier
    lighter: float

    @property
    def total(self) -> float:
        return self.heavier + self.lighter


@dataclass(frozen=True)
class Spectrum:
    operator: Operator
    values: Floats  # the leading eigenvalues, largest first
    vectors: Floats
    rest: Floats  # columns whose covariance is the square of the rest of the operator
    mixture: ChiSquareMixture
    linear_coupling: float  # lᵀMl

    def error(self, value: float) -> float:
        """Of log p at `value`, from the scatter of the probes and from shrinking the operator."""
        tilt = max(self.mixture.tilt(value), 0.0)
        squares = column_dots(self.rest, self.rest)
        probes = tilt**2 * squares.std(ddof=1) / len(squares) ** 0.5
        return float(np.hypot(probes, self.operator.noise * tilt * value))

    def distortion(self, value: float, labels: Labels, rng: np.random.Generator) -> Distortion:
        """The first terms of the Edgeworth series, in the field h that tilts T to `value`."""
        doubled = 2 * max(self.mixture.tilt(value), 0.0)
        sizes = doubled * self.values / np.sqrt(np.maximum(1 - doubled * self.values, 1e-12))
        normals = rng.standard_normal((len(sizes), self.rest.shape[1])) * sizes[:, None]
        normals *= np.linalg.norm(sizes) / np.maximum(np.linalg.norm(normals, axis=0), 1e-300)
        fields = self.vectors @ normals.astype(np.float32) + doubled * self.rest
        squares = fields * fields
        per_unit = 1 / self.operator.units
        cubic = np.mean((np.sqrt(per_unit) @ (squares * fields)) ** 2) / 72
        quartic = np.mean(per_unit @ (squares * squares)) / 24
        # Single close pairs matter where they are few: bound their third and fourth powers.
        rows = np.square(self.vectors) @ self.values**2 + np.mean(self.rest**2, axis=1)
        largest = doubled * self.operator.largest
        pair_cubic = doubled**2 * (rows @ largest) / 12
        pair_quartic = doubled**2 * (rows @ largest**2) / 48
        skew, kurtosis = labels.skewness**2, labels.excess_kurtosis
        heavier = skew * (cubic + pair_cubic) + max(kurtosis, 0) * quartic
        if (linear := self.operator.linear) is not None:
            single = abs(labels.skewness * float((linear**3).sum())) / 6
            heavier += (doubled / 2) ** 3 * (abs(self.linear_coupling) + single)
        lighter = max(-kurtosis, 0) * quartic
        if kurtosis > 0:
            return Distortion(float(heavier + kurtosis**2 * pair_quartic), float(lighter))
        return Distortion(float(heavier), float(lighter + kurtosis**2 * pair_quartic))


def find_spectrum(operator: Operator, block: int, rng: np.random.Generator) -> Spectrum:
    """Block Lanczos for the leading eigenvalues; one χ² with the right variance and skewness
    for the rest, whose traces come from random probes (Meyer, Musco, Musco and Woodruff).
    """
    size = len(operator.units)
    unit = max(float(operator.largest.max()), 1e-30)  # keeps single precision in range

    def apply(vectors: Floats) -> Floats:
        return (operator.apply(vectors) / unit).astype(np.float32, copy=False)

    if size <= 2 * block * _DEPTH:
        basis: Floats = np.eye(size, dtype=np.float32)
        images = apply(basis)
    else:
        basis, images = _krylov(apply, _signs(size, block, rng))
    small = (basis.T @ images).astype(float)
    values, rotation = np.linalg.eigh((small + small.T) / 2)
    values, rotation = values[::-1], rotation[:, ::-1].astype(np.float32)
    vectors = basis @ rotation
    coupling = images @ rotation - vectors * values.astype(np.float32)
    leaks = column_dots(coupling, coupling)

    def outside(columns: Floats) -> Floats:
        return columns - basis @ (basis.T @ columns)

    rest: Floats = np.zeros((size, block), np.float32)
    square, cube = 2 * leaks.sum(), 3 * values @ leaks
    if basis.shape[1] < size:
        rest = outside(apply(outside(_signs(size, block, rng))))
        square += column_dots(rest, rest).mean()
        cube += column_dots(rest, apply(rest)).mean()
    crossed = 0.0
    if operator.linear is not None:
        square += float(operator.linear @ operator.linear) / (2 * unit**2)
        crossed = float(operator.linear @ operator.apply(operator.linear[:, None])[:, 0])
    mixture = _mixture(values * unit, square * unit**2, cube * unit**3, unit)
    return Spectrum(operator, values * unit, vectors, rest.astype(float) * unit, mixture, crossed)


def _mixture(values: Floats, square: float, cube: float, unit: float) -> ChiSquareMixture:
    square = max(square, 1e-12 * float(values @ values), (1e-30 * unit) ** 2, 1e-200)
    # The rest has no eigenvalue above the largest one found, nor above its own norm.
    ceiling = min(np.sqrt(square), max(values[0], 0.0))
    scale = max(min(cube / square, ceiling), 1e-3 * np.sqrt(square))
    degrees = np.append(np.ones(len(values)), square / scale**2)
    return ChiSquareMixture(np.append(values, scale), degrees)


def _signs(size: int, count: int, rng: np.random.Generator) -> Floats:
    return 2 * rng.integers(2, size=(size, count), dtype=np.uint8).astype(np.float32) - 1


def _krylov(apply: Callable[[Floats], Floats], start: Floats) -> tuple[Floats, Floats]:
    """An orthonormal basis of the block Krylov space, and its image."""
    size, block = start.shape
    basis, images = np.empty((2, _DEPTH * block, size), np.float32)
    rank, fresh = 0, start
    for _ in range(_DEPTH):
        fresh = _orthonormal(_orthonormal(fresh, basis[:rank].T), basis[:rank].T)
        if not fresh.shape[1]:
            break
        added = slice(rank, rank + fresh.shape[1])
        basis[added] = fresh.T
        fresh = apply(fresh)
        images[added], rank = fresh.T, added.stop
    return basis[:rank].T, images[:rank].T


def _orthonormal(columns: Floats, known: Floats) -> Floats:
    """A basis of what `columns` add to `known`, less directions that are only rounding."""
    if not columns.size:
        return columns
    floor = max(1e-10 * column_dots(columns, columns).max(), 1e-60)
    precise = (columns - known @ (known.T @ columns)).astype(float)
    lengths, directions = np.linalg.eigh(precise.T @ precise)
    real = lengths > floor
    return np.asarray(precise @ (directions[:, real] / np.sqrt(lengths[real])), np.float32)
