"""From whatever holds a user's events to arrays of numbers and of text."""

import os
import re
from collections.abc import Mapping
from itertools import islice
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError
from fivesigma.core.names import number_names

_DECIMAL = re.compile(r"\s*[-+]?\d*[.,]\d|\s*[-+]?\d+\s*$")
# How None, NaN and pandas' NA come out as text.
MISSING_TEXT = ("None", "nan", "<NA>")


def is_histogram(data: object) -> bool:
    return all(hasattr(type(data), name) for name in ("values", "variances", "kind"))


def as_table(events: Any) -> tuple[Floats, tuple[str, ...] | None, Mapping[str, Array]]:
    if is_histogram(events):
        raise InputError(
            "this is a histogram, and events are needed; fs.chi2_test takes histograms."
        )
    if isinstance(events, str | os.PathLike):
        raise InputError(
            f"{str(events)[:60]!r} is text, and events are needed; for a file use fs.read."
        )
    keys = column_keys(events)
    if keys is None:
        values = as_numbers(events, "the events")
        if values.ndim not in (1, 2) or 0 in values.shape[1:]:
            raise InputError(f"the events have shape {values.shape}; give (n,) or (n, D).")
        return values[:, None] if values.ndim == 1 else values, None, {}
    if not keys:
        raise InputError("the table has no columns.")
    check_names(tuple(map(str, keys)), len(keys))
    check_aligned(*(events.values() if isinstance(events, Mapping) else ()))
    arrays = {str(key): as_column(events[key], f"column {str(key)!r}") for key in keys}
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


def as_column(data: Any, what: str) -> Array:
    """Numbers, or text with "" for what is missing."""
    if isinstance(data, np.ndarray) and data.dtype.kind == "U":  # text by its type, as from a file
        return np.where(np.isin(data, MISSING_TEXT), "", data)
    try:
        return as_numbers(data, what)
    except InputError:
        if hasattr(data, "cat"):  # pandas' categories of anything, such as the intervals of `cut`
            return as_column(np.asarray(data).astype(str), what)
        if isinstance(data, str) or not hasattr(data, "__iter__"):
            raise
        items = data.to_pylist() if hasattr(data, "to_pylist") else data
        words = list(islice((item for item in items if isinstance(item, str | bytes)), 200))
        # Numbers that arrived as text are a reading mistake, not categories.
        if not words or 2 * sum(bool(_DECIMAL.match(str(word))) for word in words) > len(words):
            raise
    text = np.asarray(data).astype(str)
    return np.where(np.isin(text, MISSING_TEXT), "", text)


def list_lengths(data: Any) -> Array | None:
    """For a column with a list in each event; None for any other."""
    if getattr(getattr(data, "layout", None), "is_list", False):  # awkward
        return np.diff(np.asarray(data.layout.to_ListOffsetArray64(False).offsets.data))
    items = data.to_pylist() if hasattr(data, "to_pylist") else data
    items = items.to_list() if hasattr(items, "layout") else list(items)
    if not all(isinstance(item, list | tuple | np.ndarray | None) for item in items):
        return None
    return np.array([np.nan if item is None else len(item) for item in items])


def event_numbers(events: Any) -> dict[str, Floats]:
    """A table's run and event numbers, also those in a pandas index."""
    levels = events.index.names if hasattr(events, "iloc") else ()
    found = {str(n): events.index.get_level_values(n) for n in number_names(levels)}
    found |= {str(key): events[key] for key in number_names(column_keys(events) or ())}
    try:
        numbers = {name: as_numbers(column, name) for name, column in found.items()}
    except InputError:
        return {}
    return numbers if all(column.ndim == 1 for column in numbers.values()) else {}


def check_aligned(*tables: Any) -> None:
    """Rows are matched by position, which a user of pandas may not expect."""
    indices = [each.index for each in tables if hasattr(each, "iloc")]
    for other in indices[1:]:
        if (
            len(other) == len(indices[0])
            and not other.equals(indices[0])
            and other.isin(indices[0]).all()
        ):
            raise InputError(
                "these pandas objects have the same rows in different orders; take them from one "
                "table, or give arrays, which are matched by position."
            )


def column_keys(events: Any) -> list[Any] | None:
    if hasattr(events, "num_entries") and hasattr(events, "arrays"):
        raise InputError("this is a ROOT tree; give fs.read('file.root:tree'), or tree.arrays().")
    if isinstance(events, Mapping):
        return list(events)
    if isinstance(events, np.ndarray):
        return list(events.dtype.names) if events.dtype.names else None
    for attribute in ("column_names", "columns", "fields"):  # Arrow, DataFrames, awkward
        if hasattr(events, attribute):
            return list(getattr(events, attribute)) or None
    return None


def on_host(data: Any) -> Any:
    """An array of another library, also one on a GPU, as numpy's."""
    if (
        isinstance(data, np.ndarray)
        or not hasattr(data, "__dlpack_device__")
        or hasattr(data, "to_numpy")
    ):
        return data
    if hasattr(data, "detach"):  # PyTorch
        tensor = data.detach().cpu()
        return (tensor.float() if "bfloat" in str(tensor.dtype) else tensor).numpy()
    return data.get() if hasattr(data, "get") else np.from_dlpack(data, device="cpu")


def as_numbers(data: Any, what: str) -> Floats:
    if is_histogram(data):
        raise InputError(f"{what} must be an array, and this is a histogram; give its .values().")
    try:
        # Missing entries, masked in numpy or None in awkward, must not pass as numbers.
        is_awkward = hasattr(data, "layout") and hasattr(data, "to_numpy")
        array = np.asanyarray(data.to_numpy() if is_awkward else on_host(data))
        is_text = array.dtype.kind == "O" and any(isinstance(x, str) for x in array.flat[:100])
        if array.dtype.kind in "biufO" and not is_text:
            return np.asarray(np.ma.filled(array.astype(np.float64, copy=False), np.nan))
    except TypeError, ValueError:
        pass
    raise InputError(
        f"{what} must be real numbers, one for each event, not text or lists of varying "
        "length; select numeric columns, or reduce each list to one number."
    )


def check_names(names: tuple[str, ...] | None, count: int) -> None:
    if names is None:
        return
    if len(names) != count:
        raise InputError(f"{len(names)} column names were given for {count} columns.")
    for name in names:
        if names.count(name) > 1:
            raise InputError(f"column {name!r} appears twice; rename or remove one.")
