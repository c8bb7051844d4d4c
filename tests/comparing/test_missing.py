"""Missing values, lost columns and multiplicities."""

import json

import awkward as ak
import numpy as np
import pandas as pd
import pytest
import uproot

import fivesigma as fs
from fivesigma.cli.main import main


def jets(rng, mean, size=400):
    counts = rng.poisson(mean, size)
    pt = ak.unflatten(rng.exponential(size=counts.sum()), counts)
    return ak.Array({"met": rng.exponential(size=size), "Jet_pt": pt, "Jet_eta": -pt})


def written(events, path):
    if path.suffix == ".parquet":
        ak.to_parquet(events, path, extensionarray=False)
    else:
        with uproot.recreate(path) as file:
            file.mkrntuple("t", events)
    return str(path)


def test_the_rate_of_missing_values_is_compared(rng):
    a, b = (pd.DataFrame({"x": rng.normal(size=600), "n": rng.poisson(1, 600) * 1.0}) for _ in "ab")
    a.loc[:150, "x"], b.loc[:150, "n"] = np.inf, np.nan
    result = fs.compare(a, b, rng=1)
    assert (result["x"].sigma > 5, result["n"].sigma > 5) == (True, True)
    assert result["x"].effect_size == pytest.approx(151 / 600)
    assert result["n"].overlay.labels[-1] == "missing"
    assert fs.Comparison.from_json(result.to_json()).to_json() == result.to_json()


def test_a_column_that_one_sample_never_fills(rng):
    a, b = ({"x": rng.normal(size=200), "y": rng.normal(size=200)} for _ in "ab")
    a["y"] *= np.nan
    assert fs.compare(a, b, rng=1)["y"].sigma > 5


def test_only_compare_takes_missing_values(rng):
    x = np.append(rng.normal(size=100), np.nan)
    sample = fs.Sample({"x": x, "y": rng.random(101)}, weights=rng.random(101), keep_missing=True)
    assert fs.compare(sample, sample, rng=1).pvalue > 0.9
    for call in (fs.energy_test, fs.fisher_discriminant, lambda a, b: a.values):
        with pytest.raises(fs.InputError, match="column 'x' has 1 NaN"):
            call(sample, sample)
    assert fs.Sample(sample, columns="y").values.shape == (101, 1)


def test_nanoaod_against_itself(data):
    path = data / "root/nanoAOD_2015_CMS_Open_Data_ttbar.root"
    a, b = (fs.read(path, cut=f"event % 2 == {k}") for k in (0, 1))
    result = fs.compare(a, b, rng=1)
    assert result.pvalue > 1e-3
    assert "Left out (always missing): HTXS_Higgs_y." in result.notes


@pytest.mark.parametrize("wrap", [ak.Array, ak.to_arrow_table, lambda x: pd.DataFrame(x.to_list())])
def test_a_jagged_column_gives_its_length(wrap, rng):
    result = fs.compare(wrap(jets(rng, 2)), wrap(jets(rng, 4)), rng=1)
    assert [variable.name for variable in result.variables] == ["count(Jet_pt)", "met"]
    assert result.sigma > 5


@pytest.mark.parametrize("suffix", ["parquet", "root"])
def test_twice_the_jets_or_a_lost_column_fails_the_command(suffix, rng, tmp_path, capsys):
    def status(events, *more):
        other = written(events, tmp_path / f"b.{suffix}")
        return main(
            ["compare", first, other, "--fail-above", "3.7", "--seed", "1", "--json", *more]
        )

    first, same = written(jets(rng, 2), tmp_path / f"a.{suffix}"), jets(rng, 2)
    assert (status(same), status(jets(rng, 4))) == (0, 1)
    assert status(ak.with_field(same, np.full(400, 2.0), "w"), "--weights-b", "w * w") == 0
    assert status(same[["met", "Jet_pt"]], "--columns", "met") == 0
    assert status(same[["met", "Jet_pt"]]) == 1
    assert json.loads(capsys.readouterr().out.splitlines()[-1])["unmatched"] == ["Jet_eta"]


def test_infinities_of_opposite_sign_differ(rng):
    a, b = rng.normal(size=(2, 500))
    a[:150], b[:150] = np.inf, -np.inf
    assert fs.compare({"x": a}, {"x": b}, rng=1).sigma > 5
