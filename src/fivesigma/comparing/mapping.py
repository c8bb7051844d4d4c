"""The map of a comparison: in all its variables or, for many events, in the best two."""

import itertools
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.sample import Sample, pooled_ids
from fivesigma.core.seeds import Seed
from fivesigma.pairs.kernels import Gaussian
from fivesigma.twosample.locating import locate
from fivesigma.twosample.location import Location

# With more events than this in over three variables, a map in all of them would take minutes.
_WHOLE_MAP_EVENTS = 6000
_SCOUTING_SHARE = 0.2
_MAX_SCOUTS = 50_000
_MAX_CANDIDATES = 25
_BINS = 4
# In standard deviations. Finer detail would not show on a page, and takes most of the time.
_WIDTHS = (1.5, 0.6, 0.25, 0.1)


def map_of(
    a: Sample, b: Sample, options: dict[str, Any], seed: Seed
) -> tuple[Location, tuple[str, ...]]:
    """`options` are those of `locate`."""
    if len(a.names) <= 3 or len(a) + len(b) <= _WHOLE_MAP_EVENTS or min(len(a), len(b)) < 50:
        return locate(a, b, rng=seed.value, **options), ()
    # The events that pick the variables are left off the map, so that its p-values stay right.
    scouts = _scouts(a, b, seed)
    pair = _best_pair(*(s.select(s.names, rows) for s, rows in zip((a, b), scouts, strict=True)))
    first, second = (s.select(pair, ~rows) for s, rows in zip((a, b), scouts, strict=True))
    count = sum(map(np.count_nonzero, scouts))
    note = f"The map is of {' and '.join(pair)}, without the {count:,} events that picked them."
    kernels = [Gaussian(width) for width in _WIDTHS]
    return locate(
        first, second, kernel=kernels, exchangeable=options["exchangeable"], rng=seed.value
    ), (note,)


def _scouts(a: Sample, b: Sample, seed: Seed) -> list[Array]:
    rng = seed.generator("scouts")
    share = min(_SCOUTING_SHARE, _MAX_SCOUTS / min(len(a), len(b)))
    if a.groups is not None and b.groups is not None:
        ids, units = np.unique(pooled_ids(a.groups, b.groups), return_inverse=True)
        return np.split((rng.permutation(len(ids)) < share * len(ids))[units], [len(a)])
    chosen = []
    for sample in (a, b):
        units = (
            np.arange(len(sample))
            if sample.groups is None
            else np.unique(sample.groups, return_inverse=True)[1]
        )
        chosen.append((rng.permutation(int(units.max()) + 1) <= share * units.max())[units])
    return chosen


def _best_pair(a: Sample, b: Sample) -> list[str]:
    """By χ² on a coarse grid of quantiles."""
    charges = np.concatenate([a.shares, -b.shares])
    codes = {}
    for name, x, y in zip(a.names, a.values.T, b.values.T, strict=True):
        pooled = np.concatenate([x, y])
        codes[name] = np.searchsorted(
            np.quantile(pooled[:: len(pooled) // 5000 + 1], np.arange(1, _BINS) / _BINS), pooled
        )

    def chi2(cells: Array) -> float:
        variances = np.bincount(cells, charges**2)
        return float(
            (np.bincount(cells, charges)[variances > 0] ** 2 / variances[variances > 0]).sum()
        )

    candidates = sorted(codes, key=lambda name: -chi2(codes[name]))[:_MAX_CANDIDATES]
    pairs = itertools.combinations([name for name in codes if name in candidates], 2)
    return list(max(pairs, key=lambda pair: chi2(codes[pair[0]] * _BINS + codes[pair[1]])))
