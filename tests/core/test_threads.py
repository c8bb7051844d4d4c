import io
import multiprocessing
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from threadpoolctl import threadpool_info

import fivesigma as fs
from fivesigma.core import progress


def _pvalue(seed):
    a, b = (fs.datasets.dalitz(700, rng=n) for n in (1, 2))
    return fs.energy_test(a, b, kernel=fs.kernels.Log(), rng=seed).pvalue


def test_calls_from_threads_agree_and_restore_blas():
    expected = _pvalue(3)
    before = threadpool_info()
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(_pvalue, [3] * 4)) == [expected] * 4
    assert threadpool_info() == before


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_calls_work_after_a_fork():
    expected = _pvalue(3)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        assert pool.apply_async(_pvalue, [3]).get(60) == expected


@pytest.mark.parametrize("is_terminal", [True, False])
def test_bars_show_only_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "DELAY_SECONDS", 0.0)
    _pvalue(3)
    assert ("Summing pairs" in stream.getvalue()) == is_terminal
