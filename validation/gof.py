"""Is each goodness-of-fit test calibrated, with the true model and after a fit?"""

import warnings
from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from validation import fit_models
from validation.harness import UNLIKELY, Table, is_binomial, toys

MODELS = {"1-D": fit_models.gamma, "Dalitz": fs.datasets.dalitz_model}
EDF = ("ks", "cvm", "ad", "watson")
# Few toys give a coarse p-value, but one that is as well calibrated as with many.
FEW_TOYS = fs.Toys(19)


def fitted_toy(model, truth, events, rng):
    """Events and their fit, made again if that fails; and how often it did."""
    for failures in range(100):
        data = truth.generate(events, rng=rng)
        with warnings.catch_warnings(action="ignore", category=fs.FitWarning):
            if (fit := fs.fit(model, data)).valid:
                return data, fit, failures
    raise RuntimeError("the fit always fails")


def by_toys(name, test, events, is_fitted):
    """Whether the default throws toys."""
    if test in ("kfunction", "nn"):
        return True
    if test in EDF:
        return events < 500 and (is_fitted or test != "ks")
    return is_fitted and name == "Dalitz" and events < 360


def pvalues(data, model, direct, tossed, rng, method=None):
    found = {test: fs.gof_test(data, model, test=test, method=method, rng=rng) for test in direct}
    assert not any("toys" in result.null for result in found.values())
    if tossed:
        joint = fs.gof_test(data, model, test=tossed, method=FEW_TOYS, rng=rng)
        found |= dict(zip(tossed, joint.parts, strict=True)) | {"these together": joint}
    return [result.pvalue for result in found.values()]


def _toy(name, events, is_fitted, direct, tossed, rng):
    model = MODELS[name]()
    data, fit, _ = fitted_toy(model, model, events, rng)
    return pvalues(data, fit if is_fitted else model, direct, tossed, rng)


def flat_row(table, *cells, values):
    fifths = np.bincount(np.ceil(values * 5 - 1e-9).astype(int).clip(1) - 1, minlength=5)
    rejected = (values <= 0.05).sum()
    ok = is_binomial(rejected, len(values), 0.05) and stats.chisquare(fifths).pvalue > UNLIKELY
    rate = f"{rejected / len(values):.1%}"
    table.row(*cells, f"{len(values):,}", rate, f"{values.mean():.2f}", ok=ok)


def _simulated(kind, rng):
    """A fit made elsewhere, or weighted data: two means and two widths, or the gamma model."""
    if kind == "weighted data":
        model = fit_models.gamma()
        x = model.at(tau=0.15).generate(1000, rng=rng)
        data = fs.Sample(x, weights=model.pdf(x) / model.at(tau=0.15).pdf(x))
        fit = fs.fit(model, data)
        return [fs.gof_test(data, fit, test=t, rng=rng).pvalue for t in ("energy", "ad", "chi2")]
    x, z = rng.standard_normal((300, 2)), rng.standard_normal((3000, 2))
    y, at_data = x.mean(axis=0) + x.std(axis=0) * z, (x - x.mean(axis=0)) / x.std(axis=0)
    scores = np.hstack([z, z**2 - 1])
    given = (np.hstack([at_data, at_data**2 - 1]), scores) if kind == "both scores" else scores
    tests = ("energy", "knn", "chi2")
    return [fs.gof_test(x, y, test=t, scores=given, rng=rng).pvalue for t in tests]


def _rounded(rng):
    x = np.round(rng.normal(5280, 15, 1000) / 5) * 5
    fit = fs.fit(stats.norm(5280, 15), x)
    return [fs.gof_test(x, fit, test=t, rng=rng).pvalue for t in ("energy", "ad", "chi2")]


def _counts(compare, rng):
    expected = np.geomspace(40, 0.5, 12)
    return fs.pearson_test(rng.poisson(expected), expected, compare=compare, rng=rng).pvalue


def _binned(cost, rng):
    model = fit_models.gamma()
    histogram = np.histogram(model.generate(500, rng=rng), 25, (0, 1))
    return fs.gof_test(histogram, fs.fit(model, histogram, cost=cost), rng=rng).pvalue


def run(count):
    header = ("model", "events", "fitted", "test", "null", "toys", "at 5%", "mean p")
    table = Table("True models rejected", *header)
    for name in MODELS:
        tests = ["energy", "chi2", "knn", "kfunction", "nn", *EDF * (name == "1-D")]
        for events, is_fitted in ((n, f) for n in (100, 1000, 10_000) for f in (False, True)):
            chosen = tests if events < 10_000 else ["energy"]
            tossed = [t for t in chosen if by_toys(name, t, events, is_fitted)]
            direct = [t for t in chosen if t not in tossed]
            labels = [*direct, *tossed, *["these together"] * bool(tossed)]
            toy = partial(_toy, name, events, is_fitted, direct, tossed)
            values = toys(
                f"gof {name} {events} {is_fitted}", toy, count // (5 + 3 * (name != "1-D"))
            )
            for label, column in zip(labels, values.T, strict=True):
                cells = (name, f"{events:,}", "yes" if is_fitted else "no", label)
                flat_row(table, *cells, "direct" if label in direct else "toys", values=column)
    table = Table("Other inputs, after a fit", "input", "test", "toys", "at 5%", "mean p")
    for kind in ("simulation's scores", "both scores", "weighted data"):
        values = toys(f"gof {kind}", partial(_simulated, kind), count // 5)
        tests = ("energy", "ad" if kind == "weighted data" else "knn", "chi2")
        for test, column in zip(tests, values.T, strict=True):
            flat_row(table, kind, test, values=column)
    values = toys("gof rounded", _rounded, count // 5)
    for test, column in zip(("energy", "ad", "chi2"), values.T, strict=True):
        flat_row(table, "rounded to a third of the width", test, values=column)
    for cost, number in (("poisson", count), ("chi2", count // 5)):
        values = toys(f"gof {cost}", partial(_binned, cost), number)
        flat_row(table, f"histogram, {cost} fit", "chi2", values=values)
    for compare in ("shape", "rate"):
        values = toys(f"gof {compare}", partial(_counts, compare), count)
        flat_row(table, "sparse counts, no fit", f"`pearson_test`, {compare}", values=values)
