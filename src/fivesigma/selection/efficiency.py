"""Efficiencies and their intervals."""

from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from fivesigma.core.arrays import Array, Floats, Indices
from fivesigma.core.binning import BinsLike, find_bins
from fivesigma.core.errors import InputError, whole_number
from fivesigma.core.nuisance import shifts_of
from fivesigma.core.pairing import check_weights
from fivesigma.core.sample import Sample
from fivesigma.intervals.profile import ONE_SIGMA, sigmas
from fivesigma.selection.estimate import BinnedEstimate, Estimate

MethodName = Literal["clopper-pearson", "wilson", "weighted"]

OUTSIDE = "negative weights put it outside 0 to 1"


def efficiency(
    passed: Any,
    total: int | None = None,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    cl: float = ONE_SIGMA,
    method: MethodName | None = None,
) -> Estimate:
    """The share of events that pass, with an interval that never has zero width.

    Give two counts, or for each event whether it passed. The default `method` is Clopper and
    Pearson's, which always covers; "wilson" is shorter, and covers on average. With weights, of
    either sign, or groups it is "weighted": Wilson's, with the variance that the weights would
    have at each efficiency tried.

    >>> efficiency(10, 10)
    1.000 (0.832 to 1.000)
    """
    if total is None:
        sample = _flags(passed, weights, groups)
        return efficiency_of(sample.values[:, 0] > 0, sample, cl, method)
    count = whole_number("total", total, 1, 10**15)
    if weights is not None or groups is not None:
        raise InputError("weights and groups go with a flag for each event, not with counts.")
    hits = whole_number("passed", passed, 0, count)
    sides = [np.full((4, 1), float(n)) for n in (hits, count - hits)]
    return Estimate(*interval_ends(sides[0], sides[1], cl, method or "clopper-pearson")[:, 0])


def efficiency_in_bins(
    passed: Any,
    x: ArrayLike,
    bins: BinsLike = 10,
    *,
    weights: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    cl: float = ONE_SIGMA,
    method: MethodName | None = None,
) -> BinnedEstimate:
    """`efficiency` against the variable `x`, in a number of equally full bins or between edges.

    >>> efficiency_in_bins([0, 1, 1, 1], [1, 2, 3, 4], bins=[0, 2.5, 5]).values
    array([0.5, 1. ])
    """
    sample = _flags(passed, weights, groups)
    edges, cells, notes = binned_along(x, bins, len(sample))
    values, lower, upper = _in_cells(
        sample.values[:, 0] > 0, sample, cells, len(edges) - 1, cl, method
    )
    notes += (f"In some bins, {OUTSIDE}.",) * bool(np.any((values < 0) | (values > 1)))
    return BinnedEstimate(
        name="efficiency", edges=edges, values=values, lower=lower, upper=upper, notes=notes
    )


def binned_along(
    x: ArrayLike, bins: BinsLike, count: int
) -> tuple[Floats, Indices, tuple[str, ...]]:
    """The edges; each event's bin, with one more for those outside; and a note on those."""
    values = Sample(x).values
    if values.shape != (count, 1):
        raise InputError(
            f"x has shape {values.shape}; give one value for each of the {count:,} events."
        )
    found = find_bins(values.T, [bins] if np.isscalar(bins) else bins)
    edges = np.append(found.bounds[:, 0, 0], found.bounds[-1, 0, 1])
    outside = int((found.cells < 0).sum())
    notes = (f"Left out {outside:,} events outside the edges.",) * bool(outside)
    return edges, found.cells % len(edges), notes


def efficiency_of(
    is_passed: Array, sample: Sample, cl: float, method: MethodName | None = None
) -> Estimate:
    check_weights(sample, "the sample")
    value, lower, upper = _in_cells(
        is_passed, sample, np.zeros(len(sample), np.intp), 1, cl, method
    )[:, 0]
    return Estimate(value, lower, upper, (OUTSIDE,) * (not 0 <= value <= 1))


def _flags(passed: Any, weights: ArrayLike | None, groups: ArrayLike | None) -> Sample:
    if np.isscalar(passed):
        raise InputError("give the total too, as in efficiency(8, 10), or a flag for each event.")
    sample = Sample(passed, weights=weights, groups=groups)
    if sample.values.shape[1] != 1 or not np.isin(sample.values, (0, 1)).all():
        raise InputError("passed must be True or False for each event.")
    return sample


def powers(weights: Floats) -> Floats:
    """w, |w|, w² and |w|³, whose sums are all that an interval needs."""
    sizes = np.abs(weights)
    return np.stack([weights, sizes, sizes**2, sizes**3])


def _in_cells(
    is_passed: Array,
    sample: Sample,
    cells: Indices,
    count: int,
    cl: float,
    method: MethodName | None,
) -> Floats:
    weights = np.ones(len(sample)) if sample.weights is None else np.asarray(sample.weights)
    weights = weights / (scale := np.abs(weights).max(initial=1e-300))
    is_plain = sample.groups is None and weights.min() == 1
    if not is_plain and method not in (None, "weighted"):
        raise InputError(
            f"method={method!r} does not cover with weights or groups; leave method=None."
        )
    sides = [weights * is_passed, weights * ~is_passed]
    added = _from_shapes(is_passed, sample, cells, count) / scale / scale
    if sample.groups is not None:  # a group's events in one bin count as one
        ids = np.unique(sample.groups, return_inverse=True)[1]
        keys, units = np.unique(ids * (count + 1) + cells, return_inverse=True)
        sides, cells = [np.bincount(units, side) for side in sides], keys % (count + 1)

    def sums(rows: Floats) -> Floats:
        return np.array([np.bincount(cells, row, count + 1)[:count] for row in rows], float)

    passing, failing = (
        sums(side[None]).repeat(4, axis=0) if is_plain else sums(powers(side)) for side in sides
    )
    chosen = method or ("clopper-pearson" if is_plain else "weighted")
    return interval_ends(passing, failing, cl, chosen, sums((sides[0] * sides[1])[None])[0], added)


def _from_shapes(is_passed: Array, sample: Sample, cells: Indices, count: int) -> Floats | float:
    """What a fit's floated shapes add to the variance of Σw(passed − efficiency) in each cell."""
    if not (shifts := shifts_of(sample.weights)):
        return 0.0
    hits, totals = (np.bincount(cells, sample.shares * x, count + 1) for x in (is_passed, 1))
    contrasts = is_passed - (hits / np.where(totals > 0, totals, np.inf))[cells]

    def summed(columns: Floats) -> Floats:
        sums = [np.bincount(cells, contrasts * x, count + 1)[:count] for x in columns.T]
        return np.array(sums, float).T

    return sum(each.mapped(summed).added_variances() for each in shifts)


def interval_ends(
    passing: Floats,
    failing: Floats,
    cl: float,
    method: str,
    both: Floats | float = 0.0,
    added: Floats | float = 0.0,
) -> Floats:
    """Rows of the value, the lower end and the upper end, from each side's summed `powers`."""
    sigma, hits, total = sigmas(cl), passing[0], passing[0] + failing[0]
    with np.errstate(all="ignore"):
        value = np.where(total > 0, hits / total, np.nan)
        if method == "clopper-pearson":
            lower = np.where(hits > 0, special.betaincinv(hits, failing[0] + 1, (1 - cl) / 2), 0.0)
            upper = np.where(
                failing[0] > 0, special.betainccinv(hits + 1, failing[0], (1 - cl) / 2), 1.0
            )
        elif method == "wilson":
            half = sigma * np.sqrt(hits * failing[0] / total + sigma**2 / 4)
            lower, upper = (
                ((hits + sigma**2 / 2 + s * half) / (total + sigma**2)).clip(0, 1) for s in (-1, 1)
            )
        elif method == "weighted":
            lower, upper = (
                _weighted_end(passing, failing, both, added, sigma, side) for side in (-1, 1)
            )
        else:
            raise InputError(
                f"method={method!r} is unknown; use 'clopper-pearson', 'wilson' or 'weighted'."
            )
    return np.stack([value, np.where(total > 0, lower, 0.0), np.where(total > 0, upper, 1.0)])


def _weighted_end(
    passing: Floats,
    failing: Floats,
    both: Floats | float,
    added: Floats | float,
    sigma: float,
    side: int,
) -> Floats:
    total = passing[0] + failing[0]
    value, typical = passing[0] / total, (passing[2] + failing[2]) / (passing[1] + failing[1])
    growing = passing if side > 0 else failing
    # What is missing from a side is more likely to be its heavy events than its light ones.
    heavy = np.fmax(growing[3] / growing[2], typical)

    def variance(sums: Floats, change: Floats) -> Floats:
        light = np.nan_to_num(sums[2] / sums[1])
        return np.asarray(sums[2] + change * np.where(change > 0, heavy, light)).clip(0)

    inner = value
    outer = np.where(
        (value >= 0) & (value <= 1), max(side, 0), value + 3 * side * (1 + np.abs(value))
    )
    for _ in range(45):
        tried = (inner + outer) / 2
        change, p = (tried - value) * total, tried.clip(0, 1)
        spread = (
            (1 - p) ** 2 * variance(passing, change)
            + p**2 * variance(failing, -change)
            - 2 * p * (1 - p) * both
            + added
        )
        is_accepted = np.abs(change) - typical / 2 <= sigma * np.sqrt(spread.clip(0))
        inner, outer = np.where(is_accepted, tried, inner), np.where(is_accepted, outer, tried)
    return np.asarray(outer)
