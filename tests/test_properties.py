"""What must not change a default result, on any messy pair of samples."""

from dataclasses import dataclass, replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import fivesigma as fs

QUICK = settings(max_examples=15, derandomize=True, database=None, deadline=None)
GAUSSIAN = fs.kernels.Gaussian(0.8)
TESTS = {
    "energy": lambda a, b: fs.energy_test(a, b, kernel=GAUSSIAN, rng=1),
    "chi2": lambda a, b: fs.chi2_test(a, b, bins=6, rng=1),
    **{
        test.__name__: lambda a, b, test=test: test(a.select(["x"]), b.select(["x"]), rng=1)
        for test in (fs.ks_test, fs.ad_test)
    },
}


@dataclass(frozen=True)
class Table:
    columns: dict
    weights: np.ndarray | None

    def sample(self):
        return fs.Sample(self.columns, weights=self.weights)

    def rows(self, order):
        columns = {name: values[order] for name, values in self.columns.items()}
        return Table(columns, None if self.weights is None else self.weights[order])


@st.composite
def pairs(draw, weights=("none", "noise", "signed", "trend")):
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    mess = draw(st.sampled_from(["none", "ties", "sentinel", "copies"]))
    tables = []
    for size, kind in ((draw(st.integers(10, 300)), "none"), (400, draw(st.sampled_from(weights)))):
        x, y = rng.normal(size=size), rng.exponential(size=size)
        w = {
            "none": None,
            "noise": rng.uniform(0.5, 1.5, size),
            "signed": rng.normal(1, 0.7, size),
            "trend": np.exp(0.5 * x),
        }[kind]
        x = x - 0.5 * (kind == "trend")
        x = x.round(1) if mess == "ties" else x
        x = np.where(rng.random(size) < 0.1 * (mess == "sentinel"), -999, x)
        rows = np.append(np.arange(size), np.arange(size // 10 * (mess == "copies")))
        tables.append(Table({"x": x, "y": y}, w).rows(rows))
    return *tables, rng


def in_other_units(table, unit):
    return replace(table, columns={**table.columns, "x": unit * (table.columns["x"] + 7)})


def assert_same(before, after, tolerance=1e-5):
    assert after.statistic == pytest.approx(before.statistic, rel=tolerance, abs=1e-9)
    error = np.hypot(before.pvalue_error, after.pvalue_error)
    assert after.pvalue == pytest.approx(before.pvalue, rel=0.03, abs=4.5 * error)


def check(name, before, after):
    assert_same(*(TESTS[name](a.sample(), b.sample()) for a, b in (before, after)))


@pytest.mark.parametrize("name", TESTS)
class TestNothingDependsOn:
    @QUICK
    @given(pairs())
    def test_the_order_of_the_rows(self, name, pair):
        *tables, rng = pair
        check(name, tables, [t.rows(rng.permutation(len(t.columns["x"]))) for t in tables])

    @QUICK
    @given(pairs())
    def test_the_order_of_the_columns(self, name, pair):
        a, b, _ = pair
        check(name, (a, b), (replace(a, columns=dict(reversed(a.columns.items()))), b))

    @QUICK
    @given(pairs(), st.floats(-12, 12))
    def test_the_units(self, name, pair, power):
        check(name, pair[:2], [in_other_units(table, 10**power) for table in pair[:2]])

    @QUICK
    @given(pairs(weights=("noise", "signed", "trend")), st.floats(-30, 30))
    def test_the_scale_of_the_weights(self, name, pair, power):
        a, b, _ = pair
        check(name, (a, b), (a, replace(b, weights=b.weights * 10**power)))

    @QUICK
    @given(pairs())
    def test_which_sample_is_first(self, name, pair):
        check(name, pair[:2], pair[1::-1])


@pytest.mark.parametrize("name", TESTS)
@QUICK
@given(pairs(weights=("none",)), st.floats(-14, -7))
def test_weights_that_tend_to_equal_give_the_unweighted_result(name, pair, power):
    a, b, rng = pair
    weights = 1 + 10**power * rng.normal(size=len(b.columns["x"]))
    check(name, (a, b), (a, replace(b, weights=weights)))


@settings(QUICK, max_examples=6)
@given(pairs(), st.floats(-6, 6))
def test_compare_ranks_each_variable_alike_after_every_change_at_once(pair, power):
    a, b, rng = pair
    first, second = (
        in_other_units(t.rows(rng.permutation(len(t.columns["x"]))), 10**power) for t in (b, a)
    )
    first = Table(
        dict(reversed(first.columns.items())), None if b.weights is None else 3 * first.weights
    )
    before, after = (
        fs.compare(x.sample(), y.sample(), rng=1) for x, y in ((a, b), (first, second))
    )
    for name in "xy":
        assert after[name].effect_size == pytest.approx(before[name].effect_size)
        if after[name].result.test == before[name].result.test:
            assert_same(before[name].result, after[name].result)
