"""Where a model's events can lie, and a map of that onto the unit cube."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.conversion import as_numbers, as_table, column_keys
from fivesigma.core.errors import InputError, finite_number, positive_number
from fivesigma.core.functions import one_for_each
from fivesigma.core.names import find_name, required_name
from fivesigma.core.sample import Sample

Limits = Mapping[str, tuple[float, float]] | ArrayLike

MAX_DIMENSIONS = 50
# An endless axis is mapped logarithmically, over this many e-folds upwards of this length.
_FOLDS, _SHORTEST = 80.0, 1e-17
# Events stored in single precision may lie this far outside, relative to the domain's size.
_SLACK = 1e-6


class Box:
    """A range for each variable: `Box([(0, 1), (-2, 2)])`, or `Box({"m": (60, 120)})` with names.

    A single variable may have infinite limits. Named variables are picked out of a table.

    >>> Box({"m": (60, 120)}).contains([50, 91])
    array([False,  True])
    """

    has_boundary = False  # whether part of the unit cube maps to nothing

    def __init__(self, limits: Limits) -> None:
        self.names = tuple(map(str, limits)) if isinstance(limits, Mapping) else None
        try:
            listed = list(limits.values()) if isinstance(limits, Mapping) else limits
            self.limits: Floats = np.atleast_2d(np.array(listed, float))
            is_valid = self.limits.shape[1:] == (2,) and np.all(np.diff(self.limits) > 0)
        except TypeError, ValueError:
            is_valid = False
        if not is_valid or not 1 <= len(self.limits) <= MAX_DIMENSIONS:
            raise InputError(
                f"the domain {limits!r} must be (low, high) for each of 1 to {MAX_DIMENSIONS} "
                "variables, as in fs.Box([(0, 1)])."
            )
        self.dimensions, self.is_finite = len(self.limits), bool(np.isfinite(self.limits).all())
        if self.dimensions > 1 and not self.is_finite:
            raise InputError("a domain of several variables needs finite limits; give wide ones.")

    def contains(self, events: Any) -> Array:
        """Which events lie inside."""
        is_plain = isinstance(events, np.ndarray) and not events.dtype.names
        points = np.asarray(events, float) if is_plain else self.columns(events)
        if points.shape[1:] not in ((self.dimensions,), ()):
            raise InputError(
                f"the events have shape {points.shape}, and {self!r} has {self.dimensions} "
                "variables; name them in the domain."
            )
        points = points.reshape(-1, self.dimensions)
        low, high = self.limits.T
        slack = _SLACK * (high - low) if self.is_finite else 0.0
        inside = np.asarray(((points >= low - slack) & (points <= high + slack)).all(axis=1))
        inside[inside] = self._is_within_boundary(points[inside])
        return inside

    def columns(self, events: Any) -> Floats:
        """By name, if the domain and the events both have names."""
        if isinstance(events, Sample):
            points, names = events.values, events.columns
        elif column_keys(events):
            points, names, _ = as_table(events)
        else:
            return as_numbers(events, "the events")
        if not (self.names and names and len(names) > 1):
            return points
        return points[:, [names.index(required_name(name, names)) for name in self.names]]

    def _is_within_boundary(self, points: Floats) -> Array | bool:
        return True

    def from_unit(self, unit: Floats) -> tuple[Floats, Floats]:
        """The points, and the Jacobian, which is zero outside the domain."""
        low, high = self.limits.T
        if self.is_finite:
            points = low + (high - low) * unit
            return points, np.full(len(unit), np.prod(high - low)) * self._is_within_boundary(
                points
            )
        origin, first, last = self._endless_axis()
        folds = first + (last - first) * unit
        return origin + _SHORTEST * np.sinh(folds), _SHORTEST * (last - first) * np.cosh(
            folds[:, 0]
        )

    def to_unit(self, points: Floats) -> Floats:
        low, high = self.limits.T
        if self.is_finite:
            return np.asarray((points - low) / (high - low)).clip(0, 1)
        origin, first, last = self._endless_axis()
        with np.errstate(over="ignore"):
            return np.asarray(
                (np.arcsinh((points - origin) / _SHORTEST) - first) / (last - first)
            ).clip(0, 1)

    def _endless_axis(self) -> tuple[float, float, float]:
        low, high = self.limits[0]
        origin = low if math.isfinite(low) else high if math.isfinite(high) else 0.0
        return origin, -_FOLDS * math.isinf(low), _FOLDS * math.isinf(high)

    def within(self, limits: Floats) -> Box:
        """The part inside these limits, mapped along the variables' own axes."""
        both = np.stack([self.limits, limits])
        narrowed = np.column_stack([both[..., 0].max(axis=0), both[..., 1].min(axis=0)])
        if np.any(np.diff(narrowed) <= 0):
            raise InputError(f"the bins span {limits.tolist()}, outside the model's {self!r}.")
        return self.between(narrowed)

    def between(self, limits: Floats) -> Box:
        """With other limits, and the same boundary."""
        named: Any = dict(zip(self.names, limits, strict=True)) if self.names else limits
        if type(self) in (Box, Integers):
            return type(self)(named)
        return Region(named, self._allows)

    def _allows(self, x: Floats) -> Array | bool:
        return self._is_within_boundary(x.reshape(len(x), -1))

    def middles(self, lower: Floats, upper: Floats) -> Floats:
        """Where to divide these ranges of the unit cube."""
        return (lower + upper) / 2

    def select(self, sample: Sample) -> Sample:
        """The sample's columns that are this domain's, checked to lie inside."""
        if self.names and sample.columns:
            found = [find_name(name, sample.names) for name in self.names]
            if all(found) or self.dimensions > 1:
                sample = sample.select([f or n for f, n in zip(found, self.names, strict=True)])
        if sample.values.shape[1] != self.dimensions:
            raise InputError(
                f"the events have shape {sample.values.shape}, and the model has {self.dimensions} "
                "variables; select those columns, or name them in the domain."
            )
        if outside := int((~self.contains(sample.values)).sum()):
            raise InputError(
                f"{outside:,} of the {len(sample):,} events lie outside {self!r}; widen it, or "
                "keep the events that domain.contains(events) marks."
            )
        return sample

    def __repr__(self) -> str:
        ranges = " × ".join(f"[{low:g}, {high:g}]" for low, high in self.limits)
        return f"{type(self).__name__}({ranges})"


class Integers(Box):
    """The whole numbers in a range. Inside the library, each is spread from k − ½ to k + ½."""

    def __init__(self, limits: Limits) -> None:
        super().__init__(limits)
        if self.dimensions > 1:
            raise InputError("a discrete distribution takes a domain of one variable.")
        low, high = self.limits[0]
        self.limits = np.array([[np.ceil(low) - 0.5, np.floor(high) + 0.5]])

    def from_unit(self, unit: Floats) -> tuple[Floats, Floats]:
        """Never a whole number, which stands for all of its step."""
        points, jacobians = super().from_unit(unit)
        return np.where(points % 1, points, np.nextafter(points, np.inf)), jacobians

    def middles(self, lower: Floats, upper: Floats) -> Floats:
        """On a step of the density, if there is one, so that it is constant in each cell."""
        plain = super().middles(lower, upper)
        steps = self.to_unit(np.floor(self.from_unit(plain[:, None])[0]) + 0.5)[:, 0]
        return np.where((lower + 1e-13 < steps) & (steps < upper - 1e-13), steps, plain)

    def select(self, sample: Sample) -> Sample:
        sample = super().select(sample)
        if broken := np.count_nonzero(sample.values % 1):
            raise InputError(
                f"the model is discrete, and {broken:,} of the events are not whole numbers; use a "
                "continuous one."
            )
        return sample


class Region(Box):
    """The part of a box where `inside(x)` is true. x is (n,) or (n, D).

    >>> disc = Region([(-1, 1), (-1, 1)], lambda x: (x**2).sum(axis=1) < 1)
    >>> disc.contains([[0, 0], [0.9, 0.9]])
    array([ True, False])
    """

    has_boundary = True

    def __init__(self, limits: Limits, inside: Callable[[Floats], ArrayLike]) -> None:
        super().__init__(limits)
        if not callable(inside) or not self.is_finite:
            raise InputError("a Region takes finite limits, and a function inside(x).")
        self._inside = inside

    def _is_within_boundary(self, points: Floats) -> Array:
        if not len(points):
            return np.zeros(0, bool)
        return one_for_each(self._inside(as_argument(points)), len(points), "inside(x)") > 0


class DalitzPlot(Box):
    """The decays of a particle of this `mass` to a, b and c, in m²(ab) and m²(ac).

    >>> DalitzPlot(1.0, (0.1, 0.1, 0.1)).contains([[0.3, 0.3], [0.8, 0.8]])
    array([ True, False])
    """

    def __init__(
        self, mass: float, daughters: Sequence[float], *, names: Sequence[str] | None = None
    ) -> None:
        masses = [finite_number("a daughter's mass", each, 0) for each in daughters]
        if len(masses) != 3 or sum(masses) >= positive_number("mass", mass):
            raise InputError(f"daughters={daughters!r} must be three masses, in all below {mass}.")
        a, b, c = masses
        self._squares = mass**2, a * a, b * b, c * c
        limits = [((a + b) ** 2, (mass - c) ** 2), ((a + c) ** 2, (mass - b) ** 2)]
        if names is not None and len(set(names)) != 2:
            raise InputError(f"names={names!r} must name two columns: m²(ab) and m²(ac).")
        super().__init__(limits if names is None else dict(zip(names, limits, strict=True)))

    def _chord(self, ab: Floats) -> tuple[Floats, Floats]:
        """The middle and half the length of the range of m²(ac)."""
        whole, a, b, c = self._squares
        s = np.maximum(ab, 1e-300)
        own, other = s + a - b, whole - s - c  # 2 m(ab) × the energies of a and c
        product = (own**2 - 4 * s * a).clip(0) * (other**2 - 4 * s * c).clip(0)
        return a + c + own * other / (2 * s), np.sqrt(product) / (2 * s)

    def _is_within_boundary(self, points: Floats) -> Array:
        middle, half = self._chord(points[:, 0])
        return np.asarray(np.abs(points[:, 1] - middle) <= half + 30 * _SLACK * self._squares[0])

    def from_unit(self, unit: Floats) -> tuple[Floats, Floats]:
        # The cosine takes out the square roots at both ends of the plot.
        (low, high), angle = self.limits[0], np.pi * unit[:, 0]
        ab = low + (high - low) * (1 - np.cos(angle)) / 2
        middle, half = self._chord(ab)
        jacobian = np.pi * (high - low) * np.sin(angle) * half
        return np.column_stack([ab, middle + half * (2 * unit[:, 1] - 1)]), jacobian

    def to_unit(self, points: Floats) -> Floats:
        middle, half = self._chord(points[:, 0])
        across = (points[:, 1] - middle) / np.maximum(half, 1e-300)
        along = np.arccos(1 - 2 * super().to_unit(points)[:, 0]) / np.pi
        return np.column_stack([along, (across.clip(-1, 1) + 1) / 2])


def as_domain(domain: Box | Limits) -> Box:
    return domain if isinstance(domain, Box) else Box(domain)


def as_argument(points: Floats) -> Floats:
    """As users' functions take events: (n,) for one variable."""
    return points[:, 0] if points.shape[1] == 1 else points
