"""Statistics that see the events only through the cell that each lies in.

A cell is a bin, a category, or one distinct value of a variable. Its charge q is the share of
sample a in it less that of b, times √(n_a n_b/N) in effective sizes.
"""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices, slices
from fivesigma.core.jit import jit
from fivesigma.core.threads import threaded_map
from fivesigma.null.statistic import Operator, Statistic, Terms
from fivesigma.twosample.design import Design, add_charges
from fivesigma.twosample.influence import Influence

_CHARGES_PER_TASK = 1 << 17
# With this many groups in no more cells than this, the null comes from the cells' covariance.
_MANY_GROUPS, MOST_CORRELATED_CELLS = 10_000, 1000


class Entries(NamedTuple):
    """What each unit puts in each cell, ordered by unit and then by cell."""

    units: Indices
    cells: Indices
    charges: Floats
    before: Floats  # the unit's charge in earlier cells


class BinnedStatistic(Statistic):
    def __init__(self, design: Design, cells: Indices, count: int) -> None:
        self.design, self.labels, self.cells, self.count = design, design.labels, cells, count
        self.cost = 1.5 * len(cells) + 3.0 * count
        first, second = design.effective_sizes
        self.effective_size = first * second / (first + second)
        if design.is_plain:
            self.amplitudes = np.broadcast_to(1 / math.sqrt(len(cells)), len(cells))
        else:
            self.amplitudes = design.amplitudes * math.sqrt(2 * self.effective_size)

    def sums(self, values: Floats) -> Floats:
        return np.bincount(self.cells, values, self.count).astype(float, copy=False)

    def column_sums(self, values: Floats) -> Floats:
        """Shape (columns, cells)."""
        return np.array([self.sums(column) for column in values.T])

    @cached_property
    def influence(self) -> Influence | None:
        """With its response in these units."""
        if (given := self.design.influence) is None:
            return None
        return Influence(given.response * math.sqrt(2 * self.effective_size), given.causes)

    @cached_property
    def _cell_response(self) -> Floats:
        assert self.influence is not None
        return self.column_sums(self.influence.response)

    @cached_property
    def measure(self) -> Floats:
        """Each cell's share of the pooled events. With negative weights it may be negative."""
        if self.design.is_plain:
            return np.bincount(self.cells, minlength=self.count) / len(self.cells)
        return self.sums(self.design.measure)

    @cached_property
    def variances(self) -> Floats:
        """Of each cell's charge, before centring."""
        return self.measure if self.design.is_plain else self.sums(self.amplitudes**2)

    @cached_property
    def squared_variances(self) -> Floats:
        """The sum of the squares of its events' variances."""
        if self.design.is_plain:
            return self.measure / len(self.cells)
        return self.sums(np.square(self.amplitudes**2))

    @cached_property
    def observed_charges(self) -> Floats:
        return np.asarray(self.charges(self.labels.observed[None])[0])

    def charges(self, states: Array) -> Floats:
        """Shape (draws, cells). Each row sums to zero."""
        out: Floats = np.zeros((len(states), self.count))
        labels = self.labels
        if self.design.is_plain:
            _count(states, self.cells, out)
            return self._of_counts(out)
        add_charges(states, self._units, self.amplitudes, labels.mean, self.cells, out)
        out -= out.sum(axis=1, keepdims=True) * self.measure
        out /= labels.deviation
        if self.influence is not None:
            out -= (
                self.design.standardised(states).T @ self.influence.causes
            ) @ self._cell_response
        return out

    def _of_counts(self, counts: Floats) -> Floats:
        counts -= self.measure * (self.labels.mean * self.labels.size)
        counts *= self.amplitudes[0] / self.labels.deviation
        return counts

    def drawn(self, key: np.uint64, draws: slice) -> Floats:
        size = self.labels.size
        if not self.design.is_plain or size < 20_000 + 200 * self.count:
            return super().drawn(key, draws)
        # Full cells: drawing their counts is far quicker than labelling every event.
        totals, marked = np.rint(self.measure * size).astype(int), round(self.labels.mean * size)
        streams = (np.random.default_rng([int(key), i]) for i in range(draws.start, draws.stop))
        counts = np.array(
            [rng.multivariate_hypergeometric(totals, marked) for rng in streams], float
        )
        return np.asarray(self.of_charges(self._of_counts(counts))[:, None] - self.offset)

    @cached_property
    def _units(self) -> Indices:
        return self.design.units

    @cached_property
    def entries(self) -> Entries:
        if (groups := self.design.groups) is None:
            return Entries(self._units, self.cells, self.amplitudes, np.zeros(len(self.cells)))
        keys, slots = np.unique(groups * np.int64(self.count) + self.cells, return_inverse=True)
        units, charges = keys // self.count, np.bincount(slots, self.amplitudes).astype(float)
        before = np.cumsum(charges) - charges
        before -= before[np.searchsorted(units, units)]
        return Entries(units, keys % self.count, charges, before)

    def flip_deviations(self, is_cumulative: bool) -> Floats:
        """Of each cell's charge under sign flips, or of its running sum; never too small."""
        units, cells, charges, before = self.entries
        totals = np.bincount(units, charges)
        own = np.bincount(cells, charges * (charges + 2 * is_cumulative * before), self.count)
        sums = np.vstack(
            [own, np.bincount(cells, charges * totals[units], self.count), self.measure]
        )
        if self.influence is not None:
            sums = np.vstack([sums, self._cell_response])
        own, crossed, shares, *response = np.cumsum(sums, axis=1) if is_cumulative else sums
        deviations = np.sqrt((own - 2 * shares * crossed + shares**2 * (totals @ totals)).clip(0))
        if self.influence is not None:
            causes, moved = self.influence.causes, np.array(response)
            deviations += np.sqrt((moved * (causes.T @ causes @ moved)).sum(axis=0).clip(0))
        return np.asarray(deviations.clip(1e-100))

    @abstractmethod
    def of_charges(self, charges: Floats) -> Floats:
        """The reported statistic, for each row."""

    def of_states(self, states: Array) -> Floats:
        return self.of_charges(self.charges(states))

    def evaluate(self, states: Array) -> Floats:
        parts = slices(len(states), _CHARGES_PER_TASK * 8 // (8 * self.count + len(self.cells)) + 1)
        values = threaded_map(lambda part: self.of_states(states[part]), parts, "Resampling")
        return np.asarray(np.concatenate(list(values))[:, None] - self.offset)


class BinnedForm(BinnedStatistic):
    """qᵀKq. It is evaluated less the mean of its diagonal terms, which is its null mean."""

    @abstractmethod
    def kernel(self, charges: Floats) -> Floats:
        """K applied to each row."""

    @abstractmethod
    def kernel_diagonal(self) -> Floats: ...

    def across_cells(self, entries: Entries) -> Floats | float:
        """For each unit, Σ qKq over its pairs of entries in different cells."""
        return 0.0

    def of_charges(self, charges: Floats) -> Floats:
        return np.asarray(np.vecdot(charges, self.kernel(charges)))

    def centred(self, charges: Floats) -> Floats:
        """K̃, centred on the pooled events, applied to each row."""
        fields = self.kernel(charges - charges.sum(axis=1, keepdims=True) * self.measure)
        fields -= (fields @ self.measure)[:, None]
        return fields

    @cached_property
    def diagonal(self) -> Floats:
        """Of K̃."""
        means = self.kernel(self.measure[None])[0]
        return np.asarray(self.kernel_diagonal() - 2 * means + means @ self.measure)

    @cached_property
    def own(self) -> Floats:
        """Each unit's form with itself, which no flip changes."""
        if self.design.groups is None:
            return np.asarray(self.amplitudes**2 * self.diagonal[self.cells])
        units, cells, charges, _ = self.entries
        means, totals = self.kernel(self.measure[None])[0], np.bincount(units, charges)
        raw = np.bincount(units, charges**2 * self.kernel_diagonal()[cells])
        centring = totals * (means @ self.measure) - 2 * np.bincount(units, charges * means[cells])
        return np.asarray(raw + self.across_cells(self.entries) + totals * centring)

    @cached_property
    def offset(self) -> float:  # type: ignore[override]
        size = self.labels.size
        mean = float(
            self.variances @ self.diagonal if self.design.groups is None else self.own.sum()
        )
        if self.influence is not None:
            mean += self.influence.mean_shift(self._at_events, self.amplitudes, self.design.groups)
        return mean * (size / (size - 1) if self.design.is_plain else 1)

    def _at_events(self, charges: Floats) -> Floats:
        """K̃ applied to columns of the events' charges."""
        return np.asarray(self.centred(self.column_sums(charges)).T[self.cells])

    def terms(self, member: int) -> Terms:
        field = self.centred(self.observed_charges[None])[0][self.cells]
        own = self.diagonal[self.cells] * self.amplitudes
        terms = self.design.terms(field - own)
        if self.design.groups is None:
            return terms
        within = self.own - self.design.unit_sums(self.amplitudes * own)
        return replace(terms, values=terms.values - within)

    @property
    def may_merge(self) -> bool:
        """Whether cells can stand for the events in the null."""
        is_few = self.design.groups is not None and self.labels.size < _MANY_GROUPS
        return self.influence is None and not is_few

    def operator(self, member: int, coarse: bool = False) -> Operator | None:
        is_small = self.design.groups is None or self.count <= MOST_CORRELATED_CELLS
        if coarse and self.may_merge and is_small and 2 * self.count < self.labels.size:
            return self.on_cells()
        return self._on_units()

    def on_cells(self) -> Operator:
        variances, squares, root = self.variances, self.squared_variances, None
        if self.design.groups is not None:
            _, cells, charges, _ = self.entries
            variances, squares = (
                np.bincount(cells, charges**k, self.count).astype(float) for k in (2, 4)
            )
            root = self._root_of_covariance()
        roots, units = np.sqrt(variances), np.maximum(variances**2 / squares.clip(1e-300), 1.0)
        own = variances * self.diagonal / units

        def scaled(rows: Floats) -> Floats:
            return rows * roots if root is None else rows @ root

        def apply(vectors: Floats) -> Floats:
            return np.asarray(scaled(self.centred(scaled(vectors.T))).T - own[:, None] * vectors)

        return Operator(apply, units, np.abs(own), 1e-9, noise=1e-4)

    def _root_of_covariance(self) -> Floats:
        """Of the cells' charges, which groups correlate."""
        from scipy import sparse

        units, cells, charges, _ = self.entries
        table = sparse.csr_array((charges, (units, cells)), (self.labels.size, self.count))
        values, vectors = np.linalg.eigh((table.T @ table).toarray())
        return np.asarray(vectors * np.sqrt(values.clip(0)) @ vectors.T)

    def _on_units(self) -> Operator:
        design, influence, own = self.design, self.influence, self.own

        def apply(vectors: Floats) -> Floats:
            charges = self.amplitudes[:, None] * vectors[self._units]
            fields = self._at_events(charges - (influence.taken(vectors) if influence else 0))
            products = np.array([design.unit_sums(self.amplitudes * f) for f in fields.T]).T
            products -= own[:, None] * vectors
            return np.asarray(products - (influence.returned(fields) if influence else 0))

        return Operator(apply, np.ones(len(own)), np.abs(own), 1e-9)


@jit
def _count(states: Array, cells: Indices, out: Floats) -> None:
    for draw in range(len(states)):
        state, counts = states[draw], out[draw]
        for i in range(len(cells)):
            counts[np.uint64(cells[i])] += state[i]
