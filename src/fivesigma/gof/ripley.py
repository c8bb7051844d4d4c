"""The inhomogeneous K-function: pairs within each distance, weighted by the inverse density."""

import math
from functools import cached_property

import numpy as np

from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.jit import jit
from fivesigma.core.threads import threaded_map
from fivesigma.fitting.domains import Box
from fivesigma.fitting.quadrature import even_points

_SUBDIVISIONS = 8
_OVERLAP_POINTS = 1 << 15
_OVERLAP_RADII = 17
_EVENTS_PER_TASK = 2048
# As in spatstat, no pair stands for more than this many.
_LARGEST_CORRECTION = 100.0


class Window:
    """A domain in units of `scales`, and `count` even radii out to `radius`.

    In a rectangle a pair is weighted by Ripley's rule: the inverse of the share inside of the
    circle about one event through the other. Elsewhere it is the rule of Ohser and Stoyan: the
    inverse of the chance that a pair so far apart has its second event inside.
    """

    def __init__(self, domain: Box, scales: Floats, radius: float, count: int) -> None:
        self.domain, self.scales, self.radius = domain, scales, radius
        self.radii = np.linspace(0, radius, count + 1)[1:]
        self._is_rectangle = type(domain) is Box and domain.dimensions == 2
        self._sides = np.diff(domain.limits)[:, 0] / scales
        self._bins = count * (1 if self._is_rectangle else _SUBDIVISIONS)
        self.volume = volume_of(domain) / float(np.prod(scales))

    @cached_property
    def _overlaps(self) -> Floats:
        if self._is_rectangle:
            return np.ones(self._bins)
        domain = self.domain
        points, weights = domain.from_unit(even_points(domain.dimensions, _OVERLAP_POINTS))
        steps = np.random.default_rng(0).standard_normal(points.shape)
        steps *= self.scales / np.linalg.norm(steps, axis=1, keepdims=True)
        radii = np.linspace(0, self.radius, _OVERLAP_RADII)
        inside = [weights @ domain.contains(points + s * r * steps) for r in radii for s in (1, -1)]
        shares = np.reshape(inside, (-1, 2)).mean(axis=1) / weights.sum()
        middles = (np.arange(self._bins) + 0.5) * self.radius / self._bins
        return np.asarray(np.interp(middles, radii, shares).clip(1 / _LARGEST_CORRECTION))

    def k_values(self, events: Floats, densities: Floats) -> Floats:
        """`densities` are normalised, in the events' own units."""
        count, dimensions = events.shape
        points = np.zeros((max(2, dimensions), count))
        points[-dimensions:] = ((events - self.domain.limits[:, 0]) / self.scales).T
        # Strips across the first axis, each sorted along the second.
        strips = (points[0] * (3 / self.radius)).astype(np.int64).clip(0)
        order = np.lexsort((points[1], strips))
        points, strips = np.ascontiguousarray(points[:, order]), strips[order]
        weights = 1 / np.maximum(densities[order] * np.prod(self.scales), 1e-100)
        sides = self._sides if self._is_rectangle else np.zeros(0)

        def sums(part: slice) -> Floats:
            return _pair_sums(
                points, strips, weights, sides, self.radius, self._bins, part.start, part.stop
            )

        totals = np.sum(list(threaded_map(sums, slices(count, _EVENTS_PER_TASK))), axis=0)
        cumulative = np.cumsum(totals / self._overlaps).reshape(len(self.radii), -1)[:, -1]
        return np.asarray(cumulative / (self.volume * count * (count - 1)))

    def l_values(self, k_values: Floats) -> Floats:
        """The radius of a ball of volume K, which is r if the model is right."""
        dimensions = self.domain.dimensions
        return np.asarray((k_values / unit_ball(dimensions)) ** (1 / dimensions))


def unit_ball(dimensions: int) -> float:
    return float(math.pi ** (dimensions / 2) / math.gamma(dimensions / 2 + 1))


def volume_of(domain: Box) -> float:
    return float(domain.from_unit(even_points(domain.dimensions, _OVERLAP_POINTS))[1].mean())


@jit
def _pair_sums(
    points: Floats,
    strips: Indices,
    weights: Floats,
    sides: Floats,
    radius: float,
    bins: int,
    first: int,
    last: int,
) -> Floats:
    """Over ordered pairs, by distance, for these events with those that come later."""
    dimensions, size = points.shape
    # Several histograms in turn, so that additions need not wait for each other.
    sums, unit = np.zeros((4, bins + 1)), bins / radius
    distances, slots = np.empty(size), np.empty(size, np.uint32)
    clearances = np.full(size, np.inf)
    for axis in range(len(sides)):
        for j in range(first, np.searchsorted(strips, strips[last - 1] + 4)):
            clearances[j] = min(clearances[j], points[axis, j], sides[axis] - points[axis, j])
    for i in range(first, last):
        for step in range(4):
            begin = np.searchsorted(strips, strips[i] + step)
            end = np.searchsorted(strips, strips[i] + step + 1)
            gap = max((strips[i] + step) * radius / 3 - points[0, i], 0.0)
            reach = math.sqrt(max(radius**2 - gap**2, 0.0)) + 1e-9 * radius
            along = points[1, begin:end]
            end = begin + np.searchsorted(along, points[1, i] + reach)
            begin = begin + np.searchsorted(along, points[1, i] - reach) if step else i + 1
            count = end - begin
            distances[: max(count, 0)] = 0.0
            for axis in range(dimensions):
                own, others = points[axis, i], points[axis, begin:end]
                for j in range(count):
                    distances[j] += (others[j] - own) ** 2
            for j in range(count):
                distances[j] = math.sqrt(distances[j])
                slots[j] = np.uint32(min(distances[j] * unit, bins))
            theirs, room, own = weights[begin:end], clearances[begin:end], weights[i]
            for j in range(count):
                sums[j & 3, slots[j]] += 2 * own * theirs[j]
            for j in range(count if clearances[i] < 2 * radius else 0):
                if min(clearances[i], room[j]) < distances[j] < radius:
                    extra = 0.0
                    for k in (i, begin + j):
                        if clearances[k] < distances[j]:
                            extra += (
                                _ripley(
                                    points[0, k], points[1, k], sides[0], sides[1], distances[j]
                                )
                                - 1
                            )
                    sums[j & 3, slots[j]] += extra * own * theirs[j]
    return np.asarray(sums.sum(axis=0)[:bins])


@jit
def _ripley(x: float, y: float, width: float, height: float, distance: float) -> float:
    left, right = _half_angle(x, distance), _half_angle(width - x, distance)
    below, above = _half_angle(y, distance), _half_angle(height - y, distance)
    outside = 2 * (left + right + below + above)
    for across in (left, right):
        for along in (below, above):  # arcs overlap where the circle holds a corner
            outside -= max(across + along - math.pi / 2, 0.0)
    return 1 / max(1 - outside / (2 * math.pi), 1 / _LARGEST_CORRECTION)


@jit
def _half_angle(clearance: float, distance: float) -> float:
    """acos(clearance/distance) to 2e-8 (Abramowitz and Stegun 4.4.46), in a third of the time."""
    if clearance >= distance:
        return 0.0
    x = max(clearance / distance, 0.0)
    series = 0.0308918810 + x * (-0.0170881256 + x * (0.0066700901 - x * 0.0012624911))
    series = 1.5707963050 + x * (
        -0.2145988016 + x * (0.0889789874 + x * (-0.0501743046 + x * series))
    )
    return math.sqrt(1 - x) * series
