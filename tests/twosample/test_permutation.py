import numpy as np
import pytest
from scipy import stats

import fivesigma as fs


def gap(x, y, axis):
    return x.mean(axis) - y.mean(axis)


@pytest.mark.parametrize("sizes", [(5, 8), (8, 5)])
def test_against_scipys_enumeration(sizes, rng):
    x, y = (rng.normal(size=n) for n in sizes)
    expected = stats.permutation_test((x, y), gap, alternative="greater")
    result = fs.permutation_test(x, y, gap)
    assert (result.statistic, result.pvalue) == pytest.approx((expected.statistic, expected.pvalue))


@pytest.mark.parametrize("offset", [0, 1e6])
def test_rounding_does_not_break_ties_near_zero(offset):
    x = np.array([0.1, 0.2, 0.3]) + offset
    assert fs.permutation_test(x, x[::-1], lambda a, b: a.sum() - b.sum()).pvalue == 0.7


def test_the_far_tail_against_the_hypergeometric():
    result = fs.permutation_test(np.arange(60) < 44, np.arange(60) < 16, gap, rng=1)
    assert abs(result.pvalue - stats.hypergeom.sf(43, 120, 60, 60)) < 4 * result.pvalue_error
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
        (gap, {"method": fs.Asymptotic()}, "no asymptotic null"),
    ],
)
def test_bad_statistics_are_refused(statistic, options, message, rng):
    with pytest.raises(fs.InputError, match=message):
        fs.permutation_test(*rng.normal(size=(2, 9)), statistic, **options)
