"""Weights that remember how they depend on fitted parameters."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats


@dataclass(frozen=True)
class Nuisance:
    """The parameters of one fit, with a row for each event.

    With a `covariance`, `influence` is how far each event moved them. Without one, a test is
    to be made blind to them, and `influence` is a function of position that follows the slopes.
    """

    origin: str  # the same in samples that share the fit
    slopes: Floats | None  # ∂ log(weight)/∂ parameter, if not zero
    influence: Floats
    covariance: Floats | None = None

    def of_rows(self, rows: Any) -> "Nuisance":
        slopes = None if self.slopes is None else self.slopes[rows]
        return replace(self, slopes=slopes, influence=self.influence[rows])


class FittedWeights(np.ndarray[Any, np.dtype[np.float64]]):
    """An array whose nuisances survive indexing, copying and multiplying. All else is plain."""

    nuisances: tuple[Nuisance, ...] = ()

    def __getitem__(self, rows: Any) -> Any:
        values = np.asarray(self)[rows]
        if np.ndim(values) != 1:
            return values
        return with_nuisances(values, tuple(each.of_rows(rows) for each in self.nuisances))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(value: Any) -> Any:
            return np.asarray(value) if isinstance(value, FittedWeights) else value

        if "out" in options:
            options["out"] = tuple(map(plain, options["out"]))
        values = getattr(ufunc, method)(*map(plain, inputs), **options)
        carriers = [each for each in inputs if isinstance(each, FittedWeights)]
        scales = ufunc is np.multiply or (ufunc is np.divide and inputs[0] is self)
        is_kept = scales and len(carriers) == 1 and type(values) is np.ndarray
        return (
            with_nuisances(values, self.nuisances)
            if is_kept and values.shape == self.shape
            else values
        )

    def copy(self, order: Any = "C") -> Any:
        return with_nuisances(np.array(self), self.nuisances)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return with_nuisances, (np.asarray(self), self.nuisances)


def with_nuisances(weights: Array, nuisances: tuple[Nuisance, ...]) -> Floats:
    if not nuisances:
        return weights
    carrier = np.asarray(weights).view(FittedWeights)
    carrier.nuisances = nuisances
    return carrier


def nuisances_of(weights: object) -> tuple[Nuisance, ...]:
    return weights.nuisances if isinstance(weights, FittedWeights) else ()


@dataclass(frozen=True)
class SumShifts:
    """How one fit's floated shapes move some sums of weights. Each sum has a row."""

    slopes: Floats  # ∂ sum/∂ parameter
    shared: Floats  # the covariance of each sum with the parameters
    covariance: Floats

    def mapped(self, linear: Callable[[Floats], Floats]) -> "SumShifts":
        """For other sums, which are a linear function of these."""
        return SumShifts(linear(self.slopes), linear(self.shared), self.covariance)

    @property
    def _partner(self) -> Floats:
        return self.shared + self.slopes @ self.covariance / 2

    def added_covariance(self) -> Floats:
        half = self.slopes @ self._partner.T
        return np.asarray(half + half.T)

    def added_variances(self) -> Floats:
        return np.asarray(2 * np.vecdot(self.slopes, self._partner))


def shifts_of(weights: object) -> tuple[SumShifts, ...]:
    """Of each weight alone."""
    if not (nuisances := nuisances_of(weights)):
        return ()
    column = np.asarray(weights)[:, None]
    return tuple(
        SumShifts(column * each.slopes, column * each.influence, each.covariance)
        for each in nuisances
        if each.slopes is not None and each.covariance is not None
    )
