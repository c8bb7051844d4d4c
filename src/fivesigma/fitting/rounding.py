"""Events that were stored to a step, each of which stands for its whole cell."""

import copy
import itertools
from typing import Self

import numpy as np
from numpy.polynomial import legendre
from scipy import linalg, special

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.rounding import Grid
from fivesigma.core.sample import Sample
from fivesigma.fitting.domains import Box, Integers, Region
from fivesigma.fitting.model import Model
from fivesigma.fitting.rates import BinRates, EventRates, Rates, Rules

Grids = list[Grid | None]

# In ln L: by how much the events must favour moving an edge.
_EVIDENCE = 1.5


def coarse_grids(sample: Sample, domain: Box) -> Grids:
    """Of the columns whose rounding could move a fit by a tenth of an error."""
    if isinstance(domain, Integers):
        return [None]
    enough = 10 + 0.1 * len(sample) ** 0.5
    stride, grids = max(1, int(enough / 30)), Grids()
    for column in sample.values.T:
        glance, run = np.sort(column[::stride]), int(enough / stride / 3)
        grid = Grid.of(column) if (glance[run:] == glance[:-run]).any() else None
        grids.append(grid if grid is not None and grid.counts.max() > enough else None)
    return grids


def on_steps(points: Floats, grids: Grids) -> Floats:
    """With any finer values rounded like the rest of their column."""
    if not any(grid and grid.is_mixed for grid in grids):
        return points
    pairs = zip(grids, points.T, strict=True)
    return np.column_stack([x if grid is None else grid.own(x) for grid, x in pairs])


def with_cut_edges(model: Model, sample: Sample, grids: Grids) -> Model:
    """With each edge of the domain where the true values were cut.

    A step that an edge divides holds only its share if the cut came before the rounding. If it
    came after, the step holds all its events or none. The count there tells which.
    """
    if type(model.domain) not in (Box, Region):
        return model
    limits, points = model.domain.limits.copy(), on_steps(sample.values, grids)
    weights = np.ones(len(sample)) if sample.weights is None else np.asarray(sample.weights)
    weights = weights * (weights.sum() / (weights @ weights))
    for (axis, grid), (side, inwards) in itertools.product(enumerate(grids), ((0, 1), (1, -1))):
        if grid is None or not np.isfinite(edge := limits[axis, side]):
            continue
        value = grid.rounded(np.array([edge]))
        outer, inner = (float(end[0]) for end in grid.cells(value)[::inwards])
        step, x = inner - outer, (points[:, axis] - inner) / (inner - outer)
        if not 0.01 < (inner - edge) / step < 0.99:
            continue
        counts = weights[x < 0].sum(), weights[(x > 0) & (x < 1)].sum()
        own, beside = slab_shares(model, axis, np.array([edge, inner, inner + step]))
        ends = [edge, outer, inner]
        shares = np.array([own, own * step / (inner - edge), 0.0 if not (x < 0).any() else np.nan])
        limits[axis, side] = ends[likeliest(shares, beside, *counts)]
    return model if np.array_equal(limits, model.domain.limits) else model.between(limits)


def slab_shares(model: Model, axis: int, edges: Floats) -> Floats:
    """Between rising or falling edges along one axis, relative to each other."""
    bounds, order = (
        np.tile(model.domain.limits, (len(edges) - 1, 1, 1)),
        1 if edges[0] < edges[-1] else -1,
    )
    bounds[:, axis] = list(itertools.pairwise(edges[::order]))
    return BinRates(model, bounds, 1e4).shares(model.theta)[::order]


def likeliest(
    shares: Floats, beside: float, count: float, count_beside: float, evidence: float = _EVIDENCE
) -> int:
    """Which of an end bin's possible shares fits its count. In doubt it is the first."""
    with np.errstate(all="ignore"):
        parts = shares / (shares + beside)
        logs = special.xlogy(max(count, 0), parts) + special.xlog1py(max(count_beside, 0), -parts)
    logs[0] += evidence
    return int(np.nan_to_num(logs, nan=-np.inf).argmax())


def rounding_notes(names: tuple[str, ...], grids: Grids, given: Box, used: Box) -> tuple[str, ...]:
    rounded = ", ".join(name for name, grid in zip(names, grids, strict=True) if grid)
    notes = [f"Taken as rounded to the nearest step: {rounded}."] * bool(rounded)
    if rounded and not np.array_equal(given.limits, used.limits):
        notes.append(f"The events were cut after rounding, so their true values span {used!r}.")
    return tuple(notes)


class RoundedRates(EventRates):
    """Each event's rate is the mean over its cell."""

    def __init__(self, model: Model, points: Floats, grids: Grids) -> None:
        self.points, self.grids = points, grids
        points = on_steps(points, grids)
        if len(grids) == 1:
            distinct, slots = np.unique(points[:, 0], return_inverse=True)
        else:
            distinct, slots = np.unique(points, axis=0, return_inverse=True)
        pairs = zip(grids, distinct.reshape(-1, len(grids)).T, strict=True)
        cells = np.stack([(x, x) if grid is None else grid.cells(x) for grid, x in pairs], axis=-1)
        low, high = cells.clip(*model.domain.limits.T)
        build = _along_line if len(grids) == 1 else _on_nodes
        self._parts, self._weights, rows = build(model, low, high, len(points))
        self._slots = rows[slots]
        Rates.__init__(self, model, self._parts.rules, len(points))

    def _evaluated(self, k: int, values: Floats) -> tuple[Floats, Floats]:
        rates, at_nodes = self._parts._evaluated(k, values)
        return (rates.reshape(self._weights.shape) * self._weights).sum(axis=1)[
            self._slots
        ], at_nodes

    def _with(self, rules: Rules) -> Self:
        other = copy.copy(self)
        other._parts = self._parts._with(rules)
        Rates.__init__(other, self.model, rules, self.events)
        return other

    def _hints(self, k: int, theta: Floats) -> None:
        return None

    def on(self, points: Floats) -> Self:
        pairs = zip(self.grids, points.T, strict=True)
        rounded = np.column_stack([x if grid is None else grid.rounded(x) for grid, x in pairs])
        return type(self)(self.model, rounded, self.grids)


def _along_line(
    model: Model, low: Floats, high: Floats, events: int
) -> tuple[Rates, Floats, Indices]:
    """The cells and the gaps between them are bins, which are integrated as finely as need be."""
    low, high = low[:, 0], high[:, 0]
    is_apart = low[1:] - high[:-1] > 1e-3 * (high - low)[1:]
    edges = np.unique(np.concatenate([model.domain.limits[0], low[:1], low[1:][is_apart], high]))
    rates = BinRates(model, np.column_stack([edges[:-1], edges[1:]])[:, None], events)
    return rates, 1 / np.diff(edges)[:, None], (np.searchsorted(edges, high) - 1).clip(0)


def _on_nodes(
    model: Model, low: Floats, high: Floats, events: int
) -> tuple[Rates, Floats, Indices]:
    """Gauss's rule in each cell: of degree 5 for up to two rounded variables, and else 3."""
    axes = np.flatnonzero((high > low).any(axis=0))
    if len(axes) <= 2:
        roots, line = legendre.leggauss(3)
        pattern = np.array(list(itertools.product(roots, repeat=len(axes))))
        shares = np.prod(list(itertools.product(line, repeat=len(axes))), axis=1)
    else:
        signs = linalg.hadamard(1 << (len(axes) - 1).bit_length())[:, : len(axes)]
        pattern, shares = np.vstack([signs, -signs]) / 3**0.5, np.ones(2 * len(signs))
    offsets = np.zeros((len(pattern), low.shape[1]))
    offsets[:, axes] = pattern
    nodes = low[:, None] + (high - low)[:, None] * (offsets + 1) / 2
    is_inside = model.domain.contains(nodes.reshape(-1, low.shape[1])).reshape(nodes.shape[:2])
    is_inside[~is_inside.any(axis=1)] = True
    weights = shares * is_inside
    rates = EventRates(model, nodes.reshape(-1, low.shape[1]))
    return rates, weights / weights.sum(axis=1, keepdims=True), np.arange(len(low))
