"""For code that works on a batch of vectors where it lies: on the host, or on a GPU."""

from importlib import import_module
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.conversion import on_host


def namespace(array: Any) -> Any:
    if isinstance(array, np.ndarray):
        return np
    return import_module("array_api_compat").array_namespace(array)


def beside(vectors: Any, array: Any) -> Floats:
    """`array`, in the place and the precision of `vectors`."""
    if isinstance(vectors, np.ndarray):
        return np.asarray(on_host(array), vectors.dtype)
    if isinstance(array, np.ndarray):
        array = np.require(array, requirements=["C", "W"])
    moved: Floats = namespace(vectors).asarray(array, dtype=vectors.dtype, device=vectors.device)
    return moved
