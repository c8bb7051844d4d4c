"""How the size of events' weights depends on where they lie."""

from dataclasses import dataclass, replace

import numpy as np

from fivesigma.core.arrays import Floats, Indices, slices
from fivesigma.core.islands import Values
from fivesigma.core.sample import effective_size

_FITTED_EVENTS = 20_000
_EVENTS_PER_TERM = 10
_MAX_TERMS = 400
# A fit is used only if it explains this many times what chance would, and changes something.
_MIN_F_RATIO = 8.0
_MIN_LOG_SPREAD = 0.1
# Weights below this share of the mean add nothing to any variance, so they count less in the fit.
_NEGLIGIBLE = 0.1
# The trend goes on past the heaviest event for as far as events get e³ times rarer.
_REACH = 3.0
# A long tail has wide gaps too, and the trend must go on across those. It has no ties.
_GAP_MARGIN, _SENTINEL_EVENTS = 2.0, 10
_CLIP = 8.0
_CHUNK = 1 << 14


@dataclass(frozen=True)
class Trend:
    """log|w| as a quadratic in the variables, held to where the weighted sample has events."""

    middle: Floats
    unit: Floats
    bulk: Floats  # (2, D, 1): beyond these lie sentinels, about which the trend says nothing
    products: tuple[Indices, Indices]
    coefficients: Floats
    highest: float = np.inf

    def terms(self, points: Floats) -> Floats:
        with np.errstate(over="ignore"):
            standard = np.clip((points - self.middle) / self.unit, -_CLIP, _CLIP)
        standard[(points <= self.bulk[0]) | (points >= self.bulk[1])] = 0.0
        first, second = self.products
        return np.vstack([np.ones(points.shape[1]), standard, standard[first] * standard[second]])

    def __call__(self, points: Floats) -> Floats:
        """At (D, n) points, in units of the mean |w|."""
        parts = slices(points.shape[1], _CHUNK)
        logs = np.concatenate([self.coefficients @ self.terms(points[:, part]) for part in parts])
        return np.asarray(logs.clip(-200, self.highest))


def find_trend(points: Floats, part: slice, weights: Floats) -> Trend | None:
    """Of the sample that is this `part` of the pooled (D, N) points; None if there is none."""
    rows = np.flatnonzero(weights)
    rows = rows[:: len(rows) // _FITTED_EVENTS + 1]
    sizes = np.abs(weights[rows]) / np.abs(weights[rows]).mean()
    logs, trust = np.log(sizes), np.minimum(sizes / _NEGLIGIBLE, 1.0)
    dimensions, own = len(points), points[:, part][:, rows]
    affordable = min(_MAX_TERMS, len(rows) // _EVENTS_PER_TERM) - 1 - dimensions
    choices = (np.triu_indices(dimensions), (np.arange(dimensions),) * 2, (np.arange(0),) * 2)
    products = next((pair for pair in choices if len(pair[0]) <= affordable), None)
    if products is None or _variance(logs, trust) < _MIN_LOG_SPREAD**2:
        return None
    frames = np.array([_frame(*columns) for columns in zip(points, own, strict=True)]).T[..., None]
    trend = Trend(frames[0], frames[1], frames[2:], products, np.zeros(0))
    design = trend.terms(own)
    coefficients = np.linalg.lstsq(design * trust @ design.T, design @ (trust * logs), 1e-10)[0]
    fitted = coefficients @ design
    spare = max(effective_size(trust) - len(design), 1.0)
    by_chance = _variance(logs - fitted, trust) * (len(design) - 1) / spare
    if _variance(fitted, trust) < max(_MIN_F_RATIO * by_chance, _MIN_LOG_SPREAD**2):
        return None
    return replace(trend, coefficients=coefficients, highest=ceiling(fitted.clip(max=logs.max())))


def ceiling(log_weights: Floats) -> float:
    """How heavy an event that was not seen may well be, from how the heaviest tenth thin out."""
    count = min(max(len(log_weights) // 10, 2), len(log_weights))
    top = np.partition(log_weights, -count)[-count:]
    return float(top.max() + _REACH * (top - top.min()).mean())


def fitted_log_weights(points: Floats, part: slice, weights: Floats) -> Floats | None:
    """That trend, at all the pooled events."""
    trend = find_trend(points, part, weights)
    return None if trend is None else trend(points)


def _variance(values: Floats, trust: Floats) -> float:
    return float(np.average((values - np.average(values, weights=trust)) ** 2, weights=trust))


def _frame(pooled: Floats, own: Floats) -> tuple[float, float, float, float]:
    """One variable's middle and unit, and the first detached value on either side."""
    values, distinct = (
        Values.of(pooled[:: len(pooled) // (10 * _FITTED_EVENTS) + 1]),
        np.unique(own),
    )
    centre = distinct[len(distinct) // 2]
    lower, upper = (
        [*wide, *(x for x in narrower if values.count(x, x) >= _SENTINEL_EVENTS)]
        for wide, narrower in zip(values.detached(_GAP_MARGIN), values.detached(), strict=True)
    )
    below = max((x for x in lower if x < centre), default=-np.inf)
    above = min((x for x in upper if x > centre), default=np.inf)
    bulk = own[(own > below) & (own < above)]
    low, middle, high = np.quantile(bulk, [0.05, 0.5, 0.95])
    # Halfway across each gap, for the events that this look at a large sample skipped.
    below, above = (below + bulk.min()) / 2, (above + bulk.max()) / 2
    return middle, float((high - low) / 3.3 or np.ptp(bulk) or np.inf), below, above
