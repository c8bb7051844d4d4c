"""Columns that were stored with few digits, and so have ties that no model has."""

from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices

# A column with no more distinct values than this is discrete, which is no accident of storage.
MAX_DISCRETE_VALUES = 20
_FEWEST_TIES, _FEWEST_STEPS = 3, 4
# A step is the smallest of this many gaps on one side, so that it may change with the decade.
_WINDOW = 16
# A value is a spike if it occurs this many times as often as those beside it.
_SPIKE = 10
_GOLDEN = 0.6180339887498949


def is_spike(counts: Indices) -> Array:
    """For how often each of a column's rising values occurs."""
    beside = np.maximum(np.append(counts[1:], 1), np.append(1, counts[:-1]))
    return np.asarray(counts >= _SPIKE * beside)


def _glance(values: Floats) -> Floats:
    """Enough to show ties where a twentieth of the events have one."""
    return values[:: max(1, int(len(values) ** 0.5 / 10))]


@dataclass(frozen=True)
class Grid:
    """A column's distinct values, and the steps of its rounding below and above each."""

    values: Floats
    counts: Indices
    steps: Floats  # one more than the values

    @classmethod
    def of(cls, column: Floats) -> "Grid | None":
        glance = _glance(column)
        if len(glance) - len(np.unique(glance)) < _FEWEST_TIES:
            return None
        values, counts = np.unique(column, return_counts=True)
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
        return cls(values, counts, np.pad(steps, 1, mode="edge"))

    def _nearest(self, x: Floats) -> Indices:
        return np.searchsorted(self.values[:-1] / 2 + self.values[1:] / 2, x)

    def cells(self, x: Floats) -> tuple[Floats, Floats]:
        """What each of the column's own values stands for."""
        slots = self._nearest(x)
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
        return np.asarray(origins + steps * np.round((x - origins) / steps))


def same_precision(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """If one column was stored with fewer digits, and has ties, the other rounded likewise.

    Otherwise a test would find the ties, and report a difference that is none of physics.
    """
    x, y = _in_single_precision(x, y)
    if (rounded := _rounded_like(x, y)) is not None:
        return x, rounded
    return (x if (rounded := _rounded_like(y, x)) is None else rounded), y


def rounding_note(names: tuple[str, ...]) -> tuple[str, ...]:
    note = f"One sample has fewer digits, so the other was rounded alike, in: {', '.join(names)}."
    return (note,) * bool(names)


def _rounded_like(coarse: Floats, fine: Floats) -> Floats | None:
    if not _ties_differ(coarse, fine) or (grid := Grid.of(coarse)) is None:
        return None
    others, own = _glance(fine), Grid.of(fine)
    inside = others[(others > grid.values[0]) & (others < grid.values[-1])]
    inside = inside[~np.isin(inside, grid.values[is_spike(grid.counts)])]
    if len(grid.values) <= MAX_DISCRETE_VALUES or len(inside) < 20:
        return None
    nearest = grid.rounded(inside)
    steps = np.diff(grid.cells(nearest), axis=0)[0]
    is_finer = own is None or np.median(np.diff(own.cells(inside), axis=0) / steps) < 0.9
    if not is_finer or np.mean(np.abs(nearest - inside) > 0.05 * steps) < 0.2:
        return None
    return grid.rounded(fine if own is None else own.spread(fine))


def _ties_differ(first: Floats, second: Floats) -> bool:
    """A quick look: do the first's values tie with each other more than with the second's?"""
    values, counts = np.unique(_glance(first), return_counts=True)
    # The commonest may be a sentinel, or a spike that both samples share.
    counts[np.argsort(counts)[-2:]] = 0
    if not (pairs := float(counts @ (counts - 1))) or 2 * len(values) < MAX_DISCRETE_VALUES:
        return False
    others = _glance(second)
    slots = np.searchsorted(values, others).clip(0, len(values) - 1)
    shared = (counts[slots] * (values[slots] == others)).mean()
    return bool(shared < 0.7 * pairs / len(_glance(first)))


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
