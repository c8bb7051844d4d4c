"""A sample of events, checked once at the entrance."""

import copy
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.conversion import (
    MISSING_TEXT,
    as_numbers,
    as_table,
    check_aligned,
    check_names,
    column_keys,
    event_numbers,
    on_host,
)
from fivesigma.core.errors import InputError
from fivesigma.core.names import listed, required_name
from fivesigma.core.nuisance import nuisances_of, with_nuisances


class Condition(NamedTuple):
    """One of the parts, joined by `and`, of the cut with which a sample was read."""

    columns: tuple[str, ...]
    keeps_any: Callable[[Mapping[str, Array]], bool]  # of a table's rows


Conditions = Mapping[str, Condition]  # by their text
# The columns that the weights were computed from, and whether each is simply a factor of them.
WeightColumns = Mapping[str, bool]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Sample:
    """Events, with optional weights and event IDs.

    `events` is an (n,) or (n, D) array, a DataFrame, a dict of columns, a structured
    array or a flat awkward array. `weights` may have either sign. Rows with the same
    value of `groups`, such as several candidates from one event, are resampled together.
    For a table, `columns` picks some, and `weights` and `groups` may name one. For a plain array,
    `columns` gives names.
    NaN and inf are errors unless `drop_nonfinite` is set; `dropped` then counts the rows.
    With `keep_missing` they stay, for `compare` to test their rate, and other calls refuse them.
    A table's text columns go to `text`: `compare` tests them, and other calls leave them out.

    >>> Sample({"pt": [1.0, 2.0, 3.0]}, weights=[1, 1, 2])
    Sample(3 events, 2.7 effective; columns pt)
    """

    with_missing: Floats  # `values`, which may hold NaN here
    columns: tuple[str, ...] | None
    weights: Floats | None
    groups: Array | None
    dropped: int
    text: Mapping[str, Array]
    cut: Conditions
    weighted_by: WeightColumns
    event_numbers: Mapping[str, Floats]  # and run numbers, whether or not they are columns
    notes: tuple[str, ...] = ()  # on what was done to make it comparable with another
    is_chosen: bool = False  # its columns were named, so none is left out as bookkeeping
    fault: str | None = None  # why only `compare` takes it

    def __init__(
        self,
        events: Any,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        columns: str | Sequence[str] | None = None,
        drop_nonfinite: bool = False,
        keep_missing: bool = False,
    ) -> None:
        object.__setattr__(self, "is_chosen", columns is not None)
        dropped = 0
        cut: Conditions = {}
        weighted_by: WeightColumns = {}
        check_aligned(events, weights, groups)
        numbers = events.event_numbers if isinstance(events, Sample) else event_numbers(events)
        columns = [columns] if isinstance(columns, str) else columns
        if columns is not None or isinstance(weights, str) or isinstance(groups, str):
            events, columns, weights, groups = _by_name(events, columns, weights, groups)
        if isinstance(events, Sample):
            weights = events.weights if weights is None else weights
            groups = events.groups if groups is None else groups
            values, names, dropped = events.with_missing, events.columns, events.dropped
            text, cut, weighted_by = events.text, events.cut, events.weighted_by
            keep_missing |= events.fault is not None
            object.__setattr__(self, "notes", events.notes)
            object.__setattr__(self, "is_chosen", self.is_chosen or events.is_chosen)
        else:
            values, names, text = as_table(events)
        if columns is not None:
            names = tuple(map(str, columns))
        check_names(names, values.shape[1])
        per_event = {
            "weights": None if weights is None else as_numbers(weights, "weights"),
            "groups": None if groups is None else _event_ids(groups),
        }
        for name, array in per_event.items():
            if array is not None and array.shape != (len(values),):
                raise InputError(
                    f"{name} has shape {array.shape} but there are {len(values)} events; "
                    "give one for each event."
                )
        keep, fault = _finite_rows(values, names, per_event["weights"])
        if fault is not None and not drop_nonfinite:
            _, of_weights = _finite_rows(values[:, :0], (), per_event["weights"])
            if of_weights or not keep_missing:
                raise InputError(
                    of_weights or f"{fault} For fs.compare, keep_missing=True tests their rate."
                )
            keep = None
            object.__setattr__(self, "fault", fault)
        if keep is not None:
            dropped += int((~keep).sum())
        if not len(values) or (keep is not None and not keep.any()):
            raise InputError("there are no events; check the input and any cut.")
        for name, array in {"with_missing": values, **per_event}.items():
            object.__setattr__(self, name, None if array is None else _read_only(array, keep))
        if self.weights is not None:
            kept = (each if keep is None else each.of_rows(keep) for each in nuisances_of(weights))
            object.__setattr__(self, "weights", with_nuisances(self.weights, tuple(kept)))
        object.__setattr__(self, "columns", names)
        object.__setattr__(self, "text", {n: _read_only(t, keep) for n, t in text.items()})
        numbers = numbers or event_numbers(dict(zip(names or (), values.T, strict=False)))
        numbers = {n: _read_only(x, keep) for n, x in numbers.items() if len(x) == len(values)}
        object.__setattr__(self, "event_numbers", numbers)
        with_history(self, dropped, cut, weighted_by)

    def __len__(self) -> int:
        return len(self.with_missing)

    @property
    def values(self) -> Floats:
        """Shape (events, columns)."""
        if self.fault is not None:
            raise InputError(self.fault)
        return self.with_missing

    @property
    def names(self) -> tuple[str, ...]:
        """The column names, or "0", "1", ... where there are none."""
        return self.columns or tuple(map(str, range(self.with_missing.shape[1])))

    @property
    def effective_size(self) -> float:
        """(Σw)²/Σw²: the number of unit-weight events with the same statistical power."""
        return float(len(self)) if self.weights is None else effective_size(self.weights)

    @property
    def shares(self) -> Floats:
        """The weights, scaled to sum to 1."""
        weights = np.ones(len(self)) if self.weights is None else np.asarray(self.weights)
        return np.asarray(weights / weights.sum())

    @property
    def group_shares(self) -> Floats:
        """`shares`, summed over each group."""
        if self.groups is None:
            return self.shares
        return np.asarray(np.bincount(np.unique(self.groups, return_inverse=True)[1], self.shares))

    @property
    def table(self) -> dict[str, Array]:
        return dict(zip(self.names, self.with_missing.T, strict=True)) | dict(self.text)

    def select(self, columns: Sequence[str], rows: Array | None = None) -> Sample:
        """These columns, in this order, and optionally only some rows."""
        table = self.table
        return self.with_columns({str(n): table[required_name(n, table)] for n in columns}, rows)

    def with_columns(self, table: Mapping[str, Array], rows: Array | None = None) -> Sample:
        """Other columns for the same events, with their weights and groups."""
        kept = slice(None) if rows is None else rows
        is_same = (
            rows is None
            and tuple(table) == self.names
            and all(
                np.shares_memory(column[:1], self.with_missing[:1, index])
                for index, column in enumerate(table.values())
            )
        )
        chosen = Sample(  # the same columns need no copy
            self.with_missing
            if is_same
            else {name: values[kept] for name, values in table.items()},
            columns=self.names if is_same else None,
            weights=None if self.weights is None else self.weights[kept],
            groups=None if self.groups is None else self.groups[kept],
            keep_missing=self.fault is not None,
        )
        numbers = {name: values[kept] for name, values in self.event_numbers.items()}
        chosen = annotated(
            chosen, notes=self.notes, is_chosen=self.is_chosen, event_numbers=numbers
        )
        return with_history(chosen, self.dropped, self.cut, self.weighted_by)

    def __repr__(self) -> str:
        effective = "" if self.weights is None else f", {self.effective_size:,.1f} effective"
        return f"Sample({len(self):,} events{effective}; columns {listed(self.table)})"


def _by_name(
    events: Any, columns: Sequence[str] | None, weights: Any, groups: Any
) -> tuple[Any, Sequence[str] | None, Any, Any]:
    """The arguments of `Sample`, with every name looked up in the table."""
    keys = events.columns if isinstance(events, Sample) else column_keys(events)
    is_numbered = all(isinstance(key, int) for key in keys or ())
    gives_names = bool(columns) and not any(str(name).isdecimal() for name in columns or ())
    if keys is None or (is_numbered and gives_names):
        if not (isinstance(weights, str) or isinstance(groups, str)):
            return events, columns, weights, groups
        events, columns = Sample(events, columns=columns), None
    table = events.table if isinstance(events, Sample) else events
    named = {str(key): key for key in column_keys(table) or ()}
    used = [required_name(each, named) for each in (weights, groups) if isinstance(each, str)]

    def column(name: str) -> Any:
        return table[named[required_name(name, named)]]

    names = [name for name in named if name not in used] if columns is None else columns
    check_names(tuple(map(str, names)), len(names))
    chosen = {str(name): column(name) for name in names}
    weights, groups = (column(x) if isinstance(x, str) else x for x in (weights, groups))
    picked = events.with_columns(chosen) if isinstance(events, Sample) else chosen
    return picked, None, weights, groups


def with_history(
    sample: Sample, dropped: int, cut: Conditions, weighted_by: WeightColumns
) -> Sample:
    """Records how a sample that was just made came about."""
    object.__setattr__(sample, "dropped", dropped)
    object.__setattr__(sample, "cut", cut)
    object.__setattr__(sample, "weighted_by", weighted_by)
    return sample


def annotated(sample: Sample, **fields: Any) -> Sample:
    """A copy with these fields changed, and none checked again."""
    changed = copy.copy(sample)
    vars(changed).update(fields)
    return changed


def pooled_ids(first: Array, second: Array) -> Array:
    """Joined without passing through floats, which would merge large whole numbers."""
    is_whole = all(
        ids.dtype.kind in "iu"
        or (ids.dtype.kind == "f" and np.all((ids % 1 == 0) & (np.abs(ids) < 2.0**63)))
        for ids in (first, second)
    )
    return np.concatenate([ids.astype(np.int64) if is_whole else ids for ids in (first, second)])


def effective_size(weights: Floats) -> float:
    largest = np.abs(weights).max()
    if largest == 0:
        return 0.0
    scaled = weights / largest  # squares of raw weights can overflow or underflow
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def _event_ids(groups: ArrayLike) -> Array:
    ids = np.asarray(on_host(groups))
    missing = np.isin(ids.astype(str), MISSING_TEXT) if ids.dtype == object else ids != ids
    if np.any(missing):
        raise InputError(f"groups has {int(missing.sum())} missing IDs; give each event an ID.")
    return ids.astype(str) if ids.dtype.kind == "O" else ids


def _finite_rows(
    values: Floats, names: tuple[str, ...] | None, weights: Floats | None
) -> tuple[Array | None, str | None]:
    """Which rows are finite, and the first fault among the others; None for both if all are."""
    if np.isfinite(values).all() and (weights is None or np.isfinite(weights).all()):
        return None, None
    labels = [f"column {name!r}" for name in names or map(str, range(values.shape[1]))]
    finite = dict(zip(labels, np.isfinite(values).T, strict=True))
    if weights is not None:
        finite["weights"] = np.isfinite(weights)
    label = next(label for label, each in finite.items() if not each.all())
    return np.all(list(finite.values()), axis=0), (
        f"{label} has {int((~finite[label]).sum())} NaN, infinite or missing values; fix them, "
        "or drop those events with drop_nonfinite=True in Sample or read (--drop-nonfinite)."
    )


def _read_only(array: Array, keep: Array | None) -> Array:
    view = array.view() if keep is None else array[keep]
    view.flags.writeable = False
    return view
