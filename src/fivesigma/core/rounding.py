"""Columns that were stored with few digits, and so have ties that no model has."""

from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.lattices import coarser_part

# A column with no more distinct values than this is discrete, which is no accident of storage.
MAX_DISCRETE_VALUES = 20
_FEWEST_TIES, _FEWEST_STEPS = 3, 4
# A step is the smallest of this many gaps on one side, so that it may change with the decade.
_WINDOW = 16
# A value is a spike if it occurs this many times as often as those beside it.
_SPIKE = 10
_GOLDEN = 0.6180339887498949


def distinct_values(ordered: Floats) -> tuple[Floats, Indices]:
    """Of a sorted column, and how often each occurs."""
    if (is_new := ordered[1:] != ordered[:-1]).all():
        return ordered, np.broadcast_to(1, len(ordered))
    starts = np.append(0, np.flatnonzero(is_new) + 1)
    return ordered[starts], np.diff(starts, append=len(ordered))


def is_spike(counts: Indices) -> Array:
    """For how often each of a column's rising values occurs."""
    beside = np.maximum(np.append(counts[1:], 1), np.append(1, counts[:-1]))
    return np.asarray(counts >= _SPIKE * beside)


def glance(values: Floats) -> Floats:
    """Enough to show ties where a twentieth of the events have one."""
    return values[:: max(1, int(len(values) ** 0.5 / 10))]


@dataclass(frozen=True)
class Grid:
    """A column's distinct values, and the steps of its rounding below and above each."""

    values: Floats
    counts: Indices
    steps: Floats  # one more than the values
    is_mixed: bool = False  # the column has finer values too, which `own` rounds

    @classmethod
    def of(cls, column: Floats) -> Grid | None:
        seen = glance(column)
        if len(seen) - len(np.unique(seen)) < _FEWEST_TIES:
            return None
        values, counts = np.unique(column, return_counts=True)
        if (is_coarse := coarser_part(values, counts)) is not None:
            values, counts = values[is_coarse], counts[is_coarse]
        if len(values) <= _FEWEST_STEPS:
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = np.diff(values)
            padded = np.pad(gaps, _WINDOW - 1, constant_values=np.inf)
            smallest = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW).min(axis=1)
            sides = smallest[: len(gaps)], smallest[_WINDOW - 1 :]
            multiples = gaps / np.minimum(*sides)
        multiples = multiples[multiples < 8]
        if not len(multiples) or np.mean(np.abs(multiples - multiples.round()) < 0.1) < 0.8:
            return None  # the ties are copies, or a spike
        fine, coarse = np.minimum(*sides), np.maximum(*sides)
        # Among sparse events, or beside a sentinel, a wide gap is no wide step.
        is_step = (counts[1:] + counts[:-1] > 4) & (coarse / 11 < fine)
        steps = np.where(is_step, coarse, fine)
        return cls(values, counts, np.pad(steps, 1, mode="edge"), is_coarse is not None)

    def own(self, column: Floats) -> Floats:
        """The column on its steps. Values midway between two go up and down in turn."""
        if not self.is_mixed:
            return column
        nudges = np.resize([1e-3, -1e-3], len(column)) * self.steps.min()
        return self.rounded(column + nudges)

    def _nearest(self, x: Floats) -> Indices:
        return np.searchsorted(self.values[:-1] / 2 + self.values[1:] / 2, x)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """What each of the column's own values stands for."""
        slots = self._nearest(x := self.own(x))
        return x - self.steps[slots] / 2, x + self.steps[slots + 1] / 2

    def spread(self, x: Floats) -> Floats:
        """The column's own values, evenly over their cells. Spikes stay."""
        low, high = self.cells(x)
        moved = low + (high - low) * (_GOLDEN * np.arange(1, len(x) + 1) % 1)
        return np.where(is_spike(self.counts)[self._nearest(x)], x, moved)

    def rounded(self, x: Floats) -> Floats:
        slots = self._nearest(x)
        origins = self.values[slots]
        steps = self.steps[slots + (x > origins)]
        rounded = origins + steps * np.round((x - origins) / steps)
        # A value that the column has must come out as that very number, or they would not tie.
        known = self.values[self._nearest(rounded)]
        return np.where(np.abs(known - rounded) < 0.1 * steps, known, rounded)
