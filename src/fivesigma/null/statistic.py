"""What a test must supply, and what a null gives back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.result import Result
from fivesigma.null.labels import Labels


@dataclass(frozen=True)
class Operator:
    """A symmetric matrix M for which T ≈ ξᵀMξ, with ξ the standardised labels.

    A row may stand for several units, whose labels it sums.
    """

    apply: Callable[[Floats], Floats]
    units: Floats  # how many each row stands for
    largest: Floats  # about the largest entry between one of a row's units and any other unit
    rounding: float  # a null deviation below this is only rounding
    noise: float = 0.0  # the relative error of the eigenvalues from merging or thinning units
    linear: Floats | None = None  # l, if T has a term lᵀξ too
    mean: float = 0.0  # M's trace, which fitted parameters give it


@dataclass(frozen=True)
class Tail:
    """A p-value, and how it was found."""

    pvalue: float
    log_pvalue: float
    rel_error: float
    method: str
    n_draws: int = 0
    is_bound: bool = False
    notes: tuple[str, ...] = ()

    @classmethod
    def from_log(
        cls,
        log_pvalue: float,
        rel_error: float,
        method: str,
        n_draws: int = 0,
        is_bound: bool = False,
    ) -> Tail:
        log_pvalue = min(0.0, float(log_pvalue))
        # Underflow must not print as certainty.
        pvalue = max(math.exp(log_pvalue), math.ulp(0.0))
        return cls(pvalue, log_pvalue, float(rel_error), method, n_draws, is_bound)

    @classmethod
    def from_counts(cls, reached: int, count: int) -> Tail:
        pvalue = (1 + reached) / (1 + count)
        rel_error = math.sqrt((1 - pvalue) / (pvalue * count))
        return cls(pvalue, math.log(pvalue), rel_error, "sampled", count, not reached)

    def fields(self) -> dict[str, Any]:
        """Its part of a result."""
        return {
            "pvalue": self.pvalue,
            "log_pvalue": self.log_pvalue,
            "pvalue_error": self.pvalue * self.rel_error,
            "is_bound": self.is_bound,
            "method": self.method,
            "n_draws": self.n_draws,
            "notes": self.notes,
        }

    def result(self, test: str, statistic: float, null: str, **others: Any) -> Result:
        return Result(test=test, statistic=float(statistic), null=null, **self.fields() | others)


@dataclass(frozen=True)
class Terms:
    """The observed difference between the samples, as a sum."""

    values: Floats  # each unit's part
    lowest_unseen: float  # the most that one more typical event could take off


class Statistic(ABC):
    """A function of the labels, or several (the members of a scan). Large values reject."""

    labels: Labels
    cost: float  # rough nanoseconds on one core to evaluate one draw
    shares: Floats = np.ones(1)  # each member's share of the false-alarm rate; they sum to 1
    # What is reported, less what is evaluated. Quadratic forms are evaluated with mean zero.
    offset = 0.0
    # With no more units than this, draws are as quick as the spectrum, and exact.
    drawn_up_to = 0
    # Random vectors from which the spectrum is found. A flat one needs few.
    probes = 16
    # The power of the difference between the samples that the statistic grows with.
    degree = 2

    @property
    def batch(self) -> int:
        """How many draws to evaluate at once."""
        return int(np.clip((1 << 25) // self.labels.size, 4, 4096))

    @abstractmethod
    def evaluate(self, states: Array) -> Floats:
        """Shape (draws, members)."""

    def drawn(self, key: np.uint64, draws: slice) -> Floats:
        """`evaluate` for these draws from the null."""
        return self.evaluate(self.labels.draw(key, draws))

    def observed(self, coarse: bool = False) -> Floats:
        """Each member's value. Unless `coarse`, it must be computed as `evaluate` would."""
        return self._observed

    @cached_property
    def _observed(self) -> Floats:
        return np.asarray(self.evaluate(self.labels.observed[None])[0])

    def tolerance(self) -> Floats:
        """For each member, how far rounding may move a value: closer ones are ties."""
        return 1e-9 * (np.abs(self.observed()) + abs(self.offset)) + 1e-12

    def terms(self, member: int) -> Terms | None:
        """For the correction of heavy events."""
        return None

    def operator(self, member: int, coarse: bool = False) -> Operator | None:
        """If it is a quadratic form in the labels: with one row for each unit, unless `coarse`."""
        return None

    def correlations(self) -> Floats:
        """Between the members, under the null."""
        return np.eye(len(self.shares))

    def formula(self, is_asked: bool) -> Tail | None:
        """A tail in closed form: where that is right, or else only if asked for."""
        return None

    def far_formula(self) -> Tail | None:
        """A tail in closed form, or a bound, that holds where draws run out."""
        return None

    def log_flip_bound(self, value: float) -> float:
        """A bound on the tail under sign flips, for a statistic that is no quadratic form."""
        return 0.0

    def textbook_log_tail(self, value: float) -> float | None:
        """The large-sample tail of a quadratic form, if it has a well-known one."""
        return None
