import numpy as np
import pytest
from matplotlib.figure import Figure
from scipy import stats

import fivesigma as fs
from fivesigma.core.chi_square import log_prob
from validation.checks import SHAPES, barlow_pvalues


@pytest.mark.parametrize("name", SHAPES)
def test_barlows_shapes_are_told_apart(name, rng):
    wanted, *shape = SHAPES[name]
    result = fs.check_uniform(barlow_pvalues(*shape, 5000, rng))
    assert result.diagnosis == wanted
    assert result.plot(ax=Figure().subplots()).patches[-1].get_data().values.sum() == 5000


def test_the_statistic_is_anderson_darlings(rng):
    p = np.sort(rng.random(5000) ** 1.05)
    classic = -5000 - np.mean((2 * np.arange(1, 5001) - 1) * np.log(p * (1 - p[::-1])))
    assert fs.check_uniform(p).statistic == pytest.approx(classic, abs=0.1)


def test_sampled_p_values_count_as_uniform():
    assert fs.check_uniform(np.tile(np.arange(1, 101) / 100, 500)).statistic == pytest.approx(0)


def test_calibrate_finds_a_test_that_ignores_duplicates():
    def toy(rng):
        return tuple(np.repeat(rng.random((2, 40)), 2, axis=1))

    result = fs.calibrate(lambda x, y: stats.ttest_ind(x, y), toy, n=300, rng=1)
    assert (result.diagnosis, result.rejection_rate(0.05) > 0.1) == ("low", True)


def test_failed_toys_are_retried_counted_and_shown():
    def test(x):
        return 1 / int(x > 0.05) * x

    result = fs.calibrate(test, lambda rng: rng.random(), n=200, rng=1)
    assert (len(result.pvalues), result.n_failed > 0) == (200, True)
    assert "ZeroDivisionError" in repr(result)
    with pytest.raises(fs.InputError, match="not one p-value"):
        fs.calibrate(lambda x: 7, lambda rng: 0)


@pytest.mark.parametrize("pvalues", [[0.5], [2.0] * 20, [np.nan] * 20])
def test_non_probabilities_are_refused(pvalues):
    with pytest.raises(fs.InputError, match="pvalues"):
        fs.check_uniform(pvalues)


def test_prob_at_any_depth():
    assert fs.prob([11.0, 1100.0], [10, 1000]) == pytest.approx([0.3575, 0.0146], abs=1e-4)
    assert log_prob(4000.0, 2) == pytest.approx(-2000)
    assert log_prob(1600.0, 1) == pytest.approx(np.log(2) + stats.norm.logsf(40))


def test_chi_square_with_a_covariance(rng):
    root, residuals = rng.normal(size=(5, 5)) * 10.0 ** np.arange(5)[:, None], rng.normal(size=5)
    result = fs.covariance_chi2(root @ residuals + 3, np.full(5, 3), root @ root.T, n_fitted=2)
    assert result.statistic == pytest.approx(residuals @ residuals)
    assert result.pvalue == pytest.approx(stats.chi2.sf(result.statistic, 3))
    with pytest.raises(fs.InputError, match="positive definite"):
        fs.covariance_chi2([1, 2], [0, 0], np.ones((2, 2)))


def test_a_spike_among_few_p_values():
    assert fs.check_uniform([*np.linspace(0.01, 1, 98), 1e-12, 1e-12]).diagnosis == "spike"


def test_a_masked_measurement_is_refused():
    with pytest.raises(fs.InputError, match="not missing"):
        fs.covariance_chi2(np.ma.masked_equal([1, -999], -999), [1, 1], [1, 1])
