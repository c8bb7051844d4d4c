"""`gof_test` and `locate`."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any, get_args

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.binning import BinsLike
from fivesigma.core.errors import InputError
from fivesigma.core.pairing import paired_samples
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.fitting.data import Points, is_binned
from fivesigma.gof.combination import Combination
from fivesigma.gof.distances import Energy, Neighbours, localised, sample_size
from fivesigma.gof.empirical import Empirical
from fivesigma.gof.hypothesis import Hypothesis, fixed_note, is_model, is_plain
from fivesigma.gof.measure import Measure, Options
from fivesigma.gof.patterns import KFunction, NearestNeighbour
from fivesigma.gof.pearson import Pearson, default_count
from fivesigma.gof.scores import with_given_scores
from fivesigma.gof.tabulated import histogram_test, points_test
from fivesigma.null.methods import Method, Multiplier, Permutation, Sampled, Toys, check_method
from fivesigma.null.spectral import beyond_draws
from fivesigma.null.toys import ToyRun, local_pvalues, ranked_tail
from fivesigma.pairs.choice import EngineName
from fivesigma.pairs.metric import ScaleLike
from fivesigma.twosample import locating, univariate
from fivesigma.twosample.chi2 import chi2_test
from fivesigma.twosample.energy import energy_test
from fivesigma.twosample.knn import knn_test
from fivesigma.twosample.location import Location
from fivesigma.twosample.setup import KernelChoice

_MEASURES: dict[str, type[Measure]] = {
    "energy": Energy,
    "chi2": Pearson,
    "knn": Neighbours,
    "kfunction": KFunction,
    "nn": NearestNeighbour,
    **dict.fromkeys(("ks", "cvm", "ad", "watson"), Empirical),
}
_SHOWN_TOYS = 1_000_000


def gof_test(
    data: Any,
    model: Any,
    *,
    test: str | Sequence[str] | None = None,
    bins: BinsLike | None = None,
    kernel: KernelChoice = None,
    k: int = 10,
    radius: float | None = None,
    scale: ScaleLike = "std",
    n_model: int | None = None,
    minuit: Any = None,
    scores: Any = None,
    method: Method | Toys | None = None,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Does the model describe the shape of the data? Given a fit, p allows for the fitting.

    Williams, JINST 5 (2010) P09004.

    Args:
        data: Events, which may have weights. A histogram or `Points` takes only "chi2".
        model: A fit; `Callbacks`; or, where nothing was fitted, a `Model` or a distribution. Or
            a simulated sample, which may have weights.
        test: "energy" (the default for events), "chi2", "knn", "kfunction" or "nn"; in one
            variable also "ks", "cvm", "ad" or "watson". A list gives one p-value for them all.
        bins: For "chi2": a total of equally likely bins, or for each variable a number or edges.
        kernel: For "energy": as in `energy_test`, or `fs.kernels.LocalGaussian`.
        k: For "knn", the number of neighbours.
        radius: For "kfunction", the largest r, in units of `scale`.
        scale: Each variable's unit of distance, as in `energy_test`.
        n_model: The size of the model's sample for "energy" and "knn": ten times the data's.
        minuit: The Minuit object that fitted this `Model` to the data.
        scores: For a simulated sample of a fitted model: ∂ log(density)/∂ parameter at each of
            its events, shape (m, P); or, better, a tuple of the data's and these.
        method: `Toys` or `Asymptotic`. The default projects the fit's scores out where that is
            validated, and else refits toys.
        rng, executor: As in `energy_test`.

    >>> from scipy import stats
    >>> from fivesigma import fit
    >>> x = stats.t(4).rvs(2000, random_state=0)
    >>> gof_test(x, fit(stats.norm, x), test="ad", rng=1).sigma > 5
    True
    """
    check_method(method, (*get_args(Method), Toys))
    is_table = isinstance(data, Points) or is_binned(data)
    names, seed = _names(test or ("chi2" if is_table else "energy")), Seed.of(rng)
    options = Options(bins, kernel, k, radius, scale, n_model)
    if is_table and (names != ["chi2"] or bins is not None or minuit is not None):
        raise InputError("a histogram or points take only test='chi2', without bins or minuit.")
    if (scores if is_model(model) else minuit) is not None:
        raise InputError("scores goes with a simulated sample, and minuit with an fs.Model.")
    if (
        isinstance(method, Sampled)
        and method.checkpoint
        and len(names) > 1
        and not isinstance(method, Toys)
    ):
        raise InputError("several tests share a checkpoint only with method=fs.Toys(...).")
    with running_on(executor):
        if isinstance(data, Points):
            return points_test(data, model)
        if is_table:
            return histogram_test(data, model, method, seed)
        if is_model(model):
            hypothesis = Hypothesis.of(data, model, minuit, seed)
            result, notes = _of_model(names, hypothesis, options, method), hypothesis.notes
        else:
            a, b, notes = _with_simulation(data, model, scores, seed)
            result = _joined([_of_samples(name, a, b, options, method, seed) for name in names])
    settings = {
        **result.settings,
        "test": names,
        "method": None if method is None else repr(method),
    }
    return replace(result, notes=(*notes, *result.notes), settings=settings)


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
            a, b, _ = _with_simulation(a, b, scores, seed)
        location = locating.locate(a, b, kernel, scale, method, engine, exchangeable, seed, device)
    return replace(location, sides=sides)


def _names(test: str | Sequence[str]) -> list[str]:
    names = [test] if isinstance(test, str) else list(dict.fromkeys(test))
    if unknown := [name for name in names if name not in _MEASURES]:
        raise InputError(f"test={unknown[0]!r} is unknown; use one of {', '.join(_MEASURES)}.")
    return names


def _joined(parts: list[Result]) -> Result:
    return parts[0] if len(parts) == 1 else Combination.by_bonferroni(parts)


def _with_simulation(
    data: Any, drawn: Any, scores: Any, seed: Seed
) -> tuple[Sample, Sample, tuple[str, ...]]:
    if callable(drawn):
        raise InputError(
            "the model is a bare function; wrap it in fs.Model(density, domain, params)."
        )
    a, b = paired_samples(data, drawn)
    if scores is None:
        return a, b, (fixed_note("scores= (--scores)"),)
    return *with_given_scores(a, b, scores, seed), ("The fit's scores were projected out.",)


def _of_samples(
    name: str, a: Sample, b: Sample, options: Options, method: Any, seed: Seed
) -> Result:
    if isinstance(method, Toys):
        raise InputError(
            "toys cannot be made from a simulated sample, or for weighted events; leave "
            "method=None."
        )
    shared: dict[str, Any] = {"method": method, "rng": seed}
    if name == "energy":
        return energy_test(a, b, kernel=options.kernel, scale=options.scale, **shared)
    if name == "knn":
        return knn_test(a, b, k=options.k, scale=options.scale, **shared)
    if name == "chi2":
        fitted = sum(each.influence.shape[1] for each in getattr(b.weights, "nuisances", ()))
        bins = default_count(a.effective_size, fitted) if options.bins is None else options.bins
        return chi2_test(a, b, bins=bins, **shared)
    if name in ("kfunction", "nn"):
        raise InputError(f"test={name!r} needs a Model, and events without weights; use 'energy'.")
    result: Result = getattr(univariate, f"{name}_test")(a, b, **shared)
    return result


def _of_weighted(name: str, hypothesis: Hypothesis, options: Options, method: Any) -> Result:
    a, b = hypothesis.against_sample(sample_size(hypothesis, options))
    kernel = localised(hypothesis, hypothesis.source, options.kernel, a.values, b.values)
    if name == "watson" and len(a.names) == 1:  # the circle is the model's range
        cdf = hypothesis.model(name).cdf
        a, b = (s.with_columns({s.names[0]: 2 * np.pi * cdf(s.values[:, 0])}) for s in (a, b))
    return _of_samples(name, a, b, replace(options, kernel=kernel), method, hypothesis.seed)


def _of_model(names: list[str], hypothesis: Hypothesis, options: Options, method: Any) -> Result:
    if not is_plain(hypothesis.data):
        return _projected(
            _joined([_of_weighted(n, hypothesis, options, method) for n in names]), hypothesis
        )
    measures = [_MEASURES[name](name, hypothesis, options) for name in names]
    if isinstance(method, Toys) or (method is None and len(names) > 1):
        return _by_toys(measures, hypothesis, method)
    parts = [measure.direct(method) for measure in measures]
    if found := [part for part in parts if part is not None and None not in parts]:
        return _projected(_joined(found), hypothesis)
    if method is not None:
        raise InputError(
            f"method={method!r} does not suit this test and model; use None or fs.Toys()."
        )
    return _by_toys(measures, hypothesis, None)


def _projected(result: Result, hypothesis: Hypothesis) -> Result:
    if hypothesis.fit is None:
        return result
    count = hypothesis.fit.problem.is_free.sum()
    note = f"The scores of {count} fitted parameters were projected out."
    if not hypothesis.may_project:
        note += " That is not validated for so few events, or for a parameter at a limit."
    return replace(result, notes=(note, *result.notes))


def _by_toys(measures: list[Measure], hypothesis: Hypothesis, method: Toys | None) -> Result:
    for measure in measures:
        measure.prepare_toys()
    sizes, throw = [len(measure.shares) for measure in measures], hypothesis.toy

    def row(events: Floats, source: Any, rng: np.random.Generator) -> list[Floats]:
        """The members of all tests come first, as they alone are ranked."""
        each = [measure.values(events, source, rng) for measure in measures]
        return [x[:n] for x, n in zip(each, sizes, strict=True)] + [
            x[n:] for x, n in zip(each, sizes, strict=True)
        ]

    pieces = row(hypothesis.data.values, hypothesis.source, hypothesis.seed.generator("observed"))
    run = ToyRun(lambda rng: np.concatenate(row(*throw(rng), rng)), hypothesis.seed)
    shares = np.concatenate([measure.shares for measure in measures]) / len(measures)
    whole = run.tail(np.concatenate(pieces[: len(measures)]), method, shares)
    columns = np.split(run.values, np.cumsum([len(piece) for piece in pieces])[:-1], axis=1)
    bounds = [cache(measure.log_bound if method is None else float) for measure in measures]
    null, parts = "toys" if hypothesis.is_fixed else "refitted toys", []
    for index, measure in enumerate(measures):
        observed, toys = pieces[index], columns[index]
        tail = beyond_draws(ranked_tail(observed, toys, measure.shares), bounds[index])
        best = int((local_pvalues(observed, toys)[0] / measure.shares).argmin())
        result = measure.result(
            replace(tail, notes=whole.notes),
            observed[best],
            null,
            n_failed=run.n_failed,
            null_distribution=toys[:_SHOWN_TOYS, best],
        )
        extra = len(measures) + index
        parts.append(
            measure.described(
                result, best, np.append(observed, pieces[extra]), np.hstack([toys, columns[extra]])
            )
        )
    if len(parts) == 1:
        return parts[0]
    whole = beyond_draws(whole, lambda: min(bound() for bound in bounds) + math.log(len(parts)))
    return Combination.of(parts, whole, null)
