import errno
import os
import re
import subprocess
import sys
import time

import numpy as np
import pytest
from scipy import stats

import fivesigma as fs
from fivesigma.null import checkpoint

A, B = np.random.default_rng(0).normal(size=(2, 150, 2))
LONG_RUN = """
import sys, time, numpy as np, fivesigma as fs
from fivesigma.null import blocks
blocks._SAVE_SECONDS = blocks._SAVING_SHARE = 0
def fit(x):
    time.sleep(0.002 * (len(sys.argv) > 2))
    return x.mean()
model = fs.Callbacks(generate=lambda mean, n, rng: rng.normal(mean, 1, n), fit=fit)
method = fs.Toys(1500, checkpoint=sys.argv[1])
print(fs.gof_test(np.linspace(-2, 2, 30), model, test="ks", method=method, rng=1).to_json())
"""


def energy(n, a=A, rng=1, kernel=None, **saving):
    return fs.energy_test(a, B, kernel=kernel, method=fs.Permutation(n, **saving), rng=rng)


def toys(n, **saving):
    return fs.gof_test(
        A[:, 0], stats.norm(), test=["ad", "watson"], method=fs.Toys(n, **saving), rng=1
    )


@pytest.mark.parametrize("run", [energy, toys])
def test_a_run_can_be_extended_and_cut_short(run, tmp_path):
    for count in (300, 700, 500):
        assert run(count, checkpoint=tmp_path / "run").pvalue == run(count).pvalue
    assert fs.merge([tmp_path / "run"]).n_draws == 700


def test_finished_draws_are_not_made_again(tmp_path):
    made = []

    def statistic(a, b):
        made.append(1)
        return a.mean()

    for _ in range(2):
        made.clear()
        fs.permutation_test(
            A, B, statistic, method=fs.Permutation(1000, checkpoint=tmp_path / "run"), rng=1
        )
    assert len(made) < 50


def test_a_run_killed_at_random_moments_equals_an_unbroken_one(tmp_path, rng):
    path = tmp_path / "run"

    def command(*arguments):
        return [sys.executable, "-c", LONG_RUN, *map(str, arguments)]

    for _ in range(3):
        size = path.stat().st_size if path.exists() else 0
        process = subprocess.Popen(command(path, "slowly"))
        while process.poll() is None and not (path.exists() and path.stat().st_size > size + 400):
            time.sleep(0.005)
        time.sleep(0.1 * rng.random())
        process.kill()
        process.wait()
    assert 0 < fs.merge([path]).n_draws < 1500
    assert subprocess.check_output(command(path)) == subprocess.check_output(
        command(tmp_path / "other")
    )


@pytest.mark.parametrize("run", [energy, toys])
def test_shards_merge_to_the_whole_and_the_missing_are_named(run, tmp_path):
    paths = [tmp_path / f"{k}" for k in range(1, 5)]
    counts = [run(1100, checkpoint=path, shard=(k, 4)).n_draws for k, path in enumerate(paths, 1)]
    assert sum(counts) == 1100
    partial = fs.merge([paths[0], paths[2], paths[0]])
    assert (partial.n_draws, partial.notes) == (
        counts[0] + counts[2],
        ("Missing or unfinished, of 4 shards: 2, 4.",),
    )
    whole = fs.merge(paths, output=tmp_path / "all")
    assert (whole.pvalue, whole.notes) == (run(1100).pvalue, ())
    assert run(1100, checkpoint=tmp_path / "all").pvalue == whole.pvalue


@pytest.mark.parametrize(
    "change",
    [
        {"a": A[1:]},
        {"rng": 2},
        {"kernel": fs.kernels.Log()},
        {"a": A + (np.arange(150) == 7)[:, None] * 0.01},
    ],
)
def test_other_data_or_settings_are_refused_and_nothing_is_overwritten(change, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    energy(300, checkpoint=first)
    saved = first.read_bytes()
    energy(300, checkpoint=second, **change)
    for call in (
        lambda: energy(300, checkpoint=first, **change),
        lambda: fs.merge([first, second]),
        lambda: fs.merge([second], output=first),
    ):
        with pytest.raises(fs.InputError, match="is of a run with"):
            call()
    assert first.read_bytes() == saved


def test_a_truncated_file_is_an_error_and_can_be_salvaged(tmp_path):
    path = tmp_path / "run"
    whole = energy(1000, checkpoint=path)
    path.write_bytes(path.read_bytes()[:-50])
    with pytest.raises(fs.InputError, match="3 of its 4 blocks"):
        energy(1000, checkpoint=path)
    assert fs.merge([path], output=path, salvage=True).n_draws == 768
    assert energy(1000, checkpoint=path).to_json() == whole.to_json()


def test_a_full_disk_is_an_error_and_loses_nothing(tmp_path, monkeypatch):
    path, write = tmp_path / "run", checkpoint.write_atomically
    energy(512, checkpoint=path)
    (tmp_path / "spare").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "spare"))

    def fail(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def write_if_it_fits(target, text):
        with monkeypatch.context() as patch:
            if target == path and text.count("\n") > 3:
                patch.setattr(os, "fsync", fail)
            write(target, text)

    monkeypatch.setattr(checkpoint, "write_atomically", write_if_it_fits)
    with pytest.raises(fs.InputError, match="No space left") as caught:
        energy(2048, checkpoint=path)
    assert fs.merge([path]).n_draws == 512
    assert fs.merge([re.search(r"are in (\S+)\. ", str(caught.value))[1]]).n_draws == 2048
    assert not list(tmp_path.glob("*.part"))


def test_the_file_is_versioned_text_and_other_files_are_left_alone(tmp_path):
    energy(300, checkpoint=tmp_path / "run")
    assert '"format_version": 1' in (tmp_path / "run").read_text(encoding="ascii").splitlines()[0]
    (tmp_path / "data.csv").write_text("x\n1\n")
    with pytest.raises(fs.InputError, match="no fivesigma checkpoint"):
        energy(300, checkpoint=tmp_path / "data.csv")
    assert (tmp_path / "data.csv").read_text() == "x\n1\n"
    with pytest.raises(fs.InputError, match="fixed seed"):
        energy(300, rng=None, checkpoint=tmp_path / "new")


def test_two_shards_do_not_share_a_file(tmp_path, rng):
    a, b = rng.normal(size=(2, 100))
    first, second = (fs.Permutation(999, checkpoint=tmp_path / "x", shard=(k, 2)) for k in (1, 2))
    done = fs.energy_test(a, b, method=first, rng=1)
    with pytest.raises(fs.InputError, match="belongs to shard 1"):
        fs.energy_test(a, b, method=second, rng=1)
    merged = fs.merge(str(tmp_path / "*"))
    assert (merged.n_draws, merged.statistic) == (done.n_draws, pytest.approx(done.statistic))


def test_merging_counts_both_tails_of_a_signed_statistic(tmp_path):
    method = fs.Permutation(500, checkpoint=tmp_path / "run")
    result = fs.permutation_test(A, B + 0.2, lambda a, b: a.mean(), method=method, rng=1)
    assert fs.merge([tmp_path / "run"]).pvalue == result.pvalue < 1
