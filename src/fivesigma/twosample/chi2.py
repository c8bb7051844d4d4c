"""Binned two-sample tests. They compare shapes: the totals are not tested."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fivesigma.core import histograms
from fivesigma.core.arrays import Floats, Indices
from fivesigma.core.binning import BinsLike, find_bins
from fivesigma.core.errors import InputError
from fivesigma.core.histograms import Histogram
from fivesigma.core.pairing import matched_samples
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.spreading import ExecutorLike, running_on
from fivesigma.null.methods import Method, Sampled, check_method
from fivesigma.twosample.call import Call, noting_agreement
from fivesigma.twosample.effects import share_limit
from fivesigma.twosample.large_bins import gaussian_bins
from fivesigma.twosample.pulls import ChiSquare, LargestPull, bin_variances, pull_errors

_TITLES = {ChiSquare: "Two-sample χ² test", LargestPull: "Largest-pull test"}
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

    `bins` is a total number of equal-population bins, by default 10 or twice the columns; or, for
    each column, a number of quantile bins or an array of edges. Histograms (hist, boost-histogram,
    uproot, numpy) bring their own. Under- and overflow are bins too. Empty bins are dropped, and
    the null is resampled where bins are sparse. The result has `ndf`, `pulls` and `bin_bounds`.
    Other options are those of `energy_test`.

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
        check_method(method)
        return _of_histograms(kind, a, b, method, exchangeable, Seed.of(rng))
    call = Call.checked(a, b, method, exchangeable, rng)
    if bins is None:
        _check_not_counts(call.a, call.b)
    default = max(_DEFAULT_BINS, 2 * len(call.a.names))  # so that every column is cut
    return of_events(kind, call, default if bins is None else bins)


def of_events(kind: Kind, call: Call, bins: BinsLike) -> Result:
    if hasattr(bins, "tolist"):  # arrays, Series and numpy's numbers
        bins = bins.tolist()
    call = call.unweighted()
    points = np.hstack([call.a.values.T, call.b.values.T])
    found = find_bins(points, bins)
    cells, count = found.cells, len(found.bounds)
    if (outside := cells < 0).all():
        raise InputError("no event lies inside the edges; widen them.")
    if outside.any():  # one bin for each way of being outside
        lowest, highest = found.bounds[0, :, :1], found.bounds[-1, :, 1:]
        ways = (points[:, outside] > highest).astype(np.int8) - (points[:, outside] < lowest)
        cells = cells.copy()
        cells[outside] = count + np.unique(ways, axis=1, return_inverse=True)[1].ravel()
    listed = bins if np.isscalar(bins) else [np.asarray(axis).tolist() for axis in bins]  # type: ignore[union-attr]
    result = _of_cells(kind, call, cells, max(count, cells.max() + 1), points, {"bins": listed})
    return _with_bins(result, np.arange(count).reshape(found.shape), found.bounds)


def _of_histograms(
    kind: Kind, a: Any, b: Any, method: Method | None, exchangeable: bool, seed: Seed
) -> Result:
    b = histograms.in_order_of(a, b)
    given = histograms.as_histogram(a, "a"), histograms.as_histogram(b, "b")
    bounds = histograms.shared_bounds(*given)
    *pair, inside = histograms.with_shared_flow(*given)
    if not all(each.sums.sum() > 0 for each in pair):
        raise InputError("a histogram is empty; fill it first.")
    shape, sides = pair[0].sums.shape, [(each.sums, each.squares) for each in pair]
    if sum(histograms.entries(*side).sum() for side in sides) > histograms.MAX_ENTRIES:
        result = noting_agreement(_of_large(kind, pair, method, seed))
    else:
        first, second = (histograms.as_events(*side) for side in sides)
        call = Call(*matched_samples(first, second), method, bool(exchangeable), seed).unweighted()
        cells = np.concatenate(call.one_variable()).astype(np.intp)
        centres = np.nan_to_num(bounds.mean(axis=2)).reshape(*given[0].sums.shape, -1)
        padding = [(part.start, size - part.stop) for part, size in zip(inside, shape, strict=True)]
        centres = np.pad(centres, [*padding, (0, 0)], "edge").reshape(-1, len(shape))
        result = _of_cells(kind, call, cells, len(centres), centres[cells].T, {})
    return _with_bins(result, np.arange(math.prod(shape)).reshape(shape)[inside], bounds)


def _with_bins(result: Result, inside: Indices, bounds: Floats) -> Result:
    """With the pulls of the cells that are `inside`, and a note on the others."""
    pulls = np.ravel(result.pulls if result.pulls is not None else [])
    flow, notes = np.delete(pulls, inside.ravel()), result.notes
    if count := np.count_nonzero(~np.isnan(flow)):
        largest = flow[np.nanargmax(np.abs(flow))]
        notes += (
            f"{count} under- or overflow bins count too; their largest pull is {largest:+.2f}. "
            "To leave them out, cut the events, or give h.to_numpy().",
        )
    return replace(result, pulls=pulls[inside], bin_bounds=bounds, notes=notes)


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


def _of_cells(
    kind: Kind, call: Call, cells: Indices, count: int, points: Floats, settings: dict[str, Any]
) -> Result:
    design = call.design(points)
    statistic = kind(design, cells, count)
    verdict = call.solved(statistic, design)
    charges = statistic.observed_charges * (1 if design.marks_a else -1)
    pulls = charges / pull_errors(bin_variances(statistic), statistic.measure)
    differences = statistic.sums(np.concatenate([call.a.shares, -call.b.shares]))
    moved = float(np.abs(differences).sum() / 2)
    return replace(
        call.result(_TITLES[kind], design, verdict, settings),
        ndf=statistic.ndf if isinstance(statistic, ChiSquare) and not design.influence else None,
        pulls=np.where(statistic.variances > 0, pulls, np.nan),
        effect_size=moved,
        effect_limit=share_limit(moved, call.a, call.b),
        effect_meaning="{} of the events, fluctuations included, would have to change bin",
    )


def _of_large(kind: Kind, pair: list[Histogram], method: Method | None, seed: Seed) -> Result:
    if isinstance(method, Sampled):
        raise InputError(
            f"histograms with over {histograms.MAX_ENTRIES:,} entries are not resampled; leave "
            "method=None."
        )
    statistic, tail, pulls = gaussian_bins(
        pair[0], pair[1], kind is LargestPull, seed.generator("bins")
    )
    sizes = [float(each.sums.sum() ** 2 / each.squares.sum()) for each in pair]
    return tail.result(
        _TITLES[kind],
        statistic,
        "Gaussian",
        n_a=round(sizes[0]),
        n_b=round(sizes[1]),
        effective_n_a=round(sizes[0]),
        effective_n_b=round(sizes[1]),
        ndf=int(np.count_nonzero(~np.isnan(pulls))) - 1 if kind is ChiSquare else None,
        pulls=pulls,
        seed=seed.value,
    )
