"""Binned two-sample tests. They compare shapes: the totals are not tested."""

from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core import histograms
from fivesigma.core.arrays import Floats
from fivesigma.core.binning import Bins, BinsLike, find_bins
from fivesigma.core.chi_square import chi2_result
from fivesigma.core.errors import InputError
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.null.methods import Method
from fivesigma.null.solve import solve
from fivesigma.twosample.call import Call
from fivesigma.twosample.pulls import (
    ChiSquare,
    LargestPull,
    bin_variances,
    predicted_variances,
    pull_errors,
)

_TITLES = {ChiSquare: "Two-sample χ² test", LargestPull: "Largest-pull test"}
_GAUSSIAN_ENTRIES = 1000
_DEFAULT_BINS = 10

Kind = type[ChiSquare] | type[LargestPull]


def chi2_test(
    a: Any,
    b: Any,
    *,
    bins: BinsLike | None = None,
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """The two-sample χ², for events in any dimension or for two histograms.

    `bins` is a total number of equal-population bins, 10 by default; or, for each column, a number
    of quantile bins or an array of edges. Histograms (hist, boost-histogram, uproot, numpy) bring
    their own. Empty bins are dropped, and the null is resampled where bins are sparse. The result
    has `ndf`, `pulls` and `bin_bounds`. Other options are those of `energy_test`.

    >>> result = chi2_test([0] * 30 + [2] * 70, [0] * 50 + [2] * 50, bins=[0, 1, 2, 3], rng=1)
    >>> round(result.statistic, 3), result.ndf
    (8.333, 1)
    """
    with running_on(executor):
        return _test(ChiSquare, a, b, bins, method, exchangeable, rng)


def largest_pull_test(
    a: Any,
    b: Any,
    *,
    bins: BinsLike | None = None,
    method: Method | None = None,
    exchangeable: bool = False,
    rng: RngLike = None,
    executor: ExecutorLike = None,
) -> Result:
    """Does any one bin differ? The largest |pull|, with the trials factor of all the bins.

    It finds the one two-headed coin among many, which χ² misses. Options are those of `chi2_test`.

    >>> events = np.repeat(np.arange(100), 40)
    >>> largest_pull_test(events, [*events, *[7] * 60], bins=np.arange(101), rng=1).sigma > 3
    True
    """
    with running_on(executor):
        return _test(LargestPull, a, b, bins, method, exchangeable, rng)


def _test(
    kind: Kind,
    a: Any,
    b: Any,
    bins: BinsLike | None,
    method: Method | None,
    exchangeable: bool,
    rng: RngLike,
) -> Result:
    if histograms.is_binned(a) or histograms.is_binned(b):
        pair = histograms.as_histogram(a, "a"), histograms.as_histogram(b, "b")
        sides = [(each.sums, each.squares) for each in pair]
        bounds = histograms.shared_bounds(*pair)
        if not all(each.sums.any() for each in pair):
            raise InputError("a histogram is empty; fill it first.")
        if sum(histograms.entries(*side).sum() for side in sides) > histograms.MAX_ENTRIES:
            return replace(_gaussian_bins(kind, *sides), bin_bounds=bounds)
        first, second = (histograms.as_events(*side) for side in sides)
        call = Call.checked(first, second, method, exchangeable, rng)
        cells = np.concatenate(call.one_variable()).astype(np.intp)
        centres = np.nan_to_num(bounds.mean(axis=2)).T[:, cells]
        return _of_bins(kind, call, Bins(cells, bounds, sides[0][0].shape), centres, {})
    call = Call.checked(a, b, method, exchangeable, rng)
    if bins is None:
        _check_not_counts(call.a, call.b)
        bins = _DEFAULT_BINS
    if hasattr(bins, "tolist"):  # arrays, Series and numpy's numbers
        bins = bins.tolist()
    points = np.hstack([call.a.values.T, call.b.values.T])
    found = find_bins(points, bins)
    notes: tuple[str, ...] = ()
    if not (inside := found.cells >= 0).all():
        notes = (f"Left out {int((~inside).sum()):,} events outside the edges.",)
        masks = np.split(inside, [len(call.a)])
        if min(mask.sum() for mask in masks) < 2:
            raise InputError("a sample has fewer than 2 events inside the edges; widen them.")
        first, second = (
            s.select(s.names, mask) for s, mask in zip((call.a, call.b), masks, strict=True)
        )
        call = Call.checked(first, second, method, exchangeable, call.seed)
        found, points = replace(found, cells=found.cells[inside]), points[:, inside]
    listed = bins if np.isscalar(bins) else [np.asarray(axis).tolist() for axis in bins]  # type: ignore[union-attr]
    result = _of_bins(kind, call, found, points, {"bins": listed})
    return replace(result, notes=(*notes, *result.notes))


def _check_not_counts(a: Sample, b: Sample) -> None:
    """A histogram's contents would pass for a few events, and give a p-value of nothing."""
    if a.values.shape == b.values.shape and len(a) <= 500 and a.columns is None:
        values = np.concatenate([a.values, b.values])
        is_counts = values.min() >= 0 and not np.any(values % 1)
        if is_counts and len(np.unique(values)) > 0.3 * values.size:
            raise InputError(
                "these look like the counts in some bins; give each as (counts, edges). If they "
                "are events, give bins."
            )


def _of_bins(
    kind: Kind, call: Call, bins: Bins, points: Floats, settings: dict[str, Any]
) -> Result:
    design = call.design(points)
    statistic = kind(design, bins.cells, len(bins.bounds))
    verdict = solve(statistic, call.method, call.seed)
    charges = statistic.observed_charges * (1 if design.marks_a else -1)
    pulls = charges / pull_errors(bin_variances(statistic), statistic.measure)
    differences = statistic.sums(np.concatenate([call.a.shares, -call.b.shares]))
    return replace(
        call.result(_TITLES[kind], design, verdict, settings),
        ndf=statistic.ndf if isinstance(statistic, ChiSquare) and not design.influence else None,
        pulls=np.where(statistic.variances > 0, pulls, np.nan).reshape(bins.shape),
        bin_bounds=bins.bounds,
        effect_size=float(np.abs(differences).sum() / 2),
        effect_meaning="{} of the events, fluctuations included, would have to change bin",
    )


def _gaussian_bins(kind: Kind, a: tuple[Floats, Floats], b: tuple[Floats, Floats]) -> Result:
    """For histograms with too many entries to resample."""
    filled = a[1] + b[1] > 0
    fewest = min(histograms.entries(*side)[filled].min() for side in (a, b))
    if kind is LargestPull or fewest < _GAUSSIAN_ENTRIES:
        raise InputError(
            f"histograms with over {histograms.MAX_ENTRIES:,} entries are not resampled, so they "
            f"take only chi2_test, with {_GAUSSIAN_ENTRIES:,} entries a filled bin; rebin them."
        )
    shares = [sums[filled] / sums.sum() for sums, _ in (a, b)]
    variances = [squares[filled] / sums.sum() ** 2 for sums, squares in (a, b)]
    total = variances[0] + variances[1]
    if min(share.min() for share in shares) > 0:
        total = predicted_variances(list(zip(shares, variances, strict=True)))
    pooled = np.average(shares, axis=0, weights=[1 / each.sum() for each in variances])
    difference = shares[0] - shares[1]
    # The best common normalisation takes exactly one degree of freedom.
    residuals = (
        difference - pooled * (difference * pooled / total).sum() / (pooled**2 / total).sum()
    )
    pulls = np.full(filled.shape, np.nan)
    pulls[filled] = difference / pull_errors(np.asarray(total), pooled)
    result = chi2_result(
        _TITLES[kind], float((residuals**2 / total).sum()), max(1, int(filled.sum()) - 1), pulls
    )
    return replace(result, method="asymptotic")
