"""Do the selection tools' intervals cover, and are their tests calibrated?"""

import os
from functools import partial
from pathlib import Path

import numpy as np
from scipy import stats

import fivesigma as fs
from validation import fit_models
from validation.harness import Table, covers, generator, toys

LEVEL = 0.9
EFFICIENCIES = {
    "100 plain events": (100, 0.1, None),
    "100, weights 0.2 to 2": (100, 0.1, lambda passed, rng: rng.uniform(0.2, 2, len(passed))),
    "50, log-normal weights": (50, 0.95, lambda passed, rng: rng.lognormal(0, 1, len(passed))),
    "500, 25% negative": (
        500,
        0.05,
        lambda passed, rng: rng.choice([1, -1], len(passed), p=[0.75, 0.25]),
    ),
    "2,000, 25% negative": (
        2000,
        0.5,
        lambda passed, rng: rng.choice([1, -1], len(passed), p=[0.75, 0.25]),
    ),
    "200, passing ones 5× heavier": (200, 0.05, lambda passed, rng: 1 + 4 * passed),
}


def _inside(estimate, truth):
    return estimate.lower <= truth <= estimate.upper


def _efficiency(name, rng):
    count, chance, weigh = EFFICIENCIES[name]
    passed = rng.random(count) < chance
    truth = 5 * chance / (1 + 4 * chance) if "heavier" in name else chance
    return _inside(fs.efficiency(passed, weights=weigh and weigh(passed, rng), cl=LEVEL), truth)


def _curves(is_weighted, rng):
    signal, background = (
        fs.Sample(
            rng.normal(mean, 1, 400), weights=rng.normal(1, 0.7, 400) if is_weighted else None
        )
        for mean in (1.5, 0)
    )
    curve = fs.roc(signal, background, cl=LEVEL)
    cut = fs.performance(fs.Cut(1), signal, background, cl=LEVEL)
    best = fs.best_cut(signal, background, n_signal=50, n_background=200, cl=LEVEL, rng=rng)
    edges = np.array([best.region.low, best.region.high])
    s, b = (n * np.diff(stats.norm.cdf(edges - mean))[0] for n, mean in ((50, 1.5), (200, 0)))
    return [
        _inside(curve.area, stats.norm.cdf(1.5 / 2**0.5)),
        _inside(curve.efficiency_at(0.05), stats.norm.sf(stats.norm.isf(0.05) - 1.5)),
        _inside(
            cut.purity(1, 5), stats.norm.sf(-0.5) / (stats.norm.sf(-0.5) + 5 * stats.norm.sf(1))
        ),
        _inside(best.merit, np.sqrt(2 * ((s + b) * np.log1p(s / b) - s))),
    ]


def _fitted(rng):
    """The studied variable is far apart in signal and background, so the shapes matter."""
    counts = rng.poisson([1000, 4000])
    mass = np.append(
        *(
            m.generate(n, rng=rng)
            for m, n in zip((fit_models.peak(), fit_models.slope()), counts, strict=True)
        )
    )
    y = rng.normal(np.repeat([0, 3], counts))
    weights = fs.barlow_weights(mass, fs.fit(fit_models.spectrum(1000, 4000), mass))
    pure = rng.normal(size=4000)
    quick = {"method": fs.Multiplier(199), "rng": rng}
    bins = fs.weighted_histogram(y, weights, [-9, 1, 2], cl=LEVEL)
    priors = fs.posterior({"s": stats.norm(0), "b": stats.norm(3)}, "fit", readings=y).priors["s"]
    return [
        fs.energy_test(fs.Sample(y, weights=weights), pure, rng=rng).pvalue,
        fs.energy_test(
            fs.Sample(y, weights=np.asarray(weights)), pure, kernel=fs.kernels.Gaussian(1), **quick
        ).pvalue,
        fs.ks_test(fs.Sample(y, weights=weights), pure, **quick).pvalue,
        fs.independence_test(mass, y, weights).pvalue,
        _inside(fs.weighted_yield(weights, cl=LEVEL), 1000),
        bins.lower[1] <= 1000 * np.diff(stats.norm.cdf([1, 2]))[0] <= bins.upper[1],
        abs(priors - 0.2) <= stats.norm.ppf(0.95) * priors.error,
    ]


def _small_samples(rng):
    tracks = rng.normal(rng.random(5000) < 0.2)
    controls = {"s": rng.normal(1, 1, 1000), "b": rng.normal(0, 1, 1000)}
    prior = fs.posterior(controls, "fit", readings=tracks).priors["s"]
    few = fs.roc(rng.normal(1.5, 1, 10), rng.normal(size=1000), cl=LEVEL).area
    useless = fs.train_classifier(*rng.normal(size=(2, 500, 4)), "fisher", rng=rng).roc.area
    sigma = stats.norm.ppf((1 + LEVEL) / 2)
    return [
        abs(prior - 0.2) <= sigma * prior.error,
        _inside(few, stats.norm.cdf(1.5 / 2**0.5)),
        abs(useless - 0.5) <= sigma * useless.error,
    ]


def _classifier(estimator, is_weighted, rng):
    a, b = rng.normal(size=(2, 500, 4))
    b = fs.Sample(b, weights=rng.choice([1, -1], 500, p=[0.8, 0.2])) if is_weighted else b
    return fs.classifier_test(
        a, b, estimator=estimator, method=None if is_weighted else fs.Permutation(199), rng=rng
    ).pvalue


def _magic():
    if not (folder := os.environ.get("FIVESIGMA_TEST_DATA")):
        return
    path = Path(folder, "magic/magic04.csv")
    signal, background = (fs.read(path, cut=f"class == '{kind}'") for kind in "gh")
    table = Table("Held-out ROC areas on the MAGIC events", "classifier", "area")
    for name, least in (
        ("fisher", 0.835),
        ("quadratic", 0.835),
        ("network", 0.92),
        ("trees", 0.93),
    ):
        area = fs.train_classifier(signal, background, name, rng=generator(name)).roc.area
        table.row(name, f"{area:.4f} ± {area.error:.4f}", ok=area >= least)


def run(count):
    _magic()
    table = Table(f"Coverage at {LEVEL:.0%}", "interval", "toys", "covers")

    def covering(name, hits):
        table.row(
            name, f"{len(hits):,}", f"{hits.mean():.1%}", ok=covers(hits.sum(), len(hits), LEVEL)
        )

    for name in EFFICIENCIES:
        covering(f"efficiency: {name}", toys(name, partial(_efficiency, name), count))
    for kind in ("plain", "weighted"):
        hits = toys(f"curves {kind}", partial(_curves, kind == "weighted"), count // 2)
        for name, column in zip(
            ("ROC area", "ROC band at 5%", "purity", "best cut's merit"), hits.T, strict=True
        ):
            covering(f"{name}, 400 + 400 {kind}", column)
    fitted = toys("floated shapes", _fitted, count // 2).T
    for name, column in zip(
        ("yield, floated shapes", "one bin's yield, floated shapes", "fitted prior"),
        fitted[4:],
        strict=True,
    ):
        covering(name, column)
    names = (
        "fitted prior, from 1,000 control events",
        "ROC area, 10 + 1,000",
        "cross-fitted ROC area of ½",
    )
    for name, column in zip(
        names, toys("small samples", _small_samples, count // 2).T, strict=True
    ):
        covering(name, column)
    table = Table("True nulls rejected", "test", "toys", "at 5%", "at 1%")
    table.rates(
        "`energy_test`, weights from a fit with floated shapes",
        f"{count // 2:,}",
        pvalues=fitted[0],
    )
    table.row(
        "the same with the fit forgotten, one width",
        f"{count // 2:,}",
        *(f"{np.mean(fitted[1] <= x):.2%}" for x in (0.05, 0.01)),
    )
    table.rates("`ks_test`, weights from that fit", f"{count // 2:,}", pvalues=fitted[2])
    table.rates("`independence_test`, the same", f"{count // 2:,}", pvalues=fitted[3])
    for estimator, is_weighted, share in (
        ("trees", False, 4),
        ("quadratic", False, 1),
        ("trees", True, 4),
    ):
        name = f"`classifier_test`, {estimator}{', 20% negative weights' * is_weighted}"
        table.rates(
            name,
            f"{count // share:,}",
            pvalues=toys(name, partial(_classifier, estimator, is_weighted), count // share),
        )
