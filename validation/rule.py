"""Where the default takes the spectral null, is that null right, also at 5σ?"""

import math

import numpy as np

import fivesigma as fs
from validation.harness import Table, generator, parallel

Gaussian = fs.kernels.Gaussian
# Sizes, dimensions, events, kernel.
CASES = (
    ((1100, 1100), 2, "uniform", Gaussian(0.7)),
    ((1100, 1100), 2, "uniform", Gaussian(0.1)),
    ((1100, 1100), 2, "uniform", Gaussian(0.03)),
    ((3000, 3000), 2, "uniform", Gaussian(0.15)),
    ((3000, 3000), 2, "normal", None),
    ((10_000, 10_000), 1, "normal", None),
    ((2000, 2000), 5, "normal", None),
    ((2000, 2000), 20, "normal", Gaussian(3.0)),
    ((1500, 1500), 2, "normal", fs.kernels.Log()),
    ((1500, 1500), 2, "cauchy", fs.kernels.Distance()),
    ((100, 2000), 2, "normal", Gaussian(1.0)),
    ((100, 2000), 2, "normal", Gaussian(0.2)),
    ((50, 20_000), 2, "normal", Gaussian(0.5)),
    ((1000, 20_000), 2, "normal", Gaussian(1.0)),
    ((3000, 60_000), 2, "normal", Gaussian(0.5)),
    ((20_000, 20_000), 5, "normal", Gaussian(2.5)),
)


def _row(job):
    (sizes, dimensions, shape, kernel), sigma = job
    rng, size = generator(str(job)), (sum(sizes), dimensions)
    draw = {"uniform": rng.random, "normal": rng.standard_normal, "cauchy": rng.standard_cauchy}
    a, b = np.split(draw[shape](size), [sizes[0]])
    low, high = 0.0, 1.5
    for _ in range(11):
        shift = (low + high) / 2
        spectral = fs.energy_test(a + shift, b, kernel=kernel, method=fs.Asymptotic(), rng=1)
        low, high = (shift, high) if spectral.sigma < sigma else (low, shift)
    exact = fs.energy_test(a + shift, b, kernel=kernel, method=fs.Tilted(0.07), rng=1)
    is_used = not any("too few" in note for note in spectral.notes)
    errors = (result.pvalue_error / result.pvalue for result in (spectral, exact))
    return is_used, spectral.pvalue / exact.pvalue, *errors


def run(_):
    header = [f"{sigma}σ: {what}" for sigma in (3, 5) for what in ("accepted", "ratio")]
    table = Table("Spectral p ÷ permutation p", "events", "kernel", *header)
    for case in CASES:
        cells, ok = [], True
        for is_used, ratio, stated, exact_error in parallel(_row, [(case, 3), (case, 5)]):
            cells += ["yes" if is_used else "no", f"{ratio:.2f} ± {ratio * exact_error:.2f}"]
            ok &= not is_used or abs(math.log(ratio)) <= 3 * math.hypot(stated, exact_error)
        (n_a, n_b), dimensions, shape, kernel = case
        table.row(
            f"{n_a:,} + {n_b:,}, {dimensions}-D {shape}", kernel or "default scan", *cells, ok=ok
        )
