"""Which columns to compare, and which of them are categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Indices
from fivesigma.core.conversion import as_column, column_keys
from fivesigma.core.errors import InputError
from fivesigma.core.names import find_name, is_bookkeeping, matched_names
from fivesigma.core.pairing import left_out_notes
from fivesigma.core.rounding import MAX_DISCRETE_VALUES, rounding_note, same_precision
from fivesigma.core.sample import Sample

_MAX_CATEGORIES = 200
_RARE = 5
_COUNTER_ROWS = 20
# With different cuts, a flag that tells the samples apart this well is the cut in another form.
_FOLLOWS_THE_CUT = 0.9


@dataclass(frozen=True)
class Categories:
    labels: tuple[str, ...]
    codes: Indices  # of the pooled events


@dataclass(frozen=True)
class Column:
    name: str
    a: Array
    b: Array
    categories: Categories | None


def usable_tables(a: Any, b: Any, asked: Sequence[str] | None) -> tuple[Any, Any, list[str]]:
    """Tables without the columns that will not be compared, whose faults then do not matter."""
    keys = [s.table if isinstance(s, Sample) else column_keys(s) for s in (a, b)]
    if keys[0] is None or keys[1] is None:
        return a, b, []
    names = [[*map(str, each)] for each in (keys[0], keys[1])]
    tables, dropped = [], dict[str, str]()
    for events, own, others in zip((a, b), (keys[0], keys[1]), names[::-1], strict=True):
        kept = {}
        for key in () if isinstance(events, Sample) else own:
            if asked is not None:
                if find_name(str(key), list(asked)):
                    kept[key] = events[key]
            elif find_name(str(key), others) is None:
                dropped[str(key)] = "in one sample only"
            elif _is_flat(events[key]):
                kept[key] = events[key]
            else:
                dropped[str(key)] = "jagged, or neither numbers nor categories"
        tables.append(kept or events)
    return tables[0], tables[1], left_out_notes(dropped)


def _is_flat(data: Any) -> bool:
    try:
        return as_column(data, "").ndim == 1
    except InputError:
        return False


def choose_columns(
    a: Sample, b: Sample, asked: Sequence[str] | None
) -> tuple[list[Column], list[str]]:
    """The columns, and notes on those left out."""
    first, second = a.table, b.table
    shared, left_out = matched_names(first, second)
    left_out, columns, rounded = left_out if asked is None else {}, [], []
    for name in shared if asked is None else asked:
        in_a, in_b = find_name(name, first), find_name(name, second)
        if in_a is None or in_b is None:
            side, table = ("a", first) if in_a is None else ("b", second)
            raise InputError(f"sample {side} has no column {name!r}; it has: {', '.join(table)}.")
        x, y = given = first[in_a], second[in_b]
        if (x.dtype.kind == "U") != (y.dtype.kind == "U"):
            raise InputError(f"column {name!r} is text in one sample and numbers in the other.")
        if x.dtype.kind != "U":
            x, y = same_precision(x, y)
            rounded += [name] * (x is not given[0] or y is not given[1])
        column = Column(name, x, y, _categories(x, y))
        if reason := _reason_to_leave_out(column, a, b, is_asked=asked is not None):
            left_out[name] = reason
        else:
            columns.append(column)
    notes = [*left_out_notes(left_out), *rounding_note(tuple(rounded))]
    if not columns:
        raise InputError(f"no column is left to compare; name the columns. {' '.join(notes)}")
    return columns, notes


def _reason_to_leave_out(column: Column, a: Sample, b: Sample, is_asked: bool) -> str | None:
    categories = column.categories
    if categories is not None and len(categories.labels) == 1:
        is_constant = column.a[0] == column.b[0] and np.all(column.a == column.a[0])
        return "constant" if is_constant else "text that hardly repeats"
    if is_asked:
        return None
    conditions = {**a.cut, **b.cut}
    splitting = {name for text in a.cut.keys() ^ b.cut.keys() for name in conditions[text]}
    if column.name.casefold() in splitting:
        return "a cut splits on it"
    for sample, values in ((a, column.a), (b, column.b)):
        is_copy = any(
            used is not None and np.array_equal(used, values)
            for used in (sample.weights, sample.groups)
        )
        if len(a.table) > 1 and (is_copy or find_name(column.name, sample.weighted_by)):
            return "used for weights or groups"
    is_counter = len(a.table) > 1 and (_is_counter(column.a) or _is_counter(column.b))
    if is_counter or is_bookkeeping(column.name):
        return "run or event numbers"
    if splitting and categories is not None:
        differences = np.bincount(categories.codes, np.concatenate([a.shares, -b.shares]))
        if np.abs(differences).sum() / 2 > _FOLLOWS_THE_CUT:
            return "it follows the cut"
    return None


def _is_counter(values: Array) -> bool:
    """Whole numbers that only ever rise, whatever the column is called."""
    if values.dtype.kind != "f" or len(values) < _COUNTER_ROWS:
        return False
    return all(
        np.all(np.diff(part) >= 1) and np.all(part % 1 == 0) for part in (values[:100], values)
    )


def _categories(x: Array, y: Array) -> Categories | None:
    is_text = x.dtype.kind == "U"
    if not is_text and len(np.unique(x[:: len(x) // 1000 + 1])) > MAX_DISCRETE_VALUES:
        return None
    values, codes, counts = np.unique(
        np.concatenate([x, y]), return_inverse=True, return_counts=True
    )
    if not is_text:
        is_discrete = len(values) <= min(MAX_DISCRETE_VALUES, max(2, len(codes) // _RARE))
        return (
            Categories(tuple(f"{value:.10g}" for value in values), codes) if is_discrete else None
        )
    common = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
    common = np.sort(common[counts[common] >= (_RARE if len(values) > MAX_DISCRETE_VALUES else 1)])
    renumbered = np.full(len(values), len(common))
    renumbered[common] = np.arange(len(common))
    labels = [*map(str, values[common]), *["(others)"] * (len(common) < len(values))]
    return Categories(tuple(labels), renumbered[codes])
