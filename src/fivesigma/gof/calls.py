"""`gof_test`."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, get_args

from fivesigma.core.binning import BinsLike
from fivesigma.core.errors import InputError
from fivesigma.core.histograms import is_binned
from fivesigma.core.result import Result
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.core.too_good import too_good_notes
from fivesigma.fitting.data import Points
from fivesigma.gof.by_sample import of_samples, of_weighted, with_simulation
from fivesigma.gof.by_toys import by_toys
from fivesigma.gof.combination import Combination
from fivesigma.gof.distances import Energy, Neighbours
from fivesigma.gof.empirical import Empirical
from fivesigma.gof.hypothesis import Hypothesis, is_model, is_plain
from fivesigma.gof.measure import Measure, Options
from fivesigma.gof.patterns import KFunction, NearestNeighbour
from fivesigma.gof.pearson import LargestPull, Pearson
from fivesigma.gof.tabulated import histogram_test, points_test
from fivesigma.gof.unlikely import unlikely_events
from fivesigma.null.methods import Asymptotic, Method, Sampled, Toys, check_method
from fivesigma.null.spectral import TOO_FEW
from fivesigma.pairs.metric import ScaleLike
from fivesigma.twosample.setup import KernelChoice

_MEASURES: dict[str, type[Measure]] = {
    "energy": Energy,
    "chi2": Pearson,
    "largest_pull": LargestPull,
    "knn": Neighbours,
    "kfunction": KFunction,
    "nn": NearestNeighbour,
    **dict.fromkeys(("ks", "cvm", "ad", "watson"), Empirical),
}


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
        test: "energy" (the default for events), "chi2", "largest_pull", "knn", "kfunction" or "nn";
            in one variable also "ks", "cvm", "ad" or "watson". A list gives one p-value for all.
        bins: For "chi2" and "largest_pull": a total of equally likely bins, or for each variable
            a number or edges.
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
            result = histogram_test(data, model, method, seed)
            return replace(result, notes=(*result.notes, *too_good_notes(result.pvalue)))
        if is_model(model):
            hypothesis = Hypothesis.of(data, model, minuit, seed)
            is_default = names == ["energy"] and kernel is None and method is None
            notes = hypothesis.notes
            result = (
                _by_default(hypothesis, options)
                if is_default
                else _of_model(names, hypothesis, options, method)
            )
        else:
            a, b, notes = with_simulation(data, model, scores, seed)
            result = _joined([of_samples(name, a, b, options, method, seed) for name in names])
    settings = {
        **result.settings,
        "test": names,
        "method": None if method is None else repr(method),
    }
    is_chi2 = names == ["chi2"] and is_model(model) and is_plain(hypothesis.data)
    notes = (*notes, *result.notes, *too_good_notes(result.pvalue if is_chi2 else 0.0))
    return replace(result, notes=notes, settings=settings)


def _by_default(hypothesis: Hypothesis, options: Options) -> Result:
    """The energy test, unless some events are far less likely than it can tell."""
    rival, result = unlikely_events(hypothesis), None
    if rival is not None and hypothesis.may_project:  # a far tail that loses would waste minutes
        result = _of_model(["energy"], hypothesis, options, Asymptotic())
        result = replace(result, notes=tuple(n for n in result.notes if n != TOO_FEW))
    if result is None or rival is None or result.log_pvalue < rival.log_pvalue:
        result = _of_model(["energy"], hypothesis, options, None)
    if rival is None or rival.log_pvalue >= result.log_pvalue:
        return result
    others = result.notes[:-1] if result.method == "counted" else result.notes
    return replace(result, **replace(rival, notes=(*others, *rival.notes)).fields())


def _names(test: str | Sequence[str]) -> list[str]:
    names = [test] if isinstance(test, str) else list(dict.fromkeys(test))
    if unknown := [name for name in names if name not in _MEASURES]:
        raise InputError(f"test={unknown[0]!r} is unknown; use one of {', '.join(_MEASURES)}.")
    return names


def _joined(parts: list[Result]) -> Result:
    return parts[0] if len(parts) == 1 else Combination.by_bonferroni(parts)


def _of_model(names: list[str], hypothesis: Hypothesis, options: Options, method: Any) -> Result:
    if not is_plain(hypothesis.data):
        return _projected(
            _joined([of_weighted(n, hypothesis, options, method) for n in names]), hypothesis
        )
    measures = [_MEASURES[name](name, hypothesis, options) for name in names]
    if isinstance(method, Toys) or (method is None and len(names) > 1):
        return by_toys(measures, hypothesis, method)
    parts = [measure.direct(method) for measure in measures]
    if found := [part for part in parts if part is not None and None not in parts]:
        return _projected(_joined(found), hypothesis)
    if method is not None:
        raise InputError(
            f"method={method!r} does not suit this test and model; use None or fs.Toys()."
        )
    return by_toys(measures, hypothesis, None)


def _projected(result: Result, hypothesis: Hypothesis) -> Result:
    if hypothesis.fit is None:
        return result
    count = hypothesis.fit.problem.is_free.sum()
    note = f"The scores of {count} fitted parameters were projected out."
    if not hypothesis.may_project:
        note += " That is not validated for so few events, or for a parameter at a limit."
    return replace(result, notes=(note, *result.notes))
