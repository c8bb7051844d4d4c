"""Weights that remember how they depend on fitted parameters."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError

# Products, with the power of each factor; and functions that only pick rows of their first array.
_POWERS = {np.multiply: (1, 1), np.divide: (1, -1), np.negative: (1,)}
_PICKS = (np.take, np.delete, np.flip, np.roll, np.repeat, np.tile)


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

    def of_rows(self, rows: Any) -> Nuisance:
        slopes = None if self.slopes is None else self.slopes[rows]
        return replace(self, slopes=slopes, influence=self.influence[rows])


class FittedWeights(np.ndarray[Any, np.dtype[np.float64]]):
    """An array whose nuisances follow it through picking rows, joining and multiplying.

    Whatever else is made of it keeps the values for which they held, so that `nuisances_of`
    can tell whether they still do.
    """

    nuisances: tuple[Nuisance, ...] = ()
    held_for: Floats = np.zeros(0)
    __pandas_priority__ = __array_priority__ = 5000  # so that column × weights comes here

    def __array_finalize__(self, source: Any) -> None:
        if isinstance(source, FittedWeights):
            self.nuisances, self.held_for = source.nuisances, source.held_for

    @property
    def holds(self) -> bool:
        """A weight may have been set to zero, as by a cut, or stored in single precision."""
        values, held = np.asarray(self), self.held_for
        return values.shape == held.shape and (
            np.array_equal(values, held, equal_nan=True)
            or bool(np.all(np.isclose(values, held, 1e-6, 0, equal_nan=True) | (values == 0)))
        )

    def __getitem__(self, rows: Any) -> Any:
        values = np.asarray(self)[rows]
        if np.ndim(values) != 1 or not self.holds:
            return self._marked(values)
        return with_nuisances(values, tuple(each.of_rows(rows) for each in self.nuisances))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        is_scaled = method == "__call__" and ufunc in _POWERS and _hold(inputs)
        out = options.get("out", (None,))[0]
        values = getattr(ufunc, method)(*_plain(inputs), **_plain(options))
        carriers = [each for each in inputs if isinstance(each, FittedWeights)]
        if not (is_scaled and carriers and all(np.shape(values) == c.shape for c in carriers)):
            return self._marked(values) if out is None else out
        nuisances = _added(
            replace(each, slopes=None if each.slopes is None else power * each.slopes)
            if power != 1
            else each
            for given, power in zip(inputs, _POWERS[ufunc], strict=True)
            for each in getattr(given, "nuisances", ())
        )
        if isinstance(out, FittedWeights):
            out.nuisances, out.held_for = nuisances, np.array(out)
            return out
        return with_nuisances(values, nuisances)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        values = function(*_plain(args), **_plain(options))
        if np.ndim(values if isinstance(values, np.ndarray) else 0) != 1:
            return values
        if function in (np.concatenate, np.hstack) and args:
            parts, rows = args[0], slice(None)
        elif function is np.append and len(args) == 2:
            parts, rows = args, slice(None)
        elif function is np.where and len(args) == 3:
            parts = [each if np.ndim(each) else np.full(len(values), each) for each in args[1:]]
            rows = np.arange(len(values)) + len(values) * ~np.asarray(args[0], bool)
        elif function in _PICKS and args and args[0] is self and self.ndim == 1:
            parts, rows = [self], function(np.arange(len(self)), *_plain(args[1:]), **options)
        else:
            return self._marked(values)
        if not _hold(parts):
            return self._marked(values)
        return with_nuisances(values, tuple(each.of_rows(rows) for each in _joined(parts)))

    def _marked(self, values: Any) -> Any:
        if not (type(values) is np.ndarray and values.ndim and values.dtype.kind == "f"):
            return values
        marked = values.view(FittedWeights)
        marked.__array_finalize__(self)
        return marked

    @property
    def _typ(self) -> str:
        """pandas asks this of whatever it is given, and then copies the bare numbers."""
        warnings.warn(
            "pandas drops the floated shapes that these weights remember, which makes errors too "
            "small; keep the weights beside the table, or give it np.asarray(weights).",
            stacklevel=2,
        )
        return "array"

    def __reduce_ex__(self, protocol: Any) -> Any:
        return _restored, (np.asarray(self), self.nuisances, self.held_for)


def _plain(given: Any) -> Any:
    if type(given) in (list, tuple):
        return type(given)(map(_plain, given))
    if type(given) is dict:
        return {name: _plain(value) for name, value in given.items()}
    is_array = isinstance(given, FittedWeights) or hasattr(given, "iloc")
    return np.asarray(given) if is_array else given


def _hold(arrays: Iterable[Any]) -> bool:
    return all(each.holds for each in arrays if isinstance(each, FittedWeights))


def _added(nuisances: Iterable[Nuisance]) -> tuple[Nuisance, ...]:
    """For a product: where factors share a fit, the slopes of their logarithms add."""
    found: dict[str, Nuisance] = {}
    for each in nuisances:
        earlier = found.get(each.origin)
        if earlier is None or earlier.slopes is None:
            found[each.origin] = each
        elif each.slopes is not None:
            found[each.origin] = replace(each, slopes=earlier.slopes + each.slopes)
    return tuple(found.values())


def _joined(parts: Sequence[Any]) -> Iterator[Nuisance]:
    """A fit neither moves the rows of another part, nor was moved by them."""
    owned = [{each.origin: each for each in getattr(part, "nuisances", ())} for part in parts]
    ends = np.cumsum([0, *map(np.size, parts)])
    for origin, nuisance in (dict(item for own in owned for item in own.items())).items():
        slopes, influence = np.zeros((2, ends[-1], nuisance.influence.shape[1]))
        for own, start, stop in zip(owned, ends, ends[1:], strict=False):
            if (each := own.get(origin)) is not None:
                slopes[start:stop] = 0.0 if each.slopes is None else each.slopes
                influence[start:stop] = each.influence
        yield replace(nuisance, slopes=slopes, influence=influence)


def _restored(weights: Array, nuisances: tuple[Nuisance, ...], held_for: Floats) -> Floats:
    carrier = weights.view(FittedWeights)
    carrier.nuisances, carrier.held_for = nuisances, held_for
    return carrier


def with_nuisances(weights: Array, nuisances: tuple[Nuisance, ...]) -> Floats:
    return _restored(np.asarray(weights), nuisances, np.array(weights)) if nuisances else weights


def nuisances_of(weights: object) -> tuple[Nuisance, ...]:
    if not isinstance(weights, FittedWeights):
        return ()
    if not weights.holds:
        raise InputError(
            "these weights came from a fit with floated shapes, and were then changed in a way "
            "that its errors cannot follow. Only pick rows, join, multiply and set weights to "
            "zero; or give np.asarray(weights), to take the shapes as known."
        )
    return weights.nuisances


@dataclass(frozen=True)
class SumShifts:
    """How one fit's floated shapes move some sums of weights. Each sum has a row."""

    slopes: Floats  # ∂ sum/∂ parameter
    shared: Floats  # the covariance of each sum with the parameters
    covariance: Floats

    def mapped(self, linear: Callable[[Floats], Floats]) -> SumShifts:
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
