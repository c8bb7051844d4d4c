import numpy as np
import pytest
from numba_stats import crystalball, norm
from scipy import integrate, stats

import fivesigma as fs
from fivesigma.datasets import toy_dalitz
from validation import fit_models

UNLIKELY = 1e-4


def disc():
    return fs.Region([(-1, 1), (-1, 1)], lambda x: (x**2).sum(axis=1) < 1)


@pytest.mark.parametrize(
    ("law", "limits"),
    [
        (stats.expon(scale=0.1), (0, 3)),
        (stats.norm(91, 0.002), (60, 120)),
        (stats.cauchy(3, 1e-4), (0, 10)),
        (stats.gamma(0.5), (0, 4)),
        (stats.laplace(0.3137), (-2, 2)),
        (stats.expon(scale=1.5e-12), (0, np.inf)),
        (stats.norm(5279, 12), (-np.inf, np.inf)),
    ],
)
def test_one_variable_matches_scipy(law, limits, rng):
    model = fs.Model(lambda x: 7 * law.pdf(x), [limits])
    low, high = law.cdf(limits)
    levels = np.linspace(0.001, 0.999, 41)
    x = law.ppf(low + levels * (high - low))
    assert model.pdf(x) == pytest.approx(law.pdf(x) / (high - low), rel=2e-5)
    assert model.cdf(x) == pytest.approx(levels, abs=2e-5)
    assert model.sf(x) == pytest.approx(1 - levels, abs=2e-5)
    assert stats.kstest(model.generate(20_000, rng=rng), model.cdf).pvalue > UNLIKELY


def test_a_peak_between_all_grid_points_is_found_from_its_parameter(rng):
    def density(x, mu):
        return 1 + 1e7 * stats.norm.pdf((x - mu) * 1e7)

    x = fs.Model(density, [(0, 1)], {"mu": 0.123456}).generate(10_000, rng=rng)
    assert np.mean(np.abs(x - 0.123456) < 1e-6) == pytest.approx(0.5, abs=0.02)


def test_a_narrow_spot_in_a_plane_gets_its_share(rng):
    spot = stats.multivariate_normal([0.31, 0.77], 1e-6)
    x = fs.Model(lambda x: 3 + spot.pdf(x), [(0, 1), (0, 1)]).generate(20_000, rng=rng)
    assert np.mean(np.hypot(*(x - spot.mean).T) < 0.006) == pytest.approx(0.25, abs=0.012)


def test_a_region_is_integrated_and_filled(rng):
    model = fs.Model(lambda x: 1 + x[:, 0] ** 2, disc())
    assert model.pdf([[0, 0], [1, 1]]) == pytest.approx([1 / (1.25 * np.pi), 0], rel=3e-4)
    squares = (model.generate(50_000, rng=rng) ** 2).sum(axis=1)
    assert stats.kstest(squares, lambda s: (s + s * s / 4) / 1.25).pvalue > UNLIKELY


def test_five_dimensions(rng):
    model = fs.Model(lambda x: np.exp(-0.5 * (x**2).sum(axis=1)), [(-5, 5)] * 5)
    assert model.pdf(np.zeros(5)) == pytest.approx((2 * np.pi) ** -2.5, rel=3e-3)
    squares = (model.generate(20_000, rng=rng) ** 2).sum(axis=1)
    assert stats.kstest(squares, stats.chi2(5).cdf).pvalue > UNLIKELY


def test_the_dalitz_plot_of_unequal_masses_has_the_area_of_its_chords():
    def chord(s):
        own, other = (s + 0.494**2 - 0.14**2) / (2 * s**0.5), (1.87**2 - s - 0.14**2) / (2 * s**0.5)
        return 4 * np.sqrt((own**2 - 0.494**2) * (other**2 - 0.14**2))

    area = integrate.quad(chord, (0.494 + 0.14) ** 2, (1.87 - 0.14) ** 2)[0]
    model = fs.Model(lambda x: 1.0, fs.DalitzPlot(1.87, (0.494, 0.14, 0.14)))
    assert model.pdf([1.5, 1.5]) == pytest.approx(1 / area, rel=1e-6)


def test_the_dalitz_model_is_that_of_the_toy_events(rng):
    model, events = fs.datasets.dalitz_model(), fs.datasets.dalitz(50_000, rng=rng)
    ratios = model.pdf(events.values[:100, :2]) / toy_dalitz.density(*events.values[:100, :2].T)
    assert ratios == pytest.approx(ratios[0])
    assert fs.chi2_test(events.values[:, :2], model.generate(50_000, rng=rng), bins=200).sigma < 3.7


def test_distributions_are_taken_as_they_are():
    x = np.array([0.5, 1.0])
    expected = stats.truncnorm(-0.5, 1, 1, 2).pdf(x)
    for density, params in (
        (stats.norm(1, 2), None),
        (stats.norm, {"loc": 1, "scale": 2}),
        (norm, {"loc": 1, "scale": 2}),
    ):
        assert fs.Model(density, [(0, 3)], params).pdf(x) == pytest.approx(expected)
        assert fs.Model(density, params=params).sf(x) == pytest.approx(stats.norm(1, 2).sf(x))
    ball = fs.Model(crystalball, [(-8, 4)], {"beta": 1, "m": 3, "loc": 0, "scale": 1})
    assert ball.cdf([-8, 4]) == pytest.approx([0, 1])


def test_a_sum_has_poisson_yields_and_may_have_a_negative_one(rng):
    model = fit_models.spectrum(30, 70)
    counts = [len(model.generate(rng=rng)) for _ in range(300)]
    assert (np.mean(counts), np.std(counts)) == pytest.approx((100, 10), abs=2.3)
    parts = {"n_s": fit_models.peak(), "n_b": fit_models.slope()}
    dip = fs.Sum(parts, {"n_s": -5, "n_b": 100}, limits={"n_s": (None, None)})
    assert stats.kstest(dip.generate(50_000, rng=rng), dip.cdf).pvalue > UNLIKELY


def test_the_users_generator_is_used_and_cut_to_the_domain():
    model = fs.Model(
        lambda x, top: 1.0,
        [(0, 1)],
        {"top": 2},
        generate=lambda n, rng, top: rng.choice([0.25, top], n),
    )
    assert model.generate(100, rng=1).tolist() == [0.25] * 100


def test_a_clash_of_names_is_an_error_until_renamed():
    peak, slope = (fs.Model(law, [(0, 5)]) for law in (stats.norm(2, 0.1), stats.expon(scale=3)))
    with pytest.raises(fs.InputError, match="renamed"):
        fs.Sum({"s": peak, "b": slope})
    assert fs.Sum({"s": peak, "b": slope.renamed(scale="tau")}).names == (
        "s",
        "b",
        "loc",
        "scale",
        "tau",
    )


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: fs.Model(lambda x: x), "needs a domain"),
        (lambda: fs.Model(lambda x: x, [(-1, 1)]), "negative or NaN"),
        (lambda: fs.Model(lambda x: x[:3], [(0, 1)]), "returned shape"),
        (lambda: fs.Model(lambda x, tau: x, [(0, 1)], {"t": 1}), "name each"),
        (lambda: fs.Model(lambda x: 0 * x, [(0, 1)]), "integrates to 0"),
        (lambda: fs.Model(lambda x: x, [(0, 1)], normalised=True), "integrates to 0.5"),
        (lambda: fs.Model(stats.vonmises(2), [(-np.inf, np.inf)]), "one turn"),
        (lambda: fs.Model(stats.rv_discrete(values=([0.5, 1], [0.5, 0.5]))), "whole numbers"),
        (lambda: fs.Box([(1, 0)]), "low, high"),
        (lambda: fit_models.slope().at(tau=-1), "outside its limits"),
        (lambda: fit_models.slope().at(t=1), "no parameter 't'"),
    ],
)
def test_bad_models_name_the_cause(make, message):
    with pytest.raises(fs.InputError, match=message):
        make()


def test_annotations_need_not_be_importable():
    def density(x: NotImported, tau: float):  # noqa: F821
        return np.exp(-x / tau)

    assert fs.Model(density, [(0, 5)], {"tau": 1.0}).names == ("tau",)
