import numpy as np
import pytest
from scipy import stats

import fivesigma as fs


def gap(x, y, axis):
    return x.mean(axis) - y.mean(axis)


@pytest.mark.parametrize("sizes", [(4, 7), (7, 4)])
@pytest.mark.parametrize("alternative", [None, "two-sided", "greater", "less"])
def test_against_scipys_enumeration(sizes, alternative, rng):
    for decimals in [0, 9] * 8:
        x, y = (rng.exponential(size=n).round(decimals) for n in sizes)
        expected = stats.permutation_test((x, y), gap, alternative=alternative or "two-sided")
        result = fs.permutation_test(x, y, gap, alternative=alternative, rng=rng)
        assert result.statistic == pytest.approx(expected.statistic)
        assert np.sort(result.null_distribution) == pytest.approx(
            np.sort(expected.null_distribution)
        )
        if expected.statistic:  # at zero, scipy lets rounding break ties
            assert result.pvalue == pytest.approx(expected.pvalue)


SIDES = {
    "two-sided": [
        gap,
        lambda x, y: x.sum() - y.sum(),
        lambda x, y: x.mean(),
        lambda x, y: x.var() / y.var(),
        lambda x, y: (x[:, None] > y).sum(),
        lambda x, y: np.median(x) - np.median(y),
        lambda x, y: (x.mean() - y.mean()) * (x.std() - y.std()),
    ],
    "greater": [
        lambda x, y: abs(x.mean() - y.mean()),
        lambda x, y: abs(x.var() / y.var() - 1),
        lambda x, y: (x.mean() - y.mean()) ** 2 / y.var() - 7,
        stats.wasserstein_distance,
    ],
    "less": [lambda x, y: stats.ttest_ind(x, y).pvalue, lambda x, y: -abs(x.mean() - y.mean())],
}


@pytest.mark.parametrize("sizes", [(30, 30), (20, 200), (200, 20)])
@pytest.mark.parametrize("side", SIDES)
def test_the_default_counts_the_tails_that_a_difference_can_reach(side, sizes, rng):
    x, y = (rng.normal(size=n) for n in sizes)
    for statistic in SIDES[side]:
        result = fs.permutation_test(x, y, statistic, method=fs.Permutation(9), rng=rng)
        assert result.settings["alternative"] == side


@pytest.mark.parametrize("shift", [-0.4, 0.4])
def test_a_shift_is_seen_on_either_side(shift, rng):
    x, y = rng.normal(size=(2, 1000))
    result = fs.permutation_test(x, y + shift, gap, method=fs.Permutation(999), rng=rng)
    assert (result.pvalue, result.is_bound) == (2 / 1000, True)


def test_a_distance_near_zero_is_no_evidence(rng):
    x = rng.normal(size=100)
    assert fs.permutation_test(x, x, lambda a, b: abs(gap(a, b, 0)), rng=rng).pvalue == 1


def test_five_ones_against_five_twos():
    for statistic in (gap, SIDES["greater"][0]):
        assert fs.permutation_test([1] * 5, [2] * 5, statistic).pvalue == 2 / 252


@pytest.mark.parametrize("offset", [0, 1e6])
def test_rounding_does_not_break_ties_near_zero(offset):
    x = np.array([0.1, 0.2, 0.3]) + offset
    result = fs.permutation_test(x, x[::-1], lambda a, b: a.sum() - b.sum(), alternative="greater")
    assert result.pvalue == 0.7


@pytest.mark.parametrize(
    ("statistic", "alternative", "tails"),
    [(gap, "greater", 1), (lambda x, y: y.mean() + 1e6, None, 2)],
)
def test_the_far_tail_against_the_hypergeometric(statistic, alternative, tails):
    x, y = np.arange(60) < 44, np.arange(60) < 16
    result = fs.permutation_test(x, y, statistic, alternative=alternative, rng=1)
    exact = tails * stats.hypergeom.sf(43, 120, 60, 60)
    assert abs(result.pvalue - exact) < 4 * result.pvalue_error
    assert result.pvalue_error < 0.25 * result.pvalue


def test_groups_move_together(rng):
    x, y = rng.normal(size=(2, 6, 2))
    twice = [fs.Sample(np.tile(v, (2, 1)), groups=np.tile(np.arange(6), 2)) for v in (x, y)]
    pvalues = [
        fs.permutation_test(*pair, lambda a, b: a.mean() - b.mean()).pvalue
        for pair in ((x, y), twice)
    ]
    assert pvalues[0] == pvalues[1]


def test_weights_travel_with_their_events(rng):
    a, b = (fs.Sample(x, weights=x) for x in (np.array([1.0, 2, 3]), np.array([0.5, 2.5, 3])))

    def mismatch(x, y, weights_a, weights_b):
        return np.abs(x - 2 * weights_a).sum() + np.abs(y - 2 * weights_b).sum()

    assert fs.permutation_test(a, b, mismatch, exchangeable=True).null_distribution.max() < 1e-12
    with pytest.raises(fs.InputError, match="exchangeable=True"):
        fs.permutation_test(a, b, mismatch)
    with pytest.raises(fs.InputError, match="must take weights_a and weights_b"):
        fs.permutation_test(a, b, gap, exchangeable=True)


@pytest.mark.parametrize(
    ("statistic", "options", "message"),
    [
        ("mean", {}, "must be a function"),
        (lambda x, y: x, {}, "not one number"),
        (lambda x, y: np.nan, {}, "finite numbers"),
        (lambda x, y: x[0] - y[0], {}, "order of the rows"),
        (gap, {"alternative": "both"}, "'two-sided', 'greater' or 'less'"),
        (gap, {"method": fs.Asymptotic()}, "no asymptotic null"),
    ],
)
def test_bad_statistics_are_refused(statistic, options, message, rng):
    with pytest.raises(fs.InputError, match=message):
        fs.permutation_test(*rng.normal(size=(2, 9)), statistic, **options)
