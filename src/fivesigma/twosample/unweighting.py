"""Unweighting by accept–reject, where that loses less than flipping signs would.

Flips can give n events no more than 2⁻ⁿ, however large the other sample, and take their variance
from those few. Events kept in proportion to their weights are a plain sample of the same
distribution, for which permuting is exact. As weights tend to equal, all events are kept.
"""

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.nuisance import nuisances_of
from fivesigma.core.sample import Sample, annotated, pooled_ids

# Flips lose about this share of the information, over the smaller sample's events: with equal
# samples, and with very unequal ones (`python -m validation cures`).
_FLIPS_LOSE_IF_EQUAL, _FLIPS_LOSE_IF_UNEQUAL = 0.2, 25.0
# The largest weight seen stands for the largest possible. That needs events to spare.
_MOST_LOST = 0.15


def unweighted(a: Sample, b: Sample) -> tuple[Sample, Sample]:
    """Both without weights and groups, or else as they are."""
    if not (has_structure(a) or has_structure(b)) or not _may_unweight(a, b):
        return a, b
    given = np.array([s.effective_size for s in (a, b)])
    imbalance = (given[0] - given[1]) / given.sum()
    allowed = (_FLIPS_LOSE_IF_EQUAL + _FLIPS_LOSE_IF_UNEQUAL * imbalance**2) / given.min()
    left = np.array([1 / s.group_shares.max() for s in (a, b)])
    if 1 - (1 / given).sum() / (1 / left).sum() > min(allowed, _MOST_LOST):
        return a, b
    first, second = (_thinned(s, name) for s, name in ((a, "a"), (b, "b")))
    return (first, second) if min(len(first), len(second)) >= 2 else (a, b)


def has_structure(sample: Sample) -> bool:
    """Whether it has groups, or weights that differ."""
    is_weighted = sample.weights is not None and bool(np.ptp(sample.weights) > 0)
    return is_weighted or sample.groups is not None


def _may_unweight(a: Sample, b: Sample) -> bool:
    if any(
        s.weights is not None and (s.weights.min() < 0 or nuisances_of(s.weights)) for s in (a, b)
    ):
        return False
    if a.groups is None or b.groups is None:
        return True
    ids = pooled_ids(np.unique(a.groups), np.unique(b.groups))
    return len(np.unique(ids)) == len(ids)


def _thinned(sample: Sample, name: str) -> Sample:
    if not has_structure(sample):
        return sample
    kept = sample.select([*sample.table], _accepted(sample))
    note = (
        f"Sample {name} was unweighted by accept–reject, which keeps {len(kept):,} of its "
        f"{len(sample):,} events and makes the permutation test exact."
    )
    notes = (*kept.notes, *[note] * (len(kept) < len(sample)))
    return annotated(kept, weights=None, groups=None, notes=notes)


def _accepted(sample: Sample) -> Array:
    """At most one row of each group. The choice follows the events, not their order or a seed."""
    shares, size = sample.shares, len(sample)
    units = np.arange(size) if sample.groups is None else sample.groups
    rows = np.lexsort((*sample.values.T[np.argsort(sample.names)], shares.astype(np.float32)))
    _, firsts, codes = np.unique(units[rows], return_index=True, return_inverse=True)
    order = np.argsort(firsts[codes], kind="stable")
    rows, firsts = rows[order], firsts[codes][order]
    ends = np.cumsum(shares[rows])
    ends -= (ends - shares[rows])[np.searchsorted(firsts, firsts)]  # within its group
    levels = np.random.default_rng(size).random(size)[firsts] * ends.max()
    return np.sort(rows[(ends - shares[rows] <= levels) & (levels < ends)])
