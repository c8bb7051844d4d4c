import itertools

import numpy as np
import pytest
from scipy import stats

from fivesigma.core.seeds import Seed
from fivesigma.gof.pulls import Pulls

SHARES = np.array([0.02, 0.18, 0.3, 0.5])


def tail(counts, shares, total=None):
    return Pulls(np.array(counts, float), np.array(shares), total).tail(Seed(1))


def enumerated(counts, outcomes, chances, total):
    sizes = np.array([Pulls(x, SHARES, total).statistic for x in [np.array(counts), *outcomes]])
    return chances[sizes[1:] >= sizes[0] - 1e-9].sum()


@pytest.mark.parametrize("counts", [[0, 3, 4, 7], [1, 1, 6, 6], [3, 2, 4, 5], [0, 0, 14, 0]])
def test_a_shape_against_enumeration(counts):
    outcomes = np.array([x for x in itertools.product(range(15), repeat=4) if sum(x) == 14], float)
    exact = enumerated(counts, outcomes, stats.multinomial.pmf(outcomes, 14, SHARES), None)
    found = tail(counts, SHARES)
    assert found.pvalue == pytest.approx(exact, rel=4 * found.rel_error + 1e-3)
    assert found.rel_error < 0.03


@pytest.mark.parametrize("counts", [[0, 0, 0, 0], [1, 0, 1, 0], [0, 0, 4, 1]])
def test_a_rate_against_enumeration(counts):
    outcomes = np.array(list(itertools.product(range(4), range(6), range(8), range(9))), float)
    exact = enumerated(counts, outcomes, stats.poisson.pmf(outcomes, SHARES).prod(axis=1), 1.0)
    assert tail(counts, SHARES, 1.0).pvalue == pytest.approx(exact, rel=1e-3)


def test_two_bins_are_the_binomial_test():
    assert tail([80, 20], [0.5, 0.5]).pvalue == pytest.approx(stats.binomtest(80, 100).pvalue)


@pytest.mark.parametrize("mean", [1e6, 1e10])
@pytest.mark.parametrize("knows_total", [True, False])
def test_full_bins_have_the_gaussian_trials_factor(mean, knows_total):
    counts = np.full(1000, mean)
    counts[:2] += np.array([7, -7]) * mean**0.5
    found = tail(counts, np.full(1000, 1e-3), 1000 * mean if knows_total else None)
    assert found.pvalue == pytest.approx(2000 * stats.norm.sf(7), rel=0.1)


@pytest.mark.parametrize("total", [None, 1e6])
def test_the_ends_of_the_range(total):
    assert tail([5e5, 0, 5e5], [0.5, 0, 0.5], total).pvalue == 1
    assert tail([1e6, 0], [0.5, 0.5], total).is_bound
