"""The search for the best window on each variable."""

import math
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.sample import Sample
from fivesigma.selection.regions import Acceptance, Cut

Merit = Callable[[Any, Any], Any]
_LEVELS = 250
_SWEEPS = 4
# A further cut must gain this much, or it only follows noise.
_WORTHWHILE = 1.003


class Search:
    """Moves one side of a box at a time, along each variable's quantiles."""

    def __init__(self, signal: Sample, background: Sample, figure: Merit, one_event: float) -> None:
        self._samples, self._figure, self._one_event = (signal, background), figure, one_event
        self._shares = signal.shares, background.shares
        self._edges = [self._quantiles(column) for column in range(len(signal.names))]
        self._cells = [
            np.array(
                [
                    np.searchsorted(e, x, side="right")
                    for e, x in zip(self._edges, s.values.T, strict=True)
                ],
                np.int16,
            )
            for s in self._samples
        ]

    def _quantiles(self, column: int) -> Floats:
        """Values of the signal, more of them in its tails. A cut goes just below one."""
        signal = self._samples[0]
        step = len(signal) // 300_000 | 1
        values, sizes = signal.values[::step, column], np.abs(signal.shares[::step])
        order = np.argsort(values)
        levels = np.sin(np.linspace(0, np.pi / 2, _LEVELS + 1)[:-1]) ** 2
        chosen = values[order[np.searchsorted(np.cumsum(sizes[order]), levels * sizes.sum())]]
        return np.unique(np.append(chosen, np.nextafter(values.max(), np.inf)))

    def _whole(self) -> Indices:
        return np.array([[0, len(edges)] for edges in self._edges])

    def _inside(self, box: Indices, besides: int) -> list[Array]:
        cut = [k for k in np.flatnonzero((box != self._whole()).any(axis=1)) if k != besides]
        return [
            np.asarray(((cells[cut] >= box[cut, :1]) & (cells[cut] <= box[cut, 1:])).all(axis=0))
            for cells in self._cells
        ]

    def _merits(self, box: Indices, column: int) -> Floats:
        """For each lowest and highest cell of this column, with the other cuts as they are."""
        shares = []
        for cells, own, rows in zip(
            self._cells, self._shares, self._inside(box, column), strict=True
        ):
            sums = np.append(
                0, np.cumsum(np.bincount(cells[column], own * rows, len(self._edges[column]) + 1))
            )
            shares.append(np.triu(sums[1:] - sums[:-1, None]))
        # One more background event than was seen: an empty window is usually luck.
        return np.asarray(self._figure(shares[0], shares[1].clip(0) + self._one_event))

    def best_box(self) -> Indices:
        box = self._whole()
        for _ in range(_SWEEPS if len(box) > 1 else 1):
            for column in range(len(box)):
                merits = self._merits(box, column)
                last = len(merits) - 1
                options = [
                    (0, last),
                    (int(merits[:, last].argmax()), last),
                    (0, int(merits[0].argmax())),
                    divmod(int(merits.argmax()), last + 1),
                ]
                gains = [
                    merits[option] / _WORTHWHILE**cuts
                    for option, cuts in zip(options, (0, 1, 1, 2), strict=True)
                ]
                box[column] = options[int(np.argmax(gains))]
        return box

    def region(self, box: Indices) -> Acceptance:
        cuts: list[Acceptance] = []
        for column, ((low, high), edges) in enumerate(zip(box, self._edges, strict=True)):
            if low or high < len(edges):
                names = self._samples[0].columns
                values = np.concatenate([sample.values[:, column] for sample in self._samples])
                lowest = _roundest(values, edges[low - 1]) if low else -math.inf
                top = np.nextafter(edges[high], -np.inf) if high < len(edges) else None
                highest = math.inf if top is None else -_roundest(-values, -top)
                cuts.append(Cut(lowest, highest + 0.0, names[column] if names else column))
        return reduce(Acceptance.__and__, cuts) if cuts else Cut()

    def scan(self, box: Indices) -> tuple[str, Floats]:
        tables = [self._merits(box, column) for column in range(len(box))]
        column = int(np.argmin([merits[0, -1] for merits in tables]))
        (low, high), merits, edges = box[column], tables[column], self._edges[column]
        is_lower = merits[0, high] <= merits[low, -1]
        values = merits[1:, high] if is_lower else merits[low, :-1]
        name = f"{'lower' if is_lower else 'upper'} cut on {self._samples[0].names[column]}"
        return name, np.column_stack([edges, values])[values > 0]


def _roundest(values: Floats, cut: float) -> float:
    """A lower cut that keeps the same values, with as few digits as that allows."""
    first = float(values[values >= cut].min(initial=math.inf))
    last = float(values[values < cut].max(initial=-math.inf))
    if math.isinf(first) or math.isinf(last):
        return float(cut)
    for digits in range(1, 17):
        for near in (first, (first + last) / 2):
            tried = float(f"{near:.{digits}g}")
            if last < tried <= first and (tried.is_integer() or not first.is_integer()):
                return tried
    return first
