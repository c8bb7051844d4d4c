"""Are a fit's pulls unit Gaussians, for each cost and with weights?"""

from functools import partial

import numpy as np
from scipy import stats

import fivesigma as fs
from validation import fit_models
from validation.harness import UNLIKELY, Table, toys

X = np.linspace(0, 1, 12)
COVARIANCE = 0.01 * 0.6 ** np.abs(np.subtract.outer(range(12), range(12)))
CASES = {
    "unbinned": {},
    "extended": {},
    "binned Poisson": {"bins": 50},
    "χ² in sparse bins": {"bins": 100, "cost": "chi2"},
    "χ² in sparse bins, log-normal weights": {"bins": 500, "cost": "chi2"},
    "rounded to the peak's width": {},
    "rounded, binned": {"bins": 14},
    "a pole, x^(a − 1)": {},
    "Poisson counts": {},
    "25% negative weights": {},
    "25% negative weights, binned": {"bins": 50},
    "every event twice, in groups": {},
    "sWeights, floated shapes": {},
    "sWeights, floated shapes, binned": {"bins": 20},
    "points with a covariance": {},
}


def _curve(x, height=1.0, tau=0.5):
    return height * np.exp(-x / tau)


def _pole(x, a):
    return x ** (a - 1)


def _pulls(case, rng):
    model = fit_models.gamma() if case == "unbinned" else fit_models.spectrum(2000, 8000)
    truth = model.params
    if case.startswith("points"):
        model, truth = _curve, {"height": 3.0, "tau": 0.5}
        data = fs.Points(
            X, rng.multivariate_normal(_curve(X, 3.0), COVARIANCE), covariance=COVARIANCE
        )
    elif "sparse" in case:
        model, truth = fs.named_background("exponential", (0, 10)), {"c1": -2.5}
        # With few effective events, heavy weights skew the pulls of any cost.
        size = 5000 if "weights" in case else 1000
        weights = rng.lognormal(0, "weights" in case, size)
        data = fs.Sample(model.at(**truth).generate(size, rng=rng), weights=weights)
    elif "rounded" in case:
        data = (20 * model.generate(rng=rng)).round() / 20
    elif "pole" in case:
        model, truth = fs.Model(_pole, [(0, 1)], {"a": 0.13}), {"a": 0.1}
        data = rng.random(5000) ** 10
    elif "counts" in case:
        model, truth, data = stats.poisson(4), {"mu": 3.0}, rng.poisson(3, 1000)
    elif "negative" in case:
        x = model.at(n_s=4000, n_b=16_000).generate(rng=rng)
        data = fs.Sample(x, weights=rng.choice([1.0, -1.0], len(x), p=[0.75, 0.25]))
    elif "sWeights" in case:
        # A slope, since the pulls of a poorly measured lifetime are skewed whatever its weights.
        counts, truth = rng.poisson([2000, 8000]), {"c1": -1.0}
        model = fs.named_background("exponential", (0, 1)).at(**truth)
        shapes = zip((fit_models.peak(), fit_models.slope()), counts, strict=True)
        mass = np.concatenate([shape.generate(n, rng=rng) for shape, n in shapes])
        x = np.append(
            model.generate(counts[0], rng=rng), model.at(c1=-2.5).generate(counts[1], rng=rng)
        )
        data = fs.Sample(
            x, weights=fs.barlow_weights(mass, fs.fit(fit_models.spectrum(2000, 8000), mass))
        )
    elif "twice" in case:
        x = model.at(n_s=1000, n_b=4000).generate(rng=rng)
        data = fs.Sample(np.tile(x, 2), groups=np.tile(np.arange(len(x)), 2))
    else:
        data = model.generate(5000 if case == "unbinned" else None, rng=rng)
    fit = fs.fit(model, data, **CASES[case])
    return [(fit.values[name] - value) / fit.errors[name] for name, value in truth.items()]


def heavy_pull(reach, bins, rng):
    """Of an absent peak at 0.7. Thirty heavy events stand for a fifth of the rate below `reach`."""
    light, heavy = rng.random(rng.poisson(10_000)), reach * rng.random(rng.poisson(30))
    weights = np.append(np.where(light < reach, 0.8, 1.0), np.full(len(heavy), reach * 2000 / 30))
    peak = fit_models.peak().at(mu=0.7, width=0.01)
    model = fs.Sum({"s": peak, "b": fs.named_background("flat", (0, 1))}, {"s": 1, "b": 10_000})
    data, free = fs.Sample(np.append(light, heavy), weights=weights), {"s": (None, None)}
    fit = fs.fit(model, data, bins=bins, fixed=["mu", "width"], limits=free)
    return fit.values["s"] / fit.errors["s"]


def rare_heavy_events(count):
    header = ("heavy events", "fit", "pulls' width", "largest pull")
    table = Table(f"An absent peak's yield, with 30 heavy events ({count:,} toys)", *header)
    for reach, where in ((1.0, "anywhere"), (0.5, "away from the peak")):
        for bins in (None, 100):
            pulls = toys(f"heavy {reach} {bins}", partial(heavy_pull, reach, bins), count)
            width, largest = np.sqrt(np.mean(pulls**2)), np.abs(pulls).max()
            ok = 0.7 < width < 1.1 and 2 * count * stats.norm.sf(largest) > UNLIKELY
            cells = "binned" if bins else "unbinned", f"{width:.2f}", f"{largest:.1f}"
            table.row(where, *cells, ok=ok)


def run(count):
    count //= 2
    table = Table(f"Pulls of all parameters ({count:,} toys)", "fit", "means", "widths")
    for case in CASES:
        pulls = toys(f"pulls {case}", partial(_pulls, case), count)
        means, widths = pulls.mean(axis=0), pulls.std(axis=0)
        ok = np.abs(means).max() < 3.5 / count**0.5
        ok &= np.abs(widths - 1).max() < 3.5 / (2 * count) ** 0.5
        cells = (f"{x.min():.2f} to {x.max():.2f}" for x in (means, widths))
        table.row(case, *cells, ok=ok)
    rare_heavy_events(count // 2)
