import json

import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from validation import backgrounds, fit_models

QUICK = {"method": fs.Toys(1), "rng": 1}
# Of the best of some fifty peaks, on a right background: passed once in 5,000 spectra.
CHANCE = 4.5**2


def hunt(x, **options):
    return fs.bump_hunt(x, "exponential", **{"width": 0.02, "domain": (0, 1)} | QUICK | options)


@pytest.mark.parametrize("name", list(backgrounds.SHAPES)[1:])
def test_a_wrong_shape_makes_no_peak(name, rng):
    data = backgrounds.spectrum(name, 1e6, rng)
    assert backgrounds.hunt(name, data, **QUICK).statistic < CHANCE
    assert backgrounds.hunt(name, data, extra_terms=0, **QUICK).statistic > 100


def test_names_models_and_fits_are_treated_alike(rng):
    x = fs.Model(lambda m: m**-4.5, [(1, 2)]).generate(50_000, rng=rng)
    model = fs.Model(lambda m, k: np.exp(-k * m), [(1, 2)], {"k": 3})
    named = hunt(x, width=0.05, domain=(1, 2))
    assert named.statistic < CHANCE
    for background in (model, fs.fit(model, x)):
        result = fs.bump_hunt(x, background, width=0.05, **QUICK)
        assert result.statistic == pytest.approx(named.statistic, abs=0.02)
    assert "exponential, times" in repr(named)
    assert named.background.endswith(", ".join(map(str, range(2, 2 + named.extra_terms))) + ")")


def test_a_background_that_was_fixed_at_wrong_values_makes_no_peak(rng):
    x = fit_models.slope().generate(50_000, rng=rng)
    wrong = fs.fit(fs.Sum({"b": fit_models.slope()}), x, fixed={"b": 45_000, "tau": 0.6})
    assert fs.bump_hunt(x, wrong, width=0.03, **QUICK).statistic < CHANCE


def test_a_real_peak_on_a_wrong_shape_has_its_yield(rng):
    name = "m^−4.5 as an exponential"
    result = backgrounds.hunt(name, backgrounds.spectrum(name, 1e6, rng, 20_000), **QUICK)
    assert (result.position, result.n_signal) == pytest.approx((1.4, 20_000), rel=0.2)
    assert result.statistic > 10**2


@pytest.mark.parametrize(
    ("background", "peaks"),
    [
        (100_000, [(0.3, 0.02, 3000), (0.6, 0.02, 2000)]),
        (100_000, [(0.3, 0.04, 4000)]),
        (0, [(0.3, 0.02, 100)]),
    ],
)
def test_the_terms_are_not_spent_on_a_second_a_wider_or_a_lone_peak(background, peaks, rng):
    x = np.concatenate(
        [fit_models.slope().generate(background, rng=rng), *(rng.normal(*p) for p in peaks)]
    )
    result = hunt(x)
    assert result.position == pytest.approx(0.3, abs=0.025)
    assert result.statistic > 0.4 * hunt(x, extra_terms=0).statistic


def test_a_step_and_too_few_bins_are_refused(rng):
    x = fit_models.slope().generate(1_000_000, rng=rng)
    with pytest.raises(fs.InputError, match="no smooth background fits"):
        hunt(x[(x < 0.5) | (rng.random(len(x)) < 0.8)])
    with pytest.raises(fs.InputError, match="bins are too few"):
        hunt(np.histogram(x, 3, (0, 1)), width=0.1)


def test_a_stored_result_that_names_no_background_opens(rng):
    stored = json.loads(hunt(rng.random(200)).to_json())
    del stored["background"], stored["extra_terms"]
    assert "best peak" in repr(fs.Bump.from_json(json.dumps(stored)))


def test_a_histogram_of_rounded_values_makes_no_peak(rng):
    x = (100 + rng.exponential(40, 2_000_000)).round(1)
    data = np.histogram(x, 170, (110, 170))
    assert fs.bump_hunt(data, "exponential", width=0.3, **QUICK).statistic < CHANCE


@pytest.mark.parametrize("peak", [(10_000, 900, 102, 1.5), (1000, 5000, 125, 4)])
def test_extra_terms_do_not_swallow_a_gross_peak(peak, rng):
    background, signal, position, width = peak
    x = np.append(
        100 + stats.truncexpon(1.5, scale=40).rvs(background, random_state=rng),
        rng.normal(position, width, signal),
    )
    data = np.histogram(x, 240, (100, 160))
    with pytest.raises(fs.InputError, match="cannot be told"):
        fs.bump_hunt(data, "exponential", width=1.5, method=fs.Asymptotic(), rng=1)


def test_a_steep_tail_at_an_end_is_no_swallowed_peak(rng):
    name = "the Z's tail as a line"
    result = backgrounds.hunt(name, backgrounds.spectrum(name, 1e7, rng), method=fs.Toys(19), rng=1)
    assert result.local_sigma < 4.5
