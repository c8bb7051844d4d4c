import numpy as np
import pytest
from iminuit import Minuit, cost
from numba_stats import truncexpon
from scipy import stats
from scipy.spatial.distance import pdist

import fivesigma as fs
from validation import fit_models, spatstat

TESTS = ["energy", "chi2", "knn", "kfunction", "nn", "ks", "cvm", "ad", "watson"]


def assert_same_pvalue(result, other, draws):
    error = np.hypot(result.pvalue_error, (other * (1 - other) / draws) ** 0.5)
    assert result.pvalue == pytest.approx(other, abs=4 * error + 0.01)


@pytest.mark.parametrize("size", [60, 800])
@pytest.mark.parametrize("test", ["ks", "cvm", "ad"])
def test_one_variable_agrees_with_scipys_goodness_of_fit(test, size, rng):
    x = rng.gamma(3 if size < 100 else 1.08, size=size) ** (0.6 if size < 100 else 1)
    theirs = stats.goodness_of_fit(
        stats.expon, x, known_params={"loc": 0}, statistic=test, rng=rng, n_mc_samples=3999
    )
    ours = fs.gof_test(x, fs.fit(stats.expon(scale=x.mean()), x), test=test, rng=rng)
    assert ours.statistic == pytest.approx(theirs.statistic, rel=1e-3)
    assert ("toys" in ours.null) == (size < 100)
    assert_same_pvalue(ours, theirs.pvalue, 3999)


def test_a_fixed_model_has_the_textbook_pvalues(rng):
    x = rng.normal(0.07, size=1000)
    assert fs.gof_test(x, stats.norm(), test="ks").pvalue == pytest.approx(
        stats.kstest(x, "norm").pvalue
    )
    assert fs.gof_test(x, stats.norm(), test="cvm").pvalue == pytest.approx(
        stats.cramervonmises(x, "norm").pvalue, rel=0.03
    )
    watson = fs.gof_test(x, stats.norm(), test="watson")
    terms = (
        2
        * (-1.0) ** np.arange(30)
        * np.exp(-2 * (np.arange(1, 31) * np.pi) ** 2 * watson.statistic)
    )
    assert watson.pvalue == pytest.approx(terms.sum(), rel=0.02)
    far = fs.gof_test(x + 0.25, stats.norm(), test="ks", method=fs.Asymptotic(), rng=rng)
    assert far.sigma == pytest.approx(fs.sigma(stats.kstest(x + 0.25, "norm").pvalue), rel=0.015)


def test_chi2_of_a_fixed_model_is_pearsons_and_drops_empty_bins(rng):
    x, flat = rng.random(5000), fs.Model(lambda x: 1.0, [(0, 1)])
    result = fs.gof_test(x, flat, test="chi2", bins=np.linspace(0, 1, 11))
    assert (result.statistic, result.pvalue) == pytest.approx(
        stats.chisquare(np.histogram(x, 10, (0, 1))[0])
    )
    gap = fs.Model(lambda x: np.abs(x - 1.5) > 0.5, [(0, 3)])
    assert fs.gof_test((np.array([5, 0, 5]), np.arange(4)), gap).ndf == 1
    with pytest.raises(fs.InputError, match="bin 1 holds 50"):
        fs.gof_test((np.array([5, 50, 5]), np.arange(4)), gap)


def test_chi2_after_any_fit_is_close_to_the_smallest_chi2(rng):
    x, edges = fit_models.gamma().generate(20_000, rng=rng), np.linspace(0, 1, 9)
    smallest = fs.fit(fit_models.gamma(), x, bins=edges, cost="chi2").minimum
    for fit in (fs.fit(fit_models.gamma(), x), fs.fit(fit_models.gamma(), x, bins=edges)):
        result = fs.gof_test(x, fit, test="chi2", bins=edges)
        assert (result.ndf, result.statistic) == (5, pytest.approx(smallest, rel=0.03, abs=0.03))


def test_the_k_function_agrees_with_spatstat():
    """The values are from `validation.spatstat.kinhom`."""
    k = fs.k_function(spatstat.sloped_events(300), spatstat.sloped(), 0.4)[1]
    assert k[[4, 24, 49]] == pytest.approx(
        [0.00459083003952, 0.117903867945, 0.470384470266], rel=1e-7
    )


@pytest.mark.parametrize("dimensions", [1, 3, 4])
def test_the_k_function_sums_the_right_pairs(dimensions, rng):
    """Events far from the edges of a huge box need no correction."""
    x, model = rng.random((400, dimensions)), fs.Model(lambda x: 1.0, [(-1e4, 1e4)] * dimensions)
    radii, k = fs.k_function(x, model, 0.3)
    pairs = 2 * (pdist(x)[:, None] < radii).sum(axis=0)
    assert k == pytest.approx(pairs * 2e4**dimensions / (400 * 399), rel=1e-3)


def test_the_edge_correction_holds_in_a_ball(rng):
    ball = fs.Model(
        lambda x: 2 + x[:, 0], fs.Region([(-1, 1)] * 3, lambda x: (x**2).sum(axis=1) < 1)
    )
    radii, k = fs.k_function(ball.generate(8000, rng=rng), ball, 0.6)
    assert k[-1] == pytest.approx(4 / 3 * np.pi * radii[-1] ** 3, rel=0.04)


@pytest.mark.parametrize("test", TESTS)
def test_each_test_rejects_a_missing_peak(test, rng):
    x = fit_models.spectrum(300, 500).at(width=0.02).generate(rng=rng)
    result = fs.gof_test(x, fs.fit(fit_models.slope(), x), test=test, method=fs.Toys(19), rng=rng)
    assert (result.pvalue, result.is_bound, result.null) == (0.05, True, "refitted toys")
    assert type(result).from_json(result.to_json()).statistic == result.statistic


def test_projecting_the_scores_agrees_with_refitting_toys(rng):
    x = rng.standard_t(12, 200)
    fit = fs.fit(stats.norm, x)
    options = {"kernel": fs.kernels.Gaussian(1.0), "n_model": 20_000, "rng": rng}
    projected = fs.gof_test(x, fit, method=fs.Permutation(999), **options)
    refitted = fs.gof_test(x, fit, method=fs.Toys(500), **options)
    ignored = fs.gof_test(x, fit.model, method=fs.Permutation(999), **options)
    draws = [each.null_distribution - each.statistic for each in (projected, refitted, ignored)]
    widths = [np.subtract(*np.quantile(each, [0.8, 0.2])) for each in draws]
    assert widths[0] == pytest.approx(widths[1], rel=0.3)
    assert widths[0] < widths[2] / 2
    assert_same_pvalue(projected, refitted.pvalue, 150)  # each has its own sample of the model
    assert "treated as fixed" in ignored.notes[0]


def test_the_projected_spectrum_agrees_with_projected_draws(rng):
    x = rng.standard_t(15, 3000)
    fit = fs.fit(stats.norm, x)
    sampled, asymptotic = (
        fs.gof_test(x, fit, method=m, rng=1) for m in (fs.Permutation(1999), fs.Asymptotic())
    )
    assert_same_pvalue(asymptotic, sampled.pvalue, 1999)


@pytest.mark.parametrize("test", ["energy", "chi2", "ks", "cvm", "ad"])
@pytest.mark.parametrize("has_data_scores", [False, True])
def test_scores_make_a_test_blind_to_the_parameters(test, has_data_scores, rng):
    x, y = rng.normal(0.12, size=8000), rng.normal(size=40_000)
    assert fs.gof_test(x, y, test="cvm", rng=rng).sigma > 3.7
    assert (
        fs.gof_test(x, y, test=test, scores=(x, y) if has_data_scores else y, rng=rng).sigma < 3.7
    )


def test_a_single_gaussian_for_the_z_is_rejected_and_the_map_shows_where(data):
    mass = fs.read(data / "cms/zmumu.csv", columns="M")
    fit = fs.fit(fs.Model(stats.norm(91, 5), [(60, 120)]), mass)
    assert all(
        fs.gof_test(mass, fit, test=test, rng=1).sigma > 9.9 for test in ("energy", "chi2", "ad")
    )
    location = fs.locate(mass, fit, method=fs.Permutation(499), rng=1)
    marked = location.values[(location.bands == 3) & (location.excess == 1), 0]
    assert np.median(marked) == pytest.approx(91, abs=1)
    assert location.plot().get_legend().get_texts()[1].get_text().startswith("data")


def test_fits_made_elsewhere(rng):
    x = fit_models.slope().generate(600, rng=rng)
    minuit = Minuit(
        cost.UnbinnedNLL(x, lambda x, tau: truncexpon.pdf(x, 0, 1, 0, tau)), tau=0.4
    ).migrad()
    ours = fs.gof_test(x, fs.fit(fit_models.slope(), x), test="cvm")
    assert fs.gof_test(x, fit_models.slope(), test="cvm", minuit=minuit).pvalue == pytest.approx(
        ours.pvalue, abs=0.01
    )
    y = rng.exponential(size=200)
    normal = fs.Callbacks(
        generate=lambda p, n, rng: rng.normal(*p, n), fit=lambda x: (x.mean(), x.std())
    )
    result = fs.gof_test(y, normal, test=["ad", "chi2", "energy"], method=fs.Toys(39), rng=rng)
    assert result.pvalue == 1 / 40


def test_failed_toys_are_thrown_again_counted_and_shown(rng):
    def fit(x):
        if x[0] > 1:
            raise RuntimeError("no convergence")
        return x.mean()

    model = fs.Callbacks(generate=lambda mean, n, rng: rng.normal(mean, 1, n), fit=fit)
    result = fs.gof_test(
        np.sort(rng.normal(size=50)), model, test="ks", method=fs.Toys(99), rng=rng
    )
    assert (result.n_draws, result.n_failed > 3) == (99, True)
    assert "no convergence" in repr(result)


def test_several_tests_pay_a_trials_factor(rng):
    x = fit_models.spectrum(12, 100).generate(rng=rng)
    result = fs.gof_test(
        x,
        fs.fit(fit_models.slope(), x),
        test=["ks", "ad", "nn", "kfunction"],
        method=fs.Toys(199),
        rng=rng,
    )
    assert result.statistic <= result.pvalue <= 4 * result.statistic
    assert fs.Combination.from_json(result.to_json()).parts[3].upper == result.parts[3].upper
    assert result.parts[3].plot().get_ylabel() == "L(r) − r"


def test_the_local_gaussian_is_its_formula(rng):
    model, x = fit_models.slope(), fit_models.slope().generate(40, rng=rng)
    y = model.generate(60, rng=rng)
    fixed = fs.Model(model.pdf, [(0, 1)], generate=lambda n, rng: y)
    result = fs.gof_test(
        x, fixed, kernel=fs.kernels.LocalGaussian(0.1), scale=None, n_model=60, rng=rng
    )
    pooled = np.append(x, y)
    widths = 0.1 * np.median(model.pdf(y)) / model.pdf(pooled)
    psi = np.exp(-((pooled[:, None] - pooled) ** 2) / (2 * np.outer(widths, widths))) - np.eye(100)
    expected = (
        psi[:40, :40].sum() / (2 * 40 * 39)
        + psi[40:, 40:].sum() / (2 * 60 * 59)
        - psi[:40, 40:].mean()
    )
    assert result.statistic == pytest.approx(expected, rel=1e-5)


def test_a_gross_misfit_goes_past_the_toys(rng):
    x = rng.exponential(size=300)
    result = fs.gof_test(x, fs.fit(stats.norm, x), test="ad", rng=rng)
    assert result.is_bound
    assert result.sigma > 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"test": "shapiro"}, "is unknown"),
        ({"test": "ks", "method": fs.Permutation()}, "does not apply"),
        ({"test": "nn", "method": fs.Asymptotic()}, "does not suit"),
        ({"scores": np.ones(5)}, "simulated sample"),
        ({"data": np.linspace(0, 1, 77)}, "other events"),
        ({"model": np.linspace(0, 1, 77), "test": "nn"}, "needs a Model"),
        ({"model": np.exp}, "bare function"),
    ],
)
def test_bad_input_names_the_cause(options, message, rng):
    x = fit_models.slope().generate(100, rng=rng)
    with pytest.raises(fs.InputError, match=message):
        fs.gof_test(**{"data": x, "model": fs.fit(fit_models.slope(), x), **options})


def test_shape_or_rate_is_a_named_choice():
    shape, rate = (
        fs.pearson_test([1000, 1070], [1000, 1000], compare=x) for x in ("shape", "rate")
    )
    assert (shape.ndf, rate.ndf) == (1, 2)
    assert shape.pvalue == pytest.approx(
        stats.binomtest(1000, 2070).pvalue, abs=3 * shape.pvalue_error
    )
    assert rate.pvalue == pytest.approx(stats.chi2.sf(4.9, 2), abs=3 * rate.pvalue_error + 1e-9)
    assert fs.pearson_test([5, 0, 5], [5, 0, 5], compare="rate").ndf == 2
    with pytest.raises(fs.InputError, match="bin 1 holds 50"):
        fs.pearson_test([5, 50], [5, 0], compare="rate")


def test_a_sparse_rate_has_its_poisson_tail():
    result = fs.pearson_test([4], [1.0], compare="rate", rng=1)
    assert result.pvalue == pytest.approx(stats.poisson.sf(3, 1), abs=3 * result.pvalue_error)


def test_a_fit_to_other_events_or_weights_is_refused(rng):
    x, other = (fit_models.slope().generate(2000, rng=rng) for _ in range(2))
    fit = fs.fit(fit_models.slope(), x)
    for data in (np.histogram(other, 10, (0, 1)), fs.Sample(x, weights=1 + x)):
        with pytest.raises(fs.InputError, match="other events or weights"):
            fs.gof_test(data, fit)


def test_a_clear_misfit_gets_a_bound_without_splitting(rng):
    x = np.append(fit_models.slope().generate(4000, rng=rng), rng.exponential(0.03, 600))
    result = fs.gof_test(x, fs.fit(fit_models.slope(), x), rng=1)
    assert result.sigma > 5
    assert result.method != "splitting"


@pytest.mark.parametrize("test", ["chi2", "largest_pull"])
def test_events_outside_the_edges_count(test, rng):
    x = np.append(rng.normal(size=2000), rng.normal(6, 0.3, 500))
    result = fs.gof_test(x, stats.norm(), test=test, bins=np.linspace(-3, 3, 13), rng=1)
    assert (result.sigma > 5, len(result.pulls)) == (True, 14)
