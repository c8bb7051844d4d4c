import os
import sys
import zlib
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pytest

mpl.use("agg")
# The tests run in two processes, where OpenMP threads that spin would starve each other.
os.environ.setdefault("OMP_WAIT_POLICY", "passive")


@pytest.fixture
def rng(request):
    """Seeded by the test's name, so that no seed is ever picked."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(scope="session")
def data():
    folder = os.environ.get("FIVESIGMA_TEST_DATA")
    if not folder:
        pytest.skip("FIVESIGMA_TEST_DATA is not set")
    return Path(folder)


@pytest.fixture(autouse=True)
def _close_figures():
    yield
    if pyplot := sys.modules.get("matplotlib.pyplot"):
        pyplot.close("all")
