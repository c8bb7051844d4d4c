"""What a test must supply, and what a null gives back."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass

from fivesigma.core.arrays import Array, Floats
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


class QuadraticStatistic(ABC):
    """One or more statistics (the members of a scan), each a quadratic form in the labels."""

    labels: Labels
    shares: Floats  # each member's share of the false-alarm rate; they sum to 1
    cost: float  # rough nanoseconds on one core to evaluate one draw
    batch: int  # how many draws to evaluate at once

    @abstractmethod
    def observed(self, coarse: bool = False) -> Floats:
        """Each member's value. Unless `coarse`, it must be computed as `evaluate` would."""

    @abstractmethod
    def tolerance(self) -> Floats:
        """For each member, how far rounding may move a value: closer ones are ties."""

    @abstractmethod
    def evaluate(self, states: Array) -> Floats:
        """Shape (draws, members)."""

    @abstractmethod
    def operator(self, member: int, coarse: bool = False) -> Operator:
        """With one row for each unit, unless `coarse`."""

    @abstractmethod
    def correlations(self) -> Floats:
        """Between the members, under the null."""

    @abstractmethod
    def terms(self, member: int) -> Floats:
        """Each unit's part of the observed value."""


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
    ) -> "Tail":
        log_pvalue = min(0.0, float(log_pvalue))
        # Underflow must not print as certainty.
        pvalue = max(math.exp(log_pvalue), math.ulp(0.0))
        return cls(pvalue, log_pvalue, float(rel_error), method, n_draws, is_bound)
