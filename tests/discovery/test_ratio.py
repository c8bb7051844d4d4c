import numpy as np
import pytest
from iminuit import Minuit
from scipy import stats

import fivesigma as fs
from validation import fit_models

SHAPE = ["mu", "width"]


def test_the_lectures_figures():
    assert fs.wilks_test(11, 10).pvalue == pytest.approx(0.36, abs=0.005)
    assert fs.wilks_test(1100, 1000).pvalue == pytest.approx(0.01, abs=0.005)
    assert np.log10(fs.pvalue(10)) == pytest.approx(-23, abs=0.2)


def test_a_bounded_signal_halves_p_and_says_so():
    result = fs.wilks_test(9, bounded=True)
    assert result.pvalue == pytest.approx(0.00135, rel=1e-3)
    assert "one-sided" in repr(result)
    assert fs.wilks_test(9, 2, bounded=True).pvalue == pytest.approx(
        stats.chi2.sf(9, [1, 2]).mean()
    )
    assert fs.wilks_test(1600, bounded=True).sigma == pytest.approx(40)


def test_a_count_is_poisson_or_binomial():
    assert fs.counting_test(9, 1.5).pvalue == pytest.approx(stats.poisson.sf(8, 1.5))
    assert fs.counting_test(20, 5, 5**0.5 / 2).pvalue == pytest.approx(stats.binom.sf(19, 40, 0.2))
    assert fs.counting_test(0, 3).pvalue == 1
    assert fs.counting_test(500, 10).log_pvalue == pytest.approx(
        stats.poisson.logpmf(500, 10), abs=0.03
    )
    assert fs.counting_test(2000, 5, 5**0.5 / 2).log_pvalue == pytest.approx(
        stats.binom.logpmf(2000, 2020, 0.2), abs=0.3
    )


def test_every_spelling_of_a_nested_null_gives_the_mixture(rng):
    model = fit_models.spectrum(150, 5000)
    x = model.generate(rng=rng)
    free, held = fs.fit(model, x, fixed=SHAPE), fs.fit(model, x, fixed={"n_s": 0})
    nulls = (held, fs.fit(fit_models.slope(), x), fs.fit(fit_models.slope(), x, cost="extended"))
    for null in nulls:
        result = fs.likelihood_ratio_test(null, free)
        assert result.pvalue == pytest.approx(
            stats.chi2.sf(held.minimum - free.minimum, 1) / 2, rel=2e-3
        )
    with pytest.raises(fs.InputError, match="give the null first"):
        fs.likelihood_ratio_test(free, held)


def test_two_parameters_are_not_the_root_of_q(rng):
    x, y = np.linspace(-1, 1, 30), rng.normal(size=30)
    points = fs.Points(x, y + x**2, errors=1)

    def line(x, a=0, b=0):
        return a + b * x

    def cubic(x, a=0, b=0, c=0, d=0):
        return a + x * (b + x * (c + x * d))

    result = fs.likelihood_ratio_test(fs.fit(line, points), fs.fit(cubic, points))
    assert (result.ndf, result.pvalue) == (2, pytest.approx(stats.chi2.sf(result.statistic, 2)))


def test_a_free_position_takes_toys_and_pays_for_looking(rng):
    model = fit_models.spectrum(25, 400).at(width=0.015)
    x = np.append(fit_models.slope().generate(400, rng=rng), rng.normal(0.5, 0.015, 14))
    null, free = fs.fit(fit_models.slope(), x), fs.fit(model, x, fixed="width")
    result = fs.likelihood_ratio_test(null, free, method=fs.Toys(199), rng=rng)
    hunt = fs.bump_hunt(
        x,
        fit_models.slope(),
        width=0.015,
        positions=np.linspace(0.2, 0.8, 150),
        extra_terms=0,
        method=fs.Toys(999),
        rng=rng,
    )
    assert result.statistic == pytest.approx(hunt.statistic, abs=0.05)
    assert np.mean(result.null_distribution) == pytest.approx(
        np.mean(hunt.null_distribution), abs=0.6
    )
    with pytest.raises(fs.InputError, match="mu without meaning"):
        fs.likelihood_ratio_test(null, free, method=fs.Asymptotic())
    with pytest.raises(fs.InputError, match="finite limits"):
        fs.likelihood_ratio_test(null, fs.fit(model, x, fixed="width", limits={"mu": (None, None)}))


def test_few_events_take_toys_which_give_the_exact_answer():
    flat, data = fs.Model(lambda x: 1.0, [(0, 1)]), (np.array([3]), np.array([0, 1]))
    null, free = (
        fs.fit(fs.Sum({"s": flat, "b": flat}), data, fixed=f)
        for f in ({"b": 0.8, "s": 0}, {"b": 0.8})
    )
    result = fs.likelihood_ratio_test(null, free, rng=1)
    assert result.pvalue == pytest.approx(stats.poisson.sf(2, 0.8), abs=3 * result.pvalue_error)
    assert "too few" in result.notes[0]


def test_separate_models_take_toys(rng):
    x = rng.laplace(size=300)
    laws = (stats.norm(0, 1), stats.logistic(0, 0.6))
    result = fs.likelihood_ratio_test(
        *(fs.fit(law, x) for law in laws), method=fs.Toys(49), rng=rng
    )
    assert (result.pvalue, result.notes) == (
        0.02,
        ("Toys were used, as the models are not nested.",),
    )


def test_weights_and_errordef_are_honoured(rng):
    x, w = rng.normal(0.1, size=3000), rng.choice([3.0, 1.0, -1.0], 3000)
    sample, model = fs.Sample(x, weights=w), stats.norm(loc=0, scale=1)
    free = fs.fit(model, sample, fixed="scale")
    result = fs.likelihood_ratio_test(fs.fit(model, sample, fixed=["loc", "scale"]), free)
    assert result.statistic == pytest.approx(
        (free.values["loc"] / free.errors["loc"]) ** 2, rel=0.01
    )
    pair = [Minuit(lambda a, b: ((a - 3) ** 2 + b * b) / 2, a=0, b=1) for _ in range(2)]
    pair[0].fixed["a"], pair[0].errordef, pair[1].errordef = True, 0.5, 0.5
    assert fs.likelihood_ratio_test(*(each.migrad() for each in pair)).statistic == pytest.approx(
        9, abs=1e-3
    )


def test_fits_of_different_data_are_refused(rng):
    with pytest.raises(fs.InputError, match="same data"):
        fs.likelihood_ratio_test(*(fs.fit(stats.norm, rng.normal(size=50)) for _ in range(2)))


def test_a_model_that_is_even_in_the_tested_parameter(rng):
    model = fs.Model(lambda x, c: 1 + c**2 * fit_models.gaussian(x, 0.5, 0.05), [(0, 1)], {"c": 1})
    x = model.generate(1000, rng=rng)
    null, free = fs.fit(model, x, fixed={"c": 0}), fs.fit(model, x)
    result = fs.likelihood_ratio_test(null, free, method=fs.Toys(39), rng=rng)
    assert result.statistic == pytest.approx(null.minimum - free.minimum, abs=0.01)
    assert result.is_bound
    assert 0.2 < np.mean(result.null_distribution > 1e-3) < 0.8


def test_groups_must_match_and_count_once(rng):
    model = fit_models.slope()
    x = model.generate(2000, rng=rng)
    twice = fs.Sample(np.tile(x, 2), groups=np.tile(np.arange(2000), 2))
    once, grouped = (
        fs.likelihood_ratio_test(fs.fit(model, data, fixed={"tau": 0.55}), fs.fit(model, data))
        for data in (x, twice)
    )
    assert grouped.statistic == pytest.approx(once.statistic, rel=0.1)
    with pytest.raises(fs.InputError, match="same data"):
        fs.likelihood_ratio_test(fs.fit(model, twice, fixed="tau"), fs.fit(model, twice.values))


def test_a_floated_peak_goes_on_into_the_far_tail_as_a_bump_hunt_does(rng):
    edges, model = np.linspace(0, 1, 41), fit_models.spectrum(200, 5000)
    counts = np.diff(5000 * fit_models.slope().cdf(edges) + 190 * fit_models.peak().cdf(edges))
    data = counts.round(), edges
    null, free = fs.fit(fit_models.slope(), data), fs.fit(model, data, fixed="width")
    result = fs.likelihood_ratio_test(null, free, method=fs.Tilted(0.2), rng=rng)
    grid = np.linspace(0.2, 0.8, 121)
    hunt = fs.bump_hunt(data, null, width=0.05, positions=grid, extra_terms=0, rng=rng)
    assert (result.method, result.is_bound) == ("tilted", False)
    assert result.sigma > 4
    assert result.log_pvalue == pytest.approx(hunt.log_pvalue, abs=3.5 * np.hypot(0.2, 0.1))


def test_a_far_tail_of_a_few_events_is_poissons(rng):
    flat, data = fs.Model(lambda x: 1.0, [(0, 1)]), (np.array([11]), np.array([0, 1]))
    null, free = (
        fs.fit(fs.Sum({"s": flat, "b": flat}), data, fixed=f)
        for f in ({"b": 0.5, "s": 0}, {"b": 0.5})
    )
    result = fs.likelihood_ratio_test(null, free, rng=rng)
    assert result.pvalue == pytest.approx(stats.poisson.sf(10, 0.5), rel=0.35)


@pytest.mark.parametrize("background", [1e8, 1e10, 1e12])
def test_a_huge_count_keeps_its_significance(background):
    count = round(background + 5 * background**0.5)
    assert fs.counting_test(count, background).sigma == pytest.approx(5, abs=2e-3)
