"""Calling a user's function, and checking what it returns."""

import inspect
import math
from annotationlib import Format
from collections.abc import Callable
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError


def parameters(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    try:
        # A user's annotations may name types that were imported only for checking.
        return dict(inspect.signature(function, annotation_format=Format.STRING).parameters)
    except TypeError, ValueError:  # some built-ins do not tell
        return {}


def one_for_each(values: Any, count: int, what: str) -> Floats:
    """What a vectorised function returned for `count` events. One number stands for all."""
    if type(values) is np.ndarray and values.shape == (count,) and values.dtype == np.float64:
        return np.asarray(values)
    array = np.asarray(values)
    if array.shape not in ((), (count,)) or array.dtype.kind not in "biuf":
        raise InputError(
            f"{what} returned shape {array.shape} of {array.dtype} for {count} events; it must "
            "give one real number for each."
        )
    return np.asarray(array * np.ones(count))


class UserStatistic:
    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise InputError(f"statistic={function!r} must be a function.")
        self._function, self._parameters = function, parameters(function)
        self.name: str = getattr(function, "__name__", type(function).__name__)
        kinds = [each.kind for each in self._parameters.values()]
        self._takes_any_name = not kinds or inspect.Parameter.VAR_KEYWORD in kinds
        axis = self._parameters.get("axis")
        # Functions written for scipy's vectorised tests insist on an axis.
        self._fixed = {"axis": 0} if axis is not None and axis.default is axis.empty else {}

    def _call(self, arrays: tuple[Floats, ...], weights: dict[str, Floats]) -> Any:
        if not weights.keys() <= self._parameters.keys() and not self._takes_any_name:
            raise InputError(
                f"the events are weighted, so statistic {self.name} must take "
                f"{' and '.join(weights)}."
            )
        return self._function(*arrays, **weights, **self._fixed)

    def number(self, *arrays: Floats, **weights: Floats) -> float:
        value = self._call(arrays, weights)
        if isinstance(value, float) and math.isfinite(value):
            return value
        if (checked := self._checked(value)).size != 1:
            raise InputError(
                f"statistic {self.name} returned shape {checked.shape}, not one number."
            )
        return float(checked.item())

    def numbers(self, *arrays: Floats, **weights: Floats) -> Floats:
        return self._checked(self._call(arrays, weights))

    def _checked(self, value: Any) -> Floats:
        try:
            array = np.asarray(getattr(value, "statistic", value), dtype=float)
            if np.isfinite(array).all():
                return array
        except TypeError, ValueError:
            pass
        raise InputError(
            f"statistic {self.name} returned {str(value)[:60]} for one resampling; it must give "
            "finite numbers for every one."
        )
