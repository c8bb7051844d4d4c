"""Splitting events into folds, so that what is learnt on some is judged on others."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.repeats import with_repeats_grouped
from fivesigma.core.sample import Sample, pooled_ids
from fivesigma.core.seeds import Seed

EVERY_FOLD = -1

_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)
# Equal events are ties, not copies, if they are this many, and this share of all.
_MANY, _COMMON = 10, 0.01
_FEW_VALUES = 200
# Ties that chain more than this share of the events together are by chance, and no copies.
_LONGEST_CHAIN = 0.1


class Folds:
    """`homes` has each event's fold. Groups stay together, and so do copies of an event.

    A value that is too common to be a copy is spread over all folds, so that each can learn it.
    """

    def __init__(self, a: Sample, b: Sample, count: int, seed: Seed) -> None:
        self._count, self._seed, rng = count, seed, seed.generator("folds")
        keys = np.concatenate([self._hashed(sample.values) for sample in (a, b)])
        values, inverse, counts = np.unique(keys, return_inverse=True, return_counts=True)
        is_common = counts >= max(_MANY, _COMMON * len(keys))
        is_common |= len(values) <= min(_FEW_VALUES, len(keys) // _MANY)
        if a.groups is None and b.groups is None:
            homes, tied = keys % count, np.flatnonzero(is_common[inverse])
            homes[tied] = rng.permutation(len(tied)) % count
            is_listed = is_common
        else:
            homes = _dealt(_chained(units_of(a, b), inverse, ~is_common[inverse]), count, seed)
            is_listed = np.ones(len(values), bool)
        of_values = np.empty(len(values), np.intp)
        of_values[inverse] = homes
        of_values[inverse[homes != of_values[inverse]]] = EVERY_FOLD
        self._listed = values[is_listed], of_values[is_listed]
        self.homes: list[Indices] = np.split(homes, [len(a)])

    def of(self, points: Floats) -> Indices:
        """For any events, the fold that they were in or would be in; or EVERY_FOLD."""
        keys, (known, homes) = self._hashed(points), self._listed
        if not len(known):
            return keys % self._count
        slots = np.searchsorted(known, keys).clip(0, len(known) - 1)
        return np.where(known[slots] == keys, homes[slots], keys % self._count)

    def _hashed(self, points: Floats) -> Indices:
        """Random, but the same for equal events, also after a trip through single precision."""
        keys = np.full(len(points), self._seed.key("folds"))
        with np.errstate(over="ignore"):
            for column in points.T:
                keys ^= (column.astype(np.float32) + np.float32(0)).view(np.uint32)
                keys *= _MULTIPLIER
                keys ^= keys >> np.uint64(32)
        return ((keys * _MULTIPLIER) >> np.uint64(1)).astype(np.int64)


def random_folds(a: Sample, b: Sample, count: int, seed: Seed) -> list[Indices]:
    """Whatever the events' values are. Groups stay together."""
    return np.split(_dealt(units_of(a, b), count, seed), [len(a)])


def with_copies_grouped(a: Sample, b: Sample) -> tuple[Sample, Sample]:
    return with_repeats_grouped(a, b, 0), with_repeats_grouped(b, a, 1)


def _dealt(units: Indices, count: int, seed: Seed) -> Indices:
    return (seed.generator("random folds").permutation(int(units.max()) + 1) % count)[units]


def _chained(units: Indices, values: Indices, may_be_copy: Array) -> Indices:
    """Units that share an event as one, as where the same event is in both samples."""
    size = len(units)
    ends = units[may_be_copy], size + values[may_be_copy]
    links = sparse.coo_array((np.ones(len(ends[0])), ends), shape=(2 * size, 2 * size))
    chains = connected_components(links, directed=False)[1][units]
    longest = max(_LONGEST_CHAIN * size, 2 * int(np.bincount(units).max()))
    return units if np.bincount(chains).max() > longest else chains


def units_of(a: Sample, b: Sample) -> Indices:
    """For each row of a and then of b, the number of its event or group."""
    if a.groups is not None and b.groups is not None:
        return np.unique(pooled_ids(a.groups, b.groups), return_inverse=True)[1]
    first, second = (
        np.arange(len(s)) if s.groups is None else np.unique(s.groups, return_inverse=True)[1]
        for s in (a, b)
    )
    return np.concatenate([first, second + first.max() + 1])
