"""Is the variable that event weights are used on independent of their discriminator?"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.polynomial import legendre
from numpy.typing import ArrayLike

from fivesigma.core.arrays import Floats
from fivesigma.core.chi_square import log_prob
from fivesigma.core.errors import InputError
from fivesigma.core.nuisance import nuisances_of
from fivesigma.core.pairing import checked_sample
from fivesigma.core.repeats import with_repeats_grouped
from fivesigma.core.result import Result
from fivesigma.core.sample import Sample
from fivesigma.null.spectral import within_bound
from fivesigma.null.statistic import Tail

_EVENTS_PER_TERM = 20
# Along x, a weight goes up and down by no more than this many times its range.
_ROUGHEST = 30
_STEP = 0.01  # of a floated parameter, in standard deviations


def independence_test(x: Any, y: Any, weights: ArrayLike) -> Result:
    """May `weights`, from `barlow_weights` on the discriminator `x`, be used to study `y`?

    They may if y, one variable or several, is independent of x within the signal and within the
    background. Then x tells nothing about y beyond what the weight does, and this looks for a
    trend or a bend in y's mean or width that it would. It assumes two kinds of event.

    >>> from fivesigma import barlow_weights
    >>> x, noise = np.random.default_rng(0).uniform(size=(2, 2000))
    >>> peak, flat = lambda x: np.exp(-200 * (x - 0.5) ** 2), lambda x: 1.0
    >>> w = barlow_weights(x, peak, flat, 1, domain=(0, 1))
    >>> independence_test(x, noise, w).sigma < 3 < independence_test(x, noise + x, w).sigma
    True
    """
    mass, studied = checked_sample(x, "x"), checked_sample(y, "y")
    own = Sample(mass, weights=weights).weights
    if mass.values.shape != (len(studied), 1) or own is None:
        raise InputError("x must be one variable, and x, y and weights of one length.")
    sizes = mass.shares / np.abs(mass.shares).max()
    own = np.asarray(own) / np.where(sizes == 0, np.inf, sizes)
    own /= np.abs(own).max() or 1.0
    along = own[sizes != 0][np.argsort(mass.values[sizes != 0, 0])]
    if np.abs(np.diff(along)).sum() > _ROUGHEST * np.ptp(own) + 1e-6:
        raise InputError(
            "the weights are no function of x alone. If the events had weights of their own, "
            "give x as the Sample that barlow_weights got."
        )
    signal_like = (own - own.min()) / (np.ptp(own) or 1.0)
    level = _ranks(mass.values[:, 0], np.ones(len(own)))
    within = _ranks(mass.values[:, 0], signal_like)  # spreads the peak out
    causes = np.column_stack([level, level**2, signal_like * within, signal_like * within**2])
    effects = np.hstack(
        [legendre.legvander(_ranks(each, np.ones(len(own))), 2)[:, 1:] for each in studied.values.T]
    )

    def products(weights: Floats) -> Floats:
        first, second = _residuals(causes, weights, sizes), _residuals(effects, weights, sizes)
        return np.asarray(first[:, :, None] * (sizes[:, None] * second)[:, None]).reshape(
            len(weights), -1
        )

    if len(own) < _EVENTS_PER_TERM * causes.shape[1] * effects.shape[1]:
        raise InputError(
            f"{len(own):,} events are too few to test {len(studied.names)} variables; test fewer."
        )
    terms = products(own)
    total, extra = terms.sum(axis=0), np.zeros((terms.shape[1],) * 2)
    for nuisance in nuisances_of(weights):
        if nuisance.slopes is not None and nuisance.covariance is not None:
            slopes = np.array(
                [
                    (products(own * (1 + _STEP * s)).sum(axis=0) - total) / _STEP
                    for s in nuisance.slopes.T
                ]
            )
            terms = terms + nuisance.influence @ slopes
            values, vectors = np.linalg.eigh(
                nuisance.covariance - nuisance.influence.T @ nuisance.influence
            )
            extra += slopes.T @ (vectors * values.clip(0)) @ vectors.T @ slopes
    rows = Sample(np.hstack([mass.values, studied.values]), groups=studied.groups)
    if (groups := with_repeats_grouped(rows).groups) is not None:
        units = np.unique(groups, return_inverse=True)[1]
        terms = np.array([np.bincount(units, column) for column in terms.T], float).T
    values, vectors = np.linalg.eigh(terms.T @ terms + extra)
    if not (is_real := values > 1e-9 * max(values[-1], 1e-9)).any():
        raise InputError("x or y is constant, or x has only two values; there is nothing to test.")
    chi2 = float(((total @ vectors[:, is_real]) ** 2 / values[is_real]).sum())
    ndf = int(is_real.sum())
    result = within_bound(Tail.from_log(log_prob(chi2, ndf), 0.0, "asymptotic")).result(
        "Independence test", chi2, "χ²", ndf=ndf
    )
    return replace(result, n_a=len(own), effective_n_a=len(own), columns=studied.names)


def _ranks(values: Floats, sizes: Floats) -> Floats:
    """From −1 to 1, with ties at their middle."""
    inverse = np.unique(values, return_inverse=True)[1]
    sums = np.bincount(inverse, sizes)
    return np.asarray((2 * np.cumsum(sums) - sums)[inverse] / (sums.sum() or 1.0) - 1)


def _residuals(columns: Floats, weights: Floats, sizes: Floats) -> Floats:
    """After a straight line in the weight, which is one in the chance of being signal."""
    design = np.column_stack([np.ones(len(weights)), weights])
    weighted = design.T * sizes
    return np.asarray(columns - design @ np.linalg.lstsq(weighted @ design, weighted @ columns)[0])
