"""Are true nulls rejected at the stated rate, with weights and groups?"""

from functools import partial

import fivesigma as fs
from validation import models
from validation.harness import Table, toys

WIDE = {"kernel": fs.kernels.Gaussian(1.0)}
CASES = {
    "25% negative weights, 400 against 200": (models.negative_weights, {}),
    "the same in 10-D, Gaussian of width 1": (
        partial(models.negative_weights, dimensions=10),
        WIDE,
    ),
    "reweighted simulation, 1.3 times too wide": (partial(models.reweighted, width=1.3), {}),
    "reweighted simulation, 0.6 times too narrow": (partial(models.reweighted, width=0.6), {}),
    "reweighted simulation, shifted by 2σ": (partial(models.reweighted, shift=2.0), {}),
    "60 events against 900 weighted ones": (partial(models.negative_weights, n_a=60, n_b=900), {}),
    "log-normal weights, σ = 1": (models.scattered_weights, {}),
    "a stripe undersampled 5 times": (models.heavy_stripe, {}),
    "sideband subtraction, different backgrounds": (models.sidebands, {}),
    "sWeights, yields refitted": (models.sweighted, {}),
    "every event twice, with groups": (models.candidates, {}),
    "1–2 against 1–4 candidates, with groups": (
        partial(models.candidates, most=(2, 4), fewest=1),
        {},
    ),
    "each event in both samples, with groups": (models.shared_events, {}),
    "weights declared exchangeable": (models.alike_weights, {"exchangeable": True}),
    "negative weights, 4,000 against 2,000, Fourier, asymptotic": (
        partial(models.negative_weights, n_a=4000, n_b=2000),
        {"kernel": fs.kernels.Gaussian(0.5), "engine": "fourier", "method": fs.Asymptotic()},
    ),
    "negative weights, 400 against 200, 5-D, landmark": (
        partial(models.negative_weights, dimensions=5),
        {"kernel": fs.kernels.Gaussian(2.0), "engine": "landmark"},
    ),
}


def _pvalue(model, options, rng):
    return fs.energy_test(*model(rng), rng=rng, **options).pvalue


def run(count):
    table = Table(f"Weights and groups ({count:,} toys)", "true null", "at 5%", "at 1%")
    for name, (model, options) in CASES.items():
        table.rates(name, pvalues=toys(name, partial(_pvalue, model, options), count))
