"""Tests of plain counts against a prediction that was not fitted to them."""

from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats
from fivesigma.core.conversion import as_numbers
from fivesigma.core.errors import InputError
from fivesigma.core.histograms import check_counts
from fivesigma.core.result import Result
from fivesigma.core.seeds import RngLike, Seed
from fivesigma.core.too_good import too_good_notes
from fivesigma.gof.counts import TITLE, Table
from fivesigma.gof.pulls import TITLE as PULL_TITLE
from fivesigma.gof.pulls import Pulls
from fivesigma.null.statistic import Tail


def pearson_test(
    observed: ArrayLike,
    expected: ArrayLike,
    *,
    compare: Literal["shape", "rate"],
    rng: RngLike = None,
) -> Result:
    """Do these counts agree with a prediction that was not fitted to them?

    `compare="shape"` scales the prediction to the observed total, which costs a degree of freedom.
    "rate" tests the total too. Bins that are empty in both are dropped, and sparse ones resampled.

    >>> [pearson_test([10, 12], [10, 10], compare=what).ndf for what in ("shape", "rate")]
    [1, 2]
    """
    (counts, shares, total), seed = _checked(observed, expected, compare), Seed.of(rng)
    table = Table(counts.ravel(), shares, np.zeros((len(shares), 0)), total=total)
    result = _result(TITLE, compare, counts, table, table.tail(False, seed), seed)
    return replace(result, ndf=table.ndf)


def pull_test(
    observed: ArrayLike,
    expected: ArrayLike,
    *,
    compare: Literal["shape", "rate"],
    rng: RngLike = None,
) -> Result:
    """Does each one of these counts agree with the prediction? One bad bin is lost in a χ².

    The statistic is the largest pull, and p includes the trials factor of all the bins, however
    sparse. `compare` is as in `pearson_test`.

    >>> counts, means = [90, 110] * 500 + [160], [100] * 1001
    >>> [round(test(counts, means, compare="rate").sigma) for test in (pearson_test, pull_test)]
    [1, 4]
    """
    (counts, shares, total), seed = _checked(observed, expected, compare), Seed.of(rng)
    pulls = Pulls(counts.ravel(), shares, total)
    return _result(PULL_TITLE, compare, counts, pulls, pulls.tail(seed), seed)


def _checked(
    observed: ArrayLike, expected: ArrayLike, compare: str
) -> tuple[Floats, Floats, float | None]:
    """The counts, the predicted shares, and the predicted total if that is tested."""
    counts, means = as_numbers(observed, "observed"), as_numbers(expected, "expected")
    if compare not in ("shape", "rate"):
        raise InputError(f"compare={compare!r} is unknown; use 'shape' or 'rate'.")
    if counts.shape != means.shape or not counts.ndim:
        raise InputError(
            f"observed has shape {counts.shape} and expected {means.shape}; give both the same "
            "bins."
        )
    if not (
        np.isfinite([counts, means]).all() and np.min([counts, means], initial=0) >= 0
    ) or np.any(counts % 1):
        raise InputError("observed must be whole numbers, and neither may be negative or missing.")
    if not means.any() or not (counts.any() or compare == "rate"):
        raise InputError("the counts or the prediction are all zero; there is nothing to test.")
    check_counts(counts, None, "of observed counts")
    total = float(means.sum())
    return counts, means.ravel() / total, total if compare == "rate" else None


def _result(
    title: str, compare: str, counts: Floats, found: Table | Pulls, tail: Tail, seed: Seed
) -> Result:
    return tail.result(
        f"{title} of the {compare}",
        found.statistic,
        "Poisson" if compare == "rate" else "multinomial",
        n_a=round(counts.sum()),
        effective_n_a=float(counts.sum()),
        pulls=found.pulls.reshape(counts.shape),
        seed=seed.value,
        notes=(*tail.notes, *too_good_notes(tail.pvalue)),
    )
