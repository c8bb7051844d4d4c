"""The dense and landmark engines on a GPU, through the array API."""

import itertools
from dataclasses import dataclass
from importlib import import_module
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.conversion import on_host
from fivesigma.core.errors import InputError
from fivesigma.core.progress import progress
from fivesigma.core.sums import column_dots
from fivesigma.pairs.dense import Dense
from fivesigma.pairs.kernels import Kernel
from fivesigma.pairs.landmark import Basis, Landmark

# Values in a tile, and in a batch of labellings.
_GPU_TILE, _CPU_TILE = 1 << 26, 1 << 18
_BATCH_VALUES = 1 << 31
# Within this many kernel widths of the origin, a product in double precision gives d² to 1e-10.
_NEAR = 1e3


@dataclass(frozen=True)
class Device:
    library: str
    place: str | None = None

    @classmethod
    def named(cls, device: Any) -> "Device | None":
        if device is None or device == "cpu":
            return None
        if hasattr(device, "__array_api_version__") and hasattr(device, "__name__"):
            return cls(device.__name__)._checked()
        if device != "cuda":
            raise InputError(
                f"device={device!r} is unknown; use None, 'cuda', or an array API namespace."
            )
        for candidate in (cls("array_api_compat.cupy"), cls("array_api_compat.torch", "cuda")):
            try:
                candidate.put(np.zeros(1))
            except Exception:  # each library has its own way to say that it finds no GPU
                continue
            return candidate._checked()
        raise InputError(
            "device='cuda' needs a GPU, array-api-compat, and CuPy or a CUDA build of PyTorch, and "
            "not all were found; install them, or leave device=None."
        )

    @property
    def xp(self) -> Any:
        return import_module(self.library)

    @property
    def tile(self) -> int:
        return _GPU_TILE if self.place or "cupy" in self.library else _CPU_TILE

    def put(self, array: Floats) -> Any:
        return self.xp.asarray(np.require(array, requirements=["C", "W"]), device=self.place)

    def _checked(self) -> "Device":
        """TF32 keeps three digits, and T is a small difference of large sums."""
        matrix = self.put(np.full((256, 256), 1 + 2**-14, np.float32))
        if abs(float((matrix @ matrix)[0, 0]) / 256 - (1 + 2**-13)) > 3e-5:
            raise InputError("this array library multiplies in reduced precision; switch TF32 off.")
        return self

    def kernel_values(self, kernel: Kernel, left: Any, right: Any, is_near: bool) -> Any:
        """In double precision, between (n, D) and (m, D) points."""
        xp = self.xp
        if is_near:
            norms = [xp.sum(side * side, axis=1) for side in (left, right)]
            squares = xp.abs(left @ (-2 * right.T) + norms[0][:, None] + norms[1])
        else:
            squares = sum((left[:, k : k + 1] - right[:, k]) ** 2 for k in range(left.shape[1]))
        return kernel.with_namespace(xp, squares)


def _is_near(points: Floats, kernel: Kernel) -> bool:
    """A kernel with a cusp would magnify the rounding of a zero distance."""
    return kernel.width is not None and bool(np.abs(points).max() < _NEAR * kernel.width)


class DeviceDense(Dense):
    batch_values = _BATCH_VALUES

    def __init__(self, points: Floats, kernel: Kernel, spread: float, device: Device) -> None:
        super().__init__(points, kernel, spread)
        self._device, self.vector_cost = device, self.vector_cost / 300

    def apply(self, vectors: Floats) -> Floats:
        return np.concatenate([on_host(part) for part in self._products(vectors, True)])

    def quadratic(self, vectors: Floats) -> Floats:
        return 2 * column_dots(
            vectors, np.concatenate([on_host(p) for p in self._products(vectors, False)])
        )

    def _products(self, vectors: Floats, is_whole: bool) -> list[Any]:
        """K V in blocks of rows, or only the part of K above the diagonal."""
        device, xp = self._device, self._device.xp
        blocks = slices(self.size, int(device.tile**0.5))
        is_near = _is_near(self.points, self.kernel)
        points, offsets, charges = (
            [device.put(x[b]) for b in blocks] for x in (self.points.T, self.offsets, vectors)
        )
        sums = [xp.zeros_like(each) for each in charges]
        with progress("Summing pairs", len(blocks) * (len(blocks) + 1) / 2) as advance:
            for i, j in itertools.combinations_with_replacement(range(len(blocks)), 2):
                values = device.kernel_values(self.kernel, points[i], points[j], is_near)
                if not self.is_well_scaled:
                    values = values - offsets[i][:, None] - offsets[j]
                values = xp.astype(xp.triu(values, k=1) if i == j else values, charges[i].dtype)
                sums[i] += values @ charges[j]
                if is_whole:
                    sums[j] += values.T @ charges[i]
                advance(1)
        return sums


class DeviceLandmark(Landmark):
    batch_values = _BATCH_VALUES

    def __init__(
        self,
        points: Floats,
        kernel: Kernel,
        spread: float,
        basis: Basis,
        amplitudes: Floats | None,
        device: Device,
    ) -> None:
        super().__init__(points, kernel, spread, basis, amplitudes)
        self._device, self._blocks = device, slices(self.size, device.tile // max(1, self.rank))

    def _on_device(self, rows: slice) -> Any:
        device, anchored, landmarks = self._device, self.basis.kernel, self.basis.landmarks
        here, there = device.put(self.points[:, rows].T), device.put(landmarks.T)
        values = device.kernel_values(
            self.kernel, here, there, _is_near(self.points[:, rows], self.kernel)
        )
        if anchored.anchor is not None:
            values = (
                values
                - device.put(self.offsets[rows, None])
                - device.put(anchored.offsets(landmarks))
            )
        return device.xp.astype(values, device.xp.float32)

    def _sums(self, vectors: Floats) -> Floats:
        put = self._device.put
        parts = (
            put(vectors[rows].astype(np.float32, copy=False)).T @ self._on_device(rows)
            for rows in self._blocks
        )
        return np.asarray(sum(on_host(part).astype(float) for part in parts))

    def _potentials(self, coefficients: Floats) -> Floats:
        there = self._device.put(coefficients)
        return np.vstack([on_host(self._on_device(rows) @ there) for rows in self._blocks])
