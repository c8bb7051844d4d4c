import os
import signal
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from multiprocessing import get_context

import numpy as np
import pytest
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_info

import fivesigma as fs
from fivesigma.core.spreading import running_on, spread

pytestmark = pytest.mark.xdist_group("executors")


@pytest.fixture(scope="module")
def client():
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "dashboard_address": None,
        "host": "127.0.0.1",
    }
    with LocalCluster(processes=True, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture(scope="module", params=["threads", "processes", "dask"])
def executor(request):
    if request.param == "dask":
        yield request.getfixturevalue("client")
        return
    with (
        ThreadPoolExecutor(3)
        if request.param == "threads"
        else ProcessPoolExecutor(2, get_context("spawn")) as pool
    ):
        yield pool


def calls():
    rng = np.random.default_rng(0)
    a, b, big = rng.random((300, 2)), rng.random((400, 2)), rng.random((2, 5500, 4))
    model = fs.Model(lambda x, tau: np.exp(-x / tau), [(0, 1)], {"tau": 1.0})
    x = model.generate(200, rng=rng)
    fit = fs.fit(model, x)
    wide = fs.kernels.Gaussian(1.0)
    return {
        "permutations": lambda **o: (
            fs.energy_test(a, b, method=fs.Permutation(4000), **o).null_distribution
        ),
        "tiles": lambda **o: (
            fs.energy_test(*big, kernel=wide, method=fs.Permutation(5), **o).null_distribution * 1e3
        ),
        "own statistic": lambda **o: (
            fs.permutation_test(
                a, b, lambda p, q: p.mean(), method=fs.Permutation(300), **o
            ).null_distribution
        ),
        "map": lambda **o: fs.locate(a, b, method=fs.Permutation(1100), **o).pvalues,
        "bootstrap": lambda **o: fs.bootstrap(x, lambda v: v.std(), n=600, **o).distribution,
        "toys": lambda **o: (
            fs.gof_test(x, fit, test="ad", method=fs.Toys(50), **o).null_distribution
        ),
        "bumps": lambda **o: (
            fs.bump_hunt(x, model, width=0.05, method=fs.Toys(50), **o).null_distribution
        ),
        "coverage": lambda **o: fs.coverage(fit, "tau", n=20, **o).ends,
        "folds": lambda **o: fs.train_classifier(a, b, "fisher", **o).signal_scores.values,
    }


@pytest.mark.parametrize("name", list(calls()))
def test_any_executor_gives_the_serial_result(name, executor):
    call = calls()[name]
    assert call(rng=1, executor=executor) == pytest.approx(
        call(rng=1), rel=1e-9, abs=1e-6 * (name == "tiles")
    )


class Arrivals:
    """Leaves a mark each time it is unpickled."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return eval, (f"open({self.path!r}, 'a').write('x')",)


def test_data_is_loaded_once_on_each_worker_and_threads_are_held(executor, tmp_path):
    (log := tmp_path / "arrivals").touch()
    data = Arrivals(str(log))

    def job(item):
        blas = [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]
        return item, data is not None, min(blas)

    with running_on(executor):
        assert list(spread(job, range(40))) == [(item, True, 1) for item in range(40)]
    assert len(log.read_text()) <= 2


def test_a_worker_that_is_killed_midway_changes_nothing(client, tmp_path):
    x, parent, mark = np.random.default_rng(0).normal(size=100), os.getpid(), tmp_path / "killed"

    def fit(events):
        if os.getpid() != parent and events[0] > 1.5 and not mark.exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return events.mean()

    model = fs.Callbacks(generate=lambda mean, n, rng: rng.normal(mean, 1, n), fit=fit)
    spread_out, serial = (
        fs.gof_test(x, model, test="ks", method=fs.Toys(300), rng=1, executor=e)
        for e in (client, None)
    )
    assert mark.exists()
    assert spread_out.null_distribution.tolist() == serial.null_distribution.tolist()


def test_other_things_are_no_executors():
    with pytest.raises(fs.InputError, match="executor=4"):
        fs.ks_test([1, 2], [3, 4], executor=4)
