import math

import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from fivesigma.null.skew import evidence_ratio
from fivesigma.null.statistic import Terms
from validation.models import hypergeometric_tail, two_points

Gaussian = fs.kernels.Gaussian


@pytest.mark.parametrize(
    ("sizes", "counts", "method"),
    [
        ((400, 400), (100, 45), "tilted"),
        ((400, 400), (140, 45), "tilted"),
        ((30, 600), (11, 30), "splitting"),
    ],
)
def test_against_the_hypergeometric_tail(sizes, counts, method):
    a, b = ((np.arange(n) < k).astype(float) for n, k in zip(sizes, counts, strict=True))
    result = fs.energy_test(a, b, kernel=Gaussian(1), rng=1)
    assert (result.method, result.is_bound) == (method, False)
    assert result.pvalue_error < 0.2 * result.pvalue
    assert abs(result.pvalue - hypergeometric_tail(*counts, *sizes)) < 4 * result.pvalue_error


@pytest.mark.parametrize("kernel", [Gaussian(0.7), None], ids=repr)
@pytest.mark.parametrize("weighted", [False, True])
def test_against_plain_draws(kernel, weighted, rng):
    a, b = rng.normal(size=(2, 150, 2))
    b = fs.Sample(b, weights=rng.uniform(0.2, 2, 150)) if weighted else b
    for shift in np.arange(0, 1, 0.02):
        tilted = fs.energy_test(a + shift, b, kernel=kernel, method=fs.Tilted(0.05), rng=1)
        if tilted.pvalue < 2e-3:
            break
    draws = (fs.Multiplier if weighted else fs.Permutation)(300_000)
    plain = fs.energy_test(a + shift, b, kernel=kernel, method=draws, rng=1)
    assert tilted.method == "tilted"
    assert abs(tilted.pvalue - plain.pvalue) < 4 * math.hypot(
        tilted.pvalue_error, plain.pvalue_error
    )


def test_complete_separation_of_small_samples(rng):
    result = fs.energy_test(rng.random(15), rng.random(15) + 50, kernel=Gaussian(1), rng=1)
    assert abs(result.pvalue - 2 / math.comb(30, 15)) < 4 * result.pvalue_error < 2 * result.pvalue


@pytest.mark.parametrize("sizes", [(500, 500), (30, 1000), (20_000, 20_000)])
def test_a_gross_difference_is_a_marked_bound(sizes, rng):
    a, b = (rng.normal(size=(n, 2)) for n in sizes)
    result = fs.energy_test(a + 8, b, kernel=Gaussian(1), rng=1)
    assert result.is_bound
    assert result.sigma == pytest.approx(10)


def test_an_unremarkable_result_is_cheap(rng):
    a = rng.normal(size=(300, 2))
    assert fs.energy_test(a, a + 0.01, rng=1).n_draws == 199


def test_equal_weights_need_no_correction():
    assert evidence_ratio(Terms(np.repeat([1.0, -1.0], [70, 20]), -1.0)) == pytest.approx(1)


def test_heavy_events_that_fluctuate_down_are_no_discovery():
    # Sign flips call this 5.3σ. Given 58 events in the region, each is simulated with chance 2/7.
    result = fs.energy_test(*two_points(55, 3, 1000, 0.05, 0.02), rng=1)
    assert 0.5 < result.pvalue / (2 * stats.binom.cdf(3, 58, 2 / 7)) < 2 or result.is_bound
    assert result.sigma < 4.5


@pytest.mark.parametrize("test", [fs.energy_test, fs.locate, fs.ks_test, fs.ad_test, fs.chi2_test])
@pytest.mark.parametrize(
    ("sizes", "counts"), [((300, 900), (3, 0)), ((300, 300), (3, 0)), ((100, 5000), (0, 100))]
)
def test_a_rare_flag_with_nearly_equal_weights_is_no_discovery(test, sizes, counts, rng):
    a, b = (np.arange(n) < k for n, k in zip(sizes, counts, strict=True))
    result = test(a, fs.Sample(b, weights=rng.uniform(0.9, 1.1, len(b))), rng=1)
    assert result.pvalue > hypergeometric_tail(*counts, *sizes) / 3
