"""The GPU path, against PTED's torch back end and the CPU. Needs a GPU, CuPy and PyTorch."""

from functools import partial

import numpy as np

import fivesigma as fs
from benchmarks.harness import Timing, row, timed

PERMUTATIONS = 1000
DEFAULT_CALLS = [
    ("energy_test", "1e3", 5),
    ("energy_test", "1e4", 5),
    ("energy_test", "1e6", 5),
    ("energy_test", "1e6", 2),
    ("locate", "1e3", 5),
    ("locate", "1e4", 5),
    ("locate", "2e5", 5),
]


def _samples(count, dimensions=5):
    return np.random.default_rng(1).standard_normal((2, int(float(count)), dimensions))


def _exact(device, count):
    options = {"kernel": fs.kernels.Distance(), "scale": None, "engine": "dense", "rng": 1}
    method = fs.Permutation(PERMUTATIONS)
    return partial(fs.energy_test, *_samples(count), method=method, device=device, **options)


def _pted(count):
    import torch
    from pted import pted

    x, y = torch.tensor(_samples(count), dtype=torch.float32, device="cuda")
    return partial(pted, x, y, permutations=PERMUTATIONS, two_tailed=False, batch_size=PERMUTATIONS)


def _default(device, call, count, dimensions):
    return partial(getattr(fs, call), *_samples(count, dimensions), device=device, rng=1)


def run():
    name = "5e4+5e4, 5-D, `Distance()`, exact, 1,000 permutations; against PTED on the GPU"
    ours, pted = timed(_exact, "cupy", "5e4"), timed(_pted, "5e4")
    row(name, ours, pted, faster=5)
    row("the same through PyTorch", timed(_exact, "torch", "5e4"), pted)
    row("the same through CuPy; against the CPU", ours, timed(_exact, None, "5e4"))
    for case in DEFAULT_CALLS:
        name = "default `{0}`, {1}+{1}, {2}-D; against the CPU".format(*case)
        row(name, timed(_default, "cupy", *case), timed(_default, None, *case), slower=1.2)
    name = "1e6+1e6, 5-D, `Distance()`, exact, 1,000 permutations; against a minute"
    row(name, timed(_exact, "cupy", "1e6", once=True), Timing(60), slower=1)
