"""One variable's two histograms, for drawing."""

from dataclasses import dataclass

import numpy as np

from fivesigma.comparing.columns import Column
from fivesigma.core.arrays import Floats
from fivesigma.core.sample import Sample
from fivesigma.core.stored import read_only
from fivesigma.twosample.pulls import predicted_variances, pull_errors


@dataclass(frozen=True, eq=False)
class Overlay:
    """`shares` and `errors` have a row for each sample. The end bins hold what lies beyond them."""

    edges: Floats
    labels: tuple[str, ...]  # of the bins, for categories
    shares: Floats
    errors: Floats
    pulls: Floats

    def __post_init__(self) -> None:
        for name in ("edges", "shares", "errors", "pulls"):
            object.__setattr__(self, name, read_only(getattr(self, name)))
        object.__setattr__(self, "labels", tuple(self.labels))


def overlay(column: Column, a: Sample, b: Sample) -> Overlay:
    if column.categories is None:
        edges = _edges(column, min(a.effective_size, b.effective_size))
        unit = (len(edges) - 1) / (edges[-1] - edges[0])
        cells = [
            ((x.clip(edges[0], edges[-1]) - edges[0]) * unit)
            .astype(np.intp)
            .clip(0, len(edges) - 2)
            for x in (column.a, column.b)
        ]
    else:
        edges = np.arange(len(column.categories.labels) + 1) - 0.5
        cells = np.split(column.categories.codes, [len(a)])
    sums = np.array(
        [
            [np.bincount(where, values, len(edges) - 1) for values in (w, np.abs(w), w * w)]
            for where, w in zip(cells, (a.shares, b.shares), strict=True)
        ],
        float,
    )
    shares, squares = sums[:, 0], sums[:, 2]
    pooled = np.average(shares, axis=0, weights=1 / squares.sum(axis=1))
    errors = pull_errors(predicted_variances([(side[1], side[2]) for side in sums]), pooled)
    labels = () if column.categories is None else column.categories.labels
    return Overlay(edges, labels, shares, np.sqrt(squares), (shares[0] - shares[1]) / errors)


def _edges(column: Column, effective_size: float) -> Floats:
    glance = np.concatenate([x[:: len(x) // 20_000 + 1] for x in (column.a, column.b)])
    low, high = central_range(glance)
    count = int(np.clip(effective_size**0.5, 5, 50))
    if np.all(glance % 1 == 0):  # whole numbers must not fall unevenly into bins
        width = np.ceil((high - low + 1) / count)
        return np.arange(np.floor(low) - 0.5, high + width, width)
    return np.linspace(low, high, count + 1)


def central_range(values: Floats) -> tuple[float, float]:
    """Without sentinels and far tails, which would squeeze the rest into one bin."""
    distinct = np.unique(values.clip(-1e150, 1e150))
    low, high = np.quantile(distinct, [0.05, 0.95], method="nearest")
    near = distinct[np.abs(distinct - (low + high) / 2) <= 1.3 * (high - low)]
    return (float(near[0]), float(near[-1])) if len(near) > 1 else (low - 0.5, high + 0.5)
