"""Are true nulls rejected at the stated rate, for each engine and null?"""

from functools import partial

import numpy as np

import fivesigma as fs
from validation.harness import Table, toys

Gaussian = fs.kernels.Gaussian
ENGINES = {
    "dense": (2, Gaussian(0.5)),
    "fourier": (2, Gaussian(0.5)),
    "landmark": (5, Gaussian(2.5)),
}
NULLS = {
    "permutation": (fs.Permutation(199), ((300, 300), (40, 800))),
    "spectral": (fs.Asymptotic(), ((1100, 1100), (150, 3000))),
}


def normal(dimensions, size, rng):
    return rng.normal(size=(size, dimensions))


def dalitz(size, rng):
    return fs.datasets.dalitz(size, rng=rng).values


def grid(size, rng):
    return rng.integers(6, size=(size, 2))


def cauchy(size, rng):
    return rng.standard_cauchy((size, 2))


OTHERS = {
    "default scan, 2-D": (partial(normal, 2), (200, 200), {}),
    "default scan, 2-D ": (partial(normal, 2), (30, 600), {}),
    "default scan, 20-D": (partial(normal, 20), (200, 200), {}),
    "default scan, 1-D, spectral": (partial(normal, 1), (5000, 5000), {"method": fs.Asymptotic()}),
    "default scan, Dalitz, spectral": (dalitz, (2000, 2000), {"method": fs.Asymptotic()}),
    "Gaussian, log and distance together": (
        partial(normal, 2),
        (150, 150),
        {"kernel": [Gaussian(0.3), fs.kernels.Log(), fs.kernels.Distance()]},
    ),
    "Gaussian, default null": (partial(normal, 2), (50, 20_000), {"kernel": Gaussian(0.5)}),
    "Gaussian, Dalitz, default null": (dalitz, (20_000, 20_000), {"kernel": Gaussian(0.2)}),
    "Gaussian, 5-D, thinned spectral null": (
        partial(normal, 5),
        (20_000, 20_000),
        {"kernel": Gaussian(3.0)},
    ),
    "log, Fourier, spectral": (
        partial(normal, 2),
        (1100, 1100),
        {"kernel": fs.kernels.Log(), "engine": "fourier", "method": fs.Asymptotic()},
    ),
    "distance, Cauchy events, default null": (
        cauchy,
        (1100, 1100),
        {"kernel": fs.kernels.Distance()},
    ),
    "default scan, integer grid": (grid, (200, 200), {}),
}


def _pvalue(model, sizes, options, rng):
    a, b = np.split(model(sum(sizes), rng), [sizes[0]])
    return fs.energy_test(a, b, rng=rng, **options).pvalue


def run(count):
    table = Table("Unweighted events", "test", "events", "toys", "at 5%", "at 1%")

    def row(name, model, sizes, options, count):
        pvalues = toys(f"{name.strip()} {sizes}", partial(_pvalue, model, sizes, options), count)
        table.rates(name.strip(), f"{sizes[0]:,} + {sizes[1]:,}", f"{count:,}", pvalues=pvalues)

    for engine, (dimensions, kernel) in ENGINES.items():
        for null, (method, all_sizes) in NULLS.items():
            for sizes in all_sizes:
                options = {"kernel": kernel, "engine": engine, "method": method}
                row(f"{engine}, {null}", partial(normal, dimensions), sizes, options, count)
    for name, case in OTHERS.items():
        row(name, *case, count if sum(case[1]) < 1000 else count // 2)
