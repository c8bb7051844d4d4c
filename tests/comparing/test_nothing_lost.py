"""No difference is left out on its way from the files to the test."""

import pickle

import awkward as ak
import hist
import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from scipy import stats

import fivesigma as fs
from fivesigma.cli.main import main


def saved(path, **columns):
    if path.suffix == ".parquet":
        ak.to_parquet(ak.Array(columns), path, extensionarray=False)
    else:
        pd.DataFrame(columns).to_csv(path, index=False)
    return str(path)


@pytest.mark.parametrize("lacking", [1, 2])
def test_a_file_of_a_glob_that_lacks_a_column_is_refused(lacking, rng, tmp_path, capsys):
    x, y = rng.normal(size=(2, 100))
    for k in (1, 2):
        saved(tmp_path / f"part{k}.csv", x=x + k, **({} if k == lacking else {"y": y}))
    with pytest.raises(fs.InputError, match=r"\by\b"):
        fs.read(f"{tmp_path}/part*.csv")
    whole = saved(tmp_path / "whole.csv", x=x, y=y)
    assert main(["compare", f"{tmp_path}/part*.csv", whole]) == 2
    assert "no column 'y'" in capsys.readouterr().err
    assert len(fs.read(f"{tmp_path}/part*.csv", columns="x")) == 200


def test_events_with_every_value_missing_are_not_taken_for_blank_rows(rng, tmp_path):
    x = np.where(np.arange(400) % 2, rng.normal(size=400), np.nan)
    with pytest.raises(fs.InputError, match="only empty cells"):
        fs.read(saved(tmp_path / "holes.csv", x=x, y=-x))
    x = np.append(x[1:], np.full(100, np.nan))[np.r_[0:4, 4:400:2, 400:499]]
    assert len(fs.read(saved(tmp_path / "spacers.csv", x=x, y=-x))) == 200


@pytest.mark.parametrize("changed", [{}, {"eventNumber": ak.unflatten(np.arange(200), 1)}])
def test_an_event_number_that_is_lost_or_became_jagged_fails(changed, rng, tmp_path):
    a = saved(tmp_path / "a.parquet", x=rng.normal(size=200), eventNumber=np.arange(200))
    b = saved(tmp_path / "b.parquet", x=rng.normal(size=200), **changed)
    assert main(["compare", a, b, "--fail-above", "5"]) == 1


def test_a_variable_that_the_weights_depend_on_is_tested(rng, tmp_path):
    a, b = (
        saved(tmp_path / f"{k}.csv", pt=rng.exponential(k, 900), y=rng.random(900), **more)
        for k, more in ((1, {"w": np.ones(900)}), (2, {"w": rng.uniform(1, 2, 900)}))
    )
    result = fs.compare(fs.read(a), fs.read(b, weights="w * (1 + 0.01 * pt)"), rng=1)
    assert ([v.name for v in result.variables], result.sigma > 5) == (["pt", "y"], True)
    bare = fs.read(a, columns=["pt", "y"])
    assert fs.energy_test(bare, fs.read(b, weights="w * (1 + 0.01 * pt)"), rng=1).sigma > 5


def test_a_cut_that_the_other_sample_passes_leaves_its_variable_in(rng, tmp_path):
    a, b = (
        saved(tmp_path / f"{k}.csv", pt=low + rng.exponential(k, 2000), y=rng.random(2000))
        for k, low in ((5, 20), (8, 15))
    )
    first, second = fs.read(a), pickle.loads(pickle.dumps(fs.read(b, cut="PT > 20")))
    assert min(test(first, second, rng=1).sigma for test in (fs.compare, fs.energy_test)) > 5
    for other in (fs.read(b, weights="1.0 * (pt > 20)"), fs.read(b, cut="21 < pt")):
        assert fs.energy_test(fs.read(a, cut="pt > 20"), other, rng=1).sigma > 5
    result = fs.compare(fs.read(a, cut="pt > 25"), fs.read(a, cut="pt <= 25"), rng=1)
    assert [variable.name for variable in result.variables] == ["y"]


def test_pandas_intervals_are_categories(rng):
    a, b = (pd.DataFrame({"bin": pd.cut(rng.normal(k, 1, 500), [-9, 0, 9])}) for k in (0, 1))
    assert fs.compare(a, b, rng=1).sigma > 5


def test_named_axes_are_matched_by_name(rng):
    def filled(*names):
        axes = (hist.axis.Regular(5, -3, 3, name=name) for name in names)
        return hist.Hist(*axes).fill(x=rng.normal(1, 1, 3000), y=rng.normal(0, 1, 3000))

    assert fs.chi2_test(filled("x", "y"), filled("y", "x"), rng=1).pvalue > 1e-3


def test_what_matplotlib_returns_is_a_histogram(rng):
    a, b = (plt.hist(rng.normal(k, 1, 500), np.arange(-5, 7)) for k in (0, 1))
    plt.close()
    assert fs.chi2_test(a, b, rng=1).statistic == fs.chi2_test(a[:2], b[:2], rng=1).statistic


def test_copies_neither_shrink_a_fits_errors_nor_make_a_peak(rng):
    x = rng.normal(size=2000)
    once, thrice = fs.fit(stats.norm, x), fs.fit(stats.norm, np.tile(x, 3))
    assert thrice.errors["loc"] == pytest.approx(once.errors["loc"], rel=0.02)
    assert fs.gof_test(np.tile(x, 3), thrice, rng=1).pvalue > 1e-3
    with pytest.raises(fs.InputError, match="copies"):
        fs.bump_hunt(np.tile(rng.random(500), 3), "flat", width=0.02, domain=(0, 1))


@pytest.mark.parametrize("paired", [False, True])
def test_the_bootstrap_redraws_copies_together(paired, rng):
    x, y = np.repeat(rng.normal(size=(2, 500)), 4, axis=1)
    result = fs.bootstrap((x, y), lambda x, y: x.mean() - y.mean(), paired=paired, rng=1)
    assert result.error == pytest.approx((2 / 500) ** 0.5, rel=0.15)
