import numpy as np
import pytest
from scipy import stats
from sklearn import metrics

import fivesigma as fs


@pytest.mark.parametrize(
    ("ratio", "expected"), [(1, 0.941), (10, 0.615), (100, 0.138), (1000, 0.01575)]
)
def test_the_muon_detector(ratio, expected):
    assert fs.purity(0.8, 0.05, n_signal=1, n_background=ratio) == pytest.approx(
        expected, rel=0.003
    )


def test_purity_carries_intervals():
    found = fs.purity(0.8, fs.efficiency(5, 100), 10, 100)
    ends = [
        fs.purity(0.8, x, 10, 100)
        for x in (fs.efficiency(5, 100).upper, fs.efficiency(5, 100).lower)
    ]
    assert [found.lower, found.upper] == pytest.approx(ends)


@pytest.mark.parametrize(("method", "theirs"), [(None, "exact"), ("wilson", "wilson")])
@pytest.mark.parametrize("passed", [0, 3, 10])
def test_efficiency_intervals_are_scipys(passed, method, theirs):
    found = fs.efficiency(passed, 10, cl=0.9, method=method)
    assert (found.lower, found.upper) == pytest.approx(
        stats.binomtest(passed, 10).proportion_ci(0.9, theirs)
    )
    assert fs.efficiency(np.arange(10) < passed, cl=0.9, method=method).upper == found.upper


def test_weighted_efficiencies(rng):
    passed, weights = rng.random(20_000) < 0.3, rng.choice([2.0, 1.0, -1.0], 20_000)
    found = fs.efficiency(passed, weights=1e-9 * weights)
    assert found.error == pytest.approx(
        np.linalg.norm(weights * (passed - found)) / weights.sum(), rel=0.02
    )
    twice = fs.efficiency(np.tile(passed, 2), groups=np.tile(np.arange(20_000), 2))
    assert twice.error == pytest.approx(fs.efficiency(passed).error, rel=0.01)
    outside = fs.efficiency([1, 1, 0], weights=[1, 1, -0.5])
    assert (outside, "outside 0 to 1" in repr(outside)) == (pytest.approx(4 / 3), True)
    assert 0 < fs.efficiency([0] * 9, weights=range(1, 10)).upper < 1


def test_efficiency_in_bins(rng):
    x = rng.random(500)
    passed = rng.random(500) < x
    found = fs.efficiency_in_bins(passed, x, [-1, 0, 0.5, 0.9])
    assert np.isnan(found.values[0])
    assert found.upper[1] == fs.efficiency(passed[x < 0.5]).upper
    assert "outside the edges" in repr(found)
    assert found.plot().get_ylabel() == "efficiency"


def test_each_topology_for_densities_counts_and_samples(rng):
    region, law = fs.Cut(high=-1) | fs.Cut(0, 2), stats.norm()
    exact = law.cdf(-1) + law.cdf(2) - 0.5
    result = fs.performance(region, law, [stats.norm(9), stats.norm(4)])
    assert (result.efficiency, result.type_i) == pytest.approx((exact, 1 - exact))
    assert [result.type_ii, 1 - result.power] == pytest.approx(
        [law.cdf(-2) - law.cdf(-4)] * 2, rel=1e-4
    )
    assert fs.performance(fs.Cut(9), law).efficiency == pytest.approx(law.sf(9), rel=1e-9)
    assert fs.performance(lambda x: np.abs(x) < 1, law).efficiency == pytest.approx(
        0.68269, abs=2e-4
    )
    assert fs.performance(fs.Cut(3), stats.poisson(2)).efficiency == pytest.approx(
        stats.poisson.sf(2, 2)
    )
    sampled = fs.performance(region, rng.normal(size=5000)).efficiency
    assert abs(sampled - exact) < 4 * sampled.error < 0.03
    assert result.plot().get_ylabel() == "share"


def test_a_density_threshold_in_two_dimensions(rng):
    model = fs.Model(stats.multivariate_normal([0, 0]), [(-7, 7)] * 2)
    radius = stats.chi2.isf(0.1, 2) ** 0.5
    assert fs.density_region(model, 0.1)([[0.995 * radius, 0], [0, 1.005 * radius]]).tolist() == [
        True,
        False,
    ]
    learnt = fs.density_region(rng.normal(size=(5000, 2)), 0.1)
    assert learnt(rng.normal(size=(5000, 2))).mean() == pytest.approx(0.9, abs=0.025)


def test_tail_probabilities(rng):
    law = stats.gamma(3)
    assert fs.tail_probability([1, 60], law) == pytest.approx(law.sf([1, 60]), rel=1e-9)
    assert fs.tail_probability(1, law, side="lower") == pytest.approx(law.cdf(1))
    assert fs.tail_probability(2, stats.norm(), side="density") == pytest.approx(0.0455, abs=2e-4)
    assert fs.tail_probability(4, stats.poisson(1)) == pytest.approx(stats.poisson.sf(3, 1))
    assert fs.tail_probability(99, rng.normal(size=99)) == pytest.approx(0.01)
    kaon = fs.Conditional(lambda p: stats.norm(p))
    assert fs.tail_probability([[3, 1], [3, 3]], kaon) == pytest.approx(stats.norm.sf([2, 0]))
    for side in ("upper", "two-sided", "density"):
        assert (
            fs.check_uniform(fs.tail_probability(law.rvs(2000, rng), law, side=side)).pvalue > 1e-4
        )


def test_no_other_region_beats_neyman_and_pearsons(rng):
    cells = np.arange(12)
    signal, background = (
        stats.rv_discrete(values=(cells, rng.dirichlet(np.ones(12))))() for _ in range(2)
    )
    best = fs.performance(fs.neyman_pearson(signal, background, 0.2), signal, background)
    subsets = (np.arange(4096)[:, None] >> cells) & 1
    is_allowed = subsets @ signal.pmf(cells) >= best.efficiency - 1e-12
    assert best.type_i <= 0.2
    assert best.contamination == pytest.approx((subsets @ background.pmf(cells))[is_allowed].min())


def test_neyman_pearson_from_densities_samples_and_for_the_worst_case(rng):
    signal, wide = stats.norm(), stats.norm(0, 3)
    exact = 2 * wide.cdf(1.95996) - 1
    assert fs.performance(
        fs.neyman_pearson(signal, wide, 0.05), signal, wide
    ).contamination == pytest.approx(exact, abs=3e-4)
    learnt = fs.performance(
        fs.neyman_pearson(signal.rvs(20_000, rng), wide.rvs(20_000, rng), 0.05, rng=rng),
        signal,
        wide,
    )
    assert (learnt.type_i, learnt.contamination) == pytest.approx((0.05, exact), abs=0.02)
    rivals = [stats.norm(-3), stats.norm(4)]
    worst = fs.performance(fs.neyman_pearson(signal, rivals, 0.05), signal, rivals).contamination
    lows = signal.ppf(np.linspace(1e-4, 0.0499, 5000))
    highs = signal.ppf(signal.cdf(lows) + 0.95)
    assert worst == pytest.approx(
        np.max([r.cdf(highs) - r.cdf(lows) for r in rivals], axis=0).min(), rel=0.01
    )


def test_a_response_that_depends_on_momentum(rng):
    momenta = rng.uniform(1, 2, 40_000)
    pion, kaon = (fs.Conditional(lambda p, m=m: stats.norm(m / p, 0.3), momenta) for m in (0, 1))
    assert fs.performance(fs.Cut(0.4), kaon).efficiency == pytest.approx(
        stats.norm(1 / momenta, 0.3).sf(0.4).mean(), abs=1e-3
    )
    tracks = np.array([[0.5, 1.1], [0.3, 1.8]])
    exact = fs.posterior({"pi": pion, "K": kaon}, {"pi": 5, "K": 1}, readings=tracks)["K"]
    controls = {
        name: fs.Conditional(rng.normal(m / momenta, 0.3), momenta)
        for name, m in (("pi", 0), ("K", 1))
    }
    assert fs.posterior(controls, {"pi": 5, "K": 1}, readings=tracks)["K"] == pytest.approx(
        exact, abs=0.07
    )


@pytest.mark.parametrize("is_weighted", [False, True])
def test_the_roc_curve_is_scikit_learns(is_weighted, rng):
    scores = rng.normal(size=3000).round(1) + (np.arange(3000) < 1000)
    labels = np.arange(3000) < 1000
    weights = rng.random(3000) if is_weighted else None
    found = fs.roc(
        *(
            fs.Sample(scores[rows], weights=weights[rows] if is_weighted else None)
            for rows in (labels, ~labels)
        )
    )
    accepted, kept, thresholds = metrics.roc_curve(
        labels, scores, sample_weight=weights, drop_intermediate=False
    )
    assert np.array([found.contamination, found.efficiency, found.thresholds]) == pytest.approx(
        np.array([accepted, kept, thresholds])
    )
    assert found.area == pytest.approx(metrics.roc_auc_score(labels, scores, sample_weight=weights))
    assert found.plot().get_ylabel() == "efficiency"


def test_the_areas_error_is_delongs_also_with_groups(rng):
    x, y = rng.normal(1, size=300), rng.normal(size=400)
    wins = x[:, None] > y
    error = (wins.mean(axis=1).var() / 300 + wins.mean(axis=0).var() / 400) ** 0.5
    twice = [fs.Sample(np.tile(s, 2), groups=np.tile(np.arange(len(s)), 2)) for s in (x, y)]
    assert [fs.roc(x, y).area.error, fs.roc(*twice).area.error] == pytest.approx(
        [error] * 2, rel=0.01
    )
    assert fs.roc(stats.norm(1), stats.norm()).area == pytest.approx(
        stats.norm.cdf(0.5**0.5), abs=1e-6
    )
    assert fs.roc([3, 4], [1, 2]).area.lower < 1
    assert "outside" in repr(fs.roc([3, 4], fs.Sample([1, 2, 5], weights=[1, 1, -0.5])).area)


@pytest.mark.parametrize("merit", ["asimov", "s/sqrt(s+b)", "punzi"])
def test_the_best_cut_is_that_of_a_plain_scan(merit):
    cuts = np.linspace(0, 4, 4001)
    s, b = 100 * stats.norm(2).sf(cuts), 1000 * stats.norm.sf(cuts)
    figures = {
        "asimov": np.sqrt(2 * ((s + b) * np.log1p(s / b) - s)),
        "s/sqrt(s+b)": s / np.sqrt(s + b),
        "punzi": s / 100 / (2.5 + np.sqrt(b)),
    }[merit]
    best = fs.best_cut(stats.norm(2), stats.norm(), n_signal=100, n_background=1000, merit=merit)
    assert (best.region.low, best.merit) == (
        pytest.approx(cuts[figures.argmax()], abs=0.02),
        pytest.approx(figures.max(), rel=1e-3),
    )
    assert best.plot().get_ylabel() == merit


def test_cuts_on_noise_gain_nothing_on_other_events(rng):
    merits = []
    for _ in range(12):
        signal, background = rng.normal(size=(2, 500, 4))
        merits.append(
            fs.best_cut(
                signal, background, n_signal=10, n_background=100, merit="s/sqrt(s+b)", rng=rng
            ).merit
        )
    assert np.mean(merits) < 10 / 110**0.5 + 0.02


def test_pions_and_kaons_at_five_to_one():
    pion, kaon, x = stats.norm(0), stats.norm(2), np.array([0.0, 1.0, 60.0, np.nan])
    found = fs.posterior(
        {"pi": pion, "K": kaon}, {"pi": 5, "K": 1}, readings=x, prior_errors={"pi": 0.5}
    )
    assert found["pi"] == pytest.approx(
        [5 / (5 + np.exp(-2)), 5 / 6, 5 * np.exp(-118), 5 / 6], rel=1e-9
    )
    assert found.errors["K"][1] == pytest.approx(0.5 / 36)
    assert found.plot().get_ylabel() == "tracks"


def test_many_detectors_combine_without_underflow():
    detectors = [{"e": [1e-200, np.nan], "mu": [2e-200, np.nan], "pi": [0.0, np.nan]}] * 3
    found = fs.posterior(detectors, {"e": 1, "mu": 1, "pi": 2})
    assert np.array(list(found.values())) == pytest.approx(
        np.array([[1 / 9, 0.25], [8 / 9, 0.25], [0, 0.5]])
    )


def test_priors_can_be_fitted(rng):
    x = np.append(rng.normal(0, 1, 5000), rng.normal(2, 1, 1000))
    kaons = fs.posterior({"pi": stats.norm(0), "K": stats.norm(2)}, "fit", readings=x).priors["K"]
    assert abs(kaons - 1 / 6) < 4 * kaons.error < 0.035


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fs.purity(80, 5, 1, 1), "fraction"),
        (lambda: fs.efficiency(11, 10), "out of range"),
        (lambda: fs.efficiency([0, 2]), "True or False"),
        (lambda: fs.efficiency([0, 1], weights=[1, 2], method="wilson"), "does not cover"),
        (lambda: fs.posterior({"a": 1, "b": 2}, None), "priors must give"),
        (lambda: fs.posterior({"a": 0, "b": 0}, {"a": 1, "b": 1}), "zero density"),
        (lambda: fs.posterior({"a": np.nan, "b": 1}, {"a": 1, "b": 1}), "NaN for all"),
        (
            lambda: fs.posterior({"a": stats.norm(), "b": stats.norm()}, {"a": 1, "b": 1}),
            "readings",
        ),
        (lambda: fs.performance(lambda x: x, [0.5, 2.0]), "True or False"),
        (lambda: fs.best_cut([1, 2], [0, 1], n_background=5), "n_signal"),
        (lambda: fs.Cut(2, 1), "low ≤ high"),
    ],
)
def test_bad_input_names_the_cause(call, message):
    with pytest.raises(fs.InputError, match=message):
        call()
