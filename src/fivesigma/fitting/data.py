"""What can be fitted besides events: histograms, and points with errors."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.binning import MAX_BINS, BinsLike, find_bins, grid_bounds, per_axis
from fivesigma.core.chi_square import whitener
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.histograms import as_histogram
from fivesigma.core.names import find_name
from fivesigma.core.nuisance import SumShifts, shifts_of
from fivesigma.core.sample import Sample
from fivesigma.fitting.domains import Box


class Points:
    """Measurements y at x, with Gaussian `errors` or a `covariance` matrix, for a χ² fit.

    >>> Points([1, 2, 3], [2.1, 3.9, 6.0], errors=0.1).errors
    array([0.1, 0.1, 0.1])
    """

    def __init__(
        self,
        x: ArrayLike,
        y: ArrayLike,
        *,
        errors: ArrayLike | None = None,
        covariance: ArrayLike | None = None,
    ) -> None:
        self.x, self.y = Sample(x).values, Sample({"y": y}).values[:, 0]
        if len(self.x) != len(self.y) or (errors is None) == (covariance is None):
            raise InputError("Points takes x and y of one length, and either errors or covariance.")
        given = as_numbers(covariance if errors is None else errors, "the errors")
        size = len(self.y)
        if given.shape not in (((size, size),) if errors is None else ((), (size,))):
            raise InputError(f"the errors have shape {given.shape}, and there are {size} points.")
        self._whitener = whitener(given) if errors is None else None
        self.errors: Floats = np.sqrt(given.diagonal()) if errors is None else given * np.ones(size)
        if not np.all((self.errors > 0) & np.isfinite(self.errors)):
            raise InputError("every error must be positive and finite.")

    def whitened(self, residuals: Floats) -> Floats:
        return residuals / self.errors if self._whitener is None else self._whitener @ residuals

    def noise(self, rng: np.random.Generator) -> Floats:
        normals = rng.standard_normal(len(self.y))
        return normals * self.errors if self._whitener is None else self._colourer @ normals

    @cached_property
    def _colourer(self) -> Floats:
        assert self._whitener is not None
        return np.linalg.inv(self._whitener)


@dataclass(frozen=True)
class Counts:
    """A histogram on a grid, flattened. `variances` is None for plain counts."""

    edges: Sequence[Floats]
    sums: Floats
    variances: Floats | None
    shifts: tuple[SumShifts, ...] = ()  # if the weights came from a fit
    filled_edges: Sequence[Floats] | None = None  # if `edges` are those of rounded values' steps

    def with_edges(self, edges: Sequence[Floats]) -> Counts:
        return replace(self, edges=edges, filled_edges=self.filled_edges or self.edges)

    def is_from(self, other: Counts) -> bool:
        """Whether these are that histogram's bins and contents, whatever their true edges."""
        edges = self.filled_edges or self.edges
        return np.array_equal(self.sums, other.sums) and all(
            map(np.array_equal, edges, other.edges, strict=True)
        )

    @cached_property
    def bounds(self) -> Floats:
        return grid_bounds(self.edges)

    @property
    def span(self) -> Floats:
        return np.array([each[[0, -1]] for each in self.edges])

    def filled(self, points: Floats, weights: Floats | None = None) -> Floats:
        """These bins, for other events."""
        return np.bincount(self.cells(points), weights, len(self.sums)).astype(float)

    def cells(self, points: Floats) -> Indices:
        slots = [
            np.searchsorted(e[1:-1], x, "right") for e, x in zip(self.edges, points.T, strict=True)
        ]
        return np.asarray(np.ravel_multi_index(slots, [len(each) - 1 for each in self.edges]))


def as_counts(data: Any, names: tuple[str, ...] | None = None) -> Counts:
    """With its axes in the order of these `names`, if it has the same ones."""
    histogram = as_histogram(data, "to fit")
    contents, edges = np.stack([histogram.sums, histogram.squares], axis=-1), histogram.edges
    for axis, bins in enumerate(histogram.axes):
        if not isinstance(bins[0], tuple):
            edges[axis], contents = _by_value(data, axis, bins, contents)
    if axes := axis_order(data, names):
        contents, edges = contents.transpose(*axes, len(axes)), [edges[k] for k in axes]
    sums, variances = np.ascontiguousarray(contents.reshape(-1, 2).T)
    is_plain = np.array_equal(sums, variances) and not np.any(sums % 1)
    return Counts(edges, sums, None if is_plain else variances)


def axis_order(data: Any, names: tuple[str, ...] | None) -> list[int] | None:
    """Which of a histogram's axes has each name, if it has these and no others."""
    own = [str(getattr(axis, "name", "")) for axis in getattr(data, "axes", ())]
    found = [find_name(name, own) for name in names or ()]
    return (
        [own.index(str(name)) for name in found] if len(found) == len(own) and all(found) else None
    )


def _by_value(data: Any, axis: int, labels: list[Any], contents: Floats) -> tuple[Floats, Floats]:
    """An axis of integers, listed in any order, as bins from k − ½ to k + ½."""
    if np.array(labels).dtype.kind not in "iub" or max(labels) - min(labels) >= MAX_BINS:
        raise InputError(
            f"axis {axis} has categories such as {labels[0]!r}, which are no values of a model's "
            "variable; pick one category, or test the counts with fs.pearson_test."
        )
    values = np.arange(min(labels), max(labels) + 1)
    traits = data.axes[axis].traits
    is_complete = getattr(traits, "growth", False) or (
        getattr(traits, "overflow", False) and not data.values(flow=True).take(-1, axis).any()
    )
    if len(values) > len(labels) and not is_complete:
        raise InputError(
            f"axis {axis} lacks {np.setdiff1d(values, labels)[0]}, so its count is not known; "
            "list every integer in the range, or fill with growth=True."
        )
    placed = np.zeros((len(values), *np.moveaxis(contents, axis, 0).shape[1:]))
    placed[np.array(labels, int) - values[0]] = np.moveaxis(contents, axis, 0)
    return np.append(values, values[-1] + 1) - 0.5, np.moveaxis(placed, 0, axis)


def binned(sample: Sample, bins: BinsLike, domain: Box) -> Counts:
    """A number of bins is that many of equal width, across the domain, on each axis."""
    edges = []
    axes = [bins] * domain.dimensions if np.isscalar(bins) else per_axis(bins, domain.dimensions)
    for axis, limits in zip(axes, domain.limits, strict=True):
        if np.isscalar(axis) and not domain.is_finite:
            raise InputError(
                "a model without finite limits needs the bins' edges, not their number."
            )
        count = whole_number("bins", axis, 1, MAX_BINS) if np.isscalar(axis) else 0
        edges.append(
            np.linspace(limits[0], limits[1], count + 1) if count else as_numbers(axis, "the edges")
        )
    slack = 1e-6 * np.array([np.ptp(each[np.isfinite(each)]) for each in edges])
    empty = Counts(edges, np.zeros(len(find_bins(sample.values[:1].T, edges).bounds)), None)
    low, high = empty.span.T
    if outside := int(
        ((sample.values < low - slack) | (sample.values > high + slack)).any(axis=1).sum()
    ):
        raise InputError(
            f"{outside:,} events lie outside the bins; widen them, or cut those events."
        )
    if sample.weights is None and sample.groups is None:
        return Counts(edges, empty.filled(sample.values), None)
    if sample.groups is not None:
        problem = "bins lose the events' groups; leave out bins, for an unbinned fit."
        raise InputError(" ".join((problem, *sample.notes)))
    weights, cells = np.asarray(sample.weights), empty.cells(sample.values)

    def summed(columns: Floats) -> Floats:
        return np.array([np.bincount(cells, each, len(empty.sums)) for each in columns.T], float).T

    sums, variances = summed(np.column_stack([weights, weights**2])).T
    return Counts(
        edges, sums, variances, tuple(x.mapped(summed) for x in shifts_of(sample.weights))
    )
