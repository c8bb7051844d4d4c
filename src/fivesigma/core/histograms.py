"""Histograms (the UHI protocol: hist, boost-histogram, uproot) as events that fill them alike."""

from typing import Any

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.binning import grid_bounds
from fivesigma.core.conversion import is_histogram
from fivesigma.core.errors import InputError
from fivesigma.core.sample import Sample

# With more entries than this, no events are made, and each bin must be full enough to be Gaussian.
MAX_ENTRIES = 20_000_000


def contents(histogram: Any, name: str) -> tuple[Floats, Floats]:
    """Each bin's sum of weights and sum of squared weights, without the flow bins."""
    if not is_histogram(histogram):
        raise InputError(f"sample {name} is no histogram, but the other is; give two of a kind.")
    if histogram.kind != "COUNT":
        raise InputError(f"histogram {name} is a profile (kind MEAN); χ² needs counts.")
    if (stated := histogram.variances()) is None:
        raise InputError(
            f"histogram {name} has no variances, as after a weighted fill or scaling; "
            "use Weight() storage."
        )
    sums, squares = (np.asarray(array, dtype=float) for array in (histogram.values(), stated))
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
    return sums, squares


def shared_bounds(a: Any, b: Any) -> Floats:
    first, second = ([list(axis) for axis in histogram.axes] for histogram in (a, b))
    edges = [axis_edges(bins) for bins in first]
    is_same = [len(bins) for bins in first] == [len(bins) for bins in second] and all(
        own == other
        or (
            isinstance(own[0], tuple)
            and np.allclose(each, axis_edges(other), 0, 1e-6 * np.diff(each).min())
        )
        for own, other, each in zip(first, second, edges, strict=True)
    )
    if not is_same:
        raise InputError(
            "the histograms have different axes; give both the same bins, in one order."
        )
    return grid_bounds(edges)


def axis_edges(bins: list[Any]) -> Floats:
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
    return Sample(
        {"bin": cells}, weights=None if np.ptp(weights) < 1e-9 * weights.max() else weights
    )
