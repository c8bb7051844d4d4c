"""The energy statistic of one or more kernels, for any labelling."""

from functools import cached_property

import numpy as np

from fivesigma.core.arrays import Array, Floats, slices
from fivesigma.core.threads import threaded_map
from fivesigma.null.labels import SignFlips
from fivesigma.null.statistic import Operator, Statistic, Terms
from fivesigma.pairs.dense import Dense
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.form import CentredForm
from fivesigma.twosample.operators import shrunk_operator, whole_operator
from fivesigma.twosample.setup import Setup

# Up to this many events, draws are evaluated in double precision, so that near ties are exact.
_DOUBLE_PRECISION_EVENTS = 128
# Larger samples seldom need draws, and keeping each kernel's form would take gigabytes.
_KEPT_FORM_EVENTS = 2_000_000
_PAIRS_PER_TASK = 1 << 17


class EnergyStatistic(Statistic):
    drawn_up_to = 2000

    def __init__(self, setup: Setup) -> None:
        self._setup, self._design, self._engines = setup, setup.design, setup.engines
        self.labels, self.shares = setup.design.labels, setup.shares
        size = self._engines[0].size
        is_exact = size <= _DOUBLE_PRECISION_EVENTS and all(
            isinstance(e, Dense) for e in self._engines
        )
        self._dtype = np.float64 if is_exact else np.float32
        # A tiny sample is quicker to sum pair by pair.
        self._subset = round(self.labels.mean * size) if self._design.is_plain else size
        by_pairs = [engine.pair_cost * self._subset**2 / 2 for engine in self._engines]
        self._is_sparse = [
            self._design.is_plain and cost < engine.vector_cost
            for cost, engine in zip(by_pairs, self._engines, strict=True)
        ]
        self.cost = 2.0 * size + sum(
            cost if is_sparse else engine.vector_cost + size
            for cost, is_sparse, engine in zip(
                by_pairs, self._is_sparse, self._engines, strict=True
            )
        )
        self._forms: dict[int, CentredForm] = {}
        self._fields: dict[int, Floats] = {}
        self._shrunk: dict[int, Operator | None] = {}
        self._means = np.zeros(len(self._engines))
        if self._design.influence is not None:
            self._means = np.array([self.operator(k, True).mean for k in range(len(self._means))])

    @property
    def batch(self) -> int:
        size, values = self._engines[0].size, min(each.batch_values for each in self._engines)
        return int(np.clip(values // size, 4, max(1024, (1 << 20) // size)))

    @cached_property
    def _vector(self) -> Floats:
        return self._design.observed_vector()

    def form(self, member: int) -> CentredForm:
        if member not in self._forms:
            self._forms[member] = self._new_form(member)
        return self._forms[member]

    def _new_form(self, member: int) -> CentredForm:
        design = self._design
        return CentredForm(self._engines[member], design.measure, design.groups, self._vector)

    def terms(self, member: int) -> Terms:
        return self._design.terms(self._field(member))

    def _field(self, member: int) -> Floats:
        if member in self._forms or self.labels.size <= _KEPT_FORM_EVENTS:
            return self.form(member).field
        if (field := self._fields.get(member)) is None:
            field = self._new_form(member).field
            if isinstance(self.labels, SignFlips):  # `terms` will ask again
                self._fields[member] = field
        return field

    def _value(self, member: int) -> float:
        return float(self._vector @ self._field(member) - self._means[member])

    def observed(self, coarse: bool = False) -> Floats:
        return self._coarse_values if coarse and self._design.is_plain else self._values

    @cached_property
    def _values(self) -> Floats:
        return np.array([self._value(member) for member in range(len(self._engines))])

    @cached_property
    def _coarse_values(self) -> Floats:
        """From three sums over all pairs, which need no term for each event."""
        vectors = np.ones((self.labels.size, 2))
        np.subtract(self.labels.observed, self.labels.mean, out=vectors[:, 0])
        size, mean = self.labels.size, self.labels.mean

        def value(member: int, engine: Engine) -> float:
            if isinstance(engine, Dense) or member in self._forms:
                return self._value(member)
            (labelled, mixed), (_, whole) = engine.gram(vectors)
            centring = 2 * (1 - 2 * mean) * mixed / (size - 2) + mean * (1 - mean) * whole / (
                size - 1
            )
            return float(
                (labelled + centring) * (self._design.amplitudes[0] / self.labels.deviation) ** 2
            )

        return np.array([value(member, engine) for member, engine in enumerate(self._engines)])

    def tolerance(self) -> Floats:
        """Scaled to the terms that are summed, since T itself may be a near cancellation."""
        squares = self._vector**2
        tolerances = []
        for member, (engine, value) in enumerate(zip(self._engines, self._values, strict=True)):
            varying = squares.sum() * self._setup.glance.magnitude(engine.kernel) + abs(value)
            tolerance = 3e-5 * varying + squares @ self.form(member).rounding
            tolerances.append(tolerance * (1e-7 if self._dtype == np.float64 else 1.0))
            if self._is_sparse[member]:  # the pairs' route and the engine's differ a little
                tolerances[-1] += value - self._by_pairs(member, self.labels.observed[None])[0]
        return np.array(tolerances)

    def evaluate(self, states: Array) -> Floats:
        vectors: Floats = np.empty(0)
        if not all(self._is_sparse):
            vectors = self._design.vectors(states, self._dtype, self._setup.device)
        return np.column_stack(
            [
                self._by_pairs(member, states)
                if is_sparse
                else self.form(member).quadratic(vectors) - self._means[member]
                for member, is_sparse in enumerate(self._is_sparse)
            ]
        )

    def _by_pairs(self, member: int, states: Array) -> Floats:
        subsets = (np.flatnonzero(states.view(bool)) % states.shape[1]).reshape(len(states), -1)
        form, parts = self.form(member), slices(len(states), _PAIRS_PER_TASK // self._subset**2 + 1)
        sums = np.concatenate(list(threaded_map(lambda p: form.subset_sums(subsets[p]), parts)))
        values: Floats = sums * (self._design.amplitudes[0] / self.labels.deviation) ** 2
        return values

    def operator(self, member: int, coarse: bool = False) -> Operator:
        if coarse and member not in self._shrunk:
            rng = self._setup.seed.generator("thinning")
            self._shrunk[member] = shrunk_operator(self._engines[member], self._design, rng)
        return (self._shrunk[member] if coarse else None) or whole_operator(
            self.form(member), self._design
        )

    def correlations(self) -> Floats:
        return self._setup.glance.correlations([engine.kernel for engine in self._engines])
