"""What can be fitted besides events: histograms, and points with errors."""

from collections.abc import Sequence
from dataclasses import dataclass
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
        return find_bins(points.clip(*self.span.T).T, self.edges).cells


def as_counts(data: Any) -> Counts:
    histogram = as_histogram(data, "to fit")
    sums, variances = histogram.sums.ravel(), histogram.squares.ravel()
    is_plain = np.array_equal(sums, variances) and not np.any(sums % 1)
    return Counts(histogram.edges, sums, None if is_plain else variances)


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
        raise InputError("bins lose the events' groups; leave out bins, for an unbinned fit.")
    weights, cells = np.asarray(sample.weights), empty.cells(sample.values)

    def summed(columns: Floats) -> Floats:
        return np.array([np.bincount(cells, each, len(empty.sums)) for each in columns.T], float).T

    sums, variances = summed(np.column_stack([weights, weights**2])).T
    return Counts(
        edges, sums, variances, tuple(x.mapped(summed) for x in shifts_of(sample.weights))
    )
