"""`locate`, for two samples or for data and a model."""

from dataclasses import replace
from typing import Any

from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.gof.by_sample import with_simulation
from fivesigma.gof.distances import localised, sample_size
from fivesigma.gof.hypothesis import Hypothesis, is_model
from fivesigma.gof.measure import Options
from fivesigma.null.methods import Multiplier, Permutation
from fivesigma.pairs.choice import EngineName
from fivesigma.pairs.metric import ScaleLike
from fivesigma.twosample import locating
from fivesigma.twosample.location import Location
from fivesigma.twosample.setup import KernelChoice


def locate(
    a: Any,
    b: Any,
    *,
    kernel: KernelChoice = None,
    scale: ScaleLike = "std",
    method: Permutation | Multiplier | None = None,
    engine: EngineName | None = None,
    device: Any = None,
    scores: Any = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Location:
    """Where do two samples differ, or where does a model fail? A global p-value for each event.

    `b` is a sample, a `Model`, or a fit, whose parameters are then allowed for. The p-values come
    from the null distribution of the largest and smallest share of the energy statistic, over all
    events and all kernels tried (Williams, Phys. Rev. D 84 (2011) 054015). The map is that of the
    kernel with the most extreme event. `scores` is as in `gof_test`, and the rest as in
    `energy_test`; the default of 999 draws resolves 3σ.

    >>> generator = np.random.default_rng(0)
    >>> a, b = generator.uniform(size=(2, 1000, 2))
    >>> a[:60] = generator.normal(0.7, 0.02, size=(60, 2))
    >>> int(locate(a, b, rng=1).bands[0])
    3
    """
    seed, sides = Seed.of(rng), ("a", "b")
    with running_on(executor):
        if is_model(b):
            hypothesis = Hypothesis.of(a, b, None, seed)
            a, b = hypothesis.against_sample(sample_size(hypothesis, Options(kernel=kernel)))
            kernel = localised(hypothesis, hypothesis.source, kernel, a.values, b.values)
            sides = ("data", "model")
        elif scores is not None:
            a, b, _ = with_simulation(a, b, scores, seed)
        location = locating.locate(a, b, kernel, scale, method, engine, exchangeable, seed, device)
    return replace(location, sides=sides)
