"""The distribution of Σ λ_k (χ²(ν_k) − ν_k): the large-sample null of a quadratic form."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fivesigma.core.arrays import Array, Floats

_STEP = 0.1
_ANGLES = _STEP * np.arange(0.5, 240)


class ChiSquareMixture:
    def __init__(self, scales: Floats, degrees: Floats) -> None:
        self.deviation = math.sqrt(2 * float(degrees @ scales**2))
        # In units of the deviation from here on.
        self._scales, self._degrees = scales / self.deviation, degrees
        self._pole = 0.5 / max(self._scales.max(), 1e-6)
        self._lower_pole = 0.5 / min(self._scales.min(), -1e-9)

    @property
    def effective_degrees(self) -> float:
        """Of the one χ² with the same skewness."""
        return 8 / max(8 * float(self._degrees @ self._scales**3), 1e-3) ** 2

    def _cumulant(self, tilts: Floats) -> Floats:
        doubled = 2 * np.multiply.outer(tilts, self._scales)
        logs = np.log1p(-doubled) if np.isrealobj(tilts) else _complex_log1p(-doubled)
        values: Floats = -0.5 * (logs + doubled) @ self._degrees
        return values

    def _moments(self, tilts: Floats) -> tuple[Floats, Floats]:
        """The mean and variance under each tilt."""
        tilted = self._scales / (1 - 2 * np.multiply.outer(tilts, self._scales))
        return (tilted - self._scales) @ self._degrees, 2 * tilted**2 @ self._degrees

    @cached_property
    def _table(self) -> tuple[Floats, Floats, Floats]:
        """Tilts from the lower tail to the far upper one, their means, and −log p at those."""
        lowest = max(-30.0, 0.9 * self._lower_pole)
        below = lowest * np.linspace(1, 0.05, 48) ** 2
        above = self._pole * special.expit(
            np.linspace(-special.logit(1 - 0.02 / self._pole), 25, 400)
        )
        tilts = np.concatenate([below, above])
        means, variances = self._moments(tilts)
        # Barndorff-Nielsen's form of the saddlepoint approximation.
        root = np.sign(tilts) * np.sqrt(2 * (tilts * means - self._cumulant(tilts)))
        surprise = -special.log_ndtr(-root - np.log(tilts * np.sqrt(variances) / root) / root)
        return tilts, means, np.maximum.accumulate(surprise) + 1e-12 * np.arange(len(tilts))

    def surprise(self, values: ArrayLike) -> Floats:
        """−log p by saddlepoint, good to about 10% in p, and strictly rising."""
        _, means, surprise = self._table
        standard = np.asarray(values) / self.deviation
        beyond = standard - np.clip(standard, means[0], means[-1])
        scores: Floats = np.interp(standard, means, surprise) + 1e-6 * beyond
        return scores

    def value_at(self, surprise: float) -> float:
        """The inverse of `surprise`."""
        _, means, table = self._table
        beyond = surprise - np.clip(surprise, table[0], table[-1])
        return self.deviation * float(np.interp(surprise, table, means) + 1e6 * beyond)

    def tilt(self, value: float) -> float:
        """The θ for which weighting by exp(θT) moves the mean to `value`."""
        tilts, means, _ = self._table
        return float(np.interp(value / self.deviation, means, tilts)) / self.deviation

    def log_tail(self, value: float) -> float:
        """log P(T ≥ value), by inverting the moment generating function numerically."""
        standard = value / self.deviation
        # The contour crosses the real axis at the saddlepoint, where nothing cancels.
        crossing = self.tilt(value) * self.deviation
        if crossing > -0.5:
            crossing = max(crossing, 0.5 * min(self._pole, 1.0))
        deviation = math.sqrt(self._moments(np.array([crossing]))[1][0])
        clearance = min(abs(crossing), self._pole - crossing, crossing - self._lower_pole)
        width = min(1 / deviation, clearance)
        # It bends to the side on which the integrand dies away, which is usually the first tried.
        for bend in (0.5, -0.5, 0.0):
            contour = crossing + width * (1j * np.sinh(_ANGLES) + bend * (np.cosh(_ANGLES) - 1))
            slope = width * (1j * np.cosh(_ANGLES) + bend * np.sinh(_ANGLES))
            exponent = self._cumulant(contour) - contour * standard
            peak = float(exponent[0].real)
            faded = np.flatnonzero(exponent.real < peak - 16)
            used = slice(faded[0] if len(faded) else None)
            if np.all(np.diff(exponent.real[used])[16:] < 0):
                break
        terms = np.exp(exponent[used] - peak) * slope[used] / contour[used]
        integral = terms.imag.sum() * _STEP / math.pi
        if crossing < 0:  # left of the pole at zero, the integral is p − 1
            return math.log1p(min(0.0, math.exp(peak) * integral))
        return min(0.0, peak + math.log(integral))

    def sample(self, count: int, rng: np.random.Generator) -> Floats:
        draws = np.square(rng.standard_normal((count, len(self._degrees)), np.float32), dtype=float)
        many = self._degrees != 1
        draws[:, many] = rng.chisquare(self._degrees[many], (count, many.sum()))
        return self.deviation * ((draws - self._degrees) @ self._scales)


def _complex_log1p(values: Array) -> Array:
    """Many times quicker than numpy's, and accurate near zero."""
    real, imaginary = values.real, values.imag
    modulus = 0.5 * np.log1p(real * (2 + real) + imaginary**2)
    return np.asarray(modulus + 1j * np.arctan2(imaginary, 1 + real))
