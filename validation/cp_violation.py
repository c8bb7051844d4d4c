"""The lecture's study: the power of χ², kNN and the energy test against a CP-violating phase."""

from functools import partial

import numpy as np

import fivesigma as fs
from validation.harness import Table, toys

SIZE = 10_000
WIDTHS = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
GRIDS = (5, 10, 20, 40)
# Measured independently, with 1,000 finely binned toys (100 for kNN).
REFERENCE = {(0, 10): ("18%", "17%", "8–14%", "9%"), (-10, 10): ("69%", "66%", "24–62%", "25%")}


def _pvalues(phases, rng):
    a, b = (fs.datasets.dalitz(SIZE, phase=phase, rng=rng).values[:, :2] for phase in phases)
    options = {"method": fs.Asymptotic(), "rng": int(rng.integers(2**32))}
    kernels = [None, fs.kernels.Log(), *map(fs.kernels.Gaussian, WIDTHS)]
    results = [fs.energy_test(a, b, kernel=kernel, **options) for kernel in kernels]
    for count in GRIDS:
        results.append(fs.chi2_test(a, b, bins=[np.linspace(0.04, 0.81, count + 1)] * 2, **options))
    results.append(fs.knn_test(a, b, method=fs.Permutation(199), rng=options["rng"]))
    return [result.pvalue for result in results]


def run(count):
    count //= 12
    header = ("phases", "default scan", "log kernel", "best Gaussian", "χ², 5² to 40² bins", "kNN")
    table = Table(
        f"Power at 5% on the toy Dalitz model, {SIZE:,} events a sample ({count} toys)", *header
    )
    for phases, reference in REFERENCE.items():
        power = (toys(f"cp {phases}", partial(_pvalues, phases), count) <= 0.05).mean(axis=0)
        (scan, log), gaussians, binned, (knn,) = np.split(power, [2, 2 + len(WIDTHS), -1])
        cells = [f"{value:.0%}" for value in (scan, log, gaussians.max())]
        cells += [f"{100 * binned.min():.0f}–{binned.max():.0%}", f"{knn:.0%}"]
        table.row("{:+d}° and {:+d}°".format(*phases), *cells)
        table.row("reference", "", *reference)
