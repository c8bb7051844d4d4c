"""The statistic of all the events, with its null from the part that is in memory."""

from dataclasses import replace

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.null.statistic import Operator, Statistic
from fivesigma.pairs.engine import Engine
from fivesigma.pairs.form import CentredForm
from fivesigma.streaming.survey import Survey
from fivesigma.twosample.operators import shrunk_operator, whole_operator
from fivesigma.twosample.setup import Setup


class Streamed(Statistic):
    def __init__(self, setup: Setup, surveys: tuple[Survey, Survey], grams: list[Floats]) -> None:
        self._setup, self._surveys = setup, surveys
        self.labels, self.shares = setup.design.labels, setup.shares
        self._values = np.array(
            [self._value(*each) for each in zip(setup.engines, grams, strict=True)]
        )

    def _value(self, engine: Engine, gram: Floats) -> float:
        setup, surveys = self._setup, self._surveys
        units = np.array([each.weights[0] ** -power for each in surveys for power in (1, 2)])
        gram, sizes = gram * np.outer(units, units), np.array(setup.design.effective_sizes)
        squares = np.split(setup.design.amplitudes**2, [len(setup.a)])
        diagonals = np.split(engine.close_pair_values() * np.ones(engine.size), [len(setup.a)])
        own = (
            np.array([np.average(d, weights=w) for d, w in zip(diagonals, squares, strict=True)])
            / sizes
        )
        if all(each.effective_size == each.count for each in surveys):  # T itself
            return float(
                ((gram.diagonal()[::2] - own) * sizes / (sizes - 1)).sum() / 2 - gram[0, 2]
            )
        difference, pooled = np.array([1, 0, -1, 0]), np.kron(sizes / sizes.sum(), [1, 0])
        centring = (
            2 * np.array([0, 1, 0, 1]) @ gram @ pooled - pooled @ gram @ pooled * (1 / sizes).sum()
        )
        return float(difference @ gram @ difference - own.sum() + centring) / 2

    def observed(self, coarse: bool = False) -> Floats:
        return self._values

    def evaluate(self, states: Array) -> Floats:
        raise NotImplementedError("streamed events cannot be relabelled")

    def operator(self, member: int, coarse: bool = False) -> Operator:
        setup, rng = self._setup, self._setup.seed.generator("thinning")
        engine, design, counts = setup.engines[member], setup.design, (len(setup.a), len(setup.b))
        part = shrunk_operator(engine, design, rng)
        part = part or whole_operator(CentredForm(engine, design.measure), design)
        # Each event stands for at least this many; the smaller sample decides the skewness.
        ratio = min(each.count / n for each, n in zip(self._surveys, counts, strict=True))
        units, largest = part.units * ratio, part.largest / ratio
        return replace(part, units=units, largest=largest, noise=sum(counts) ** -0.5)

    def correlations(self) -> Floats:
        return self._setup.glance.correlations([engine.kernel for engine in self._setup.engines])
