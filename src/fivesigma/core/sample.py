"""A sample of events, checked once at the entrance."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError

_DECIMAL = re.compile(r"\s*[-+]?\d*[.,]\d|\s*[-+]?\d+\s*$")


# The conditions of the cut with which a sample was read, and the columns that each uses.
Cut = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Sample:
    """Events, with optional weights and event IDs.

    `events` is an (n,) or (n, D) array, a DataFrame, a dict of columns, a structured
    array or a flat awkward array. `weights` may have either sign. Rows with the same
    value of `groups`, such as several candidates from one event, are resampled together.
    NaN and inf are errors unless `drop_nonfinite` is set; `dropped` then counts the rows.
    A table's text columns go to `text`: `compare` tests them, and other calls leave them out.

    >>> Sample({"pt": [1.0, 2.0, 3.0]}, weights=[1, 1, 2])
    Sample(3 events, 2.7 effective; columns pt)
    """

    values: Floats
    columns: tuple[str, ...] | None
    weights: Floats | None
    groups: Array | None
    dropped: int
    text: Mapping[str, Array]
    cut: Cut

    def __init__(
        self,
        events: Any,
        *,
        weights: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        columns: Sequence[str] | None = None,
        drop_nonfinite: bool = False,
    ) -> None:
        dropped = 0
        cut: Cut = {}
        if isinstance(events, Sample):
            weights = events.weights if weights is None else weights
            groups = events.groups if groups is None else groups
            values, names, dropped = events.values, events.columns, events.dropped
            text, cut = events.text, events.cut
        else:
            values, names, text = _table(events)
        if columns is not None:
            names = tuple(map(str, columns))
        _check_names(names, values.shape[1])
        per_event = {
            "weights": None if weights is None else _numbers(weights, "weights"),
            "groups": None if groups is None else _event_ids(groups),
        }
        for name, array in per_event.items():
            if array is not None and array.shape != (len(values),):
                raise InputError(
                    f"{name} has shape {array.shape} but there are {len(values)} events; "
                    "give one for each event."
                )
        keep = _finite_rows(values, names, per_event["weights"], drop_nonfinite)
        if keep is not None:
            dropped += int((~keep).sum())
        if not len(values) or (keep is not None and not keep.any()):
            raise InputError("there are no events; check the input and any cut.")
        for name, array in {"values": values, **per_event}.items():
            object.__setattr__(self, name, None if array is None else _read_only(array, keep))
        object.__setattr__(self, "columns", names)
        object.__setattr__(self, "text", {n: _read_only(t, keep) for n, t in text.items()})
        with_history(self, dropped, cut)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def names(self) -> tuple[str, ...]:
        """The column names, or "0", "1", ... where there are none."""
        return self.columns or tuple(map(str, range(self.values.shape[1])))

    @property
    def effective_size(self) -> float:
        """(Σw)²/Σw²: the number of unit-weight events with the same statistical power."""
        return float(len(self)) if self.weights is None else effective_size(self.weights)

    @property
    def shares(self) -> Floats:
        """The weights, scaled to sum to 1."""
        weights = np.ones(len(self)) if self.weights is None else self.weights
        return np.asarray(weights / weights.sum())

    @property
    def table(self) -> dict[str, Array]:
        return dict(zip(self.names, self.values.T, strict=True)) | dict(self.text)

    def select(self, columns: Sequence[str], rows: Array | None = None) -> "Sample":
        """These columns, in this order, and optionally only some rows."""
        table, kept = self.table, slice(None) if rows is None else rows
        if unknown := [name for name in columns if name not in table]:
            raise InputError(f"no column {unknown[0]!r}; the columns are: {', '.join(table)}.")
        chosen = Sample(
            {name: table[name][kept] for name in columns},
            weights=None if self.weights is None else self.weights[kept],
            groups=None if self.groups is None else self.groups[kept],
        )
        return with_history(chosen, self.dropped, self.cut)

    def __repr__(self) -> str:
        effective = "" if self.weights is None else f", {self.effective_size:,.1f} effective"
        return f"Sample({len(self):,} events{effective}; columns {', '.join(self.table)})"


def with_history(sample: Sample, dropped: int, cut: Cut) -> Sample:
    """Records how a sample that was just made came about."""
    object.__setattr__(sample, "dropped", dropped)
    object.__setattr__(sample, "cut", cut)
    return sample


def effective_size(weights: Floats) -> float:
    largest = np.abs(weights).max()
    if largest == 0:
        return 0.0
    scaled = weights / largest  # squares of raw weights can overflow or underflow
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def _table(events: Any) -> tuple[Floats, tuple[str, ...] | None, Mapping[str, Array]]:
    keys = _column_keys(events)
    if keys is None:
        values = _numbers(events, "the events")
        if values.ndim not in (1, 2) or 0 in values.shape[1:]:
            raise InputError(f"the events have shape {values.shape}; give (n,) or (n, D).")
        return values[:, None] if values.ndim == 1 else values, None, {}
    if not keys:
        raise InputError("the table has no columns.")
    _check_names(tuple(map(str, keys)), len(keys))
    arrays = {str(key): _column(events[key], f"column {str(key)!r}") for key in keys}
    count = next(iter(arrays.values())).size
    for name, array in arrays.items():
        if array.shape != (count,):
            raise InputError(
                f"column {name!r} has shape {array.shape}; every column needs one value "
                "for each event."
            )
    text = {name: array for name, array in arrays.items() if array.dtype.kind == "U"}
    numeric = [array for name, array in arrays.items() if name not in text]
    values = np.stack(numeric) if numeric else np.empty((0, count))
    return values.T, tuple(name for name in arrays if name not in text), text


def _column(data: Any, what: str) -> Array:
    try:
        return _numbers(data, what)
    except InputError:
        if isinstance(data, str) or not hasattr(data, "__iter__"):
            raise
        first = data[:200].to_pylist() if hasattr(data, "to_pylist") else list(islice(data, 200))
        words = [item for item in first if isinstance(item, str | bytes)]
        # Numbers that arrived as text are a reading mistake, not categories.
        if not words or 2 * sum(bool(_DECIMAL.match(str(word))) for word in words) > len(words):
            raise
    return np.asarray(data).astype(str)


def _column_keys(events: Any) -> list[Any] | None:
    if isinstance(events, Mapping):
        return list(events)
    if isinstance(events, np.ndarray):
        return list(events.dtype.names) if events.dtype.names else None
    for attribute in ("column_names", "columns", "fields"):  # Arrow, DataFrames, awkward
        if hasattr(events, attribute):
            return list(getattr(events, attribute)) or None
    return None


def _numbers(data: Any, what: str) -> Floats:
    try:
        # Missing entries, masked in numpy or None in awkward, must not pass as numbers.
        is_awkward = hasattr(data, "layout") and hasattr(data, "to_numpy")
        array = np.asanyarray(data.to_numpy() if is_awkward else data)
        is_text = array.dtype.kind == "O" and any(isinstance(x, str) for x in array.flat[:100])
        if array.dtype.kind in "biufO" and not is_text:
            return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except (TypeError, ValueError):
        pass
    raise InputError(
        f"{what} must be real numbers, one for each event, not text or lists of varying "
        "length; select numeric columns, or reduce each list to one number."
    )


def _event_ids(groups: ArrayLike) -> Array:
    ids = np.asarray(groups)
    missing = (
        np.isin(ids.astype(str), ("None", "nan", "<NA>")) if ids.dtype == object else ids != ids
    )
    if np.any(missing):
        raise InputError(f"groups has {int(missing.sum())} missing IDs; give each event an ID.")
    return ids.astype(str) if ids.dtype.kind == "O" else ids


def _check_names(names: tuple[str, ...] | None, count: int) -> None:
    if names is None:
        return
    if len(names) != count:
        raise InputError(f"{len(names)} column names were given for {count} columns.")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"column {name!r} appears twice; rename or remove one.")


def _finite_rows(
    values: Floats, names: tuple[str, ...] | None, weights: Floats | None, drop: bool
) -> Array | None:
    """Which rows to keep, or None for all of them."""
    if np.isfinite(values).all() and (weights is None or np.isfinite(weights).all()):
        return None
    labels = [f"column {name!r}" for name in names or map(str, range(values.shape[1]))]
    arrays = dict(zip(labels, values.T, strict=True))
    if weights is not None:
        arrays["weights"] = weights
    keep = np.ones(len(values), dtype=bool)
    for label, array in arrays.items():
        finite = np.isfinite(array)
        if not drop and not finite.all():
            raise InputError(
                f"{label} has {int((~finite).sum())} NaN, infinite or missing values; fix them, "
                "or drop those events with drop_nonfinite=True in Sample or read "
                "(--drop-nonfinite)."
            )
        keep &= finite
    return keep


def _read_only(array: Array, keep: Array | None) -> Array:
    view = array.view() if keep is None else array[keep]
    view.flags.writeable = False
    return view
