"""Does `locate` mark an event as often as it says, and does it find a bump?"""

from functools import partial

import numpy as np

import fivesigma as fs
from validation import models
from validation.harness import Table, toys

BUMP, BUMP_WIDTH = np.array([0.7, 0.3]), 0.02


def _normal(n_a, n_b, rng):
    return rng.normal(size=(n_a, 2)), rng.normal(size=(n_b, 2))


def _line(rng):
    return rng.normal(size=(2, 3000))


NULLS = {
    "200 + 200": partial(_normal, 200, 200),
    "30 + 600": partial(_normal, 30, 600),
    "3,000 + 3,000 in 1-D, on cells": _line,
    "25% negative weights": models.negative_weights,
    "reweighted, shifted by 2σ": partial(models.reweighted, shift=2.0, n=300),
    "a stripe undersampled 5 times": partial(models.heavy_stripe, n=300),
    "sideband subtraction": models.sidebands,
    "1–2 against 1–4 candidates": partial(models.candidates, most=(2, 4), fewest=1),
}


def _pvalue(model, rng):
    return fs.locate(*model(rng), rng=rng).pvalue


def _marks(rng):
    a, b = rng.random((2, 1000, 2))
    a[:40] = rng.normal(BUMP, BUMP_WIDTH, (40, 2))
    location = fs.locate(a, b, rng=rng)
    marked = location.bands >= 2
    is_far = np.linalg.norm(location.values - BUMP, axis=1) > 10 * BUMP_WIDTH
    return (marked & (location.excess > 0))[:40].mean(), marked[is_far].mean()


def run(count):
    count //= 2
    header = ("true null", "any at 2σ (4.55%)", "any at 3σ (0.2% of 999 draws)")
    table = Table(f"Maps ({count:,} toys)", *header)
    for name, model in NULLS.items():
        pvalues = toys(f"map {name}", partial(_pvalue, model), count)
        table.rates(name, pvalues=pvalues, levels=(0.045, 0.002))
    inside, far = toys("bump", _marks, count // 5).mean(axis=0)
    title = f"A bump of 40 among 1,000 + 1,000 events ({count // 5} toys)"
    table = Table(title, "its events marked at 2σ", "far events marked")
    table.row(f"{inside:.1%}", f"{far:.2%}", ok=inside > 0.8 and far < 0.01)
