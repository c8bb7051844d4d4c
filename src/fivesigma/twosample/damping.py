"""Taming simulation that undersamples a region and is weighted up there.

Multiplying both samples' weights by one positive function of position leaves the null hypothesis
as it was. The function used is the inverse of the variance that the weights cause locally, so a
region whose heavy events are rare, or missing, counts for little.
"""

from dataclasses import dataclass

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.sample import Sample
from fivesigma.core.trend import Trend, find_trend

# Where weights are small the trend is least sure, so no event gains more than this factor.
_LARGEST_GAIN = 3.0
_UNCOVERED, _FEWEST_BEYOND = 0.05, 20
NOTE = (
    "The weights vary with position, so both samples were weighted down where they are large. The "
    "hypothesis tested is the same."
)


@dataclass(frozen=True)
class Damping:
    trends: list[Trend | None]
    variances: Floats  # that each sample adds where its weights are of their mean size

    def __call__(self, points: Floats) -> Floats:
        """The factor on the weight of an event at each of the (D, n) points."""
        variance = np.zeros(points.shape[1])
        for trend, share in zip(self.trends, self.variances / self.variances.sum(), strict=True):
            variance += share * (1.0 if trend is None else np.exp(trend(points)))
        return 1 / np.maximum(variance, 1 / _LARGEST_GAIN)


def find_damping(
    points: Floats, weights: tuple[Floats, Floats], stand_for: tuple[float, float] = (1.0, 1.0)
) -> Damping | None:
    """None where the weights do not depend on position. Each event may stand for several."""
    parts = (slice(0, len(weights[0])), slice(len(weights[0]), None))
    trends = [find_trend(points, part, w) for part, w in zip(parts, weights, strict=True)]
    if all(trend is None for trend in trends):
        return None
    variances = []
    for trend, part, w, count in zip(trends, parts, weights, stand_for, strict=True):
        # For weights of size ŵ(x) times noise, the variance of a region's sum is ∝ ŵ(x).
        local = 1.0 if trend is None else np.exp(trend(points[:, part]))
        variances.append((w * w / np.maximum(local, 0.1)).sum() / w.sum() ** 2 / count)
    return Damping(trends, np.array(variances))


def uncovered_notes(a: Sample, b: Sample) -> tuple[str, ...]:
    """A trend can excuse events that lie beyond all the weighted ones, but cannot test them."""
    notes = []
    for (name, own), other in ((("a", a), b), (("b", b), a)):
        if other.weights is not None:
            beyond = (own.values < other.values.min(0)) | (own.values > other.values.max(0))
            is_beyond = beyond.any(axis=1)
            if (share := own.shares @ is_beyond) > _UNCOVERED and is_beyond.sum() >= _FEWEST_BEYOND:
                notes.append(
                    f"{share:.0%} of sample {name} lies beyond every event of the other, whose "
                    "weights rise. That part is hardly tested; simulate it, or cut it off."
                )
    return tuple(notes)


def damped(points: Floats, weights: tuple[Floats, Floats]) -> tuple[Floats, Floats] | None:
    """Both samples' new weights, or None where they stay."""
    if (damping := find_damping(points, weights)) is None:
        return None
    factors = np.split(damping(points), [len(weights[0])])
    first, second = (w * factor for w, factor in zip(weights, factors, strict=True))
    return (first, second) if first.sum() > 0 and second.sum() > 0 else None
