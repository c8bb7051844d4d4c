"""Splitting events into folds, so that what is learnt on some is judged on others."""

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import Seed

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Equal events are ties, not copies, if there are this few values, or this many are in both samples.
_FEW_VALUES, _SHARED = 30, 0.2
_GLANCED = 100_000


def hashed(points: Floats, seed: Seed) -> Indices:
    """Random, but the same for equal events, also after a trip through single precision."""
    keys = np.full(len(points), seed.key("folds"))
    with np.errstate(over="ignore"):
        for column in points.T:
            keys = (
                keys ^ (column.astype(np.float32) + np.float32(0)).view(np.uint32)
            ) * _MULTIPLIER
            keys ^= keys >> np.uint64(32)
    return ((keys * _MULTIPLIER) >> np.uint64(33)).astype(np.int64)


def split(a: Sample, b: Sample, count: int, seed: Seed) -> tuple[list[Indices], bool]:
    """Each event's fold, and whether it follows from the event's values. Groups stay together."""
    if a.groups is None and b.groups is None:
        keys = [hashed(sample.values, seed) for sample in (a, b)]
        first, second = (each[:_GLANCED] for each in keys)
        shared = max(np.isin(first, second).mean(), np.isin(second, first).mean())
        if shared < _SHARED and min(len(np.unique(x)) for x in (first, second)) > _FEW_VALUES:
            return [each % count for each in keys], True
    rng = seed.generator("folds")
    if a.groups is not None and b.groups is not None:
        ids, units = np.unique(np.concatenate([a.groups, b.groups]), return_inverse=True)
        return np.split((rng.permutation(len(ids)) % count)[units], [len(a)]), False
    each = (
        np.arange(len(s)) if s.groups is None else np.unique(s.groups, return_inverse=True)[1]
        for s in (a, b)
    )
    return [(rng.permutation(int(units.max()) + 1) % count)[units] for units in each], False
