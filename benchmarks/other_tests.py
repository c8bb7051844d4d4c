"""The other tests and `compare`, against scipy."""

import tempfile
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from scipy import spatial, stats

import fivesigma as fs
from benchmarks.energy import normal
from benchmarks.harness import row, timed

DRAWS = 999
NAMES = [f"x{column}" for column in range(20)]


def _gaps(x, y, axis):
    """The difference of the distribution functions at each pooled event, for a whole batch."""
    n, m = x.shape[axis], y.shape[axis]
    in_x = np.argsort(np.concatenate([x, y], axis), axis) < n
    return np.cumsum(np.where(in_x, 1 / n, -1 / m), axis)[..., :-1]


def _anderson(x, y, axis):
    gaps = _gaps(x, y, axis)
    below = np.arange(1, gaps.shape[-1] + 1) / (gaps.shape[-1] + 1)
    return gaps**2 @ (1 / (below * (1 - below)))


# Written for speed: scipy's own functions are slower inside its permutation test.
VECTORISED = {
    "ks_test": lambda x, y, axis: np.abs(_gaps(x, y, axis)).max(axis),
    "cvm_test": lambda x, y, axis: (_gaps(x, y, axis) ** 2).sum(axis),
    "ad_test": _anderson,
}
ASYMPTOTIC = {
    "ks_test": partial(stats.ks_2samp, method="asymp"),
    "cvm_test": partial(stats.cramervonmises_2samp, method="asymptotic"),
    "ad_test": lambda x, y: stats.anderson_ksamp([x, y]),
}


def mean_gap(x, y, axis=0):
    return x.mean(axis) - y.mean(axis)


def ours(name, size, dimensions, *arguments, **options):
    a, b = normal(size, dimensions)
    return lambda: getattr(fs, name)(a, b, *arguments, rng=1, **options)


def permuted(name, size):
    x, y = normal(size, 1)[..., 0]
    options = {"n_resamples": DRAWS, "vectorized": True, "alternative": "greater", "batch": 50}
    return lambda: stats.permutation_test((x, y), VECTORISED.get(name, mean_gap), **options)


def asymptotic(name):
    warnings.simplefilter("ignore")
    return partial(ASYMPTOTIC[name], *normal(10**6, 1)[..., 0])


def tree():
    points = np.vstack(normal(10**5, 3))
    return lambda: spatial.KDTree(points).query(points, 11, workers=-1)


def binned():
    a, b = normal(10**6, 2)
    edges = [np.linspace(-6, 6, 7)] * 2
    return lambda: stats.chi2_contingency([np.histogramdd(x, edges)[0].ravel() + 1 for x in (a, b)])


def bootstrapped(is_ours):
    x = normal(10**4, 1)[0, :, 0]
    if is_ours:
        return lambda: fs.bootstrap(x, np.mean, n=DRAWS, rng=1)
    return lambda: stats.bootstrap((x,), np.mean, n_resamples=DRAWS, batch=50)


def _write_ntuples(folder):
    import uproot

    rng = np.random.default_rng(1)
    for name in "ab":
        table = {column: rng.standard_normal(10**6, np.float32) for column in NAMES}
        table["x3"] += np.float32(0.01 * (name == "b"))
        table["w"] = rng.uniform(-0.2, 2, 10**6).astype(np.float32)
        with uproot.recreate(folder / f"{name}.root") as file:
            file.mktree("events", dict.fromkeys(table, np.float32)).extend(table)


def ntuples(folder, is_ours):
    import uproot

    paths = [folder / f"{name}.root" for name in "ab"]

    def compare():
        fs.compare(*(fs.read(path, weights="w") for path in paths), rng=1).to_html(
            folder / "report.html"
        )

    def baseline():
        a, b = (uproot.open(path)["events"].arrays(library="np") for path in paths)
        return [stats.ks_2samp(a[name], b[name]) for name in NAMES]

    return compare if is_ours else baseline


def run():
    sampled = partial(ours, method=fs.Permutation(DRAWS))
    for name in VECTORISED:
        work = f"`{name}`, 1e4+1e4, 999 permutations; against scipy's `permutation_test`"
        row(work, timed(sampled, name, 10**4, 1), timed(permuted, name, 10**4), faster=20)
    for name in ASYMPTOTIC:
        mine = timed(partial(ours, method=fs.Asymptotic()), name, 10**6, 1)
        row(
            f"`{name}`, 1e6+1e6, asymptotic; against scipy", mine, timed(asymptotic, name), faster=2
        )
    row(
        "`watson_test`, 1e6+1e6; against scipy's Cramér–von Mises",
        timed(ours, "watson_test", 10**6, 1),
        timed(asymptotic, "cvm_test"),
    )
    peer, edges = timed(binned), {"bins": [np.linspace(-6, 6, 7)] * 2, "method": fs.Asymptotic()}
    for name in ("chi2_test", "largest_pull_test"):
        row(
            f"`{name}`, 1e6+1e6, 2-D; against `histogramdd` and scipy",
            timed(partial(ours, **edges), name, 10**6, 2),
            peer,
        )
    row(
        "`knn_test`, 1e5+1e5, 3-D, 999 permutations; against one KDTree build and query",
        timed(sampled, "knn_test", 10**5, 3),
        timed(tree),
        slower=2,
    )
    row(
        "`permutation_test`, 1e4+1e4, a difference of means; against scipy",
        timed(sampled, "permutation_test", 10**4, 1, mean_gap),
        timed(permuted, "mean", 10**4),
        faster=2,
    )
    row(
        "`bootstrap`, 1e4, a mean, BCa; against scipy",
        timed(bootstrapped, True),
        timed(bootstrapped, False),
        faster=2,
    )
    with tempfile.TemporaryDirectory() as name:
        _write_ntuples(folder := Path(name))
        work = "`compare` and report, 1e6+1e6 weighted × 20, ROOT; against reading and `ks_2samp`"
        row(
            work,
            timed(ntuples, folder, True),
            timed(ntuples, folder, False),
            slower=10,
            gigabytes=3,
        )
