"""A count of the events on each variable's islands, to which sums over all events are blind.

Fifty events at −999 among 20,000 hardly move a smooth statistic, though none of the other sample
lies there. The islands are found in the pooled events, so counting them is a test of its own.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from fivesigma.core.arrays import Array
from fivesigma.core.islands import Values
from fivesigma.core.sample import Sample
from fivesigma.core.threads import threaded_map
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

    @cache
    def flips() -> Design:
        if isinstance((design := design_of()).labels, SignFlips):
            return design
        return replace(design, amplitudes=np.concatenate([a.shares, -b.shares]), influence=None)

    def of_column(index: int) -> list[tuple[float, str]]:
        pooled, found = np.concatenate([a.values[:, index], b.values[:, index]]), []
        name = a.names[index] if a.columns else f"column {index}"
        for low, high in Values.of(pooled).islands():
            inside = (pooled >= low) & (pooled <= high)
            counts = [int(np.count_nonzero(side)) for side in np.split(inside, [len(a)])]
            where = f"= {low:.6g}" if low == high else f"from {low:.6g} to {high:.6g}"
            text = (
                f"{counts[0]:,} of {len(a):,} events in {sides[0]}, and {counts[1]:,} of "
                f"{len(b):,} in {sides[1]}, have {name} {where}."
            )
            exact = (len(a), len(b), *counts)
            found.append((_exact(*exact) if is_plain else _weighted(flips(), inside), text))
        return found

    columns = threaded_map(of_column, range(len(a.names)), "Counting")
    if not (found := [each for column in columns for each in column]):
        return None
    log_pvalue, text = min(found)
    return stray_tail(log_pvalue + math.log(len(found)), text)


def _exact(size_a: int, size_b: int, count_a: int, count_b: int) -> float:
    size, total = size_a + size_b, count_a + count_b
    excess = abs(count_a - total * size_a / size)
    return log_hypergeometric_tails(size, size_a, total, excess * (1 - 1e-9))


def _weighted(design: Design, inside: Array) -> float:
    """Chernoff's bound on the likelihood ratio, in either direction."""
    share = float(np.clip(design.measure @ inside, 0, 1))
    field = inside - share
    difference = float(design.amplitudes @ field)
    squares = design.amplitudes**2
    variance = min(squares @ field**2, squares.sum() * share * (1 - share))
    if difference**2 <= _UNREMARKABLE**2 * variance:
        return 0.0
    return math.log(2) - log_likelihood_ratio(design.terms(math.copysign(1, difference) * field))
