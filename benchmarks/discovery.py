"""Bump hunts and intervals."""

from functools import partial

import numpy as np

import fivesigma as fs
from benchmarks.harness import Timing, row, timed
from validation import fit_models

POSITIONS, WIDTH = np.linspace(0.05, 0.95, 40), 0.02


def _hunt(count, method=None):
    x = fit_models.slope().generate(count, rng=1)
    x = np.append(x, np.random.default_rng(1).normal(0.5, WIDTH, int(1.6 * count**0.5)))
    options = {"width": WIDTH, "positions": POSITIONS, "method": method, "rng": 1}
    return partial(fs.bump_hunt, x, fit_models.slope(), extra_terms=0, **options)


def _iminuit_toys(toys):
    """One Minuit object for each toy, which starts each position from the last one's fit."""
    from iminuit import Minuit, cost
    from numba_stats import truncexpon, truncnorm

    def density(x, n_s, n_b, mu, tau):
        peak = truncnorm.pdf(x, 0.0, 1.0, mu, WIDTH)
        return n_s + n_b, n_s * peak + n_b * truncexpon.pdf(x, 0.0, 1.0, 0.0, tau)

    def scan(x):
        minuit = Minuit(cost.ExtendedUnbinnedNLL(x, density), n_s=0, n_b=1000, mu=0.5, tau=0.5)
        minuit.strategy, minuit.fixed["n_s", "mu"] = 0, True
        null, rises = minuit.migrad().fval, []
        minuit.fixed["n_s"], minuit.limits["n_s"] = False, (0, None)
        for position in POSITIONS:
            minuit.values["mu", "n_s"] = position, 5
            rises.append(null - minuit.migrad().fval)
        return max(rises)

    rng = np.random.default_rng(1)
    spectra = [fit_models.slope().generate(1000, rng=rng) for _ in range(toys)]
    ours = fs.bump_hunt(
        spectra[0], fit_models.slope(), width=WIDTH, positions=POSITIONS, extra_terms=0, rng=1
    )
    assert abs(ours.statistic - scan(spectra[0])) < 0.01
    return lambda: [scan(x) for x in spectra]


def _tables():
    """The cells of one of the paper's pairs of tables."""
    backgrounds = [*np.arange(0, 4.1, 0.5), *range(5, 16)]
    return lambda: [
        fs.feldman_cousins_poisson(n, b, cl=0.9) for n in range(21) for b in backgrounds
    ]


def _one_interval():
    return partial(fs.feldman_cousins_poisson, 6, 3.0, cl=0.9)


def run():
    ours, peer = timed(_hunt, 1000, fs.Toys(2000)), timed(_iminuit_toys, 40)
    name = "a bump hunt's toy, 1,000 events, 40 positions; against a loop of iminuit fits"
    row(name, Timing(ours.seconds / 2000), Timing(peer.seconds / 40), faster=20)
    row(
        "`bump_hunt`, 1e6 events, near 5σ; against 1e5",
        timed(_hunt, 10**6),
        timed(_hunt, 10**5),
        slower=10,
    )
    row("420 Feldman–Cousins intervals; against one", timed(_tables), timed(_one_interval))
