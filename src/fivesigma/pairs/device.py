"""Finding a GPU and its array library, and what differs between those libraries."""

import math
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib import import_module
from typing import Any, ClassVar

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.errors import InputError
from fivesigma.core.memory import total_memory

Formula = Callable[..., Any]

# A batch of labellings has up to five arrays in single precision alive, beside the tiles.
_BYTES_PER_VALUE = 32
# The libraries, CUDA and cuBLAS each raise errors of their own, which share only some words.
_REMEDIES = {
    "out of memory|ALLOC_FAILED": (
        "the GPU is out of memory; free what else is held on it, or leave device=None."
    ),
    "initialization error|re-initialize CUDA": (
        "CUDA cannot start in this process, as happens after a fork; start workers with "
        "mp_context=multiprocessing.get_context('spawn')."
    ),
}


@dataclass(frozen=True)
class Device:
    """Any array API namespace. The subclasses know a GPU."""

    library: str
    place: ClassVar[str | None] = None
    tile_side: ClassVar[int] = 512
    # From this many pairs on, compiling a kernel's formula repays its time.
    fused_pairs: ClassVar[float] = math.inf

    @property
    def xp(self) -> Any:
        return import_module(self.library)

    @property
    def batch_values(self) -> int:
        return min(1 << 31, int(min(self._memory(), total_memory())) // _BYTES_PER_VALUE)

    def _memory(self) -> int:
        """All of it, and not what is free, so that a call is cut up alike every time."""
        return 1 << 30

    def put(self, array: Any) -> Any:
        if not isinstance(array, np.ndarray):
            return array
        return self.xp.asarray(np.require(array, requirements=["C", "W"]), device=self.place)

    def fused(self, formula: Formula) -> Formula:
        """An elementwise formula as one pass over memory."""
        return formula


@dataclass(frozen=True)
class _CuPy(Device):
    library: str = "array_api_compat.cupy"
    tile_side = 8192
    fused_pairs = 4e9

    def _memory(self) -> int:
        return int(import_module("cupy").cuda.Device().mem_info[1])

    def fused(self, formula: Formula) -> Formula:
        compiled: Formula = import_module("cupy").fuse(formula)
        return compiled


@dataclass(frozen=True)
class _Torch(Device):
    """Nothing is fused: torch.compile takes seconds, and again for tiles of other shapes."""

    library: str = "array_api_compat.torch"
    place = "cuda"
    tile_side = 8192

    def _memory(self) -> int:
        return int(import_module("torch").cuda.mem_get_info()[1])


_GPUS = {"cuda": (_CuPy(), _Torch()), "cupy": (_CuPy(),), "torch": (_Torch(),)}


def find_device(device: Any) -> Device | None:
    if hasattr(device, "__array_api_version__") and hasattr(device, "__name__"):
        return _checked(Device(device.__name__))
    if device is None or (isinstance(device, str) and device == "cpu"):
        return None
    if not isinstance(device, str) or device not in _GPUS:
        raise InputError(
            f"device={device!r} is unknown; use None, 'cuda', 'cupy' or 'torch', and pick the "
            "card with CUDA_VISIBLE_DEVICES."
        )
    causes = []
    for candidate in _GPUS[device]:
        try:
            return _checked(candidate)
        except InputError:
            raise
        except Exception as error:  # each library has its own way to say that it finds no GPU
            causes.append(str(error).partition("\n")[0])
    raise InputError(
        f"device={device!r} needs a GPU, array-api-compat, and CuPy or a CUDA build of PyTorch "
        f"({'; '.join(dict.fromkeys(causes))}); install them, or leave device=None."
    )


def _checked(device: Device) -> Device:
    """TF32 keeps three digits, and T is a small difference of large sums."""
    with explaining_gpu_errors():
        matrix: Array = device.put(np.full((256, 256), 1 + 2**-14, np.float32))
        error = float((matrix @ matrix)[0, 0]) / 256 - (1 + 2**-13)
    if abs(error) > 3e-5:
        raise InputError(
            "this array library multiplies in reduced precision, which would spoil T; switch TF32 "
            "off: unset CUPY_TF32, or call torch.set_float32_matmul_precision('highest')."
        )
    return device


@contextmanager
def explaining_gpu_errors() -> Iterator[None]:
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        for words, remedy in _REMEDIES.items():
            if re.search(words, str(error), re.IGNORECASE):
                raise InputError(remedy) from error
        raise
