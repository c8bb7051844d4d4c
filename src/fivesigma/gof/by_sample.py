"""Tests of a model through a sample of it: the user's, or one drawn for weighted data."""

from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core.errors import InputError
from fivesigma.core.pairing import checked_sample, matched_samples
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import Seed
from fivesigma.fitting.result import is_minuit
from fivesigma.gof.distances import localised, sample_size
from fivesigma.gof.hypothesis import Hypothesis, fixed_note
from fivesigma.gof.measure import Options
from fivesigma.gof.pearson import default_count
from fivesigma.gof.scores import with_given_scores
from fivesigma.null.methods import Toys
from fivesigma.twosample import univariate
from fivesigma.twosample.chi2 import chi2_test, largest_pull_test
from fivesigma.twosample.energy import energy_test
from fivesigma.twosample.knn import knn_test


def with_simulation(
    data: Any, drawn: Any, scores: Any, seed: Seed
) -> tuple[Sample, Sample, tuple[str, ...]]:
    if isinstance(drawn, str):
        raise InputError("the model is text; give fs.read(path), or a fit of fs.named_background.")
    if is_minuit(drawn):
        raise InputError("a Minuit object has no density; give an fs.Model, and minuit= beside it.")
    if callable(drawn):
        raise InputError(
            "the model is a bare function; wrap it in fs.Model(density, domain, params)."
        )
    a, b = matched_samples(checked_sample(data, "a"), checked_sample(drawn, "b"))
    if scores is None:
        return a, b, (fixed_note("scores= (--scores)"),)
    return *with_given_scores(a, b, scores, seed), ("The fit's scores were projected out.",)


def of_samples(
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
    if name in ("chi2", "largest_pull"):
        fitted = sum(each.influence.shape[1] for each in getattr(b.weights, "nuisances", ()))
        bins = default_count(a.effective_size, fitted) if options.bins is None else options.bins
        return (chi2_test if name == "chi2" else largest_pull_test)(a, b, bins=bins, **shared)
    if name in ("kfunction", "nn"):
        raise InputError(
            f"test={name!r} needs a Model, and single events without weights; use 'energy'."
        )
    result: Result = getattr(univariate, f"{name}_test")(a, b, **shared)
    return result


def of_weighted(name: str, hypothesis: Hypothesis, options: Options, method: Any) -> Result:
    a, b = hypothesis.against_sample(sample_size(hypothesis, options))
    kernel = localised(hypothesis, hypothesis.source, options.kernel, a.values, b.values)
    if name == "watson" and len(a.names) == 1:  # the circle is the model's range
        cdf = hypothesis.model(name).cdf
        a, b = (s.with_columns({s.names[0]: 2 * np.pi * cdf(s.values[:, 0])}) for s in (a, b))
    return of_samples(name, a, b, replace(options, kernel=kernel), method, hypothesis.seed)
