"""What must not change a result: row order, units, swapping the samples, the weights' unit."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from validation import fit_models

ASYMPTOTIC = {"method": fs.Asymptotic(), "rng": 1}
TESTS = {
    "energy": partial(fs.energy_test, kernel=fs.kernels.Gaussian(0.7), **ASYMPTOTIC),
    "knn": partial(fs.knn_test, method=fs.Multiplier(9), rng=1),
    "chi2": partial(fs.chi2_test, bins=8, **ASYMPTOTIC),
    "ks": partial(fs.ks_test, method=fs.Multiplier(9), rng=1),
    "cvm": partial(fs.cvm_test, **ASYMPTOTIC),
    "ad": partial(fs.ad_test, **ASYMPTOTIC),
}


def shuffled(sample, rng):
    return sample.select(sample.names, rng.permutation(len(sample)))


def in_other_units(sample):
    units = 10.0 ** np.arange(3, 3 - 6 * len(sample.names), -6)
    return fs.Sample((sample.values + 50) * units, weights=sample.weights)


def rescaled(sample):
    return fs.Sample(sample, weights=1e-7 * sample.shares)


CHANGES = {
    "row order": lambda a, b, rng: (shuffled(a, rng), shuffled(b, rng)),
    "units": lambda a, b, rng: (in_other_units(a), in_other_units(b)),
    "swapping": lambda a, b, rng: (b, a),
    "the weights' unit": lambda a, b, rng: (a, rescaled(b)),
}


@pytest.mark.parametrize("trial", range(3))
@pytest.mark.parametrize("change", CHANGES)
@pytest.mark.parametrize("name", TESTS)
def test_two_sample_statistics(name, change, trial, rng):
    dimensions = 1 if name in ("ks", "cvm", "ad") else int(rng.integers(1, 4))
    sizes = rng.integers(150, 400, 2)
    a = fs.Sample(rng.standard_t(5, (sizes[0], dimensions)) + 0.1)
    weights = rng.normal(1, 0.6, sizes[1]) if trial else None
    b = fs.Sample(rng.standard_t(5, (sizes[1], dimensions)), weights=weights)
    before, after = TESTS[name](a, b), TESTS[name](*CHANGES[change](a, b, rng))
    assert after.statistic == pytest.approx(before.statistic, rel=1e-6)
    if before.method == "asymptotic":
        error = np.hypot(before.pvalue_error, after.pvalue_error)
        assert after.pvalue == pytest.approx(before.pvalue, rel=0.02, abs=3 * error)


@pytest.mark.parametrize("change", CHANGES)
def test_the_default_scan(change, rng):
    a, b = fs.Sample(rng.normal(0.2, 1, (400, 2))), fs.Sample(rng.normal(size=(500, 2)))
    before, after = fs.energy_test(a, b, rng=1), fs.energy_test(*CHANGES[change](a, b, rng), rng=1)
    error = np.hypot(before.pvalue_error, after.pvalue_error)
    assert after.pvalue == pytest.approx(before.pvalue, abs=4 * error)


@pytest.mark.parametrize("change", CHANGES)
def test_roc_areas(change, rng):
    a = fs.Sample(rng.normal(1, 1, 300))
    b = fs.Sample(rng.normal(size=200), weights=rng.normal(1, 0.6, 200))
    before, after = fs.roc(a, b).area, fs.roc(*CHANGES[change](a, b, rng)).area
    after = after.complement() if change == "swapping" else after
    assert (after, after.lower) == pytest.approx((before, before.lower))


@pytest.mark.parametrize("unit", [1e-15, 1e-12, 1e-3, 1e6])
def test_fits_in_any_units_from_a_start_at_zero(unit, rng):
    x, weights = rng.normal(0.1, 1, 2000), rng.uniform(0.5, 1.5, 2000)
    before = fs.fit(stats.norm(0, 1), fs.Sample(x, weights=weights))
    after = fs.fit(stats.norm(0, unit), shuffled(fs.Sample(x * unit, weights=weights * unit), rng))
    assert after.theta / unit == pytest.approx(before.theta, abs=0.02 * before.errors["scale"])
    assert after.errors["loc"] / unit == pytest.approx(before.errors["loc"], rel=0.01)


def test_a_bump_hunt_in_other_units_and_order(rng):
    x = fit_models.spectrum(40, 1000).generate(rng=rng)
    hunt = partial(fs.bump_hunt, background="exponential", method=fs.Toys(19), rng=1)
    before = hunt(x, width=0.05, domain=(0, 1))
    after = hunt(5000 + 1000 * x[::-1], width=50, domain=(5000, 6000))
    assert (after.statistic, after.pvalue) == pytest.approx((before.statistic, before.pvalue), 1e-3)


def analysis(seed):
    model = fit_models.slope()
    x, y = model.generate(400, rng=seed), model.generate(300, rng=seed + 100)
    return (
        fs.energy_test(x, y, rng=seed).pvalue,
        fs.gof_test(x, fs.fit(model, x), test="ad", method=fs.Toys(19), rng=seed).pvalue,
        fs.bump_hunt(x, model, width=0.05, method=fs.Toys(19), rng=seed).statistic,
    )


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("how", ["threads", "fork"])
def test_calls_from_threads_and_after_a_fork(how):
    if how == "fork" and how not in multiprocessing.get_all_start_methods():
        pytest.skip("this system cannot fork")
    expected = [analysis(seed) for seed in range(4)]
    forked = partial(
        ProcessPoolExecutor,
        mp_context=multiprocessing.get_context(None if how == "threads" else how),
    )
    with (ThreadPoolExecutor if how == "threads" else forked)(3) as pool:
        assert list(pool.map(analysis, range(4))) == expected
