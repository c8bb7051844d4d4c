"""From charges on a mesh, shape (X, Y, Z, vectors), to their potential on it."""

import math
from collections.abc import Callable
from functools import cached_property, reduce

import numpy as np
from scipy import fft

from fivesigma.core.arrays import Floats, slices

Profile = Callable[[Floats], Floats]  # of squared distances

# Cells between the furthest nodes and the kink of a kernel that wraps round the mesh.
_WRAP_MARGIN = 8
# Longer axes are quicker by FFT than by a matrix product.
_LONGEST_PRODUCT = 20_000
_ROWS = 48


class Convolution:
    """By zero-padded FFT, for any kernel. `reach` and `profile` are in units of one cell."""

    def __init__(self, shape: tuple[int, ...], reach: float, profile: Profile) -> None:
        self.shape, self._profile = shape, profile
        self._periods = tuple(_period(nodes, reach) for nodes in shape)
        self.cells = math.prod(self._periods)
        self.cost = 6.0 * self.cells

    @cached_property
    def _transfer(self) -> Floats:
        """The kernel's transform, divided by that of the quintic splines at both ends."""
        squares = reduce(np.add.outer, [np.arange(n // 2 + 1.0) ** 2 for n in self._periods])
        folds = [np.minimum(np.arange(n), n - np.arange(n)) for n in self._periods]
        transfer: Floats = fft.rfftn(self._profile(squares)[np.ix_(*folds)]).real.copy()
        for axis, period in enumerate(self._periods):
            angle = 2 * np.pi * np.arange(transfer.shape[axis]) / period
            symbol = (66 + 52 * np.cos(angle) + 2 * np.cos(2 * angle)) / 120
            transfer /= np.expand_dims(symbol**2, tuple({0, 1, 2} - {axis}))
        return transfer

    def stencil(self, lags: int) -> Floats:
        """The potential of a unit charge at the first `lags` nodes along each axis."""
        return fft.irfftn(self._transfer, self._periods)[:lags, :lags, :lags].copy()

    def __call__(self, charges: Floats) -> Floats:
        # Axis by axis, so that the rows of padding are never transformed.
        outer = [axis for axis in (1, 0) if self._periods[axis] > 1]
        waves = fft.rfft(charges, self._periods[2], axis=2)
        for axis in outer:
            waves = fft.fft(waves, self._periods[axis], axis=axis, overwrite_x=True)
        waves *= self._transfer.astype(charges.dtype, copy=False)[..., None]
        for axis in reversed(outer):
            waves = fft.ifft(waves, axis=axis, overwrite_x=True)
            waves = waves[: self.shape[0]] if axis == 0 else waves[:, : self.shape[1]]
        field = fft.irfft(waves, self._periods[2], axis=2)[:, :, : self.shape[2]]
        return np.ascontiguousarray(field, dtype=charges.dtype)


class SeparableConvolution(Convolution):
    """A Gaussian is a product over axes, so it needs one banded matrix an axis and no padding."""

    def __init__(self, shape: tuple[int, ...], reach: float, profile: Profile) -> None:
        super().__init__(shape, reach, profile)
        self._band = int(reach) + 4
        self.cells = math.prod(shape)
        self.cost = self.cells * (1.5 + 0.015 * sum(min(n, _ROWS + 2 * self._band) for n in shape))

    @cached_property
    def _row(self) -> Floats:
        line = Convolution((1, 1, 2 * self._band + _ROWS), self._band, self._profile)
        return np.append(line.stencil(self._band)[0, 0], np.zeros(_ROWS + self._band))

    @cached_property
    def _strip(self) -> Floats:
        """Some rows of the matrix, and the columns within their band."""
        columns = np.arange(-self._band, _ROWS + self._band)
        strip: Floats = self._row[np.abs(np.arange(_ROWS)[:, None] - columns)]
        return strip

    def stencil(self, lags: int) -> Floats:
        rows = [self._row[:lags] if nodes > 1 else np.ones(1) for nodes in self.shape]
        return reduce(np.multiply.outer, rows)

    def __call__(self, charges: Floats) -> Floats:
        field, strip = charges, self._strip.astype(charges.dtype)
        for axis, nodes in enumerate(self.shape):
            if nodes == 1:
                continue
            before = field.reshape(math.prod(self.shape[:axis]), nodes, -1)
            field = np.empty_like(before)
            for rows in slices(nodes, _ROWS):
                near = slice(max(0, rows.start - self._band), min(nodes, rows.stop + self._band))
                first = near.start - rows.start + self._band
                matrix = strip[: rows.stop - rows.start, first : first + near.stop - near.start]
                if before.shape[2] == 1:
                    np.matmul(before[:, near, 0], matrix.T, out=field[:, rows, 0])
                else:
                    np.matmul(matrix, before[:, near], out=field[:, rows])
        return field.reshape(charges.shape)


def convolution(
    shape: tuple[int, ...], reach: float, profile: Profile, separable: bool
) -> Convolution:
    kind = SeparableConvolution if separable and max(shape) <= _LONGEST_PRODUCT else Convolution
    return kind(shape, reach, profile)


def _period(nodes: int, reach: float) -> int:
    if nodes == 1:
        return 1
    padding = int(min(reach + 2, nodes + _WRAP_MARGIN))
    needed = max(nodes, padding) + padding
    return needed if needed > 1 << 30 else fft.next_fast_len(needed, real=True) or needed
