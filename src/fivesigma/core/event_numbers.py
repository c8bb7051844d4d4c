"""Rows that share their run and event numbers, and so are not independent."""

import numpy as np

from fivesigma.core.arrays import Array, Indices
from fivesigma.core.names import find_name, is_bookkeeping
from fivesigma.core.rounding import MAX_DISCRETE_VALUES
from fivesigma.core.sample import Sample, annotated

_FEWEST_PAIRS, _GLANCED_EVENTS = 20, 20_000
_RELATED = 4.0  # standard deviations of a correlation
_INFLATED = 1.1  # times a variance


def grouped_by_event(a: Sample, b: Sample) -> tuple[Sample, Sample]:
    """Each event's rows as one group, unless there are groups already."""
    if a.groups is not None or b.groups is not None:
        return a, b
    first, second = a.event_numbers, b.event_numbers
    matches = [find_name(name, second) for name in first]
    if len(first) == len(second) and all(matches):
        pairs = zip(first.values(), matches, strict=True)
        ids = _ids([np.append(x, second[str(match)]) for x, match in pairs], len(a) + len(b))
        if not _are_related(a, b, ids):  # two productions may number their events alike
            ids[len(a) :] += len(ids)
    else:
        ids = np.append(_ids([*first.values()], len(a)), len(a) + _ids([*second.values()], len(b)))
    sides = np.split(ids, [len(a)])
    if np.bincount(ids).max() == 1 or not all(map(_are_events, sides)):
        return a, b
    return _grouped(a, sides[0], [*first] or [*second]), annotated(b, groups=sides[1])


def with_related_rows_grouped(sample: Sample) -> Sample:
    """For a lone sample, which loses its toys by groups: only if an event's rows are alike."""
    if not sample.event_numbers:
        return sample
    ids = _ids([*sample.event_numbers.values()], len(sample))
    if ids.max() == len(ids) - 1 or not _are_events(ids):
        return sample
    for name, column in zip(sample.names, sample.with_missing.T, strict=True):
        ranks = _centred_ranks(column) * (not is_bookkeeping(name))
        for terms in (ranks, np.abs(ranks) - np.abs(ranks).mean()):
            products = np.bincount(ids, terms) ** 2 - np.bincount(ids, terms**2)
            least = max(_RELATED * np.linalg.norm(products), (_INFLATED - 1) * (terms @ terms))
            if products.sum() > least:
                return _grouped(sample, ids, [*sample.event_numbers])
    return sample


def _grouped(sample: Sample, ids: Indices, names: list[str]) -> Sample:
    note = f"Rows with the same {', '.join(names)} were taken as one group."
    return annotated(sample, groups=ids, notes=(*sample.notes, note))


def _ids(columns: list[Array], size: int) -> Indices:
    """From 0 up. Without usable numbers, each row has its own."""
    if not columns or not all(np.isfinite(x).all() and not np.any(x % 1) for x in columns):
        return np.arange(size)
    ids = np.zeros(size, np.intp)
    for column in columns:
        values, codes = np.unique(column, return_inverse=True)
        ids = np.unique(ids * len(values) + codes, return_inverse=True)[1]
    return ids


def _are_events(ids: Indices) -> bool:
    """A number that was never filled, or that starts again in each file, has few values."""
    count = np.count_nonzero(np.bincount(ids))
    return bool(count == len(ids) or (count > MAX_DISCRETE_VALUES and count**2 > len(ids)))


def _are_related(a: Sample, b: Sample, ids: Array) -> bool:
    """Whether rows of one number in the two samples are correlated, as two muons of a decay are."""
    _, *rows = np.intersect1d(ids[: len(a)], ids[len(a) :], return_indices=True)
    if len(rows[0]) < _FEWEST_PAIRS:
        return False
    step, second = len(rows[0]) // _GLANCED_EVENTS + 1, b.table
    for name, column in zip(a.names, a.with_missing.T, strict=True):
        match = find_name(name, b.names)
        if match is None or is_bookkeeping(name):
            continue
        x, y = (
            _centred_ranks(column[rows[0][::step]]),
            _centred_ranks(second[match][rows[1][::step]]),
        )
        if len(x) * (x @ y) ** 2 > _RELATED**2 * (x @ x) * (y @ y):
            return True
    return False


def _centred_ranks(values: Array) -> Array:
    ranks = np.unique(values, return_inverse=True)[1]
    return np.asarray(ranks - ranks.mean())
