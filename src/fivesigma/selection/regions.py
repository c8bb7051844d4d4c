"""Acceptance regions: functions from events to whether each is accepted."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError
from fivesigma.core.functions import one_for_each
from fivesigma.core.names import required_name
from fivesigma.core.sample import Sample
from fivesigma.fitting.domains import as_argument
from fivesigma.selection.populations import as_points


class Acceptance(ABC):
    """Call it on events. `|`, `&` and `~` combine regions."""

    @abstractmethod
    def accepts(self, sample: Sample) -> Array: ...

    def edges(self) -> list[float] | None:
        """In one variable, where it may change, if that is known."""
        return None

    def __call__(self, events: Any) -> Array:
        return (
            self.accepts(Sample([events]))[0]
            if np.isscalar(events)
            else self.accepts(Sample(events))
        )

    def __or__(self, other: Any) -> Acceptance:
        return _Joined("or", self, as_acceptance(other))

    def __and__(self, other: Any) -> Acceptance:
        return _Joined("and", self, as_acceptance(other))

    def __invert__(self) -> Acceptance:
        return _Joined("not", self, self)


@dataclass(frozen=True, repr=False)
class Cut(Acceptance):
    """Accepts low ≤ x ≤ high in one `column`, by its name or number.

    >>> region = Cut(high=-1) | Cut(2, 3)
    >>> region, region([-2, 0, 2.5])
    ((x ≤ -1 or 2 ≤ x ≤ 3), array([ True, False,  True]))
    """

    low: float = -math.inf
    high: float = math.inf
    column: str | int = 0

    def __post_init__(self) -> None:
        if (
            not all(isinstance(end, int | float | np.number) for end in (self.low, self.high))
            or not self.low <= self.high
        ):
            raise InputError(
                f"Cut(low={self.low!r}, high={self.high!r}) needs numbers, with low ≤ high."
            )

    def accepts(self, sample: Sample) -> Array:
        names, column = sample.names, self.column
        if sample.columns is None and len(names) == 1 and isinstance(column, str):
            column = 0  # plain numbers, such as a classifier's scores, need no name
        numbered: dict[object, str] = dict(enumerate(names))
        values = sample.values[:, names.index(numbered.get(column) or required_name(column, names))]
        return np.asarray((values >= self.low) & (values <= self.high))

    def edges(self) -> list[float]:
        return [self.low, self.high]

    def __repr__(self) -> str:
        name = self.column if isinstance(self.column, str) else f"x{self.column or ''}"
        return (
            f"{self.low:.12g} ≤ " * (self.low > -math.inf)
            + name
            + f" ≤ {self.high:.12g}" * (self.high < math.inf)
        )


@dataclass(frozen=True, repr=False)
class _Joined(Acceptance):
    word: str
    first: Acceptance
    second: Acceptance

    def accepts(self, sample: Sample) -> Array:
        first = self.first.accepts(sample)
        if self.word == "not":
            return ~first
        return (
            first | self.second.accepts(sample)
            if self.word == "or"
            else first & self.second.accepts(sample)
        )

    def edges(self) -> list[float] | None:
        first, second = self.first.edges(), self.second.edges()
        return None if first is None or second is None else first + second

    def __repr__(self) -> str:
        return (
            f"not {self.first!r}"
            if self.word == "not"
            else f"({self.first!r} {self.word} {self.second!r})"
        )


@dataclass(frozen=True, repr=False)
class Threshold(Acceptance):
    """Accepts where a score of (n, D) points is at least `level`."""

    name: str
    score: Callable[[Floats], Floats]
    level: float
    dimensions: int
    columns: tuple[str, ...] | None = None

    def accepts(self, sample: Sample) -> Array:
        return np.asarray(
            self.score(as_points(sample, self.dimensions, self.columns)) >= self.level
        )

    def __repr__(self) -> str:
        return f"{self.name} ≥ {self.level:.6g}"


class _Named(np.ndarray[Any, np.dtype[np.float64]]):
    """An array of events that also gives its columns by name."""

    table: dict[str, Array]

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return self.table[required_name(key, self.table)]
        return np.asarray(self)[key]


@dataclass(frozen=True, repr=False)
class _Function(Acceptance):
    function: Callable[[Floats], Any]

    def accepts(self, sample: Sample) -> Array:
        events = as_argument(sample.values).view(_Named)
        events.table = sample.table
        flags = one_for_each(self.function(events), len(sample), "the region")
        if not np.isin(flags, (0, 1)).all():
            raise InputError(
                "the region must return True or False; for a score, compare it with a cut."
            )
        return flags > 0

    def __repr__(self) -> str:
        return f"function {getattr(self.function, '__name__', '')}"


def as_acceptance(region: Any) -> Acceptance:
    if not callable(region):
        raise InputError(f"region={region!r} must be an fs.Cut, or a function that accepts events.")
    return region if isinstance(region, Acceptance) else _Function(region)
