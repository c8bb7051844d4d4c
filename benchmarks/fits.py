"""Fits and goodness of fit."""

import shutil
from functools import partial

import numpy as np

import fivesigma as fs
from benchmarks.harness import Timing, row, timed
from validation import spatstat

START = {"fraction": 0.3, "mu": 0.48, "width": 0.06, "tau": 0.6}
LIMITS = {"fraction": (0, 1), "width": (0.005, 0.5), "tau": (0.01, 100)}


def _fit(who, count):
    from iminuit import Minuit
    from numba_stats import truncexpon, truncnorm

    def density(x, fraction, mu, width, tau):
        peak = truncnorm.pdf(x, 0.0, 1.0, mu, width)
        return fraction * peak + (1 - fraction) * truncexpon.pdf(x, 0.0, 1.0, 0.0, tau)

    def cost(fraction, mu, width, tau):  # quicker than iminuit's UnbinnedNLL
        return -2 * np.log(density(x, fraction, mu, width, tau)).sum()

    def by_hand():
        minuit = Minuit(cost, **START)
        for name, limits in LIMITS.items():
            minuit.limits[name] = limits
        assert minuit.migrad().hesse().valid

    model = fs.Model(density, [(0, 1)], START, limits=LIMITS, normalised=who == "declared")
    x = model.at(fraction=0.2, mu=0.5, width=0.05, tau=0.5).generate(count, rng=1)
    return by_hand if who == "iminuit" else partial(fs.fit, model, x)


def _dalitz_energy(method):
    data = fs.datasets.dalitz(1000, rng=1)
    return partial(
        fs.gof_test, data, fs.fit(fs.datasets.dalitz_model(), data), method=method, rng=1
    )


def _weibull_toys(who):
    from scipy import stats

    x = stats.weibull_min(1.7, scale=2).rvs(500, random_state=1)
    if who == "scipy":
        options = {"known_params": {"loc": 0}, "statistic": "ad", "n_mc_samples": 499, "rng": 1}
        return partial(stats.goodness_of_fit, stats.weibull_min, x, **options)
    model = stats.weibull_min(1.5, scale=1.5)
    return lambda: fs.gof_test(x, fs.fit(model, x), test="ad", method=fs.Toys(499), rng=1)


def _k_function():
    return partial(fs.k_function, spatstat.sloped_events(50_000), spatstat.sloped(), 0.1)


def _against_simulation(count, has_scores):
    rng = np.random.default_rng(1)
    x, y = rng.standard_normal((count, 2)), rng.standard_normal((10 * count, 2))
    return partial(fs.gof_test, x, y, scores=(x, y) if has_scores else None, rng=1)


def run():
    for count in (1000, 100_000):
        peer = timed(_fit, "iminuit", count)
        name = f"`fit`, {count:,} events, 4 parameters"
        row(f"{name}; against iminuit by hand", timed(_fit, "declared", count), peer, slower=1.2)
        row(f"{name}, normalised numerically; against the same", timed(_fit, "", count), peer)
    name = "energy test of a 12-parameter Dalitz fit, 1,000 events; against 1,000 refitted toys"
    row(
        name,
        timed(_dalitz_energy, None),
        timed(_dalitz_energy, fs.Toys(1000), once=True),
        faster=20,
    )
    name = "499 refitted toys, Weibull, 500 events; against scipy's `goodness_of_fit`"
    row(name, timed(_weibull_toys, "ours"), timed(_weibull_toys, "scipy"), faster=2)
    if shutil.which("Rscript"):
        peer = Timing(spatstat.kinhom(spatstat.sloped_events(50_000), 0.1)[0])
        row(
            "`k_function`, 5e4 points, r ≤ 0.1; against `Kinhom`",
            timed(_k_function),
            peer,
            faster=3,
        )
    for has_scores in (False, True):
        large, small = (
            timed(_against_simulation, n, has_scores, once=n > 10**5) for n in (10**6, 10**5)
        )
        name = f"`gof_test`, 1e6 against 1e7 simulated{', 2 scores' * has_scores}; against a tenth"
        row(name, large, small, slower=12, gigabytes=2)
