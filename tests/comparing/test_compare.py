import pickle
from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

import fivesigma as fs
from fivesigma.comparing import mapping


def ntuple(rng, size=500, first_event=0):
    return pd.DataFrame(
        {
            "runNumber": np.full(size, first_event),
            "serial": first_event + np.arange(size),
            "pt": rng.exponential(size=size),
            "eta": rng.normal(size=size),
            "njet": rng.poisson(1, size),
            "kind": rng.choice(["K", "pi"], size),
        }
    )


@pytest.fixture
def pair(rng):
    return ntuple(rng), ntuple(rng, first_event=9000)


def test_the_changed_variable_leads_and_bookkeeping_does_not(pair):
    a, b = pair
    assert fs.compare(a, b, rng=1).pvalue > 1e-3
    result = fs.compare(a, b.assign(eta=b.eta + 0.5), rng=1)
    assert (result.variables[0].name, result.sigma > 5) == ("eta", True)
    assert result["eta"].shift == pytest.approx(-0.5, rel=1e-9, abs=0.2)
    assert result["eta"].pvalue == pytest.approx(
        4 / 0.7 * result["eta"].result.pvalue, rel=1e-9, abs=0
    )
    assert "Left out (run or event numbers): runNumber, serial." in result.notes
    assert fs.compare(a, b, columns=["pt", "serial"], rng=1).variables[0].name == "serial"


def test_the_verdict_pays_for_every_test(pair):
    a, b = pair
    result = fs.compare(a, b.assign(pt=b.pt * 1.25), rng=1)
    parts = [result.variables[0].pvalue / 0.5, result.joint.pvalue / 0.4, result.map_pvalue / 0.1]
    assert result.pvalue == pytest.approx(min(1, *parts))
    joint = fs.energy_test(a[["pt", "eta"]], b.assign(pt=b.pt * 1.25)[["pt", "eta"]], rng=1)
    assert (result.statistic, result.joint.pvalue) == (joint.statistic, joint.pvalue)


def test_categories_are_tested_and_kept_out_of_distances(pair):
    a, b = pair
    b.loc[:150, "kind"] = "p"
    result = fs.compare(a, b, rng=1)
    assert result.joint.columns == ("pt", "eta")
    assert (result.variables[0].name, result["njet"].shift) == ("kind", None)
    assert result["kind"].overlay.labels == ("K", "p", "pi")
    only = fs.compare(a[["kind"]], b[["kind"]], rng=1)
    assert (only.statistic, only.pvalue) == (None, pytest.approx(only["kind"].result.pvalue))


def test_a_narrow_feature_in_one_variable_is_ranked_first(rng):
    a, b = rng.random((2, 6000, 2))
    b = b[rng.random(6000) < 0.7 + 0.3 * np.sin(100 * b[:, 1])]
    top = fs.compare(a, b, rng=1).variables[0]
    assert (top.name, top.result.test, top.sigma > 5) == ("1", "Two-sample χ² test", True)


def test_only_the_joint_test_sees_a_correlation(rng):
    a, b = rng.normal(size=(2, 800, 2))
    b[:, 1] = 0.6 * b[:, 0] + 0.8 * b[:, 1]
    result = fs.compare(a, b, rng=1)
    assert (result.decided_by, result.sigma > 5, result.variables[0].sigma < 3.5) == (
        "the joint test",
        True,
        True,
    )


def test_a_split_leaves_its_columns_out_but_a_shared_cut_does_not(pair, tmp_path):
    table = pair[0].assign(q=np.sign(pair[0].eta), other_q=-np.sign(pair[0].eta))
    table.drop(columns="eta").to_csv(tmp_path / "a.csv", index=False)
    a, b = (fs.read(tmp_path / "a.csv", cut=cut) for cut in ("pt>0.1 && q>0", "q < 0 and pt > 0.1"))
    result = fs.compare(a, b, rng=1)
    assert {variable.name for variable in result.variables} == {"pt", "njet", "kind"}
    assert "Left out (it follows the cut): other_q." in result.notes


@pytest.mark.parametrize("grouped", [False, True])
def test_a_large_map_is_of_the_two_variables_that_differ(grouped, rng, monkeypatch):
    monkeypatch.setattr(mapping, "_WHOLE_MAP_EVENTS", 100)
    a, b = rng.normal(size=(2, 800, 5))
    b[:, 3] = 0.8 * b[:, 1] + 0.6 * b[:, 3]
    a = fs.Sample(a, groups=np.arange(800) // 2) if grouped else a
    location = fs.compare(a, b, method=fs.Multiplier(99), rng=1).location
    assert (location.columns, location.n_a) == (("1", "3"), 640)


def test_json_and_pickle_keep_everything(pair):
    result = fs.compare(pair[0], fs.Sample(pair[1], weights=np.arange(500) % 3))
    for copy in (fs.Comparison.from_json(result.to_json()), pickle.loads(pickle.dumps(result))):
        assert (copy.to_json(), repr(copy)) == (result.to_json(), repr(result))


def test_the_pulls_are_those_of_the_chi_square_test(pair):
    variable = fs.compare(*pair, rng=1)["njet"]
    assert variable.overlay.pulls == pytest.approx(variable.result.pulls)
    assert variable.plot(ax=Figure().subplots()).child_axes[0].get_xlabel() == "njet"


def test_the_report_is_self_contained_and_names_stay_text(pair, tmp_path):
    names = {"pt": "<script>", "eta": "$x_1", "kind": '"><b>$\\bad{$'}
    a, b = (table.rename(columns=names).replace("K", "$\\K{$") for table in pair)
    fs.compare(a, b, rng=1).to_html(tmp_path / "report.html")
    tags, text, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = text.append
    parser.feed((tmp_path / "report.html").read_text(encoding="utf-8"))
    assert not {"script", "b", "link", "a"} & {tag for tag, _ in tags}
    assert [attributes["src"][:5] for tag, attributes in tags if tag == "img"] == ["data:"] * 6
    assert set(names.values()) <= set(text)
    assert [path.name for path in tmp_path.iterdir()] == ["report.html"]


def test_mistakes_name_the_remedy(pair):
    a, b = pair
    with pytest.raises(fs.InputError, match="sample a has no column 'ptt'"):
        fs.compare(a, b, columns=["ptt"])
    with pytest.raises(fs.InputError, match="text in one sample"):
        fs.compare(a, b.assign(kind=1))
    with pytest.raises(fs.InputError, match="no column is left"):
        fs.compare(a[["pt"]], b[["eta"]])


def test_single_and_double_precision_agree_on_ties(rng):
    a, b = ({"x": rng.choice([0.1, 0.2, 0.3], 300), "y": rng.normal(size=300)} for _ in "ab")
    a["y"][:60] = b["y"][:60] = -99.9
    single = {name: values.astype("f4") for name, values in a.items()}
    assert fs.compare(single, b, rng=1).pvalue > 1e-3
    assert fs.ks_test(b["x"], single["x"]).pvalue == fs.ks_test(b["x"], a["x"]).pvalue


def test_columns_that_make_the_weights_are_left_out(pair, tmp_path):
    a, b = pair[0].assign(w=1.0, pu=1.0), pair[1].assign(w=pair[0].pt, pu=np.cos(pair[0].eta / 9))
    b.to_csv(tmp_path / "b.csv")
    quick = {"method": fs.Multiplier(19), "rng": 1}
    notes = fs.compare(a, fs.read(tmp_path / "b.csv", weights="w * pu"), **quick).notes
    assert "Left out (used for weights or groups): w, pu." in notes
    assert (
        "Left out (used for weights or groups): w."
        in fs.compare(a, fs.Sample(b, weights=b.w), **quick).notes
    )


def test_missing_text_is_one_category():
    words = ["a", "b", None] * 50
    a, b = (
        pd.DataFrame({"x": kind(words)})
        for kind in (pd.Categorical, lambda x: pd.array(x, "string"))
    )
    assert fs.compare(a, b).pvalue == 1


def test_faults_in_unused_columns_do_not_matter(pair):
    a, b = (table.assign(when=pd.Timestamp(0), jets=[[1]] * 499 + [[]]) for table in pair)
    assert len(fs.compare(a.assign(lonely=np.nan), b, rng=1).variables) == 5
    assert len(fs.compare(a.assign(eta=np.nan), b, columns=["pt"], rng=1).variables) == 1
