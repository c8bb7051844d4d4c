"""Each column's outermost events, since a random part of a large sample misses a few sentinels."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.core.islands import Values
from fivesigma.null.statistic import Tail
from fivesigma.twosample.strays import stray_tail

_KEPT = 1024
_GLANCE = 64


@dataclass(frozen=True)
class Extremes:
    ends: list[Floats]  # rows of value and weight: each column's lowest, then its highest negated

    @classmethod
    def of(cls, values: Floats, weights: Floats) -> Extremes:
        return cls([_lowest(end, weights) for column in values.T for end in (column, -column)])

    def __add__(self, other: Extremes) -> Extremes:
        pairs = zip(self.ends, other.ends, strict=True)
        return Extremes([_lowest(*np.vstack(pair).T) for pair in pairs])


def _lowest(values: Floats, weights: Floats) -> Floats:
    glance = np.sort(values[::_GLANCE])[: 3 * _KEPT // _GLANCE]
    if len(rows := np.flatnonzero(values <= glance.max(initial=-np.inf))) < _KEPT:
        rows = np.arange(len(values))
    if len(rows) > _KEPT:
        rows = rows[np.argpartition(values[rows], _KEPT)[:_KEPT]]
    return np.column_stack([values[rows], weights[rows]])


def detached_events(
    sides: list[Extremes], weights: list[Floats], names: tuple[str, ...]
) -> Tail | None:
    """`weights` are each side's Σw, Σw² and largest |w|. Each event is taken to be that heavy."""
    units = np.array([max(largest, squares / total) for total, squares, largest in weights])
    sizes, found = np.array([each[0] for each in weights]) / units, []
    for index, ends in enumerate(zip(*(side.ends for side in sides), strict=True)):
        for edge in Values.of(*(end[:, 0] for end in ends)).detached()[0]:
            inside = [end[:, 0] <= edge for end in ends]
            counts = np.array([e[k, 1].sum() for e, k in zip(ends, inside, strict=True)]) / units
            more = int(np.argmax(counts / sizes))
            if counts[more] > 0 and not inside[1 - more].all():  # else its count is not known
                share = sizes[more] / sizes.sum()
                pvalue = special.betainc(counts[more], max(counts[1 - more], 0) + 1, share)
                where = f"≥ {-edge:.6g}" if index % 2 else f"≤ {edge:.6g}"
                first, second = map(np.count_nonzero, inside)
                text = f"{first:,} in a and {second:,} in b have {names[index // 2]} {where}"
                found.append((float(pvalue), text))
    if not found:
        return None
    least, text = min(found)
    return stray_tail(
        math.log(max(2 * len(found) * least, 1e-300)),
        f"Of the outermost {_KEPT:,} events, {text}.",
    )
