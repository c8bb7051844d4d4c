"""The permutation test for a user's own statistic."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices, slices
from fivesigma.core.errors import InputError
from fivesigma.core.functions import UserStatistic
from fivesigma.core.jit import jit
from fivesigma.core.progress import progress
from fivesigma.core.result import Result
from fivesigma.core.seeds import RngLike
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.null.labels import Relabelling
from fivesigma.null.methods import Method, Multiplier, Permutation, Sampled
from fivesigma.null.solve import solve
from fivesigma.null.statistic import Statistic
from fivesigma.twosample.call import Call
from fivesigma.twosample.design import Design
from fivesigma.twosample.sides import Alternative, doubled, natural_alternative

_VALUES_PER_CHUNK = 1 << 17
_PILOT_DRAWS = 16
_MEANINGS = {
    "two-sided": "Both tails count: p is twice the smaller one.",
    "greater": "Only large values count, as for a distance.",
    "less": "Only small values count, as for a measure of likeness.",
}


def permutation_test(
    a: Any,
    b: Any,
    statistic: Callable[..., Any],
    *,
    alternative: Alternative | None = None,
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Is `statistic(a, b)` further out than relabelling the events makes it?

    The function gets two arrays, (n,) for one variable and else (n, D), and returns one number
    that ignores the order of the rows. Groups are relabelled whole. Weighted events need
    `exchangeable=True`, and the function then also gets `weights_a` and `weights_b` by name.

    `alternative` is scipy's: "two-sided", "greater" or "less". By default both tails count, unless
    the statistic is a distance, which is least for a sample against itself, or a likeness, which
    is greatest there.

    >>> permutation_test([1, 2, 3], [4, 5, 6], lambda x, y: x.mean() - y.mean()).pvalue
    0.1
    """
    if alternative is not None and alternative not in get_args(Alternative):
        raise InputError(
            f"alternative={alternative!r} is unknown; use 'two-sided', 'greater' or 'less'."
        )
    call = Call.checked(a, b, method, exchangeable, rng)
    if isinstance(method, Multiplier):
        raise InputError("a statistic of your own cannot have its signs flipped; use Permutation.")
    with running_on(executor):
        design = replace(call, method=Permutation()).design(None)
        function = UserStatistic(statistic)
        relabelled = _Relabelled(function, call, design, alternative)
        verdict = solve(relabelled, method, call.seed)
    tail, sign, side = verdict.tail, relabelled.sign, relabelled.alternative
    if side == "two-sided":
        tail = doubled(tail, verdict.null_distribution, sign * relabelled.value + relabelled.tie)
    verdict = replace(
        verdict,
        tail=tail,
        observed=np.array([relabelled.value]),
        null_distribution=sign * verdict.null_distribution,
    )
    settings = {"statistic": function.name, "alternative": side}
    notes = (_MEANINGS[side],) if alternative is None else ()
    return call.result("Permutation test", design, verdict, settings, notes)


class _BothTails(Relabelling):
    """So that the count in a checkpoint is not taken for the whole p-value."""

    name = "two-sided permutation"


class _Relabelled(Statistic):
    """The user's statistic, turned so that the tail to be counted is the upper one."""

    drawn_up_to = 1  # the function may be slow: start with few draws

    def __init__(
        self, function: UserStatistic, call: Call, design: Design, alternative: Alternative | None
    ) -> None:
        self._function, self._design, self._seed = function, design, call.seed
        self.labels = design.labels
        events = np.concatenate([call.a.values, call.b.values])
        self._events = events[:, 0].copy() if events.shape[1] == 1 else events
        self._weights = None
        if any(s.weights is not None and np.ptp(s.weights) > 0 for s in (call.a, call.b)):
            self._weights = np.concatenate([s.shares * len(s) for s in (call.a, call.b)])
        self.cost, self.sign = 2e5 + 10.0 * events.size, 1
        self.value = self._value(*self._split(self.labels.observed[None])[0])
        pilot = self.evaluate(self.labels.draw(self._seed.key("pilot"), slice(0, _PILOT_DRAWS)))
        self.tie, middle = self._rounding(pilot), float(np.median(pilot))
        size, rng = min(len(call.a), len(call.b)), self._seed.generator("sides")
        self.alternative = alternative or natural_alternative(
            self._value, len(events), size, self.tie, rng
        )
        if self.alternative == "two-sided":
            self.labels = _BothTails(self.labels.observed)
        if self.alternative == "less" or (self.alternative == "two-sided" and self.value < middle):
            self.sign = -1
        if not isinstance(call.method, Sampled):  # splitting tells levels apart by their ratio
            self.offset = self.sign * middle

    @property
    def batch(self) -> int:
        return min(super().batch, 128)  # small enough to spread over workers

    def _value(self, in_a: Indices, in_b: Indices) -> float:
        weights = {}
        if self._weights is not None:
            weights = {"weights_a": self._weights[in_a], "weights_b": self._weights[in_b]}
        sides = (self._events.take(rows, axis=0, mode="clip") for rows in (in_a, in_b))
        return self._function.number(*sides, **weights)

    def _split(self, states: Array) -> list[tuple[Indices, Indices]]:
        groups = self._design.groups
        rows, counts = _partition(states if groups is None else states.take(groups, axis=1))
        step = 1 if self._design.marks_a else -1
        return [
            (row[0, :n], row[1, : len(self._events) - n])[::step]
            for row, n in zip(rows, counts, strict=True)
        ]

    def evaluate(self, states: Array) -> Floats:
        values: list[float] = []
        with progress("Evaluating", len(states)) as advance:
            for part in slices(len(states), _VALUES_PER_CHUNK // len(self._events) + 1):
                values += [self._value(*sides) for sides in self._split(states[part])]
                advance(part.stop - part.start)
        return np.asarray(self.sign * np.array(values)[:, None] - self.offset)

    def tolerance(self) -> Floats:
        return np.array([self.tie])

    def _rounding(self, pilot: Floats) -> float:
        """Measured: how far the value moves when only the order of its terms changes."""
        value, rng = self.value, self._seed.generator("order")
        ((in_a, in_b),) = self._split(self.labels.observed[None])
        noise = max(
            abs(self._value(rng.permutation(in_a), rng.permutation(in_b)) - value) for _ in range(4)
        )
        size = abs(value) + np.abs(pilot).max()
        if noise > 1e-3 * size + 1e-12 * np.abs(self._events).sum():
            raise InputError(
                f"statistic {self._function.name} changes with the order of the rows, or is "
                "random; a permutation test needs one that depends on the two sets alone."
            )
        return float(10 * noise + 1e-13 * size)


@jit
def _partition(states: Array) -> tuple[Indices, Indices]:
    """For each draw, the rows labelled 1 and those labelled 0, and how many the first are."""
    draws, size = states.shape
    rows, counts = np.empty((draws, 2, size + 1), np.intp), np.empty(draws, np.intp)
    for draw in range(draws):
        state, ones, zeros, count = states[draw], rows[draw, 0], rows[draw, 1], 0
        for i in range(size):
            ones[np.uint64(count)] = zeros[np.uint64(i - count)] = i
            count += state[i]
        counts[draw] = count
    return rows, counts
