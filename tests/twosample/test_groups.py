"""The binned statistics' shortcuts for groups, against the matrices that they stand for."""

import numpy as np
import pytest

import fivesigma as fs
from fivesigma.null.spectrum import find_spectrum
from fivesigma.twosample.call import Call
from fivesigma.twosample.cramer import Cramer
from fivesigma.twosample.kolmogorov import Kolmogorov
from fivesigma.twosample.pulls import ChiSquare, LargestPull
from fivesigma.twosample.ranking import rank


def ranking(rng, events, decimals=1, reach=9):
    def one(first):
        event = np.repeat(np.arange(events), rng.integers(1, 5, events))
        x = (rng.normal(size=events)[event] + 0.3 * rng.normal(size=len(event))).round(decimals)
        x = x.clip(-reach, reach)
        return fs.Sample(x, weights=rng.normal(1, 0.5, len(x)), groups=first + event)

    call = Call.checked(one(0), one(events // 2), None, False, 1)
    return rank(call, *call.one_variable())


def statistic_of(name, ranked):
    parts = (ranked.design, ranked.cells, ranked.count)
    return ChiSquare(*parts) if name == "chi2" else Cramer(*parts, name)


def charges_of_each_group(statistic):
    """Shape (groups, cells), centred."""
    table = np.zeros((statistic.labels.size, statistic.count))
    np.add.at(table, (statistic.design.groups, statistic.cells), statistic.amplitudes)
    return table - table.sum(axis=1, keepdims=True) * statistic.measure


@pytest.mark.parametrize("name", ["chi2", "cvm", "ad", "watson"])
def test_the_operator_gives_each_draws_value(name, rng):
    statistic = statistic_of(name, ranking(rng, 60))
    table = charges_of_each_group(statistic)
    matrix = table @ statistic.kernel(table).T
    assert statistic.own == pytest.approx(matrix.diagonal())
    states = rng.integers(2, size=(5, statistic.labels.size), dtype=np.uint8)
    signs = 2.0 * states.T - 1
    by_operator = (signs * statistic.operator(0).apply(signs)).sum(axis=0)
    assert by_operator == pytest.approx(statistic.evaluate(states)[:, 0])


@pytest.mark.parametrize(("name", "decimals"), [("chi2", 0), ("ad", 1), ("ad", 6), ("watson", 6)])
def test_many_groups_give_the_same_null_on_cells(name, decimals, rng):
    statistic = statistic_of(name, ranking(rng, 8000, decimals, 2.5 if name == "chi2" else 9))
    merged, whole = (find_spectrum(statistic.operator(0, c), 32, rng) for c in (True, False))
    assert len(merged.vectors) < len(whole.vectors) / 10
    assert merged.mixture.value_at(15) == pytest.approx(whole.mixture.value_at(15), rel=0.02)


def test_groups_in_rare_bins_are_not_merged(rng):
    statistic = statistic_of("chi2", ranking(rng, 8000))
    assert len(statistic.operator(0, True).units) == statistic.labels.size


@pytest.mark.parametrize("is_cumulative", [False, True])
def test_the_deviations_under_flips(is_cumulative, rng):
    statistic = Kolmogorov(ranking(rng, 60))
    table = charges_of_each_group(statistic)
    expected = np.linalg.norm(np.cumsum(table, axis=1) if is_cumulative else table, axis=0)
    assert statistic.flip_deviations(is_cumulative) == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    ("name", "decimals", "loosest"),
    [("ks", 0, 10), ("ks", 6, 10), ("pull", 0, 10), ("pull", 1, 100)],
)
def test_the_bound_lies_above_the_draws(name, decimals, loosest, rng):
    """Sparse bins cannot reach as far as Gaussians, so there it is loose."""
    ranked = ranking(rng, 300, decimals)
    statistic = (
        Kolmogorov(ranked)
        if name == "ks"
        else LargestPull(ranked.design, ranked.cells, ranked.count)
    )
    value = np.quantile(statistic.drawn(np.uint64(1), slice(0, 50_000)), 1 - 2e-3)
    assert 2e-3 < np.exp(statistic.log_flip_bound(value)) < 2e-3 * loosest
