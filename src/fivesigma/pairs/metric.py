"""The normalised Euclidean metric, chosen from the pooled events alone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats, slices
from fivesigma.core.errors import InputError
from fivesigma.core.threads import threaded_each, threaded_map

ScaleLike = Literal["std"] | ArrayLike | Mapping[str, float] | None

# Values further outside the central 90% than this many times its length are winsorised.
# For a Gaussian that is 11.5σ, so ordinary columns get their plain standard deviation.
FENCE = 3.0
# Further out than this many deviations, distances grow only as their logarithm: an outlier at
# the largest float would leave no digits for the other events.
FAR = 1e7
_LARGEST_DEVIATION = 1e50
# A direction thinner than this, relative to the finest kernel, moves ψ by under 5e-7.
FLATNESS = 1e-3
_CHUNK = 1 << 16


@dataclass(frozen=True)
class Space:
    """The pooled events as points, shape (D, N), whose plain distances are the metric."""

    points: Floats
    spread: float  # the root of the summed (winsorised) variances
    scales: tuple[float, ...]  # of each input column; 0 where it was left out as constant


def metric_space(a: Floats, b: Floats, scale: ScaleLike, names: tuple[str, ...]) -> Space:
    given = _given_scales(scale, names)
    points = np.empty((len(names), len(a) + len(b)))

    def centre(column: int) -> float:
        points[column, : len(a)], points[column, len(a) :] = a[:, column], b[:, column]
        return _centre_and_measure(points[column])

    deviations = np.array(list(threaded_map(centre, range(len(names)), "Scaling")))
    varies = deviations > 0
    scales = np.where(varies, deviations if given is None else given, 0.0)
    if not varies.any():
        return Space(np.zeros((1, points.shape[1])), 1.0, tuple(scales.tolist()))
    for row, column in enumerate(np.flatnonzero(varies)):
        if not 1 / _LARGEST_DEVIATION < deviations[column] / scales[column] < _LARGEST_DEVIATION:
            raise InputError(
                f"column {names[column]!r} is out of all proportion to its scale; use 'std'."
            )
        values, limit = points[column], FAR * deviations[column]
        if max(values.max(), -values.min()) > limit:
            far = np.abs(values) > limit
            values[far] = (
                np.sign(values[far]) * limit * (1 + np.log(np.abs(values[far])) - np.log(limit))
            )
        np.divide(values, scales[column], out=points[row])
    spread = float(np.linalg.norm(deviations[varies] / scales[varies]))
    return Space(points[: varies.sum()], spread, tuple(scales.tolist()))


def plain_scale(scale: ScaleLike, names: tuple[str, ...]) -> str | list[float] | None:
    """The option in a form that JSON can hold."""
    if scale is None or isinstance(scale, str):
        return scale
    return [float(each) for each in np.asarray(_given_scales(scale, names))]


def _given_scales(scale: ScaleLike, names: tuple[str, ...]) -> Floats | None:
    if isinstance(scale, str) and scale == "std":
        return None
    try:
        listed = [scale[name] for name in names] if isinstance(scale, Mapping) else scale
        scales = np.asarray(1.0 if listed is None else listed, dtype=float)
        if np.all(np.isfinite(scales) & (scales > 0)) and scales.shape in ((), (len(names),)):
            return np.broadcast_to(scales, len(names))
    except KeyError, TypeError, ValueError:
        pass
    raise InputError(
        f"scale={scale!r} must be 'std', None for raw units, or a positive number for each "
        f"of the {len(names)} columns ({', '.join(names)})."
    )


def _centre_and_measure(values: Floats) -> float:
    """Shift a column to near zero in place; return its winsorised deviation, or 0 if constant."""
    lowest, highest = values.min(), values.max()
    if highest / 2 - lowest / 2 <= 2 * np.spacing(max(abs(lowest), abs(highest))):
        return 0.0
    # Exact quantiles matter only if something is near the fence, which a glance can rule out.
    low, middle, high = _quantiles(values[:: max(1, len(values) // 4096)])
    margin = 0.7 * FENCE * (high - low)
    if lowest < low - margin or highest > high + margin:
        low, middle, high = _quantiles(values)
    if low == high:  # nearly all one value: the others set the scale
        low, _, high = _quantiles(values[values != middle])
        low, high = min(low, middle), max(high, middle)
    values -= middle
    unit = high - low
    fences = ((low - middle) / unit - FENCE, (high - middle) / unit + FENCE)
    for end in (lowest - middle, highest - middle):
        # A sentinel that many events share would inflate the deviation even at the fence.
        if not fences[0] <= end / unit <= fences[1] and (values == end).mean() > 0.01:
            values = values[values != end]
    total = squares = 0.0
    for part in slices(len(values), _CHUNK):
        clipped = np.clip(values[part], fences[0] * unit, fences[1] * unit) / unit
        total, squares = total + clipped.sum(), squares + float(clipped @ clipped)
    return float(unit * np.sqrt(squares / len(values) - (total / len(values)) ** 2))


def _quantiles(values: Floats) -> tuple[float, float, float]:
    """The 5%, 50% and 95% points, with at least one value trimmed from each end."""
    lowest, highest = values.min(), values.max()
    # A sentinel is one value, however many events have it.
    is_end = [values == end for end in (lowest, highest)]
    tied = [each for each in is_end if np.count_nonzero(each) > max(1, len(values) // 100)]
    if tied and len(others := values[~np.any(tied, axis=0)]) > 4 and np.ptp(others) > 0:
        values = others
    count = len(values)
    trimmed = max(1, count // 20) if count > 4 else 0
    ranks = [trimmed, count // 2, count - 1 - trimmed]
    low, middle, high = np.partition(values, ranks)[ranks].tolist()
    return low, middle, high


def flattened(space: Space, finest_width: float) -> Space:
    """Rotate in place to principal axes, and drop the directions in which the events are flat.

    The three squared masses of a Dalitz plot so become two coordinates.
    """
    points = space.points
    thin = FLATNESS * min(finest_width, 0.1 * space.spread)
    if (axes := principal_axes(points, space.spread, thin)) is None:
        return space
    origin, rotation = axes

    def rotate(part: slice) -> None:
        points[:, part] = rotation @ (points[:, part] - origin)

    threaded_each(rotate, slices(points.shape[1], _CHUNK), "Scaling")
    kept = len(points)
    while kept > 1 and np.ptp(points[kept - 1]) < thin:
        kept -= 1
    return Space(points[:kept], space.spread, space.scales)


def principal_axes(points: Floats, spread: float, thin: float) -> tuple[Floats, Floats] | None:
    """An origin and a rotation, longest axis first, if at most three are thicker than `thin`."""
    glance = points[:, :: max(1, points.shape[1] // 4096)]
    # An outlier must not tilt the axes off the plane of the other events.
    glance = glance[:, np.abs(glance).max(axis=0) <= 30 * spread]
    if len(points) == 1 or glance.shape[1] <= len(points):
        return None
    variances, axes = np.linalg.eigh(np.cov(glance))
    if (variances > thin**2).sum() > 3:
        return None
    return glance.mean(axis=1, keepdims=True), axes.T[::-1].copy()
