"""Errors of correlated and badly scaled parameters, and fits that meet a boundary."""

import numpy as np
import pytest
from iminuit import Minuit, cost
from numba_stats import norm
from scipy import stats

import fivesigma as fs
from validation import fit_models, fit_shapes, fits

EDGES = np.linspace(1100, 7800, 101)


def dijet_counts(rng):
    return rng.poisson(1e7 * -np.diff(fit_shapes.models()["dijet"].sf(EDGES)))


def dijet_errors():
    """From the scores, which are known in closed form."""
    x = np.linspace(1100, 7800, 100_001)[:-1] / 13000 + 0.0335 / 13000
    density = fit_shapes.dijet(13000 * x, 9, 5, 0.05).reshape(100, -1)
    terms = np.array([np.log1p(-x), np.log(x), np.log(x) ** 2]).reshape(3, 100, -1)
    scores = (terms * density).sum(axis=2) / density.sum(axis=1)
    information = 1e7 * np.cov(scores, aweights=density.sum(axis=1), ddof=0)
    return np.sqrt(np.linalg.inv(information).diagonal())


def test_the_dijet_fit_has_the_errors_of_its_information(rng):
    for _ in range(10):
        data = dijet_counts(rng), EDGES
        fit = fs.fit(fit_shapes.models()["dijet"], data)
        assert list(fit.errors.values()) == pytest.approx(dijet_errors(), rel=0.05)
    found = fs.interval(fit, "p1")
    assert (found.upper - found.lower) / 2 == pytest.approx(fit.errors["p1"], rel=0.02)
    assert fs.gof_test(data, fit, rng=rng).ndf == 96


def test_a_minuit_objects_errors_are_checked_and_mended(rng):
    model = fit_shapes.models()["dijet"]
    binned = cost.BinnedNLL(
        dijet_counts(rng), EDGES, lambda x, p1, p2, p3: model.at(p1=p1, p2=p2, p3=p3).cdf(x)
    )
    found = fs.hessian_interval(Minuit(binned, 9, 5, 0.05).migrad().hesse(), "p1")
    assert (found.upper - found.lower) / 2 == pytest.approx(dijet_errors()[0], rel=0.05)


@pytest.mark.parametrize("shape", fit_shapes.models())
def test_shapes_converge_from_poor_starts_and_so_do_their_toys(shape, rng):
    for events, is_binned in ((2e3, False), (1e8, True)):
        assert np.abs(fit_shapes.pulls(shape, events, is_binned, rng)).max() < 4.5
    model = fit_shapes.models()[shape]
    fit = fs.fit(model.at(**dict.fromkeys(model.yields, 1e3)), model.generate(2000, rng=rng))
    toy = fit.problem.on(fit.problem.cost.thrower(fit.theta)(rng))
    assert toy.minimum(fit.theta).value == pytest.approx(
        toy.thorough_minimum(fit.theta).value, abs=1e-3
    )


@pytest.mark.parametrize(
    ("low", "high", "degree"), [(5000, 5600, 2), (5000, 5600, 4), (2000, 2025, 3), (0, 1e-9, 3)]
)
def test_a_raw_polynomial_is_polyfits(low, high, degree, rng):
    x, y = np.linspace(low, high, 30), rng.normal(100, 1, 30)
    fit = fs.fit(
        lambda x, **terms: np.polyval(list(terms.values()), x),
        fs.Points(x, y, errors=1),
        start={f"c{k}": 0 for k in range(degree + 1)},
    )
    scaled = np.linalg.pinv(np.vander(x / high, degree + 1), 1e-20)
    errors = np.linalg.norm(scaled, axis=1) / high ** np.arange(degree, -1, -1.0)
    assert list(fit.errors.values()) == pytest.approx(errors, rel=1e-3, abs=0)
    assert np.abs((fit.theta - np.polyfit(x, y, degree)) / errors).max() < 1e-3


def test_a_free_normalisation_makes_a_curved_valley(rng):
    def curve(m, p0, p1, p2, p3):
        return p0 * fit_shapes.dijet(m, p1, p2, p3)

    m, truth = np.linspace(1100, 5000, 50), {"p0": 1e4, "p1": 9, "p2": 5, "p3": 0.05}
    means = curve(m, **truth)
    fit = fs.fit(
        curve, fs.Points(m, means, errors=means**0.5), start=fit_shapes.poor_start(truth, rng)
    )
    logs = np.log(m / 13000)
    slopes = np.array([0 * m + 1e-4, np.log1p(-m / 13000), logs, logs**2]) * means**0.5
    errors = np.linalg.norm(np.linalg.pinv(slopes), axis=0)
    assert list(fit.errors.values()) == pytest.approx(errors, rel=0.01)
    assert np.abs((fit.theta - list(truth.values())) / errors).max() < 0.01


def test_a_double_crystal_ball_finds_the_z_from_any_start(data, rng):
    z, minima = fs.read(data / "cms/zmumu.csv", columns="M"), []
    names = fit_shapes.models()["double Crystal Ball"].names
    for start in rng.uniform([86, 0.7, 0.4, 1.1, 0.4, 1.1], [95, 6, 3.5, 15, 3.5, 15], (12, 6)):
        values = dict(zip(names, start, strict=True))
        fit = fs.fit(fs.Model(fit_shapes.double_crystal_ball, [(60, 120)], values), z, bins=60)
        minima.append(fit.minimum)
    assert minima == pytest.approx([124.9] * 12, abs=0.1)


def test_a_kink_and_a_saddle(rng):
    x = rng.laplace(size=20_001)
    fit = fs.fit(stats.laplace(0.3, 1.3), x)
    assert fit.errors["loc"] == pytest.approx(len(x) ** -0.5, rel=0.05)
    assert fit.values["loc"] == pytest.approx(np.median(x), abs=0.2 * fit.errors["loc"])
    even = fs.Model(lambda x, a: 1 + a * a * x, [(0, 1)], {"a": 0})
    fit = fs.fit(even, even.at(a=2).generate(5000, rng=rng))
    assert abs(fit.values["a"]) == pytest.approx(2, abs=4 * fit.errors["a"])


def test_a_free_edge_fails(rng):
    with pytest.warns(fs.FitWarning, match="edge"):
        fs.fit(stats.expon(loc=0, scale=1), rng.exponential(size=500))


@pytest.mark.parametrize("spread", [0, 1])
def test_chi2_covers_in_sparse_bins(spread, rng):
    model, pulls = fit_models.decay().at(tau=2), []
    for _ in range(100):
        sample = fs.Sample(model.generate(1000, rng=rng), weights=rng.lognormal(0, spread, 1000))
        fit = fs.fit(model, sample, bins=100, cost="chi2")
        pulls.append((fit.values["tau"] - 2) / fit.errors["tau"])
    assert (np.mean(pulls), np.std(pulls)) == pytest.approx((0, 1), abs=0.35)


def peak_on_flat(lowest):
    parts = {
        "s": fs.Model(lambda x: fit_models.gaussian(x, 5, 0.3), [(0, 10)]),
        "b": fs.Model(lambda x: 1.0, [(0, 10)]),
    }
    return fs.Sum(parts, limits={"s": (lowest, None)})


SIDEBANDS = np.r_[np.linspace(0.1, 3, 9), np.linspace(7, 9.9, 9)]


@pytest.mark.parametrize("bins", [None, 20])
@pytest.mark.parametrize("lowest", [-100, None])
def test_a_negative_yield_stops_where_the_rate_is_zero(lowest, bins):
    fit = fs.fit(peak_on_flat(lowest), SIDEBANDS, bins=bins)
    ratio = 0.3 * (2 * np.pi) ** 0.5 / 10
    assert fit.theta == pytest.approx(np.array([-ratio, 1]) * 18 / (1 - ratio), rel=1e-3)
    assert (fit.valid, fit.at_limit) == (True, ("s",))
    assert fit.model.pdf(np.linspace(0, 10, 1001)).min() >= 0


def test_such_a_fit_has_an_interval_and_a_negative_rate_has_no_events(rng):
    fit = fs.fit(peak_on_flat(-100), SIDEBANDS)
    found = fs.interval(fit, "s", method=fs.Toys(39), rng=rng)
    assert -3 < found.lower < fit.values["s"] < found.upper < 1
    assert found.n_failed == 0
    with pytest.raises(fs.InputError, match="rate negative"):
        peak_on_flat(-100).at(s=-50, b=100).generate(1000, rng=rng)


@pytest.mark.parametrize("normalised", [False, True])
def test_a_fraction_that_makes_the_density_negative_fails(normalised):
    def density(x, f):
        return f * stats.norm.pdf(x, 5, 0.3) + (1 - f) / 10

    with pytest.warns(fs.FitWarning, match="density"):
        fs.fit(fs.Model(density, [(0, 10)], {"f": 0.1}, normalised=normalised), SIDEBANDS)


@pytest.mark.parametrize("a", [0.03, 0.1, 0.5])
def test_a_pole_gives_the_closed_form(a, rng):
    model = fs.Model(lambda x, a: x ** (a - 1), [(0, 1)], {"a": 0.7})
    x = model.at(a=a).generate(5000, rng=rng)
    assert stats.kstest(x**a, "uniform").pvalue > 1e-4
    fit, best = fs.fit(model, x), -1 / np.log(x).mean()
    error = best / len(x) ** 0.5
    assert (fit.values["a"], fit.errors["a"]) == pytest.approx((best, error), abs=0.05 * error)


def test_a_pole_where_digits_run_out_is_refused(rng):
    model = fs.Model(lambda x, a: (1 - x) ** (a - 1), [(0, 1)], {"a": 0.1})
    with pytest.raises(fs.InputError, match="pole"):
        model.generate(5000, rng=rng)
    with pytest.warns(fs.FitWarning, match="pole"):
        fs.fit(model, 1 - rng.uniform(0.03, 1, 5000) ** 10)


def test_a_large_error_is_not_at_a_limit():
    x = stats.truncexpon(0.1, scale=10).ppf((np.arange(30) + 0.5) / 30)
    fit = fs.fit(
        fs.Model(fit_models.falling, [(0, 1)], {"tau": 1}, limits={"tau": (0.02, None)}), x
    )
    assert fit.errors["tau"] > 2 * fit.values["tau"]
    assert fit.at_limit == ()
    assert "limit" not in repr(fit)


def test_a_minuit_objects_constraint_is_never_dropped(rng):
    x, model = rng.normal(size=300), fs.Model(stats.norm(0, 1))
    plain = cost.UnbinnedNLL(x, norm.pdf)

    def fitted(function):
        minuit = Minuit(function, loc=0, scale=1)
        minuit.limits["scale"] = (0, None)
        return minuit.migrad()

    for function in (plain, lambda loc, scale: plain(loc, scale)):
        assert fs.fit(model, x, start=fitted(function)).values["loc"] == pytest.approx(
            x.mean(), abs=1e-3
        )
    for function in (
        plain + cost.NormalConstraint("loc", 0, 1),
        lambda loc, scale: plain(loc, scale) + (loc / 0.03) ** 2,
    ):
        with pytest.raises(fs.InputError, match="constraint"):
            fs.fit(model, x, start=fitted(function))
        with pytest.raises(fs.InputError, match="constraint"):
            fs.gof_test(x, model, minuit=fitted(function))


@pytest.mark.parametrize("bins", [None, 100])
@pytest.mark.parametrize("reach", [1.0, 0.5])
def test_errors_allow_for_heavy_events_that_missed_the_peak(reach, bins, rng):
    pulls = [fits.heavy_pull(reach, bins, rng) for _ in range(30)]
    assert 0.5 < np.sqrt(np.mean(np.square(pulls))) < 1.4


@pytest.mark.parametrize(
    ("law", "events", "expected"),
    [
        (stats.expon(scale=2), [1.3], {"scale": (1.3, 1.3)}),
        (stats.expon(scale=1), [1.0] * 25, {"scale": (1, 0.2)}),
        (stats.poisson(2), [3, 3, 3], {"mu": (3, 1)}),
        (stats.norm(0, 2), [1.0, 2.0] * 25, {"loc": (1.5, 0.5 / 50**0.5), "scale": (0.5, 0.05)}),
    ],
)
def test_events_that_have_no_slope_at_the_minimum(law, events, expected):
    fit = fs.fit(law, events)
    for name, pair in expected.items():
        assert (fit.values[name], fit.errors[name]) == pytest.approx(pair, rel=0.02)


def test_a_floating_edge_gives_no_false_errors(rng):
    model = fs.Model(lambda x, end: np.sqrt((end - x).clip(0)), [(0, 2)], {"end": 1.2})
    with pytest.warns(fs.FitWarning):
        found = [fs.fit(model, 1 - rng.random(500) ** (2 / 3)) for _ in range(10)]
    assert any("end moves an edge" in str(fit.problems) for fit in found)
    assert all(abs(fit.values["end"] - 1) < 4 * fit.errors["end"] for fit in found if fit.valid)


def test_a_phase_goes_round_its_limits(rng):
    turn = (-np.pi, np.pi)
    model = fs.Model(lambda x, p: 1 + 0.3 * np.cos(x - p), [turn], {"p": 2.5}, limits={"p": turn})
    fit = fs.fit(model, model.at(p=-2.6).generate(5000, rng=rng))
    assert fit.values["p"] == pytest.approx(-2.6, abs=4 * fit.errors["p"])


@pytest.mark.parametrize("is_binned", [False, True])
def test_a_polynomial_that_could_go_negative_has_no_edge(is_binned, rng):
    pulls = [fit_shapes.pulls("raw polynomial", 1e3, is_binned, rng) for _ in range(30)]
    assert np.isfinite(pulls).all()
