import json

import numpy as np
import pandas as pd
import pytest

import fivesigma as fs
from fivesigma.cli.main import main


@pytest.fixture
def files(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.chdir(tmp_path)
    x, y = rng.normal(0.15, size=1500), rng.normal(size=6000)
    mass = np.append(rng.exponential(2, 1400), rng.normal(1.5, 0.05, 100))
    pd.DataFrame({"event": range(1500), "x": x, "<script>": mass}).to_csv("a.csv", index=False)
    pd.DataFrame(
        {"event": range(9000, 15_000), "x": y, "<script>": rng.exponential(2, 6000), "score": y}
    ).to_csv("b.csv", index=False)
    return tmp_path


def output(capsys, line):
    assert main([*line.split(), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_gof_says_that_it_is_fixed_unless_it_has_scores(files, capsys):
    fixed = output(capsys, "gof a.csv b.csv --columns x --test energy,ad --seed 1")
    assert (fixed["sigma"] > 3, "treated as fixed" in fixed["notes"][0], len(fixed["parts"])) == (
        True,
        True,
        2,
    )
    assert (
        output(capsys, "gof a.csv b.csv --columns x --scores score --seed 1 --plot map.png")[
            "sigma"
        ]
        < 3
    )
    assert (files / "map.png").stat().st_size


def test_bump(files, capsys):
    found = output(
        capsys, "bump a.csv --column `<script>` --range 0 4 --width 0.05 --seed 1 --plot bump.png"
    )
    assert found["position"] == pytest.approx(1.5, abs=0.03)
    assert found["local_sigma"] > found["sigma"] > 5
    assert (files / "bump.png").stat().st_size


def test_separate_leaves_out_event_numbers_and_writes_a_report(files, capsys):
    found = output(capsys, "separate a.csv b.csv --classifiers fisher,trees --folds 2 --seed 1")
    assert found["columns"] == ["x", "<script>"]
    assert all(0.5 < each["area"] < 0.7 for each in found["classifiers"].values())
    page = (files / "fivesigma-separate.html").read_text(encoding="utf-8")
    assert ("<script>" in page, "&lt;script&gt;" in page, page.count("<img")) == (False, True, 3)


def test_shards_on_workers_merge_to_the_whole(files, capsys):
    line = "energy a.csv b.csv --columns x --cut abs(x)<0.3 --method permutation:1000 --seed 1"
    for shard, workers in ((1, ""), (2, "--workers 2")):
        output(capsys, f"{line} --shard {shard}/2 --checkpoint {shard}.ckpt {workers}")
    assert output(capsys, "merge 1.ckpt 2.ckpt")["pvalue"] == output(capsys, line)["pvalue"]
    assert output(capsys, "energy a.csv b.csv --columns x --stream --seed 1")["n_b"] == 6000


def test_quick_numbers(files, capsys):
    assert output(capsys, "sigma 2.8665e-7")["sigma"] == pytest.approx(5, abs=1e-4)
    assert output(capsys, "sigma --sigma 2 --two-sided")["pvalue"] == pytest.approx(
        0.0455, abs=1e-4
    )
    assert output(capsys, "sigma --chi2 9 --ndf 1 --bounded")["sigma"] == pytest.approx(3)
    assert (
        output(capsys, "sigma --observed 10 --background 2")["pvalue"]
        == fs.counting_test(10, 2).pvalue
    )
    assert output(capsys, "interval --observed 6 --background 3 --cl 0.9 --plot belt.svg")[
        "upper"
    ] == pytest.approx(8.47, abs=0.01)
    assert output(capsys, "interval --measured -1 --cl 0.9")["upper"] == pytest.approx(
        0.81, abs=0.01
    )
    assert output(capsys, "interval --passed 10 10")["lower"] == fs.efficiency(10, 10).lower


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("sigma 5", "use --sigma"),
        ("sigma --chi2 3", "with --ndf"),
        ("interval --observed 3 --cl 90", "fraction"),
        ("bump a.csv --range 0 4 --width 0.1", "--column"),
        ("bump a.csv --column x --range 50 60 --width 1", "no event lies"),
        ("bump a.csv --column x --range 0 4 --width 0.1 --background spline", "is unknown"),
        ("energy a.csv b.csv --checkpoint c", "fixed number of draws"),
        ("energy a.csv b.csv --method permutation --checkpoint c --shard 3/2", "out of range"),
        ("energy a.csv b.csv --stream", "needs --columns"),
        ("merge a.csv", "no fivesigma checkpoint"),
        ("gof a.csv b.csv --test nn", "needs a Model"),
        ("separate a.csv b.csv --report a.csv", "must end in"),
    ],
)
def test_mistakes_get_one_line_and_status_2(line, message, files, capsys):
    assert main(line.split()) == 2
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error


@pytest.mark.parametrize(
    ("options", "is_noted"),
    [("20 --ndf 50", True), ("45 --ndf 50", False), ("0 --ndf 1 --bounded", False)],
)
def test_a_chi2_that_is_too_good_is_noted(options, is_noted, capsys):
    assert main(["sigma", "--chi2", *options.split()]) == 0
    assert ("p is above 0.99" in capsys.readouterr().out) == is_noted
