"""A density from a control sample."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.errors import InputError
from fivesigma.core.rounding import Grid, is_spike
from fivesigma.core.sample import effective_size
from fivesigma.core.threads import thread_count
from fivesigma.gof.ripley import unit_ball
from fivesigma.pairs.metric import metric_space

LogDensity = Callable[[Floats], Floats]  # of (n, D) points

MIN_EVENTS = 20
_EVENTS_PER_SLICE = 2000
# Whole numbers with more values than this are smoothed.
_MOST_COUNTS = 30


@dataclass(frozen=True)
class Atoms:
    """The values of one column that have a chance of their own: counts, or a spike as at 0."""

    values: Floats
    is_discrete: bool

    def codes(self, column: Floats) -> Indices:
        """Which each value is, or −1. A count that was never seen is taken for the nearest."""
        nearest = np.searchsorted(self.values[:-1] / 2 + self.values[1:] / 2, _single(column))
        return np.where(self.is_discrete | (self.values[nearest] == _single(column)), nearest, -1)


def find_atoms(samples: Sequence[Floats]) -> list[Atoms]:
    """For each column. Densities can be compared only if they share these."""
    atoms = []
    for columns in zip(*(points.T for points in samples), strict=True):
        each = [np.unique(column, return_counts=True) for column in columns]
        values = np.unique(np.concatenate([own for own, _ in each]))
        is_discrete = len(values) <= _MOST_COUNTS and not np.any(values % 1)
        if not is_discrete:
            values = np.concatenate(
                [own[is_spike(counts) | (len(own) == 1)] for own, counts in each]
            )
        atoms.append(Atoms(np.unique(_single(values)), is_discrete))
    return atoms


def _single(values: Floats) -> Floats:
    """So that a sentinel is the same in files of either precision."""
    return values.clip(-3e38, 3e38).astype(np.float32)


class Smoothed:
    """A log density that is nowhere zero: a value that was never seen is given half an event.

    Events are sorted by the atoms that they have, and each kind is smoothed in its other columns.
    """

    def __init__(self, points: Floats, shares: Floats, atoms: list[Atoms]) -> None:
        self._points, self._shares, self._atoms = points, shares, atoms
        self._size = effective_size(shares)
        if self._size < MIN_EVENTS:
            raise InputError(
                f"a density needs {MIN_EVENTS} effective events, and this sample has "
                f"{self._size:.3g}."
            )
        self._codes, self._parts = self._coded(points), dict[bytes, LogDensity]()

    def __call__(self, x: Floats) -> Floats:
        if not self._codes.shape[1]:
            return self._within(np.zeros(0, np.intp), np.ones(len(self._points), bool))(x)
        codes = np.vstack([self._codes, self._coded(x)])
        labels = np.zeros(len(codes), np.intp)
        for column in codes.T:
            labels = np.unique(labels * (column.max() + 2) + column, return_inverse=True)[1]
        known, asked = np.split(labels, [len(self._points)])
        masses = np.bincount(known, self._shares, labels.max() + 1)
        logs = np.log(masses.clip(0.5 / self._size))[asked]
        has_others = (codes[len(known) :] < 0).any(axis=1) | (codes.shape[1] < x.shape[1])
        for label in np.unique(asked[has_others]):
            rows = np.flatnonzero(asked == label)
            logs[rows] += self._within(codes[len(known) + rows[0]], known == label)(x[rows])
        return np.asarray(logs)

    def _coded(self, x: Floats) -> Indices:
        """For each column with atoms: which one, or −1."""
        codes = [
            atoms.codes(column)
            for column, atoms in zip(x.T, self._atoms, strict=True)
            if len(atoms.values)
        ]
        return np.array(codes, np.intp).reshape(-1, len(x)).T

    def _within(self, code: Indices, rows: Any) -> LogDensity:
        """Of the columns that have no atom, for one kind; a rare kind borrows from the others."""
        if code.tobytes() not in self._parts:
            is_free = np.array([not len(atoms.values) for atoms in self._atoms])
            is_free[~is_free] = code < 0
            alike = (self._codes[:, code < 0] < 0).all(axis=1)
            enough = (r for r in (rows, alike) if _is_enough(self._shares[r]))
            if (rows := next(enough, None)) is None:
                return _nothing
            smooth = _smooth(self._points[rows][:, is_free], self._shares[rows])
            self._parts[code.tobytes()] = partial(_of_columns, smooth, is_free)
        return self._parts[code.tobytes()]


def _is_enough(shares: Floats) -> bool:
    return bool(shares.sum() > 0 and effective_size(shares) >= MIN_EVENTS / 2)


def _nothing(x: Floats) -> Floats:
    return np.zeros(len(x))


def _of_columns(log_density: LogDensity, is_used: Any, x: Floats) -> Floats:
    return log_density(x[:, is_used])


def _smooth(points: Floats, shares: Floats) -> LogDensity:
    if not np.ptp(points, axis=0).any():
        return _nothing
    return (_Histogram if points.shape[1] == 1 else _Neighbours)(points, shares / shares.sum())


class _Histogram:
    """With finer bins in the tails, joined up; beyond the events it falls as 1/d²."""

    def __init__(self, points: Floats, shares: Floats) -> None:
        size = effective_size(shares)
        values, inverse = np.unique(points[:, 0], return_inverse=True)
        sums, sizes = (
            np.bincount(inverse, each).astype(float) for each in (shares, np.abs(shares))
        )
        levels = np.sin(np.linspace(0, np.pi / 2, int(2 * size**0.3) + 2)[1:-1]) ** 2
        cuts = np.searchsorted(np.cumsum(sizes), levels * sizes.sum()) + 1
        starts = np.unique(np.append(0, cuts[cuts < len(values)]))
        inner = (values[starts[1:] - 1] + values[starts[1:]]) / 2
        grid = Grid.of(points[:, 0])
        low, high = (values, values) if grid is None else grid.cells(values)
        self._edges = np.concatenate([low[:1], inner, high[-1:]])
        self._lengths, self._rarest = np.diff(self._edges), 0.5 / size
        self._logs = np.log(np.add.reduceat(sums, starts).clip(self._rarest) / self._lengths)
        totals = np.add.reduceat(sizes, starts).clip(1e-300)
        self._centres = np.add.reduceat(values * sizes, starts) / totals

    def __call__(self, x: Floats) -> Floats:
        out = np.interp(x[:, 0], self._centres, self._logs)
        for end, side in ((0, -1), (-1, 1)):
            beyond, length = side * (x[:, 0] - self._edges[end]), self._lengths[end]
            falls = 2 * np.log1p(beyond[beyond > 0] / length)
            out[beyond > 0] = np.log(self._rarest / length) - falls
        return np.asarray(out)


class _Neighbours:
    def __init__(self, points: Floats, shares: Floats) -> None:
        from scipy.spatial import KDTree

        size, names = effective_size(shares), ("",) * points.shape[1]
        self._scales = np.array(metric_space(points[:1], points[1:], "std", names).scales)
        self._scales[self._scales == 0] = 1.0
        spread, rng = points.copy(), np.random.default_rng(0)
        for column in spread.T:  # rounded values would all be at no distance
            if (grid := Grid.of(column)) is not None:
                column[:] = rng.uniform(*grid.cells(column))
        self._tree = KDTree(spread / self._scales, balanced_tree=False)
        self._shares, self._rarest = shares, 0.5 / size
        self._count = int(min(max(size**0.3 * len(points) / size, 5), 200, len(points) - 2))

    def __call__(self, x: Floats) -> Floats:
        count, dimensions = self._count, x.shape[1]
        found = self._tree.query(x / self._scales, count + 2, workers=thread_count())
        distances, rows = map(np.asarray, found)
        # An event of the sample must not count itself.
        first = (distances[:, 0] == 0).astype(int)
        kept = np.take_along_axis(self._shares[rows], first[:, None] + np.arange(count), 1)
        radii = distances[np.arange(len(x)), first + count].clip(1e-9)
        volumes = np.log(unit_ball(dimensions) * self._scales.prod()) + dimensions * np.log(radii)
        return np.asarray(np.log(kept.sum(axis=1).clip(self._rarest)) - volumes)


class Sliced:
    """Of the first column, in equally full slices of the second, interpolated between them."""

    def __init__(self, points: Floats, shares: Floats, atoms: list[Atoms]) -> None:
        count = int(np.clip(effective_size(shares) // _EVENTS_PER_SLICE, 1, 50))
        parts = np.array_split(np.argsort(points[:, 1]), count)
        self._centres = np.array([np.median(points[rows, 1]) for rows in parts])
        self._slices = [
            Smoothed(points[rows, :1], shares[rows] / shares[rows].sum(), atoms[:1])
            for rows in parts
        ]

    def __call__(self, x: Floats) -> Floats:
        place = np.interp(x[:, 1], self._centres, np.arange(len(self._slices)))
        out = np.zeros(len(x))
        for index, each in enumerate(self._slices):
            if (is_near := (part := 1 - np.abs(place - index)) > 0).any():
                out[is_near] += part[is_near] * np.exp(each(x[is_near, :1]))
        return np.asarray(np.log(out.clip(1e-300)))
