"""The unified intervals of Feldman and Cousins, Phys. Rev. D 57 (1998) 3873.

Their ends are solved for, so there is no grid and no range to choose.
"""

import math
from collections.abc import Callable

import numpy as np
from scipy import special

from fivesigma.core.arrays import Array, Floats
from fivesigma.core.errors import InputError, finite_number, positive_number, whole_number
from fivesigma.intervals.profile import ONE_SIGMA, sigmas
from fivesigma.intervals.result import Interval

MAX_COUNT = 100_000_000
# The upper end is a sawtooth in the background. Its next teeth are within this distance.
_TEETH = 3.5


def feldman_cousins_poisson(n: int, background: float = 0.0, *, cl: float = ONE_SIGMA) -> Interval:
    """For a signal's mean, from `n` events on a known `background`.

    As in the paper's tables, the upper end never rises with the background.

    >>> result = feldman_cousins_poisson(0, 2.0, cl=0.9)
    >>> result.lower, round(result.upper, 1)
    (0.0, 1.3)
    """
    count, mean = whole_number("n", n, 0, MAX_COUNT), finite_number("background", background, 0)
    if mean > MAX_COUNT:
        raise InputError(
            f"background={mean:g} is over {MAX_COUNT:,}; use feldman_cousins_gaussian."
        )
    reach = 2 * sigmas(cl) + 1
    upper = float(_upper_ends(count, np.array([mean]), cl, reach)[0])
    # Below the count, the end only falls with the background; teeth begin beyond it.
    if (first := max(mean, count)) < 1e4:
        backgrounds = first + np.linspace(0, _TEETH, 101)
        ends = _upper_ends(count, backgrounds, cl, reach)
        teeth = backgrounds[:-1][np.diff(ends) > 0, None] + np.linspace(0, _TEETH / 100, 26)
        upper = max(upper, float(_upper_ends(count, np.append(teeth, first), cl, reach).max()))
    return Interval(
        name="the signal",
        estimate=max(count - mean, 0.0),
        lower=_lower_end(count, mean, cl, reach),
        upper=upper,
        cl=cl,
        method="Feldman–Cousins, Poisson",
        observed=count,
        background=mean,
    )


def _swaps(count: int, others: Floats, background: Floats | float) -> Floats:
    """The total mean at which each other count has the same likelihood ratio as this one."""

    def best(k: Floats | int) -> Floats:
        fitted = np.maximum(k, background)
        return np.asarray(special.xlogy(k, fitted) - fitted)

    return np.asarray(
        np.maximum(np.exp((best(others) - best(count)) / (others - count)), background)
    )


def _upper_ends(count: int, backgrounds: Floats, cl: float, reach: float) -> Floats:
    """From one swap to the next, the counts from `count` + 1 to k rank above `count`.

    A mean is accepted while those have a chance below cl.
    """
    top = max(count, backgrounds.max())
    first = max(count, int(backgrounds.min() - reach * top**0.5) - 1)
    k = np.arange(first, top + reach * (top**0.5 + reach) + 5)[None]
    column = backgrounds[:, None]
    ends = _swaps(count, k + 1, column)
    starts = np.hstack([column, ends[:, :-1]])

    def chance(k: Floats, mean: Floats) -> Floats:
        return np.asarray(special.pdtr(k, mean) - special.pdtr(count, mean))

    is_open = (np.minimum(chance(k, starts), chance(k, ends)) < cl) | (k == first)
    last = k.size - 1 - is_open[:, ::-1].argmax(axis=1)
    rows = np.arange(len(backgrounds))
    edge = _furthest(
        lambda mean: chance(k[0, last], mean) < cl, starts[rows, last], ends[rows, last]
    )
    return edge - backgrounds


def _lower_end(count: int, background: float, cl: float, reach: float) -> float:
    """Likewise, where the counts from k to `count` − 1 rank above."""
    if count <= background:
        return 0.0
    k = np.arange(max(0, int(count - reach * (count**0.5 + reach) - 5)), count + 1.0)
    starts = np.append(_swaps(count, k[:-1], background), count)
    ends = np.append(starts[0] if k[0] else background, starts[:-1])

    def chance(k: Floats, mean: Floats) -> Floats:
        below = np.where(k > 0, special.pdtr(np.maximum(k - 1, 0), mean), 0.0)
        return np.asarray(special.pdtr(count - 1, mean) - below)

    is_open = (np.minimum(chance(k, starts), chance(k, ends)) < cl) & (starts > ends)
    last = np.flatnonzero(is_open)[:1]
    return float(
        _furthest(lambda mean: chance(k[last], mean) < cl, starts[last], ends[last])[0] - background
    )


def _furthest(is_accepted: Callable[[Floats], Array], inner: Floats, outer: Floats) -> Floats:
    inner = np.where(is_accepted(outer), outer, inner)
    for _ in range(24 if np.any(inner != outer) else 0):
        middle = (inner + outer) / 2
        accepted = is_accepted(middle)
        inner, outer = np.where(accepted, middle, inner), np.where(accepted, outer, middle)
    return inner


def feldman_cousins_gaussian(x: float, sigma: float = 1.0, *, cl: float = ONE_SIGMA) -> Interval:
    """For a mean that cannot be negative, from a measurement `x` with Gaussian error `sigma`.

    >>> result = feldman_cousins_gaussian(2.6, cl=0.9)
    >>> round(result.lower, 2), round(result.upper, 2)
    (1.02, 4.24)
    """
    from scipy.optimize import brentq

    unit, reach = positive_number("sigma", sigma), sigmas(cl) + 1
    measured = finite_number("x", x) / unit
    if abs(measured) > 1e9:
        raise InputError(f"x={x!r} is over 1e9 times sigma={sigma!r}; check the units.")
    estimate = max(measured, 0.0)

    def margin(mean: float) -> float:
        """The chance of a worse likelihood ratio than the measured one, less 1 − cl."""
        rise = (measured - mean) ** 2 if measured >= 0 else mean * (mean - 2 * measured)
        below = rise**0.5 if rise <= mean**2 else (rise + mean**2) / (2 * mean)
        return float(special.ndtr(-(rise**0.5)) + special.ndtr(-below)) - (1 - cl)

    nearest = 1e-12 / (1 + abs(measured))
    lowest = max(estimate - reach, nearest)
    lower = (
        brentq(margin, lowest, estimate, xtol=1e-12)
        if lowest < estimate and margin(lowest) < 0
        else 0.0
    )
    start = max(estimate, nearest)
    upper = brentq(margin, start, estimate + reach, xtol=nearest) if margin(start) > 0 else 0.0
    return Interval(
        name="the mean",
        estimate=estimate * unit,
        lower=lower * unit,
        upper=upper * unit,
        cl=cl,
        method="Feldman–Cousins, Gaussian",
        observed=float(x),
        error=unit,
    )


def belt(result: Interval) -> Floats:
    """Rows of an observation near this one, and the ends of its interval."""
    assert result.observed is not None
    if result.background is None:
        unit = result.error or 1.0
        seen = np.linspace(
            min(result.observed, 0) - 3 * unit, max(result.observed, 0) + 4 * unit, 120
        )
        each = [feldman_cousins_gaussian(x, unit, cl=result.cl) for x in seen]
    else:
        top = max(result.observed, result.background)
        span = 4 * math.sqrt(top) + 8
        seen = np.unique(
            np.linspace(
                max(0, min(result.observed, result.background) - span), top + span, 60
            ).round()
        )
        each = [feldman_cousins_poisson(int(n), result.background, cl=result.cl) for n in seen]
    return np.array([(x, ends.lower, ends.upper) for x, ends in zip(seen, each, strict=True)])
