"""Checking the names, values and limits of parameters."""

import math
from collections.abc import Iterable, Mapping

from fivesigma.core.errors import InputError

Ranges = Mapping[str, tuple[float | None, float | None]]


def check_known(asked: Iterable[str], names: tuple[str, ...]) -> None:
    if unknown := [name for name in asked if name not in names]:
        raise InputError(f"no parameter {unknown[0]!r}; the parameters are: {', '.join(names)}.")


def checked_limits(limits: Ranges, values: Mapping[str, float]) -> dict[str, tuple[float, float]]:
    check_known(limits, tuple(values))
    checked = {}
    for name, given in limits.items():
        try:
            low, high = given
            low = -math.inf if low is None else float(low)
            high = math.inf if high is None else float(high)
        except TypeError, ValueError:
            low = high = math.nan
        if not low < high:
            raise InputError(
                f"the limits of {name}, {given!r}, must be (low, high), with None for none."
            )
        if not low <= values[name] <= high:
            raise InputError(f"{name}={values[name]:g} lies outside its limits {given!r}.")
        checked[name] = (low, high)
    return checked
