"""Which of a user's statistic's tails speak against the null hypothesis."""

import math
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from fivesigma.core.arrays import Floats, Indices
from fivesigma.null.statistic import Tail

Alternative = Literal["two-sided", "greater", "less"]

_PROBES = 12


def natural_alternative(
    value: Callable[[Indices, Indices], float],
    events: int,
    size: int,
    tolerance: float,
    rng: np.random.Generator,
) -> Alternative:
    """A distance is never less between two sets than between each and itself: it has one tail.

    So has a likeness, such as a p-value, which is never more. Anything else has two. The sets are
    drawn from the pooled events, blind to their labels, so the test stays exact.
    """
    signs: set[float] = set()
    with warnings.catch_warnings(action="ignore"):
        for _ in range(_PROBES):
            x, y = rng.choice(events, (2, size), replace=False)
            try:
                gaps = np.array([value(x, y), value(y, x)]) - (value(x, x) + value(y, y)) / 2
            except Exception:  # it was written for other sizes, or for samples that differ
                return "two-sided"
            signs.update(np.sign(gaps[np.abs(gaps) > tolerance]))
            if len(signs) > 1:
                break
    return "greater" if signs == {1} else "less" if signs == {-1} else "two-sided"


def doubled(upper: Tail, draws: Floats, tie: float) -> Tail:
    """Twice the smaller tail, as in scipy. Draws up to `tie` are in the lower one."""
    tail = upper
    if upper.pvalue > 0.5 and len(draws):
        below, added = int((draws <= tie).sum()), upper.method != "exact"
        if (lower := (below + added) / (len(draws) + added)) < upper.pvalue:
            error = upper.rel_error * upper.pvalue / lower
            tail = replace(upper, pvalue=lower, log_pvalue=math.log(lower), rel_error=error)
    return replace(
        tail, pvalue=min(2 * tail.pvalue, 1.0), log_pvalue=min(tail.log_pvalue + math.log(2), 0.0)
    )
