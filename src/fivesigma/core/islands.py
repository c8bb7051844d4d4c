"""Sentinels and stray clusters: ranges of one variable that stand apart from its other values."""

from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.rounding import MAX_DISCRETE_VALUES, distinct_values, is_spike

_INNER_VALUES = 20
_FEWEST_EVENTS = 3
# More events than this beyond a gap are no strays: any test feels them.
_END_EVENTS = 200_000
_MOST = 4  # of each kind


@dataclass(frozen=True)
class Values:
    ordered: Floats

    @classmethod
    def of(cls, *columns: Floats) -> Values:
        pooled = np.concatenate(columns)
        pooled.sort()
        return cls(pooled)

    def count(self, low: float, high: float) -> int:
        return int(self.ordered.searchsorted(high, "right") - self.ordered.searchsorted(low))

    def detached(self, margin: float = 1.0) -> tuple[Floats, Floats]:
        """The first value past each wide gap, downwards and upwards, the innermost first."""
        ends = self.ordered[:_END_EVENTS], -self.ordered[::-1][:_END_EVENTS]
        below, above = (_detached_below(*distinct_values(end), margin) for end in ends)
        return below, -above

    def islands(self) -> list[tuple[float, float]]:
        """Closed ranges: detached ends, and single values that are far commoner than others."""
        below, above = self.detached()
        ranges = [(value, value) for value in self._common()]
        ranges += [(self.ordered[0], edge) for edge in below[:_MOST]]
        ranges += [(edge, self.ordered[-1]) for edge in above[:_MOST]]
        return sorted({(float(low), float(high)) for low, high in ranges})

    def _common(self) -> Floats:
        ordered = self.ordered
        if ordered[0] == ordered[-1] or not np.any(ordered[2:] == ordered[:-2]):
            return ordered[:0]
        distinct, counts = distinct_values(ordered)
        slots = np.flatnonzero(counts >= _FEWEST_EVENTS)
        if len(distinct) > MAX_DISCRETE_VALUES:
            spikes = slots[is_spike(counts)[slots]]
            ends = slots[(slots == 0) | (slots == len(counts) - 1)]
            slots = np.append(ends, spikes[np.argsort(-counts[spikes], kind="stable")[:_MOST]])
        return np.asarray(distinct[slots])

    def tails(self) -> list[tuple[float, float]]:
        """Closed ranges: the last 16, 64, 256, … events at either end."""
        sizes = 4 ** np.arange(2, len(self.ordered).bit_length() // 2)
        low, high = self.ordered[[0, -1]].tolist()
        lower = {(low, x) for x in self.ordered[sizes - 1].tolist()}
        return sorted(lower | {(x, high) for x in self.ordered[-sizes].tolist()})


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
