"""The models that the studies of fits, intervals and weights share."""

from functools import cache

import numpy as np

import fivesigma as fs

RANGE = [(0.0, 1.0)]


def falling(x, tau):
    return np.exp(-x / tau)


def gaussian(x, mu, width):
    return np.exp(-0.5 * ((x - mu) / width) ** 2)


@cache
def slope():
    return fs.Model(falling, RANGE, {"tau": 0.5}, limits={"tau": (0.02, 1e3)})


@cache
def peak():
    limits = {"mu": (0.2, 0.8), "width": (0.01, 0.3)}
    return fs.Model(gaussian, RANGE, {"mu": 0.5, "width": 0.05}, limits=limits)


@cache
def spectrum(signal, background):
    return fs.Sum({"n_s": peak(), "n_b": slope()}, {"n_s": signal, "n_b": background})


@cache
def gamma():
    """Two parameters, and no closed form for their fit."""
    limits = {"shape": (1, 50), "tau": (0.01, 10)}
    return fs.Model(_gamma, RANGE, {"shape": 3.0, "tau": 0.12}, limits=limits)


def _gamma(x, shape, tau):
    return x ** (shape - 1) * np.exp(-x / tau)


@cache
def decay():
    return fs.Model(falling, [(0, 10)], {"tau": 1.0})


def weighted_up(rng):
    """500 events of `decay`, with an acceptance that falls by e for each 1.5 lifetimes."""
    t = decay().at(tau=0.6).generate(500, rng=rng)
    return fs.Sample(t, weights=np.exp(t / 1.5))
