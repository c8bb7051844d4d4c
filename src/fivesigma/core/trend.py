"""How the size of events' weights depends on where they lie."""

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


def fitted_log_weights(points: Floats, part: slice, weights: Floats) -> Floats | None:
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
