"""The cure for a false 5σ from a few heavy events.

Sign flips take each region's variance from the events that landed there. When a few heavy events
fluctuate down, so does that variance, and the significance comes out too high. The likelihood
ratio has no such fault: it refits every event's Poisson rate under the null hypothesis (Owen's
empirical likelihood). Along the direction in which the samples differ, both are one-dimensional
problems, and their ratio corrects the evidence. For equal weights it is exactly 1.

The refit may also give a rate to events of a kind that was not seen. Data with no event in a
region where plentiful simulation expects two are so judged by e^−2, not by the simulation's error.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from fivesigma.null.statistic import Tail, Terms

_BOUNDED_BELOW = 1e-3
_FACTOR_TWO = math.log(2)


def allowing_for_heavy_events(tail: Tail, ratio: float) -> Tail:
    """The last step, after any loss of evidence has been taken off the observed value.

    A gain leans on the tail of the weights, which the events know least well. So only half of it
    is granted, and never more than a factor 2 in p. Where heavy events move a small p by more
    than that, it is known no better, and becomes a bound.
    """
    change = (ratio - 1) * -tail.log_pvalue
    if tail.is_bound or abs(change) < 1e-9:
        return tail
    is_bound = tail.pvalue <= _BOUNDED_BELOW and abs(change) > _FACTOR_TWO
    shift = _FACTOR_TWO * is_bound
    if change > 0:
        # The first factor of e in p is no evidence: half of all true nulls have it.
        shift = -min((ratio - 1) * max(-tail.log_pvalue - 1, 0) / 2, _FACTOR_TWO)
    if not shift:
        return tail
    moved = Tail.from_log(
        tail.log_pvalue + shift, tail.rel_error, tail.method, tail.n_draws, is_bound
    )
    note = "A few heavy events or large groups weigh on this result, so p is a cautious bound."
    return replace(moved, notes=(*tail.notes, note) if is_bound else tail.notes)


def log_likelihood_ratio(terms: Terms) -> float:
    """Of refitting every event's rate so that Σ terms, which is positive, has mean 0."""
    return _refit(terms)[0] if _is_evidence(terms) else 0.0


def evidence_ratio(terms: Terms) -> float:
    """z² by likelihood ratio over z² by sign flips, for the hypothesis that Σ terms has mean 0."""
    if not _is_evidence(terms):
        return 1.0
    by_likelihood, leans_on_unseen = _refit(terms)
    if leans_on_unseen:  # the chance of none is e^−I, more than Wilks gives
        by_likelihood -= 0.5 * math.log1p(by_likelihood * 2)
    y = terms.values / np.linalg.norm(terms.values)
    total, squares = float(y.sum()), y * y

    def flip_slopes(t: float) -> tuple[float, float]:
        signs = np.tanh(t * y)
        return total - float(y @ signs), float(squares @ (1 - signs * signs))

    tilt = _maximiser(flip_slopes, total, math.inf)
    sizes = np.abs(tilt * y)
    by_flips = tilt * total - (sizes + np.log1p(np.exp(-2 * sizes)) - math.log(2)).sum()
    # For terms of one size it cannot pass z² log 2. Beyond that it only counts tiny terms that
    # all have the same sign, which the statistic does not feel.
    return float(by_likelihood / min(by_flips, total**2 * math.log(2)))


def _is_evidence(terms: Terms) -> bool:
    is_positive = terms.values.sum() > 1e-3 * np.linalg.norm(terms.values)
    return bool(is_positive and min(terms.values.min(), terms.lowest_unseen) < 0)


def _refit(terms: Terms) -> tuple[float, bool]:
    """The log likelihood ratio, and whether the refit gives a rate to events that were not seen."""
    norm = np.linalg.norm(terms.values)
    y = terms.values / norm

    def slopes(t: float) -> tuple[float, float]:
        refitted = y / (1 + t * y)
        return float(refitted.sum()), float(refitted @ refitted)

    tilt = _maximiser(slopes, float(y.sum()), -norm / min(terms.values.min(), terms.lowest_unseen))
    return float(np.log1p(tilt * y).sum()), slopes(tilt)[0] * tilt > 1e-2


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
