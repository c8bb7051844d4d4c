"""A sample of events, checked once at the entrance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError


@dataclass(frozen=True, init=False, eq=False, repr=False)
class Sample:
    """Events, with optional weights and event IDs.

    `events` is an (n,) or (n, D) array, a DataFrame, a dict of columns, a structured
    array or a flat awkward array. `weights` may have either sign. Rows with the same
    value of `groups`, such as several candidates from one event, are resampled together.
    NaN and inf are errors unless `drop_nonfinite` is set; `dropped` then counts the rows.

    >>> Sample({"pt": [1.0, 2.0, 3.0]}, weights=[1, 1, 2])
    Sample(3 events, 2.7 effective; columns pt)
    """

    values: Floats
    columns: tuple[str, ...] | None
    weights: Floats | None
    groups: Array | None
    dropped: int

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
        if isinstance(events, Sample):
            weights = events.weights if weights is None else weights
            groups = events.groups if groups is None else groups
            values, names, dropped = events.values, events.columns, events.dropped
        else:
            values, names = _table(events)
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
        object.__setattr__(self, "dropped", dropped)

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

    def __repr__(self) -> str:
        effective = "" if self.weights is None else f", {self.effective_size:,.1f} effective"
        return f"Sample({len(self):,} events{effective}; columns {', '.join(self.names)})"


def with_dropped(sample: Sample, dropped: int) -> Sample:
    """Hands the count of dropped events on to a sample just made from another."""
    object.__setattr__(sample, "dropped", dropped)
    return sample


def effective_size(weights: Floats) -> float:
    largest = np.abs(weights).max()
    if largest == 0:
        return 0.0
    scaled = weights / largest  # squares of raw weights can overflow or underflow
    return float(scaled.sum() ** 2 / (scaled @ scaled))


def _table(events: Any) -> tuple[Floats, tuple[str, ...] | None]:
    keys = _column_keys(events)
    if keys is None:
        values = _numbers(events, "the events")
        if values.ndim not in (1, 2) or 0 in values.shape[1:]:
            raise InputError(f"the events have shape {values.shape}; give (n,) or (n, D).")
        return values[:, None] if values.ndim == 1 else values, None
    if not keys:
        raise InputError("the table has no columns.")
    names = tuple(map(str, keys))
    _check_names(names, len(keys))
    arrays = [_numbers(events[key], f"column {str(key)!r}") for key in keys]
    for name, array in zip(names, arrays, strict=True):
        if array.ndim != 1 or len(array) != len(arrays[0]):
            raise InputError(
                f"column {name!r} has shape {array.shape}; every column needs one number "
                "for each event."
            )
    return np.stack(arrays).T, names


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
