"""One variable's pooled events in order, with ties as one cell."""

from dataclasses import dataclass, replace

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.jit import jit
from fivesigma.core.threads import threaded_map
from fivesigma.null.labels import Relabelling
from fivesigma.twosample.call import Call
from fivesigma.twosample.design import Design


@dataclass(frozen=True)
class Ranking:
    design: Design  # its events are in sorted order
    cells: Indices  # each one's rank among the distinct values
    count: int
    largest_gap: float  # between the two distribution functions, with the weights as given


def rank(call: Call, x: Floats, y: Floats) -> Ranking:
    is_bare = all(s.weights is None and s.groups is None for s in (call.a, call.b))
    if is_bare and (design := call.design(None)).is_plain:
        # Sorting values is several times quicker than finding their order.
        in_a, cells, gap = _merge(*threaded_map(np.sort, [x, y], "Sorting"))
        labels = Relabelling(in_a if design.marks_a else in_a ^ 1)
        return Ranking(replace(design, labels=labels), cells, int(cells[-1]) + 1, gap)
    orders = list(threaded_map(np.argsort, [x, y], "Sorting"))
    in_a, cells, _ = _merge(x[orders[0]], y[orders[1]])
    order = np.empty(len(cells), np.intp)
    order[in_a == 1], order[in_a == 0] = orders[0], len(x) + orders[1]
    design = call.design(np.concatenate([x, y])[None])
    if design.groups is None and isinstance(design.labels, Relabelling):
        design = replace(design, labels=Relabelling(design.labels.observed[order]))
    if design.influence is not None:
        units = order if design.groups is None else np.arange(design.labels.size)
        design = replace(design, influence=design.influence.of_rows(order, units))
    design = replace(
        design,
        amplitudes=design.amplitudes[order],
        measure=design.measure[order],
        groups=None if design.groups is None else design.groups[order],
    )
    differences = np.bincount(cells, np.concatenate([call.a.shares, -call.b.shares])[order])
    return Ranking(design, cells, len(differences), float(np.abs(np.cumsum(differences)).max()))


@jit
def _merge(x: Floats, y: Floats) -> tuple[Array, Indices, float]:
    n, m = len(x), len(y)
    in_a, cells = np.empty(n + m, np.uint8), np.empty(n + m, np.int32)
    i = j = gap = 0
    cell, previous = -1, np.nan
    for k in range(n + m):
        left, right = x[i] if i < n else np.inf, y[j] if j < m else np.inf
        takes_x, value = left <= right, min(left, right)
        is_new = value != previous
        gap = max(gap, abs(i * m - j * n) * is_new)
        cell, previous = cell + is_new, value
        in_a[k], cells[k] = takes_x, cell
        i, j = i + takes_x, j + 1 - takes_x
    return in_a, cells, gap / (n * m)
