import itertools

import numpy as np
import pytest
from scipy import stats
from scipy.spatial.distance import cdist

import fivesigma as fs


def neighbours(events, k):
    distances = cdist(events, events)
    np.fill_diagonal(distances, np.inf)
    return distances.argsort(axis=1)[:, :k]


def test_the_statistic_against_the_definition(rng):
    events, in_a = rng.normal(size=(500, 3)), np.arange(500) < 320
    expected = np.mean(in_a[neighbours(events, 10)] == in_a[:, None])
    assert fs.knn_test(events[:320], events[320:], scale=None).statistic == pytest.approx(expected)


def test_enumeration_against_the_definition(rng):
    events = rng.normal(size=(11, 2))
    near = neighbours(events, 3)
    masks = (np.isin(range(11), chosen) for chosen in itertools.combinations(range(11), 4))
    values = np.array([np.mean(mask[near] == mask[:, None]) for mask in masks])
    result = fs.knn_test(events[:4], events[4:], k=3, scale=None)
    assert result.null_distribution == pytest.approx(values)
    assert result.pvalue == np.mean(values >= values[0])


@pytest.mark.parametrize(
    ("n_a", "dimensions", "weighted"), [(2000, 2, False), (700, 8, False), (2000, 2, True)]
)
def test_the_asymptotic_null_against_draws(n_a, dimensions, weighted, rng):
    a, b = rng.normal(size=(n_a, dimensions)), rng.normal(size=(2000, dimensions))
    b = fs.Sample(b, weights=rng.uniform(0.2, 2, 2000)) if weighted else b
    drawn = fs.knn_test(a, b, method=(fs.Multiplier if weighted else fs.Permutation)(4000), rng=1)
    spread = fs.knn_test(a, b, method=fs.Asymptotic(), rng=1).null_distribution
    assert stats.ks_2samp(drawn.null_distribution, spread).pvalue > 1e-3


def test_ties_are_broken_blind_to_label_and_row_order(rng):
    pvalues = [
        fs.knn_test(
            *np.sort(rng.integers(3, size=(2, 60))), method=fs.Permutation(99), rng=rng
        ).pvalue
        for _ in range(300)
    ]
    assert stats.binomtest(sum(p <= 0.2 for p in pvalues), 300, 0.2).pvalue > 1e-3


def test_too_many_neighbours_are_refused():
    with pytest.raises(fs.InputError, match="k=50 needs 51 events, but there are 40; lower k"):
        fs.knn_test(range(20), range(20), k=50)
