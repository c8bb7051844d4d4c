"""The exit status when something other than the data goes wrong."""

import os
import subprocess
import sys
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

import numpy as np
import pytest

from fivesigma.cli import sigma
from fivesigma.cli.main import main

FULL = Path("/dev/full")
needs_full = pytest.mark.skipif(not FULL.exists(), reason="needs /dev/full")
# Each command, the file that it writes, and its status.
COMMANDS = [
    ("compare a.npy b.npy --fail-above 3 --report r.html", "r.html", 1),
    ("energy a.npy b.npy --fail-above 3 --json", None, 1),
    ("gof a.npy b.npy --fail-above 3 --plot p.svg", "p.svg", 1),
    ("separate a.npy b.npy --classifiers fisher --report r.html", "r.html", 0),
    ("interval --observed 3 --plot p.svg", "p.svg", 0),
    ("--help", None, 0),
]


@pytest.fixture(autouse=True)
def _files(tmp_path, rng, monkeypatch):
    monkeypatch.chdir(tmp_path)
    np.save("a.npy", rng.normal(size=200))
    np.save("b.npy", rng.normal(2, size=400))


@pytest.fixture
def closed_pipe():
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "w") as stream:
        yield stream


@pytest.mark.parametrize(("command", "written", "status"), COMMANDS)
def test_a_closed_pipe_changes_nothing(command, written, status, closed_pipe, monkeypatch):
    monkeypatch.setattr(sys, "stdout", closed_pipe)
    assert main(command.split()) == status
    assert written is None or Path(written).stat().st_size > 1000


@needs_full
def test_a_full_disk_is_one_line_and_the_report_is_still_written(capsys, monkeypatch):
    with FULL.open("w") as stream:
        monkeypatch.setattr(sys, "stdout", stream)
        assert main(COMMANDS[0][0].split()) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "No space left" in line
    assert Path("r.html").exists()


@needs_full
@pytest.mark.parametrize(
    ("ending", "status"),
    [("--version >/dev/full", 2), ("--version >&-", 0), ("--wrong 2>/dev/full", 2)],
)
def test_the_status_survives_the_interpreters_exit(ending, status):
    command = ["sh", "-c", f'"$0" -m fivesigma {ending}', sys.executable]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == status
    assert len(finished.stderr.splitlines()) <= 1


@pytest.mark.parametrize(
    "error", [ZeroDivisionError(), OSError(5, "I/O error"), BrokenProcessPool(), SystemExit(1)]
)
def test_no_failure_reads_as_a_difference(error, monkeypatch, capsys):
    def fail(options):
        raise error

    monkeypatch.setattr(sigma, "run", fail)
    assert main(["sigma", "0.1"]) == 2
    assert capsys.readouterr().err.splitlines()[-1].startswith("fivesigma: ")


def test_a_bound_below_the_threshold_does_not_pass(capsys):
    command = ["energy", "a.npy", "b.npy", "--method", "permutation:99", "--fail-above"]
    assert main([*command, "2"]) == 1
    assert main([*command, "3"]) == 2
    assert "cannot decide" in capsys.readouterr().err
