"""Columns that describe the files and not the events, and so would tell any two samples apart."""

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.names import find_name, is_bookkeeping, is_event_number, is_run_number
from fivesigma.core.rounding import MAX_DISCRETE_VALUES
from fivesigma.core.sample import Sample, annotated

_COUNTER_ROWS = 20
# Whole numbers are a counter if none is repeated where chance would repeat this many.
_MISSING_TIES = 9
# With different cuts, a sign that tells the samples apart this well is the cut in another form.
_FOLLOWS_THE_CUT = 0.9
_GLANCED_EVENTS = 20_000
_RELATED = 4.0  # standard deviations of a correlation


def splitting_columns(a: Sample, b: Sample) -> set[str]:
    """Those in a condition that one sample was read with, and that none of the other passes."""
    return {
        name
        for own, other in ((a, b), (b, a))
        for text, condition in own.cut.items()
        if text not in other.cut and not condition.keeps_any(other.table)
        for name in condition.columns
    }


def reason_to_leave_out(
    name: str, x: Array, y: Array, a: Sample, b: Sample, splitting: set[str]
) -> str | None:
    """For a column that the user did not ask for. `x` and `y` are its values in `a` and `b`."""
    if name.casefold() in splitting:
        return "a cut splits on it"
    if len(a.names) + len(a.text) == 1:
        return None
    for sample, values in ((a, x), (b, y)):
        is_copy = any(
            used is not None and used[0] == values[0] and np.array_equal(used, values)
            for used in (sample.weights, sample.groups)
        )
        if is_copy or sample.weighted_by.get(find_name(name, sample.weighted_by) or ""):
            return "used for weights or groups"
    if is_bookkeeping(name) or _are_counters(x, y):
        return "run or event numbers"
    if not all(map(is_bookkeeping, splitting)) and _is_opposite_sign(x, y, a, b):
        return "it follows the cut"
    return None


def _are_counters(x: Array, y: Array) -> bool:
    """Whatever the column is called."""
    if x.dtype.kind != "f" or min(len(x), len(y)) < _COUNTER_ROWS:
        return False
    if not all(np.all(np.rint(z) == z) for z in (x[:100], y[:100], x, y)):
        return False
    return any(map(_never_repeats, (x, y))) or all(np.all(z[1:] > z[:-1]) for z in (x, y))


def _never_repeats(values: Array) -> bool:
    if len(np.unique(values[:100])) < len(values[:100]) or not np.isfinite(values).all():
        return False
    gaps = np.diff(np.sort(values))
    return bool(gaps.min() >= 1 and np.sum(0.5 / gaps) >= _MISSING_TIES)


def _is_opposite_sign(x: Array, y: Array, a: Sample, b: Sample) -> bool:
    """Such as the other muon's charge. A flag of 0 and 1 may be a dead trigger, and is tested."""
    if x.dtype.kind != "f" or not all(np.all(np.abs(z) == abs(x[0])) for z in (x, y)):
        return False
    return bool(abs(a.shares @ (x > 0) - b.shares @ (y > 0)) > _FOLLOWS_THE_CUT)


def grouped_by_event(a: Sample, b: Sample) -> tuple[Sample, Sample]:
    """Rows that share their run and event numbers as one group, unless there are groups already."""
    first, second = a.table, b.table
    shared = [name for name in a.names if find_name(name, b.names)]
    if a.groups is not None or b.groups is not None or not any(map(is_event_number, shared)):
        return a, b
    names = [name for name in shared if is_event_number(name) or is_run_number(name)]
    ids = np.zeros(len(a) + len(b), np.intp)
    for name in names:
        pooled = np.concatenate([first[name], second[str(find_name(name, second))]])
        if not np.isfinite(pooled).all() or np.any(pooled % 1):
            return a, b
        values, codes = np.unique(pooled, return_inverse=True)
        ids = np.unique(ids * len(values) + codes, return_inverse=True)[1]
    if not _are_related(a, b, ids):  # two productions may number their events alike
        ids[len(a) :] += len(ids)
    sides = np.split(ids, [len(a)])
    events = [np.count_nonzero(np.bincount(side)) for side in sides]
    if np.bincount(ids).max() == 1 or min(events) <= MAX_DISCRETE_VALUES:
        return a, b
    note = f"Rows with the same {', '.join(names)} were taken as one group."
    return annotated(a, groups=sides[0], notes=(*a.notes, note)), annotated(b, groups=sides[1])


def _are_related(a: Sample, b: Sample, ids: Array) -> bool:
    """Whether rows of one number in the two samples are correlated, as two muons of a decay are."""
    _, *rows = np.intersect1d(ids[: len(a)], ids[len(a) :], return_indices=True)
    if len(rows[0]) < _COUNTER_ROWS:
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
