"""A glance at the kernel: all the pairs among a few hundred of the pooled events."""

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.pairs.distances import squares_between
from fivesigma.pairs.kernels import Kernel


def u_centred(matrix: Floats) -> Floats:
    """With a zero diagonal, and rows that sum to zero (Székely and Rizzo)."""
    size = len(matrix)
    sums = matrix.sum(axis=1) - matrix.diagonal()
    offsets = (sums - sums.sum() / (2 * (size - 1))) / max(1, size - 2)
    centred: Floats = matrix - offsets[:, None]
    centred -= offsets
    np.fill_diagonal(centred, 0.0)
    return centred


class Glance:
    def __init__(self, points: Floats) -> None:
        self._squares = squares_between(points, points)
        self._size = points.shape[1]
        # Any real distance will do for the diagonal, which is never used.
        np.fill_diagonal(self._squares, self._squares.max())

    def _values(self, kernel: Kernel, events: int | None = None) -> Floats:
        values = kernel.of_squared(self._squares[:events, :events].copy())
        np.fill_diagonal(values, 0.0)
        return values

    def mean(self, kernel: Kernel) -> float:
        return float(self._values(kernel).sum() / (self._size * (self._size - 1)))

    def magnitude(self, kernel: Kernel) -> float:
        """Roughly the root mean square of the centred kernel."""
        values = self._values(kernel, 192)
        return float(np.linalg.norm(u_centred(values))) / len(values)

    def correlations(self, kernels: list[Kernel]) -> Floats:
        """Between the kernels' statistics under the null."""
        rows = np.empty((len(kernels), self._squares.size), np.float32)
        for row, kernel in zip(rows, kernels, strict=True):
            centred = u_centred(self._values(kernel)).ravel()
            row[:] = centred / max(float(np.linalg.norm(centred)), 1e-300)
            row[np.abs(row) < 1e-15] = 0  # subnormal products are slow
        correlations: Floats = (rows @ rows.T).astype(float)
        np.fill_diagonal(correlations, 1.0)
        return correlations
