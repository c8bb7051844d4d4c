"""Cramér–von Mises, Anderson–Darling and Watson: the squared gap, summed over the events."""

from dataclasses import replace
from functools import cached_property
from typing import Literal

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.jit import jit
from fivesigma.null.statistic import Operator
from fivesigma.twosample.binned import BinnedForm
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

    def kernel(self, charges: Floats) -> Floats:
        gaps = np.cumsum(charges, axis=1)
        if self._variant == "watson":
            gaps -= (gaps @ self._weights)[:, None]
        gaps *= self._weights
        return np.cumsum(gaps[:, ::-1], axis=1)[:, ::-1]

    def kernel_diagonal(self) -> Floats:
        above = np.cumsum(self._weights[::-1])[::-1]
        return above * (1 - above) if self._variant == "watson" else above

    def of_charges(self, charges: Floats) -> Floats:
        return _summed_squares(charges, self._weights, self._variant == "watson")

    def of_states(self, states: Array) -> Floats:
        if not self.design.is_plain:
            return super().of_states(states)
        total = round(self.labels.mean * self.labels.size)
        return _plain_squares(states, self.cells, total, self._weights, self._variant == "watson")

    @cached_property
    def offset(self) -> float:  # type: ignore[override]
        if not self.design.is_plain:
            return super().offset
        size = self.labels.size
        return (
            _bridge_mean(self.measure, self._weights, self._variant == "watson") * size / (size - 1)
        )

    def operator(self, member: int, coarse: bool = False) -> Operator | None:
        if self.design.groups is not None or not coarse or self.count < 4 * _COARSE_CELLS:
            return super().operator(member, coarse)
        # Merge neighbouring cells: finely at the ends, to which Anderson–Darling gives weight.
        marks = np.sin(np.linspace(0, np.pi / 2, _COARSE_CELLS, endpoint=False)) ** 2
        starts = np.unique(self.cells[(marks * len(self.cells)).astype(np.intp)])
        merged = Cramer(self.design, self.cells, len(starts), self._variant)
        merged.measure, merged.variances, merged.squared_variances = (
            np.add.reduceat(values, starts)
            for values in (self.measure, self.variances, self.squared_variances)
        )
        inside = np.add.reduceat(self._weights, starts)
        # The gap inside a merged cell lies between those at its ends; a heavy tie has only one.
        own = self._weights[np.append(starts[1:], self.count) - 1]
        merged._weights = own + (inside - own) / 2 + np.append((inside - own)[1:], 0.0) / 2
        return replace(merged.on_cells(), noise=1e-3)


@jit
def _tail_weights(shares: Floats) -> Floats:
    weights, below = np.zeros(len(shares)), 0.0
    for cell in range(len(shares) - 1):
        below += shares[cell]
        if 0 < below < 1 - 1e-10:
            weights[cell] = shares[cell] / (below * (1 - below))
    return weights


@jit
def _summed_squares(charges: Floats, weights: Floats, is_circular: bool) -> Floats:
    out = np.empty(len(charges))
    for draw in range(len(charges)):
        gap = mean = squares = 0.0
        for cell in range(len(weights)):
            gap += charges[draw, cell]
            mean += weights[cell] * gap
            squares += weights[cell] * gap * gap
        out[draw] = squares - is_circular * mean * mean
    return out


@jit
def _plain_squares(
    states: Array, cells: Indices, total: int, weights: Floats, is_circular: bool
) -> Floats:
    """The same straight from the labels, in whole numbers."""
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
