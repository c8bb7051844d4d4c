"""Every kind of call, on awkward inputs of one size and of ten times that."""

import time
import warnings
from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from benchmarks.harness import in_a_process
from validation import fit_models

SMALL = 20_000


def _pair(kind, n):
    rng = np.random.default_rng(2)
    if kind == "1:100":
        return rng.normal(size=(n // 100, 2)), rng.normal(size=(n, 2))
    dimensions = int(kind[:-2]) if kind.endswith("-D") else 2
    a, b = rng.normal(size=(2, n, dimensions))
    if kind == "heavy tails":
        return rng.standard_cauchy((2, n, 3))
    if kind == "tight clusters":
        return 1e-4 * np.array([a, b]) + rng.normal(size=(30, 2))[rng.integers(30, size=(2, n))]
    if kind == "weights":
        return a, fs.Sample(b, weights=rng.normal(1, 1, n))
    return {"ties": (a.round(), b.round()), "gross": (a + 1, b)}.get(kind, (a, b))


def _two_sample(call, kind):
    return lambda n: partial(call, *_pair(kind, n))


def _fitted(n):
    model = fit_models.spectrum(n // 10, n)
    x = model.generate(rng=1)
    return x, fs.fit(model, x)


def _after_fit(call):
    return lambda n: partial(call, *_fitted(n))


def _seeded(call, **options):
    return lambda *arguments: call(*arguments, rng=1, **options)


def cases():
    kinds = (
        "1-D",
        "3-D",
        "10-D",
        "50-D",
        "heavy tails",
        "tight clusters",
        "ties",
        "1:100",
        "weights",
        "gross",
    )
    for kind in kinds:
        yield f"`energy_test`, {kind}", _two_sample(_seeded(fs.energy_test), kind)
    for name, kind in (
        ("locate", "2-D"),
        ("locate", "5-D"),
        ("compare", "3-D"),
        ("knn_test", "heavy tails"),
        ("chi2_test", "weights"),
        ("classifier_test", "10-D"),
        ("ad_test", "1-D"),
    ):
        yield f"`{name}`, {kind}", _two_sample(_seeded(getattr(fs, name)), kind)
    yield (
        "`train_classifier`, 10-D",
        _two_sample(lambda a, b: fs.train_classifier(a + 0.2, b, rng=1), "10-D"),
    )
    yield (
        "`best_cut`, 3-D",
        _two_sample(lambda a, b: fs.best_cut(a + 1, b, n_signal=9, n_background=99, rng=1), "3-D"),
    )
    yield (
        "`neyman_pearson`, 1-D",
        _two_sample(lambda a, b: fs.neyman_pearson(a + 1, b, 0.1, rng=1), "1-D"),
    )
    yield (
        "`posterior`, fitted priors",
        _two_sample(
            lambda a, b: fs.posterior({"a": stats.norm(), "b": b + 2}, "fit", readings=a), "1-D"
        ),
    )
    yield (
        "`efficiency`, weights",
        _two_sample(lambda a, b: fs.efficiency(a[:, 0] > 0, weights=b.weights), "weights"),
    )
    yield "`fit`, 5 parameters", _after_fit(lambda x, fit: fs.fit(fit.model.at(mu=0.49), x))
    for test in ("energy", "chi2", "ad", "knn", "nn", "kfunction"):
        method = fs.Toys(19) if test in ("nn", "kfunction") else None
        name = f"`gof_test`, {test}" + ", 19 toys" * bool(method)
        yield name, _after_fit(_seeded(fs.gof_test, test=test, method=method))
    yield "`interval`", _after_fit(lambda x, fit: fs.interval(fit, "n_s"))
    yield (
        "`likelihood_ratio_test`, with its fit",
        _after_fit(
            lambda x, fit: fs.likelihood_ratio_test(fs.fit(fit.model, x, fixed={"mu": 0.5}), fit)
        ),
    )
    yield "`barlow_weights`, from a fit", _after_fit(fs.barlow_weights)
    yield (
        "`independence_test`",
        _after_fit(
            lambda x, fit: fs.independence_test(x, np.roll(x, 1), fs.barlow_weights(x, fit))
        ),
    )


def _seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def _survey():
    warnings.simplefilter("ignore")
    print(f"\n| call | {SMALL:,} events | {10 * SMALL:,} | ratio |\n|---|---|---|---|")
    for name, prepare in cases():
        prepare(2000)()  # compiles
        small, large = (_seconds(prepare(n)) for n in (SMALL, 10 * SMALL))
        print(f"| {name} | {small:.2g} s | {large:.2g} s | {large / small:.1f} |", flush=True)


def run():
    in_a_process(_survey)
