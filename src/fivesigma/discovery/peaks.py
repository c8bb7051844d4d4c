"""The peaks that a bump hunt tries, each tabulated and normalised on the spectrum's range."""

from collections.abc import Callable
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import InputError
from fivesigma.core.functions import one_for_each
from fivesigma.core.jit import jit

MAX_PEAKS = 20_000
_STEPS_PER_WIDTH = 64
_GAUSSIAN_REACH = 6.0
_LONGEST_TABLE = 1 << 15
_TABLE_VALUES = 1 << 25


def _gaussian(x: Floats, position: float, width: float) -> Floats:
    return np.asarray(np.exp(-0.5 * ((x - position) / width) ** 2))


class Peaks:
    """`positions` and `widths` have the scan's shape, (positions, widths)."""

    def __init__(
        self, span: Floats, positions: Any, width: Any, shape: Callable[..., Any] | None
    ) -> None:
        if shape is not None and not callable(shape):
            raise InputError(f"shape={shape!r} must be a function shape(x, position, width).")
        self.span = span
        self._binned: tuple[Floats, Floats] = np.zeros(0), np.zeros(0)
        self.positions, self.widths = _grid(span, positions, width)
        centres, sizes = self.positions.ravel(), self.widths.ravel()
        reach = sizes * (_GAUSSIAN_REACH if shape is None else np.inf)
        self._lows = np.maximum(centres - reach, span[0])
        highs = np.minimum(centres + reach, span[1])
        needed = _STEPS_PER_WIDTH * ((highs - self._lows) / sizes).max()
        length = int(min(needed, _LONGEST_TABLE, _TABLE_VALUES // len(sizes))) + 65
        if length < needed / 16:
            raise InputError(
                "these are too many, or too narrow, peaks of your own shape; narrow the range."
            )
        self._steps = (highs - self._lows) / (length - 1)
        self._tables = np.empty((len(sizes), length))
        for cell, _table in enumerate(self._tables):
            x = self._lows[cell] + self._steps[cell] * np.arange(length)
            values = one_for_each(
                (shape or _gaussian)(x, centres[cell], sizes[cell]), length, "shape"
            )
            if not (np.all((values >= 0) & np.isfinite(values)) and values.any()):
                raise InputError(
                    "shape must be finite, not negative and not all zero; it is not at "
                    f"position {centres[cell]:g}."
                )
            self._tables[cell] = values / np.trapezoid(values, x)

    def __len__(self) -> int:
        return len(self._tables)

    def at(self, x: Floats, cells: Indices) -> Floats:
        """Shape (cells, events), for events in rising order."""
        return _interpolated(x, self._tables, self._lows, self._steps, cells)

    def in_bins(self, edges: Floats) -> Floats:
        """Each peak's share in each bin."""
        if not np.array_equal(edges, self._binned[0]):  # each background tried asks again
            self._binned = edges, self._in_bins(edges)
        return self._binned[1]

    def _in_bins(self, edges: Floats) -> Floats:
        shares = np.empty((len(self), len(edges) - 1))
        for cell, table in enumerate(self._tables):
            cumulative = np.append(0, np.cumsum(table[1:] + table[:-1])) * self._steps[cell] / 2
            x = self._lows[cell] + self._steps[cell] * np.arange(len(table))
            shares[cell] = np.diff(np.interp(edges, x, cumulative))
        return np.asarray(shares / shares.sum(axis=1, keepdims=True).clip(1e-300))


def _grid(span: Floats, positions: Any, width: Any) -> tuple[Floats, Floats]:
    def widths_at(x: Floats) -> Floats:
        if callable(width):
            sizes = one_for_each(width(x), len(x), "width")[:, None]
        else:
            sizes = np.tile(np.unique(as_numbers(width, "width")), (len(x), 1))
        if not (sizes.size and np.all((sizes > 1e-5 * np.ptp(span)) & (sizes < np.ptp(span)))):
            raise InputError(
                f"width={width!r} must lie between 1e-5 of the range {span.tolist()} and all of it."
            )
        return sizes

    is_range = isinstance(positions, tuple) and len(positions) == 2
    if positions is None or is_range:  # half a width apart, by default two clear of the ends
        first, last = as_numbers(positions, "positions") if is_range else span
        x, clear = np.linspace(first, last, 1001), 0 if is_range else 2
        narrowest = widths_at(x)[:, 0]
        reach = np.append(0, np.cumsum(np.diff(x) / narrowest[1:]))
        count = int(2 * (reach[-1] - 2 * clear) + 1.5)
        marks = np.linspace(clear, reach[-1] - clear, count) if count > 2 else reach[-1:] / 2
        positions = np.interp(marks, reach, x)
    centres = np.unique(as_numbers(positions, "positions"))
    if not (len(centres) and span[0] <= centres[0] and centres[-1] <= span[1]):
        raise InputError(
            f"positions must be numbers within the background's range, {span.tolist()}."
        )
    if (sizes := widths_at(centres)).size > MAX_PEAKS:
        raise InputError(
            f"this scan has {sizes.size:,} peaks, and the limit is {MAX_PEAKS:,}; check the "
            "width's units."
        )
    return np.tile(centres[:, None], sizes.shape[1]), sizes


@jit
def _interpolated(x: Floats, tables: Floats, lows: Floats, steps: Floats, cells: Indices) -> Floats:
    out, last = np.zeros((len(cells), len(x))), tables.shape[1] - 1
    for row in range(len(cells)):
        table, low, step = tables[cells[row]], lows[cells[row]], steps[cells[row]]
        for i in range(
            np.searchsorted(x, low),
            np.searchsorted(x, low + step * last * (1 + 1e-12), side="right"),
        ):
            place = (x[i] - low) / step
            index = min(int(place), last - 1)
            out[row, i] = table[index] + (place - index) * (table[index + 1] - table[index])
    return out
