import hist
import numpy as np
import pytest
import uproot
from scipy import stats

import fivesigma as fs
from fivesigma.core import histograms
from validation.models import hypergeometric_tail, reweighted

EDGES = np.linspace(0, 1, 9)


def histogram(x, weights=None):
    return hist.Hist.new.Var(EDGES).Weight().fill(x, weight=weights)


def test_against_scipys_contingency_table(rng):
    a, b = rng.random((3000, 2)), rng.random((5000, 2)) ** 1.03
    table = np.array([np.histogramdd(x, [EDGES, EDGES[::2]])[0] for x in (a, b)])
    expected = stats.chi2_contingency(table.reshape(2, -1))
    result = fs.chi2_test(a, b, bins=[EDGES, EDGES[::2]], rng=1)
    assert (result.statistic, result.pvalue, result.ndf) == pytest.approx(expected[:3])
    adjusted = (table[0].ravel() - expected.expected_freq[0]) / np.sqrt(
        expected.expected_freq[0] * 5 / 8 * (1 - table.sum(axis=0).ravel() / 8000)
    )
    assert result.pulls == pytest.approx(adjusted.reshape(8, 4))
    assert fs.chi2_test(b, a, bins=[EDGES, EDGES[::2]]).pulls == pytest.approx(-result.pulls)


@pytest.mark.parametrize(
    ("dimensions", "bins", "count"), [(1, 10, 10), (3, 12, 12), (20, 7, 7), (2, (3, 4), 12)]
)
def test_equal_population_bins(dimensions, bins, count, rng):
    a, b = rng.lognormal(size=(2, 6000, dimensions))
    result = fs.chi2_test(a, b, bins=bins, rng=1)
    pooled = np.vstack([a, b])[:, None]
    inside = ((pooled >= result.bin_bounds[..., 0]) & (pooled <= result.bin_bounds[..., 1])).all(2)
    assert result.ndf == count - 1
    assert inside.sum(axis=0) == pytest.approx(12_000 / count, rel=0.1)


def test_an_empty_bin_is_dropped():
    x = [0.5] * 5 + [2.5] * 5
    result = fs.chi2_test(x, x, bins=[0, 1, 2, 3])
    assert (result.ndf, result.pvalue, np.isnan(result.pulls[1])) == (1, 1, True)
    assert fs.Result.from_json(result.to_json()).to_json() == result.to_json()


@pytest.mark.parametrize("test", [fs.chi2_test, fs.largest_pull_test])
def test_under_and_overflow_are_bins(test, rng, tmp_path):
    x, y = rng.uniform(-0.01, 1, 3000), rng.uniform(0, 1.5, 3000)
    wider = test(x, y, bins=[-1, *EDGES, 2], rng=1)
    with uproot.recreate(tmp_path / "h.root") as file:
        file["a"], file["b"] = histogram(x), histogram(y)
    with uproot.open(tmp_path / "h.root") as file:
        from_root = test(file["a"], file["b"], rng=1)
    for result in (test(x, y, bins=EDGES, rng=1), test(histogram(x), histogram(y)), from_root):
        assert (result.statistic, result.sigma > 5) == (pytest.approx(wider.statistic), True)
        assert result.pulls == pytest.approx(wider.pulls[1:-1])


def test_flow_bins_in_two_dimensions_and_on_one_side_only(rng):
    x, y = rng.random((2, 2, 2000))
    y[1, :500] += 1
    a, b = (
        hist.Hist.new.Reg(3, 0, 1).Reg(4, 0, 1, underflow=False).Double().fill(*z) for z in (x, y)
    )
    assert fs.chi2_test(a, b).sigma > 5
    assert fs.chi2_test(a, b).pulls.shape == (3, 4)
    assert fs.chi2_test(a.to_numpy(), b, rng=1).ndf == 11


def test_scaled_contents_are_not_taken_for_counts(rng, tmp_path):
    counts, other = np.histogram(rng.random(2000), EDGES)[0], histogram(rng.random(20_000))
    axis = hist.axis.Variable(EDGES)
    for scaled, sign in (
        ((10 * counts, EDGES), "multiples of 10"),
        (hist.Hist(axis, data=10 * counts), "multiples of 10"),
        (hist.Hist(axis, data=1.37 * counts), "not whole"),
    ):
        with pytest.raises(fs.InputError, match=sign):
            fs.chi2_test(scaled, other)
    contents = np.pad(np.rint(3.3 * counts), 1)
    root_axis = uproot.writing.identify.to_TAxis("xaxis", "", 8, 0.0, 1.0)
    with uproot.recreate(tmp_path / "h.root") as file:
        file["h"] = uproot.writing.identify.to_TH1x(
            "h", "", contents, 2000, 0, 0, 0, 0, None, root_axis
        )
    with uproot.open(tmp_path / "h.root") as file, pytest.raises(fs.InputError, match="2,000 entr"):
        fs.chi2_test(file["h"], other)


@pytest.mark.parametrize("test", [fs.chi2_test, fs.largest_pull_test])
def test_huge_histograms_with_sparse_tails(test, rng):
    edges = np.linspace(-7, 7, 57)
    shares = np.diff(stats.norm.cdf(edges))

    def filled(count):
        return rng.multinomial(count, shares / shares.sum()), edges

    pvalues = [test(filled(30_000_000), filled(1_000_000), rng=rng).pvalue for _ in range(200)]
    assert stats.kstest(pvalues, "uniform").pvalue > 1e-3
    small = filled(1_000_000)
    small[0][0] += 40
    assert test(filled(30_000_000), small, rng=1).sigma > 5


def test_sparse_bins_are_resampled(rng):
    assert fs.chi2_test(rng.random(30), rng.random(300), bins=60, rng=1).method != "asymptotic"


@pytest.mark.parametrize("test", [fs.chi2_test, fs.largest_pull_test])
def test_two_bins_give_the_hypergeometric_tail(test):
    a, b = np.arange(60) < 44, np.arange(60) < 16
    result, exact = test(a, b, bins=2, rng=1), hypergeometric_tail(44, 16, 60, 60)
    assert abs(result.pvalue - exact) <= 4 * result.pvalue_error + 1e-9 * exact


def test_the_largest_pull_finds_the_two_headed_coin(rng):
    coins = np.repeat(np.arange(400), 30)
    heads = (rng.random(len(coins)) < 0.5) | (coins == 7)
    options = {"bins": np.arange(401), "rng": 1}
    largest = fs.largest_pull_test(coins[heads], coins[~heads], **options)
    counts, null = np.arange(31), stats.hypergeom(len(coins), heads.sum(), 30)
    local = null.pmf(counts[np.abs(counts - null.mean()) >= 30 - null.mean() - 1e-9]).sum()
    assert largest.pvalue == pytest.approx(400 * local, rel=1e-3)
    assert np.abs(largest.pulls).argmax() == 7
    assert fs.chi2_test(coins[heads], coins[~heads], **options).sigma < 4


def test_the_trials_factor_against_draws(rng):
    a, b = rng.random(3000), np.append(rng.random(2000), np.full(22, 0.3))
    formula = fs.largest_pull_test(a, b, bins=np.linspace(0, 1, 41), method=fs.Asymptotic())
    drawn = fs.largest_pull_test(
        a, b, bins=np.linspace(0, 1, 41), method=fs.Permutation(20_000), rng=1
    )
    assert abs(formula.pvalue - drawn.pvalue) < 4 * drawn.pvalue_error


def test_data_with_an_empty_bin_against_plentiful_simulation(rng):
    simulated = fs.Sample(np.arange(5000) < 100, weights=rng.uniform(0.9, 1.1, 5000))
    for test in (fs.chi2_test, fs.largest_pull_test):
        assert test(np.zeros(100), simulated, bins=2, rng=1).pvalue > 0.05  # e^−2 of none


@pytest.mark.parametrize("weighted", [False, True])
def test_histograms_give_what_their_events_give(weighted, rng):
    x, y = rng.random(2000), rng.random(3000) ** 1.05
    weights = rng.uniform(0.5, 1.5, 3000) if weighted else None
    events = fs.chi2_test(x, fs.Sample(y, weights=weights), bins=EDGES, rng=1)
    binned = fs.chi2_test(histogram(x), histogram(y, weights), rng=1)
    assert binned.statistic == pytest.approx(events.statistic)
    assert binned.pvalue == pytest.approx(events.pvalue, rel=0.03)
    assert np.array_equal(binned.bin_bounds, events.bin_bounds)


def test_made_events_keep_each_bins_sums():
    sums = np.array([5.0, 0.0, -1.0, 2.5, 0.0, 40.0])
    squares = np.array([5.0, 8.0, 3.0, 6.25, 0, 51])
    sample = histograms.as_events(sums, squares)
    cells = sample.values[:, 0].astype(int)
    assert np.bincount(cells, sample.weights) == pytest.approx(sums)
    assert np.bincount(cells, sample.weights**2) == pytest.approx(squares)


def test_huge_histograms_need_no_events(rng):
    counts = rng.poisson(1e9, (2, 8))
    a, b = (hist.Hist(hist.axis.Variable(EDGES), data=each) for each in counts)
    result, expected = fs.chi2_test(a, b), stats.chi2_contingency(counts)
    assert (result.statistic, result.pvalue) == pytest.approx(expected[:2], rel=1e-6)


def test_histograms_that_cannot_be_tested(rng):
    x = rng.random(50)
    refused = {
        "no variances": hist.Hist.new.Var(EDGES).Double().fill(x, weight=x),
        "kind MEAN": hist.Hist.new.Var(EDGES).Mean().fill(x, sample=x),
        "different axes": hist.Hist.new.Reg(8, 0, 2).Double().fill(x),
        "no histogram": x,
    }
    for message, other in refused.items():
        with pytest.raises(fs.InputError, match=message):
            fs.chi2_test(histogram(x), other)


@pytest.mark.parametrize("bins", [1, 2.5, "auto", [3, 2, 1], [[0, 1], [0, 1]], 10**9])
def test_bad_bins_are_refused(bins):
    with pytest.raises(fs.InputError, match=r"bins|edges"):
        fs.chi2_test([1, 2, 3], [1, 2, 4], bins=bins)


@pytest.mark.parametrize("test", [fs.compare, fs.ad_test, fs.energy_test])
def test_a_histogram_is_never_taken_for_events(test, rng):
    with pytest.raises(fs.InputError, match="chi2_test takes histograms"):
        test(histogram(rng.random(100)), histogram(rng.random(300)))


def test_drawing_counts_gives_the_hypergeometric_tail():
    a, b = np.arange(40) < 5, np.arange(100_000) < 4000
    result = fs.chi2_test(a, b, bins=np.array(2), method=fs.Permutation(9999), rng=1)
    assert abs(result.pvalue - hypergeometric_tail(5, 4000, 40, 100_000)) < 4 * result.pvalue_error


def test_sparse_bins_of_reweighted_simulation_are_calibrated(rng):
    options = {"bins": 150, "method": fs.Multiplier(99), "rng": rng}
    pvalues = [
        fs.chi2_test(*reweighted(rng, shift=1.0, n=200), **options).pvalue for _ in range(200)
    ]
    assert stats.binomtest(sum(p <= 0.1 for p in pvalues), 200, 0.1).pvalue > 1e-3
