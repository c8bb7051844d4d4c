"""One component of a model: a user's function, or a scipy or numba-stats distribution."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import InputError, finite_number
from fivesigma.core.functions import one_for_each, parameters
from fivesigma.fitting.domains import Box, Integers, as_argument
from fivesigma.fitting.laws import is_composite, is_discrete, unfrozen
from fivesigma.fitting.laws import is_distribution as is_distribution


@dataclass(frozen=True)
class Shape:
    function: Callable[..., Any]
    keywords: tuple[str, ...]  # as the function names its parameters
    names: tuple[str, ...]  # as the model does
    is_normalised: bool = False
    generator: Callable[..., Any] | None = None
    law: Any = None  # a library's distribution, if its own cdf applies
    constants: tuple[tuple[str, float], ...] = ()  # such as a binomial's n
    is_discrete: bool = False
    is_composite: bool = False  # with parameters that have no names

    def raw(self, points: Floats, values: Floats) -> Floats:
        """Under np.errstate, since a fit tries values at which the function overflows."""
        x = as_argument(points)
        out = self.function(np.rint(x) if self.is_discrete else x, **self._named(values))
        return one_for_each(out, len(points), "the density")

    def __call__(self, points: Floats, values: Floats) -> Floats:
        """Where a function is negative or undefined, no event can lie."""
        with np.errstate(all="ignore"):
            return np.fmax(self.raw(points, values), 0.0)

    def tail(self, points: Floats, values: Floats, is_upper: bool) -> Floats:
        has_own, x = is_upper and hasattr(self.law, "sf"), points[:, 0]
        with np.errstate(all="ignore"):
            whole = np.rint(x) if self.is_discrete else x
            found = (self.law.sf if has_own else self.law.cdf)(whole, **self._named(values))
            found = 1 - found if is_upper and not has_own else found
            if self.is_discrete:
                above = np.nan_to_num((whole + 0.5 - x) * self(points, values))
                found = found + above if is_upper else found - above
        return np.asarray(found, float)

    def generated(
        self, count: int, values: Floats, domain: Box, rng: np.random.Generator
    ) -> Floats:
        """From the user's generator, less what falls outside the domain."""
        assert self.generator is not None
        batches: list[Floats] = [np.zeros((0, domain.dimensions))]
        found = tried = 0
        while found < count:
            if tried > 1000 * found + 100_000:
                raise InputError(f"generate gives next to no events inside {domain!r}.")
            asked = min((count - found) * (tried + 1) // (found + 1), max(count, 1 << 20)) or 1
            made = self.generator(asked, rng, **self._named(values))
            events = checked_events(domain.columns(made), asked, domain.dimensions)
            if self.is_discrete:
                events = events + rng.uniform(-0.5, 0.5, events.shape)
            batches.append(events[domain.contains(events)])
            found, tried = found + len(batches[-1]), tried + asked
        return np.concatenate(batches)[:count]

    def _named(self, values: Floats) -> dict[str, float]:
        return dict((*zip(self.keywords, values, strict=True), *self.constants))


def checked_events(given: Any, count: int, dimensions: int) -> Floats:
    events = as_numbers(getattr(given, "values", given), "what generate returns")
    if events.shape not in ((count, dimensions), (count,) * (dimensions == 1)):
        raise InputError(
            f"generate returned shape {events.shape} for {count} events of {dimensions} variables."
        )
    if not np.isfinite(events).all():
        raise InputError("generate returned NaN or inf; every event must be finite.")
    return events.reshape(count, dimensions)


def as_shape(
    density: Any,
    domain: Box,
    params: Mapping[str, float] | None,
    normalised: bool,
    generate: Callable[..., Any] | None,
) -> tuple[Shape, dict[str, float]]:
    """With its parameters' starting values."""
    function, values = density, dict(params or {})
    law, constants = None, dict[str, float]()
    if is_distribution(density):
        source, values, constants = unfrozen(density, values)
        function = source.pmf if is_discrete(density) else source.pdf
        if np.isinf(domain.limits).all():  # else it is cut off, and is integrated like any other
            normalised, law = True, source if hasattr(source, "cdf") else None
            if generate is None and (hasattr(source, "freeze") or hasattr(density, "ccdf")):
                generate = _ScipyGenerator(source)
    if not callable(function):
        raise InputError(f"density={density!r} must be a function, or a distribution with a pdf.")
    if params is None and not is_distribution(density):
        defaults = {name: each.default for name, each in list(parameters(function).items())[1:]}
        values = {name: x for name, x in defaults.items() if type(x) in (int, float)}
    values = {str(name): finite_number(name, value) for name, value in values.items()}
    names = tuple(values)
    shape = Shape(
        function,
        names,
        names,
        bool(normalised),
        generate,
        law,
        tuple(constants.items()),
        isinstance(domain, Integers),
        is_composite(density),
    )
    return shape, values


@dataclass(frozen=True)
class _ScipyGenerator:
    distribution: Any

    def __call__(self, n: int, rng: np.random.Generator, /, **values: float) -> Any:
        return self.distribution.rvs(size=n, random_state=rng, **values)
