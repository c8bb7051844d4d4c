import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from validation import fit_models
from validation.harness import covers

COUNT = fs.Sum({"n": fs.Model(lambda x: 1.0, [(0, 1)])})


@pytest.mark.parametrize("count", [1, 7, 500])
@pytest.mark.parametrize("weight", [1e-200, 3.0, -2.0])
def test_equal_weights_give_the_exact_poisson_interval(count, weight):
    found = fs.weighted_yield(np.full(count, weight), cl=0.9)
    exact = stats.gamma.ppf([0.05, 0.95], [count, count + 1])
    assert sorted([found.lower / weight, found.upper / weight]) == pytest.approx(exact)


@pytest.mark.parametrize("cl", [0.6827, 0.9])
def test_a_sum_of_few_uneven_weights_is_covered(cl, rng):
    sums = (fs.weighted_yield(rng.lognormal(0, 1.5, rng.poisson(30)), cl=cl) for _ in range(600))
    assert covers(sum(x.lower <= 30 * np.exp(1.125) <= x.upper for x in sums), 600, cl)


def test_a_fitted_count_reaches_as_high_as_the_sum_of_its_weights(rng):
    weights = rng.lognormal(0, 1.5, 20)
    fit = fs.fit(COUNT, fs.Sample(rng.random(20), weights=weights))
    assert fs.interval(fit, "n").upper == pytest.approx(fs.weighted_yield(weights).upper, rel=0.01)


def test_heavy_weights_in_one_bin_leave_a_bin_of_many_light_ones_alone():
    x, weights = np.repeat([0.5, 1.5], 400), np.repeat([1.0, 1e-6], 400)
    assert fs.weighted_histogram(x, weights, [0, 1, 2]).errors == pytest.approx(
        [20.5, 20.5e-6], 0.01
    )


def test_an_efficiency_allows_for_floated_shapes(rng):
    model = fit_models.spectrum(5000, 20_000)
    x = model.generate(rng=rng)
    fit = fs.fit(model, x)
    # The weights follow the fitted peak, so the share above a fixed mass feels its position.
    weights, passed = fs.barlow_weights(x, fit), x > 0.5
    found, known = (fs.efficiency(passed, weights=w) for w in (weights, np.asarray(weights)))
    total = fs.weighted_yield(weights * (passed - float(found)))
    assert found.error == pytest.approx(total.error / weights.sum(), rel=0.03)
    assert found.error > 1.2 * known.error
