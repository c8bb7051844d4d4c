"""The energy test and its map, against PTED at its best settings."""

import tempfile
from pathlib import Path

import numpy as np

import fivesigma as fs
from benchmarks.harness import Timing, row, timed, timed_python

Gaussian = fs.kernels.Gaussian
EXACT = {"kernel": fs.kernels.Distance(), "scale": None, "method": fs.Permutation(1000)}


def normal(size, dimensions):
    return np.random.default_rng(size).normal(size=(2, size, dimensions))


def dalitz(size):
    return [fs.datasets.dalitz(size, rng=size + side).values for side in (0, 1)]


def weighted_dalitz(size):
    a, b = dalitz(size)
    return a, fs.Sample(b, weights=np.random.default_rng(size).choice([-1, 1, 1, 1], size))


def shifted(size, sigma):
    """By the amount that one Gaussian of width 1 sees at this significance."""
    a, b = normal(size, 2)
    low, high = 0.0, 3.0
    for _ in range(14):
        shift = (low + high) / 2
        seen = fs.energy_test(a + shift, b, kernel=Gaussian(1), method=fs.Asymptotic(), rng=1).sigma
        low, high = (shift, high) if seen < sigma else (low, shift)
    return a + shift, b


def ours(make, sizes, options, call="energy_test"):
    a, b = make(*sizes)
    return lambda: getattr(fs, call)(a, b, rng=1, **options)


def peer(make, sizes, landmarks=None):
    from pted import pted

    a, b = make(*sizes)
    options = {"n_landmarks": landmarks, "batch_size": 200 if landmarks else 1000}
    return lambda: pted(a, b, permutations=1000, two_tailed=False, **options)


def _command_line():
    a, b = normal(1000, 3)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder) / name for name in ("a.csv", "b.csv")]
        for path, events in zip(paths, (a, b), strict=True):
            np.savetxt(path, events, delimiter=",", header="x,y,z", comments="")
        command = timed_python("-m", "fivesigma", "compare", *paths, "--seed", 1)
    imports = timed_python("-c", "import scipy.stats, numba").seconds
    allowance = Timing(1.5 * imports + timed(ours, normal, (1000, 3), {}, "compare").seconds)
    row(
        "`fivesigma compare`, 1,000-row CSVs; against 1.5× the imports plus `fs.compare`",
        command,
        allowance,
        slower=1,
    )


def run():
    small = timed(peer, normal, (1000, 2))
    row(
        "1e3+1e3, 2-D, `Distance()`, 1,000 permutations; against PTED",
        timed(ours, normal, (1000, 2), EXACT),
        small,
        faster=3,
    )
    sizes = (10_000, 8)
    row(
        "1e4+1e4, 8-D, the same",
        timed(ours, normal, sizes, EXACT),
        timed(peer, normal, sizes),
        faster=6,
        gigabytes=0.6,
    )
    one = {"kernel": Gaussian(0.2)}
    landmarks = timed(peer, dalitz, (10**5,), 500)
    row(
        "1e5+1e5 Dalitz, one Gaussian; against PTED's landmarks",
        timed(ours, dalitz, (10**5,), one),
        landmarks,
        faster=25,
    )
    sizes = (200_000, 5)
    row(
        "2e5+2e5, 5-D, Gaussian of width 1; against PTED's landmarks",
        timed(ours, normal, sizes, {"kernel": Gaussian(1)}),
        timed(peer, normal, sizes, 500),
        faster=10,
    )
    for name, options in (("one Gaussian", one), ("default scan", {})):
        million = timed(ours, dalitz, (10**6,), options)
        row(
            f"1e7+1e7 Dalitz, {name}; against 1e6+1e6",
            timed(ours, dalitz, (10**7,), options),
            million,
            slower=12,
            gigabytes=2,
        )
    row(
        "1e6+1e6 Dalitz, default scan; against PTED's landmarks on 1e5+1e5",
        million,
        landmarks,
        slower=1,
    )
    five = timed(ours, shifted, (1000, 5), {"kernel": Gaussian(1)})
    row(
        "5σ to 10%, 1e3+1e3, one Gaussian; against PTED's 1,000 permutations",
        five,
        small,
        slower=10,
    )
    row(
        "the same at 20σ; against 5σ",
        timed(ours, shifted, (1000, 20), {"kernel": Gaussian(1)}),
        five,
        slower=1,
    )
    row(
        "`import fivesigma`; against `import numpy`",
        timed_python("-c", "import fivesigma"),
        timed_python("-c", "import numpy"),
        slower=2,
    )
    _command_line()
    untargeted = {
        "`Log()`": (dalitz, (10**6,), {"kernel": fs.kernels.Log()}),
        "`Distance()`": (dalitz, (10**6,), {"kernel": fs.kernels.Distance()}),
        "default scan, 25% negative weights": (weighted_dalitz, (10**6,), {}),
        "`locate`": (dalitz, (10**6,), {}, "locate"),
    }
    for name, job in untargeted.items():
        row(
            f"1e6+1e6 Dalitz, {name}; against PTED's landmarks on 1e5+1e5",
            timed(ours, *job),
            landmarks,
        )
