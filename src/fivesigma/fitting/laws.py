"""The distributions of scipy, old and new, and of numba-stats, behind one interface."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivesigma.core.errors import InputError
from fivesigma.fitting.parameters import Ranges

_SCALES: Ranges = dict.fromkeys(("scale", "sigma", "kappa"), (0, None))


def is_distribution(given: object) -> bool:
    return any(callable(getattr(given, name, None)) for name in ("pdf", "pmf"))


def is_discrete(given: object) -> bool:
    # scipy's new classes have both a pdf and a pmf, and do not export their base classes.
    is_new = any(base.__name__ == "DiscreteDistribution" for base in type(given).__mro__)
    return is_new or (hasattr(given, "pmf") and not hasattr(given, "pdf"))


def is_circular(given: object) -> bool:
    """Its density repeats for ever, so it is normalised only over one turn."""
    return getattr(getattr(given, "dist", given), "name", None) == "vonmises"


def is_composite(given: object) -> bool:
    """Whether it has parameters that cannot be set by name."""
    return is_distribution(given) and (hasattr(given, "components") or hasattr(given, "cov_object"))


def natural_limits(given: object, names: tuple[str, ...]) -> Ranges:
    """Those that a fit can run into."""
    known: Ranges = {"mu": (0, None), "p": (0, 1)} if is_discrete(given) else _SCALES
    return {name: known[name] for name in names if name in known and is_distribution(given)}


def unfrozen(
    given: Any, params: Mapping[str, float]
) -> tuple[Any, dict[str, float], dict[str, float]]:
    """A law whose methods take the parameters by name; those that may be fitted; and the rest."""
    law, values = given, dict[str, Any](params)
    if hasattr(given, "dist") and hasattr(given, "kwds"):
        order = [*(given.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
        law, values = given.dist, dict(zip(order, given.args, strict=False)) | given.kwds | values
    elif hasattr(given, "ccdf"):
        if isinstance(given, type):
            given, values = given(**values), {}
        own = getattr(given, "_original_parameters", {})
        if unknown := values.keys() - own.keys():
            raise InputError(f"{given} has no parameter {min(unknown)!r}; build it with that one.")
        law = _RandomVariable(type(given), vars(given))
        values = {name: np.asarray(value)[()] for name, value in own.items()} | values
    if np.any(np.asarray(getattr(law, "xk", 0)) % 1):
        raise InputError("a discrete distribution must take whole numbers; number its values.")
    held = {"lb", "ub"} if isinstance(law, _RandomVariable) else set()
    if is_circular(given):
        held = {"scale"}
    elif is_discrete(given):
        held = {name for name in values if name == "loc" or _is_whole(law, values, name)}
    constants = {name: values.pop(name) for name in list(values) if name in held}
    return law, values, constants


def _is_whole(law: Any, values: Mapping[str, float], name: str) -> bool:
    """Such as a binomial's n, for which scipy gives NaN between the integers."""
    moved = ({**values, name: values[name] + step} for step in (1e-3, -1e-3))
    with np.errstate(all="ignore"):
        return not values[name] % 1 and all(np.isnan(law.pmf(0, **each)) for each in moved)


@dataclass(frozen=True, eq=False)
class _RandomVariable:
    """Such as `stats.Normal(mu=0, sigma=1)`, for whose parameters scipy has no public setter.

    It is kept as its class and state, since a copy or pickle of a Normal is a standard one.
    """

    kind: Any
    state: dict[str, Any]

    def _at(self, values: dict[str, float]) -> Any:
        variable = object.__new__(self.kind)
        vars(variable).update(self.state)
        if values:
            variable._update_parameters(**values)
        return variable

    def pdf(self, x: Any, /, **values: float) -> Any:
        return self._at(values).pdf(x)

    def pmf(self, x: Any, /, **values: float) -> Any:
        return self._at(values).pmf(x)

    def cdf(self, x: Any, /, **values: float) -> Any:
        return self._at(values).cdf(x)

    def sf(self, x: Any, /, **values: float) -> Any:
        return self._at(values).ccdf(x)

    def rvs(self, size: int, random_state: np.random.Generator, **values: float) -> Any:
        return self._at(values).sample(size, rng=random_state)
