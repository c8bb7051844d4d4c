"""Names for array types, and cutting ranges into pieces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Indices = NDArray[np.integer[Any]]


def slices(stop: int, step: int, start: int = 0) -> list[slice]:
    """Consecutive slices of at most `step` items that cover start..stop."""
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]


def column_dots(left: Floats, right: Floats) -> Floats:
    """The dot product of each column of `left` with the same column of `right`."""
    dots: Floats = np.einsum("ij,ij->j", left, right).astype(np.float64)
    return dots
