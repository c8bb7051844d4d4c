"""A density from a control sample."""

from collections.abc import Callable

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.errors import InputError
from fivesigma.core.sample import effective_size
from fivesigma.gof.ripley import unit_ball
from fivesigma.pairs.metric import metric_space

LogDensity = Callable[[Floats], Floats]  # of (n, D) points

MIN_EVENTS = 20
_MAX_DISCRETE_VALUES = 200
_EVENTS_PER_SLICE = 2000


def log_density_of(points: Floats, shares: Floats) -> LogDensity:
    """It is nowhere zero: a value that was never seen is given half an event."""
    size = effective_size(shares)
    if size < MIN_EVENTS:
        raise InputError(
            f"a density needs {MIN_EVENTS} effective events, and this sample has {size:.3g}."
        )
    if points.shape[1] > 1:
        return _by_neighbours(points, shares, size)
    values, inverse = np.unique(points[:, 0], return_inverse=True)
    sums, sizes = (np.bincount(inverse, each).astype(float) for each in (shares, np.abs(shares)))
    if len(values) == 1 or (len(values) <= _MAX_DISCRETE_VALUES and not np.any(values % 1)):
        logs = np.log(sums.clip(0.5 / size))

        def counted(x: Floats) -> Floats:
            slots = np.searchsorted(values, x[:, 0]).clip(0, len(values) - 1)
            return np.asarray(np.where(values[slots] == x[:, 0], logs[slots], np.log(0.5 / size)))

        return counted
    return _by_quantiles(values, sums, sizes, size)


def _by_quantiles(values: Floats, sums: Floats, sizes: Floats, size: float) -> LogDensity:
    """A histogram with finer bins in the tails, joined up; beyond the events it falls as 1/d²."""
    levels = np.sin(np.linspace(0, np.pi / 2, int(2 * size**0.3) + 2)[1:-1]) ** 2
    cuts = np.searchsorted(np.cumsum(sizes), levels * sizes.sum()) + 1
    starts = np.unique(np.append(0, cuts[cuts < len(values)]))
    edges = np.concatenate(
        [values[:1], (values[starts[1:] - 1] + values[starts[1:]]) / 2, values[-1:]]
    )
    lengths = np.diff(edges)
    logs = np.log(np.add.reduceat(sums, starts).clip(0.5 / size) / lengths)
    centres = np.add.reduceat(values * sizes, starts) / np.add.reduceat(sizes, starts).clip(1e-300)
    ends = [np.log(0.5 / size / length) for length in lengths[[0, -1]]]

    def log_density(x: Floats) -> Floats:
        out = np.interp(x[:, 0], centres, logs)
        for end, length, beyond in zip(
            ends, lengths[[0, -1]], (edges[0] - x[:, 0], x[:, 0] - edges[-1]), strict=True
        ):
            out[beyond > 0] = end - 2 * np.log1p(beyond[beyond > 0] / length)
        return np.asarray(out)

    return log_density


def _by_neighbours(points: Floats, shares: Floats, size: float) -> LogDensity:
    from scipy.spatial import KDTree

    dimensions = points.shape[1]
    scales = np.array(metric_space(points[:1], points[1:], "std", ("",) * dimensions).scales)
    scales[scales == 0] = 1.0
    tree = KDTree(points / scales, balanced_tree=False)
    count = int(min(max(size**0.3 * len(points) / size, 5), 200, len(points) - 2))

    def log_density(x: Floats) -> Floats:
        distances, rows = map(np.asarray, tree.query(x / scales, count + 2, workers=-1))
        # An event of the sample must not count itself.
        first = (distances[:, 0] == 0).astype(int)
        kept = first[:, None] + np.arange(count)
        mass = np.take_along_axis(shares[rows], kept, 1).sum(axis=1).clip(0.5 / size)
        radii = distances[np.arange(len(x)), first + count].clip(1e-9)
        return np.asarray(
            np.log(mass / (unit_ball(dimensions) * scales.prod())) - dimensions * np.log(radii)
        )

    return log_density


def conditional_log_density(points: Floats, shares: Floats) -> LogDensity:
    """Of the first column, in equally full slices of the second, interpolated between them."""
    count = int(np.clip(effective_size(shares) // _EVENTS_PER_SLICE, 1, 50))
    parts = np.array_split(np.argsort(points[:, 1]), count)
    centres = np.array([np.median(points[rows, 1]) for rows in parts])
    slices = [log_density_of(points[rows, :1], shares[rows] / shares[rows].sum()) for rows in parts]

    def log_density(x: Floats) -> Floats:
        place, out = np.interp(x[:, 1], centres, np.arange(count)), np.zeros(len(x))
        for index, each in enumerate(slices):
            part = 1 - np.abs(place - index)
            out[part > 0] += part[part > 0] * np.exp(each(x[part > 0, :1]))
        return np.asarray(np.log(out.clip(1e-300)))

    return log_density
