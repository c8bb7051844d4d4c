"""Columns of mixed precision: files that were stored differently, or a few values filled in."""

import math

import numpy as np

from fivesigma.core.arrays import Array, Floats, Indices

_COMMONEST, _FEWEST_EVENTS = 8, 10
# The share of the events that must be on the steps, and the values that may always be off them.
_LEAST_SHARE, _FEW_OFF = 0.25, 4


def usual_steps(low: float, high: float) -> list[float]:
    """1, 2, 2.5 and 5 times the powers of ten, and the powers of two."""
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    steps = {float(f"{digits}e{k}") for k in decades for digits in (1, 2, 2.5, 5)}
    steps |= {2.0**k for k in range(math.floor(math.log2(low)), math.ceil(math.log2(high)))}
    return sorted(step for step in steps if low <= step <= high)


def coarser_part(values: Floats, counts: Indices) -> Array | None:
    """Which of these rising values are on usual steps, if the others lie thinly between those."""
    tied = np.flatnonzero(counts >= _FEWEST_EVENTS)
    common = np.sort(values[tied[np.argsort(-counts[tied], kind="stable")[:_COMMONEST]]])
    if len(common) < _COMMONEST or not 1e-100 < (gap := float(np.median(np.diff(common)))) < 1e100:
        return None
    for step in reversed(usual_steps(gap / 2.2, 11 * gap)):
        if 2 * np.count_nonzero(_is_on(common, step)) < _COMMONEST:
            continue
        near = np.flatnonzero(_is_on(values, step))
        near = near[np.argsort(-counts[near], kind="stable")]  # the commonest stands for its step
        on, firsts = np.unique(np.rint(values[near] / step), return_index=True)
        held, is_on = counts[near[firsts]], np.isin(np.arange(len(values)), near[firsts])
        is_between = ~_is_on(values, step) & (values > on[0] * step) & (values < on[-1] * step)
        if not is_between.any():
            return is_on if len(on) < len(near) else None
        above = np.searchsorted(on, values[is_between] / step)
        beside, own = np.minimum(held[above - 1], held[above]), counts[is_between]
        is_thin = beside > 1.3 * own + 4 * np.sqrt(own)
        is_few = 3 * len(own) <= min(3 * _FEW_OFF, len(on))
        thick = own[~is_thin].sum()
        is_mixed = is_few or (2 * thick < own.sum() and 5 * thick < held.sum())
        if is_mixed and held.sum() > _LEAST_SHARE * counts.sum():
            return is_on
    return None


def _is_on(values: Floats, step: float) -> Array:
    """To single precision."""
    with np.errstate(over="ignore", invalid="ignore"):
        multiples = values / step
        slack = np.minimum(2e-7 * np.abs(multiples) + 1e-9, 0.01)
        return np.asarray(np.abs(multiples - np.rint(multiples)) < slack)
