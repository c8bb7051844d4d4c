"""A count of the events on each variable's islands and in its tails, which sums hardly feel.

Fifty events at −999 among 20,000 hardly move a smooth statistic, though none of the other sample
lies there. The ranges are found in the pooled events, so counting them is a test of its own.
"""

import itertools
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.islands import Values
from fivesigma.core.sample import Sample
from fivesigma.core.threads import threaded_map
from fivesigma.core.trend import ceiling
from fivesigma.null.labels import SignFlips
from fivesigma.null.skew import log_likelihood_ratio
from fivesigma.null.spectral import within_bound
from fivesigma.null.statistic import Tail
from fivesigma.twosample.design import Design
from fivesigma.twosample.pulls import log_hypergeometric_tails
from fivesigma.twosample.unweighting import has_structure

# Of the false-alarm rate: so little that the main test's p-value can stay as it is.
_SHARE = 0.02
_REMARKABLE = 0.01
# Smaller pulls than this are not worth a refit.
_UNREMARKABLE = 2.5
# A tail in which the samples' rates are closer than this is left to the main test.
_ONE_SIDED = 0.2


class _Range(NamedTuple):
    log_pvalue: float
    column: int
    low: float
    high: float
    count_a: int
    count_b: int


def stray_tail(log_pvalue: float, text: str) -> Tail | None:
    """From a cautious p-value that has its trials factor; None unless it is remarkable."""
    if log_pvalue >= math.log(_SHARE * _REMARKABLE):
        return None
    tail = Tail.from_log(log_pvalue - math.log(_SHARE), 0.0, "counted")
    return replace(within_bound(tail), notes=(f"{text} That decides p.",))


def count_strays(
    a: Sample, b: Sample, design_of: Callable[[], Design], sides: tuple[str, str] = ("a", "b")
) -> Tail | None:
    """The design, which only weights and groups need, has the events in the samples' order."""
    is_plain = not (has_structure(a) or has_structure(b))

    design = cache(design_of)

    @cache
    def undamped() -> Design:
        sizes = np.array([a.effective_size, b.effective_size])
        return replace(
            design(),
            amplitudes=np.concatenate([a.shares, -b.shares]) / math.sqrt(2),
            measure=np.concatenate([a.shares * sizes[0], b.shares * sizes[1]]) / sizes.sum(),
            influence=None,
        )

    @cache
    def heaviest() -> list[float]:
        sizes = (np.abs(shares[shares != 0]) for shares in (a.group_shares, b.group_shares))
        return [math.exp(ceiling(np.log(each))) for each in sizes]

    def log_pvalue(
        index: int, low: float, high: float, counts: tuple[int, int], is_tail: bool
    ) -> float:
        if is_plain:
            return _exact(len(a), len(b), *counts)
        pooled = np.concatenate([a.values[:, index], b.values[:, index]])
        inside = (pooled >= low) & (pooled <= high)
        if is_tail:  # where damping is least sure
            return _weighted(undamped(), inside, heaviest())
        return _weighted(
            design() if isinstance(design().labels, SignFlips) else undamped(), inside, [0, 0]
        )

    def of_column(index: int) -> tuple[list[_Range], list[_Range]]:
        x, y = a.values[:, index], b.values[:, index]
        pooled, smaller = Values.of(x, y), Values.of(min(x, y, key=len))

        def tested(low: float, high: float, is_tail: bool) -> _Range:
            own = smaller.count(low, high)
            first, second = (own, pooled.count(low, high) - own)[:: 1 if len(x) <= len(y) else -1]
            rates = first / len(x), second / len(y)
            if is_tail and min(rates) > _ONE_SIDED * max(rates):
                return _Range(0.0, index, low, high, first, second)
            return _Range(
                log_pvalue(index, low, high, (first, second), is_tail),
                index,
                low,
                high,
                first,
                second,
            )

        islands = [tested(*ends, is_tail=False) for ends in pooled.islands()]
        return islands, [tested(*ends, is_tail=True) for ends in pooled.tails()]

    columns = threaded_map(of_column, range(len(a.names)), "Counting")
    kinds = [[*itertools.chain(*kind)] for kind in zip(*columns, strict=True)]
    if not (
        best := [
            (min(kind).log_pvalue + math.log(2 * len(kind)), min(kind)) for kind in kinds if kind
        ]
    ):
        return None
    corrected, (_, index, low, high, first, second) = min(best)
    name = a.names[index] if a.columns else f"column {index}"
    where = f"= {low:.6g}" if low == high else f"from {low:.6g} to {high:.6g}"
    return stray_tail(
        corrected,
        f"{first:,} of {len(a):,} events in {sides[0]}, and {second:,} of {len(b):,} in "
        f"{sides[1]}, have {name} {where}.",
    )


def _exact(size_a: int, size_b: int, count_a: int, count_b: int) -> float:
    size, total = size_a + size_b, count_a + count_b
    excess = abs(count_a - total * size_a / size)
    return log_hypergeometric_tails(size, size_a, total, excess * (1 - 1e-9))


def _weighted(design: Design, inside: Array, unseen: list[float]) -> float:
    """Chernoff's bound on the likelihood ratio, in either direction.

    `unseen` is the share that one more event may have in each sample, if above a typical one's.
    """
    share = float(np.clip(design.measure @ inside, 0, 1))
    field = inside - share
    difference = float(design.amplitudes @ field)
    squares = design.amplitudes**2
    variance = min(squares @ field**2, squares.sum() * share * (1 - share))
    if difference**2 <= _UNREMARKABLE**2 * variance:
        return 0.0
    terms = design.terms(math.copysign(1, difference) * field)
    lowest = min(terms.lowest_unseen, -unseen[difference > 0] * (1 - share) / math.sqrt(2))
    return math.log(2) - log_likelihood_ratio(replace(terms, lowest_unseen=lowest))
