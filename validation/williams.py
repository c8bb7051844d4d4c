"""The study of Williams (JINST 5, P09004): which tests notice a wrong Dalitz model?"""

from functools import partial

import numpy as np

import fivesigma as fs
from validation.gof import FEW_TOYS, by_toys, fitted_toy, pvalues
from validation.harness import Table, is_binomial, toys

FITS = {"all terms": (), "no spin 1 in bc": ("bc1",), "no flat term": ("flat",)}
TESTS = ("energy", "chi2", "knn", "kfunction", "nn")
LOCAL = fs.kernels.LocalGaussian(0.2)


def _toy(without, events, rng):
    model, truth = fs.datasets.dalitz_model(without=without), fs.datasets.dalitz_model()
    data, fit, failures = fitted_toy(model, truth, events, rng)
    tossed = [test for test in TESTS if by_toys("Dalitz", test, events, True)]
    # The default would go on into far tails, which a rate at 5% does not need.
    direct = [test for test in TESTS if test not in tossed]
    found = pvalues(data, fit, direct, tossed, rng, fs.Asymptotic())[: len(TESTS)]
    local = np.nan
    if events <= 1000:  # it sums all pairs
        method = FEW_TOYS if "energy" in tossed else fs.Permutation(99)
        local = fs.gof_test(
            data, fit, kernel=LOCAL, n_model=4 * events, method=method, rng=rng
        ).pvalue
    return [*found, local, failures]


def run(count):
    header = ("events", "fit", "experiments", *TESTS, "energy, local width", "failed fits")
    table = Table("Rejected at 5%", *header)
    for events, experiments in ((100, count // 40), (1000, count // 20), (10_000, count // 50)):
        for name, without in FITS.items():
            rows = toys(f"williams {name} {events}", partial(_toy, without, events), experiments)
            rejected = (rows[:, :-1] <= 0.05).sum(axis=0)
            cells = [f"{k / experiments:.0%}" for k in rejected]
            cells[-1] = cells[-1] if events <= 1000 else ""
            ok = bool(without) or all(is_binomial(k, experiments, 0.05) for k in rejected)
            table.row(f"{events:,}", name, experiments, *cells, int(rows[:, -1].sum()), ok=ok)
