"""Signal or background, however it is known: as a density, a discrete law or a control sample."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.conversion import as_table
from fivesigma.core.errors import InputError
from fivesigma.core.functions import one_for_each
from fivesigma.core.names import required_name
from fivesigma.core.pairing import check_weights, checked_sample
from fivesigma.core.repeats import with_repeats_grouped
from fivesigma.core.sample import Sample
from fivesigma.fitting.domains import Box, Limits, as_argument, as_domain
from fivesigma.fitting.model import Model
from fivesigma.fitting.quadrature import even_points
from fivesigma.fitting.result import Fit
from fivesigma.fitting.shapes import is_distribution
from fivesigma.selection.smoothing import Atoms, LogDensity, Sliced, Smoothed, find_atoms

Domain = Box | Limits | None

_POINTS = 1 << 18
_MAX_SUPPORT = 10_000_000


@dataclass(frozen=True)
class Conditional:
    """A detector's response that depends on another variable, such as momentum.

    `response` is a function from an array of momenta to a scipy distribution, or a control sample
    of readings. `given` are that sample's momenta; for a function, the momenta to average
    efficiencies over. Events for it have two columns: the reading, and the momentum.

    >>> from scipy import stats
    >>> kaon = Conditional(lambda p: stats.norm(1 + 0.24 / p**2, 0.08))
    """

    response: Any
    given: Any = None


class Population(ABC):
    """`points` and `shares` stand for it in sums. They are exact, unless it has a `sample`."""

    sample: Sample | None = None
    model: Model | None = None
    columns: tuple[str, ...] | None = None
    dimensions: int

    @cached_property
    @abstractmethod
    def weighted_points(self) -> tuple[Floats, Floats]: ...

    @property
    def nodes(self) -> tuple[Floats, Floats]:
        """Fewer, where a smooth function is to be averaged."""
        return self.weighted_points

    @abstractmethod
    def log_density(self, points: Floats) -> Floats: ...

    def density(self, points: Floats) -> Floats:
        return np.exp(self.log_density(points))


class _Continuous(Population):
    model: Model

    def __init__(self, model: Model, original: Any = None) -> None:
        self.model, self.dimensions, self._original = model, model.domain.dimensions, original
        self.columns = model.domain.names

    @cached_property
    def weighted_points(self) -> tuple[Floats, Floats]:
        """Evenly in each cell of the rules, since a region's edge may run through any."""
        points, shares = [], []
        for k in np.flatnonzero(self.model.shares).tolist():
            rule = self.model.integral(k).rule
            offsets = even_points(
                self.dimensions, 1 << max(2, (_POINTS // len(rule.lower)).bit_length() - 1)
            )
            shifts = np.random.default_rng(0).random(rule.lower.shape) * (self.dimensions > 1)
            unit = rule.lower[:, None] + (rule.upper - rule.lower)[:, None] * (
                (offsets + shifts[:, None]) % 1
            )
            x, jacobians = rule.chart.from_unit(unit.reshape(-1, self.dimensions))
            volumes = (jacobians * rule.volumes.repeat(len(offsets)))[jacobians > 0]
            x = x[jacobians > 0]
            masses = volumes * self.model.component(k, x)
            points.append(x[masses > 0])
            shares.append(masses[masses > 0] * (self.model.shares[k] / masses.sum()))
        return np.concatenate(points), np.concatenate(shares)

    @property
    def nodes(self) -> tuple[Floats, Floats]:
        integrals = [self.model.integral(k, 1e6) for k in range(len(self.model.shapes))]
        masses = [
            share * each.rule.weights * each.values / each.total
            for share, each in zip(self.model.shares, integrals, strict=True)
        ]
        points = np.concatenate([each.rule.points for each in integrals])
        shares = np.concatenate(masses)
        return points[shares != 0], shares[shares != 0]

    def density(self, points: Floats) -> Floats:
        return self.model.pdf(as_argument(points))

    def log_density(self, points: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            if hasattr(self._original, "logpdf"):  # far tails would underflow
                return np.asarray(self._original.logpdf(points[:, 0]))
            return np.asarray(np.log(self.density(points).clip(0)))


class _Discrete(Population):
    dimensions = 1

    def __init__(self, law: Any) -> None:
        self.law = law

    @cached_property
    def weighted_points(self) -> tuple[Floats, Floats]:
        low, high = self.law.ppf(1e-16), self.law.isf(1e-15)
        if not high - low < _MAX_SUPPORT:
            raise InputError("this discrete distribution has too many values; give a sample of it.")
        values = np.arange(low, high + 1)
        return values[:, None], self.law.pmf(values)

    def log_density(self, points: Floats) -> Floats:
        return np.asarray(self.law.logpmf(points[:, 0]))


class Sampled(Population):
    sample: Sample

    def __init__(self, sample: Sample, smoother: type[Smoothed | Sliced] = Smoothed) -> None:
        check_weights(sample, "a control sample")
        self.sample, self.dimensions, self._smoother = sample, sample.values.shape[1], smoother
        self.columns = sample.columns if smoother is Smoothed else None
        self.peers = [sample]  # those whose densities this one's is compared with

    @cached_property
    def weighted_points(self) -> tuple[Floats, Floats]:
        return self.sample.values, self.sample.shares

    @cached_property
    def _atoms(self) -> list[Atoms]:
        return find_atoms([each.values for each in self.peers])

    @cached_property
    def _smoothed(self) -> LogDensity:
        return self._smoother(*self.weighted_points, self._atoms)

    def log_density(self, points: Floats) -> Floats:
        return self._smoothed(points)

    def half(self, rng: np.random.Generator) -> Sampled:
        sample = with_repeats_grouped(self.sample)
        units = np.arange(len(sample)) if sample.groups is None else sample.groups
        ids, units = np.unique(units, return_inverse=True)
        rows = (rng.permutation(len(ids)) % 2 == 0)[units]
        other = Sampled(sample.select(sample.names, rows), self._smoother)
        other._atoms = self._atoms
        return other


class Response(Population):
    dimensions = 2

    def __init__(self, conditional: Conditional) -> None:
        self.law_at, self._given = conditional.response, conditional.given

    @cached_property
    def weighted_points(self) -> tuple[Floats, Floats]:
        if self._given is None:
            raise InputError(
                "this needs the momenta to average over; give Conditional(response, given)."
            )
        given, unit = checked_sample(self._given, "of momenta"), even_points(2, _POINTS)
        order = np.argsort(given.values[:, 0])
        cumulative = np.cumsum(np.abs(given.shares[order]))
        rows = order[np.searchsorted(cumulative, unit[:, 1] * cumulative[-1])]
        momenta, signs = given.values[rows, 0], np.sign(given.shares[rows])
        readings = one_for_each(self.law_at(momenta).ppf(unit[:, 0]), _POINTS, "the response")
        return np.column_stack([readings, momenta]), signs / signs.sum()

    def log_density(self, points: Floats) -> Floats:
        law = self.law_at(points[:, 1])
        return one_for_each(
            (law.logpmf if hasattr(law, "logpmf") else law.logpdf)(points[:, 0]),
            len(points),
            "the response",
        )


def population(source: Any, domain: Domain = None, name: str = "signal") -> Population:
    if isinstance(source, Conditional):
        if callable(source.response):
            return Response(source)
        readings = checked_sample(source.response, name)
        momenta = (
            np.zeros((0, 0))
            if source.given is None
            else checked_sample(source.given, "of momenta").values
        )
        if readings.values.shape[1] != 1 or momenta.shape != readings.values.shape:
            raise InputError("Conditional takes one reading, and one given value, for each event.")
        pairs = readings.with_columns({"reading": readings.values[:, 0], "given": momenta[:, 0]})
        return Sampled(pairs, Sliced)
    if isinstance(source, Model | Fit):
        return _Continuous(source.model if isinstance(source, Fit) else source)
    if hasattr(source, "logpmf") and hasattr(source, "ppf"):
        return _Discrete(source)
    if is_distribution(source) or callable(source):
        model = Model(source, None if domain is None else as_domain(domain))
        return _Continuous(model, source if domain is None and hasattr(source, "kwds") else None)
    return Sampled(checked_sample(source, name))


def populations(domain: Domain, /, **sources: Any) -> list[Population]:
    """With the same columns in one order: a model's, or else the first table's."""
    found = [population(source, domain, name) for name, source in sources.items()]
    if len({each.dimensions for each in found}) > 1:
        counts = ", ".join(
            f"{n}: {each.dimensions}" for n, each in zip(sources, found, strict=True)
        )
        raise InputError(f"the numbers of variables differ ({counts}); give all the same.")
    named = sorted((each for each in found if each.columns), key=lambda each: each.model is None)
    columns = named[0].columns if named else None
    for index, each in enumerate(found):
        if each.dimensions > 1 and columns and each.columns not in (None, columns):
            if each.sample is None:
                raise InputError(f"the models have {columns} and {each.columns}; use one order.")
            found[index] = Sampled(each.sample.select(columns))
        found[index].columns = found[index].columns or columns
    sampled = [each for each in found if isinstance(each, Sampled)]
    for each in sampled:
        each.peers = [other.sample for other in sampled]
    return found


def is_density(source: Any) -> bool:
    is_law = is_distribution(source) or hasattr(source, "logpmf") or callable(source)
    return is_law or isinstance(source, Fit | Conditional)


def as_sample(source: Population) -> Sample:
    """For a density, weighted points that stand for it."""
    if source.sample is not None:
        return source.sample
    points, shares = source.weighted_points
    return Sample(points, weights=shares, columns=source.columns)


def as_points(
    events: Any,
    dimensions: int,
    columns: tuple[str, ...] | None = None,
    allow_missing: bool = False,
) -> Floats:
    """Shape (n, D), for a few numbers as for a table. Where both have names, those decide."""
    if isinstance(events, Sample):
        points, names = events.values, events.columns
    else:
        points, names, _ = as_table([events] if np.isscalar(events) else events)
    if columns and names and names != columns and len(names) > 1:
        points = points[:, [names.index(required_name(name, names)) for name in columns]]
    if points.shape == (dimensions, 1):  # one event
        points = points.T
    if points.shape[1] != dimensions:
        raise InputError(
            f"the events have shape {points.shape}, and {dimensions} columns are needed."
        )
    if not (np.isfinite(points) | (np.isnan(points) & allow_missing)).all():
        raise InputError("the events have NaN or infinite values; drop those first.")
    return points
