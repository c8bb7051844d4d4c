"""Putting pooled events into bins, chosen blind to the labels."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.jit import jit

BinsLike = int | ArrayLike | Sequence[int | ArrayLike]

MAX_BINS = 1_000_000


@dataclass(frozen=True)
class Bins:
    cells: Indices  # each event's bin, or −1 outside the edges
    bounds: Floats  # shape (bins, D, 2)
    shape: tuple[int, ...]


def find_bins(points: Floats, bins: BinsLike) -> Bins:
    """`points` has shape (D, N)."""
    dimensions = len(points)
    if not isinstance(bins, Sequence | np.ndarray) or isinstance(bins, str):
        return _equal_population(points, whole_number("bins", bins, 2, MAX_BINS))
    axes = per_axis(bins, dimensions)
    edges = [_edges(values, axis) for values, axis in zip(points, axes, strict=True)]
    shape = tuple(len(each) - 1 for each in edges)
    if math.prod(shape) > MAX_BINS:
        raise InputError(f"these are {math.prod(shape):,} bins, and the limit is {MAX_BINS:,}.")
    cells, inside = np.zeros(points.shape[1], np.intp), np.ones(points.shape[1], bool)
    for values, each in zip(points, edges, strict=True):
        cells = cells * (len(each) - 1) + np.searchsorted(each[1:-1], values, side="right")
        inside &= (values >= each[0]) & (values <= each[-1])
    return Bins(np.where(inside, cells, -1), grid_bounds(edges), shape)


def per_axis(bins: Any, dimensions: int) -> list[Any]:
    axes = list(bins)
    if dimensions == 1 and len(axes) > 1 and all(np.ndim(edge) == 0 for edge in axes):
        axes = [np.asarray(axes)]
    if len(axes) != dimensions:
        raise InputError(
            f"bins has {len(axes)} entries for {dimensions} columns; give one number, or for "
            "each column a number or an array of edges."
        )
    return axes


def grid_bounds(edges: Sequence[Floats]) -> Floats:
    return np.array(list(itertools.product(*(itertools.pairwise(each) for each in edges))), float)


def _edges(values: Floats, axis: object) -> Floats:
    if np.ndim(axis) == 0:  # type: ignore[arg-type]
        bounds = _equal_population(values[None], whole_number("bins", axis, 1, MAX_BINS)).bounds
        return np.append(bounds[:, 0, 0], bounds[-1, 0, 1])
    try:
        edges = np.asarray(axis, dtype=float)
        if edges.ndim == 1 and len(edges) > 1 and np.all(edges[1:] > edges[:-1]):
            return edges
    except TypeError, ValueError:
        pass
    raise InputError(f"the edges {axis!r} must be two or more numbers in rising order.")


def _equal_population(points: Floats, count: int) -> Bins:
    """Cuts at quantiles, along each axis in turn. Equal values stay together."""
    cells = np.empty(points.shape[1], np.intp)
    axes = np.argsort(-_skewness(points), kind="stable")  # so the columns' order does not matter
    is_short = 2 ** len(points) > count  # then each cut takes another axis, so that more get one
    bounds: list[Floats] = []
    whole = np.stack([points.min(axis=1), points.max(axis=1)], axis=1)
    pending = [(np.arange(points.shape[1]), count, 0, whole)]
    while pending:
        rows, wanted, turn, box = pending.pop()
        turns = [(turn + step) % len(points) for step in range(len(points) if wanted > 1 else 0)]
        turn = next((each for each in turns if np.ptp(points[axes[each], rows]) > 0), -1)
        if turn < 0:
            cells[rows] = len(bounds)
            bounds.append(box)
            continue
        axis = axes[turn]
        values = points[axis, rows]
        position = len(rows) * (wanted // 2) // wanted
        edge = np.partition(values, position)[position]
        if edge == values.min():
            edge = values[values > edge].min()
        upper = values >= edge
        # Ties can make the halves unequal, so the bins are shared out by what each holds.
        below = int(np.clip(round(wanted * (1 - upper.mean())), 1, wanted - 1))
        boxes = box.copy(), box.copy()
        boxes[0][axis, 1] = boxes[1][axis, 0] = edge
        pending.append((rows[upper], wanted - below, turn + (below if is_short else 1), boxes[1]))
        pending.append((rows[~upper], below, turn + 1, boxes[0]))
    return Bins(cells, np.array(bounds), (len(bounds),))


def _skewness(points: Floats) -> Floats:
    """How far from the middle of its range each variable's mean lies, in no unit."""
    if len(points) == 1:
        return np.zeros(1)
    low, high = points.min(axis=1) / 2, points.max(axis=1) / 2
    means = points @ np.full(points.shape[1], 0.5 / points.shape[1])
    return np.asarray(np.abs(means - low / 2 - high / 2) / np.maximum(high - low, 1e-300))


def boxes_holding(points: Floats, lower: Floats, upper: Floats) -> Indices:
    """For each of the (n, D) points, the last of the closed boxes that holds it, or −1."""
    order = np.argsort(points[:, 0])
    ordered, homes = points[order], np.full(len(points), -1)
    starts = np.searchsorted(ordered[:, 0], lower[:, 0])
    stops = np.searchsorted(ordered[:, 0], upper[:, 0], side="right")
    _fill_homes(ordered, order, starts, stops, np.stack([lower, upper]), homes)
    return homes


@jit
def _fill_homes(
    ordered: Floats, order: Indices, starts: Indices, stops: Indices, boxes: Floats, homes: Indices
) -> None:
    for box in range(len(starts)):
        for i in range(starts[box], stops[box]):
            for axis in range(1, ordered.shape[1]):
                if not boxes[0, box, axis] <= ordered[i, axis] <= boxes[1, box, axis]:
                    break
            else:
                homes[order[i]] = box
