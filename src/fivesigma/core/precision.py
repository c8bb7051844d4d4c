"""Bringing a column to the precision with which the other sample stored it.

Otherwise a test would find the ties, and report a difference that is none of physics.
"""

from typing import NamedTuple

import numpy as np

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError
from fivesigma.core.rounding import MAX_DISCRETE_VALUES, Grid, glance, is_spike

# With fewer events than this beside an edge, half a step does not matter.
_EDGE_EVENTS = 10
# A value is tied with this many events. Its digits may move it by this share of the spread.
_TIED, _NEAR, _SINGLE = 5, 0.01, 1.2e-7
# The share of a sample that a step at an edge may hide, and the standard deviations that show it.
_LARGEST_DIVIDED, _CLEAR = 0.15, 5.0


class Matched(NamedTuple):
    x: Floats
    y: Floats
    divided: Floats  # the values whose steps a cut divides, which cannot be compared


def same_precision(x: Floats, y: Floats) -> Matched:
    """If one column was stored with fewer digits, and has ties, the other rounded likewise."""
    if not (np.isfinite(x).all() and np.isfinite(y).all()):
        return _around_missing(x, y)
    x, y = _in_single_precision(x, y)
    if (pair := _rounded_like(x, y)) is not None:
        return Matched(pair[0], pair[1], _divided_steps(*pair))
    if (pair := _rounded_like(y, x)) is not None:
        return Matched(pair[1], pair[0], _divided_steps(*pair))
    x = _with_digits_of(x, y)
    return Matched(x, _with_digits_of(y, x), np.zeros(0))


def is_same_number(x: float, y: float) -> bool:
    """But for the digits that were stored."""
    return x == y or bool(is_shortened(np.array([x, y]), np.array([y, x])).any())


def check_divided(name: str, matched: Matched) -> None:
    """Such a step is left out only if that hides little, and not at zero, where defaults gather."""
    for value in matched.divided:
        sizes = np.array([len(matched.x), len(matched.y)])
        counts = np.array([np.count_nonzero(each == value) for each in matched[:2]])
        gap = abs(np.diff(counts / sizes).item())
        is_clear = gap**2 > _CLEAR**2 * counts.sum() / sizes.prod()
        if is_clear and (gap > _LARGEST_DIVIDED or (value == 0 and counts.all())):
            raise InputError(
                f"column {name!r} has fewer digits in one sample. Rounded alike, {counts[0]:,} of "
                f"{sizes[0]:,} events and {counts[1]:,} of {sizes[1]:,} are at {value:.10g}, which "
                "may be a real difference, or a cut made after rounding. Round both yourself to "
                "test it, or cut both well past that value."
            )


def _around_missing(x: Floats, y: Floats) -> Matched:
    present = np.isfinite(x), np.isfinite(y)
    given = x[present[0]], y[present[1]]
    if not all(map(len, given)):
        return Matched(x, y, np.zeros(0))
    matched, columns = same_precision(*given), [x, y]
    for side in (0, 1):
        if matched[side] is not given[side]:
            columns[side] = columns[side].copy()
            columns[side][present[side]] = matched[side]
    return Matched(columns[0], columns[1], matched.divided)


def is_shortened(short: Floats, long: Floats, spread: float = 0.0) -> Array:
    """Whether each is the other with fewer digits, and next to it beside a column's `spread`."""
    with np.errstate(all="ignore"):
        gaps = np.abs(short - long)
        multiples = short / 10.0 ** np.ceil(np.log10(2 * gaps))
        is_round = np.abs(multiples - np.rint(multiples)) < 1e-3
        is_round &= long % 1 != 0  # 2020 is not short for 2021
    is_near = gaps <= (_NEAR * spread or _NEAR / 10 * np.abs(long))
    return np.asarray(is_near & (is_round | (gaps <= _SINGLE * np.abs(long))))


def _with_digits_of(fine: Floats, coarse: Floats) -> Floats:
    """For a few values on no grid, such as masses or ratios, that the other has shortened."""
    values, counts = np.unique(glance(fine), return_counts=True)
    values, counts = values[counts >= _TIED], counts[counts >= _TIED]
    if not len(values) or np.isin(values, glance(coarse)).all():
        return fine
    known = np.unique(coarse)
    spread = float(np.ptp(np.quantile(glance(fine), [0.16, 0.84]))) / 2

    def shortened(x: Floats) -> Floats:
        nearest = known[np.searchsorted(known[:-1] / 2 + known[1:] / 2, x)]
        return np.where(is_shortened(nearest, x, spread), nearest, x)

    absent, moved = counts[~np.isin(values, known)], counts[shortened(values) != values]
    is_tied = 2 * len(known) < len(coarse)
    return shortened(fine) if is_tied and moved.sum() > 0.8 * absent.sum() else fine


def _rounded_like(coarse: Floats, fine: Floats) -> tuple[Floats, Floats] | None:
    if not _ties_differ(coarse, fine) or (grid := Grid.of(coarse)) is None:
        return None
    others, own = glance(fine), Grid.of(fine)
    inside = others[(others > grid.values[0]) & (others < grid.values[-1])]
    inside = inside[~np.isin(inside, grid.values[is_spike(grid.counts)])]
    decimals = -np.log10(np.median(grid.steps))
    is_decimal = decimals > 0.5 and abs(decimals - round(decimals)) < 1e-3
    if (len(grid.values) <= MAX_DISCRETE_VALUES and not is_decimal) or len(inside) < 20:
        return None
    nearest = grid.rounded(inside)
    steps = np.diff(grid.cells(nearest), axis=0)[0]
    if own is not None:
        own_steps = np.diff(own.cells(inside), axis=0)[0]
        if np.median(own_steps / steps) >= 0.9 or _skips_values(steps, own_steps, own):
            return None
    if np.mean(np.abs(nearest - inside) > 0.05 * steps) < 0.2:
        return None
    return grid.own(coarse), grid.rounded(fine if own is None else own.spread(fine))


def _skips_values(steps: Floats, own_steps: Floats, own: Grid) -> bool:
    """Taking every kth value of a count, or of an ADC, is no way to store it: that is a fault."""
    low, step, high = np.quantile(steps, [0.02, 0.5, 0.98])
    ratio = step / np.median(own_steps)
    if high > 1.01 * low or abs(ratio - round(ratio)) > 0.01 * ratio:
        return False
    drops_decimals = abs(np.log10(ratio) - round(np.log10(ratio))) < 0.01
    return bool(not drops_decimals or np.all(own.values % 1 == 0))


def _divided_steps(coarse: Floats, rounded: Floats) -> Floats:
    """A cut made after rounding keeps all of the step that it falls in, or none of it.

    So the last step before an empty one is left out, if the samples disagree there and neither
    holds more than a whole step would.
    """
    values, counts = np.unique(rounded, return_counts=True)
    if len(values) < 3:
        return np.zeros(0)
    ordered = np.sort(coarse)
    steps = np.pad(np.diff(values), 2, constant_values=np.inf)
    scale, divided = len(coarse) / len(rounded), []

    def seen(k: Array) -> Array:
        reach = np.minimum(steps[k + 1], steps[k + 2]) / 2
        below, above = np.searchsorted(ordered, [values[k] - reach, values[k] + reach])
        return np.asarray(above - below)

    for inwards in (1, -1):
        k = np.arange(len(values) - 2) + (1 - inwards)
        outer, inner = (steps[k + 1], steps[k + 2])[::inwards]
        k = k[(outer > 1.5 * inner) & (counts[k + inwards] >= _EDGE_EVENTS)]
        beside = counts[k + inwards]
        whole = 1.2 * beside * np.maximum(beside / counts[k + 2 * inwards], 1)
        own, other = counts[k], seen(k)
        is_possible = (own <= whole + 5 * whole**0.5) & (
            other <= scale * whole + 5 * (scale * (1 + scale) * whole) ** 0.5
        )
        disagree = (other - scale * own) ** 2 > 4 * scale * (own + other)
        divided.append(values[k[is_possible & disagree]])
    return np.concatenate(divided)


def _ties_differ(first: Floats, second: Floats) -> bool:
    """A quick look: do the first's values tie with each other more than with the second's?"""
    values, counts = np.unique(glance(first), return_counts=True)
    # The commonest may be a sentinel, or a spike that both samples share.
    counts[np.argsort(counts)[-2:]] = 0
    if not (pairs := float(counts @ (counts - 1))) or len(values) < _TIED:
        return False
    others = glance(second)
    slots = np.searchsorted(values, others).clip(0, len(values) - 1)
    shared = (counts[slots] * (values[slots] == others)).mean()
    return bool(shared < 0.7 * pairs / len(glance(first)))


def _in_single_precision(x: Floats, y: Floats) -> tuple[Floats, Floats]:
    """Else 0.1 from a ROOT file and 0.1 from a CSV file would be two different values."""
    glances = [each[:: len(each) // 2048 + 1] for each in (x, y)]
    with np.errstate(over="ignore"):
        is_single = [bool(np.all(each.astype(np.float32) == each)) for each in glances]
        if is_single[0] == is_single[1]:
            return x, y
        single, double = (glances[0], y) if is_single[0] else (glances[1], x)
        rounded = double.astype(np.float32).astype(float)
    values, counts = np.unique(single, return_counts=True)
    tied = values[(counts > 1) & (values % 1 != 0)]
    if (
        not np.isfinite(rounded).all()
        or not np.isin(rounded[:: len(rounded) // 2048 + 1], tied).any()
    ):
        return x, y
    return (x, rounded) if is_single[0] else (rounded, y)
