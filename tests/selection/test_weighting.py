import pickle

import numpy as np
import pytest
from scipy import integrate, stats
from sweights import SWeight

import fivesigma as fs
from fivesigma.twosample.design import choose_design
from validation import fit_models

SIGNAL, BACKGROUND = fit_models.peak().pdf, fit_models.slope().pdf
GRID = np.linspace(0, 1, 2001)


@pytest.mark.parametrize("ratio", [0.01, 1, 50])
def test_weights_are_the_lectures_and_average_one_and_zero(ratio):
    weights = fs.barlow_weights(GRID, SIGNAL, BACKGROUND, ratio, domain=(0, 1))
    means = [integrate.simpson(weights * pdf(GRID), x=GRID) for pdf in (SIGNAL, BACKGROUND)]
    assert means == pytest.approx([1, 0], abs=1e-6)
    share = BACKGROUND(GRID) / (ratio * SIGNAL(GRID) + BACKGROUND(GRID))
    b, c = (integrate.simpson(share * pdf(GRID), x=GRID) for pdf in (BACKGROUND, SIGNAL))
    assert weights == pytest.approx((share - b) / (c - b), abs=1e-5)


def test_at_the_true_ratio_the_yield_is_as_good_as_the_fits(rng):
    model = fit_models.spectrum(5000, 20_000)
    x = model.generate(rng=rng)
    fit = fs.fit(model, x, fixed=["mu", "width", "tau"])
    best, fitted, poor = (
        fs.weighted_yield(fs.barlow_weights(x, SIGNAL, BACKGROUND, r, domain=(0, 1)))
        for r in (0.25, None, 30)
    )
    assert best.error == pytest.approx(fit.errors["n_s"], rel=0.01)
    assert fitted == pytest.approx(fit.values["n_s"], abs=0.02 * best.error)
    assert poor.error > 1.05 * best.error


def test_floated_shapes_enter_the_yields_error(rng):
    x = fit_models.spectrum(2000, 20_000).generate(rng=rng)
    fit = fs.fit(fit_models.spectrum(2000, 20_000), x)
    weights = fs.barlow_weights(x, fit)
    assert fs.weighted_yield(weights).error == pytest.approx(fit.errors["n_s"], rel=0.02)
    assert np.linalg.norm(weights) < 0.93 * fit.errors["n_s"]
    assert weights + fs.barlow_weights(x, fit, component="n_b") == pytest.approx(1, abs=1e-5)
    whole = fs.weighted_histogram(x, weights, [0, 1])
    assert whole.errors[0] == pytest.approx(fs.weighted_yield(weights).error)


def test_the_upsilon_weights_agree_with_sweights(data):
    x, limits = fs.read(data / "cms/upsilon.csv", columns="M").values[:, 0], (9, 9.7)
    peak = fs.Model(stats.norm(9.45, 0.08), [limits])
    slope = fs.Model(lambda m, k: np.exp(-k * m), [limits], {"k": 0.3})
    fit = fs.fit(fs.Sum({"s": peak, "b": slope}), x)
    pdfs = [fit.model.at(s=s, b=1 - s).pdf for s in (1, 0)]
    theirs = SWeight(
        x, pdfs, [fit.values["s"], fit.values["b"]], (limits,), method="integration", checks=False
    )
    assert np.asarray(fs.barlow_weights(x, fit)) == pytest.approx(theirs.get_weight(0, x), abs=1e-4)


def test_control_samples_mend_wrong_densities_and_add_their_error(rng):
    signal, background = (
        model.generate(20_000, rng=rng) for model in (fit_models.peak(), fit_models.slope())
    )
    wrong = (stats.norm(0.48, 0.1), stats.uniform(), 1.0)
    options = {"domain": (0, 1), "signal_sample": signal, "background_sample": background}
    assert [
        fs.barlow_weights(x, *wrong, **options).mean() for x in (signal, background)
    ] == pytest.approx([1, 0], abs=1e-9)
    weights = fs.barlow_weights(background, *wrong, **options)
    assert fs.weighted_yield(weights).error == pytest.approx(
        2**0.5 * np.linalg.norm(weights), rel=0.02
    )


def test_hit_counts_as_the_discriminator():
    hits, laws = np.arange(40), (stats.poisson(6), stats.poisson(1))
    weights = fs.barlow_weights(hits, *laws, 0.2)
    assert [weights @ law.pmf(hits) for law in laws] == pytest.approx([1, 0], abs=1e-9)


def fitted_weights(rng):
    model = fit_models.spectrum(1000, 3000)
    mass = np.append(
        fit_models.peak().generate(1000, rng=rng), fit_models.slope().generate(3000, rng=rng)
    )
    y = np.append(rng.normal(size=1000), rng.normal(4, size=3000))
    return mass, y, fs.barlow_weights(mass, fs.fit(model, mass))


def test_the_fit_is_remembered_through_ordinary_handling(rng):
    _, y, weights = fitted_weights(rng)
    rows = y < 5
    for kept in (
        weights[rows],
        2 * weights.copy()[rows],
        pickle.loads(pickle.dumps(weights))[rows],
    ):
        result = fs.ks_test(
            fs.Sample(y[rows], weights=kept), rng.normal(size=500), method=fs.Multiplier(9)
        )
        assert any("floated" in note for note in result.notes)


def test_a_flip_passes_through_the_fit_as_a_refit_would(rng):
    """Giving some events twice their weight, and others none, is to first order a sign flip."""
    mass, y, weights = fitted_weights(rng)
    a, b = fs.Sample(y, weights=weights), fs.Sample(rng.normal(size=10))
    design, signs = choose_design(a, b, None, None, False), rng.choice([1, -1], 4010)
    again = fs.fit(fit_models.spectrum(1000, 3000), fs.Sample(mass, weights=1 + signs[:4000]))
    moved = np.asarray(fs.barlow_weights(mass, again)) * 1.0
    expected = np.average(y, weights=moved) - np.average(y, weights=weights)
    taken = design.influence.taken(signs[:, None].astype(float))[:4000, 0]
    assert -(2**0.5) * taken @ y == pytest.approx(expected, abs=0.3 * abs(expected) + 0.01)


@pytest.mark.parametrize("test", [fs.energy_test, fs.cvm_test, fs.chi2_test])
def test_floated_shapes_widen_draws_and_spectrum_alike(test, rng):
    _, y, weights = fitted_weights(rng)
    options = {"kernel": fs.kernels.Gaussian(1.0)} if test is fs.energy_test else {}
    b = rng.normal(size=4000)
    drawn, spectral, plain = (
        test(fs.Sample(y, weights=w), b, method=method, rng=1, **options).null_distribution
        for w, method in (
            (weights, fs.Multiplier(3000)),
            (weights, fs.Asymptotic()),
            (np.asarray(weights), fs.Multiplier(3000)),
        )
    )
    assert np.std(drawn) > np.std(plain)
    assert np.mean(drawn) == pytest.approx(np.mean(spectral), abs=0.15 * np.std(drawn))
    assert np.std(drawn) == pytest.approx(np.std(spectral), rel=0.25)


def test_independence_within_each_kind_is_what_is_tested(rng):
    mass, y, weights = fitted_weights(rng)
    assert fs.independence_test(mass, y, weights).sigma < 3.7
    assert fs.independence_test(mass, y + mass * (np.arange(4000) >= 1000), weights).sigma > 5
    assert (
        fs.independence_test(mass, y + 12 * (mass - 0.5) * (np.arange(4000) < 1000), weights).sigma
        > 4
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([0.5], SIGNAL, SIGNAL, 1), "too alike"),
        (([2.0], SIGNAL, BACKGROUND, 1), "no density allows"),
        (([0.5], SIGNAL, BACKGROUND, -1), "positive"),
        (([0.5], SIGNAL), "give signal_pdf and"),
    ],
)
def test_bad_input_names_the_cause(arguments, message):
    with pytest.raises(fs.InputError, match=message):
        fs.barlow_weights(*arguments, domain=(0, 1))


@pytest.mark.parametrize("bins", [None, 10])
def test_a_fit_of_weighted_events_allows_for_the_floated_shapes(bins, rng):
    spectrum = fit_models.spectrum(1000, 4000)
    mass = spectrum.generate(rng=rng)
    first = fs.fit(spectrum, mass)
    weights, y = fs.barlow_weights(mass, first), rng.random(len(mass))
    flat = fs.Sum({"n": fs.Model(lambda y: 1.0, [(0, 1)])})
    kept, lost = (
        fs.fit(flat, fs.Sample(y, weights=w), bins=bins) for w in (weights, np.array(weights))
    )
    assert kept.errors["n"] == pytest.approx(first.errors["n_s"], rel=0.03)
    assert lost.errors["n"] < 0.95 * kept.errors["n"]
