"""Histograms (the UHI protocol: hist, boost-histogram, uproot) as events that fill them alike."""

import itertools
from dataclasses import dataclass
from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.binning import grid_bounds
from fivesigma.core.conversion import as_numbers, is_histogram
from fivesigma.core.errors import InputError
from fivesigma.core.functions import parameters
from fivesigma.core.sample import Sample

# With more entries than this, no events are made of them.
MAX_ENTRIES = 20_000_000
# Fewer different contents than this may share a factor because somebody typed round numbers.
_TELLING_CONTENTS, _UNLIKELY_FACTOR = 5, 1e-6
_UNDERFLOW, _OVERFLOW = object(), object()


@dataclass(frozen=True)
class Histogram:
    """Each bin's sum of weights and of squared weights."""

    sums: Floats
    squares: Floats
    axes: list[list[Any]]  # each bin's (low, high), or its label
    flow: Histogram | None = None  # the same with its under- and overflow bins, if it has any

    @property
    def edges(self) -> list[Floats]:
        return [_axis_edges(bins) for bins in self.axes]


def is_binned(data: Any) -> bool:
    """A histogram, or what `np.histogram`, `np.histogramdd` or `plt.hist` returns."""
    if is_histogram(data):
        return True
    if not (isinstance(data, tuple) and len(data) >= 2 and hasattr(data[1], "__len__")):
        return False
    return np.ndim(data[0]) > 1 or (np.ndim(data[0]) == 1 and len(data[1]) == len(data[0]) + 1)


def as_histogram(data: Any, name: str) -> Histogram:
    """Without the flow bins, which are in its `flow`."""
    if not is_binned(data):
        raise InputError(f"sample {name} is no histogram, but the other is; give two of a kind.")
    if not is_histogram(data):
        return _from_numpy(data, name)
    # Iterating over uproot's axes would give each bin's ends as an array, not a tuple.
    axes = [[axis[k] for k in range(len(axis))] for axis in data.axes]
    sums, squares, padding = _contents(data, name)
    inside = tuple(
        slice(low, low + len(bins)) for (low, _), bins in zip(padding, axes, strict=True)
    )
    padded = [
        [_UNDERFLOW] * low + bins + [_OVERFLOW] * high
        for (low, high), bins in zip(padding, axes, strict=True)
    ]
    flow = Histogram(sums, squares, padded) if np.any(padding) else None
    return Histogram(sums[inside], squares[inside], axes, flow)


def in_order_of(model: Any, data: Any) -> Any:
    """With its axes in the model's order, if they have the same names."""
    first, second = (
        [getattr(axis, "name", "") for axis in getattr(each, "axes", ())] for each in (model, data)
    )
    is_shuffled = first != second and all(first) and sorted(first) == sorted(second)
    return data.project(*map(second.index, first)) if is_shuffled else data


def with_shared_flow(a: Histogram, b: Histogram) -> tuple[Histogram, Histogram, tuple[slice, ...]]:
    """Both with the flow bins that both have; and where the other bins then lie."""
    wholes, inside = [each.flow or each for each in (a, b)], []
    kept: list[list[slice]] = [[], []]
    for axis, bins in enumerate(a.axes):
        has = np.array(
            [[w.axes[axis][0] is _UNDERFLOW, w.axes[axis][-1] is _OVERFLOW] for w in wholes]
        )
        low, high = (has[0] & has[1]).tolist()
        inside.append(slice(int(low), low + len(bins)))
        for own, start in zip(kept, has[:, 0].tolist(), strict=True):
            own.append(slice(start - low, start + len(bins) + high))
    first, second = (
        Histogram(
            w.sums[tuple(k)], w.squares[tuple(k)], [x[s] for x, s in zip(w.axes, k, strict=True)]
        )
        for w, k in zip(wholes, kept, strict=True)
    )
    return first, second, tuple(inside)


def _from_numpy(data: tuple[Any, ...], name: str) -> Histogram:
    sums = as_numbers(data[0], "the counts")
    listed = data[1] if len(data) == 2 and sums.ndim > 1 else data[1 : 1 + sums.ndim]
    edges = [as_numbers(each, "the edges") for each in listed]
    if not np.all((sums >= 0) & (sums % 1 == 0)):
        raise InputError(
            "the counts must be whole numbers, 0 or more; for weights give the events, or a "
            "histogram with Weight() storage."
        )
    is_rising = all(each.ndim == 1 and np.all(np.diff(each) > 0) for each in edges)
    if not is_rising or sums.shape != tuple(len(each) - 1 for each in edges):
        raise InputError(
            f"the counts have shape {sums.shape}; give rising edges, one more on each axis."
        )
    check_counts(sums, None, name)
    return Histogram(sums, sums, [list(itertools.pairwise(each.tolist())) for each in edges])


def _contents(histogram: Any, name: str) -> tuple[Floats, Floats, list[tuple[int, int]]]:
    """With the flow bins, and how many of those each axis has on each side."""
    if histogram.kind != "COUNT":
        raise InputError(f"histogram {name} is a profile (kind MEAN); χ² needs counts.")
    options = {"flow": True} if "flow" in parameters(histogram.values) else {}
    if (stated := histogram.variances(**options)) is None:
        raise InputError(
            f"histogram {name} has no variances, as after a weighted fill or scaling; "
            "use Weight() storage."
        )
    sums, squares = (
        np.asarray(array, dtype=float) for array in (histogram.values(**options), stated)
    )
    is_valid = np.isfinite(sums + squares) & ((squares > 0) | ((squares == 0) & (sums == 0)))
    if not is_valid.all():
        bad = np.argwhere(~is_valid)[0].tolist()
        raise InputError(
            f"histogram {name}: bin {bad} needs a finite content and a positive variance."
        )
    if not sums.sum() > 0:
        raise InputError(
            f"histogram {name} holds {sums.sum():.3g} in all; the sum must be positive."
        )
    has_own_squares = hasattr(histogram, "view") and histogram.view().dtype.names
    if not has_own_squares and np.array_equal(sums, squares):
        is_root = hasattr(histogram, "member")
        check_counts(sums, histogram.member("fEntries") if is_root else None, name)
    padding = []
    for axis, size in zip(histogram.axes, sums.shape, strict=True):
        low = int(size > len(axis) and getattr(axis.traits, "underflow", True))
        padding.append((low, size - len(axis) - low))
    return sums, squares, padding


def check_counts(sums: Floats, entries: float | None, name: str) -> None:
    """Contents with no sums of squares are taken for counts, so they must look like counts."""
    distinct, total = np.unique(sums[sums > 0]), sums.sum()
    if np.any(distinct % 1):
        sign = "its contents are not whole numbers"
    # Setting each bin by hand counts as one entry, and single precision loses the odd one.
    elif entries is not None and entries > sums.size and abs(entries - total) > 0.01 * total:
        sign = f"it has {entries:,.0f} entries that sum to {total:,.0f}"
    elif len(distinct) >= _TELLING_CONTENTS and distinct[-1] < 2**53:
        factor = float(np.gcd.reduce(distinct.astype(np.int64)))
        if factor ** -len(distinct) > _UNLIKELY_FACTOR:
            return
        sign = f"all its contents are multiples of {factor:.0f}"
    else:
        return
    raise InputError(
        f"histogram {name} was weighted or scaled ({sign}), but has no sums of squared weights, so "
        "its errors are unknown; fill it with Sumw2() or Weight() storage, or give the events."
    )


def shared_bounds(a: Histogram, b: Histogram) -> Floats:
    first, second, edges = a.axes, b.axes, a.edges
    is_same = [len(bins) for bins in first] == [len(bins) for bins in second] and all(
        own == other
        or (
            isinstance(own[0], tuple)
            and np.allclose(each, _axis_edges(other), 0, 1e-6 * np.diff(each).min())
        )
        for own, other, each in zip(first, second, edges, strict=True)
    )
    if not is_same:
        raise InputError(
            "the histograms have different axes; give both the same bins, in one order."
        )
    return grid_bounds(edges)


def _axis_edges(bins: list[Any]) -> Floats:
    if isinstance(bins[0], tuple):
        return np.array([low for low, _ in bins] + [bins[-1][1]], float)
    is_integer_axis = isinstance(bins[0], int) and bins == list(range(bins[0], bins[0] + len(bins)))
    return np.arange(len(bins) + 1.0) + (bins[0] if is_integer_axis else 0)


def entries(sums: Floats, squares: Floats) -> Floats:
    """About how many events filled each bin: its effective count, or more where weights cancel."""
    typical = squares.sum() / np.abs(sums).sum()
    effective = sums**2 / np.where(squares > 0, squares, 1.0)
    # Positive weights cannot give under one effective event. Without that sign, a bin of few
    # effective events holds heavy ones.
    has_negative = np.any((sums < 0) | ((effective < 1 - 1e-9) & (squares > 0)))
    cancelled = has_negative & (np.abs(sums) < 0.5 * squares / typical)
    needed = np.where(cancelled, np.maximum(squares / typical**2, effective), effective)
    counts = np.ceil(needed - 1e-9)
    return np.where(np.abs(counts - effective) > 1e-9, np.maximum(counts, 2), counts) * (
        squares > 0
    )


def as_events(sums: Floats, squares: Floats) -> Sample:
    """Bin numbers, with weights that give each bin its own two sums."""
    sums, squares = sums.ravel(), squares.ravel()
    counts = entries(sums, squares).astype(np.intp)
    cells = np.repeat(np.arange(len(counts)), counts)
    divisor = np.maximum(counts, 1)
    spare = np.maximum(squares - sums**2 / divisor, 0.0) * (
        squares * divisor > sums**2 * (1 + 1e-9)
    )
    # Pairs of events lie either side of the mean weight; an odd one out lies on it.
    position = np.arange(len(cells)) - (np.cumsum(counts) - counts)[cells]
    paired = counts // 2 * 2
    signs = np.where(position < paired[cells], 1 - 2 * (position % 2), 0)
    weights = (sums / divisor)[cells] + signs * np.sqrt(spare / np.maximum(paired, 1))[cells]
    is_plain = np.ptp(weights) < 1e-9 * weights.max()
    return Sample({"bin": cells}, weights=None if is_plain else weights)
