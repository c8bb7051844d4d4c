"""Keeping every digit of 64-bit integers, such as event numbers, which doubles would round.

Where no numpy type holds a column exactly, as for such integers beside NaN, it is an array of
Python's own numbers until it leaves this package.
"""

from collections.abc import Sequence
from contextlib import suppress

import numpy as np

from fivesigma.core.arrays import Array

LARGEST_EXACT = 2**53


def is_wide(values: Array) -> bool:
    """Whether a double would round some of them."""
    if values.dtype.kind in "iu" and values.itemsize == 8 and values.size:
        return max(-int(values.min()), int(values.max())) > LARGEST_EXACT
    return bool(values.dtype == object)


def narrowed(values: Array) -> Array:
    """Python's numbers in a numpy type, if one holds them all exactly."""
    if values.dtype != object:
        return values
    types = set(map(type, values.flat))
    for dtype in [float] if float in types else [np.int64, np.uint64] if int in types else [bool]:
        with suppress(OverflowError):
            plain: Array = values.astype(dtype)
            if np.all((plain.astype(object) == values) | (plain != plain)):
                return plain
    return values


def with_missing(values: Array, missing: Array) -> Array:
    """NaN in the missing places."""
    if not missing.any():
        return values
    wide = is_wide(values[~missing])
    return np.where(missing, np.nan, values.astype(object) if wide else values)


def joined(parts: Sequence[Array]) -> Array:
    """numpy alone would join signed with unsigned integers as doubles."""
    if len({part.dtype for part in parts}) > 1:
        if any(map(is_wide, parts)):
            return narrowed(np.concatenate(parts, dtype=object))
        if all(part.dtype.kind in "iu" for part in parts):
            return np.concatenate(parts, dtype=np.int64, casting="unsafe")
    return np.concatenate(parts)


def as_variable(values: Array) -> Array:
    return values.astype(np.float64) if values.dtype == object else values
