"""The permutation test for a user's own statistic."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices, slices
from fivesigma.core.errors import InputError
from fivesigma.core.functions import UserStatistic
from fivesigma.core.jit import jit
from fivesigma.core.progress import progress
from fivesigma.core.result import Result
from fivesigma.core.seeds import RngLike
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.null.methods import Method, Multiplier, Permutation
from fivesigma.null.solve import solve
from fivesigma.null.statistic import Statistic
from fivesigma.twosample.call import Call
from fivesigma.twosample.design import Design

_VALUES_PER_CHUNK = 1 << 17
_PILOT_DRAWS = 16


def permutation_test(
    a: Any,
    b: Any,
    statistic: Callable[..., Any],
    *,
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Is `statistic(a, b)` larger than relabelling the events makes it?

    The function gets two arrays, (n,) for one variable and else (n, D), and returns one number
    that ignores the order of the rows. Large values reject: for a two-sided test, return an
    absolute value. Groups are relabelled whole. Weighted events need `exchangeable=True`, and
    the function then also gets `weights_a` and `weights_b` by name.

    >>> permutation_test([0.1, 0.2, 0.3], [0.3, 0.2, 0.1], lambda x, y: x.sum() - y.sum()).pvalue
    0.7
    """
    call = Call.checked(a, b, method, exchangeable, rng)
    if isinstance(method, Multiplier):
        raise InputError("a statistic of your own cannot have its signs flipped; use Permutation.")
    with running_on(executor):
        design = replace(call, method=Permutation()).design(None)
        function = UserStatistic(statistic)
        verdict = solve(_Relabelled(function, call, design), method, call.seed)
    return call.result("Permutation test", design, verdict, {"statistic": function.name})


class _Relabelled(Statistic):
    drawn_up_to = 1  # the function may be slow: start with few draws

    def __init__(self, function: UserStatistic, call: Call, design: Design) -> None:
        self._function, self._design, self._seed = function, design, call.seed
        self.labels = design.labels
        events = np.concatenate([call.a.values, call.b.values])
        self._events = events[:, 0].copy() if events.shape[1] == 1 else events
        self._weights = None
        if any(s.weights is not None and np.ptp(s.weights) > 0 for s in (call.a, call.b)):
            self._weights = np.concatenate([s.shares * len(s) for s in (call.a, call.b)])
        self.cost = 2e5 + 10.0 * events.size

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
        return np.array(values)[:, None]

    def tolerance(self) -> Floats:
        """Measured: how far the value moves when only the order of its terms changes."""
        value, rng = self.observed()[0], self._seed.generator("order")
        ((in_a, in_b),) = self._split(self.labels.observed[None])
        noise = max(
            abs(self._value(rng.permutation(in_a), rng.permutation(in_b)) - value) for _ in range(4)
        )
        pilot = self.evaluate(self.labels.draw(self._seed.key("pilot"), slice(0, _PILOT_DRAWS)))
        size = abs(value) + np.abs(pilot).max()
        if noise > 1e-3 * size + 1e-12 * np.abs(self._events).sum():
            raise InputError(
                f"statistic {self._function.name} changes with the order of the rows, or is "
                "random; a permutation test needs one that depends on the two sets alone."
            )
        return np.array([10 * noise + 1e-13 * size])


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
