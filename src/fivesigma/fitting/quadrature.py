"""Integration rules: cells of the unit cube, halved until a density is resolved in each.

A rule is fixed while a fit runs, so that the integral is smooth in the parameters.
"""

import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np
from numpy.polynomial import legendre

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.binning import boxes_holding
from fivesigma.fitting.domains import Box

Density = Callable[[Floats], Floats]  # of (n, D) points; never negative

# By dimension: Gauss–Legendre nodes along an axis, and cells along it to start from.
_ORDERS = {1: 8, 2: 6, 3: 4}
_FIRST_CELLS = {1: 64, 2: 8, 3: 4}
_SOBOL_NODES = 128
_PROBES = {1: 1 << 16, 2: 1 << 17}
_MANY_PROBES = 1 << 16
_MAX_NODES = 1 << 20
_MAX_ROUNDS = 1100
# Of a cell, relative to its distance from the origin; and at the origin, which has more digits.
_THINNEST, _THINNEST_OF_ALL = 1e-13, 1e-290
# An integrable pole hides several times what its cell's nodes show, and the scores are large there.
_POLE = 10


@dataclass(frozen=True)
class _Pattern:
    nodes: Floats  # (G, D), in the unit cell
    weights: Floats
    roughness: Floats  # (G, 2 D): for each axis, the two polynomials that show what is unresolved


@cache
def _pattern(dimensions: int) -> _Pattern:
    if order := _ORDERS.get(dimensions):
        roots, line = legendre.leggauss(order)
        nodes = np.array(list(itertools.product(roots, repeat=dimensions)))
        weights = np.prod(list(itertools.product(line / 2, repeat=dimensions)), axis=1)
        degrees = [order - 2, order - 1]
    else:
        nodes = 2 * even_points(dimensions, _SOBOL_NODES) - 1
        weights, degrees = np.full(len(nodes), 1 / len(nodes)), [1, 2]
    polynomials = legendre.legvander(nodes, degrees[1])[..., degrees] * np.sqrt(
        2 * np.array(degrees) + 1
    )
    return _Pattern(
        (nodes + 1) / 2, weights, weights[:, None] * polynomials.reshape(len(nodes), -1)
    )


@cache
def even_points(dimensions: int, count: int) -> Floats:
    """In the unit cube. `count` is a power of two."""
    if dimensions == 1:
        return (np.arange(count)[:, None] + 0.5) / count
    from scipy.stats import qmc

    return qmc.Sobol(dimensions, seed=0).random(count)


class Rule:
    """`owners` tells which of the first cells, such as a histogram's bins, each cell lies in."""

    def __init__(self, chart: Box, lower: Floats, upper: Floats, owners: Indices) -> None:
        self.chart, self.lower, self.upper, self.owners = chart, lower, upper, owners
        self._pattern = pattern = _pattern(chart.dimensions)
        self.volumes: Floats = np.prod(upper - lower, axis=1)
        offsets = pattern.nodes[None]
        if chart.dimensions not in _ORDERS:  # shifted, so that the cells' errors cancel
            offsets = (offsets + np.random.default_rng(len(lower)).random(lower.shape)[:, None]) % 1
        unit = lower[:, None] + (upper - lower)[:, None] * offsets
        points, self._jacobians = chart.from_unit(unit.reshape(-1, chart.dimensions))
        self._offsets = offsets
        self._used: Array | slice = self._jacobians > 0 if chart.has_boundary else slice(None)
        self.points = np.ascontiguousarray(points[self._used])
        self.weights = (np.outer(self.volumes, pattern.weights).ravel() * self._jacobians)[
            self._used
        ]
        self.is_exhausted = False

    @classmethod
    def covering(cls, chart: Box, bounds: Floats | None = None) -> Rule:
        """Of the whole domain, or of boxes in it, shape (boxes, D, 2)."""
        lower: Floats = np.zeros((1, chart.dimensions))
        upper = lower + 1
        if bounds is not None:
            lower, upper = chart.to_unit(bounds[..., 0]), chart.to_unit(bounds[..., 1])
        owners = np.arange(len(lower))
        largest = 1.01 / _FIRST_CELLS.get(chart.dimensions, 1) / (1 if chart.is_finite else 4)
        while True:
            sides = upper - lower
            is_large = (sides.max(axis=1) > largest) | (sides.prod(axis=1) > 1.01 / 64)
            if not is_large.any():
                return cls(chart, lower, upper, owners)
            lower, upper, parents = _halved(chart, lower, upper, is_large, sides.argmax(axis=1))
            owners = owners[parents]

    @cached_property
    def node_owners(self) -> Indices:
        return np.asarray(np.repeat(self.owners, len(self._pattern.weights))[self._used])

    def table(self, values: Floats) -> Floats:
        """The integrand on the unit cube, shape (cells, nodes), from the density at `points`."""
        table = np.zeros(len(self._jacobians))
        table[self._used] = values
        return np.asarray((table * self._jacobians).reshape(len(self.lower), -1))

    def errors(self, table: Floats) -> Floats:
        """Of each cell's integral, along each axis. Cautious where the density is smooth."""
        cells, dimensions = self.lower.shape
        if dimensions not in _ORDERS:
            centred, along = table - table.mean(axis=1, keepdims=True), 2 * self._offsets - 1
            trends = sum(np.einsum("cg,cgd->cd", centred, along**k) ** 2 * k**3 for k in (1, 2))
            shares = trends / np.maximum(np.max(trends, axis=1, keepdims=True), 1e-300)
            return np.asarray(
                (self.volumes * table.std(axis=1) / table.shape[1] ** 0.6)[:, None] * shares
            )
        rough = np.abs(table @ self._pattern.roughness).reshape(cells, dimensions, 2).sum(axis=2)
        if dimensions > 1:  # Gauss's error goes as the square; one variable must interpolate too
            rough *= np.minimum(4 * rough / np.maximum(table.mean(axis=1), 1e-300)[:, None], 1) / 2
        if self.chart.has_boundary:
            rough += self._crossings * np.maximum(table.max(axis=1), table.mean())[:, None] / 15
        return np.asarray(rough * self.volumes[:, None])

    def error(self, values: Floats) -> float:
        """Relative, of the whole integral."""
        total, errors = float(self.weights @ values), self.errors(self.table(values))
        errors[self.is_thin] *= _POLE
        return float(np.linalg.norm(errors)) / total if 0 < total < np.inf else np.inf

    @cached_property
    def is_thin(self) -> Array:
        """Along which axes each cell cannot be halved, as its nodes would be the same numbers."""
        chart, sides = self.chart, self.upper - self.lower
        offsets = np.abs(chart.limits[:, 0]) / np.diff(chart.limits)[:, 0] if chart.is_finite else 0
        return np.asarray(sides < np.maximum(_THINNEST * (self.upper + offsets), _THINNEST_OF_ALL))

    @cached_property
    def _crossings(self) -> Floats:
        """The share of each cell's edges along each axis that the boundary cuts, seen or not."""
        cells, dimensions = self.lower.shape
        corners = np.array(list(itertools.product((1e-9, 1 - 1e-9), repeat=dimensions)))
        unit = self.lower[:, None] + (self.upper - self.lower)[:, None] * corners
        inside = self.chart.from_unit(unit.reshape(-1, dimensions))[1] > 0
        inside = inside.reshape(cells, *[2] * dimensions)
        cuts = [np.diff(inside, axis=axis + 1).reshape(cells, -1) for axis in range(dimensions)]
        return np.column_stack([each.mean(axis=1) for each in cuts])

    def locate(self, unit: Floats) -> Indices:
        """The cell of each point of one variable. Cells stay in the order of the first ones."""
        return (np.searchsorted(self.lower[:, 0], unit[:, 0], side="right") - 1).clip(0)


def adapted(rule: Rule, density: Density, tolerance: float, hints: Floats) -> Rule:
    """Refined until its relative error is below `tolerance`, or it has too many nodes.

    `hints` are points at which a peak too narrow for any grid may stand.
    """
    chart = rule.chart
    probes = even_points(chart.dimensions, _PROBES.get(chart.dimensions, _MANY_PROBES))
    probes = np.vstack([probes, chart.to_unit(hints)])
    heights, homes = on_unit_cube(chart, density, probes), _homes(rule, probes)
    table = rule.table(density(rule.points))
    for _ in range(_MAX_ROUNDS):
        errors, sides = rule.errors(table), rule.upper - rule.lower
        highest, lowest = table.max(axis=1), table.min(axis=1)
        # A probe well above all its cell's nodes has met a peak that they miss.
        excess = (
            heights
            - (highest + (highest - lowest) * 0.3 * chart.dimensions + 0.02 * highest)[homes]
        )
        is_missed = (excess > 0) & (homes >= 0)
        hidden = np.zeros(len(sides))
        np.maximum.at(hidden, homes[is_missed], excess[is_missed])
        errors[np.arange(len(sides)), sides.argmax(axis=1)] += (
            hidden * rule.volumes / table.shape[1]
        )
        is_kept = is_missed | (heights > highest[homes])
        probes, heights, homes = probes[is_kept], heights[is_kept], homes[is_kept]
        hopeless = np.linalg.norm(errors[rule.is_thin]) * _POLE
        errors[rule.is_thin] = 0
        squares = (errors**2).sum(axis=1)
        allowed = (tolerance * (rule.volumes @ table.mean(axis=1))) ** 2
        if squares.sum() <= allowed:
            if hopeless > allowed**0.5:
                break
            return rule
        order = np.argsort(-squares)
        count = 1 + np.searchsorted(np.cumsum(squares[order]), 0.9 * (squares.sum() - allowed / 2))
        if table.size + count * table.shape[1] > _MAX_NODES:
            break
        is_split, axes = np.isin(np.arange(len(order)), order[:count]), errors.argmax(axis=1)
        lower, upper, parents = _halved(chart, rule.lower, rule.upper, is_split, axes)
        first = np.searchsorted(parents, homes)
        in_upper = probes[np.arange(len(probes)), axes[homes]] >= upper[first, axes[homes]]
        homes = np.where(homes >= 0, first + (is_split[homes] & in_upper), -1)
        rule = Rule(chart, lower, upper, rule.owners[parents])
        table = rule.table(density(rule.points))
    exhausted = Rule(chart, rule.lower, rule.upper, rule.owners)
    exhausted.is_exhausted = True
    return exhausted


def on_unit_cube(chart: Box, density: Density, unit: Floats) -> Floats:
    points, values = chart.from_unit(unit)
    if chart.has_boundary:
        if (inside := values > 0).any():
            values[inside] *= density(points[inside])
        return values
    return values * density(points)


def _halved(
    chart: Box, lower: Floats, upper: Floats, is_split: Array, axes: Indices
) -> tuple[Floats, Floats, Indices]:
    """The cells in the same order, with two in place of each that is split; and their parents."""
    parents = np.repeat(np.arange(len(lower)), 1 + is_split)
    split = np.flatnonzero(is_split)
    first, along = split + np.arange(len(split)), axes[split]
    middles = chart.middles(lower[split, along], upper[split, along])
    lower, upper = lower[parents], upper[parents]
    upper[first, along] = lower[first + 1, along] = middles
    return lower, upper, parents


def _homes(rule: Rule, unit: Floats) -> Indices:
    """The cell of each point, or −1."""
    if unit.shape[1] == 1:
        cells, x = rule.locate(unit), unit[:, 0]
        return np.where((x < rule.lower[0, 0]) | (x > rule.upper[-1, 0]), -1, cells)
    return boxes_holding(unit, rule.lower, rule.upper)
