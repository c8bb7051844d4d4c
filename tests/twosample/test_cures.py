"""Each automatic cure, both ways: it makes no difference, and it hides none."""

import hist
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fivesigma as fs
from fivesigma.core.islands import Values
from fivesigma.core.repeats import with_repeats_grouped
from fivesigma.twosample.unweighting import unweighted
from validation import cures

EVERY_TEST = [fs.energy_test, fs.knn_test, fs.chi2_test, fs.largest_pull_test, fs.compare]


def named(row):
    return f"{row[0]}: {row[1]}, {row[2].__name__}"


@pytest.mark.parametrize("row", cures.NULLS, ids=named)
def test_a_cure_makes_no_difference(row, rng):
    assert cures.pvalue(*row[2:], rng) > 1e-4


@pytest.mark.parametrize("row", cures.GROSS_DIFFERENCES, ids=named)
def test_a_cure_hides_no_difference(row, rng):
    assert cures.pvalue(*row[2:], rng) < cures.GROSS


@pytest.mark.parametrize("test", [fs.energy_test, fs.compare])
def test_a_few_sentinels_are_counted_and_named(test, rng):
    a, b = rng.normal(size=(2, 20_000))
    a[:50] = -999
    result = test({"x": a}, {"x": b}, rng=1)
    assert 6 < result.sigma < fs.sigma(2 * stats.hypergeom.sf(49, 40_000, 20_000, 50))
    assert "50 of 20,000 events in a, and 0 of 20,000 in b, have x = -999." in str(result.notes)


def test_ordinary_tails_have_no_islands(rng):
    draws = (rng.normal, rng.exponential, rng.random, rng.lognormal)
    assert sum(bool(Values.of(draw(size=5000)).islands()) for draw in draws * 50) <= 3


def test_tails_hold_their_events(rng):
    values = Values.of(rng.normal(size=3000))
    assert sorted(values.count(*ends) for ends in values.tails()) == sorted([16, 64, 256, 1024] * 2)


@pytest.mark.parametrize("test", [fs.energy_test, fs.ad_test, fs.ks_test])
@pytest.mark.parametrize("spread", [0, 0.01])
def test_five_far_events_are_as_unlikely_as_their_labelling(test, spread, rng):
    b = fs.Sample(rng.normal(size=5000), weights=1 + spread * rng.normal(size=5000))
    result = test(rng.normal(10, 0.3, 5), b, rng=1)
    assert 7.3 < result.sigma < 8.35  # one of C(5005, 5) is 8.34σ
    assert result.n_b == 5000


def test_unweighting_keeps_the_distribution_of_grouped_rows(rng):
    event = np.repeat(np.arange(30_000), rng.integers(1, 4, 30_000))
    x = rng.normal(size=len(event)) + (np.bincount(event)[event] == 3)
    many = fs.Sample(x, weights=np.exp(0.2 * np.tanh(x)), groups=event)
    _, kept = unweighted(fs.Sample(rng.normal(size=5)), many)
    assert (kept.weights, kept.groups) == (None, None)
    assert kept.values.mean() == pytest.approx(many.shares @ x, abs=4 * x.std() / len(kept) ** 0.5)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.normal(size=(5000, 2)).round(2),
        lambda rng: rng.normal(size=300_000).astype("f4"),
        lambda rng: rng.normal(size=3000).astype("f2"),
        lambda rng: np.log((1 + rng.exponential(size=5000)).round(2)),
        lambda rng: rng.zipf(1.5, 3000),
        lambda rng: np.vstack([rng.normal(size=(500, 3)), np.full((7, 3), -999)]),
        lambda rng: np.vstack([rng.normal(size=(500, 2)), np.tile([-1, 99], (40, 1))]),
    ],
)
def test_ties_by_chance_and_sentinels_are_no_copies(make, rng):
    assert with_repeats_grouped(fs.Sample(make(rng))).groups is None


@pytest.mark.parametrize(("columns", "decimals"), [(1, 15), (3, 15), (4, 2)])
def test_copies_are_grouped_exactly(columns, decimals, rng):
    rows = rng.integers(1000, size=1500)
    x = rng.normal(size=(1000, columns)).round(decimals)[rows]
    groups = with_repeats_grouped(fs.Sample(x)).groups
    assert np.array_equal(np.equal.outer(groups, groups), np.equal.outer(rows, rows))


def test_the_real_duplicates_of_magic(data):
    grouped = with_repeats_grouped(fs.read(data / "magic/magic04.csv"))
    assert len(grouped) - len(np.unique(grouped.groups)) == 115


@pytest.mark.parametrize("test", ["energy", "chi2", "ad"])
def test_copies_do_not_reject_a_true_model(test, rng):
    x = np.repeat(rng.normal(size=300), 10)
    assert fs.gof_test(x, fs.fit(stats.norm, x), test=test, rng=1).pvalue > 1e-3


@pytest.mark.parametrize("test", EVERY_TEST)
def test_every_test_leaves_out_the_same_columns(test, rng):
    a, b = (pd.DataFrame(x, columns=["x", "y"]) for x in rng.normal(size=(2, 200, 2)))
    first, second = (t.assign(eventNumber=np.arange(200) + k) for t, k in ((a, 0), (b, 100)))
    result = test(first, second, rng=1)
    assert result.pvalue == test(a, b, rng=1).pvalue
    assert "Left out (run or event numbers): eventNumber." in result.notes


def test_named_bookkeeping_is_tested(rng):
    a, b = (
        fs.Sample({"x": rng.random(200), "event": np.arange(200) + k}, columns=["x", "event"])
        for k in (0, 1000)
    )
    assert fs.energy_test(a, b, rng=1).sigma > 5


@pytest.mark.parametrize("test", EVERY_TEST)
def test_a_table_with_event_numbers_agrees_with_itself(test, rng):
    table = {"x": rng.normal(size=300), "y": rng.random(300), "event": np.arange(300)}
    assert test(table, table, rng=1).pvalue == 1


def test_a_dead_trigger_does_not_follow_a_cut_on_the_year(rng, tmp_path):
    year = np.repeat([2016, 2017], 200)
    np.savez(tmp_path / "a.npz", year=year, x=rng.random(400), trigger=year == 2016)
    a, b = (fs.read(tmp_path / "a.npz", cut=f"year == {each}") for each in (2016, 2017))
    assert fs.compare(a, b, rng=1)["trigger"].sigma > 5


def test_large_ids_of_different_types_stay_apart(rng):
    a, b = rng.normal(size=(2, 100))
    ids = np.arange(100) // 2
    small = fs.ad_test(fs.Sample(a, groups=ids), fs.Sample(b, groups=ids + 50), rng=1)
    first, second = 2**60 + ids, (2**60 + 50 + ids).astype(np.uint64)
    large = fs.ad_test(fs.Sample(a, groups=first), fs.Sample(b, groups=second), rng=1)
    assert (large.null, large.pvalue) == (small.null, small.pvalue)


def test_tiny_weights_do_not_mislead_the_trend(data):
    sample = fs.read(data / "root/uproot-HZZ.root", weights="EventWeight")
    assert fs.compare(sample, sample, rng=1).pvalue > 0.99


@pytest.mark.parametrize("test", [fs.ks_test, fs.chi2_test, fs.energy_test, fs.compare])
def test_a_null_result_says_what_it_excludes(test, rng):
    a, b = rng.normal(size=(2, 1000))
    assert "at 95%" in repr(test(a, b, rng=1))
    assert "at 95%" not in repr(test(a, b + 1, rng=1))


@pytest.mark.parametrize(
    "names",
    [("__run__", "__event__"), ("runNb", "eventNb"), ("lbn", "ievt"), ("Aux.run", "Aux.event")],
)
def test_other_experiments_run_and_event_numbers(names, rng):
    def table(first):
        run, event = (first + rng.integers(0, count, 300) for count in (20, 10**7))
        return {names[0]: run, names[1]: event, "x": rng.normal(size=300)}

    assert fs.energy_test(table(0), table(10**7), rng=1).columns == ("x",)


@pytest.mark.parametrize("is_excess", [True, False])
def test_a_step_that_would_hide_much_is_refused(is_excess, rng):
    a, b = rng.exponential(3, (2, 20_000)) ** (1 if is_excess else 2) / (1 if is_excess else 9)
    a = np.append(a.round(), np.zeros(3000)) if is_excess else a.round()[a > 0.5]
    with pytest.raises(fs.InputError, match="are at 0, which may be a real difference"):
        fs.energy_test(a, b)


def test_too_many_zeros_do_not_move_a_models_edge(rng):
    x = np.append(rng.exponential(3, 20_000).round(), np.zeros(3300))
    with pytest.raises(fs.InputError, match=r"start at -0\.5"):
        fs.gof_test(x, fs.Model(stats.expon(scale=3), [(0, 60)]))


def test_very_uneven_copies_are_refused(rng):
    a, b = rng.normal(size=(2, 2000, 2))
    a = np.repeat(a, np.maximum(300 // np.arange(1, 2001), 1), axis=0)
    with pytest.raises(fs.InputError, match="a few values fill many rows"):
        fs.energy_test(a, b)


def test_copies_do_not_narrow_a_roc_area(rng):
    a, b = rng.normal(1, 1, 500), rng.normal(size=500)
    once, often = fs.roc(a, b).area, fs.roc(np.repeat(a, 4), np.repeat(b, 4)).area
    assert often.upper - often.lower == pytest.approx(once.upper - once.lower, rel=0.02)


@pytest.mark.parametrize("test", [fs.pearson_test, fs.pull_test])
def test_scaled_counts_are_refused(test, rng):
    with pytest.raises(fs.InputError, match="multiples of 10"):
        test(10 * rng.poisson(100, 30), np.full(30, 1000), compare="shape")


def test_flow_bins_follow_their_named_axes(rng):
    model = fs.Model(lambda x: np.ones(len(x)), fs.Box({"x": (0, 1), "y": (0, 10)}))
    axes = hist.axis.Regular(5, 0, 9, name="y"), hist.axis.Regular(5, 0, 1, name="x")
    filled = hist.Hist(*axes).fill(x=rng.uniform(-1, 1, 4000), y=rng.uniform(0, 10, 4000))
    assert fs.gof_test(filled, model, rng=1).pvalue > 1e-3
    assert fs.gof_test(filled.fill(x=rng.random(4000), y=9.5), model, rng=1).sigma > 5


def test_a_sentinel_just_beyond_a_trend_is_found(rng):
    found = [fs.ks_test(*cures.trending(rng, share=0.05, value=8.0), rng=1) for _ in range(30)]
    assert min(result.sigma for result in found) > 5


def test_data_beyond_the_simulation_are_named(rng):
    result = fs.ad_test(*cures.trending(rng, width=4.0), rng=1)
    assert "of sample a lies beyond every event of the other" in str(result.notes)
