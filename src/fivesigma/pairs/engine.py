"""What every engine offers: products with the kernel matrix, less its diagonal."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import ClassVar

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.sums import column_dots
from fivesigma.pairs.device import Device
from fivesigma.pairs.distances import paired_squares
from fivesigma.pairs.kernels import Kernel


def is_well_scaled(kernel: Kernel, spread: float) -> bool:
    """Whether single precision can hold the kernel as it is: a Gaussian of no extreme width."""
    return kernel.width is not None and 1e-9 < kernel.width <= min(4 * spread, 1e9)


class Engine(ABC):
    """Sums over pairs i ≠ j of K_ij = ψ(|x_i − x_j|) − o_i − o_j.

    An engine may pick any offsets o that keep its numbers small, since centring removes
    them. Vectors are the columns of an (N, B) array; they may be float32 if `allows_single`.
    """

    name: ClassVar[str]
    allows_single = True
    skips_diagonal = False  # else it is summed and taken off again
    # The expected error of T from approximating the kernel, in null deviations.
    kernel_error = 0.0
    # Rough nanoseconds on one core. They steer choices, so they are formulas, never timings.
    vector_cost: float
    pair_cost = 8.0
    batch_values = 1 << 25  # how many to hand it at once
    device: Device | None = None  # if it takes vectors that lie there too

    def __init__(self, points: Floats, kernel: Kernel, spread: float) -> None:
        self.points, self.kernel, self.spread = points, kernel, spread
        self.size = points.shape[1]
        self.is_well_scaled = is_well_scaled(kernel, spread)

    def __getstate__(self) -> dict[str, object]:
        """A worker makes its own kernel values sooner than it would receive them."""
        return vars(self) | ({"_cache": {}} if "_cache" in vars(self) else {})

    @abstractmethod
    def apply(self, vectors: Floats) -> Floats:
        """K V."""

    def quadratic(self, vectors: Floats) -> Floats:
        """vᵀKv for each column v."""
        return column_dots(vectors, self.apply(vectors))

    def gram(self, vectors: Floats) -> Floats:
        """VᵀKV, for a few columns in double precision."""
        return vectors.T @ self.apply(vectors)

    @cached_property
    def offsets(self) -> Floats:
        return np.broadcast_to(0.0, self.size)

    def close_pair_values(self) -> Floats:
        """About what K is between each event and one very close to it."""
        return self.kernel(0.0 if self.kernel.width else 0.01 * self.spread) - 2 * self.offsets

    def pairs(self, first: Indices, second: Indices) -> Floats:
        """The listed entries of K."""
        squares = paired_squares(self.points, first, second, np.empty(len(first)))
        if (stretch := self.kernel.stretch) is not None:
            squares *= stretch[first] * stretch[second]
        values = self.kernel.of_squared(squares)
        return (
            values if self.is_well_scaled else values - self.offsets[first] - self.offsets[second]
        )
