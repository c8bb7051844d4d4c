"""Taming simulation that undersamples a region and is weighted up there.

Multiplying both samples' weights by one positive function of position leaves the null hypothesis
as it was. The function used is the inverse of the variance that the weights cause locally, so a
region whose heavy events are rare, or missing, counts for little.
"""

import numpy as np

from fivesigma.core.arrays import Floats, slices

_FITTED_EVENTS = 20_000
_EVENTS_PER_TERM = 10
_MAX_TERMS = 400
# A fit is used only if it explains this many times what chance would, and changes something.
_MIN_F_RATIO = 8.0
_MIN_LOG_SPREAD = 0.1
_CLIP = 8.0
_CHUNK = 1 << 14


def damped(points: Floats, weights: tuple[Floats, Floats]) -> tuple[Floats, Floats] | None:
    """Both samples' new weights, or None where the weights do not depend on position."""
    count = len(weights[0])
    parts = (slice(0, count), slice(count, points.shape[1]))
    fits = [_fitted_log_weights(points, part, w) for part, w in zip(parts, weights, strict=True)]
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


def _fitted_log_weights(points: Floats, part: slice, weights: Floats) -> Floats | None:
    """A quadratic fit to log|w| of one sample, evaluated at all the pooled events."""
    rows = np.flatnonzero(weights)
    rows = rows[:: len(rows) // _FITTED_EVENTS + 1]
    logs = np.log(np.abs(weights[rows]))
    if logs.std() < _MIN_LOG_SPREAD:
        return None
    fitted_points = points[:, part][:, rows]
    low, middle, high = np.quantile(fitted_points, [0.05, 0.5, 0.95], axis=1, keepdims=True)
    unit = np.where(high > low, high - low, 3.3) / 3.3
    dimensions = len(points)
    affordable = min(_MAX_TERMS, len(rows) // _EVENTS_PER_TERM) - 1 - dimensions
    choices = (np.triu_indices(dimensions), (np.arange(dimensions),) * 2, (np.arange(0),) * 2)
    products = next((pair for pair in choices if len(pair[0]) <= affordable), None)
    if products is None:
        return None

    def terms(positions: Floats) -> Floats:
        standard = np.clip((positions - middle) / unit, -_CLIP, _CLIP)
        ones = np.ones((1, standard.shape[1]))
        return np.vstack([ones, standard, standard[products[0]] * standard[products[1]]])

    design = terms(fitted_points)
    coefficients = np.linalg.lstsq(design @ design.T, design @ logs, rcond=1e-10)[0]
    fitted = coefficients @ design
    by_chance = np.var(logs - fitted) * (len(design) - 1) / (len(rows) - len(design))
    if fitted.var() < _MIN_F_RATIO * by_chance or fitted.std() < _MIN_LOG_SPREAD:
        return None
    everywhere = [
        coefficients @ terms(points[:, chunk]) for chunk in slices(points.shape[1], _CHUNK)
    ]
    return np.asarray(np.concatenate(everywhere) - fitted.mean()).clip(-200, 200)
