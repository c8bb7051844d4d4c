"""The error for input that cannot be used, and the checks that several calls share."""

import math
from numbers import Integral, Real


class InputError(ValueError):
    """Input that cannot give a right answer. The message names the cause and the remedy."""


class FitError(InputError):
    """A fit that failed, where a good one is needed."""


def finite_number(name: str, value: object, lowest: float = -math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not math.isfinite(value):
        raise InputError(f"{name}={value!r} must be a finite number.")
    if float(value) < lowest:
        raise InputError(f"{name}={value!r} must be {lowest:g} or more.")
    return float(value)


def fraction(name: str, value: object) -> float:
    """Strictly between 0 and 1."""
    if not 0 < finite_number(name, value) < 1:
        raise InputError(f"{name}={value!r} must be a fraction between 0 and 1, such as 0.95.")
    return finite_number(name, value)


def positive_number(name: str, value: object) -> float:
    if isinstance(value, bool) or not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise InputError(f"{name}={value!r} must be a positive, finite number.")
    return float(value)


def whole_number(name: str, value: object, lowest: int, highest: float = math.inf) -> int:
    is_whole = isinstance(value, Integral) or (isinstance(value, float) and value.is_integer())
    if isinstance(value, bool) or not is_whole or not isinstance(value, Real):
        raise InputError(f"{name}={value!r} must be a whole number.")
    number = int(str(value)) if isinstance(value, Integral) else int(float(value))
    if not lowest <= number <= highest:
        limits = f"{lowest:,} or more" if highest == math.inf else f"{lowest:,} to {highest:,}"
        raise InputError(f"{name}={value!r} is out of range; give {limits}.")
    return number
