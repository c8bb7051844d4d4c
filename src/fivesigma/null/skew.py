"""The cure for a false 5σ from a few heavy events.

Sign flips take each region's variance from the events that landed there. When a few heavy events
fluctuate down, so does that variance, and the significance comes out too high. The likelihood
ratio has no such fault: it refits every event's Poisson rate under the null hypothesis (Owen's
empirical likelihood). Along the direction in which the samples differ, both are one-dimensional
problems, and their ratio corrects the evidence. For equal weights it is exactly 1.
"""

import math
from collections.abc import Callable

import numpy as np

from fivesigma.core.arrays import Floats

# A gain in evidence leans on the tail of the weights, which the events know least well. So only
# half of it is granted, and never more than a factor 2 in p.
_GRANTED = 0.5
_MAX_GAIN = math.log(2)


def corrected_evidence(evidence: float, ratio: float) -> float:
    """For evidence in units of −log p."""
    change = (ratio - 1) * evidence
    return evidence + (change if change < 0 else min(_GRANTED * change, _MAX_GAIN))


def evidence_ratio(terms: Floats) -> float:
    """z² by likelihood ratio over z² by sign flips, for the hypothesis that Σ terms has mean 0."""
    norm = np.linalg.norm(terms)
    if not terms.sum() > 1e-3 * norm or terms.min() >= 0:
        return 1.0
    y = terms / norm
    total, squares = float(y.sum()), y * y

    def likelihood_slopes(t: float) -> tuple[float, float]:
        refitted = y / (1 + t * y)
        return float(refitted.sum()), float(refitted @ refitted)

    def flip_slopes(t: float) -> tuple[float, float]:
        signs = np.tanh(t * y)
        return total - float(y @ signs), float(squares @ (1 - signs * signs))

    tilt = _maximiser(likelihood_slopes, total, -1 / y.min())
    by_likelihood = np.log1p(tilt * y).sum()
    tilt = _maximiser(flip_slopes, total, math.inf)
    sizes = np.abs(tilt * y)
    by_flips = tilt * total - (sizes + np.log1p(np.exp(-2 * sizes)) - math.log(2)).sum()
    return float(by_likelihood / by_flips)


def _maximiser(slopes: Callable[[float], tuple[float, float]], start: float, limit: float) -> float:
    """Of a concave function on (0, limit), from its slope and minus its curvature."""
    low, high, point = 0.0, limit, min(start, limit / 2)
    for _ in range(60):
        slope, curvature = slopes(point)
        if slope * slope <= 1e-9 * curvature or curvature <= 0:
            break
        low, high = (point, high) if slope > 0 else (low, point)
        newton = point + slope / curvature
        point = newton if low < newton < high else (low + high) / 2
    return point
