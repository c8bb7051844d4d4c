"""What a fit minimises: −2 ln L or χ², so that a rise of 1 marks one standard deviation."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.errors import InputError
from fivesigma.core.nuisance import SumShifts, shifts_of
from fivesigma.fitting.data import Counts
from fivesigma.fitting.heavy import heavy_squares, heavy_variances, unseen_variance
from fivesigma.fitting.model import POLE, Model
from fivesigma.fitting.rates import BinRates, EventRates, Rates

Thrower = Callable[[np.random.Generator], Any]

_TINY = 1e-300
_FEW_EVENTS = 3  # for each parameter
WORST = 1e30


class Response(NamedTuple):
    """The derivatives of half a cost by each of its terms, and the information that each holds."""

    first: Floats
    second: Floats | None
    weights: Floats


class Cost(ABC):
    """Call it under np.errstate: a fit tries values at which densities overflow."""

    title: str
    size: float  # the events, or the points
    is_weighted = False
    # Weights are scaled to their effective number, so that the minimiser's tolerances apply.
    scale = 1.0
    has_terms = False

    @abstractmethod
    def __call__(self, theta: Floats) -> float: ...

    def thrower(self, theta: Floats) -> Thrower:
        """Makes toy data for `on`."""
        raise InputError("toys need the model; use fs.fit(model, data, start=minuit).")

    def on(self, data: Any) -> Self:
        raise NotImplementedError

    def has_data_of(self, other: Cost) -> bool:
        return type(other) is type(self)

    def rows(self, theta: Floats) -> Floats:
        """For each event, bin or point, the quantity whose slopes are its scores."""
        raise NotImplementedError

    def terms(self, theta: Floats) -> Floats:
        """All through which the parameters enter."""
        return self.rows(theta)

    def response(self, terms: Floats) -> Response:
        raise NotImplementedError

    def refined(self, theta: Floats) -> Self | None:
        return None

    def fault(self, theta: Floats) -> str | None:
        """Why these values cannot be a result."""
        return None

    def slopes(self, theta: Floats, steps: Floats, limits: Floats) -> Floats:
        """Of `rows`, along each parameter whose step is not zero."""
        return differences(self.rows, theta, steps, limits)


def differences(
    function: Callable[[Floats], Floats], theta: Floats, steps: Floats, limits: Floats
) -> Floats:
    """The slopes along the axes: one column for each step that is not zero."""
    sizes = np.minimum(steps, np.diff(limits)[:, 0] / 2)
    changes = changes_along(function, theta, np.diag(sizes)[:, steps != 0], limits)
    return np.asarray(changes / sizes[steps != 0])


def changes_along(
    function: Callable[[Floats], Floats], theta: Floats, moves: Floats, limits: Floats
) -> Floats:
    """For each column of `moves`: by central differences, or one-sided at a limit."""
    columns = []
    with np.errstate(all="ignore"):
        for move in moves.T:
            ends = [theta + move, theta - move]
            is_inside = [np.array_equal(end, end.clip(*limits.T)) for end in ends]
            up, down = np.where(np.array(is_inside)[:, None], ends, theta)
            columns.append((function(up) - function(down)) / max(sum(is_inside), 1))
        return np.array(columns).T if columns else np.zeros((len(function(theta)), 0))


class ModelCost(Cost):
    has_terms = True
    rates: Rates
    counts: Floats | None  # of each row, if not 1
    shifts: tuple[SumShifts, ...] = ()  # of the counts, if their weights came from a fit

    @property
    def model(self) -> Model:
        return self.rates.model

    @abstractmethod
    def model_at(self, theta: Floats) -> Model: ...

    def score_variance(self, scores: Floats) -> Floats:
        """Of the sum of the weighted scores."""
        shifts = (
            each.mapped(lambda columns: self.scale * scores.T @ columns) for each in self.shifts
        )
        return self._own_variance(scores) + sum(each.added_covariance() for each in shifts)

    @abstractmethod
    def _own_variance(self, scores: Floats) -> Floats: ...

    def rows(self, theta: Floats) -> Floats:
        return np.log(np.fmax(self.rates(theta)[0], _TINY))

    def refined(self, theta: Floats) -> Self | None:
        if (rates := self.rates.refined(theta)) is None:
            return None
        other = copy.copy(self)
        other.rates = rates
        return other

    def fault(self, theta: Floats) -> str | None:
        if self.rates.is_negative(theta):
            return "a negative yield makes the rate negative; start it higher"
        if (error := self.rates.error(theta)) * self.size**0.5 > 0.3:
            if any(rule and rule.is_thin.any() for rule in self.rates.rules):
                return POLE
            return (
                f"the density could be integrated to only {error:.1g}, too little for so many "
                "events; narrow the domain, or normalise it yourself and declare normalised=True"
            )
        is_empty = ~(self.rates(theta)[0] > _TINY)
        if not (
            is_lost := is_empty if self.counts is None else is_empty & (self.counts != 0)
        ).any():
            return None
        return f"the model expects nothing {self._where(np.flatnonzero(is_lost))}"

    @abstractmethod
    def _where(self, rows: Indices) -> str: ...

    def _check_unweighted(self) -> None:
        if self.is_weighted:
            raise InputError(
                "toys cannot be made for weighted or grouped events, since the model does not say "
                "how those arise; leave method=None."
            )


class Unbinned(ModelCost):
    rates: EventRates

    def __init__(
        self, rates: EventRates, weights: Floats | None = None, groups: Indices | None = None
    ) -> None:
        self.rates, self.groups, self.shifts = rates, groups, shifts_of(weights)
        self.counts = None if weights is None else np.asarray(weights)
        self.title = f"{'extended ' * bool(rates.model.yields)}unbinned likelihood"
        self.is_weighted, self.size = weights is not None or groups is not None, len(rates.points)
        if self.is_weighted:
            units = self.unit_weights
            self.scale = float(units.sum() / (units @ units))
            self.size = self.scale * units.sum()

    @cached_property
    def has_terms(self) -> bool:  # type: ignore[override]
        """A few distinct events may all have no slope at the minimum, and so no information."""
        few, points = _FEW_EVENTS * len(self.model.names), self.rates.points
        return bool(self.model.yields) or any(
            len(np.unique(part, axis=0)) > few for part in (points[: 2 * few], points)
        )

    @property
    def unit_weights(self) -> Floats:
        """Of each independent event or group."""
        weights = np.ones(len(self.rates.points)) if self.counts is None else self.counts
        return weights if self.groups is None else np.asarray(np.bincount(self.groups, weights))

    def __call__(self, theta: Floats) -> float:
        if self.rates.is_negative(theta):
            return WORST
        rates, total = self.rates(theta)
        logs = np.log(np.fmax(rates, _TINY))
        value = logs.sum() if self.counts is None else self.counts @ logs
        cost = -2 * self.scale * float(value - (total if self.rates.model.yields else 0))
        return cost if abs(cost) < WORST else WORST

    def terms(self, theta: Floats) -> Floats:
        """The rows, and then the events expected in all."""
        rates, total = self.rates(theta)
        terms = np.empty(len(rates) + 1)
        np.log(np.fmax(rates, _TINY), out=terms[:-1])
        terms[-1] = total if self.model.yields else 0.0
        return terms

    def response(self, terms: Floats) -> Response:
        first = np.full(len(terms), -self.scale)
        if self.counts is not None:
            first[:-1] *= self.counts
        weights = np.abs(first)
        # The total gets a little weight, so that a yield with no event near it still has a scale.
        first[-1], weights[-1] = self.scale, 0.01 * self.scale**2 / (self.size + 1)
        return Response(first, None, weights)

    def model_at(self, theta: Floats) -> Model:
        return self.model.moved(theta, self.rates.rules)

    def _own_variance(self, scores: Floats) -> Floats:
        terms = self.scale * (scores if self.counts is None else scores * self.counts[:, None])
        if self.groups is not None:
            terms = np.array([np.bincount(self.groups, each) for each in terms.T], float).T
        if self.counts is None:
            return terms.T @ terms
        heavy = self.scale**2 * heavy_squares(self.counts)
        return terms.T @ terms + unseen_variance(scores, self.rates.points, self.counts, heavy)

    def thrower(self, theta: Floats) -> Thrower:
        self._check_unweighted()
        model, count = self.model_at(theta).rehearsed(self.size), len(self.rates.points)
        mean = theta[model.yield_indices].sum()
        return lambda rng: model.draw(rng.poisson(mean) if model.yields else count, rng)

    def on(self, data: Floats) -> Self:
        return type(self)(self.rates.on(data))

    def has_data_of(self, other: Cost) -> bool:
        return (
            isinstance(other, Unbinned)
            and np.array_equal(self.rates.points, other.rates.points)
            and np.array_equal(np.asarray(self.counts), np.asarray(other.counts))
            and np.array_equal(np.asarray(self.groups), np.asarray(other.groups))
        )

    def _where(self, rows: Indices) -> str:
        return f"at {len(rows):,} of the events, the first at {self.rates.points[rows[0]].tolist()}"


class Binned(ModelCost):
    """The Poisson deviance, which is Baker and Cousins' χ².

    A model without yields takes the observed total.
    """

    title = "binned Poisson likelihood"
    rates: BinRates
    counts: Floats

    def __init__(self, rates: BinRates, data: Counts) -> None:
        self.rates, self.data, self.counts = rates, data, data.sums
        self.is_weighted, self.shifts = data.variances is not None, data.shifts
        if data.variances is not None:
            self.scale = float(data.sums.sum() / data.variances.sum())
        self.size, self._total = self.scale * data.sums.sum(), data.sums.sum()
        self._saturated = np.where(self.counts > 0, self.counts, 1.0)

    def expected(self, theta: Floats) -> Floats:
        return self.rates(theta)[0] * (1.0 if self.model.yields else self._total)

    def __call__(self, theta: Floats) -> float:
        if self.rates.is_negative(theta):
            return WORST
        # Bin by bin, as sums over 10¹⁰ events would round the differences away.
        expected = np.fmax(self.expected(theta), _TINY)
        value = (
            2 * (expected - self.counts - self.counts * np.log(expected / self._saturated)).sum()
        )
        return self.scale * float(value) if abs(value) < WORST else WORST

    def response(self, terms: Floats) -> Response:
        expected = np.exp(terms) * (self.scale * (1.0 if self.model.yields else self._total))
        counts = self.scale * self.counts
        # Far from the minimum, the counts keep a bin that expects next to nothing from leaping.
        return Response(expected - counts, expected, (expected + np.abs(counts)) / 2)

    def model_at(self, theta: Floats) -> Model:
        return self.model.moved(theta, (None,) * len(self.model.shapes))

    def _own_variance(self, scores: Floats) -> Floats:
        assert self.data.variances is not None
        heavy = heavy_variances(self.counts, self.data.variances)
        centres = np.nan_to_num(self.rates.bounds).clip(-1e150, 1e150).mean(axis=2)
        unseen = unseen_variance(scores, centres, self.counts, heavy)
        return np.asarray(self.scale**2 * ((scores.T * self.data.variances) @ scores + unseen))

    def thrower(self, theta: Floats) -> Thrower:
        self._check_unweighted()
        with np.errstate(all="ignore"):
            expected = self.expected(theta).clip(0)
        if self.model.yields:
            return lambda rng: rng.poisson(expected).astype(float)
        return lambda rng: rng.multinomial(round(self._total), expected / expected.sum()).astype(
            float
        )

    def on(self, data: Floats) -> Self:
        return type(self)(self.rates.fresh(), replace(self.data, sums=data))

    def has_data_of(self, other: Cost) -> bool:
        return (
            isinstance(other, Binned)
            and np.array_equal(other.counts, self.counts)
            and np.array_equal(self.rates.bounds, other.rates.bounds)
        )

    def _where(self, rows: Indices) -> str:
        bounds = self.rates.bounds[rows[0]].tolist()
        return f"in bin {rows[0]}, {bounds}, which holds {self.counts[rows[0]]:g} events"


class MinuitCost(Cost):
    """A user's own, in whichever units its `errordef` declares."""

    title = "the Minuit object's own"
    size = 0

    def __init__(self, minuit: Any) -> None:
        self._function, self._errordef = minuit.fcn, float(minuit.errordef)

    def __call__(self, theta: Floats) -> float:
        value = float(self._function(theta)) / self._errordef
        return value if abs(value) < WORST else WORST
