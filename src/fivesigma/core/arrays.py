"""Names for array types, and cutting ranges into pieces."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# Double precision or single. Unlike np.floating, this lets a sum pass for a float.
Floats = NDArray[np.float64 | Any]
Indices = NDArray[np.integer[Any]]


def slices(stop: int, step: int, start: int = 0) -> list[slice]:
    """Consecutive slices of at most `step` items that cover start..stop."""
    return [slice(first, min(first + step, stop)) for first in range(start, stop, step)]
