"""Between p-values and Gaussian significances, without ever forming 1 − cdf."""

import math
from typing import overload

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError


@overload
def sigma(p: float, two_sided: bool = False) -> float: ...
@overload
def sigma(p: Floats | list[float], two_sided: bool = False) -> Floats: ...
def sigma(p: ArrayLike, two_sided: bool = False) -> float | Floats:
    """The significance of a p-value: one-sided by default, so 2.9e-7 is 5σ and 0.5 is 0σ.

    >>> round(sigma(1e-20), 3)
    9.262
    """
    values = np.asarray(p, dtype=float)
    if not np.all((values >= 0) & (values <= 1)):
        raise InputError(f"p={p!r} is not a probability; give values from 0 to 1.")
    return _plain(0.0 - special.ndtri(values / 2 if two_sided else values))


@overload
def pvalue(sigma: float, two_sided: bool = False) -> float: ...
@overload
def pvalue(sigma: Floats | list[float], two_sided: bool = False) -> Floats: ...
def pvalue(sigma: ArrayLike, two_sided: bool = False) -> float | Floats:
    """The p-value of a significance: the Gaussian's upper tail, or both tails.

    >>> round(pvalue(3), 5)
    0.00135
    """
    values = np.asarray(sigma, dtype=float)
    if np.isnan(values).any():
        raise InputError(f"sigma={sigma!r} is not a number.")
    return _plain(2 * special.ndtr(-np.abs(values)) if two_sided else special.ndtr(-values))


def sigma_from_log(log_p: float) -> float:
    """One-sided, and finite where p itself would underflow (past 38σ)."""
    return 0.0 - float(special.ndtri_exp(log_p))


def log_from_sigma(significance: float) -> float:
    return float(special.log_ndtr(-significance))


def format_from_log(log_p: float) -> str:
    """A probability to three digits, however small."""
    if log_p > -700:
        return f"{math.exp(log_p):.3g}"
    exponent, fraction = divmod(log_p / math.log(10), 1)
    return f"{10**fraction:.2f}e{exponent:.0f}"


def _plain(values: Floats) -> float | Floats:
    return float(values) if np.ndim(values) == 0 else values
