"""Which columns to compare, and which of them are categories."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Indices
from fivesigma.core.bookkeeping import reason_to_leave_out, splitting_columns
from fivesigma.core.conversion import as_column, column_keys, list_lengths
from fivesigma.core.errors import InputError
from fivesigma.core.event_numbers import grouped_by_event
from fivesigma.core.names import JAGGED, LONE, count_name, find_name, listed, matched_names
from fivesigma.core.pairing import left_out_notes
from fivesigma.core.precision import is_same_number
from fivesigma.core.rounding import MAX_DISCRETE_VALUES
from fivesigma.core.sample import Sample, annotated

_MAX_CATEGORIES = 200
_RARE = 5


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


def usable_tables(a: Any, b: Any, asked: Sequence[str] | None) -> tuple[Any, Any, dict[str, str]]:
    """Tables without the columns that will not be compared, whose faults then do not matter.

    A jagged column gives its length in each event. The others come with why they were left out.
    """
    keys = [s.table if isinstance(s, Sample) else column_keys(s) for s in (a, b)]
    if keys[0] is None or keys[1] is None:
        return a, b, {}
    names = [[*map(str, each)] for each in (keys[0], keys[1])]
    tables, dropped = [], dict[str, str]()
    for events, own, others in zip((a, b), (keys[0], keys[1]), names[::-1], strict=True):
        kept = {}
        for key in () if isinstance(events, Sample) else own:
            if asked is not None:
                if find_name(str(key), list(asked)):
                    kept[key] = events[key]
            elif find_name(str(key), others) is None:
                dropped[str(key)] = LONE
            elif _is_flat(events[key]):
                kept[key] = events[key]
            elif (lengths := list_lengths(events[key])) is not None:
                kept[count_name(str(key))], dropped[str(key)] = lengths, JAGGED
            else:
                dropped[str(key)] = "neither numbers nor categories"
        tables.append(kept or events)
    return tables[0], tables[1], dropped


def _is_flat(data: Any) -> bool:
    try:
        return as_column(data, "").ndim == 1
    except InputError:
        return False


def chosen_columns(
    a: Sample, b: Sample, asked: Sequence[str] | None
) -> tuple[Sample, Sample, dict[str, str]]:
    """Both with the columns to compare, under the same names; and why the others are left out."""
    a, b = grouped_by_event(a, b)
    first, second = a.table, b.table
    shared, left_out = matched_names(first, second)
    for name in left_out.keys() & {*a.weighted_by, *b.weighted_by}:
        left_out[name] = "used for weights or groups"
    left_out, kept = left_out if asked is None else {}, dict[str, tuple[Array, Array]]()
    splitting = splitting_columns(a, b)
    for name in shared if asked is None else asked:
        in_a, in_b = find_name(name, first), find_name(name, second)
        if in_a is None or in_b is None:
            side, table = ("a", first) if in_a is None else ("b", second)
            raise InputError(f"sample {side} has no column {name!r}; it has: {listed(table)}.")
        x, y = first[in_a], second[in_b]
        if (x.dtype.kind == "U") != (y.dtype.kind == "U"):
            raise InputError(f"column {name!r} is text in one sample and numbers in the other.")
        reason = _reason_to_be_blank(x, y)
        if reason is None and asked is None:
            reason = reason_to_leave_out(name, x, y, a, b, splitting)
            reason = reason or _reason_to_be_a_twin(name, x, y, kept)
        if reason is None:
            kept[name] = x, y
        else:
            left_out[name] = reason
    if not kept:
        notes = " ".join(left_out_notes(left_out))
        raise InputError(f"no column is left to compare; name the columns. {notes}")
    a, b = (
        annotated(s.with_columns({name: pair[k] for name, pair in kept.items()}), is_chosen=True)
        for k, s in enumerate((a, b))
    )
    return a, b, left_out


def _reason_to_be_blank(x: Array, y: Array) -> str | None:
    if x.dtype.kind == "U":
        if np.all(x == x[0]) and np.all(y == x[0]):
            return "constant"
        categories = _categories(x, y)
        return "text that hardly repeats" if categories and len(categories.labels) == 1 else None
    if np.isnan(x[0]):
        return "always missing" if np.isnan(x).all() and np.isnan(y).all() else None
    is_constant = is_same_number(x[0], y[0]) and all(np.all(z == z[0]) for z in (x, y))
    return "constant" if is_constant else None


def _reason_to_be_a_twin(
    name: str, x: Array, y: Array, kept: dict[str, tuple[Array, Array]]
) -> str | None:
    """All the columns of one collection have the same lengths."""
    is_twin = name.startswith(count_name("")[:-1]) and any(
        np.array_equal(x[:100], first[:100])
        and np.array_equal(x, first)
        and np.array_equal(y, second)
        for first, second in kept.values()
    )
    return "the same count as another column" if is_twin else None


def as_columns(a: Sample, b: Sample) -> list[Column]:
    second = b.table
    return [
        Column(name, x, second[name], _categories(x, second[name])) for name, x in a.table.items()
    ]


def _categories(x: Array, y: Array) -> Categories | None:
    is_text = x.dtype.kind == "U"
    if not is_text and len(np.unique(x[:: len(x) // 1000 + 1])) > MAX_DISCRETE_VALUES:
        return None
    values, codes, counts = np.unique(
        np.concatenate([x, y]), return_inverse=True, return_counts=True
    )
    if not is_text:
        is_discrete = len(values) <= min(MAX_DISCRETE_VALUES, max(2, len(codes) // _RARE))
        named = ("missing" if np.isnan(value) else f"{value:.10g}" for value in values)
        return Categories(tuple(named), codes) if is_discrete else None
    common = np.argsort(-counts, kind="stable")[:_MAX_CATEGORIES]
    common = np.sort(common[counts[common] >= (_RARE if len(values) > MAX_DISCRETE_VALUES else 1)])
    renumbered = np.full(len(values), len(common))
    renumbered[common] = np.arange(len(common))
    labels = [*map(str, values[common]), *["(others)"] * (len(common) < len(values))]
    return Categories(tuple(labels), renumbered[codes])
