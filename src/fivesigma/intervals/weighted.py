"""How far a sum of weights may be from its expectation, when a few of them are heavy.

These follow the gamma intervals of Fay and Feuer, Stat. Med. 16 (1997) 791, and for equal
weights are Garwood's. A sum that came out low lacks heavy events, so its Σw² came out low too.
"""

import numpy as np
from scipy import special

from fivesigma.core.arrays import Floats
from fivesigma.fitting.costs import Binned, ModelCost, Unbinned
from fivesigma.fitting.result import Fit


def reach_outwards(variance: Floats, heaviest: Floats, typical: Floats, cl: float) -> Floats:
    """To the side on which events add: as for a count of events that all have one weight.

    That is the `typical` one, Σw²/Σ|w|, if the variance is that of many of the heaviest; the
    heaviest, if of four; and more still if of fewer, as a heavier one is then likely to be
    missing. The study is validation/intervals.py.
    """
    heaviest = np.fmax(heaviest, 1e-6 * np.sqrt(variance) + 1e-100)
    excess = (heaviest / np.where(typical > 0, typical, heaviest)).clip(1)
    unit = heaviest * excess ** (4 / np.fmax(variance / heaviest**2, 2) - 1)
    count = variance / unit**2
    return np.asarray(unit * (special.gammainccinv(count + 1, (1 - cl) / 2) - count))


def reach_inwards(variance: Floats, typical: Floats, cl: float) -> Floats:
    """Towards zero, for weights of one sign."""
    count = (variance / np.fmax(typical, 1e-100) ** 2).clip(1e-9)
    return np.asarray(typical * (count - special.gammaincinv(count, (1 - cl) / 2)))


def highest_yield(fit: Fit, index: int, cl: float) -> float:
    """A fitted yield is, to first order, the sum of what each weighted event adds to it."""
    problem, cost = fit.problem, fit.problem.cost
    assert isinstance(cost, ModelCost)
    assert problem.curvature is not None
    gains = np.linalg.inv(problem.curvature)[problem.is_free, index]
    added = cost.scale * cost.slopes(fit.theta, problem.steps, problem.limits) @ gains
    if isinstance(cost, Binned):
        assert cost.data.variances is not None
        sizes = np.sqrt(cost.data.variances)
        events = (cost.counts / sizes.clip(1e-100)).clip(1) ** 2
        added = added * sizes / np.sqrt(events)
    else:
        assert isinstance(cost, Unbinned)
        added = added * (1.0 if cost.counts is None else cost.counts)
        added = added if cost.groups is None else np.bincount(cost.groups, added)
        events = np.ones(len(added))
    typical = events @ added**2 / (events @ np.abs(added) + 1e-300)
    reach = reach_outwards(fit.covariance[index, index], added.max(), typical, cl)
    return float(min(fit.theta[index] + reach, problem.limits[index, 1]))
