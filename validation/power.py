"""How much power does the default scan keep, against the best kernel chosen with hindsight?"""

from functools import partial

import numpy as np

import fivesigma as fs
from validation.harness import Table, toys

SIZE = 400
DRAWS = 199
TARGET = 0.75
WIDTHS = 2 ** np.arange(2.0, -5.5, -0.5)  # in units of √dimensions


def phase(size, rng):
    return tuple(fs.datasets.dalitz(SIZE, phase=p, rng=rng).values[:, :2] for p in (-size, size))


def _two_dalitz(count, rng):
    events = fs.datasets.dalitz(SIZE + count, rng=rng).values[:, :2].copy()
    return events[:SIZE], events[SIZE:]


def tilt(size, rng):
    a, pool = _two_dalitz(4 * SIZE, rng)
    return a, pool[rng.random(len(pool)) < 0.5 + size * (pool[:, 0] - 0.3)][:SIZE]


def dalitz_bump(size, rng):
    a, b = _two_dalitz(SIZE, rng)
    count = rng.binomial(SIZE, size)
    b[:count] = rng.normal([0.35, 0.45], 0.008, (count, 2))
    return a, b


def shift(dimensions, size, rng):
    a, b = rng.normal(size=(2, SIZE, dimensions))
    b[:, 0] += size
    return a, b


def correlation(dimensions, size, rng):
    a, b = rng.normal(size=(2, SIZE, dimensions))
    b[:, 1] = size * b[:, 0] + np.sqrt(1 - size**2) * b[:, 1]
    return a, b


def bump(dimensions, size, rng):
    a, b = rng.normal(size=(2, SIZE, dimensions))
    count = rng.binomial(SIZE, size)
    b[:count] = rng.normal(0.7, 0.15, (count, dimensions))
    return a, b


# The model, its dimensions, and the effect size at which the best kernel has 60–80% power.
CASES = {
    "Dalitz, phase ±x°": (phase, 2, 58),
    "Dalitz, smooth tilt": (tilt, 2, 0.5),
    "Dalitz, narrow bump": (dalitz_bump, 2, 0.046),
    "5-D, shift": (partial(shift, 5), 5, 0.245),
    "5-D, correlation": (partial(correlation, 5), 5, 0.48),
    "5-D, local bump": (partial(bump, 5), 5, 0.024),
    "20-D, shift": (partial(shift, 20), 20, 0.3),
    "20-D, correlation": (partial(correlation, 20), 20, 0.83),
    "20-D, local bump": (partial(bump, 20), 20, 0.015),
}


def _kernels(dimensions):
    widths = WIDTHS * dimensions**0.5
    gaussians = [fs.kernels.Gaussian(round(w, 3)) for w in widths if w > 0.02 * dimensions]
    return [*gaussians, fs.kernels.Log(), fs.kernels.Distance()]


def _pvalues(model, dimensions, size, rng):
    from pted import pted

    a, b = model(size, rng)
    options = {"method": fs.Permutation(DRAWS), "rng": int(rng.integers(2**32))}
    pvalues = [
        fs.energy_test(a, b, kernel=k, **options).pvalue for k in [None, *_kernels(dimensions)]
    ]
    return [pted(a, b, permutations=DRAWS, batch_size=DRAWS, rng=rng), *pvalues]


def run(count):
    count //= 4
    header = (
        "alternative",
        "size",
        "best kernel",
        "its power",
        "default",
        "ratio",
        "PTED's default",
    )
    table = Table(f"Power at 5%, {SIZE} + {SIZE} events ({count} toys)", *header)
    for name, (model, dimensions, size) in CASES.items():
        pvalues = toys(name, partial(_pvalues, model, dimensions, size), count)
        peer, default, *singles = (pvalues <= 0.05).mean(axis=0)
        best, ratio = max(singles), default / max(singles)
        cells = [f"{share:.0%}" for share in (best, default, ratio, peer)]
        kernel = _kernels(dimensions)[np.argmax(singles)]
        table.row(name, size, kernel, *cells, ok=ratio >= TARGET and 0.6 <= best <= 0.8)
