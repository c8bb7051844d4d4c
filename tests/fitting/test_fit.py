import hist
import numpy as np
import pytest
from iminuit import Minuit, cost
from numba_stats import truncexpon, truncnorm
from scipy import stats

import fivesigma as fs
from validation import fit_models


def mass_model(low, high, mu, width, tilt):
    peak = fs.Model(fit_models.gaussian, [(low, high)], {"mu": mu, "width": width})
    slope = fs.Model(
        lambda x, tilt: 1 + tilt * (x - (low + high) / 2), [(low, high)], {"tilt": tilt}
    )
    return fs.Sum({"n_s": peak, "n_b": slope})


def by_iminuit(function, start):
    minuit = Minuit(function, **start)
    minuit.tol = 1e-3
    with np.errstate(invalid="ignore"):  # its search passes through negative densities
        assert minuit.migrad().hesse().valid
    return minuit


def assert_agrees(fit, minuit):
    for name in minuit.parameters:
        assert fit.values[name] == pytest.approx(
            minuit.values[name], abs=0.02 * minuit.errors[name]
        )
        assert fit.errors[name] == pytest.approx(minuit.errors[name], rel=0.02)


@pytest.mark.parametrize("bins", [None, 40])
@pytest.mark.parametrize(
    ("file", "limits", "shape"),
    [("zmumu", (60, 120), (91, 2.5, -0.01)), ("upsilon", (9, 9.7), (9.45, 0.08, 0.1))],
)
def test_cms_fits_agree_with_iminuit(data, file, limits, shape, bins):
    x = fs.read(data / f"cms/{file}.csv", columns="M").values[:, 0]

    middle, length = np.mean(limits), np.ptp(limits)

    def density(x, n_s, n_b, mu, width, tilt):
        line = (1 + tilt * (x - middle)) / length
        return n_s + n_b, n_s * truncnorm.pdf(x, *limits, mu, width) + n_b * line

    def integral(x, n_s, n_b, mu, width, tilt):
        line = (x + tilt * (x - middle) ** 2 / 2) / length
        return n_s * truncnorm.cdf(x, *limits, mu, width) + n_b * line

    function = (
        cost.ExtendedUnbinnedNLL(x, density)
        if bins is None
        else cost.ExtendedBinnedNLL(*np.histogram(x, bins, limits), integral)
    )
    fit = fs.fit(mass_model(*limits, *shape), x, bins=bins)
    start = dict(zip(fit.values, (len(x) / 2, len(x) / 2, *shape), strict=True))
    assert_agrees(fit, by_iminuit(function, start))


def test_the_likelihoods_chi2_and_histogram_objects(rng):
    x = fit_models.slope().generate(3000, rng=rng)
    counts, edges = np.histogram(x, 12, (0, 1))

    binned = cost.BinnedNLL(counts, edges, lambda x, tau: truncexpon.cdf(x, 0, 1, 0, tau))
    minuit = by_iminuit(binned, {"tau": 0.5})
    for data in ((counts, edges), hist.Hist.new.Reg(12, 0, 1).Double().fill(x)):
        fit = fs.fit(fit_models.slope(), data, cost="chi2")
        assert_agrees(fit, minuit)
        assert fit.minimum == pytest.approx(minuit.fval, abs=1e-3)


def test_a_histogram_of_part_of_the_range_counts_only_that_part(rng):
    x = fit_models.spectrum(500, 5000).generate(rng=rng)
    fit = fs.fit(fit_models.spectrum(1, 1).at(n_s=400, n_b=3000), np.histogram(x, 30, (0.2, 0.8)))
    assert fit.values["n_s"] + fit.values["n_b"] == pytest.approx(
        np.sum(np.abs(x - 0.5) < 0.3), abs=1
    )
    assert fit.model.cdf(0.8) == pytest.approx(1)


def test_a_binned_dalitz_fit_agrees_with_the_unbinned_one(rng):
    model = fs.Model(
        lambda x, slope: 1 + slope * x[:, 0], fs.DalitzPlot(1, (0.1, 0.1, 0.1)), {"slope": 2.0}
    )
    x = model.generate(20_000, rng=rng)
    whole, binned = fs.fit(model, x), fs.fit(model, x, bins=20)
    assert binned.values["slope"] == pytest.approx(
        whole.values["slope"], abs=0.25 * whole.errors["slope"]
    )


def test_correlated_points_give_generalised_least_squares(rng):
    x = np.arange(8.0)
    covariance, design = 0.5 ** np.abs(x[:, None] - x), np.column_stack([np.ones(8), x])
    y = rng.multivariate_normal(1 + 2 * x, covariance)
    fit = fs.fit(lambda x, a=0, b=1: a + b * x, fs.Points(x, y, covariance=covariance))
    expected = np.linalg.inv(design.T @ np.linalg.solve(covariance, design))
    assert fit.covariance == pytest.approx(expected, rel=1e-3)
    assert fit.theta == pytest.approx(
        expected @ design.T @ np.linalg.solve(covariance, y), abs=1e-3
    )
    assert fs.gof_test(fs.Points(x, y, covariance=covariance), fit).pvalue == pytest.approx(
        fs.prob(fit.minimum, 6), rel=1e-12
    )


@pytest.mark.parametrize("factor", [1e-6, 1.0, 1e6])
def test_weights_give_the_error_of_a_weighted_mean(factor, rng):
    x, w = rng.normal(size=2000), rng.choice([2.0, 1.0, -0.5], 2000)
    fit = fs.fit(stats.norm(loc=0.1, scale=1), fs.Sample(x, weights=factor * w), fixed="scale")
    mean = np.average(x, weights=w)
    error = np.linalg.norm(w * (x - mean)) / w.sum()
    assert (fit.values["loc"], fit.errors["loc"]) == pytest.approx((mean, error), abs=0.01 * error)
    assert fs.profile_interval(fit, "loc").upper == pytest.approx(mean + error, abs=0.01 * error)


def test_listing_each_event_twice_in_groups_changes_nothing(rng):
    x = fit_models.slope().generate(4000, rng=rng)
    twice = fs.fit(fit_models.slope(), fs.Sample(np.tile(x, 2), groups=np.tile(np.arange(4000), 2)))
    assert twice.errors["tau"] == pytest.approx(
        fs.fit(fit_models.slope(), x).errors["tau"], rel=0.04
    )


def test_a_narrow_peak_stays_normalised_as_it_moves(rng):
    x = rng.normal(50.3, 0.01, 2000)
    model = fs.Model(
        fit_models.gaussian, [(0, 100)], {"mu": 50, "width": 0.5}, limits={"width": (1e-3, 5)}
    )
    fit = fs.fit(model, x)
    assert fit.theta == pytest.approx([x.mean(), x.std()], abs=5e-6)


def test_an_absent_signal_sits_on_its_limit_with_a_usable_error():
    x = stats.truncexpon(2, scale=0.5).ppf(np.linspace(0.001, 0.999, 500))
    fit = fs.fit(fit_models.spectrum(20, 500), x[np.abs(x - 0.5) > 0.02], fixed=["mu", "width"])
    assert (fit.valid, fit.values["n_s"], fit.at_limit) == (True, 0, ("n_s",))
    assert 5 < fit.errors["n_s"] < 15
    assert "at a limit" in repr(fit)


def test_the_quick_minimiser_agrees_with_the_thorough_one(rng):
    fit = fs.fit(
        fit_models.spectrum(10, 100),
        fit_models.spectrum(10, 100).generate(rng=rng),
        fixed=["mu", "width"],
    )
    throw = fit.problem.cost.thrower(fit.theta * [0.3, 1, 1, 1, 1])
    for _ in range(30):
        problem = fit.problem.on(throw(rng))
        assert problem.minimum(fit.theta).value == pytest.approx(
            problem.thorough_minimum(fit.theta).value, abs=1e-3
        )


@pytest.mark.parametrize(
    "density", [lambda x, a, tau: a * np.exp(-x / tau), lambda x, a, tau: np.exp(-a * x / tau)]
)
def test_a_failed_fit_warns_shows_and_is_refused(density, rng):
    model = fs.Model(density, [(0, 1)], {"a": 1, "tau": 1})
    x = fit_models.slope().generate(500, rng=rng)
    with pytest.warns(fs.FitWarning):
        fit = fs.fit(model, x)
    assert not fit.valid
    assert repr(fit).startswith("FAILED")
    assert fit.plot().get_title() == "FAILED FIT"
    for call in (
        lambda: fs.gof_test(x, fit),
        lambda: fs.profile_interval(fit, "tau"),
        lambda: fs.barlow_weights(x, fit),
        lambda: fit.model,
    ):
        with pytest.raises(fs.FitError):
            call()


def test_events_where_none_are_expected_fail_the_fit():
    model = fs.Model(lambda x, a: (x < 0.5) * (1 + a * x), [(0, 1)], {"a": 0.1})
    with pytest.warns(fs.FitWarning, match="in bin 3"):
        fs.fit(model, (np.array([40, 50, 0, 50]), np.linspace(0, 1, 5)))


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ([0.5, 1.5], {}, "1 of the 2 events lie outside"),
        ([0.5, np.nan], {}, "NaN"),
        (np.ones((5, 2)), {}, "has 1 variables"),
        ([0.5], {"cost": "chi2"}, "does not suit"),
        ([0.5], {"fixed": ["t"]}, "no parameter 't'"),
        ([0.5], {"start": {"tau": 0}}, "outside its limits"),
        ([0.1, 0.9], {"bins": [0, 0.2, 0.5]}, "outside the bins"),
        ((np.array([1.5, 2]), np.array([0, 0.5, 1])), {}, "whole numbers"),
    ],
)
def test_bad_input_names_the_cause(data, options, message):
    with pytest.raises(fs.InputError, match=message):
        fs.fit(fit_models.slope(), data, **options)


def test_a_clear_peak_is_found_far_from_its_start(rng):
    window = [(100, 160)]
    peak = fs.Model(fit_models.gaussian, window, {"mu": 115, "width": 1.5})
    slope = fs.Model(fit_models.falling, window, {"tau": 40})
    model = fs.Sum({"s": peak, "b": slope}, {"s": 100, "b": 5000})
    found = fs.fit(model, model.at(mu=135, s=500).generate(rng=rng), fixed="width")
    assert (found.valid, found.values["mu"]) == (True, pytest.approx(135, abs=0.5))
    found = fs.fit(model, model.at(s=0).generate(rng=rng), fixed="width")
    assert not [note for note in found.notes if "lower minimum" in note]
