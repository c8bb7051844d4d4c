"""Kernels ψ(d). Engines call `of_squared`, which may overwrite its argument."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, positive_number
from fivesigma.pairs.elementwise import affine_root, falling_exponential


class Kernel(ABC):
    width: float | None = None  # of a Gaussian
    stretch: Floats | None = None  # for each event, if a pair's d² is multiplied by both of theirs

    @abstractmethod
    def of_squared(self, squared: Floats) -> Floats:
        """ψ at these squared distances."""

    def with_namespace(self, xp: Any, squared: Any) -> Any:
        """The same, in the functions of an array library."""
        raise InputError(f"kernel {self!r} cannot run on a device; use a built-in one.")

    def __call__(self, distance: ArrayLike) -> Floats:
        distances = np.asarray(distance, dtype=float)
        return self.of_squared(np.square(distances.ravel())).reshape(distances.shape)


@dataclass(frozen=True)
class Gaussian(Kernel):
    """exp(−d²/2width²): most sensitive to differences about `width` across."""

    width: float = field()

    def __post_init__(self) -> None:
        object.__setattr__(self, "width", positive_number("width", self.width))
        if not 1e-100 < self.width < 1e100:
            raise InputError(f"width={self.width!r} is out of range; rescale the variables.")

    def of_squared(self, squared: Floats) -> Floats:
        return falling_exponential(squared, 0.5 / self.width**2)

    def with_namespace(self, xp: Any, squared: Any) -> Any:
        return xp.exp(squared * (-0.5 / self.width**2))


@dataclass(frozen=True, eq=False)
class LocalGaussian(Gaussian):
    """exp(−d²/2σ(x)σ(y)), for `gof_test`: σ is `width` at the model's median density.

    σ goes as density^(−1/D), within a factor 10, so that it holds equally many events everywhere.
    """

    stretch: Floats | None = field(default=None, repr=False)


@dataclass(frozen=True)
class Log(Kernel):
    """−log(d + eps), of Aslan and Zech: sensitive at all scales down to `eps`."""

    eps: float = 1e-3

    def __post_init__(self) -> None:
        object.__setattr__(self, "eps", positive_number("eps", self.eps))

    def of_squared(self, squared: Floats) -> Floats:
        values = affine_root(squared, 1.0, self.eps)
        return np.negative(np.log(values, out=values), out=values)

    def with_namespace(self, xp: Any, squared: Any) -> Any:
        return -xp.log(xp.sqrt(squared) + self.eps)


@dataclass(frozen=True)
class Distance(Kernel):
    """−d, the energy distance of Székely and Rizzo: most sensitive to broad differences."""

    def of_squared(self, squared: Floats) -> Floats:
        return affine_root(squared, -1.0, 0.0)

    def with_namespace(self, xp: Any, squared: Any) -> Any:
        return -xp.sqrt(squared)


@dataclass(frozen=True, repr=False)
class UserKernel(Kernel):
    function: Callable[[Floats], ArrayLike]

    def of_squared(self, squared: Floats) -> Floats:
        distances = np.sqrt(squared, out=squared)
        try:
            with np.errstate(all="ignore"):
                values = np.array(self.function(distances), dtype=float)
        except (TypeError, ValueError) as error:
            raise InputError(
                f"kernel {self!r} failed on an array of distances ({error}); "
                "write it with numpy functions."
            ) from error
        if values.shape != distances.shape:
            raise InputError(
                f"kernel {self!r} returned shape {values.shape} for distances of shape "
                f"{distances.shape}; it must return one value for each distance."
            )
        if not np.isfinite(values).all():
            raise InputError(
                f"kernel {self!r} is not finite at distance "
                f"{distances[~np.isfinite(values)][0]:.3g}; soften it, as in -log(d + 0.001)."
            )
        return values

    def __repr__(self) -> str:
        return f"function {getattr(self.function, '__name__', type(self.function).__name__)}"


KernelLike = Kernel | Callable[[Floats], ArrayLike]


def as_kernel(kernel: object) -> Kernel:
    if isinstance(kernel, LocalGaussian) and kernel.stretch is None:
        raise InputError("LocalGaussian follows a model's density; give gof_test a Model or a fit.")
    if isinstance(kernel, Kernel):
        return kernel
    if isinstance(kernel, type) or not callable(kernel):
        raise InputError(
            f"kernel={kernel!r} is not a kernel; give one such as fs.kernels.Gaussian(0.2), "
            "or a function of distance."
        )
    return UserKernel(kernel)
