"""The mixed-sample test of nearest neighbours."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.memory import check_memory
from fivesigma.core.result import Result
from fivesigma.core.seeds import RngLike
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.null.methods import Method
from fivesigma.null.statistic import Operator, Statistic, Terms
from fivesigma.pairs.form import CentredForm
from fivesigma.pairs.graph import Graph
from fivesigma.pairs.metric import ScaleLike, metric_space, plain_scale
from fivesigma.twosample.call import Call
from fivesigma.twosample.design import Design
from fivesigma.twosample.operators import whole_operator
from fivesigma.twosample.setup import distance_notes

MAX_EDGES = 300_000_000


def knn_test(
    a: Any,
    b: Any,
    *,
    k: int = 10,
    scale: ScaleLike = "std",
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Are the samples well mixed? Schilling, J. Amer. Statist. Assoc. 81 (1986) 799.

    The statistic is the fraction of each event's `k` nearest neighbours that are from its own
    sample. With weights or groups, the excess over its null mean is weighted. Equal distances
    are ranked at random. Other options are those of `energy_test`.

    >>> knn_test([1, 2, 3, 4], [11, 12, 13, 14], k=3).statistic
    1.0
    """
    call, k = Call.checked(a, b, method, exchangeable, rng).unweighted(), whole_number("k", k, 1)
    size = len(call.a) + len(call.b)
    if k >= size:
        raise InputError(f"k={k} needs {k + 1} events, but there are {size}; lower k.")
    if k * size > MAX_EDGES:
        raise InputError(
            f"k={k} makes {k * size:,} edges, and the limit is {MAX_EDGES:,}; lower k."
        )
    check_memory(
        size * (20 * k + 150), f"k={k} with {size:,} events", "lower k, or use energy_test"
    )
    with running_on(executor):
        space = metric_space(call.a.values, call.b.values, scale, call.a.names)
        design = call.design(space.points)
        graph = Graph(space.points, k, space.spread, call.seed.generator("ties"))
        verdict = call.solved(_Mixing(graph, design), design)
    settings = {"k": k, "scale": plain_scale(scale, call.a.names)}
    result = call.result(
        "Nearest-neighbour test", design, verdict, settings, distance_notes(call.a, space)
    )
    return replace(result, scales=space.scales)


class _Mixing(Statistic):
    def __init__(self, graph: Graph, design: Design) -> None:
        self._graph, self._design, self.labels = graph, design, design.labels
        self.cost = graph.size * (0.5 + (0.02 if design.is_plain else 0.5) * graph.k)
        self.drawn_up_to = 20_000 if design.is_plain else 2000
        self.probes = 4 if graph.size > 50_000 else self.probes
        size, (first, second) = graph.size, design.effective_sizes
        share = first / (first + second)
        # A form in the design's charges, in units of the fraction.
        self._gain = 2 * share * (1 - share) / (graph.k * size * np.mean(design.amplitudes**2))
        self.offset = 1 - 2 * share * (1 - share) * size / (size - 1)
        self._mean = 0.0 if design.influence is None else whole_operator(self._form, design).mean

    @property
    def batch(self) -> int:
        return int(
            np.clip((1 << (27 if self._design.is_plain else 24)) // self._graph.size, 8, 1024)
        )

    @cached_property
    def _form(self) -> CentredForm:
        design = self._design
        return CentredForm(self._graph, design.measure, design.groups, design.observed_vector())

    def evaluate(self, states: Array) -> Floats:
        if self._design.is_plain:
            values = 1 - self._graph.mixed_edges(states) / self._graph.neighbours.size - self.offset
        else:
            vectors = self._design.vectors(states, np.float64)
            values = self._gain * (self._form.quadratic(vectors) - self._mean)
        return values[:, None]

    def terms(self, member: int) -> Terms:
        return self._design.terms(self._form.field)

    def operator(self, member: int, coarse: bool = False) -> Operator:
        whole, gain, linear = whole_operator(self._form, self._design), self._gain, None
        if self._design.is_plain and self.labels.skewness:
            # In unequal samples it matters which one holds the events that are popular neighbours.
            graph = self._graph
            popularity = np.bincount(graph.neighbours.ravel(), minlength=graph.size)[graph.ranks]
            slope = (2 * self.labels.mean - 1) * self.labels.deviation / graph.neighbours.size
            linear = slope * (popularity - graph.k)
        return Operator(
            lambda vectors: gain * whole.apply(vectors),
            whole.units,
            gain * whole.largest,
            gain * whole.rounding,
            linear=linear,
        )
