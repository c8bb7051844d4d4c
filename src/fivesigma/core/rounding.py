"""Columns that were stored with few digits, and so have ties that no model has."""

from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Floats, Indices

_FEWEST_TIES = 3
# A step is the smallest of this many gaps on a side, so that it may change with the decade.
_WINDOW = 16
# With fewer distinct values than this a column is discrete, which is no accident of storage.
_FEWEST_VALUES = 30


def _glance(values: Floats) -> Floats:
    """Enough to show ties where a twentieth of the events have one."""
    return values[:: max(1, int(len(values) ** 0.5 / 10))]


@dataclass(frozen=True)
class Grid:
    """A column's distinct values, and the step to which each was rounded."""

    values: Floats
    steps: Floats

    @classmethod
    def of(cls, column: Floats) -> "Grid | None":
        glance = _glance(column)
        if len(glance) - len(np.unique(glance)) < _FEWEST_TIES:
            return None
        values, counts = np.unique(column, return_counts=True)
        if len(values) < 2:
            return None
        with np.errstate(over="ignore", invalid="ignore"):
            gaps = np.diff(values)
            padded = np.pad(gaps, _WINDOW, mode="reflect" if len(gaps) > 1 else "edge")
            smallest = np.lib.stride_tricks.sliding_window_view(padded, _WINDOW).min(axis=1)
            below, above = smallest[: len(values)], smallest[_WINDOW:]
            fine = np.minimum(below, above)
            multiples = gaps / fine[1:]
        multiples = multiples[multiples < 8]
        if not len(multiples) or np.mean(np.abs(multiples - multiples.round()) < 0.1) < 0.8:
            return None  # the ties are copies
        return cls(values, np.where(counts > 2, np.maximum(below, above), fine))

    def _nearest(self, x: Floats) -> Indices:
        return np.searchsorted(self.values[:-1] / 2 + self.values[1:] / 2, x)

    def steps_at(self, x: Floats) -> Floats:
        return self.steps[self._nearest(x)]

    def rounded(self, x: Floats) -> Floats:
        """Values half-way between two steps go up and down in turn."""
        nudges = np.where(np.arange(len(x)) % 2, 1e-3, -1e-3)
        slots = self._nearest(x + nudges * self.steps_at(x))
        origins, steps = self.values[slots], self.steps[slots]
        return np.asarray(origins + steps * np.round((x - origins) / steps + nudges))


def same_precision(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """If one column was stored with fewer digits, and has ties, the other rounded likewise.

    Otherwise a test would find the ties, and report a difference that is none of physics.
    """
    x, y = _in_single_precision(x, y)
    if (rounded := _rounded_like(x, y)) is not None:
        return x, rounded
    return (x if (rounded := _rounded_like(y, x)) is None else rounded), y


def _rounded_like(coarse: Floats, fine: Floats) -> Floats | None:
    values, counts = np.unique(_glance(coarse), return_counts=True)
    tied = float(counts @ (counts - 1)) / counts.sum() ** 2  # the chance that two events tie
    if len(values) < _FEWEST_VALUES or counts.sum() - len(values) < _FEWEST_TIES:
        return None
    others = _glance(fine)
    slots = np.searchsorted(values, others).clip(0, len(values) - 1)
    shared = (counts[slots] * (values[slots] == others)).mean() / counts.sum()
    if shared > 0.7 * tied or (grid := Grid.of(coarse)) is None:
        return None
    inside = others[(others > values[0]) & (others < values[-1])]
    is_off = np.abs(grid.rounded(inside) - inside) > 0.05 * grid.steps_at(inside)
    return grid.rounded(fine) if is_off.sum() > max(10, 0.4 * len(inside)) else None


def _in_single_precision(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Else 0.1 from a ROOT file and 0.1 from a CSV file would be two different values."""
    glances = [each[:: len(each) // 2048 + 1] for each in (x, y)]
    with np.errstate(over="ignore"):
        is_single = [bool(np.all(glance.astype(np.float32) == glance)) for glance in glances]
        if is_single[0] == is_single[1]:
            return x, y
        single, double = (glances[0], y) if is_single[0] else (glances[1], x)
        rounded = double.astype(np.float32).astype(float)
    values, counts = np.unique(single, return_counts=True)
    tied = values[(counts > 1) & (values % 1 != 0)]
    if (
        not np.isfinite(rounded).all()
        or not np.isin(rounded[:: len(rounded) // 2048 + 1], tied).any()
    ):
        return x, y
    return (x, rounded) if is_single[0] else (rounded, y)
