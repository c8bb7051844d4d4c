"""Models: densities with named parameters, and sums of them with yields."""

import copy
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.errors import FitError, InputError, finite_number, whole_number
from fivesigma.core.memory import check_memory
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.fitting.domains import Box, Integers, Limits, as_argument, as_domain
from fivesigma.fitting.integral import Integral
from fivesigma.fitting.laws import is_circular, is_discrete, is_distribution, natural_limits
from fivesigma.fitting.parameters import Ranges, check_known, checked_limits
from fivesigma.fitting.quadrature import Rule, adapted
from fivesigma.fitting.shapes import Shape, as_shape

MAX_EVENTS = 200_000_000
POLE = (
    "the density has a pole so steep that its events would be closer to it than digits can tell; "
    "use the distance from the pole as the variable, with a domain that starts at 0"
)
_EVERYWHERE = [(-math.inf, math.inf)]
# A rule is kept until its error is this many times what it was made for.
_WEAR = {1: 50.0}


def tolerance_for(events: float, dimensions: int) -> float:
    """Of an integral: a hundredth of the statistical error. In one variable more costs nothing."""
    decades = math.ceil(math.log10(max(events, 1e4)) / 2)
    return 0.1 ** (decades + (4 if dimensions == 1 else 2))


class Model:
    """A density with named parameters, which is normalised for you.

    Args:
        density: `density(x, **params)`, vectorised, with x of shape (n,) or (n, D). Or a
            scipy.stats or numba-stats distribution; a frozen one brings its parameters.
        domain: A `Box`, `Region` or `DalitzPlot`, or the limits of a box. A distribution of one
            variable needs none.
        params: Each parameter's value, from which a fit starts.
        limits: (low, high) for some of them, with None for no limit.
        generate: `generate(n, rng, **params)`, if you have a better way to make events.
        normalised: Declares that the density integrates to 1 for all values, which spares the work.

    >>> model = Model(lambda t, tau: np.exp(-t / tau), domain=[(0, 5)], params={"tau": 1.0})
    >>> model.pdf([0.0]).round(4), model.generate(1000, rng=1).shape
    (array([1.0068]), (1000,))
    """

    yields: tuple[str, ...] = ()

    def __init__(
        self,
        density: Any,
        domain: Box | Limits | None = None,
        params: Mapping[str, float] | None = None,
        *,
        limits: Ranges | None = None,
        generate: Callable[..., Any] | None = None,
        normalised: bool = False,
    ) -> None:
        if domain is None and (not is_distribution(density) or getattr(density, "dim", 1) != 1):
            raise InputError("the model needs a domain, such as fs.Box([(0, 1)]).")
        self.domain = _domain_of(density, domain)
        shape, self._values = as_shape(density, self.domain, params, normalised, generate)
        self.shapes: tuple[Shape, ...] = (shape,)
        natural = natural_limits(density, shape.names)
        self.limits = checked_limits({**natural, **(limits or {})}, self._values)
        self._start((None,))
        self._check()

    def _start(self, rules: tuple[Rule | None, ...]) -> None:
        self.names, self.theta = tuple(self._values), np.array(list(self._values.values()))
        self.indices: list[Indices] = [self._positions(shape.names) for shape in self.shapes]
        self.yield_indices = self._positions(self.yields)
        self._rules, self._integrals = rules, dict[tuple[int, float], Integral]()

    def _positions(self, names: tuple[str, ...]) -> Indices:
        return np.array([self.names.index(name) for name in names], np.intp)

    def _check(self) -> None:
        shape, points = self.shapes[0], Rule.covering(self.domain).points
        if not len(points):
            raise InputError(f"next to no point of {self.domain!r} is inside; check its boundary.")
        try:
            with np.errstate(all="ignore"):
                values = shape.raw(points, self.theta)
        except TypeError as error:
            raise InputError(
                f"the density could not be called with an array and params={self.params} "
                f"({error}); name each of its parameters in params, and write it with numpy "
                "functions."
            ) from error
        # Far out on an endless axis, ordinary formulas overflow.
        is_undefined = np.isnan(values).any() if self.domain.is_finite else np.isnan(values).all()
        if is_undefined or (values < -1e-9 * np.nanmax(np.abs(values))).any():
            raise InputError(
                f"the density is negative or NaN in part of {self.domain!r} at {self.params}; "
                "change these values, or the domain."
            )
        if shape.law is None:
            total = self.integral(0).total
            if shape.is_normalised and abs(total - 1) > 2e-3 + 5 * self.integration_error():
                raise InputError(f"the density integrates to {total:.5g}; leave normalised=False.")

    @property
    def params(self) -> dict[str, float]:
        return dict(self._values)

    @property
    def shares(self) -> Floats:
        """Each component's part of the events."""
        counts = self.theta[self.yield_indices] if self.yields else np.ones(1)
        if not counts.sum() > 0:
            raise InputError(
                f"the yields {', '.join(self.yields)} must have a positive sum; give yields to "
                "Sum, or use a fit's model."
            )
        return np.asarray(counts / counts.sum())

    def at(self, **values: float) -> Self:
        """The same model with other values of some parameters."""
        check_known(values, self.names)
        checked = {name: finite_number(name, value) for name, value in values.items()}
        checked_limits(self.limits, self._values | checked)
        return self.moved(
            np.array(list((self._values | checked).values())), (None,) * len(self.shapes)
        )

    def renamed(self, **names: str) -> Self:
        """With other names for some parameters, as in `renamed(scale="tau")`."""
        check_known(names, self.names)
        new = {name: names.get(name, name) for name in self.names}
        if len(set(new.values())) < len(new):
            raise InputError(f"renamed({names}) would give two parameters one name.")
        other = copy.copy(self)
        other._values = {new[name]: value for name, value in self._values.items()}
        other.limits = {new[name]: limits for name, limits in self.limits.items()}
        other.yields = tuple(new[name] for name in self.yields)
        other.shapes = tuple(replace(s, names=tuple(new[n] for n in s.names)) for s in self.shapes)
        other._start(self._rules)
        return other

    def pdf(self, x: ArrayLike) -> Floats:
        """The normalised density, which is zero outside the domain."""
        points, shape = self._points(x)
        values, inside = np.zeros(len(points)), self.domain.contains(points)
        values[inside] = self.density(points[inside]) if inside.any() else 0.0
        return values.reshape(shape)

    def cdf(self, x: ArrayLike) -> Floats:
        """The share of the events below x, in one variable."""
        return self._tail(x, is_upper=False)

    def sf(self, x: ArrayLike) -> Floats:
        """The share above x, precise also where it is tiny."""
        return self._tail(x, is_upper=True)

    def _tail(self, x: ArrayLike, is_upper: bool) -> Floats:
        if self.domain.dimensions > 1:
            raise InputError("cdf and sf need a model of one variable.")
        points, shape = self._points(x)
        if isinstance(self.domain, Integers):  # P(X ≤ k) takes in all of k's step
            points = points + 0.5 * (points == np.rint(points))
        total = np.zeros(len(points))
        for k, share in enumerate(self.shares):
            if share and self.shapes[k].law is not None:
                total += share * self.shapes[k].tail(points, self.theta[self.indices[k]], is_upper)
            elif share:
                total += share * self.integral(k, len(points)).tail(points, is_upper)
        return total.reshape(shape)

    def generate(self, n: int | None = None, *, rng: RngLike = None) -> Floats:
        """`n` events, shape (n,) or (n, D). A Sum's default is Poisson, from its yields."""
        generator = Seed.of(rng).generator("events")
        if n is None and self.yields and len(self.shares):
            n = int(generator.poisson(self.theta[self.yield_indices].sum()))
        count = whole_number("n", n, 0, MAX_EVENTS)
        check_memory(16 * count * self.domain.dimensions, f"n={count:,}", "generate them in parts")
        events = as_argument(self.rehearsed(count).draw(count, generator))
        return np.rint(events) + 0.0 if isinstance(self.domain, Integers) else events

    def __repr__(self) -> str:
        values = "".join(f", {name}={value:.6g}" for name, value in self._values.items())
        return f"{type(self).__name__}({self.domain!r}{values})"

    def _points(self, x: ArrayLike) -> tuple[Floats, tuple[int, ...]]:
        array, dimensions = self.domain.columns(x), self.domain.dimensions
        if np.isnan(array).any() or (dimensions > 1 and array.shape[-1:] != (dimensions,)):
            raise InputError(
                f"x has shape {array.shape}; give (n, {dimensions}) numbers, without NaN."
            )
        return array.reshape(-1, dimensions), array.shape[: -1 if dimensions > 1 else None]

    # What follows serves fits and toys, on (n, D) points that are known to be inside.

    def moved(self, theta: Floats, rules: tuple[Rule | None, ...]) -> Self:
        other = copy.copy(self)
        other._values = dict(zip(self.names, theta.tolist(), strict=True))
        other._start(rules)
        return other

    def nearby(self, theta: Floats, events: float = 0) -> Self:
        """At close values, for which this model's rules will probably do."""
        needs = (shape.law is None or shape.generator is None for shape in self.shapes)
        rules = (
            self.integral(k, events).rule if is_needed else None
            for k, is_needed in enumerate(needs)
        )
        return self.moved(theta, tuple(rules))

    def within(self, domain: Box) -> Self:
        other = self.moved(self.theta, (None,) * len(self.shapes))
        other.domain = domain
        other.shapes = tuple(replace(s, is_normalised=False, law=None) for s in self.shapes)
        return other

    def between(self, limits: Floats) -> Self:
        """On a domain that may be wider than its own generator fills."""
        other = self.within(self.domain.between(limits))
        other.shapes = tuple(replace(shape, generator=None) for shape in other.shapes)
        return other

    def integral(self, k: int, events: float = 0) -> Integral:
        """Of component k, well enough for this many events."""
        tolerance = tolerance_for(events, self.domain.dimensions)
        if (k, tolerance) not in self._integrals:
            density = partial(self.shapes[k], values=self.theta[self.indices[k]])
            rule = self._rules[k]
            found = None if rule is None else Integral(density, rule)
            if found is None or not resolves(found.rule, found.values, tolerance):
                start = rule or Rule.covering(self.domain)
                found = Integral(
                    density, adapted(start, density, tolerance, self.hints(self.theta))
                )
            if not 0 < found.total < math.inf:
                raise FitError(
                    f"the density integrates to {found.total:g} over {self.domain!r} at "
                    f"{self.params}; change these values, or the domain."
                )
            self._integrals[k, tolerance] = found
        return self._integrals[k, tolerance]

    def integration_error(self) -> float:
        integrals = map(self.integral, range(len(self.shapes)))
        return max(each.rule.error(each.values) for each in integrals)

    def hints(self, theta: Floats) -> Floats:
        """A peak's position is usually among the parameters, often in the order of the axes."""
        dimensions = self.domain.dimensions
        runs = [theta[first : first + dimensions] for first in range(len(theta) - dimensions + 1)]
        return np.array(runs).reshape(-1, dimensions)

    def component(self, k: int, points: Floats) -> Floats:
        """Normalised."""
        values = self.shapes[k](points, self.theta[self.indices[k]])
        return (
            values if self.shapes[k].is_normalised else values / self.integral(k, len(points)).total
        )

    def density(self, points: Floats) -> Floats:
        terms = [share * self.component(k, points) for k, share in enumerate(self.shares) if share]
        return np.asarray(np.sum(terms, axis=0)).clip(0)

    def rehearsed(self, events: float = 0) -> Self:
        """Ready to be drawn from."""
        for k, shape in enumerate(self.shapes):
            if shape.generator is None:
                found = self.integral(k, events)
                if found.rule.is_thin.any() and found.rule.error(found.values) * events**0.5 > 0.3:
                    raise InputError(f"{POLE}.")
                found.rehearse()
        self._drawn_for = events
        return self

    def draw(self, count: int, rng: np.random.Generator) -> Floats:
        if not count:
            return np.zeros((0, self.domain.dimensions))
        shares = self.shares
        positive = shares.clip(0)
        if len(shares) == 1:
            return self._drawn(0, count, rng)
        counts = rng.multinomial(count, positive / positive.sum())
        events = np.concatenate([self._drawn(k, n, rng) for k, n in enumerate(counts) if n])
        if shares.min() < 0:  # a negative yield takes events away
            parts = np.array([self.component(k, events) for k in range(len(shares))])
            if np.any(shares @ parts < -0.01 * positive @ parts):
                raise InputError(f"a negative yield makes the rate negative in {self!r}; raise it.")
            events = events[rng.random(count) * (positive @ parts) < shares @ parts]
            events = np.concatenate([events, self.draw(count - len(events), rng)])
        return events[rng.permutation(count)]

    def _drawn(self, k: int, count: int, rng: np.random.Generator) -> Floats:
        if self.shapes[k].generator is not None:
            return self.shapes[k].generated(count, self.theta[self.indices[k]], self.domain, rng)
        return self.integral(k, getattr(self, "_drawn_for", 0)).draw(count, rng)


def _domain_of(density: Any, given: Box | Limits | None) -> Box:
    natural = [(-math.pi, math.pi)] if is_circular(density) else _EVERYWHERE
    domain = as_domain(natural if given is None else given)
    if is_circular(density) and not np.ptp(domain.limits) < 2.01 * math.pi:
        raise InputError(f"{domain!r} is more than one turn; give (−π, π), (0, 2π) or a part.")
    if not is_discrete(density):
        return domain
    return Integers({domain.names[0]: domain.limits[0]} if domain.names else domain.limits)


def resolves(rule: Rule, values: Floats, tolerance: float) -> bool:
    return (
        rule.is_exhausted or rule.error(values) <= _WEAR.get(rule.chart.dimensions, 5.0) * tolerance
    )


def as_model(given: Any, angles: Callable[[], Floats] | None = None) -> Model:
    """A circular distribution goes round from 0, and not from −π, if its `angles` do."""
    if isinstance(given, Model):
        return given
    if not is_distribution(given):
        raise InputError(
            f"the model is a {type(given).__name__}, and must be an fs.Model or a distribution; "
            "for a function use fs.Model(density, domain, params)."
        )
    is_from_zero = is_circular(given) and angles is not None and np.max(angles()) > 1.001 * math.pi
    return Model(given, [(0, 2 * math.pi)] if is_from_zero else None)
