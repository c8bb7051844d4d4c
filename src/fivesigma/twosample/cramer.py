"""Cramér–von Mises, Anderson–Darling and Watson: the squared gap, summed over the events."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.jit import jit
from fivesigma.null.statistic import Operator
from fivesigma.twosample.binned import MOST_CORRELATED_CELLS, BinnedForm, Entries
from fivesigma.twosample.design import Design

Variant = Literal["cvm", "ad", "watson"]

_COARSE_CELLS = 600


class Cramer(BinnedForm):
    def __init__(self, design: Design, cells: Indices, count: int, variant: Variant) -> None:
        super().__init__(design, cells, count)
        self._variant = variant

    @cached_property
    def _weights(self) -> Floats:
        """Of the squared gap at the end of each cell. Never negative, whatever the events' are."""
        shares = self.measure
        if not self.design.is_plain:
            shares = self.sums(np.abs(self.design.measure))
            shares /= shares.sum()
        return _tail_weights(shares) if self._variant == "ad" else shares

    @cached_property
    def _ties(self) -> Floats:
        """The mean and variance of how far short of its cell's end an event's gap falls.

        Tied events cross their cell's step evenly, so a tie inside one sample changes nothing.
        Anderson–Darling, as Scholz and Stephens define it, takes them all at the end.
        """
        if self._variant == "ad" or self.count == len(self.cells):
            return np.broadcast_to(0.0, (2, self.count))
        return _crossing(np.bincount(self.cells, minlength=self.count).astype(float))

    @property
    def _has_shortcuts(self) -> bool:
        return self.design.is_plain and (self._variant == "ad" or self.count == len(self.cells))

    def kernel(self, charges: Floats) -> Floats:
        lag, variance = self._ties
        gaps = np.cumsum(charges, axis=1) - lag * charges
        if self._variant == "watson":
            gaps -= (gaps @ self._weights)[:, None]
        gaps *= self._weights
        above = np.cumsum(gaps[:, ::-1], axis=1)[:, ::-1]
        return np.asarray(above - lag * gaps + self._weights * variance * charges)

    def _means(self) -> Floats:
        """K between a cell and any earlier one, before Watson's centring."""
        return np.asarray(np.cumsum(self._weights[::-1])[::-1] - self._weights * self._ties[0])

    def across_cells(self, entries: Entries) -> Floats:
        units, weighted = entries.units, entries.charges * self._means()[entries.cells]
        pairs = 2 * np.bincount(units, weighted * entries.before)
        if self._variant == "watson":
            pairs -= np.bincount(units, weighted) ** 2 - np.bincount(units, weighted**2)
        return np.asarray(pairs)

    def kernel_diagonal(self) -> Floats:
        (lag, variance), weights, mean = self._ties, self._weights, self._means()
        squares = mean + weights * (variance - lag * (1 - lag))
        return np.asarray(squares - mean**2 if self._variant == "watson" else squares)

    def of_states(self, states: Array) -> Floats:
        if not self._has_shortcuts:
            return super().of_states(states)
        total = round(self.labels.mean * self.labels.size)
        return _plain_squares(states, self.cells, total, self._weights, self._variant == "watson")

    @cached_property
    def offset(self) -> float:  # type: ignore[override]
        if not self._has_shortcuts:
            return super().offset
        size = self.labels.size
        return (
            _bridge_mean(self.measure, self._weights, self._variant == "watson") * size / (size - 1)
        )

    def operator(self, member: int, coarse: bool = False) -> Operator | None:
        fewest = 4 * _COARSE_CELLS if self.design.groups is None else MOST_CORRELATED_CELLS
        if not (coarse and self.may_merge and self.count > fewest):
            return super().operator(member, coarse)
        # Merge neighbouring cells: finely at the ends, to which Anderson–Darling gives weight.
        marks = np.sin(np.linspace(0, np.pi / 2, _COARSE_CELLS, endpoint=False)) ** 2
        starts = self.cells[(marks * len(self.cells)).astype(np.intp)]
        heavy = starts[1:][np.diff(starts) == 0]  # such ties get a cell to themselves
        starts = np.unique(np.concatenate([starts, heavy[heavy < self.count - 1] + 1]))
        merged = Cramer(self.design, self.cells, len(starts), self._variant)
        merged.measure, merged.variances, merged.squared_variances = (
            np.add.reduceat(values, starts)
            for values in (self.measure, self.variances, self.squared_variances)
        )
        if self.design.groups is not None:
            cells = np.searchsorted(starts, self.entries.cells, side="right") - 1
            merged.entries = self.entries._replace(cells=cells)
        merged._weights = np.add.reduceat(self._weights, starts)
        merged._ties = _crossing(
            np.diff(
                np.searchsorted(self.cells, np.append(starts, self.count).astype(self.cells.dtype))
            ).astype(float)
        )
        if self._variant == "ad":  # a heavy tie lies at the end, not across the cell
            at_end = self._weights[np.append(starts[1:], self.count) - 1]
            merged._ties *= 1 - at_end / np.maximum(merged._weights, 1e-300)
        return replace(merged.on_cells(), noise=1e-3)


def _crossing(counts: Floats) -> Floats:
    return np.stack([(1 - 1 / counts) / 2, (1 - 1 / counts**2) / 12])


@jit
def _tail_weights(shares: Floats) -> Floats:
    weights, below = np.zeros(len(shares)), 0.0
    for cell in range(len(shares) - 1):
        below += shares[cell]
        if 0 < below < 1 - 1e-10:
            weights[cell] = shares[cell] / (below * (1 - below))
    return weights


@jit
def _plain_squares(
    states: Array, cells: Indices, total: int, weights: Floats, is_circular: bool
) -> Floats:
    """The statistic straight from the labels, with the gap in whole numbers."""
    size = len(cells)
    out = np.empty(len(states))
    for draw in range(len(states)):
        state, height, mean, squares = states[draw], 0, 0.0, 0.0
        for i in range(size - 1):
            height += state[i] * size - total
            weighted = weights[np.uint32(cells[i])] * (height * (cells[i] != cells[i + 1]))
            mean += weighted
            squares += weighted * height
        out[draw] = (squares - is_circular * mean * mean) / (float(size) * total * (size - total))
    return out


@jit
def _bridge_mean(shares: Floats, weights: Floats, is_circular: bool) -> float:
    """The statistic's mean if the gap is a Brownian bridge, with covariance H_c(1 − H_d)."""
    below = earlier = total = 0.0
    for cell in range(len(shares)):
        below += shares[cell]
        own = weights[cell] * below
        total += (1 - below) * (own - is_circular * weights[cell] * (own + 2 * earlier))
        earlier += own
    return total
