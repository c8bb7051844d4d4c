import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from fivesigma.core.precision import same_precision
from fivesigma.core.rounding import Grid

NORMAL = fs.Callbacks(lambda p, n, rng: rng.normal(*p, n), lambda x: (x.mean(), x.std()))


def to_digits(x, digits):
    return np.array([float(f"{value:.{digits}g}") for value in x])


@pytest.mark.parametrize("step", [0.1, 1, 10])
@pytest.mark.parametrize("test", ["energy", "knn", "chi2", "ad"])
def test_rounding_is_no_misfit(test, step, rng):
    x = np.round(rng.normal(5280, 15, 2000) / step) * step
    result = fs.gof_test(x, fs.fit(stats.norm(5270, 10), x), test=test, rng=rng)
    assert result.pvalue > 1e-3
    assert any("rounded" in note for note in result.notes)


def test_a_misfit_shows_through_rounding(rng):
    x = stats.t(3).rvs(3000, random_state=rng).round(1)
    assert fs.gof_test(x, fs.fit(stats.norm(0, 1), x), test="ad", rng=rng).sigma > 5


def test_callbacks_and_simulation_are_rounded_like_the_data(rng):
    x = rng.normal(0, 1, 2000).round(1)
    assert fs.gof_test(x, NORMAL, test="knn", method=fs.Toys(39), rng=rng).pvalue > 1 / 40
    for simulated in (rng.normal(size=6000), rng.normal(size=6000).round(2)):
        assert fs.energy_test(x, simulated, rng=rng).pvalue > 1e-3
        assert fs.knn_test(simulated, x, rng=rng).pvalue > 1e-3


def test_the_step_follows_significant_digits(rng):
    grid = Grid.of(to_digits(rng.lognormal(2.3, 0.3, 20_000), 3))
    low, high = grid.cells(np.array([8.0, 10.0, 10.1]))
    assert (*low, *high) == pytest.approx((7.995, 9.995, 10.05, 8.005, 10.05, 10.15))


def test_copies_are_no_grid_and_like_columns_are_left_alone(rng):
    assert Grid.of(np.repeat(rng.normal(size=50), 2)) is None
    x, y = rng.normal(size=(2, 5000)).round(2)
    assert all(new is old for new, old in zip(same_precision(x, y)[:2], (x, y), strict=True))


def test_counts_against_continuous_values_do_differ(rng):
    assert fs.ks_test(rng.normal(0, 1, 2000).round(), rng.normal(size=2000), rng=rng).sigma > 5


@pytest.mark.parametrize("window", [(105, 160), (106, 159)], ids=["inclusive", "strict"])
def test_a_window_that_was_cut_after_rounding(window, rng):
    x = (rng.exponential(30, 20_000) + 90).round()
    x = x[(x >= window[0]) & (x <= window[1])]
    fit = fs.fit(fs.named_background("exponential", (105, 160)), x)
    for test in ("energy", "ad"):
        assert fs.gof_test(x, fit, test=test, rng=rng).pvalue > 1e-3


def test_a_generator_that_is_cut_before_the_rounding_is_refused_for_data_cut_after(rng):
    tail = fs.Callbacks(lambda tau, n, rng: 20 + rng.exponential(tau, n), lambda x: x.mean() - 20)
    exact = 15 + rng.exponential(5, 20_000)
    x, options = exact.round(), {"test": "chi2", "method": fs.Toys(19), "rng": rng}
    assert fs.gof_test(x[exact > 20], tail, **options).n_draws == 19
    for kept in (x >= 20, x > 20):
        with pytest.raises(fs.InputError, match="cut there after"):
            fs.gof_test(x[kept], tail, **options)


def test_digits_across_a_power_of_ten_and_an_infinite_density(rng):
    x, y = to_digits(rng.normal(100, 3, 3000), 3), rng.chisquare(1, 3000).round(2)
    assert fs.gof_test(x, stats.norm(100, 3), rng=rng).pvalue > 1e-3
    assert fs.gof_test(y, stats.chi2(1), test="ad", rng=rng).pvalue > 1e-3


def test_rounded_events_in_two_variables(rng):
    model = fs.Model(lambda x, k: np.exp(-k * x.sum(axis=1)), [(0, 3)] * 2, {"k": 1.0})
    x = model.generate(3000, rng=rng).round(1)
    assert fs.gof_test(x, fs.fit(model, x), rng=rng).pvalue > 1e-3


def test_a_shared_spike_and_grids_that_do_not_divide(rng):
    x, y = rng.exponential(size=(2, 50_000)) * (rng.random((2, 50_000)) > 0.3)
    result = fs.ks_test(x.round(1), y, rng=rng)
    assert result.pvalue > 1e-3
    assert "rounded alike" in result.notes[0]
    x, y = rng.normal(size=(2, 50_000))
    assert fs.ks_test((8 * x).round() / 8, y.round(1), rng=rng).pvalue > 1e-3


def test_a_shift_between_equal_grids_is_a_difference(rng):
    x, y = rng.poisson(60, (2, 50_000))
    assert fs.ks_test(x, y + 0.4, rng=rng).sigma > 5
