import itertools
import math

import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from validation.models import hypergeometric_tail

TESTS = {"ks": fs.ks_test, "cvm": fs.cvm_test, "ad": fs.ad_test, "watson": fs.watson_test}


def definition(name, x, y):
    pooled = np.concatenate([x, y])
    first, second, both = ((sample[:, None] <= pooled).mean(axis=0) for sample in (x, y, pooled))
    gaps, gain = first - second, len(x) * len(y) / len(pooled) ** 2
    # Tied events cross their step evenly.
    ordered = np.sort(pooled)
    lower, upper = (np.searchsorted(ordered, ordered, side) for side in ("left", "right"))
    before, after = (
        (op(x[:, None], ordered).mean(0) - op(y[:, None], ordered).mean(0))
        for op in (np.less, np.less_equal)
    )
    crossing = before + (after - before) * (np.arange(len(pooled)) + 1 - lower) / (upper - lower)
    return {
        "ks": np.abs(gaps).max(),
        "cvm": gain * (crossing**2).sum(),
        "ad": gain * (gaps[both < 1] ** 2 / (both * (1 - both))[both < 1]).sum(),
        "watson": gain * ((crossing - crossing.mean()) ** 2).sum(),
    }[name]


def test_against_r(data):
    mass, phi = fs.read(data / "cms/zmumu.csv", columns=["M", "phi1"]).values[:1000].T
    assert fs.ks_test(mass[:400], mass[400:]).statistic == pytest.approx(0.0391666666667)
    anderson = fs.ad_test(mass[:400], mass[400:], rng=1)
    assert anderson.statistic == pytest.approx(0.37375, abs=1e-5)
    assert anderson.pvalue == pytest.approx(0.875, abs=0.003)
    assert fs.watson_test(phi[:400], phi[400:]).statistic == pytest.approx(0.0251861625, rel=1e-6)


@pytest.mark.parametrize(("n", "m", "shift"), [(9, 14, 0.5), (400, 600, 0.15), (700, 90, 1.2)])
def test_kolmogorov_smirnov_is_scipys_exact_test(n, m, shift, rng):
    x, y = rng.normal(size=n), rng.normal(shift, 1, m)
    result, expected = fs.ks_test(x, y), stats.ks_2samp(x, y, method="exact")
    assert (result.statistic, result.pvalue) == pytest.approx(expected[:2], rel=1e-9, abs=0)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_large_samples_against_scipy(rng):
    x, y = rng.normal(size=60_000), rng.normal(0.012, 1, 50_000)
    for test, peer in ((fs.ks_test, stats.ks_2samp), (fs.cvm_test, stats.cramervonmises_2samp)):
        result, expected = test(x, y, rng=1), peer(x, y)
        assert result.method == "asymptotic"
        assert result.statistic == pytest.approx(expected.statistic, rel=1e-6)
        assert result.pvalue == pytest.approx(expected.pvalue, rel=0.02)
    standardised = (fs.ad_test(x, y).statistic - 1) / math.sqrt(2 * (math.pi**2 - 9) / 3)
    assert standardised == pytest.approx(
        stats.anderson_ksamp([x, y], midrank=False).statistic, abs=1e-3
    )


@pytest.mark.parametrize("name", TESTS)
@pytest.mark.parametrize("ties", [False, True])
def test_enumeration_against_the_definition(name, ties, rng):
    pooled = rng.integers(5, size=11).astype(float) if ties else rng.random(11)
    masks = (np.isin(range(11), chosen) for chosen in itertools.combinations(range(11), 7))
    values = np.array([definition(name, pooled[mask], pooled[~mask]) for mask in masks])
    result = TESTS[name](pooled[:7], pooled[7:])
    assert result.statistic == pytest.approx(values[0])
    assert result.pvalue == pytest.approx(np.mean(values >= values[0] - 1e-12))


@pytest.mark.parametrize("name", TESTS)
def test_the_weighted_path_gives_the_same_statistic_for_unit_weights(name, rng):
    x, y = np.round(rng.random(80), 2), np.round(rng.random(50), 2)
    result = TESTS[name](x, y, method=fs.Multiplier(99))
    assert result.statistic == pytest.approx(definition(name, x, y))


def test_the_weighted_gap_is_that_of_repeated_events(rng):
    x, y, counts = rng.random(80), rng.random(50), rng.integers(1, 4, 50)
    result = fs.ks_test(x, fs.Sample(y, weights=counts))
    assert result.statistic == pytest.approx(definition("ks", x, np.repeat(y, counts)))
    assert result.effect_size == pytest.approx(result.statistic)


@pytest.mark.parametrize("name", ["cvm", "ad", "watson"])
@pytest.mark.parametrize("weighted", [False, True])
def test_the_asymptotic_null_against_draws(name, weighted, rng):
    x, y = rng.normal(size=3000), rng.normal(0.04, 1, 2000)
    x[:300] = y[:200] = 0.0
    y = fs.Sample(y, weights=rng.uniform(-0.2, 2, 2000)) if weighted else y
    drawn = TESTS[name](x, y, method=(fs.Multiplier if weighted else fs.Permutation)(20_000), rng=1)
    result = TESTS[name](x, y, rng=1)
    assert result.method == "asymptotic"
    assert abs(result.pvalue - drawn.pvalue) < 4 * drawn.pvalue_error


@pytest.mark.parametrize("name", TESTS)
def test_far_tails_with_ties_against_the_hypergeometric(name):
    x, y = (np.arange(80) < 50).astype(float), (np.arange(80) < 18).astype(float)
    result = TESTS[name](x, y, rng=1)
    exact = hypergeometric_tail(50, 18, 80, 80)
    assert abs(result.pvalue - exact) <= 4 * result.pvalue_error + 1e-9 * exact


def test_complete_separation_is_never_clipped():
    x = np.arange(50)
    assert fs.ks_test(x, x + 100).pvalue == pytest.approx(2 / math.comb(100, 50), rel=1e-9, abs=0)
    result = fs.ad_test(x, x + 100, rng=1)
    assert (result.is_bound, round(result.sigma, 6)) == (True, 10)


def test_a_weighted_far_tail_of_kolmogorov_smirnov_is_a_bound(rng):
    y = fs.Sample(rng.normal(1, 1, 300), weights=rng.random(300))
    assert fs.ks_test(rng.normal(size=300), y, rng=1).is_bound


@pytest.mark.parametrize("name", TESTS)
def test_ties_count(name):
    assert TESTS[name]([1, 1, 1, 1], [1, 1, 1, 9]).pvalue == 1
    assert TESTS[name](np.ones(500), np.ones(400)).pvalue == 1
    assert TESTS[name]([1] * 5, [2] * 5).pvalue == pytest.approx(2 / 252)


def test_watson_ignores_where_the_circle_is_cut(rng):
    x, y = rng.vonmises(0, 1, size=(2, 200))
    value = fs.watson_test(x, y).statistic
    assert fs.watson_test(x + 2, y + 2 + 2 * np.pi).statistic == pytest.approx(value)
    assert fs.watson_test(np.degrees(x), np.degrees(y), period=360).statistic == pytest.approx(
        value
    )
    with pytest.raises(fs.InputError, match="period=360"):
        fs.watson_test(np.degrees(x), np.degrees(y))


def test_several_variables_are_refused():
    with pytest.raises(fs.InputError, match="takes one variable"):
        fs.ks_test(np.eye(3), np.eye(3))


def test_discrete_angles_stay_tied_across_the_cut(rng):
    x, y = (30.0 * rng.integers(low, low + 12, 3000) for low in (-6, 0))
    assert fs.watson_test(np.radians(x), np.radians(y)).statistic == pytest.approx(
        fs.watson_test(x, y, period=360).statistic
    )


@pytest.mark.parametrize("test", [fs.ks_test, fs.ad_test, fs.knn_test])
def test_a_few_events_far_from_much_weighted_simulation_are_seen(test, rng):
    simulated = fs.Sample(rng.normal(size=5000), weights=rng.uniform(0.5, 1.5, 5000))
    assert test(rng.normal(10, 1, 30), simulated, method=fs.Multiplier(999), rng=1).pvalue <= 1e-3
