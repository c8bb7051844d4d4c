import itertools

import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from fivesigma.kernels import Gaussian, Log
from fivesigma.twosample.damping import damped
from tests import reference
from validation import models


@pytest.mark.parametrize("engine", ["dense", "fourier", "landmark"])
@pytest.mark.parametrize("grouped", [False, True])
def test_the_statistic_against_the_definition(engine, grouped, rng):
    a, b = rng.normal(size=(2, 300, 2))
    weights = rng.choice([-1.0, 1.0], (2, 300), p=[0.2, 0.8])
    ids = np.arange(600) // (3 if grouped else 1)
    terms = reference.weighted_form(a, b, *weights, Gaussian(1), ids)
    first, second = (
        fs.Sample(x, weights=w, groups=g)
        for x, w, g in zip((a, b), weights, np.split(ids, 2), strict=True)
    )
    result = fs.energy_test(
        first,
        second,
        kernel=Gaussian(1),
        scale=None,
        engine=engine,
        method=fs.Multiplier(2000),
        rng=1,
    )
    membership = np.equal.outer(ids, np.unique(ids))
    deviation = np.sqrt(2) * np.linalg.norm(membership.T @ terms @ membership)
    assert abs(result.statistic - terms.sum()) < (0.1 if engine == "landmark" else 0.01) * deviation
    assert result.null_distribution.std() == pytest.approx(deviation, rel=0.12)


def test_enumerated_flips_against_the_definition(rng):
    a, b, weights = rng.normal(size=(5, 2)), rng.normal(size=(5, 2)), rng.uniform(1, 2, 5)
    terms = reference.weighted_form(a, b, np.ones(5), weights, Log())
    signs = np.array(list(itertools.product((-1, 1), repeat=10)))
    result = fs.energy_test(a, fs.Sample(b, weights=weights), kernel=Log(), scale=None)
    assert (result.null, result.method) == ("multiplier", "exact")
    assert np.sort(result.null_distribution) == pytest.approx(
        np.sort(((signs @ terms) * signs).sum(1))
    )


@pytest.mark.parametrize("factor", [1e-30, 7.0, 1e30])
def test_the_weights_unit_does_not_matter(factor, rng):
    a, b = models.reweighted(rng, shift=1.0, n=200)
    plain, scaled = (
        fs.energy_test(a, fs.Sample(b, weights=b.weights * f), rng=1) for f in (1, factor)
    )
    assert (scaled.statistic, scaled.pvalue) == pytest.approx(
        (plain.statistic, plain.pvalue), rel=1e-4
    )
    assert scaled.effective_n_b == pytest.approx(b.weights.sum() ** 2 / (b.weights**2).sum())


def test_the_null_follows_the_input(rng):
    a, b = rng.normal(size=(2, 60))
    pairs, weights = np.arange(60) // 2, rng.random(60)

    def null(first, second, **options):
        return fs.energy_test(fs.Sample(a, **first), fs.Sample(b, **second), **options).null

    assert null({}, {"weights": np.full(60, 0.3)}) == "permutation"
    assert null({}, {"weights": weights}) == "multiplier"
    assert null({"weights": weights}, {"weights": weights}, exchangeable=True) == "permutation"
    assert null({"groups": pairs}, {"groups": pairs + 30}) == "permutation"
    assert null({"groups": pairs}, {}) == "multiplier"
    assert null({"groups": pairs}, {"groups": pairs}) == "multiplier"
    assert null({"groups": pairs}, {"groups": pairs}, method=fs.Permutation()) == "permutation"


def test_listing_every_event_twice_changes_nothing_with_groups(rng):
    a, b = rng.normal(size=(6, 2)), rng.normal(0.5, 1, size=(7, 2))
    twice = [
        fs.Sample(np.repeat(x, 2, 0), groups=np.arange(2 * len(x)) // 2 + 9 * k)
        for k, x in enumerate((a, b))
    ]
    assert fs.energy_test(*twice, kernel=Log()).pvalue == fs.energy_test(a, b, kernel=Log()).pvalue


def test_damping_finds_the_propensity_and_leaves_noise_alone(rng):
    points, ones = rng.normal(size=(2, 2000)), np.ones(1000)
    weights = np.exp(points[0] - 0.5)
    first, _ = damped(points, (ones, weights[1000:]))
    inside = weights[:1000] < weights[1000:].max()
    product = first * (1 + weights[:1000] / weights[1000:].mean())
    assert product[inside] == pytest.approx(2, rel=2e-3)
    assert damped(points, (ones, rng.lognormal(size=1000))) is None


@pytest.mark.parametrize(
    "model",
    [
        models.negative_weights,
        lambda rng: models.reweighted(rng, 0.6, n=200),
        models.sidebands,
        models.candidates,
    ],
)
def test_true_nulls_are_rejected_at_the_stated_rate(model, rng):
    options = {"kernel": Gaussian(0.7), "method": fs.Multiplier(99), "rng": rng}
    rejected = sum(fs.energy_test(*model(rng), **options).pvalue <= 0.1 for _ in range(400))
    assert stats.binomtest(rejected, 400, 0.1).pvalue > 1e-3


def test_weights_decide_the_answer(rng):
    a, b = rng.normal(size=(2, 3000))
    assert fs.energy_test(a, fs.Sample(b, weights=np.exp(0.3 * b)), rng=1).sigma > 5


def test_sidebands_cancel_a_linear_background():
    mass = np.sqrt(np.linspace(0, 1, 200_001))
    options = {"signal": (0.4, 0.5), "sidebands": [(0.1, 0.15), (0.6, 0.9)]}
    sample = fs.subtract_sidebands({"m": mass, "x": mass}, "m", **options)
    assert sample.columns == ("x",)
    assert abs(sample.weights.sum()) < 5
    assert set(fs.subtract_sidebands(mass, mass, factor=0.5, **options).weights) == {1, -0.5}
    with pytest.raises(fs.InputError, match="do not overlap"):
        fs.subtract_sidebands(mass, mass, signal=(0.4, 0.5), sidebands=[(0.45, 0.6)])
