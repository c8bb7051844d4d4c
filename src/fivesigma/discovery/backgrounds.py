"""Common background shapes, by name."""

import re
from functools import partial

import numpy as np
from numpy.polynomial import legendre

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.fitting.domains import Box, Limits, as_domain
from fivesigma.fitting.model import Model

USAGE = "flat, exponential, power, polynomial:N or exppoly:N, with N from 1 to 9"


def named_background(name: str, domain: Box | Limits) -> Model:
    """The `Model` of "flat", "exponential", "power", "polynomial:N" or "exppoly:N" on a range.

    Polynomials are Legendre series across the range, whose terms fit almost independently.

    >>> named_background("exppoly:2", (100, 160)).params
    {'c1': 0.0, 'c2': 0.0}
    """
    domain = as_domain(domain)
    if domain.dimensions != 1 or not domain.is_finite:
        raise InputError(
            f"a named background needs a finite range in one variable, not {domain!r}."
        )
    low, high = domain.limits[0]
    if name == "power":
        if low <= 0:
            raise InputError("the power law needs a range above zero.")
        return Model(lambda x, power: (x / low) ** -power, domain, {"power": 1.0})
    spelt = {"flat": "polynomial:0", "exponential": "exppoly:1"}.get(name)
    if not (spelt or re.fullmatch("(polynomial|exppoly):[1-9]", name)):
        raise InputError(f"background={name!r} is unknown; give {USAGE}.")
    kind, degree = (spelt or name).split(":")
    params = {f"c{k}": 0.0 for k in range(1, int(degree) + 1)}
    return Model(partial(_series, low, high, kind == "exppoly"), domain, params)


def _series(low: float, high: float, is_exponent: bool, x: Floats, **terms: float) -> Floats:
    across = (x - (low + high) / 2) * (2 / (high - low))
    series = (
        across * terms["c1"] if len(terms) == 1 else legendre.legval(across, [0.0, *terms.values()])
    )
    return np.asarray(np.exp(series) if is_exponent else 1 + series)
