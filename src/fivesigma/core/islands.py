"""Sentinels and stray clusters: ranges of one variable that stand apart from its other values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.rounding import MAX_DISCRETE_VALUES, distinct_values, is_spike

_INNER_VALUES = 20
_FEWEST_EVENTS = 3
_MOST = 4  # of each kind


@dataclass(frozen=True)
class Values:
    """A column's distinct values, rising, and how often each occurs."""

    distinct: Floats
    counts: Indices

    @classmethod
    def of(cls, column: Floats) -> "Values":
        return cls(*distinct_values(np.sort(column)))

    def detached(self, margin: float = 1.0) -> tuple[Floats, Floats]:
        """The first value past each wide gap, downwards and upwards, the innermost first."""
        above = -_detached_below(-self.distinct[::-1], self.counts[::-1], margin)
        return _detached_below(self.distinct, self.counts, margin), above

    def islands(self) -> list[tuple[float, float]]:
        """Closed ranges: detached ends, and single values that are far commoner than others."""
        distinct, counts = self.distinct, self.counts
        slots = np.flatnonzero(counts >= _FEWEST_EVENTS)
        if len(slots) and len(distinct) > MAX_DISCRETE_VALUES:
            spikes = slots[is_spike(counts)[slots]]
            ends = slots[(slots == 0) | (slots == len(counts) - 1)]
            slots = np.append(ends, spikes[np.argsort(-counts[spikes], kind="stable")[:_MOST]])
        ranges = [(value, value) for value in distinct[slots if len(distinct) > 1 else []]]
        below, above = self.detached()
        ranges += [(distinct[0], edge) for edge in below[:_MOST]]
        ranges += [(edge, distinct[-1]) for edge in above[:_MOST]]
        return sorted({(float(low), float(high)) for low, high in ranges})

    def tails(self) -> list[tuple[float, float]]:
        """Closed ranges: the last 16, 64, 256, … events at either end."""
        total = int(self.below[-1])
        sizes = 4 ** np.arange(2, total.bit_length() // 2)
        lower = self.distinct[np.searchsorted(self.below, sizes) - 1]
        upper = self.distinct[np.searchsorted(self.below, total - sizes, side="right") - 1]
        low, high = float(self.distinct[0]), float(self.distinct[-1])
        return sorted({(low, x) for x in lower.tolist()} | {(x, high) for x in upper.tolist()})

    @cached_property
    def below(self) -> Indices:
        """The events below each value, and last of all their total."""
        return np.append(0, np.cumsum(self.counts))

    def count(self, low: float, high: float) -> int:
        first, last = (
            np.searchsorted(self.distinct, low),
            np.searchsorted(self.distinct, high, "right"),
        )
        return int(self.below[last] - self.below[first])


def _detached_below(distinct: Floats, counts: Indices, margin: float) -> Floats:
    """An exponential tail of scale λ leaves a gap of about λ/k inside its last k events.

    A gap is wide at 8 + 3 ln k times that, which one in a thousand such tails has anywhere.
    """
    size = len(distinct) - _INNER_VALUES - 1
    if size < 1:
        return np.zeros(0)
    beyond = np.cumsum(counts)
    with np.errstate(over="ignore", invalid="ignore"):
        gaps, spans = np.diff(distinct), distinct[-size:] - distinct[1 : size + 1]
        inner = beyond[-size - 1 : -1] - beyond[:size]
        slots = np.flatnonzero(gaps[:size] * inner > 11 * margin * spans)  # a quick upper limit
        slots = slots[beyond[slots] >= _FEWEST_EVENTS]
        expected = spans[slots] / (beyond[slots] * np.log1p(inner[slots] / beyond[slots]))
        steps = np.lib.stride_tricks.sliding_window_view(gaps, _INNER_VALUES)[slots + 1].min(axis=1)
        wide = margin * (8 + 3 * np.log(beyond[slots])) * np.maximum(expected, steps)
        return np.asarray(distinct[slots[gaps[slots] > wide]][::-1])
