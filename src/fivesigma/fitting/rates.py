"""What a model predicts at fixed events, or in fixed bins, as its parameters change."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Self

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.fitting.model import Model, resolves, tolerance_for
from fivesigma.fitting.quadrature import Rule, adapted

Rules = tuple[Rule | None, ...]

_HINTED_EVENTS = 4096


class Rates(ABC):
    """Each component is evaluated again only when one of its own parameters has changed."""

    def __init__(self, model: Model, rules: Rules, events: float) -> None:
        self.model, self.rules, self.events = model, rules, events
        self._last: list[tuple[bytes, Floats, Floats] | None] = [None] * len(rules)
        self._probed: tuple[bytes, Floats] | None = None

    @abstractmethod
    def _evaluated(self, k: int, values: Floats) -> tuple[Floats, Floats]:
        """Component k, normalised, on each row; and not normalised, on its rule's nodes."""

    @abstractmethod
    def _with(self, rules: Rules) -> Self: ...

    def _hints(self, k: int, theta: Floats) -> Floats | None:
        """Points at which the rule is known to miss a peak."""
        return None

    def _cached(self, k: int, theta: Floats) -> tuple[bytes, Floats, Floats]:
        values, last = theta[self.model.indices[k]], self._last[k]
        if last is None or last[0] != values.tobytes():
            last = self._last[k] = (values.tobytes(), *self._evaluated(k, values))
        return last

    def component(self, k: int, theta: Floats) -> Floats:
        return self._cached(k, theta)[1]

    def __call__(self, theta: Floats) -> tuple[Floats, float]:
        """The rates, and their total: the sum of the yields, or 1. Call under np.errstate."""
        if not self.model.yields:
            return self.component(0, theta), 1.0
        yields = theta[self.model.yield_indices].tolist()
        rates = yields[0] * self.component(0, theta)
        for k in range(1, len(yields)):
            rates += yields[k] * self.component(k, theta)
        return rates, sum(yields)

    def is_negative(self, theta: Floats) -> bool:
        """Anywhere in the domain: where no event lies, a fit would gain by it without end."""
        if not self.model.yields or min((yields := theta[self.model.yield_indices]).tolist()) >= 0:
            return False
        return bool((yields @ self._at_probes(theta)).min() < 0)

    def lowest_yield(self, k: int, theta: Floats) -> float:
        """At which the rate just stays above zero."""
        parts, others = self._at_probes(theta), theta[self.model.yield_indices]
        others[k], is_seen = 0.0, parts[k] > 0
        lowest = float(np.max(-(others @ parts)[is_seen] / parts[k, is_seen], initial=-np.inf))
        return lowest + 1e-9 * abs(lowest)

    def _at_probes(self, theta: Floats) -> Floats:
        """Each component, normalised, on all their nodes and where their peaks may stand."""
        model, key = self.model, theta[np.concatenate(self.model.indices)].tobytes()
        if self._probed is None or self._probed[0] != key:
            rules = [rule or model.integral(k).rule for k, rule in enumerate(self.rules)]
            hints = model.hints(np.delete(theta, model.yield_indices))
            points = np.vstack(
                [*(rule.points for rule in rules), hints[model.domain.contains(hints)]]
            )
            parts = np.array(
                [f(points, theta[own]) for f, own in zip(model.shapes, model.indices, strict=True)]
            )
            start = 0
            for part, rule, shape in zip(parts, rules, model.shapes, strict=True):
                total = rule.weights @ part[start : (start := start + len(rule.weights))]
                part /= 1.0 if shape.is_normalised else total
            self._probed = key, np.nan_to_num(parts, posinf=0.0)
        return self._probed[1]

    def error(self, theta: Floats) -> float:
        """The largest relative error of an integral, where no finer rule can be had."""
        coarse = [(k, rule) for k, rule in enumerate(self.rules) if rule and rule.is_exhausted]
        return max((rule.error(self._cached(k, theta)[2]) for k, rule in coarse), default=0.0)

    def refined(self, theta: Floats) -> Self | None:
        """With finer rules, if these do not resolve the model at `theta`."""
        model, rules = self.model, list(self.rules)
        tolerance = tolerance_for(self.events, model.domain.dimensions)
        for k, rule in enumerate(self.rules):
            if rule is None or rule.is_exhausted:
                continue
            missed = self._hints(k, theta)
            if missed is not None or not resolves(rule, self._cached(k, theta)[2], tolerance):
                hints = (
                    model.hints(theta)
                    if missed is None
                    else np.vstack([model.hints(theta), missed])
                )
                density = partial(model.shapes[k], values=theta[model.indices[k]])
                rules[k] = adapted(rule, density, tolerance, hints)
        return None if tuple(rules) == self.rules else self._with(tuple(rules))


class EventRates(Rates):
    def __init__(self, model: Model, points: Floats, rules: Rules | None = None) -> None:
        if rules is None:
            rules = tuple(
                None if shape.is_normalised else model.integral(k, len(points)).rule
                for k, shape in enumerate(model.shapes)
            )
        super().__init__(model, rules, len(points))
        self.points = points
        # One call serves the events and the nodes.
        self._inputs = [
            points if rule is None else np.vstack([points, rule.points]) for rule in rules
        ]

    def _evaluated(self, k: int, values: Floats) -> tuple[Floats, Floats]:
        count, rule, inputs = len(self.points), self.rules[k], self._inputs[k]
        raw = self.model.shapes[k].raw(inputs, values) if len(inputs) else np.zeros(0)
        if rule is None:
            return raw, raw[:0]
        at_nodes = np.fmax(raw[count:], 0.0)
        return np.fmax(raw[:count] * (1 / (rule.weights @ at_nodes)), 0.0), at_nodes

    def _with(self, rules: Rules) -> Self:
        return type(self)(self.model, self.points, rules)

    def on(self, points: Floats) -> Self:
        """For a toy's events."""
        return type(self)(self.model, points, self.rules)

    def _hints(self, k: int, theta: Floats) -> Floats | None:
        (_, at_events, at_nodes), rule = self._cached(k, theta), self.rules[k]
        assert rule is not None
        if not len(at_events) or at_events.max() * (rule.weights @ at_nodes) <= 2 * at_nodes.max():
            return None
        return self.points[np.argsort(at_events)[-_HINTED_EVENTS:]]


class BinRates(Rates):
    """Each component is normalised over the domain. The bins' `bounds` have shape (bins, D, 2)."""

    def __init__(
        self, model: Model, bounds: Floats, events: float, rules: Rules | None = None
    ) -> None:
        if rules is None:
            chart = model.domain.within(model.domain.limits)
            tolerance, first = tolerance_for(events, chart.dimensions), Rule.covering(chart, bounds)
            rules = tuple(
                adapted(
                    first,
                    partial(shape, values=model.theta[own]),
                    tolerance,
                    model.hints(model.theta),
                )
                for shape, own in zip(model.shapes, model.indices, strict=True)
            )
        super().__init__(model, rules, events)
        self.bounds = bounds
        # One component's normalisation cancels, and so does that of several if the bins hold all.
        self._is_partial = (
            len(rules) > 1 and rules[0] is not None and rules[0].volumes.sum() < 1 - 1e-9
        )

    def _evaluated(self, k: int, values: Floats) -> tuple[Floats, Floats]:
        rule = self.rules[k]
        assert rule is not None
        at_nodes = np.fmax(self.model.shapes[k].raw(rule.points, values), 0.0)
        sums = np.bincount(rule.node_owners, rule.weights * at_nodes, len(self.bounds))
        total = sums.sum()
        if self._is_partial:
            whole = self.model.integral(k, self.events).rule
            total = np.sum(whole.weights * self.model.shapes[k](whole.points, values))
        return np.fmax(sums / total, 0.0), at_nodes

    def _with(self, rules: Rules) -> Self:
        return type(self)(self.model, self.bounds, self.events, rules)

    def fresh(self) -> Self:
        """With a cache of its own, for use beside this one."""
        return self._with(self.rules)

    def shares(self, theta: Floats) -> Floats:
        """Of the events in these bins."""
        with np.errstate(all="ignore"):
            rates = (self.refined(theta) or self)(theta)[0].clip(0)
            return np.asarray(rates / rates.sum())
