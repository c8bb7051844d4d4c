"""The tests that hold the data against a large sample of the model: energy and neighbours."""

import math
from abc import abstractmethod
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.memory import check_memory
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.fitting.model import MAX_EVENTS, Model
from fivesigma.gof.hypothesis import Hypothesis, Source
from fivesigma.gof.measure import Measure, Options
from fivesigma.null.methods import Method
from fivesigma.pairs.choice import choose_engine
from fivesigma.pairs.graph import Graph
from fivesigma.pairs.kernels import Kernel, LocalGaussian
from fivesigma.pairs.metric import flattened, metric_space
from fivesigma.twosample.call import Call
from fivesigma.twosample.energy import energy_test
from fivesigma.twosample.knn import knn_test
from fivesigma.twosample.setup import set_up

_MAX_LOCAL_EVENTS = 50_000
_LARGEST_STRETCH = 10.0


def sample_size(hypothesis: Hypothesis, options: Options) -> int:
    """Ten times the data, so that the sample adds a tenth to the variance; less for millions."""
    if options.n_model is not None:
        size = whole_number("n_model", options.n_model, 20, MAX_EVENTS)
        check_memory(size * (24 * len(hypothesis.data.names) + 50), f"n_model={size:,}", "lower it")
        return size
    count = len(hypothesis.data)
    most = 20_000 if _is_local(options) else 2_000_000
    return max(500, min(10 * count, max(most, count if _is_local(options) else 2 * count)))


def localised(hypothesis: Hypothesis, source: Source, kernel: Any, *samples: Floats) -> Any:
    """The kernel option, with the model's density given to any kernel that follows it."""
    if isinstance(kernel, list | tuple):
        return [localised(hypothesis, source, each, *samples) for each in kernel]
    if not isinstance(kernel, LocalGaussian):
        return kernel
    if len(samples[0]) > _MAX_LOCAL_EVENTS:
        raise InputError(
            f"LocalGaussian sums all pairs, for up to {_MAX_LOCAL_EVENTS:,} events; leave "
            "kernel=None."
        )
    density = replace(hypothesis, source=source).model("energy, with LocalGaussian").density
    values = density(np.vstack(samples))
    ratios = (values / np.median(values[len(samples[0]) :])) ** (1 / samples[0].shape[1])
    return replace(kernel, stretch=ratios.clip(1 / _LARGEST_STRETCH, _LARGEST_STRETCH))


def _is_local(options: Options) -> bool:
    listed = options.kernel if isinstance(options.kernel, list | tuple) else [options.kernel]
    return any(isinstance(each, LocalGaussian) for each in listed)


class _AgainstSample(Measure):
    @cached_property
    def _size(self) -> int:
        return sample_size(self.hypothesis, self.options)

    @cached_property
    def _stand_ins(self) -> tuple[Sample, Sample]:
        """Two samples of the model, from which toys take their scales and widths."""
        data, source = self.hypothesis.data, self.hypothesis.source
        rng = self.hypothesis.seed.generator("stand-ins")
        first, second = (
            Sample(source.draw(n, rng), columns=data.columns) for n in (len(data), self._size)
        )
        return first, second

    def direct(self, method: Method | None) -> Result | None:
        has_model = isinstance(self.hypothesis.source, Model)
        if not has_model or (method is None and not self.hypothesis.may_project):
            return None
        return self.two_sample(self.hypothesis, method)

    @abstractmethod
    def two_sample(self, hypothesis: Hypothesis, method: Method | None) -> Result: ...

    def log_bound(self) -> float:
        """A fit only brings the model closer, so taking it as fixed is cautious."""
        hypothesis = self.hypothesis
        if not hypothesis.may_project:
            hypothesis = replace(hypothesis, fit=None)
        return self.two_sample(hypothesis, None).log_pvalue + math.log(2)


class Energy(_AgainstSample):
    title = "Energy test"

    def prepare_toys(self) -> None:
        (a, b), hypothesis, options = self._stand_ins, self.hypothesis, self.options
        kernel = localised(hypothesis, hypothesis.source, options.kernel, a.values, b.values)
        setup = set_up(Call(a, b, None, False, hypothesis.seed), kernel, options.scale)
        self._kernels: list[Kernel] = [engine.kernel for engine in setup.engines]
        self._scales, self.shares = [scale or 1.0 for scale in setup.space.scales], setup.shares

    def values(self, events: Floats, source: Source, rng: np.random.Generator) -> Floats:
        drawn = source.draw(self._size, rng)
        space = metric_space(events, drawn, self._scales, self.hypothesis.data.names)
        space = flattened(space, min(k.width or 0.03 * space.spread for k in self._kernels))
        n, m = len(events), len(drawn)
        sides = np.repeat(np.eye(2), [n, m], axis=0)
        factors = (
            np.array([[1 / (n * (n - 1)), -1 / (n * m)], [-1 / (n * m), 1 / (m * (m - 1))]]) / 2
        )
        kernels = localised(self.hypothesis, source, self._kernels, events, drawn)
        engines = (choose_engine(space, kernel, None, rng, "scan") for kernel in kernels)
        return np.array([np.vdot(factors, engine.gram(sides)) for engine in engines])

    def two_sample(self, hypothesis: Hypothesis, method: Method | None) -> Result:
        a, b = hypothesis.against_sample(self._size)
        kernel = localised(hypothesis, hypothesis.source, self.options.kernel, a.values, b.values)
        return energy_test(
            a, b, kernel=kernel, scale=self.options.scale, method=method, rng=hypothesis.seed
        )

    def described(self, result: Result, best: int, observed: Floats, toys: Floats) -> Result:
        kernel = self._kernels[best]
        scan = f", the best of {len(self._kernels)}; p includes the trials factor"
        return replace(
            result,
            kernel=repr(kernel) + scan * (len(self._kernels) > 1),
            width=kernel.width,
            scales=tuple(self._scales),
        )


class Neighbours(_AgainstSample):
    title = "Nearest-neighbour test"

    def prepare_toys(self) -> None:
        (a, b), options = self._stand_ins, self.options
        self._k = whole_number("k", options.k, 1, len(b))
        self._scales = [
            s or 1.0 for s in metric_space(a.values, b.values, options.scale, a.names).scales
        ]

    def values(self, events: Floats, source: Source, rng: np.random.Generator) -> Floats:
        space = metric_space(
            events, source.draw(self._size, rng), self._scales, self.hypothesis.data.names
        )
        graph = Graph(space.points, self._k, space.spread, rng)
        labels = (np.arange(graph.size) < len(events)).astype(np.uint8)
        return 1 - graph.mixed_edges(labels[None]) / graph.neighbours.size

    def two_sample(self, hypothesis: Hypothesis, method: Method | None) -> Result:
        (a, b), options = hypothesis.against_sample(self._size), self.options
        return knn_test(a, b, k=options.k, scale=options.scale, method=method, rng=hypothesis.seed)
