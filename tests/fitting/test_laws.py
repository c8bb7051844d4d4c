import pickle

import hist
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fivesigma as fs

needs_binomial = pytest.mark.skipif(not hasattr(stats, "Binomial"), reason="scipy 1.16 has it")


def test_scipys_new_classes_are_fitted_like_the_old(rng):
    x, model = rng.normal(1, 2, 1000), fs.Model(stats.Normal(mu=0, sigma=1))
    for fit in (
        fs.fit(pickle.loads(pickle.dumps(model)), x),
        fs.fit(stats.Normal, x, start={"mu": 0, "sigma": 1}),
        fs.fit(2 * stats.Normal() + 1, x),
    ):
        assert fit.theta == pytest.approx([x.mean(), x.std()], abs=1e-4)
    assert model.sf([10]) == pytest.approx(stats.norm.sf(10), rel=1e-9, abs=0)
    assert stats.kstest(model.at(mu=3).generate(2000, rng=rng) - 3, "norm").pvalue > 1e-4


def test_a_distribution_whose_parameters_have_no_names_is_not_fitted(rng):
    mixture = stats.Mixture([stats.Normal(), stats.Normal() + 3])
    with pytest.raises(fs.InputError, match="nothing would be fitted"):
        fs.fit(mixture, rng.normal(size=100))


@needs_binomial
def test_a_binomials_p_is_fitted_and_its_n_is_not(rng):
    k = rng.binomial(10, 0.3, 2000)
    p = k.mean() / 10
    for law in (stats.Binomial(n=10, p=0.5), stats.binom(10, 0.5)):
        fit = fs.fit(law, k, fixed="n")
        assert fit.values == pytest.approx({"p": p}, abs=1e-5)
        assert fit.errors["p"] == pytest.approx((p * (1 - p) / 20_000) ** 0.5, rel=1e-3)


def test_a_discrete_model_gives_integers_and_may_be_cut_off(rng):
    model = fs.Model(stats.poisson(2), [(1, 30)])
    k = model.generate(5000, rng=rng)
    assert set(k) <= set(range(1, 31))
    assert model.cdf([1]) == pytest.approx(model.pdf([1]))
    assert model.pdf([1]) == pytest.approx(2 / (np.e**2 - 1))
    mu = fs.fit(model, k).values["mu"]
    assert mu / -np.expm1(-mu) == pytest.approx(k.mean(), abs=1e-4)
    with pytest.raises(fs.InputError, match="not whole numbers"):
        fs.fit(model, k + 0.25)


@pytest.mark.parametrize("test", ["chi2", "ad"])
def test_counts_are_tested_against_a_discrete_law(test, rng):
    k, narrow = rng.poisson(3, 3000), rng.binomial(10, 0.3, 3000)
    for model in (stats.poisson(3), fs.fit(stats.poisson, k)):
        assert fs.gof_test(k, model, test=test, rng=rng).pvalue > 1e-3
    assert fs.gof_test(narrow, fs.fit(stats.poisson, narrow), test=test, rng=rng).sigma > 5
    listed = stats.rv_discrete(values=([1, 2, 5], [0.2, 0.3, 0.5]))
    assert (
        fs.gof_test(listed.rvs(size=600, random_state=rng), listed, test=test, rng=rng).pvalue
        > 1e-3
    )


@pytest.mark.parametrize(
    "filled",
    [
        lambda k: np.histogram(k, np.arange(8)),
        lambda k: (np.bincount(k)[:7], np.arange(8)),
        lambda k: np.histogram(k, 30),
        lambda k: hist.Hist.new.Int(0, 8).Double().fill(k),
        lambda k: hist.Hist.new.IntCat([], growth=True).Double().fill(k),
        lambda k: hist.Hist.new.IntCat([3, 1, 2, 5, 4]).Double().fill(k),
    ],
    ids=["closed", "open", "fine", "Integer", "growing IntCategory", "IntCategory"],
)
def test_histograms_of_integers(filled, rng):
    counts = filled(rng.poisson(3.2, 50_000))
    fit = fs.fit(stats.poisson(1), counts)
    assert fit.values["mu"] == pytest.approx(3.2, abs=4 * fit.errors["mu"])
    for model in (fit, stats.poisson(3.2)):
        assert fs.gof_test(counts, model, rng=rng).pvalue > 1e-4


def test_categories_that_are_no_range_of_values_are_refused():
    for counts, message in (
        (hist.Hist.new.IntCat([1, 3]).Double().fill([1, 2, 3]), "lacks 2"),
        (hist.Hist.new.StrCat(["ee", "mm"]).Double().fill(["ee"]), "categories"),
    ):
        with pytest.raises(fs.InputError, match=message):
            fs.fit(stats.poisson(1), counts)


@pytest.mark.parametrize("low", [-np.pi, 0])
def test_von_mises_is_normalised_over_one_turn(low, rng):
    angles = (rng.vonmises(2.8, 2, 2000) - low) % (2 * np.pi) + low
    kappa, loc, _ = stats.vonmises.fit(angles, fscale=1)
    assert fs.fit(stats.vonmises(1, 2), angles).theta == pytest.approx([kappa, loc], abs=1e-3)
    assert fs.gof_test(angles, stats.vonmises(2, 2.8), test="ks", rng=rng).pvalue > 1e-3


def test_named_variables_are_taken_by_name(rng):
    model = fs.Model(lambda x, c: x[:, 0] + c * x[:, 1] ** 2, {"a": (0, 1), "b": (0, 2)}, {"c": 2})
    table = pd.DataFrame({"b": [0.9], "other": [7], "a": [0.2]})
    assert model.pdf(table) == model.pdf([[0.2, 0.9]])
    a, b = model.generate(20_000, rng=rng).T
    swapped = hist.Hist.new.Reg(8, 0, 2, name="b").Reg(5, 0, 1, name="a").Double().fill(a=a, b=b)
    straight = np.histogramdd([a, b], (5, 8), model.domain.limits)
    assert fs.fit(model, swapped).values == pytest.approx(fs.fit(model, straight).values)
