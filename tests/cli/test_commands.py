import json
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import fivesigma as fs
from fivesigma.cli.main import main


@pytest.fixture
def files(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("a.csv", "b.csv"):
        columns = [
            *rng.normal(size=(2, 200)),
            rng.choice([-1, 1], 200),
            rng.random(200),
            np.arange(200),
        ]
        np.savetxt(name, np.transpose(columns), delimiter=",", header="x,y,q,w,Event", comments="")
    return ["a.csv", "b.csv"]


@pytest.fixture
def compare(capsys):
    def run(*arguments):
        assert main(["compare", *map(str, arguments), "--json", "--seed", "1"]) == 0
        return json.loads(capsys.readouterr().out)

    return run


def test_the_command_gives_the_librarys_result(files, compare):
    options = [
        "--columns",
        "x, hypot(x, y)",
        "--cut",
        "y > -1",
        "--cut-b",
        "q > 0",
        "--weights-b",
        "w",
    ]
    printed = compare(*files, *options, "--kernel", "gaussian:0.5,log", "--method", "multiplier:99")
    a = fs.read(files[0], columns=["x", "hypot(x, y)"], cut="y > -1")
    b = fs.read(files[1], columns=["x", "hypot(x, y)"], cut="y > -1 and q > 0", weights="w")
    kernels = [fs.kernels.Gaussian(0.5), fs.kernels.Log()]
    result = fs.compare(a, b, kernel=kernels, method=fs.Multiplier(99), rng=1)
    for key in ("statistic", "pvalue", "sigma", "n_a", "n_b"):
        assert printed[key] == getattr(result, key)


def test_cut_weight_and_event_columns_are_left_out_with_a_note(files, compare):
    printed = compare(*files, "--cut-a", "q > 0", "--cut-b", "q < 0", "--weights", "w")
    assert printed["settings"]["columns"] == ["x", "y"]
    assert "Left out (run or event numbers): Event." in printed["notes"]


def test_pipelines_get_status_1_above_a_significance_and_still_a_report(files, tmp_path):
    command = ["compare", *files, "--columns", "x,y", "--seed", "1", "--fail-above", "4"]
    assert main(command) == 0
    assert main([*command, "--cut-a", "x > 0", "--report", "r.html", "--plot", "m.svg"]) == 1
    assert "--fail-above 4" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert (tmp_path / "m.svg").exists()


def test_the_demo_saves_its_map(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--events", "600"]) == 0
    assert "significance" in capsys.readouterr().out
    assert (tmp_path / "fivesigma-demo.png").read_bytes()[1:4] == b"PNG"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--columns", "xx"], "did you mean 'x'"),
        (["--cut", "x > 99"], "leaves none"),
        (["--cut-a", "x >\n"], "cannot read"),
        (["--kernel", "gaussian"], "gaussian:WIDTH"),
        (["--method", "permutation:0"], "out of range"),
        (["--scale", "1,2"], "each of the"),
        (["--seed", "x"], "invalid int"),
        (["--plot", "a.csv"], "must end in"),
        (["--plot", "nowhere/map.png"], "no folder"),
        (["--report", "b.csv"], "must end in"),
        (["--nonsense"], "unrecognized"),
    ],
)
def test_bad_input_is_one_line_and_status_2(files, options, message, capsys):
    assert main(["compare", *files, *options]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


def test_public_dalitz_files_need_no_options(data, compare):
    printed = compare(data / "dalitz/sample1.txt", data / "dalitz/sample2.txt")
    assert (printed["n_a"], printed["n_b"]) == (50_106, 50_255)
    assert printed["pvalue"] < 0.01


@pytest.mark.parametrize(
    ("name", "cuts", "total"),
    [
        ("cms/zmumu.csv", ("Q1 > 0", "Q1 < 0"), 10_851),
        ("root/uproot-Zmumu.root", ("Q1 > 0", "Q1 < 0"), 2304),
        ("root/ntpl001_staff_rntuple_v1-0-0-0.root", ("Age < 45", "Age >= 45"), 3354),
    ],
)
def test_public_files_split_by_cuts(data, compare, name, cuts, total):
    printed = compare(data / name, data / name, "--cut-a", cuts[0], "--cut-b", cuts[1])
    assert printed["n_a"] + printed["n_b"] == total


@pytest.mark.skipif(os.name != "posix", reason="needs signals")
def test_ctrl_c_stops_a_run_that_would_take_hours(tmp_path, rng):
    np.save(tmp_path / "a.npy", rng.normal(size=(20_000, 6)))
    code = (
        "import signal, sys, fivesigma.cli.compare, fivesigma.cli.main as cli;"
        "signal.signal(signal.SIGINT, signal.default_int_handler);"
        "print(flush=True); sys.exit(cli.main())"
    )
    options = ["--kernel", "log", "--engine", "dense", "--method", "permutation:9000000"]
    command = [sys.executable, "-c", code, "compare", "a.npy", "a.npy", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            process.stdout.readline()
            time.sleep(2)
            process.send_signal(signal.SIGINT)
            assert process.communicate(timeout=60)[1] == "fivesigma: interrupted.\n"
            assert process.returncode == 130
        finally:
            process.kill()
