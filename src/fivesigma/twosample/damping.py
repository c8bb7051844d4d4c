"""Taming simulation that undersamples a region and is weighted up there.

Multiplying both samples' weights by one positive function of position leaves the null hypothesis
as it was. The function used is the inverse of the variance that the weights cause locally, so a
region whose heavy events are rare, or missing, counts for little.
"""

import numpy as np

from fivesigma.core.arrays import Floats
from fivesigma.core.trend import fitted_log_weights


def damped(points: Floats, weights: tuple[Floats, Floats]) -> tuple[Floats, Floats] | None:
    """Both samples' new weights, or None where the weights do not depend on position."""
    count = len(weights[0])
    parts = (slice(0, count), slice(count, points.shape[1]))
    fits = [fitted_log_weights(points, part, w) for part, w in zip(parts, weights, strict=True)]
    if all(fit is None for fit in fits):
        return None
    log_variances = []
    for fit, part, w in zip(fits, parts, weights, strict=True):
        log_size = np.zeros(points.shape[1]) if fit is None else fit
        # For weights of size ŵ(x) times noise, the variance of a region's sum is ∝ ŵ(x).
        local = np.exp(log_size[part])
        log_variances.append(log_size + np.log((w * w / local).sum() / w.sum() ** 2))
    log_variance = np.logaddexp(*log_variances)
    factor = np.exp(log_variance.min() - log_variance)
    first, second = (w * factor[part] for part, w in zip(parts, weights, strict=True))
    return (first, second) if first.sum() > 0 and second.sum() > 0 else None
