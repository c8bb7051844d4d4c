"""Rows that are copies of one event, which no test may count as independent.

Ties are copies if there are far more of them than the values' precision makes by chance. Rows
need not be identical: a variable of the whole event, repeated for each candidate, shows them too.
But only a second sample can tell that from a variable with few possible values, such as a ratio.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import special

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.errors import InputError
from fivesigma.core.event_numbers import with_related_rows_grouped
from fivesigma.core.rounding import MAX_DISCRETE_VALUES, distinct_values
from fivesigma.core.sample import Sample, annotated, effective_size

# How many times the ties expected by chance. Whole rows need more, as columns may be correlated.
_COLUMN_EXCESS, _ROW_EXCESS = 3.0, 30.0
_UNLIKELY = 1e-3
# A column's few commonest values may be sentinels, which are no copies.
_SENTINELS, _SENTINEL_EVENTS = 4, 10
# So may this share of the values, if they are that many times as common as all the others.
_STUCK_SHARE, _STUCK_GAP = 0.05, 10
# More rows to a value than this, or than there are values, make it a constant of a run.
_LARGEST_EVENT = 200
_DOMINATED = 0.1  # the effective share of the groups
_MOST_SIDES = 32
_MOST_LONE_COPIES = 20
_INFLATED = 1.1  # times the variance, which is 5% of an error
_MIXER = np.uint64(0x9E3779B97F4A7C15)


@dataclass(frozen=True)
class _Ties:
    """The values of a column, or of a hash of the rows, that occur more than once."""

    column: int | None
    values: Array
    counts: Indices
    by_chance: float  # the pairs that would tie among independent events

    @property
    def pairs(self) -> float:
        return float(self.counts @ (self.counts - 1.0)) / 2


def with_repeats_grouped(sample: Sample, other: Sample | None = None, side: int = 0) -> Sample:
    """With one ID for the copies of each event, unless it has IDs already.

    Ties that the `other` sample shares are by chance. Each `side` gets IDs of its own.
    """
    if sample.groups is not None or len(sample) <= MAX_DISCRETE_VALUES or not sample.names:
        return sample
    if other is None and (numbered := with_related_rows_grouped(sample)) is not sample:
        return numbered
    candidates = _candidates(sample.with_missing, other is not None or len(sample.names) == 1)
    for ties in sorted(candidates, key=lambda ties: -ties.pairs):
        if other is not None and ties.pairs <= _COLUMN_EXCESS * _shared(ties, other, len(sample)):
            continue
        slots, is_copy = _looked_up(ties, sample)
        ids = np.where(is_copy, len(sample) + slots, np.arange(len(sample)))
        where = "" if other is None else f" of {'ab'[side]}"
        note = (
            f"{ties.counts.sum():,} rows{where} are copies of "
            f"{len(ties.counts):,} events, and each event's rows were taken as one group."
        )
        return annotated(sample, groups=-1 - side - _MOST_SIDES * ids, notes=(*sample.notes, note))
    return sample


def with_many_repeats_grouped(sample: Sample, other: Sample | None = None, side: int = 0) -> Sample:
    """For an estimate, which a few copies do not harm: only if they would shrink its errors."""
    grouped = with_repeats_grouped(sample, other, side)
    if grouped is sample:
        return sample
    sizes = _sizes(grouped)
    # One variable with so many ties has few possible values, as a ratio of counts has.
    is_discrete = len(sample.names) == 1 and (
        np.median(sizes[sizes > 1]) > _MOST_LONE_COPIES or _is_dominated(sizes)
    )
    return sample if is_discrete or sizes @ sizes < _INFLATED * len(sample) else grouped


def check_copies(given: Sample, grouped: Sample, what: str) -> None:
    """Groups so uneven leave a test blind, though they may themselves be the difference."""
    if grouped is not given and _is_dominated(sizes := _sizes(grouped)):
        raise InputError(
            f"{what}: a few values fill many rows, up to {sizes.max():,.0f} each. If those are "
            "copies of events, keep one of each, or give their IDs as groups; if they are stuck "
            "values, test them with groups=np.arange(n), and other IDs in any other sample."
        )


def _sizes(grouped: Sample) -> Floats:
    return np.unique(np.asarray(grouped.groups), return_counts=True)[1].astype(float)


def _is_dominated(sizes: Floats) -> bool:
    return effective_size(sizes) < _DOMINATED * len(sizes)


def _candidates(values: Floats, by_column: bool) -> Iterator[_Ties]:
    columns = [_of_column(values, index) for index in range(values.shape[1])]
    for ties, _ in columns if by_column else ():
        events = len(values) - int(ties.counts.sum()) + len(ties.counts)
        most = events if len(columns) == 1 else min(events, _LARGEST_EVENT)
        is_event = len(ties.counts) > _SENTINELS and np.median(ties.counts) <= most
        if is_event and _is_excess(ties, _COLUMN_EXCESS):
            yield ties
    if len(columns) > 1 and all(len(ties.counts) or has_sentinel for ties, has_sentinel in columns):
        rows = _of_rows(values, [ties for ties, has_sentinel in columns if not has_sentinel])
        if _is_excess(rows, _ROW_EXCESS):
            yield rows


def _is_excess(ties: _Ties, factor: float) -> bool:
    if not ties.pairs > factor * ties.by_chance:
        return False
    return bool(special.gammainc(ties.pairs, ties.by_chance) < _UNLIKELY)


def _of_column(values: Floats, index: int) -> tuple[_Ties, bool]:
    """And whether it has a sentinel, or too few values to tell events apart."""
    ordered = np.sort(values[:, index])
    distinct, counts = distinct_values(ordered[: np.searchsorted(ordered, np.nan)])
    has_missing, is_discrete = bool(np.isnan(ordered[-1])), len(distinct) <= MAX_DISCRETE_VALUES
    if is_discrete or len(distinct) == len(ordered):
        return _Ties(index, distinct[:0], counts[:0], 0.0), is_discrete
    is_sentinel = _is_sentinel(counts)
    counts = np.where(is_sentinel, 1, counts)
    tied = distinct[counts > 1], counts[counts > 1]
    # Only part of a column may be rounded, so the tied values are looked at alone too.
    ties = _Ties(index, *tied, max(_on_a_grid(distinct, counts), _on_a_grid(*tied)))
    return ties, has_missing or bool(is_sentinel.any())


def _is_sentinel(counts: Indices) -> Array:
    tied = np.append(-np.sort(-counts[counts > 1]), np.ones(_SENTINELS + 1, counts.dtype))
    top = tied[: int(_STUCK_SHARE * len(counts)) + 1]
    stuck = top[:-1][top[:-1] >= _STUCK_GAP * top[1:]].min(initial=len(counts) + tied[0])
    return np.asarray(counts >= min(max(_SENTINEL_EVENTS, 3 * tied[_SENTINELS]), stuck))


def _on_a_grid(distinct: Floats, counts: Indices) -> float:
    """The pairs that tie by chance. Rounding shows as equal gaps, even through a logarithm."""
    with np.errstate(all="ignore"):
        gaps = np.diff(distinct)
        unevenness = np.abs(gaps[1:] / gaps[:-1] - 1)
    if len(unevenness) > MAX_DISCRETE_VALUES and np.mean(unevenness < 0.01) > 0.5:
        return float(counts @ (counts - 1.0)) / 2
    copies = counts[1:] - 1.0
    where_full = (copies[1:] * copies[:-1]) @ (unevenness < 0.2) / 2
    # Each tie on a sparse grid comes with a pair of equal gaps. Half a per cent are so anyway.
    anyway = 0.005 * len(unevenness)
    where_sparse = np.count_nonzero(unevenness < 0.01) - anyway + 3 * math.sqrt(anyway)
    return float(where_full + max(where_sparse, np.count_nonzero(unevenness < 1e-7)))


def _of_rows(values: Floats, telling: list[_Ties]) -> _Ties:
    """Independent rows coincide as often as their columns do, all at once."""
    is_event = (values != values[:, :1]).any(axis=1)  # else it is a sentinel throughout
    hashes, counts = np.unique(_hashed(values)[is_event], return_counts=True)
    is_copied = (counts > 1) & ~_is_sentinel(counts) & (len(hashes) > MAX_DISCRETE_VALUES)
    rows = _Ties(None, hashes[is_copied], counts[is_copied], 0.0)
    all_pairs = len(values) * (len(values) - 1) / 2
    chances = [max(ties.pairs - rows.pairs, ties.by_chance) / all_pairs for ties in telling]
    return _Ties(None, rows.values, rows.counts, all_pairs * math.prod(chances))


def _hashed(values: Floats) -> Array:
    hashes = np.zeros(len(values), np.uint64)
    for column in values.T:
        hashes = (hashes ^ (column + 0.0).view(np.uint64)) * _MIXER
        hashes ^= hashes >> np.uint64(29)
    return hashes


def _looked_up(ties: _Ties, sample: Sample) -> tuple[Indices, Array]:
    """For each row, its place among the tied values, and whether it is one of them."""
    values = sample.with_missing
    keys = _hashed(values) if ties.column is None else values[:, ties.column]
    slots = np.searchsorted(ties.values, keys).clip(0, len(ties.values) - 1)
    return slots, ties.values[slots] == keys


def _shared(ties: _Ties, other: Sample, size: int) -> float:
    """The pairs that would tie by chance, going by how often the other sample has these values."""
    slots, is_same = _looked_up(ties, other)
    return float((ties.counts[slots[is_same]]).sum()) * size / (2 * len(other))
