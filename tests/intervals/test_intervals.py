import numpy as np
import pytest
from iminuit import Minuit
from scipy import stats

import fivesigma as fs
from validation import fit_models


@pytest.mark.parametrize(
    ("n", "background", "ends"),
    [
        (0, 0, (0, 2.44)),
        (1, 0, (0.11, 4.36)),
        (2, 0, (0.53, 5.91)),
        (0, 1, (0, 1.61)),
        (0, 2, (0, 1.26)),
        (6, 3, (0.15, 8.47)),
    ],
)
def test_the_tables_of_feldman_and_cousins(n, background, ends):
    result = fs.feldman_cousins_poisson(n, background, cl=0.9)
    assert (result.lower, result.upper) == pytest.approx(ends, abs=0.01)


def plain_construction(n, background, cl):
    means, counts = np.arange(0, 70, 0.004)[:, None] + 1e-9, np.arange(130)
    logs = stats.poisson.logpmf(counts, means + background)
    ratios = logs - stats.poisson.logpmf(counts, np.maximum(counts, background))
    accepted = means[(np.exp(logs) * (ratios > ratios[:, n : n + 1])).sum(axis=1) < cl]
    return accepted.min(), accepted.max()


@pytest.mark.parametrize(
    ("n", "background", "cl"),
    [(3, 0.4, 0.6827), (7, 2.5, 0.99), (40, 12, 0.95), (12, 3, 0.5), (9, 5, 0.9)],
)
def test_poisson_ends_are_those_of_a_plain_construction(n, background, cl):
    result = fs.feldman_cousins_poisson(n, background, cl=cl)
    assert (result.lower, result.upper) == pytest.approx(
        plain_construction(n, background, cl), abs=0.005
    )


@pytest.mark.parametrize("n", [0, 2, 5])
def test_the_upper_end_never_rises_with_the_background(n):
    uppers = [fs.feldman_cousins_poisson(n, b, cl=0.9).upper for b in np.arange(0, 12, 0.13)]
    assert np.diff(uppers).max() < 0.003


def test_large_counts_are_gaussian():
    result = fs.feldman_cousins_poisson(1_010_000, 1_000_000)
    assert (result.lower, result.upper) == pytest.approx((10_000 - 1005, 10_000 + 1005), abs=2)


def test_the_gaussian_interval_and_its_exact_coverage():
    result = fs.feldman_cousins_gaussian(26, 10, cl=0.9)
    assert (result.lower, result.upper) == pytest.approx((10.2, 42.4), abs=0.1)
    each = [
        fs.feldman_cousins_gaussian(z, cl=0.9)
        for z in 0.4 + stats.norm.ppf(np.arange(0.5, 1000) / 1000)
    ]
    assert np.mean([0.4 in ends for ends in each]) == pytest.approx(0.9, abs=0.002)


@pytest.mark.parametrize("errordef", [1.0, 0.5])
@pytest.mark.parametrize("cl", [0.6827, 0.95])
def test_profile_intervals_equal_minos(errordef, cl, rng):
    x = rng.normal(size=15)
    minuit = Minuit(
        lambda loc, scale: -2 * errordef * stats.norm.logpdf(x, loc, scale).sum(), loc=0, scale=1
    )
    minuit.errordef, minuit.limits["scale"], minuit.tol = errordef, (0.01, None), 1e-3
    minuit.migrad().minos(cl=cl)
    for fit in (fs.fit(stats.norm, x), minuit):
        for name in minuit.parameters:
            found, minos = fs.profile_interval(fit, name, cl=cl), minuit.merrors[name]
            expected = minuit.values[name] + np.array([minos.lower, minos.upper])
            assert [found.lower, found.upper] == pytest.approx(expected, abs=0.004 * minos.upper)


@pytest.mark.parametrize("n", [0, 1, 6])
def test_toys_of_a_count_give_feldman_and_cousins(n):
    flat = fs.Model(lambda x: 1.0, [(0, 1)])
    background = 3.0 * (n > 1)
    fit = fs.fit(
        fs.Sum({"s": flat, "b": flat}), (np.array([n]), np.array([0, 1])), fixed={"b": background}
    )
    found = fs.interval(fit, "s", cl=0.9, rng=n)
    expected = fs.feldman_cousins_poisson(n, background, cl=0.9)
    assert "Neyman" in found.method
    assert found.upper == pytest.approx(expected.upper, rel=0.1)
    assert found.lower == pytest.approx(expected.lower, abs=0.25)
    assert fs.Interval.from_json(found.to_json()).upper == found.upper
    assert found.plot().get_xlabel() == "s"


def test_many_events_far_from_limits_take_the_profile(rng):
    fit = fs.fit(fit_models.gamma(), fit_models.gamma().generate(5000, rng=rng))
    found, parabolic = fs.interval(fit, "tau"), fs.hessian_interval(fit, "tau")
    assert found.method == "profile likelihood"
    assert found.upper == pytest.approx(parabolic.upper, abs=0.05 * fit.errors["tau"])


def test_a_hessian_interval_across_a_limit_is_refused():
    with pytest.raises(fs.InputError, match=r"use fs\.interval"):
        fs.hessian_interval(
            fs.fit(fit_models.slope(), [0.5], cost="extended", fixed="tau"), "n", cl=0.9
        )


def test_coverage_shows_that_the_hessian_fails_for_three_events(rng):
    fit = fs.fit(fs.Model(stats.expon(scale=1), limits={"scale": (None, None)}), [0.5, 1.0, 1.5])
    result = fs.coverage(
        fit, "scale", fs.hessian_interval, truth={"scale": 2}, cl=0.9, n=400, rng=rng
    )
    exact = stats.gamma(3, scale=1 / 3).sf(1 / (1 + 1.645 / 3**0.5))
    assert result.rate == pytest.approx(exact, abs=0.07)
    assert "too low" in repr(result)


@pytest.mark.parametrize(
    "result", [fs.feldman_cousins_poisson(3, 1.0), fs.feldman_cousins_gaussian(-1.0)]
)
def test_the_belt_is_drawn(result):
    assert "belt" in result.plot().get_legend().get_texts()[0].get_text()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fs.feldman_cousins_poisson(2.5), "whole number"),
        (lambda: fs.feldman_cousins_poisson(2, -1), "0 or more"),
        (lambda: fs.feldman_cousins_poisson(2, cl=90), "fraction"),
        (
            lambda: fs.profile_interval(fs.fit(stats.norm(0, 1), [1, 2, 4], fixed="loc"), "loc"),
            "was fixed",
        ),
        (
            lambda: fs.interval(fs.fit(stats.norm, [1, 2, 4]), "loc", cl=0.99, method=fs.Toys(20)),
            "or more",
        ),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(fs.InputError, match=message):
        call()


def test_weights_next_to_one_leave_an_upper_limit_alone():
    x = np.append(np.linspace(0.01, 0.3, 15), np.linspace(0.7, 0.99, 15))
    plain, weighted = (
        fs.profile_interval(fs.fit(fit_models.spectrum(1, 30), data, fixed=["mu", "width"]), "n_s")
        for data in (x, fs.Sample(x, weights=np.full(30, 1.0001)))
    )
    assert weighted.upper == pytest.approx(plain.upper, rel=0.05)
