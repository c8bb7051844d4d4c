"""Input as it comes from pandas, uproot and numpy."""

import hist
import numpy as np
import pandas as pd
import pytest
import uproot
from iminuit import Minuit, cost
from scipy import stats

import fivesigma as fs


def test_a_root_histogram_keeps_its_axis(tmp_path, rng):
    filled = [hist.Hist.new.Reg(20, 0, 10).Double().fill(rng.exponential(1.5, 3000)) for _ in "ab"]
    with uproot.recreate(tmp_path / "h.root") as file:
        file["a"], file["b"] = filled
    model = fs.Model(lambda t, tau: np.exp(-t / tau), [(0, np.inf)], {"tau": 1.0})
    with uproot.open(tmp_path / "h.root") as file:
        assert fs.fit(model, file["a"]).values == fs.fit(model, filled[0]).values
        tested = [(file["a"], file["b"]), filled, [each.to_numpy(flow=True) for each in filled]]
        assert len({fs.chi2_test(*pair, rng=1).pvalue for pair in tested}) == 1


def test_bare_counts_are_not_taken_for_events():
    with pytest.raises(fs.InputError, match=r"\(counts, edges\)"):
        fs.chi2_test([100, 200, 300, 400], [400, 300, 200, 101])


def test_a_histogram_gives_a_start_and_must_lie_in_the_domain(rng):
    counts = np.histogram(rng.normal(140, 8, 2000), 40, (100, 180))
    assert fs.fit(stats.norm, counts).values["loc"] == pytest.approx(140, abs=1)
    with pytest.raises(fs.InputError, match="slice it"):
        fs.bump_hunt(counts, "flat", width=2, domain=(130, 150))


def test_weights_in_another_row_order_are_refused(rng):
    table = pd.DataFrame({"x": rng.normal(size=50), "w": rng.random(50)})
    with pytest.raises(fs.InputError, match="different orders"):
        fs.Sample(table.sort_values("x")[["x"]], weights=table.w)


def test_a_table_against_an_array(rng):
    x, y = rng.normal(size=(2, 100))
    assert fs.ad_test(pd.DataFrame({"x": x}), y).statistic == fs.ad_test(x, y).statistic


def test_names_for_unnamed_columns(rng):
    values = rng.random((10, 2))
    assert fs.Sample(pd.DataFrame(values), columns=["a", "b"]).columns == ("a", "b")
    sample = fs.Sample(values, columns=["x", "w"], weights="w")
    assert (sample.columns, sample.weights.tolist()) == (("x",), values[:, 1].tolist())


def test_a_label_is_refused_and_an_index_is_left_out(rng):
    table = pd.DataFrame({"x": rng.normal(size=200), "q": rng.choice([-1, 1], 200)})
    with pytest.raises(fs.InputError, match="'q' is 1 in all of one sample"):
        fs.energy_test(table[table.q > 0], table[table.q < 0])
    halves = (table[table.q * sign > 0][["x"]].reset_index() for sign in (1, -1))
    assert "event numbers): index" in fs.energy_test(*halves, rng=1).notes[0]


def test_domains_and_regions_find_columns_by_name():
    table = pd.DataFrame({"type": ["G", "T"], "pt": [5.0, 50.0], "M": [91.0, 20.0]})
    assert fs.Box({"M": (70, 110)}).contains(table).tolist() == [True, False]
    assert fs.performance(lambda events: events["pt"] > 10, table).efficiency == 0.5
    with pytest.raises(fs.InputError, match="name them"):
        fs.Box([(70, 110)]).contains(table)


def test_a_pair_of_positions_is_a_range_and_the_plot_keeps_its_axis(rng):
    hunt = fs.bump_hunt(
        rng.random(300), "flat", width=0.02, domain=(0, 1), positions=(0.2, 0.6), method=fs.Toys(1)
    )
    assert hunt.positions[:, 0] == pytest.approx(np.linspace(0.2, 0.6, 41))
    ax = hunt.plot()
    ax.figure.draw_without_rendering()
    assert ax.child_axes[0].get_tightbbox().y0 >= 0


def test_a_parameter_that_minuit_lacks_stays_fixed(rng):
    x = rng.normal(size=600)
    minuit = Minuit(cost.UnbinnedNLL(x, lambda x, loc: stats.norm.pdf(x, loc)), loc=0).migrad()
    result = fs.gof_test(x, fs.Model(stats.norm(0, 1)), test="chi2", bins=10, minuit=minuit)
    assert result.ndf == 8


def test_the_ranking_is_a_table(rng):
    a, b = ({"x": rng.normal(shift, 1, 200), "y": rng.random(200)} for shift in (0, 1))
    assert pd.DataFrame(fs.compare(a, b, rng=1).ranking).name.tolist() == ["x", "y"]


def test_a_path_is_not_taken_for_events():
    with pytest.raises(fs.InputError, match=r"fs\.read"):
        fs.compare("data.root", "mc.root")
