import os
import signal
import subprocess
import sys

import pytest

# The parent's threads and OpenMP's have run before each fork.
SCRIPT = """
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
import numpy as np
import fivesigma as fs

a, b = np.random.default_rng(0).normal(size=(2, 100, 2))
trained = fs.train_classifier(a, b, folds=2, rng=1)

def toy(rng):
    return tuple(rng.random((2, 40, 2)))

def threaded(x, y, rng):
    return fs.ks_test(trained(x), trained(y), rng=rng)

def spreading(x, y, rng):
    return fs.permutation_test(x, y, lambda p, q: p.mean(), method=fs.Permutation(130), rng=rng)

for call in (
    lambda **o: fs.calibrate(threaded, toy, n=17, **o).pvalues,
    lambda **o: fs.calibrate(spreading, toy, n=17, **o).pvalues,
    lambda **o: fs.bootstrap(a[:20], lambda x: fs.roc(*x.T).area, n=260, **o).distribution,
    lambda **o: fs.train_classifier(a, b, folds=2, **o).signal_scores.values,
):
    serial = call(rng=1)
    with ProcessPoolExecutor(2, get_context("fork")) as pool:
        assert np.allclose(call(rng=1, executor=pool), serial)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_calls_inside_tasks_run_on_a_forked_pool():
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    process = subprocess.Popen([sys.executable, "-c", SCRIPT], env=environment, process_group=0)
    try:
        assert process.wait(120) == 0
    finally:
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGKILL)
