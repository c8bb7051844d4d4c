"""Splitting a kernel with a cusp into a smooth part and a short-range rest (Ewald's idea)."""

import math
from dataclasses import dataclass

from numpy.polynomial import Chebyshev, polynomial

from fivesigma.core.arrays import Floats
from fivesigma.pairs.kernels import Gaussian, Kernel

# Derivatives that match where the core joins the kernel. More make it too steep for the mesh.
_MATCHED = 4
# In widths. A Gaussian is 1.5e-8 there.
_GAUSSIAN_REACH = 6.0


def softened(kernel: Kernel, radius: float, squares: Floats) -> Floats:
    """ψ outside `radius`; inside, its Taylor polynomial in d² about that radius."""
    values = kernel.of_squared(squares.copy())
    if radius == 0:
        return values
    local = Chebyshev.interpolate(
        lambda offset: kernel.of_squared(radius**2 * (1 + offset)), 16, domain=[-0.4, 0.4]
    )
    taylor = [local.deriv(order)(0.0) / math.factorial(order) for order in range(_MATCHED + 1)]
    inside = squares < radius**2
    values[inside] = polynomial.polyval(squares[inside] / radius**2 - 1, taylor)
    return values


@dataclass(frozen=True)
class Band:
    """The part of a kernel between two length scales. It is zero beyond `outer`.

    Bands that share their ends add up: (0, r) and (r, ∞) make the whole kernel.
    """

    kernel: Kernel
    inner: float = 0.0
    outer: float = math.inf

    @property
    def is_gaussian(self) -> bool:
        return isinstance(self.kernel, Gaussian)

    @property
    def reach(self) -> float:
        """Pairs further apart add nothing."""
        kernel = self.kernel
        return _GAUSSIAN_REACH * kernel.width if isinstance(kernel, Gaussian) else self.outer

    def __call__(self, squares: Floats) -> Floats:
        values = softened(self.kernel, self.inner, squares)
        if self.outer < math.inf:
            values -= softened(self.kernel, self.outer, squares)
        return values
