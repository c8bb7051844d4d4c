"""The GPU path, against PTED's torch back end. Needs a GPU, and a CUDA build of PyTorch."""

from functools import partial

import numpy as np

import fivesigma as fs
from benchmarks.harness import Timing, row, timed

PERMUTATIONS = 1000


def _exact(who, count):
    a, b = np.random.default_rng(1).standard_normal((2, count, 5))
    if who == "pted":
        import torch
        from pted import pted

        x, y = (torch.tensor(each, dtype=torch.float32, device="cuda") for each in (a, b))
        return partial(
            pted, x, y, permutations=PERMUTATIONS, two_tailed=False, batch_size=PERMUTATIONS
        )
    options = {"kernel": fs.kernels.Distance(), "scale": None, "device": "cuda", "rng": 1}
    return partial(fs.energy_test, a, b, method=fs.Permutation(PERMUTATIONS), **options)


def run():
    name = "5e4+5e4, 5-D, 1,000 permutations, on the GPU; against PTED's torch back end"
    row(name, timed(_exact, "ours", 50_000), timed(_exact, "pted", 50_000), faster=5)
    name = "1e6+1e6, the same; against a minute"
    row(name, timed(_exact, "ours", 10**6, once=True), Timing(60), slower=1)
