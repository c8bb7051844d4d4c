"""Tests of how the events lie among themselves: the K-function, and the nearest neighbour."""

from dataclasses import dataclass, fields, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError, positive_number, whole_number
from fivesigma.core.renderers import renderer
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import Seed
from fivesigma.core.stored import read_only
from fivesigma.fitting.model import Model, as_model
from fivesigma.fitting.result import Fit
from fivesigma.gof.hypothesis import Source, is_plain
from fivesigma.gof.measure import Measure
from fivesigma.gof.ripley import Window, unit_ball, volume_of
from fivesigma.pairs.metric import ScaleLike, metric_space

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_RADII = 50
# The default radius holds no more than this many events, on average.
_NEIGHBOURS = 300
_ENVELOPE = 0.95


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class KResult(Result):
    """`excess` is L(r) − r. 5% of toys pass `upper` somewhere, and 5% pass `lower`."""

    radii: Floats
    excess: Floats
    lower: float
    upper: float

    def __post_init__(self) -> None:
        super().__post_init__()
        for name in ("radii", "excess"):
            object.__setattr__(self, name, read_only(getattr(self, name)))

    def plot(self, *, ax: Axes | None = None) -> Axes:
        """L(r) − r in its global envelope."""
        axes: Axes = renderer("plot.curves", "plot_k_function")(self, ax=ax)
        return axes


def k_function(
    data: Any, model: Any, radius: float, *, steps: int = _RADII, scale: ScaleLike = None
) -> tuple[Floats, Floats]:
    """Even radii out to `radius`, and the inhomogeneous K-function at each, with edge correction.

    If the model, or the fit, is right, K(r) is the volume of a ball of radius r.
    Baddeley, Møller and Waagepetersen, Stat. Neerl. 54 (2000) 329.

    >>> from fivesigma import Model
    >>> flat = Model(lambda x: 1.0, domain=[(0, 1), (0, 1)])
    >>> radii, k = k_function(flat.generate(3000, rng=1), flat, 0.1)
    >>> round(float(k[-1] / radii[-1] ** 2), 1)
    3.1
    """
    source = model.model if isinstance(model, Fit) else as_model(model)
    sample = source.domain.select(Sample(data))
    if not is_plain(sample) or len(sample) < 2:
        raise InputError("the K-function takes at least 2 events, without weights or groups.")
    scales = _scales(source, scale, sample.names, Seed(0))
    window = _window(
        source,
        scales,
        len(sample),
        positive_number("radius", radius),
        whole_number("steps", steps, 1, 100_000),
    )
    return window.radii, window.k_values(sample.values, source.density(sample.values))


def _scales(model: Model, scale: ScaleLike, names: tuple[str, ...], seed: Seed) -> Floats:
    if scale is None:
        return np.ones(len(names))
    drawn = model.draw(4000, seed.generator("scales"))
    return np.array(metric_space(drawn[:1], drawn[1:], scale, names).scales)


def _window(model: Model, scales: Floats, events: int, radius: float | None, steps: int) -> Window:
    domain = model.domain
    if not domain.is_finite:
        raise InputError("the K-function needs a domain with finite limits.")
    if radius is None:
        volume = volume_of(domain) / np.prod(scales)
        ball = min(_NEIGHBOURS / events, 0.1) * volume / unit_ball(domain.dimensions)
        radius = float(ball ** (1 / domain.dimensions))
    return Window(domain, scales, radius, steps)


class KFunction(Measure):
    title = "K-function test"

    def prepare_toys(self) -> None:
        hypothesis, options, model = self.hypothesis, self.options, self.hypothesis.model(self.name)
        scales = _scales(model, options.scale, hypothesis.data.names, hypothesis.seed)
        radius = None if options.radius is None else positive_number("radius", options.radius)
        self._window = _window(model, scales, len(hypothesis.data), radius, _RADII)

    def values(self, events: Floats, source: Source, rng: np.random.Generator) -> Floats:
        assert isinstance(source, Model)
        window = self._window
        excess = window.l_values(window.k_values(events, source.density(events))) - window.radii
        return np.append(excess.max(), excess)

    def described(self, result: Result, best: int, observed: Floats, toys: Floats) -> Result:
        result = replace(result, scales=tuple(self._window.scales.tolist()))
        return KResult(
            **{field.name: getattr(result, field.name) for field in fields(result)},
            radii=self._window.radii,
            excess=observed[1:],
            lower=float(np.quantile(toys[:, 1:].min(axis=1), 1 - _ENVELOPE)),
            upper=float(np.quantile(toys[:, 0], _ENVELOPE)),
        )


class NearestNeighbour(Measure):
    """exp(−events expected within the nearest neighbour) is uniform (Bickel and Breiman)."""

    title = "Distance-to-nearest-neighbour test"

    def prepare_toys(self) -> None:
        hypothesis, model = self.hypothesis, self.hypothesis.model(self.name)
        self._scales = _scales(model, self.options.scale, hypothesis.data.names, hypothesis.seed)

    def values(self, events: Floats, source: Source, rng: np.random.Generator) -> Floats:
        from scipy.spatial import KDTree

        assert isinstance(source, Model)
        (count, dimensions), points = events.shape, events / self._scales
        distances = np.asarray(KDTree(points, balanced_tree=False).query(points, 2)[0])[:, 1]
        volumes = unit_ball(dimensions) * np.prod(self._scales) * distances**dimensions
        levels = np.sort(np.exp(-count * source.density(events) * volumes))
        return np.array([((levels - np.arange(1, count + 1) / count) ** 2).sum()])
